"""Names and expressions for generated code, in the notation that Stan and JAGS have in common.

A user's names reach code only through `Symbols.fresh`, and comments only as parsed names. The labels of
groups reach neither.
"""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from semsyntax.errors import listing
from semsyntax.frontend.algebra.formula import Apply, Formula, Leaf, is_positive, power
from semsyntax.frontend.priors.prior import DIFFERENCE
from semsyntax.frontend.table.rows import Row
from semsyntax.plan.parts import Block, Cell, Derived, Origin, Parameter, Plan, Shift

type Line = tuple[str, str]  # a statement and its comment

_PREFIXES = {"loading": "load", "regression": "slope", "variance": "var", "covariance": "cov"}
_SUM, _PRODUCT, _POWER, _ATOM = range(4)  # how tightly an expression binds


def number(value: float) -> str:
    return str(int(value)) if abs(value) < 1e9 and value == int(value) else repr(float(value))


def describe(parameter: Parameter) -> str:
    """The parameter's lavaan terms, for a comment."""
    labels = [cell.row.label for cell in parameter.cells if cell.row.label]
    terms = listing([cell.row.term for cell in parameter.cells], 3)
    if parameter.prior.quantity == DIFFERENCE:
        return f"{terms}, less {parameter.cell.row.near}"
    return f"{terms} ({labels[0]})" if labels else terms


class Symbols:
    """`functions` has the language's names for the functions that it spells in its own way.

    With `guard`, roots and logarithms take the size of an argument that could be negative: the program
    gives such points density zero, but JAGS stops at a NaN.
    """

    def __init__(
        self, plan: Plan, functions: Mapping[str, str], reserved: Iterable[str] = (), guard: bool = False
    ) -> None:
        self._plan, self._functions, self._guard = plan, functions, guard
        self._taken = set(reserved)
        self._copies: Counter[str] = Counter()
        self.stated = [self.for_row(p.prior.quantity, p.cell.row) for p in plan.parameters]
        self.derived = [self._derived_name(derived) for derived in plan.derived]
        self.prior_steps = [self.fresh(step.name) for step in plan.joint_prior.steps]
        self._names = self.stated + self.derived + self.prior_steps  # by leaf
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

    def for_row(self, prefix: str, row: Row) -> str:
        """With no prefix, that of the row's class."""
        variables = (row.lhs,) if row.kind in {"variance", "intercept"} else (row.lhs, row.rhs)
        return self.fresh(prefix or _PREFIXES.get(row.kind, row.kind), *variables, row.suffix)

    def value(self, cell: Cell) -> str:
        """The cell's value on lavaan's scale, safe to use as a factor in a product."""
        return self._printed(self._plan.formula(cell), _PRODUCT, {})

    def sd(self, variance: Cell) -> str:
        return self._printed(power(self._plan.formula(variance), 0.5), _PRODUCT, {})

    def formula(self, formula: Formula, renamed: Mapping[Any, str] | None = None) -> str:
        return self._printed(formula, _SUM, renamed or {})

    def prior_arguments(self, parameter: Parameter) -> list[str]:
        """Call once a parameter: a default that waits for data takes the next place in a data vector."""
        arguments = []
        for position, value in enumerate(parameter.prior.arguments, 1):
            if math.isnan(value):
                is_scale = position == len(parameter.prior.arguments)
                arguments.append(self._open_prior("prior_scale" if is_scale else "prior_location"))
            else:
                arguments.append(number(value))
        if parameter.multiplier != 1:  # such a prior is centred on zero
            arguments[-1] = f"({arguments[-1]} / {self._printed(parameter.multiplier, _POWER, {})})"
        return arguments

    def prior_definitions(self) -> list[tuple[str, str]]:
        """Return the name and the code of each step of the priors. Call once, as `prior_arguments`."""
        return [
            (
                name,
                self._open_prior("prior_moment")
                if isinstance(step.value, float)
                else self.formula(step.value),
            )
            for name, step in zip(self.prior_steps, self._plan.joint_prior.steps, strict=True)
        ]

    def _open_prior(self, vector: str) -> str:
        self.open_priors[vector] += 1
        return f"{vector}[{self.open_priors[vector]}]"

    def _derived_name(self, derived: Derived) -> str:
        return self.for_row("", derived.row) if derived.row else self.fresh("derived", derived.name)

    def _printed(self, formula: Formula, context: int, renamed: Mapping[Any, str]) -> str:
        def part(inner: Formula, needs: int = _SUM) -> str:
            return self._printed(inner, needs, renamed)

        def guarded(inner: Formula) -> Formula:
            return Apply("abs", (inner,)) if self._guard and not is_positive(inner) else inner

        binding = _ATOM
        match formula:
            case float(value):
                text, binding = number(value), _PRODUCT if value < 0 else _ATOM
            case Leaf(k):
                text = renamed.get(k) or self._names[k]
            case Apply("+", parts, weights, constant):
                terms = [product(number(w), part(p, _PRODUCT)) for w, p in zip(weights, parts, strict=True)]
                terms = [
                    term.replace("-1 * ", "-", 1) if term.startswith("-1 * ") else term for term in terms
                ]
                terms.insert(0 if weights[0] < 0 else len(terms), number(constant))
                text, binding = total(terms), _SUM
            case Apply("*", (first, second)):
                text, binding = f"{part(first, _PRODUCT)} * {part(second, _PRODUCT)}", _PRODUCT
            case Apply("/", (first, second)):
                text, binding = f"{part(first, _PRODUCT)} / {part(second, _POWER)}", _SUM
            case Apply("^", (base, float(exponent))) if exponent < 0:
                text, binding = f"1 / {part(power(base, -exponent), _POWER)}", _SUM
            case Apply("^", (base, 0.5)):
                text = f"sqrt({part(guarded(base))})"
            case Apply("^", (base, exponent)):
                whole = isinstance(exponent, float) and exponent.is_integer()
                text, binding = (
                    f"{part(base if whole else guarded(base), _ATOM)}^{part(exponent, _ATOM)}",
                    _POWER,
                )
            case Apply(function, parts):
                arguments = map(part, map(guarded, parts) if function == "log" else parts)
                text = f"{self._functions.get(function, function)}({', '.join(arguments)})"
        return f"({text})" if binding < context else text


def shift_amounts(
    block: Block, symbols: Symbols, origins: dict[Origin, str], suffix: str
) -> Iterator[tuple[Shift, str]]:
    """Yield each shift of a block with the code of its amount; see plan/centring.py.

    `origins` has the code of the origins that are known, and gains a name for each that a shift gives.
    """
    for shift in block.shifts:
        amount = symbols.formula(shift.amount, origins)
        if shift.intercept is None:
            origins[Origin(block.key, shift.variable)] = symbols.fresh(
                "origin", block.names[shift.variable], suffix
            )
        yield shift, amount


def group_suffix(plan: Plan, block: Block) -> str:
    """Return what ends the names that belong to a block's group, which is nothing if there is only one."""
    return f"_g{block.group}" if len(plan.blocks_by_group) > 1 else ""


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
