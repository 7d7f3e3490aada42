"""Names and expressions for generated code, in the notation that Stan and JAGS have in common.

A user's names reach code only through `Symbols.fresh`, and comments only as parsed names.
"""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable

from semsyntax.errors import listing
from semsyntax.plan.parts import Cell, Parameter, Plan

type Line = tuple[str, str]  # a statement and its comment

_PREFIXES = {"loading": "load", "regression": "slope", "intercept": "intercept"}
_VARIANCE = {"sd": "{}^2", "var": "{}", "prec": "(1 / {})"}
_SD = {"sd": "{}", "var": "sqrt({})", "prec": "sqrt(1 / {})"}


def number(value: float) -> str:
    return str(int(value)) if value == int(value) and abs(value) < 1e9 else repr(float(value))


def describe(parameter: Parameter) -> str:
    """The parameter's lavaan terms, for a comment."""
    labels = [cell.row.label for cell in parameter.cells if cell.row.label]
    terms = listing([cell.row.term for cell in parameter.cells], 3)
    return f"{terms} ({labels[0]})" if labels else terms


class Symbols:
    def __init__(self, plan: Plan, reserved: Iterable[str]) -> None:
        self._plan = plan
        self._taken = set(reserved)
        self._copies: Counter[str] = Counter()
        self.stated = [self._parameter_name(parameter) for parameter in plan.parameters]
        self.open_priors: Counter[str] = Counter()  # data vectors that stand in for unknown prior arguments

    def fresh(self, *words: str) -> str:
        """An unused ASCII identifier made of these words."""
        letters = "".join(map(_spell, unicodedata.normalize("NFKD", "_".join(words).replace("ß", "ss"))))
        stem = re.sub("[^A-Za-z0-9]+", "_", letters).strip("_")[:60].rstrip("_")
        if not stem[:1].isalpha():
            stem = f"v{stem}"
        if stem.endswith(("_lupdf", "_lupmf")):  # endings that Stan keeps for itself
            stem += "_"
        name = stem
        while name in self._taken:
            self._copies[stem] += 1
            name = f"{stem.rstrip('_')}_{self._copies[stem] + 1}"
        self._taken.add(name)
        return name

    def value(self, cell: Cell) -> str:
        """The cell's value on lavaan's scale, safe to use as a factor in a product."""
        if cell.parameter is None:
            return number(cell.value)
        parameter, name = self._plan.parameters[cell.parameter], self.stated[cell.parameter]
        if parameter.kind == "variance":
            return _VARIANCE[parameter.prior.quantity].format(name)
        if parameter.kind == "covariance":
            return product(name, self.sd(parameter.cell.source), self.sd(parameter.cell.target))
        return name

    def prior_arguments(self, parameter: Parameter) -> list[str]:
        """Call once a parameter: a default that waits for data takes the next place in a data vector."""
        arguments = []
        for position, value in enumerate(parameter.prior.arguments, 1):
            if math.isnan(value):
                vector = "prior_scale" if position == len(parameter.prior.arguments) else "prior_location"
                self.open_priors[vector] += 1
                arguments.append(f"{vector}[{self.open_priors[vector]}]")
            else:
                arguments.append(number(value))
        return arguments

    def sd(self, variable: int) -> str:
        cell = self._plan.block.variances[variable]
        if cell.parameter is None:
            return "1" if cell.value == 1 else f"sqrt({number(cell.value)})"
        return _SD[self._plan.parameters[cell.parameter].prior.quantity].format(self.stated[cell.parameter])

    def _parameter_name(self, parameter: Parameter) -> str:
        row = parameter.cell.row
        variables = (row.lhs,) if row.kind in {"variance", "intercept"} else (row.lhs, row.rhs)
        return self.fresh(parameter.prior.quantity or _PREFIXES[row.kind], *variables)


def product(*factors: str) -> str:
    return " * ".join(factor for factor in factors if factor != "1") or "1"


def grouped(expression: str) -> str:
    """Safe to subtract or divide by."""
    return f"({expression})" if " " in expression or expression.startswith("-") else expression


def total(terms: Iterable[str]) -> str:
    return " + ".join(term for term in terms if term != "0").replace("+ -", "- ") or "0"


def _spell(character: str) -> str:
    """Drops accents, and spells out Greek letters."""
    if character.isascii():
        return character
    name = unicodedata.name(character, "")
    return name.split()[-1].lower() if name.startswith("GREEK") else ""
