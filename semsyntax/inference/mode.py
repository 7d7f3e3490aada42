"""Finds the posterior mode by Fisher scoring, and starting points around it.

Scoring does not depend on the data's units, and needs no toolchain, so both back ends use it.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from semsyntax.errors import SemError
from semsyntax.numeric.density import Density
from semsyntax.support.arrays import Array

_MAX_ITERATIONS = 200
_TOLERANCE = 1e-3  # a climb ends once a full step promises less than this gain in log density
_NEARLY_THERE = 0.1  # a climb that can go no further is at a peak if a full step promises less than this
_STEP_LENGTHS = np.array([1.0, 0.5, 0.2, 0.05, 0.01, 1e-3, 1e-4])[:, None]
_OVERDISPERSION = 1.5  # the spread of starting points, in posterior SDs
_NEAR = 4.0  # a squared distance, in posterior SDs


@dataclass(frozen=True)
class Mode:
    """The end of a climb, and the normal approximation to the posterior around it."""

    free: Array  # the point in free coordinates, shape (parameters,)
    log_density: float
    covariance: Array  # the inverse curvature, shape (parameters, parameters)
    is_peak: bool  # False where the climb gave up, as along a narrow curved ridge

    def is_near(self, free: Array) -> bool:
        """Say whether a point is within two posterior SDs, in all directions together."""
        offset = free - self.free
        return bool(offset @ _solve(self.covariance, offset) < _NEAR)


def first_mode(density: Density, guess: Array, rng: np.random.Generator) -> Mode:
    """Climb from the guess, or a possible point near it. The covariance inverts the expected curvature."""
    return climb(density, _feasible(density, guess, rng))


def find_mode(density: Density, guess: Array, rng: np.random.Generator) -> Mode:
    """Return the mode nearest the guess, with the inverse of its observed curvature."""
    mode = first_mode(density, guess, rng)
    return replace(mode, covariance=density.inverse_hessian(mode.free, mode.covariance))


def rough_draws(mode: Mode, count: int, rng: np.random.Generator) -> tuple[Array, Array]:
    """Draw from the normal approximation at a mode.

    Return the points in free coordinates and the standard normals behind them, both (count, parameters).
    """
    z = rng.standard_normal((count, len(mode.free)))
    return mode.free + z @ np.linalg.cholesky(mode.covariance).T, z


def scatter(density: Density, mode: Mode, count: int, rng: np.random.Generator) -> Array:
    """Draw overdispersed starting points in free coordinates, shape (count, parameters).

    A point is drawn back towards the mode while its density is far below what the normal approximation says.
    """
    z = _OVERDISPERSION * rng.standard_normal((count, len(mode.free)))
    offsets = z @ np.linalg.cholesky(mode.covariance).T
    floor = mode.log_density - np.square(z).sum(axis=1) - 5
    while (too_low := density(mode.free + offsets) < floor).any():
        offsets[too_low] *= 0.7
    return mode.free + offsets


def _feasible(density: Density, guess: Array, rng: np.random.Generator) -> Array:
    """Return the guess if it has a positive density, and otherwise a point near it that does.

    A fixed or tied covariance may need larger variances, or smaller correlations, than the guess has.
    """
    growth = np.zeros(len(guess))  # the direction in which the variances grow
    for k in density.plan.of_kind("variance"):
        growth[k] = -1.0 if density.plan.parameters[k].prior.quantity == "prec" else 1.0
    for noise_steps, growth_steps in product(range(10), range(20)):
        candidate = guess + growth * growth_steps / 2
        candidate += noise_steps / 5 * density.units * rng.standard_normal(len(guess))
        if np.isfinite(density(candidate)):
            return candidate
    raise SemError(
        "No parameter values were found that meet the constraints and give positive definite covariance "
        "matrices. Check the fixed variances and covariances, the constraints, and the priors' bounds."
    )


def climb(density: Density, free: Array, known: Sequence[Mode] = ()) -> Mode:
    """Go uphill to a mode by Fisher scoring. On getting close to a `known` one, return that."""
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
        largest_move = np.abs(step[density.coordinates.bounded]).max(initial=1.0)
        candidates = free + _STEP_LENGTHS * step / largest_move
        heights = _heights(density, candidates, height)
        if heights.max() <= height:
            break
        free = candidates[heights.argmax()]
        height = float(heights.max())
    covariance = _solve(curvature, np.eye(len(free)))
    return Mode(free, height, (covariance + covariance.T) / 2, is_peak=gradient @ step < 2 * _NEARLY_THERE)


def _heights(density: Density, candidates: Array, height: float) -> Array:
    """Return the density after each length of step. A costly one is not taken further once it has risen."""
    if density.plan.family.strategy.has_cheap_likelihood:
        return density(candidates)
    heights = np.full(len(candidates), -np.inf)
    for first in range(0, len(candidates), 2):
        heights[first : first + 2] = density(candidates[first : first + 2])
        if heights.max() > height:
            break
    return heights


def _fit_intercepts(density: Density, free: Array) -> Array:
    """Take one exact step for the intercepts alone, or the variances would chase the misfit of the means."""
    intercepts = [k for k in density.plan.of_kind("intercept") if not density.coordinates.bounded[k]]
    if not intercepts:
        return free
    gradient, curvature = density.gradient_and_curvature(free)
    moved = free.copy()
    moved[intercepts] += _solve(curvature[np.ix_(intercepts, intercepts)], gradient[intercepts])
    return moved if np.isfinite(density(moved)) else free


def _solve(matrix: Array, right_side: Array) -> Array:
    """Solve a positive definite system, first scaled to a unit diagonal so that units cost no precision."""
    scale = 1 / np.sqrt(np.diag(matrix))
    scaled_solution = np.linalg.solve(matrix * np.outer(scale, scale), (right_side.T * scale).T)
    return (scaled_solution.T * scale).T
