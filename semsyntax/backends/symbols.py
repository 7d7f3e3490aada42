"""Names and expressions for generated code, in the notation that Stan and JAGS have in common.

A user's names reach code only through `Symbols.fresh`, and comments only as parsed names. The labels of
groups reach neither.
"""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from copy import copy
from typing import Any

from semsyntax.errors import listing
from semsyntax.frontend.algebra.formula import Apply, Formula, Leaf, is_positive, power
from semsyntax.frontend.priors.prior import CORRELATION, DIFFERENCE, STANDARDIZED
from semsyntax.frontend.table.rows import Row
from semsyntax.plan.parts import Block, Cell, Derived, Origin, Parameter, Plan, Shift

type Line = tuple[str, str]  # a statement and its comment

_PREFIXES = {"loading": "load", "regression": "slope", "variance": "var", "covariance": "cov"}
_AS_STATED = {
    "sd": "as an SD",
    "prec": "as a precision",
    CORRELATION: "as a correlation",
    STANDARDIZED: "standardized",
}
_SUM, _PRODUCT, _POWER, _ATOM = range(4)  # precedences: how tightly an expression binds


def number(value: float) -> str:
    """Write a number as code, without a decimal point if it is whole and below 1e9 in size."""
    return str(int(value)) if abs(value) < 1e9 and value == int(value) else repr(float(value))


def describe(parameter: Parameter, as_stated: bool = True) -> str:
    """Return the parameter's lavaan terms, for a comment on its stated quantity or else on its value."""
    labels = [cell.row.label for cell in parameter.cells if cell.row.label]
    terms = listing([cell.row.term for cell in parameter.cells], 3)
    if labels:
        terms += f" ({labels[0]})"
    quantity = parameter.prior.quantity if as_stated else ""
    if quantity == DIFFERENCE:
        return f"{terms}, less {parameter.cell.row.near}"
    return f"{terms}, {_AS_STATED[quantity]}" if quantity in _AS_STATED else terms


