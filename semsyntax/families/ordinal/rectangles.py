"""Probabilities of intervals and rectangles under normal distributions."""

import numpy as np

from semsyntax.support.arrays import Array, Indices

_LEAST_PROBABILITY = 1e-18  # below this, a difference of CDFs is rounding error


def between(low: Array, high: Array) -> Array:
    """Return P(low < Z < high) for standard normal Z, with full precision in either tail."""
    from scipy import special  # slow to import

    side = np.where(low + high > 0, -1, 1)
    return np.abs(special.ndtr(side * high) - special.ndtr(side * low)) + 1e-300


def truncated(low: Array, high: Array, uniforms: Array) -> tuple[Array, Array]:
    """Return the quantiles at `uniforms` of a standard normal within each interval, and its probability."""
    from scipy import special  # slow to import

    is_upper = low + high > 0  # such an interval is reflected, since the CDF is precise below zero
    start = special.ndtr(np.where(is_upper, -high, low))
    probability = special.ndtr(np.where(is_upper, -low, high)) - start + 1e-300
    z = special.ndtri(start + probability * np.where(is_upper, 1 - uniforms, uniforms))
    return np.clip(np.where(is_upper, -z, z), low, high), probability


def bivariate_cdf(h: Array, k: Array, rho: Array) -> Array:
    """Return P(X < h, Y < k) for standard normal X and Y with correlation `rho`, by Owen's T (Owen 1956)."""
    from scipy import special  # slow to import

    h = np.where(h == 0, 1e-150, h)
    k = np.where(k == 0, 1e-150, k)
    root = np.sqrt(np.maximum(1 - np.square(rho), 1e-12))
    t_terms = special.owens_t(h, (k / h - rho) / root) + special.owens_t(k, (h / k - rho) / root)
    return (special.ndtr(h) + special.ndtr(k)) / 2 - t_terms - np.where(h * k < 0, 0.5, 0.0)


def cell_probabilities(cdf: Array, corners: Indices) -> Array:
    """Return the probability of each rectangle from the CDF at its corners, shape (..., cells).

    `corners` has four rows of positions along the last axis of `cdf`: high-high, two mixed, and low-low.
    """
    high_high, high_low, low_high, low_low = corners
    probabilities = cdf[..., high_high] - cdf[..., high_low] - cdf[..., low_high] + cdf[..., low_low]
    return np.maximum(probabilities, _LEAST_PROBABILITY)


def grid_probabilities(by_factor: list[Array], correlation: Array, grids: list[Array]) -> Array:
    """Average a product of functions of one factor each over a grid of standard normal factors.

    Each of `by_factor` has shape (rows, that factor's nodes), and the result has shape (rows,).
    """
    axes = np.ix_(*grids)
    precision = np.linalg.inv(correlation)
    log_density = np.zeros(1)
    for i, j in zip(*np.tril_indices(len(axes)), strict=True):
        coefficient = precision[i, j] / 2 if i == j else precision[i, j]
        log_density = log_density - coefficient * axes[i] * axes[j]
    density = np.exp(log_density)
    # One factor after another is summed out. The columns are the grid of those that remain.
    sums = by_factor[0] @ density.reshape(len(grids[0]), -1) / density.sum()
    for probabilities in by_factor[1:]:
        sums = (probabilities[:, None, :] @ sums.reshape(len(sums), probabilities.shape[1], -1))[:, 0]
    return sums[:, 0]
