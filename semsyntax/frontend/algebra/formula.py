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
    key: Any
    sign: int = field(default=0, compare=False)  # 1 or -1 where it is known


@dataclass(frozen=True, slots=True)
class Apply:
    """`*`, `/`, `^`, `max`, `min` or a function of one argument. A sum has `+`, and weights for its parts."""

    function: str
    parts: tuple[Formula, ...]
    weights: tuple[float, ...] = ()
    constant: float = 0.0
    size: int = field(init=False, compare=False)
    depth: int = field(init=False, compare=False)

    def __post_init__(self) -> None:
        inner = [part for part in self.parts if isinstance(part, Apply)]
        object.__setattr__(self, "size", len(self.parts) + sum(part.size for part in inner))
        object.__setattr__(self, "depth", 1 + max((part.depth for part in inner), default=0))
        if self.size > MAX_SIZE or self.depth > MAX_DEPTH:
            raise SemError(
                f"The constraints, written out, pass the limit of {MAX_SIZE:,} operations "
                f"nested {MAX_DEPTH} deep."
            )


type Formula = float | Leaf | Apply


def combine(terms: Iterable[tuple[float, Formula]]) -> Formula:
    """The weighted sum, with like terms collected."""
    constant, weights = 0.0, dict[Formula, float]()
    for factor, term in terms:
        if isinstance(term, float):
            constant = _plus(constant, factor * term)
        elif isinstance(term, Apply) and term.function == "+":
            constant = _plus(constant, factor * term.constant)
            for weight, part in zip(term.weights, term.parts, strict=True):
                weights[part] = _plus(weights.get(part, 0.0), factor * weight)
        else:
            weights[term] = _plus(weights.get(term, 0.0), factor)
    weights = {part: weight for part, weight in weights.items() if weight}
    if not weights:
        return constant
    if not constant and list(weights.values()) == [1]:
        return next(iter(weights))
    return Apply("+", tuple(weights), tuple(weights.values()), constant)


def add(*terms: Formula) -> Formula:
    return combine((1.0, term) for term in terms)


def subtract(first: Formula, second: Formula) -> Formula:
    return combine(((1.0, first), (-1.0, second)))


def multiply(*factors: Formula) -> Formula:
    return reduce(_times, factors)


def divide(numerator: Formula, denominator: Formula) -> Formula:
    if isinstance(denominator, float):
        return multiply(1 / denominator, numerator) if denominator else math.nan
    if numerator in (0.0, denominator):
        return float(numerator != 0.0)
    (above, numerator), (below, denominator) = _factored(numerator), _factored(denominator)
    return multiply(above / below, Apply("/", (numerator, denominator)))


def power(base: Formula, exponent: Formula) -> Formula:
    match base, exponent:
        case _, 0.0:
            return 1.0
        case _, 1.0:
            return base
        case Apply("^", (inner, float(first))), float(second) if is_positive(inner):
            return power(inner, first * second)
    return _applied("^", base, exponent)


def apply(function: str, *parts: Formula) -> Formula:
    match function, parts:
        case "+", _:
            return add(*parts)
        case "*", _:
            return multiply(*parts)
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
    return _applied(function, *parts)


def from_expression(expression: Expression, known: Callable[[str], Formula]) -> Formula:
    """The expression has been evaluated once before, so it holds only arithmetic."""
    match expression:
        case Number(value):
            return value
        case Name(name):
            return known(name)
        case Call(function, (argument,)):
            return apply(function, from_expression(argument, known))
    assert isinstance(expression, Chain)
    first, *rest = (from_expression(operand, known) for operand in expression.operands)
    if expression.operators[0] in "+-":
        signs = (1.0 if operator == "+" else -1.0 for operator in expression.operators)
        return combine([(1.0, first), *zip(signs, rest, strict=True)])
    for operator, operand in zip(expression.operators, rest, strict=True):
        first = apply(operator, first, operand)
    return first


def substitute(formula: Formula, replacement: Callable[[Leaf], Formula]) -> Formula:
    if isinstance(formula, float):
        return formula
    if isinstance(formula, Leaf):
        return replacement(formula)
    parts = [substitute(part, replacement) for part in formula.parts]
    if formula.function == "+":
        return combine([*zip(formula.weights, parts, strict=True), (1.0, formula.constant)])
    return apply(formula.function, *parts)


def evaluate(formula: Formula, values: Mapping[Any, Any] | Any) -> Any:
    """`values[key]` is a leaf's number or array."""
    if isinstance(formula, float):
        return formula
    if isinstance(formula, Leaf):
        return values[formula.key]
    parts = [evaluate(part, values) for part in formula.parts]
    if formula.function == "+":
        return sum((w * part for w, part in zip(formula.weights, parts, strict=True)), formula.constant)
    return _NUMERIC[formula.function](*parts)


def walk(formula: Formula) -> Iterator[Formula]:
    waiting = [formula]
    while waiting:
        yield (found := waiting.pop())
        if isinstance(found, Apply):
            waiting += reversed(found.parts)


def leaves(formula: Formula) -> list[Leaf]:
    """In order of appearance."""
    return list(dict.fromkeys(found for found in walk(formula) if isinstance(found, Leaf)))


def is_finite(formula: Formula) -> bool:
    return all(
        all(map(math.isfinite, (*found.weights, found.constant)))
        if isinstance(found, Apply)
        else math.isfinite(found)
        for found in walk(formula)
        if not isinstance(found, Leaf)
    )


def is_positive(formula: Formula) -> bool:
    return sign_of(formula) > 0


def sign_of(formula: Formula) -> int:
    """1 or -1 where the form alone shows that sign almost everywhere, and otherwise 0."""
    match formula:
        case float(value):
            return (value > 0) - (value < 0)
        case Leaf(_, sign):
            return sign
        case Apply("+", parts, weights, constant):
            signs = {sign_of(w) * sign_of(part) for w, part in zip(weights, parts, strict=True)}
            signs |= {sign_of(constant)} - {0}
            return signs.pop() if len(signs) == 1 else 0
        case Apply("*" | "/", (first, second)):
            return sign_of(first) * sign_of(second)
        case Apply("^", (base, exponent)):
            if isinstance(exponent, float) and exponent % 2 != 1 and not _is_clipped(base):
                return 1
            return int(is_positive(base))
        case Apply("max", parts):
            return int(any(map(is_positive, parts)))
        case Apply("min", parts):
            return int(all(map(is_positive, parts)))
    return int(formula.function in {"exp", "abs", "plogis", "pnorm"})


def _is_clipped(formula: Formula) -> bool:
    """A maximum with zero is zero over a whole region."""
    return isinstance(formula, Apply) and formula.function == "max"


def _plus(first: float, second: float) -> float:
    """Rounding must not leave a trace of a term that cancels."""
    total = first + second
    return 0.0 if abs(total) < 1e-12 * abs(first) else total


def _times(first: Formula, second: Formula) -> Formula:
    if isinstance(first, float):
        return combine([(first, second)])
    if isinstance(second, float):
        return combine([(second, first)])
    (one, first), (two, second) = _factored(first), _factored(second)
    return combine([(one * two, power(first, 2.0) if first == second else Apply("*", (first, second)))])


def _factored(formula: Formula) -> tuple[float, Formula]:
    match formula:
        case Apply("+", (only,), (weight,), 0.0):
            return weight, only
    return 1.0, formula


def _applied(function: str, *parts: Formula) -> Formula:
    if all(isinstance(part, float) for part in parts):
        with np.errstate(all="ignore"):
            return float(_NUMERIC[function](*parts))
    return Apply(function, parts)
