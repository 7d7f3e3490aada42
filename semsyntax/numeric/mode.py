"""Finds the posterior mode by Fisher scoring, and starting points around it.

Scoring does not depend on the data's units, and needs no toolchain, so both back ends use it.
"""

from dataclasses import dataclass, replace

import numpy as np

from semsyntax.arrays import Array
from semsyntax.errors import SemError
from semsyntax.numeric.density import Density

_STARTS = 3
_CONSTRAINED_STARTS = 20  # an equality such as a*b == 1 has a mode on each branch
_MAX_ITERATIONS = 200
_TOLERANCE = 1e-3  # the gain in log density that a full step promises
_STEP_LENGTHS = np.array([1.0, 0.5, 0.2, 0.05, 0.01, 1e-3, 1e-4])[:, None]
_OVERDISPERSION = 1.5


@dataclass(frozen=True)
class Mode:
    free: Array
    log_density: float
    covariance: Array  # the inverse curvature


def find_mode(density: Density, guess: Array, rng: np.random.Generator, starts: int | None = None) -> Mode:
    """The highest of the modes reached from the guess and from points scattered around it."""
    first = _feasible(density, guess, rng)
    best, constrained = _climb(density, first.copy(), None), sorted(density.plan.constrained)
    usual = 1 if density.plan.is_ordinal else _STARTS  # whose steps cost a hundred times as much
    starts = starts or (_CONSTRAINED_STARTS if constrained and density.plan.derived else usual)
    first[constrained] = guess[constrained]
    for _ in range(starts - 1):
        start = first + 0.3 * density.units * rng.standard_normal(len(guess))
        if np.isfinite(density(start)):
            best = max(best, _climb(density, start, best), key=lambda mode: mode.log_density)
    return replace(best, covariance=density.inverse_hessian(best.free, best.covariance))


def scatter(density: Density, mode: Mode, count: int, rng: np.random.Generator) -> Array:
    """Overdispersed points, drawn back towards the mode where the normal approximation is far off."""
    z = _OVERDISPERSION * rng.standard_normal((count, len(mode.free)))
    offsets = z @ np.linalg.cholesky(mode.covariance).T
    floor = mode.log_density - np.square(z).sum(axis=1) - 5
    while (too_low := density(mode.free + offsets) < floor).any():
        offsets[too_low] *= 0.7
    return mode.free + offsets


def _feasible(density: Density, guess: Array, rng: np.random.Generator) -> Array:
    """A fixed or tied covariance may need larger variances, or smaller correlations, than the guess has."""
    growth = np.zeros(len(guess))
    for k in density.plan.of_kind("variance"):
        growth[k] = -1.0 if density.plan.parameters[k].prior.quantity == "prec" else 1.0
    for attempt in range(200):
        candidate = guess + growth * (attempt % 20) / 2
        candidate += (attempt // 20) / 5 * density.units * rng.standard_normal(len(guess))
        if np.isfinite(density(candidate)):
            return candidate
    raise SemError(
        "No parameter values were found that meet the constraints and give positive definite covariance "
        "matrices. Check the fixed variances and covariances, the constraints, and the priors' bounds."
    )


def _climb(density: Density, free: Array, known: Mode | None) -> Mode:
    """Stops early, returning `known`, on getting close to that mode."""
    free = _fit_intercepts(density, free)
    height = float(density(free))
    for _ in range(_MAX_ITERATIONS):
        gradient, curvature = density.gradient_and_curvature(free)
        if known is not None and (free - known.free) @ curvature @ (free - known.free) < 4:
            return known
        step = _solve(curvature, gradient)
        if gradient @ step < 2 * _TOLERANCE:
            break
        # Far from the mode a full step can send a variance to zero, from where no gradient leads back.
        reach = np.abs(step[density.coordinates.bounded]).max(initial=1.0)
        candidates = free + _STEP_LENGTHS * step / reach
        heights = density(candidates)
        if heights.max() <= height:
            break
        free, height = candidates[heights.argmax()], float(heights.max())
    covariance = _solve(curvature, np.eye(len(free)))
    return Mode(free, height, (covariance + covariance.T) / 2)


def _fit_intercepts(density: Density, free: Array) -> Array:
    """One exact step for the intercepts alone, or the variances would chase the misfit of the means."""
    own = [k for k in density.plan.of_kind("intercept") if not density.coordinates.bounded[k]]
    gradient, curvature = density.gradient_and_curvature(free)
    moved = free.copy()
    moved[own] += _solve(curvature[np.ix_(own, own)], gradient[own])
    return moved if np.isfinite(density(moved)) else free


def _solve(curvature: Array, right: Array) -> Array:
    scale = 1 / np.sqrt(np.diag(curvature))
    return (np.linalg.solve(curvature * np.outer(scale, scale), (right.T * scale).T).T * scale).T
