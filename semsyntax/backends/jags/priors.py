"""The prior language in JAGS's terms, where a normal has a precision."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from semsyntax.backends.symbols import Symbols, grouped, negated, number, total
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
_FAR = 1e30  # stands in for an infinite bound


@dataclass(frozen=True)
class Node:
    """The stochastic node behind a parameter, and the statements that lead from it to the parameter."""

    name: str
    statements: tuple[str, ...]
    start: Callable[[float], float] = float  # from the parameter's starting value to the node's


def prior_node(name: str, prior: Prior, arguments: Sequence[str], symbols: Symbols) -> Node:
    """Return the node that gives a parameter its prior, through a transform where JAGS lacks that prior."""
    lower, upper = prior.bounds
    if prior.distribution in {"uniform", "lkj"} or (prior.stretched and prior.arguments == (1, 1)):
        return Node(name, (f"{name} ~ dunif({number(lower)}, {number(upper)})",))
    if prior.stretched:
        share = symbols.fresh("share", name)
        truncation = _truncation(((lower + 1) / 2, (upper + 1) / 2), (0, 1))
        statements = (f"{share} ~ dbeta({', '.join(arguments)}){truncation}", f"{name} <- 2 * {share} - 1")
        return Node(share, statements, lambda correlation: (correlation + 1) / 2)
    if prior.distribution == "inv_gamma":
        inverse = symbols.fresh("inverse", name)
        truncation = _truncation((1 / upper, 1 / lower if lower else math.inf), (0, math.inf))
        statements = (f"{inverse} ~ dgamma({', '.join(arguments)}){truncation}", f"{name} <- 1 / {inverse}")
        return Node(inverse, statements, lambda value: 1 / value)
    truncation = _truncation(prior.bounds, prior.support)
    return Node(name, (f"{name} ~ {_distribution(prior, arguments)}{truncation}",))


def flat_node(name: str, prior: Prior) -> Node:
    """Return a node with only the prior's bounds, for a parameter whose density comes from `log_prior`."""
    lower, upper = (number(max(-_FAR, min(end, _FAR))) for end in prior.bounds)
    return Node(name, (f"{name} ~ dunif({lower}, {upper})",))


def log_prior(name: str, prior: Prior, arguments: Sequence[str]) -> str:
    """Return the code of a parameter's log prior density within its bounds, up to a constant."""
    if prior.distribution in {"uniform", *JOINT}:
        return "0"
    if prior.distribution == "inv_gamma":
        return f"logdensity.gamma(1 / {name}, {', '.join(arguments)}) - 2 * log({name})"
    variable = f"({name} + 1) / 2" if prior.stretched else name
    # The log density of dnorm(a, b) at x is spelled logdensity.norm(x, a, b).
    distribution = _distribution(prior, arguments)
    return "logdensity." + distribution.removeprefix("d").replace("(", f"({variable}, ", 1)


def _distribution(prior: Prior, arguments: Sequence[str]) -> str:
    """Return the code of a prior's distribution. Its last argument may be a product or a quotient."""
    *others, last = arguments
    return _JAGS_SPELLINGS[prior.distribution].format(*others, grouped(last))


def _truncation(bounds: Sequence[float], support: Sequence[float]) -> str:
    """Return the T(lower,upper) that follows a distribution, or nothing if the bounds are its support."""
    limits = ["" if end == natural else number(end) for end, natural in zip(bounds, support, strict=True)]
    return f" T({','.join(limits)})" if any(limits) else ""


def shifted_node(name: str, centred: str, shift: str, prior: Prior, arguments: Sequence[str]) -> Node:
    """Return the node `centred`, which is an intercept plus `shift`, with the prior moved to match."""
    is_product = " + " not in shift and " - " not in shift
    subtraction = f"{name} <- {total([centred, negated(shift if is_product else grouped(shift))])}"
    if prior.distribution in JOINT:
        return Node(centred, (*flat_node(centred, prior).statements, subtraction))
    location_index = DISTRIBUTIONS[prior.distribution].location_index
    moved = [
        total([argument, shift]) if index == location_index else argument
        for index, argument in enumerate(arguments)
    ]
    return Node(centred, (f"{centred} ~ {_distribution(prior, moved)}", subtraction))


def is_half_t(prior: Prior) -> bool:
    """Say whether a prior is a half-t on an SD, with no further truncation."""
    on_sd = prior.quantity == "sd" and prior.bounds == (0, math.inf)
    return on_sd and prior.distribution == "student_t" and prior.location == 0


def half_t_node(name: str, precision: str, rate: str, arguments: Sequence[str]) -> Node:
    """Return a half-t prior on an SD as a gamma mixture of precisions (Huang and Wand 2013).

    Unlike the half-t itself, the mixture is conjugate.
    """
    df, _, scale = arguments
    statements = (
        f"{precision} ~ dgamma({df} / 2, {df} * {rate})",
        f"{rate} ~ dgamma(1 / 2, 1 / {scale}^2)",
        f"{name} <- 1 / sqrt({precision})",
    )
    return Node(precision, statements, lambda sd: sd**-2)
