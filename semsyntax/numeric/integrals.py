"""The integral of a density that is nearly normal, by importance sampling."""

import math
from collections.abc import Callable

import numpy as np

from semsyntax.support.arrays import Array

_DRAWS = 4_000  # in each round
_ADAPTATIONS = 2  # the rounds that only improve the proposal


def log_integral(
    log_density: Callable[[Array], Array], centre: Array, covariance: Array, rng: np.random.Generator
) -> tuple[float, float]:
    """Return the log of the integral and its Monte Carlo error, given a rough mean and covariance matrix.

    The proposal is a multivariate t, moved to the weighted moments of earlier rounds.
    """
    size = len(centre)
    df = max(6, size)
    constant = math.lgamma((df + size) / 2) - math.lgamma(df / 2) - size / 2 * math.log(df * math.pi)
    for _ in range(_ADAPTATIONS + 1):
        root = np.linalg.cholesky(covariance)
        z = rng.standard_normal((_DRAWS, size)) / np.sqrt(rng.chisquare(df, (_DRAWS, 1)) / df)
        points = centre + z @ root.T
        log_proposal = (
            constant - np.log(np.diag(root)).sum() - (df + size) / 2 * np.log1p(np.square(z).sum(axis=1) / df)
        )
        log_weights = np.nan_to_num(log_density(points), nan=-np.inf, neginf=-np.inf) - log_proposal
        if not np.isfinite(log_weights).any():
            return -math.inf, math.inf
        weights = np.exp(log_weights - log_weights.max())
        # Few effective draws give poor moments, so the proposal then moves only part of the way.
        effective_draws = weights.sum() ** 2 / np.square(weights).sum()
        share = effective_draws / (effective_draws + 10 * size)
        mean = np.average(points, axis=0, weights=weights)
        weighted_covariance = (points - mean).T * weights @ (points - mean) / weights.sum()
        centre = centre + share * (mean - centre)
        covariance = covariance + share * (weighted_covariance - covariance)
    estimate = log_weights.max() + np.log(weights.mean())
    error = weights.std() / weights.mean() / math.sqrt(_DRAWS)
    return float(estimate), float(error)
