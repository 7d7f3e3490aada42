"""Ordinal answers in JAGS: by their probability, or as bounds on a node for the latent response."""

from collections.abc import Iterator, Sequence

import numpy as np

from semsyntax.backends.jags.block import CaseLoop, ProgramContext
from semsyntax.backends.jags.family import JagsFamily
from semsyntax.backends.symbols import Line, grouped, number
from semsyntax.families.ordinal.cuts import answer_cuts, cuts_of
from semsyntax.families.ordinal.methods import integration_of
from semsyntax.families.ordinal.subsets import item_columns
from semsyntax.plan.coordinates import Point
from semsyntax.plan.parts import Block, Cell
from semsyntax.support.arrays import Array

_CUTS_HEADING = (
    "Thresholds, between two stand-ins for infinity. The data from_* and to_* say between which two each "
    "answer lies; with no answer, between the first and the last."
)


class OrdinalJags(JagsFamily):
    """Samples the factors, and the latent response of each item that predicts or covaries."""

    marginal_obstacle = "ordinal variables"

    def case_loops(self, writing: ProgramContext, blocks: Sequence[Block]) -> list[CaseLoop]:
        return [AnswerLoop(writing, block) for block in blocks]


class AnswerLoop(CaseLoop):
    """A loop over cases in which each ordinal variable is known only to lie between two cuts."""

    def __init__(self, writing: ProgramContext, block: Block) -> None:
        super().__init__(writing, block)
        # By item, the data vectors with the positions of the cuts below and above each answer.
        self._ends = {item: (self._fresh("from", item), self._fresh("to", item)) for item in block.thresholds}
        self._cuts = self._symbols.fresh("cuts", self._suffix)
        # An item that nothing else depends on needs no node for its response.
        self._collapsed = set(block.indices(integration_of(block).independent)) & self._equations.explicit

    def keeps_conjugacy(self, variance: Cell) -> bool:
        return super().keeps_conjugacy(variance) and variance.target not in self._collapsed

    def inits(self, point: Point, cases: Array, residuals: Array) -> dict[str, Array | float]:
        responses = {self.names[item]: cases[:, item] for item in self._ends.keys() - self._collapsed}
        return super().inits(point, cases, residuals) | responses

    @property
    def _data_nodes(self) -> list[int]:
        return [variable for variable in self.block.observed if variable not in self._ends]

    @property
    def _incomplete(self) -> list[int]:
        return [variable for variable in super()._incomplete if variable not in self._ends]

    @property
    def _at_sample_means(self) -> list[int]:
        return [variable for variable in super()._at_sample_means if variable not in self._ends]

    def _is_sampled(self, variable: int) -> bool:
        return super()._is_sampled(variable) or variable in self._ends

    def _index_names(self) -> list[str]:
        return [name for names in self._ends.values() for name in names]

    def _index_data(self) -> dict[str, Array]:
        block = self.block
        data = {}
        for item, (column, names) in enumerate(zip(item_columns(block), self._ends.values(), strict=True)):
            answers = np.nan_to_num(block.data.cases[:, column], nan=-1).astype(int)
            for name, positions in zip(names, answer_cuts(block, np.array(item), answers), strict=True):
                data[name] = positions + 1.0
        return data

    def _sections(self, jacobian: str) -> dict[str, list[Line]]:
        cuts = () if self._plan.prior_only else cuts_of(self.block)
        values = (self._symbols.value(cut) if isinstance(cut, Cell) else number(cut) for cut in cuts)
        lines = [(f"{self._cuts}[{position}] <- {value}", "") for position, value in enumerate(values, 1)]
        return {_CUTS_HEADING: lines}

    def _computed_data(self) -> Iterator[str]:
        yield from (f"{self._origins[item]} <- 0" for item in self._ends if item in self._origins)
        yield from super()._computed_data()

    def _distribution(self, variable: int, mean: str) -> Iterator[Line]:
        if variable not in self._ends:
            yield from super()._distribution(variable, mean)
            return
        low, high = (f"{self._cuts}[{end}[i]]" for end in self._ends[variable])
        if variable in self._collapsed:
            yield from self._answer_probability(variable, mean, low, high)
            return
        response = f"{self.names[variable]}[i]"
        outside = f"{response} < {low} || {response} > {high}"
        yield f"{self._zero('outside', '[i]')} ~ dbern({outside})", "the response gives the answer"
        yield from super()._distribution(variable, mean)

    def _answer_probability(self, item: int, mean: str, low: str, high: str) -> Iterator[Line]:
        """Yield the statements that multiply the density by the probability of an item's answer."""
        expected = f"{self._fresh('mu', item)}[i]"
        sd = self._symbols.sd(self.block.variances[item])
        above, below = (
            f"phi({end} - {expected})" if sd == "1" else f"phi(({end} - {expected}) / {grouped(sd)})"
            for end in (high, low)
        )
        yield f"{expected} <- {mean}", ""
        zero = self._zero(self.block.names[item], "[i]")
        yield f"{zero} ~ dexp({above} - {below} + 1e-300)", "its answer's probability"
