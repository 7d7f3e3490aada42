"""One group with ordinal variables in a specialized program, which samples what it cannot integrate out."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any, ClassVar, NamedTuple

import numpy as np

from semsyntax.backends.stan.specialized.statements import GroupWriter, Writing, vector
from semsyntax.backends.symbols import Line, grouped, number, total
from semsyntax.families.normal.stan.matrices import Matrices
from semsyntax.families.ordinal.cuts import answer_cuts, cuts_of
from semsyntax.families.ordinal.methods import integration_of
from semsyntax.families.ordinal.subsets import item_columns
from semsyntax.plan.parts import Block, Cell
from semsyntax.support.arrays import Array, Indices

DATA_NAMES = ("N", "x", "y", "sample_mean", "below", "above", "n_z", "z")


def ordinal_writer(writing: Writing, blocks: Sequence[Block]) -> GroupWriter:
    """Return a writer of ordered probits if all outcomes are items that only factors join."""
    (block,) = blocks
    outcome_count = len(block.observed) - len(block.structure.covariates)
    if len(integration_of(block).independent) == outcome_count:
        return ProbitWriter(writing, blocks)
    return ResponseWriter(writing, blocks)


class _CaseWriter(GroupWriter):
    """What both writers have: every case's covariates and answers.

    Attributes:
        q: The number of fixed covariates.
        p: The number of outcomes, continuous and ordinal.
    """

    samples_responses: ClassVar[bool]
    _matrices: Matrices

    def __init__(self, writing: Writing, blocks: Sequence[Block]) -> None:
        super().__init__(writing, blocks)
        (self._block,) = blocks
        self.q = len(self._block.structure.covariates)
        self.p = len(self._block.observed) - self.q

    def legend(self) -> list[str]:
        return self._matrices.legend()

    def data(self) -> dict[str, Any]:
        cases = self._cases()
        data: dict[str, Any] = {f"N{self.suffix}": len(cases), **self._outcome_data()}
        if self.q:
            data[f"x{self.suffix}"] = cases[:, : self.q]
        return data | self._means()

    @abstractmethod
    def _outcome_data(self) -> dict[str, Any]:
        """Return the data on the outcomes, by their full names."""

    def _cases(self) -> Array:
        sample = self._block.data
        return sample.cases if sample.size else np.empty((0, len(sample.names)))

    def _answers(self) -> Indices:
        """Return each case's categories, counted from 0 and with -1 for none, shape (cases, items)."""
        return np.nan_to_num(self._cases()[:, item_columns(self._block)], nan=-1).astype(int)


class Item(NamedTuple):
    """The names and the code that the template needs for one item's ordered probit."""

    answers: str  # the data array of its categories
    cases: str  # the data array of the cases that answered; empty if all did
    size: str  # the number of answers
    categories: int
    thresholds: str
    divided: str  # the code that divides by its residual SD; empty if that is 1


class ProbitWriter(_CaseWriter):
    """Samples each case's factors, given which its answers are independent ordered probits.

    Attributes:
        items: What the template needs of each item.
        factor_count: The number of factors that have a residual, and so a standard normal value in each case.
    """

    samples_responses = False

    def __init__(self, writing: Writing, blocks: Sequence[Block]) -> None:
        super().__init__(writing, blocks)
        block = self._block
        self._matrices = Matrices(writing, block, list(block.thresholds), block.latent)
        self.factor_count = len(self._matrices.varying)
        self.items = [self._item(variable) for variable in block.thresholds]

    def functions(self) -> list[str]:
        return []

    def matrices(self) -> list[Line]:
        matrices = self._matrices
        return [*matrices.coefficients(), *matrices.psi(), *matrices.means(), *self._predictions()]

    def latent_z_shapes(self) -> dict[str, tuple[int, ...]]:
        return {f"z{self.suffix}": (len(self._cases()), self.factor_count)} if self.factor_count else {}

    def _outcome_data(self) -> dict[str, Any]:
        data: dict[str, Any] = {}
        for item, answers in zip(self.items, self._answers().T, strict=True):
            answered = np.flatnonzero(answers >= 0)
            data[item.answers] = answers[answered] + 1
            if item.cases:
                data |= {item.size: len(answered), item.cases: answered + 1}
        return data

    def _item(self, variable: int) -> Item:
        block, symbols = self._block, self._writing.symbols
        name = block.names[variable]
        has_gaps = bool(block.sample and name in block.sample.incomplete)
        sd = symbols.sd(block.variances[variable])
        return Item(
            answers=symbols.fresh("answers", name, self.suffix),
            cases=symbols.fresh("answered", name, self.suffix) if has_gaps else "",
            size=symbols.fresh("n_answered", name, self.suffix) if has_gaps else self.units,
            categories=len(block.thresholds[variable]) + 1,
            thresholds=vector(map(self._writing.value, block.thresholds[variable])),
            divided="" if sd == "1" else f" / {grouped(sd)}",
        )

    def _predictions(self) -> Iterator[Line]:
        """Yield the statements for the means of each case's latent responses, given its factors."""
        terms = [f"rep_matrix(mu', {self.units})"]
        if self.q:
            terms.append(f"x{self.suffix} * Pi'")
        if self.factor_count:
            yield f"matrix[{self.p}, {self.factor_count}] Z_effects = {self._matrices.shocks()};", ""
            terms.append(f"z{self.suffix} * Z_effects'")
        yield f"matrix[{self.units}, {self.p}] Mean = {total(terms)};", "of each case's latent responses"


class ResponseWriter(_CaseWriter):
    """Samples the latent responses within their answers' intervals, and any missing continuous values.

    Attributes:
        continuous_count: The number of continuous outcomes, which come first in y.
    """

    samples_responses = True

    def __init__(self, writing: Writing, blocks: Sequence[Block]) -> None:
        super().__init__(writing, blocks)
        block = self._block
        self._continuous = [
            variable for variable in block.observed[self.q :] if variable not in block.thresholds
        ]
        self.continuous_count = len(self._continuous)
        self._matrices = Matrices(writing, block, [*self._continuous, *block.thresholds])

    def functions(self) -> list[str]:
        return ["multi_normal_answers"]

    def matrices(self) -> list[Line]:
        cuts = [
            self._writing.value(cut) if isinstance(cut, Cell) else number(cut) for cut in cuts_of(self._block)
        ]
        return [
            *self._matrices.moments(),
            ("", "Every item's thresholds, between two stand-ins for infinity"),
            (f"vector[{len(cuts)}] cuts = {vector(cuts)};", ""),
        ]

    def latent_z_shapes(self) -> dict[str, tuple[int, ...]]:
        count = self._z_count()
        return {f"z{self.suffix}": (count,)} if count else {}

    def _outcome_data(self) -> dict[str, Any]:
        below, above = answer_cuts(self._block, np.arange(len(self._block.thresholds)), self._answers())
        data = {"below": below + 1, "above": above + 1, "n_z": self._z_count()}
        if self._continuous:
            data["y"] = self._continuous_values()
        return {name + self.suffix: value for name, value in data.items()}

    def _continuous_values(self) -> Array:
        return self._cases()[:, [self._block.observed.index(variable) for variable in self._continuous]]

    def _z_count(self) -> int:
        """Count the missing continuous values, and the latent responses of all items but the last."""
        values = self._continuous_values()
        return int(np.isnan(values).sum()) + len(values) * (len(self._block.thresholds) - 1)
