"""Finds the posterior mode by Fisher scoring, and starting points around it.

Scoring does not depend on the data's units, and needs no toolchain, so both back ends use it.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from semsyntax.errors import SemError
from semsyntax.numeric.density import Density
from semsyntax.support.arrays import Array

_MAX_ITERATIONS = 200
_TOLERANCE = 1e-3  # the gain in log density that a full step promises
_NEARLY_THERE = 0.1  # the same, for a climb that can go no further
_STEP_LENGTHS = np.array([1.0, 0.5, 0.2, 0.05, 0.01, 1e-3, 1e-4])[:, None]
_OVERDISPERSION = 1.5
_NEAR = 4.0  # a squared distance, in posterior SDs


@dataclass(frozen=True)
class Mode:
    free: Array
    log_density: float
    covariance: Array  # the inverse curvature
    is_peak: bool  # False where the climb gave up, as along a narrow curved ridge

    def is_near(self, free: Array) -> bool:
        """Say whether a point is within two posterior SDs, in all directions together."""
        return bool((free - self.free) @ _solve(self.covariance, free - self.free) < _NEAR)


def first_mode(density: Density, guess: Array, rng: np.random.Generator) -> Mode:
    """Climb from the guess, or from a possible point near it. The covariance is the expected one."""
    return climb(density, _feasible(density, guess, rng))


def find_mode(density: Density, guess: Array, rng: np.random.Generator) -> Mode:
    """Return the mode nearest the guess, with the inverse of its observed curvature."""
    mode = first_mode(density, guess, rng)
    return replace(mode, covariance=density.inverse_hessian(mode.free, mode.covariance))


def rough_draws(mode: Mode, count: int, rng: np.random.Generator) -> tuple[Array, Array]:
    """Draw from the normal approximation. Return the points, and the standard normals behind them."""
    z = rng.standard_normal((count, len(mode.free)))
    return mode.free + z @ np.linalg.cholesky(mode.covariance).T, z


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


def climb(density: Density, free: Array, known: Sequence[Mode] = ()) -> Mode:
    """Go uphill to a mode. On getting close to a `known` one, return that."""
    free = _fit_intercepts(density, free)
    height = float(density(free))
    for _ in range(_MAX_ITERATIONS):
        gradient, curvature = density.gradient_and_curvature(free)
        for mode in known:
            if (free - mode.free) @ curvature @ (free - mode.free) < _NEAR and mode.is_near(free):
                return mode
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
    return Mode(free, height, (covariance + covariance.T) / 2, is_peak=gradient @ step < 2 * _NEARLY_THERE)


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
