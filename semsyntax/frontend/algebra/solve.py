"""Isolates one unknown in `formula == 0` or `formula > 0`, where that loses no solution."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from semsyntax.frontend.algebra.formula import (
    Apply,
    Formula,
    Leaf,
    apply,
    combine,
    divide,
    is_positive,
    leaves,
    multiply,
    power,
    sign_of,
    subtract,
    walk,
)

# Increasing functions: the inverse of each, and the range in which a target must lie.
_INVERSES: dict[str, tuple[str, float | None, float | None]] = {
    "exp": ("log", 0.0, None),
    "log": ("exp", None, None),
    "tanh": ("atanh", -1.0, 1.0),
    "atanh": ("tanh", None, None),
    "plogis": ("qlogis", 0.0, 1.0),
    "qlogis": ("plogis", None, None),
    "pnorm": ("qnorm", 0.0, 1.0),
    "qnorm": ("pnorm", None, None),
}
_DOMAINS = {inverse: (low, high) for inverse, low, high in _INVERSES.values()}
_DOMAINS |= {"asin": (-1.0, 1.0), "acos": (-1.0, 1.0)}


@dataclass
class Isolated:
    """Bounds on the unknown, and formulas of the other leaves that must be positive."""

    lower: list[Formula] = field(default_factory=list)
    upper: list[Formula] = field(default_factory=list)
    conditions: list[Formula] = field(default_factory=list)


def linear_parts(formula: Formula, unknown: Leaf) -> tuple[Formula, Formula] | None:
    """The slope and the rest, if the formula is linear in the unknown."""
    if formula == unknown:
        return 1.0, 0.0
    if not isinstance(formula, Apply) or unknown not in leaves(formula):
        return 0.0, formula
    if formula.function not in {"+", "*", "/"}:
        return None
    parts = [found for part in formula.parts if (found := linear_parts(part, unknown))]
    if len(parts) < len(formula.parts):
        return None
    slopes, rests = zip(*parts, strict=True)
    if formula.function == "+":
        rest = combine([*zip(formula.weights, rests, strict=True), (1.0, formula.constant)])
        return combine(zip(formula.weights, slopes, strict=True)), rest
    if slopes[1] == 0:
        return apply(formula.function, slopes[0], rests[1]), apply(formula.function, *rests)
    if slopes[0] == 0 and formula.function == "*":
        return multiply(rests[0], slopes[1]), multiply(*rests)
    return None


def solve(formula: Formula, unknown: Leaf) -> tuple[Formula, list[Formula]] | None:
    """The one value of the unknown that makes the formula zero, and what must be positive for it to exist."""
    target: Formula = 0.0
    conditions: list[Formula] = []
    while (linear := linear_parts(formula, unknown)) is None:
        step = _peel(formula, target, unknown)
        if step is None:
            return None
        conditions += step.range
        formula, target = step.inner, step.target
    slope, rest = linear[0], subtract(target, linear[1])
    # a*b == 0 has two branches, and dividing by one factor would lose the other.
    if slope == 0 or (rest == 0 and not sign_of(slope)):
        return None
    return divide(rest, slope), conditions


def isolate(formula: Formula, unknown: Leaf) -> Isolated | None:
    """Where the formula is positive, if that is one interval of the unknown."""
    found = Isolated()
    return found if _bound(formula, 0.0, 1, unknown, found) else None


def domain(formula: Formula) -> Iterator[Formula]:
    """What must be positive for the formula to be a real number."""
    for part in walk(formula):
        match part:
            case Apply("^", (base, exponent)) if not (isinstance(exponent, float) and exponent.is_integer()):
                yield base
            case Apply(function, (argument,)) if function in _DOMAINS:
                yield from _between(argument, *_DOMAINS[function])


@dataclass(frozen=True)
class _Step:
    """One function taken off the unknown's side, and its inverse put on the other."""

    inner: Formula
    target: Formula
    direction: int  # 1 if the function rises, -1 if it falls, 0 if that depends on other leaves
    range: tuple[Formula, ...] = ()  # positive where the function can reach the old target


