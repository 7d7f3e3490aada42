"""What a specialized program reports beside its parameters: aligned signs, lavaan's scale, and each `:=`."""

import math
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from semsyntax.backends.request import Request
from semsyntax.backends.symbols import Symbols, describe, product, total
from semsyntax.frontend.algebra.formula import Formula, Leaf, from_expression, is_finite
from semsyntax.plan.directions import Patterns
from semsyntax.plan.parts import Plan
from semsyntax.plan.signs import Reflection, reflections
from semsyntax.support.arrays import Array


class Quantity(NamedTuple):
    """One statement that defines a number. With no name, it is only a comment."""

    name: str
    code: str
    comment: str = ""


class Reported:
    """The quantities that follow from one draw, in the notation that Stan and JAGS have in common.

    `sign` is the language's code for -1 where `{}` is negative, and for 1 elsewhere. `named_values` has,
    by parameter, the values on lavaan's scale that the program defines already.

    Attributes:
        sections: The quantities by the comment that heads them, each after those that it uses.
        directions: By the name of a data vector, the loadings whose usual direction that vector gives.
    """

    def __init__(self, plan: Plan, symbols: Symbols, sign: str, named_values: Mapping[int, str]) -> None:
        self._plan = plan
        self._symbols = symbols
        self.directions: dict[str, list[int]] = {}
        self._signs: list[list[str]] = [[] for _ in plan.parameters]  # those that multiply each parameter
        self._aligned: dict[int, str] = {}  # by parameter, the name of its aligned stated quantity
        self._values = dict(named_values)  # by parameter, the name of its aligned value on lavaan's scale
        self._already_named = set(named_values)
        sections = {
            "A factor that no marker scales fits as well turned around. Report the aligned values, in "
            "which it always faces one way.": [*self._judged_signs(sign), *self._aligned_parameters()],
            "On lavaan's scale": list(self._on_lavaans_scale()),
            "Defined parameters": list(self._definitions()),
        }
        self.sections = {title: quantities for title, quantities in sections.items() if quantities}

    @property
    def names(self) -> list[str]:
        """The names of all the quantities, after those of the table's rows that follow from constraints."""
        derived = zip(self._symbols.derived, self._plan.derived, strict=True)
        return [name for name, value in derived if value.row] + [
            name for quantities in self.sections.values() for name, _, _ in quantities if name
        ]

    def data(self, request: Request | None = None) -> dict[str, Array]:
        """Return the vectors of `directions`, with which the signs are aligned as a fit aligns them.

        Without a posterior to go by, they make the first loading positive.
        """
        if request is None or request.plan.prior_only or not self.directions:
            return {name: np.eye(len(loadings))[0] for name, loadings in self.directions.items()}
        weights = np.median(request.rough_draws(), axis=0)
        for k, parameter in enumerate(self._plan.parameters):
            units = self._plan.block_of(parameter.cell).units
            weights[k] *= (units[parameter.cell.source] / units[parameter.cell.target]) ** 2
        return {name: weights[loadings] for name, loadings in self.directions.items()}

    def _judged_signs(self, sign: str) -> Iterator[Quantity]:
        """Yield each reflection's sign, which is -1 in a draw whose loadings face the other way."""
        symbols = self._symbols
        patterns = Patterns(self._plan)
        for reflection in reflections(self._plan, "posterior"):
            loadings = _deciding_parameters(reflection, patterns)
            _, factor = min(reflection.deciding or reflection.factors)
            direction = symbols.fresh("direction", factor)
            self.directions[direction] = loadings
            agreement = total(
                product(f"{direction}[{position}]", *self._signs[k], symbols.stated[k])
                for position, k in enumerate(loadings, 1)
            )
            name = symbols.fresh("sign", factor)
            yield Quantity(name, sign.format(agreement))
            for k in np.flatnonzero(reflection.flipped):
                self._signs[k].append(name)

    def _aligned_parameters(self) -> Iterator[Quantity]:
        """Yield each stated quantity that a reflection flips, times its signs."""
        for k, (stated, signs) in enumerate(zip(self._symbols.stated, self._signs, strict=True)):
            if signs:
                self._aligned[k] = self._values[k] = self._symbols.fresh("aligned", stated)
                yield Quantity(self._aligned[k], product(*signs, stated))

    def _on_lavaans_scale(self) -> Iterator[Quantity]:
        """Yield each value that is not its stated quantity, such as the variance that goes with an SD."""
        for k, parameter in enumerate(self._plan.parameters):
            if parameter.value != Leaf(k) and k not in self._already_named:
                self._values[k] = self._symbols.for_row("", parameter.cell.row)
                code = self._symbols.formula(parameter.value, self._aligned)
                yield Quantity(self._values[k], code, describe(parameter, as_stated=False))

    def _definitions(self) -> Iterator[Quantity]:
        """Yield each `:=`, or a comment on one that no number in the program can give."""
        table = self._plan.design.equations.table
        cells = [cell for block in self._plan.blocks for cell in block.reported]
        known: dict[str, Formula] = {"pi": math.pi}
        for label, index in table.labelled.items():
            cell = cells[index]
            if cell.row.op == "~*~":  # it would need the implied moments
                known[label] = math.nan
            else:
                known[label] = cell.value if cell.slot is None else Leaf(cell.slot)
        for definition in table.definitions:
            formula = from_expression(definition.expression, known.__getitem__)
            text = " ".join(f"{definition.name} := {definition.text}".split())
            if is_finite(formula):
                known[definition.name] = Leaf(definition.name)
                code = self._symbols.unguarded(formula, self._values | self._symbols.defined)
                yield Quantity(self._symbols.defined[definition.name], code, text)
            else:
                known[definition.name] = math.nan
                reason = "it is undefined, or needs a scaling factor or a moment of the data"
                yield Quantity("", "", f"NOT COMPUTED: {text}, since {reason}.")


def _deciding_parameters(reflection: Reflection, patterns: Patterns) -> list[int]:
    """List the parameters that show whether a draw needs a reflection: its factors' loadings, if any."""
    flipped = np.flatnonzero(reflection.flipped).tolist()
    slots = {cell.slot for factor in reflection.deciding for cell in patterns.cells[factor]}
    return [k for k in flipped if k in slots] or flipped
