"""Formulas, kept simplified by the functions that build them. Sums are in linear normal form."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import reduce
from typing import Any

import numpy as np

from semsyntax.errors import SemError
from semsyntax.frontend.syntax.expressions import FUNCTIONS, OPERATORS
from semsyntax.frontend.syntax.tree import Call, Chain, Expression, Name, Number

MAX_SIZE = 5_000
MAX_DEPTH = 60

_NUMERIC: dict[str, Callable[..., Any]] = {**FUNCTIONS, **OPERATORS, "max": np.maximum, "min": np.minimum}


@dataclass(frozen=True, slots=True)
class Leaf:
    """A variable in a formula. Leaves with the same key are equal."""

    key: Any  # identifies the value, as the key of a row or the index of a parameter does
    sign: int = field(default=0, compare=False)  # 1 or -1 where the value's sign is known, and otherwise 0


@dataclass(frozen=True, slots=True)
class Apply:
    """An operation on the formulas in `parts`.

    `function` is `+`, `*`, `/`, `^`, `max`, `min` or a function of one argument. Only a sum uses `weights`
    and `constant`: its value is constant + Σ weights[i] × parts[i].
    """

    function: str
    parts: tuple[Formula, ...]
    weights: tuple[float, ...] = ()
    constant: float = 0.0
    size: int = field(init=False, compare=False)  # the number of operands, with those of nested formulas
    depth: int = field(init=False, compare=False)

    def __post_init__(self) -> None:
        nested = [operand for operand in self.parts if isinstance(operand, Apply)]
        object.__setattr__(self, "size", len(self.parts) + sum(operand.size for operand in nested))
        object.__setattr__(self, "depth", 1 + max((operand.depth for operand in nested), default=0))
        if self.size > MAX_SIZE or self.depth > MAX_DEPTH:
            raise SemError(
                f"The constraints, written out, pass the limit of {MAX_SIZE:,} operations "
                f"nested {MAX_DEPTH} deep."
            )


type Formula = float | Leaf | Apply


def combine(terms: Iterable[tuple[float, Formula]]) -> Formula:
    """Return the weighted sum of pairs (weight, formula), with like terms collected."""
    constant = 0.0
    weights: dict[Formula, float] = {}
    for multiplier, term in terms:
        if isinstance(term, float):
            constant = _plus(constant, multiplier * term)
        elif isinstance(term, Apply) and term.function == "+":
            constant = _plus(constant, multiplier * term.constant)
            for weight, summand in zip(term.weights, term.parts, strict=True):
                weights[summand] = _plus(weights.get(summand, 0.0), multiplier * weight)
        else:
            weights[term] = _plus(weights.get(term, 0.0), multiplier)
    weights = {summand: weight for summand, weight in weights.items() if weight}
    if not weights:
        return constant
    if not constant and list(weights.values()) == [1]:
        return next(iter(weights))
    return Apply("+", tuple(weights), tuple(weights.values()), constant)


def add(*terms: Formula) -> Formula:
    """Return the simplified sum of the terms."""
    return combine((1.0, term) for term in terms)


def subtract(first: Formula, second: Formula) -> Formula:
    """Return `first - second`, simplified."""
    return combine(((1.0, first), (-1.0, second)))


def multiply(*factors: Formula) -> Formula:
    """Return the simplified product of one or more factors."""
    return reduce(_times, factors)


def divide(numerator: Formula, denominator: Formula) -> Formula:
    """Return the simplified quotient, or NaN if the denominator is the number zero."""
    if isinstance(denominator, float):
        return multiply(1 / denominator, numerator) if denominator else math.nan
    if numerator in (0.0, denominator):
        return float(numerator != 0.0)
    numerator_coefficient, numerator = _factored(numerator)
    denominator_coefficient, denominator = _factored(denominator)
    return multiply(numerator_coefficient / denominator_coefficient, Apply("/", (numerator, denominator)))


def power(base: Formula, exponent: Formula) -> Formula:
    """Return `base ^ exponent`, simplified."""
    match base, exponent:
        case _, 0.0:
            return 1.0
        case _, 1.0:
            return base
        case Apply("^", (inner, float(inner_exponent))), float(outer_exponent) if is_positive(inner):
            return power(inner, inner_exponent * outer_exponent)
    return _applied("^", base, exponent)


def apply(function: str, *operands: Formula) -> Formula:
    """Apply an operator or a function, given by its name in the syntax, and simplify the result."""
    match function, operands:
        case "+", _:
            return add(*operands)
        case "*", _:
            return multiply(*operands)
        case "/", (first, second):
            return divide(first, second)
        case "^", (first, second):
            return power(first, second)
        case "-", (first, second):
            return subtract(first, second)
        case "-", (only,):
            return multiply(-1.0, only)
        case "sqrt", (only,):
            return power(only, 0.5)
        case "log2" | "log10", (only,):
            return divide(_applied("log", only), math.log(int(function[3:])))
        case "sign", (only,):
            return divide(only, _applied("abs", only))
        case "max", ((other, 0.0) | (0.0, other)) if is_positive(other):
            return other
    return _applied(function, *operands)


def from_expression(expression: Expression, formula_of: Callable[[str], Formula]) -> Formula:
    """Convert a syntax tree to a formula, in which each name becomes `formula_of(name)`.

    The expression must have been evaluated once before, which shows that it holds only arithmetic.
    """
    match expression:
        case Number(value):
            return value
        case Name(name):
            return formula_of(name)
        case Call(function, (argument,)):
            return apply(function, from_expression(argument, formula_of))
    assert isinstance(expression, Chain)
    first, *rest = (from_expression(operand, formula_of) for operand in expression.operands)
    if expression.operators[0] in "+-":
        signs = (1.0 if operator == "+" else -1.0 for operator in expression.operators)
        return combine([(1.0, first), *zip(signs, rest, strict=True)])
    result = first
    for operator, operand in zip(expression.operators, rest, strict=True):
        result = apply(operator, result, operand)
    return result


def substitute(formula: Formula, replacement: Callable[[Leaf], Formula]) -> Formula:
    """Return the formula with `replacement(leaf)` in place of each leaf, simplified."""
    if isinstance(formula, float):
        return formula
    if isinstance(formula, Leaf):
        return replacement(formula)
    operands = [substitute(operand, replacement) for operand in formula.parts]
    if formula.function == "+":
        return combine([*zip(formula.weights, operands, strict=True), (1.0, formula.constant)])
    return apply(formula.function, *operands)


def evaluate(formula: Formula, values: Mapping[Any, Any] | Any) -> Any:
    """Return a formula's value, where `values[key]` is a leaf's number or array."""
    if isinstance(formula, float):
        return formula
    if isinstance(formula, Leaf):
        return values[formula.key]
    operands = [evaluate(operand, values) for operand in formula.parts]
    if formula.function == "+":
        terms = (weight * operand for weight, operand in zip(formula.weights, operands, strict=True))
        return sum(terms, formula.constant)
    return _NUMERIC[formula.function](*operands)


def walk(formula: Formula) -> Iterator[Formula]:
    """Yield a formula and everything nested in it, each before its operands and from left to right."""
    stack = [formula]
    while stack:
        node = stack.pop()
        yield node
        if isinstance(node, Apply):
            stack += reversed(node.parts)


def leaves(formula: Formula) -> list[Leaf]:
    """List a formula's distinct leaves in order of appearance."""
    return list(dict.fromkeys(node for node in walk(formula) if isinstance(node, Leaf)))


