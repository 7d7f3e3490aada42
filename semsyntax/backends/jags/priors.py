"""The prior language in JAGS's terms, where a normal has a precision."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from semsyntax.backends.symbols import Symbols, grouped, number, total
from semsyntax.frontend.priors.distributions import DISTRIBUTIONS, JOINT
from semsyntax.frontend.priors.prior import Prior

_JAGS_SPELLINGS = {
    "normal": "dnorm({0}, 1 / {1}^2)",
    "student_t": "dt({1}, 1 / {2}^2, {0})",
    "cauchy": "dt({0}, 1 / {1}^2, 1)",
    "logistic": "dlogis({0}, 1 / {1})",
    "double_exponential": "ddexp({0}, 1 / {1})",
    "weibull": "dweib({0}, {1}^(-{0}))",
    "lognormal": "dlnorm({0}, 1 / {1}^2)",
    "gamma": "dgamma({0}, {1})",
    "exponential": "dexp({0})",
    "beta": "dbeta({0}, {1})",
}
_FAR = 1e30


@dataclass(frozen=True)
class Node:
    """The stochastic node behind a parameter, and the statements that lead from it to the parameter."""

    name: str
    statements: tuple[str, ...]
    start: Callable[[float], float] = float  # from the parameter's starting value to the node's


def prior_node(name: str, prior: Prior, arguments: Sequence[str], symbols: Symbols) -> Node:
    lower, upper = prior.bounds
    if prior.distribution in {"uniform", "lkj"} or (prior.stretched and prior.arguments == (1, 1)):
        return Node(name, (f"{name} ~ dunif({number(lower)}, {number(upper)})",))
    if prior.stretched:
        share = symbols.fresh("share", name)
        cut = _truncation(((lower + 1) / 2, (upper + 1) / 2), (0, 1))
        statements = f"{share} ~ dbeta({', '.join(arguments)}){cut}", f"{name} <- 2 * {share} - 1"
        return Node(share, statements, lambda correlation: (correlation + 1) / 2)
    if prior.distribution == "inv_gamma":
        inverse = symbols.fresh("inverse", name)
        cut = _truncation((1 / upper, 1 / lower if lower else math.inf), (0, math.inf))
        statements = f"{inverse} ~ dgamma({', '.join(arguments)}){cut}", f"{name} <- 1 / {inverse}"
        return Node(inverse, statements, lambda value: 1 / value)
    cut = _truncation(prior.bounds, prior.support)
    return Node(name, (f"{name} ~ {_JAGS_SPELLINGS[prior.distribution].format(*arguments)}{cut}",))


def flat_node(name: str, prior: Prior) -> Node:
    """Return a node with only the prior's bounds, for a parameter whose density comes from `log_prior`."""
    lower, upper = (number(max(-_FAR, min(end, _FAR))) for end in prior.bounds)
    return Node(name, (f"{name} ~ dunif({lower}, {upper})",))


def log_prior(name: str, prior: Prior, arguments: Sequence[str]) -> str:
    """Within its bounds, and up to a constant."""
    if prior.distribution in {"uniform", *JOINT}:
        return "0"
    if prior.distribution == "inv_gamma":
        return f"logdensity.gamma(1 / {name}, {', '.join(arguments)}) - 2 * log({name})"
    variable = f"({name} + 1) / 2" if prior.stretched else name
    return "logdensity." + _JAGS_SPELLINGS[prior.distribution].format(*arguments)[1:].replace(
        "(", f"({variable}, ", 1
    )


def _truncation(bounds: Sequence[float], support: Sequence[float]) -> str:
    limits = ["" if end == natural else number(end) for end, natural in zip(bounds, support, strict=True)]
    return f" T({','.join(limits)})" if any(limits) else ""


def shifted_node(name: str, level: str, shift: str, prior: Prior, arguments: Sequence[str]) -> Node:
    """A centred intercept: `level` has the intercept's prior, moved by `shift`."""
    subtraction = f"{name} <- {level} - {grouped(shift)}"
    if prior.distribution in JOINT:
        return Node(level, (*flat_node(level, prior).statements, subtraction))
    position = DISTRIBUTIONS[prior.distribution].location
    moved = [
        total([argument, shift]) if index == position else argument
        for index, argument in enumerate(arguments)
    ]
    return Node(
        level,
        (f"{level} ~ {_JAGS_SPELLINGS[prior.distribution].format(*moved)}", subtraction),
    )


def is_half_t(prior: Prior) -> bool:
    on_sd = prior.quantity == "sd" and prior.bounds == (0, math.inf)
    return on_sd and prior.distribution == "student_t" and prior.location == 0


def half_t_node(name: str, precision: str, rate: str, arguments: Sequence[str]) -> Node:
    """A half-t prior on an SD as a gamma mixture of precisions, which is conjugate (Huang and Wand 2013)."""
    df, _, scale = arguments
    statements = (
        f"{precision} ~ dgamma({df} / 2, {df} * {rate})",
        f"{rate} ~ dgamma(1 / 2, 1 / {scale}^2)",
        f"{name} <- 1 / sqrt({precision})",
    )
    return Node(precision, statements, lambda sd: sd**-2)