class Symbols:
    """The identifiers of one program, and the code of a plan's formulas in terms of them.

    `functions` has the language's names for the functions that it spells in its own way.

    With `guard`, roots and logarithms take the absolute value of an argument that could be negative: the
    program gives such points density zero, but JAGS stops at a NaN.
    """

    def __init__(
        self, plan: Plan, functions: Mapping[str, str], reserved: Iterable[str] = (), guard: bool = False
    ) -> None:
        self._plan = plan
        self._functions = functions
        self._guard = guard
        self._taken = set(reserved)
        self._copies: Counter[str] = Counter()
        self.stated = [
            self.for_row(parameter.prior.quantity, parameter.cell.row) for parameter in plan.parameters
        ]
        self.derived = [self._derived_name(derived) for derived in plan.derived]
        self.prior_steps = [self.fresh(step.name) for step in plan.joint_prior.steps]
        self._leaf_names = self.stated + self.derived + self.prior_steps
        # By its name in the syntax, the identifier of each `:=`.
        names = [definition.name for definition in plan.design.equations.table.definitions]
        valid_first = sorted(names, key=lambda name: not (name.isascii() and name.isidentifier()))
        self.defined = {name: self.fresh(name) for name in valid_first}
        self.purposes: dict[str, str] = {}  # the purpose of each identifier that `working` has made
        # The length of each data vector that stands in for prior arguments which wait for data.
        self.open_priors: Counter[str] = Counter()

    def fresh(self, *words: str) -> str:
        """Return an unused ASCII identifier made of these words, and mark it as used."""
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

    def working(self, purpose: str, *words: str) -> str:
        """Return an unused identifier that starts with its purpose, which the program is to explain."""
        name = self.fresh(purpose, *words)
        self.purposes[name] = purpose
        return name

    def for_row(self, prefix: str, row: Row) -> str:
        """Return an unused identifier for a table row. An empty prefix stands for that of the row's kind."""
        variables = (row.lhs,) if row.kind in {"variance", "intercept"} else (row.lhs, row.rhs)
        return self.fresh(prefix or _PREFIXES.get(row.kind, row.kind), *variables, row.suffix)

    def value(self, cell: Cell) -> str:
        """Return the code of a cell's value on lavaan's scale, safe to use as a factor in a product."""
        return self._printed(self._plan.formula(cell), _PRODUCT, {})

    def sd(self, variance: Cell) -> str:
        """Return the code of a variance's square root, safe to use as a factor in a product."""
        return self._printed(power(self._plan.formula(variance), 0.5), _PRODUCT, {})

    def formula(self, formula: Formula, renamed: Mapping[Any, str] | None = None) -> str:
        """Return the code of a formula. `renamed` has the code of further or other leaves, by their keys."""
        return self._printed(formula, _SUM, renamed or {})

    def unguarded(self, formula: Formula, renamed: Mapping[Any, str]) -> str:
        """Return the code of a formula that is only reported, and so must stay undefined where it is."""
        plain = copy(self)
        plain._guard = False
        return plain.formula(formula, renamed)

    def prior_arguments(self, parameter: Parameter) -> list[str]:
        """Return the code of each argument of a parameter's prior.

        Call this once for each parameter: a default that waits for data takes the next place in a data
        vector.
        """
        arguments = []
        for position, value in enumerate(parameter.prior.arguments, 1):
            if math.isnan(value):
                is_scale = position == len(parameter.prior.arguments)
                arguments.append(self._open_prior("prior_scale" if is_scale else "prior_location"))
            else:
                arguments.append(number(value))
        match parameter.multiplier:  # a prior with one is centred on zero
            case 1.0:
                pass
            case Apply("/", (1.0, size)):
                arguments[-1] += f" * {self._printed(size, _PRODUCT, {})}"
            case multiplier:
                arguments[-1] += f" / {self._printed(multiplier, _POWER, {})}"
        return arguments

    def prior_definitions(self) -> list[tuple[str, str]]:
        """Return the name and the code of each step of the priors. Call once, as `prior_arguments`."""
        definitions = []
        for name, step in zip(self.prior_steps, self._plan.joint_prior.steps, strict=True):
            if isinstance(step.value, float):
                definitions.append((name, self._open_prior("prior_moment")))
            else:
                definitions.append((name, self.formula(step.value)))
        return definitions

    def _open_prior(self, vector: str) -> str:
        """Lengthen a data vector of prior arguments by one, and return the code of the new element."""
        self.open_priors[vector] += 1
        return f"{vector}[{self.open_priors[vector]}]"

    def _derived_name(self, derived: Derived) -> str:
        return self.for_row("", derived.row) if derived.row else self.fresh("derived", derived.name)

    def _printed(self, formula: Formula, needed: int, renamed: Mapping[Any, str]) -> str:
        """Return the code of a formula, in parentheses if its precedence is below the `needed` one."""

        def code(operand: Formula, needed: int = _SUM) -> str:
            return self._printed(operand, needed, renamed)

        def weighted(weight: float, operand: Formula) -> str:
            match operand:
                case Apply("/", (float(numerator), denominator)):
                    return f"{number(weight * numerator)} / {code(denominator, _POWER)}"
                case Apply("/"):
                    return _times_number(weight, code(operand))
            return _times_number(weight, code(operand, _PRODUCT))

        precedence = _ATOM
        match formula:
            case float(value):
                text = number(value)
                if value < 0:
                    precedence = _PRODUCT
            case Leaf(k):
                text = renamed.get(k) or self._leaf_names[k]
            case Apply("+", operands, weights, constant):
                terms = [weighted(*pair) for pair in zip(weights, operands, strict=True)]
                terms.insert(0 if weights[0] < 0 else len(terms), number(constant))
                text = total(terms)
                precedence = _SUM
            case Apply("*", (first, second)):
                text = f"{code(first, _PRODUCT)} * {code(second, _PRODUCT)}"
                precedence = _PRODUCT
            case Apply("/", (first, second)):
                text = f"{code(first, _PRODUCT)} / {code(second, _POWER)}"
                precedence = _SUM
            case Apply("^", (base, float(exponent))) if exponent < 0:
                text = f"1 / {code(power(base, -exponent), _POWER)}"
                precedence = _SUM
            case Apply("^", (base, 0.5)):
                text = f"sqrt({code(self._guarded(base))})"
            case Apply("^", (base, exponent)):
                is_whole = isinstance(exponent, float) and exponent.is_integer()
                text = f"{code(base if is_whole else self._guarded(base), _ATOM)}^{code(exponent, _ATOM)}"
                precedence = _POWER
            case Apply(function, operands):
                arguments = map(self._guarded, operands) if function == "log" else operands
                text = f"{self._functions.get(function, function)}({', '.join(map(code, arguments))})"
        return f"({text})" if precedence < needed else text

    def _guarded(self, argument: Formula) -> Formula:
        """Return the argument of a root or a logarithm, as an absolute value where `guard` asks for one."""
        return Apply("abs", (argument,)) if self._guard and not is_positive(argument) else argument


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
    """Return the code of a product, leaving out factors of 1."""
    return " * ".join(factor for factor in factors if factor != "1") or "1"


def grouped(expression: str) -> str:
    """Put an expression in parentheses where needed, so that it is safe to subtract or divide by."""
    return f"({expression})" if " " in expression or expression.startswith("-") else expression


def negated(factors: str) -> str:
    """Return the code of minus a product."""
    return factors[1:] if factors.startswith("-") else f"-{factors}"


def total(terms: Iterable[str]) -> str:
    """Return the code of a sum, leaving out terms of 0."""
    return " + ".join(term for term in terms if term != "0").replace("+ -", "- ") or "0"


def _times_number(weight: float, code: str) -> str:
    """Return the code of a number times a factor, as a quotient where that takes far fewer digits."""
    sign = "-" if weight < 0 else ""
    factor = number(abs(weight))
    divisor = float(f"{1 / abs(weight):.6g}")
    if len(factor) > 12 and math.isclose(divisor * abs(weight), 1, rel_tol=1e-15):
        return f"{sign}{code} / {number(divisor)}"
    return sign + product(factor, code)


def _spell(character: str) -> str:
    """Return a character in ASCII: a Greek letter by its name, and an accent or any other as nothing."""
    if character.isascii():
        return character
    name = unicodedata.name(character, "")
    return name.split()[-1].lower() if name.startswith("GREEK") else ""