def is_finite(formula: Formula) -> bool:
    """Say whether every number in a formula is finite."""
    for node in walk(formula):
        if isinstance(node, Apply):
            if not all(map(math.isfinite, (*node.weights, node.constant))):
                return False
        elif not isinstance(node, Leaf) and not math.isfinite(node):
            return False
    return True


def is_positive(formula: Formula) -> bool:
    """Say whether a formula's form alone shows that it is positive almost everywhere."""
    return sign_of(formula) > 0


def sign_of(formula: Formula) -> int:
    """Return 1 or -1 where a formula's form alone shows that sign almost everywhere, and otherwise 0."""
    match formula:
        case float(value):
            return (value > 0) - (value < 0)
        case Leaf(_, sign):
            return sign
        case Apply("+", terms, weights, constant):
            signs = {sign_of(weight) * sign_of(term) for weight, term in zip(weights, terms, strict=True)}
            signs |= {sign_of(constant)} - {0}
            return signs.pop() if len(signs) == 1 else 0
        case Apply("*" | "/", (first, second)):
            return sign_of(first) * sign_of(second)
        case Apply("^", (base, exponent)):
            if isinstance(exponent, float) and exponent % 2 != 1 and not _is_clipped(base):
                return 1
            return int(is_positive(base))
        case Apply("max", operands):
            return int(any(map(is_positive, operands)))
        case Apply("min", operands):
            return int(all(map(is_positive, operands)))
    return int(formula.function in {"exp", "abs", "plogis", "pnorm"})


def _is_clipped(formula: Formula) -> bool:
    """Say whether a formula is a maximum, which can be zero over a whole region."""
    return isinstance(formula, Apply) and formula.function == "max"


def _plus(first: float, second: float) -> float:
    """Add two numbers, so that rounding leaves no trace of a term that cancels."""
    total = first + second
    return 0.0 if abs(total) < 1e-12 * abs(first) else total


def _times(first: Formula, second: Formula) -> Formula:
    """Multiply two formulas, with their numeric coefficients moved to the front."""
    if isinstance(first, float):
        return combine([(first, second)])
    if isinstance(second, float):
        return combine([(second, first)])
    first_coefficient, first = _factored(first)
    second_coefficient, second = _factored(second)
    product = power(first, 2.0) if first == second else Apply("*", (first, second))
    return combine([(first_coefficient * second_coefficient, product)])


def _factored(formula: Formula) -> tuple[float, Formula]:
    """Split a formula into a numeric coefficient and what that multiplies."""
    match formula:
        case Apply("+", (only,), (weight,), 0.0):
            return weight, only
    return 1.0, formula


def _applied(function: str, *operands: Formula) -> Formula:
    """Apply a function without simplifying, except that it is computed if all operands are numbers."""
    if all(isinstance(operand, float) for operand in operands):
        with np.errstate(all="ignore"):
            return float(_NUMERIC[function](*operands))
    return Apply(function, operands)