def _bound(formula: Formula, target: Formula, side: int, unknown: Leaf, found: Isolated) -> bool:
    """Records where side × (formula - target) is positive."""
    if (linear := linear_parts(formula, unknown)) is not None:
        slope, rest = linear
        if sign := sign_of(slope):
            (found.lower if side * sign > 0 else found.upper).append(divide(subtract(target, rest), slope))
        return bool(sign)
    match formula:
        case Apply("abs", (inner,)) if side < 0:
            return _bound_size(inner, target, target, unknown, found)
        case Apply("^", (inner, float(exponent))) if exponent > 0 and unknown not in leaves(target):
            if exponent % 2 == 0 and not is_positive(inner):
                return side < 0 and _bound_size(inner, power(target, 1 / exponent), target, unknown, found)
            if side > 0 and is_positive(formula):  # a negative target bounds nothing
                target = power(apply("max", target, 0.0), 1 / exponent)
                return _bound(inner, target, side, unknown, found)
    if side > 0 and is_positive(formula) and isinstance(target, float) and target <= 0:
        return True
    step = _peel(formula, target, unknown)
    if step is None or not step.direction:
        return False
    # Past the function's range the inequality fails on one side, but on the other it would always hold.
    needed = [condition for condition in step.range if not is_positive(condition)]
    if needed and (side > 0 or len(step.range) > 1):
        return False
    found.conditions += needed
    return _bound(step.inner, step.target, side * step.direction, unknown, found)


def _bound_size(inner: Formula, size: Formula, positive: Formula, unknown: Leaf, found: Isolated) -> bool:
    found.conditions.append(positive)
    return _bound(inner, size, -1, unknown, found) and _bound(inner, multiply(-1.0, size), 1, unknown, found)


def _peel(formula: Formula, target: Formula, unknown: Leaf) -> _Step | None:
    assert isinstance(formula, Apply)
    holders = [index for index, part in enumerate(formula.parts) if unknown in leaves(part)]
    if len(holders) != 1:
        return None
    (at,) = holders
    inner, other = formula.parts[at], formula.parts[at - 1]
    match formula.function, at:
        case "+", _:
            weight = formula.weights[at]
            rest = combine([(1.0, target), (-1.0, formula), (weight, inner)])
            return _Step(inner, divide(rest, weight), sign_of(weight))
        case "*", _ if target != 0 or sign_of(other):
            return _Step(inner, divide(target, other), sign_of(other))
        case "/", 0:
            return _Step(inner, multiply(target, other), sign_of(other))
        case "/", 1 if is_positive(inner) and is_positive(other):
            return _Step(inner, divide(other, target), -1, (target,))
        case "/", 1 if target != 0:
            return _Step(inner, divide(other, target), 0)
        case "^", 0 if isinstance(other, float) and (is_positive(inner) or not other.is_integer()):
            return _Step(inner, power(target, 1 / other), sign_of(other), (target,))
        case "^", 0 if isinstance(other, float) and other > 0 and other % 2 == 1:
            root = multiply(apply("sign", target), power(apply("abs", target), 1 / other))
            return _Step(inner, 0.0 if target == 0 else root, 1)
        case "^", 1 if isinstance(other, float) and other > 0 and other != 1:
            return _Step(
                inner, divide(apply("log", target), apply("log", other)), sign_of(other - 1), (target,)
            )
        case function, _ if function in _INVERSES:
            inverse, low, high = _INVERSES[function]
            return _Step(inner, apply(inverse, target), 1, tuple(_between(target, low, high)))
    return None


def _between(formula: Formula, low: float | None, high: float | None) -> Iterator[Formula]:
    if low is not None:
        yield subtract(formula, low)
    if high is not None:
        yield subtract(high, formula)
