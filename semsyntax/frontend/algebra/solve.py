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
class UnknownBounds:
    """Bounds on the unknown, and formulas of the other leaves that must be positive."""

    lower: list[Formula] = field(default_factory=list)
    upper: list[Formula] = field(default_factory=list)
    conditions: list[Formula] = field(default_factory=list)


def linear_parts(formula: Formula, unknown: Leaf) -> tuple[Formula, Formula] | None:
    """Write a formula as slope × unknown + rest, and return both; None if it is not linear."""
    if formula == unknown:
        return 1.0, 0.0
    if not isinstance(formula, Apply) or unknown not in leaves(formula):
        return 0.0, formula
    if formula.function not in {"+", "*", "/"}:
        return None
    by_operand = [linear_parts(operand, unknown) for operand in formula.parts]
    linear = [pair for pair in by_operand if pair is not None]
    if len(linear) < len(by_operand):
        return None
    slopes, rests = zip(*linear, strict=True)
    if formula.function == "+":
        rest = combine([*zip(formula.weights, rests, strict=True), (1.0, formula.constant)])
        return combine(zip(formula.weights, slopes, strict=True)), rest
    if slopes[1] == 0:
        return apply(formula.function, slopes[0], rests[1]), apply(formula.function, *rests)
    if slopes[0] == 0 and formula.function == "*":
        return multiply(rests[0], slopes[1]), multiply(*rests)
    return None


def solve(formula: Formula, unknown: Leaf) -> tuple[Formula, list[Formula]] | None:
    """Solve `formula == 0` for the unknown, or return None unless there is exactly one solution.

    The solution comes with the formulas that must be positive for it to exist.
    """
    target: Formula = 0.0
    conditions: list[Formula] = []
    while (linear := linear_parts(formula, unknown)) is None:
        step = _invert_outermost(formula, target, unknown)
        if step is None:
            return None
        conditions += step.conditions
        formula = step.inner
        target = step.target
    slope, intercept = linear
    rest = subtract(target, intercept)
    # a*b == 0 has two branches, and dividing by one factor would lose the other.
    if slope == 0 or (rest == 0 and not sign_of(slope)):
        return None
    return divide(rest, slope), conditions


def isolate(formula: Formula, unknown: Leaf) -> UnknownBounds | None:
    """Solve `formula > 0` for the unknown, or return None unless the solutions form one interval."""
    bounds = UnknownBounds()
    return bounds if _add_bounds(formula, 0.0, 1, unknown, bounds) else None


def domain(formula: Formula) -> Iterator[Formula]:
    """Yield the formulas that must be positive for this one to be a real number."""
    for node in walk(formula):
        match node:
            case Apply("^", (base, exponent)) if not (isinstance(exponent, float) and exponent.is_integer()):
                yield base
            case Apply(function, (argument,)) if function in _DOMAINS:
                yield from _between(argument, *_DOMAINS[function])


@dataclass(frozen=True)
class _Step:
    """The equation `inner == target` that is left once a function is inverted on both sides."""

    inner: Formula
    target: Formula
    direction: int  # 1 if the function rises, -1 if it falls, 0 if that depends on other leaves
    conditions: tuple[Formula, ...] = ()  # these are positive where the function can reach the old target


def _add_bounds(formula: Formula, target: Formula, side: int, unknown: Leaf, bounds: UnknownBounds) -> bool:
    """Add to `bounds` what side × (formula - target) > 0 says of the unknown, where `side` is 1 or -1.

    Return whether the inequality could be solved as one interval.
    """
    if (linear := linear_parts(formula, unknown)) is not None:
        slope, rest = linear
        sign = sign_of(slope)
        if not sign:
            return False
        limits = bounds.lower if side * sign > 0 else bounds.upper
        limits.append(divide(subtract(target, rest), slope))
        return True
    match formula:
        case Apply("abs", (inner,)) if side < 0:
            return _add_magnitude_bounds(inner, target, target, unknown, bounds)
        case Apply("^", (inner, float(exponent))) if exponent > 0 and unknown not in leaves(target):
            if exponent % 2 == 0 and not is_positive(inner):
                if side > 0:  # two intervals, one on each side of zero
                    return False
                return _add_magnitude_bounds(inner, power(target, 1 / exponent), target, unknown, bounds)
            if side > 0 and is_positive(formula):  # a negative target bounds nothing
                target = power(apply("max", target, 0.0), 1 / exponent)
                return _add_bounds(inner, target, side, unknown, bounds)
    if side > 0 and is_positive(formula) and isinstance(target, float) and target <= 0:
        return True
    step = _invert_outermost(formula, target, unknown)
    if step is None or not step.direction:
        return False
    # Past the function's range the inequality fails on one side, but on the other it would always hold.
    needed = [condition for condition in step.conditions if not is_positive(condition)]
    if needed and (side > 0 or len(step.conditions) > 1):
        return False
    bounds.conditions += needed
    return _add_bounds(step.inner, step.target, side * step.direction, unknown, bounds)


def _add_magnitude_bounds(
    inner: Formula, limit: Formula, condition: Formula, unknown: Leaf, bounds: UnknownBounds
) -> bool:
    """Add to `bounds` what |inner| < limit says of the unknown, and that `condition` must be positive."""
    bounds.conditions.append(condition)
    if not _add_bounds(inner, limit, -1, unknown, bounds):
        return False
    return _add_bounds(inner, multiply(-1.0, limit), 1, unknown, bounds)


def _invert_outermost(formula: Formula, target: Formula, unknown: Leaf) -> _Step | None:
    """Undo the outermost operation in `formula == target`, if just one operand holds the unknown."""
    assert isinstance(formula, Apply)
    with_unknown = [index for index, operand in enumerate(formula.parts) if unknown in leaves(operand)]
    if len(with_unknown) != 1:
        return None
    (position,) = with_unknown
    inner = formula.parts[position]
    other = formula.parts[position - 1]  # meaningful only where there are two operands
    match formula.function, position:
        case "+", _:
            weight = formula.weights[position]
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
    """Yield the formulas that are positive where low < formula < high. None means no limit."""
    if low is not None:
        yield subtract(formula, low)
    if high is not None:
        yield subtract(high, formula)
