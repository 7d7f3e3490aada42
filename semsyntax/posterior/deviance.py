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

_CHUNK_VALUES = 4_000_000

_PAIR_WORK = 5_000_000

_LEAST_PAIRS = 200


@dataclass(frozen=True)
class Piece:
    """Log-likelihoods of some consecutive cases of one block."""

    at_draws: Array  # draws by cases
    at_means: Array  # the same at the posterior mean, and then at that point nudged towards each batch's
    divergence: Array | None = None  # for each pair of draws, summed over these cases


@dataclass(frozen=True)
class Deviance:
    """One likelihood of a fit, marginal or conditional, in the form that the criteria take."""

    # From draws of the values and the plug-in points, each with a row for each point, to every unit's pieces.
    pieces: Callable[[Array, Array], Iterable[Piece]]
    unit: str  # what has a term of its own, such as "case"
    positions: Indices | None  # of the cases in the input, in the pieces' order; None for other units
    divergence: Array | None = None  # for each pair of draws, unless the pieces have it
    without_divergence: str = ""  # why there is none at all, and so no penalty of Plummer's
    is_simulated: bool = False  # the likelihood is costly, and has a Monte Carlo error of its own


def affordable_pairs(work: int, draws: int) -> int:
    """Return how many pairs of draws to compare, if one pair takes about `work` numbers."""
    return min(draws // 2, max(_LEAST_PAIRS, _PAIR_WORK // work))


def pair_draws(draws: Array, pairs: int) -> Array:
    """Side by side, one from each half of the run."""
    first = np.linspace(0, len(draws) // 2, pairs, endpoint=False).astype(int)
    return np.hstack([draws[first], draws[first + len(draws) // 2]])


def cases_at_once(draws: Array) -> int:
    return max(_CHUNK_VALUES // len(draws), 1)


def plug_in_values(plan: Plan, stated: Array, draws: Array) -> Array:
    """Return the posterior mean of the values, and then that point nudged towards each batch's mean."""
    if not plan.design.scales:
        return nudged(batch_means(draws))
    return Coordinates(plan).values(
        standardized_average(plan, stated, draws, lambda own: nudged(batch_means(own)))
    )


def nudged(means: Array) -> Array:
    centre = means.mean(axis=0, keepdims=True)
    return np.concatenate([centre, centre + NUDGE * (means - centre)])
