"""What the information criteria need of a family: log-likelihoods at the draws and at their mean."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from semsyntax.plan.coordinates import Coordinates
from semsyntax.plan.parts import Plan
from semsyntax.posterior.batches import batch_means
from semsyntax.posterior.centre import standardized_average
from semsyntax.support.arrays import Array, Indices

NUDGE = 0.1  # how far the plug-in point is moved towards each batch's mean, for its Monte Carlo error

_CHUNK_VALUES = 4_000_000  # the most log-likelihoods, draws times cases, that are held at once
_PAIR_BUDGET = 5_000_000  # about how many numbers the divergence may take, over all pairs of draws
_LEAST_PAIRS = 200  # the pairs that are compared even beyond that budget


@dataclass(frozen=True)
class LogLikelihoodChunk:
    """The log-likelihoods of some consecutive cases of one block."""

    at_draws: Array  # shape (draws, cases)
    at_means: Array  # their values at the points of `plug_in_values`, shape (1 + batches, cases)
    divergence: Array | None = None  # these cases' summed Kullback-Leibler divergence, shape (pairs,)


@dataclass(frozen=True)
class Deviance:
    """One likelihood of a fit, marginal or conditional, in the form that the criteria take."""

    # Yields every unit's pieces, given draws of the values and the plug-in points, with a row for each point.
    pieces: Callable[[Array, Array], Iterable[LogLikelihoodChunk]]
    unit: str  # what has a term of its own, such as "case"
    positions: Indices | None  # each case's position in the input, in the pieces' order; None for other units
    divergence: Array | None = None  # the divergence within each pair of draws, unless the pieces have it
    without_divergence: str = ""  # why there is no divergence at all, and so no penalty of Plummer's


def affordable_pairs(numbers_per_pair: int, draws: int) -> int:
    """Return how many pairs of draws to compare, if one pair takes about this many numbers."""
    return min(draws // 2, max(_LEAST_PAIRS, _PAIR_BUDGET // numbers_per_pair))


def pair_draws(draws: Array, pairs: int) -> Array:
    """Pair draws from the first half of the run with those from the second, shape (pairs, 2 * values)."""
    first = np.linspace(0, len(draws) // 2, pairs, endpoint=False).astype(int)
    return np.hstack([draws[first], draws[first + len(draws) // 2]])


def cases_at_once(draws: Array) -> int:
    """Return how many cases one chunk may hold, given draws of shape (draws, values)."""
    return max(_CHUNK_VALUES // len(draws), 1)


def plug_in_values(plan: Plan, stated: Array, draws: Array) -> Array:
    """Return the posterior mean of the values, and then that point nudged towards each batch's mean.

    `stated` and `draws` hold the same draws, as stated quantities and as values. The result has shape
    (1 + batches, values).
    """
    if not plan.design.scales:
        return _nudged_mean(draws)
    return Coordinates(plan).values(standardized_average(plan, stated, draws, _nudged_mean))


def nudged(means: Array) -> Array:
    """Return the mean of some batch means, and then that point nudged towards each: (1 + batches, ...)."""
    centre = means.mean(axis=0, keepdims=True)
    return np.concatenate([centre, centre + NUDGE * (means - centre)])


def _nudged_mean(draws: Array) -> Array:
    return nudged(batch_means(draws))
