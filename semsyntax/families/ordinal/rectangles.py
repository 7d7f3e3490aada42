"""Probabilities of intervals and rectangles under normal distributions."""

import numpy as np
import scipy  # which loads each of its modules on first use

from semsyntax.support.arrays import Array, Indices

_LEAST = 1e-18  # below this, a difference of CDFs is rounding error


def between(low: Array, high: Array) -> Array:
    """P(low < Z < high), with the digits of either tail."""
    side = np.where(low + high > 0, -1, 1)
    return np.abs(scipy.special.ndtr(side * high) - scipy.special.ndtr(side * low)) + 1e-300


def truncated(low: Array, high: Array, levels: Array) -> tuple[Array, Array]:
    """Quantiles of Z within each interval, and the interval's probability."""
    upper = low + high > 0
    start = scipy.special.ndtr(np.where(upper, -high, low))
    share = scipy.special.ndtr(np.where(upper, -low, high)) - start + 1e-300
    z = scipy.special.ndtri(start + share * np.where(upper, 1 - levels, levels))
    return np.clip(np.where(upper, -z, z), low, high), share


def bivariate_cdf(h: Array, k: Array, rho: Array) -> Array:
    """By Owen's T (Owen 1956)."""
    h, k = (np.where(z == 0, 1e-150, z) for z in (h, k))
    root = np.sqrt(np.maximum(1 - np.square(rho), 1e-12))
    tees = scipy.special.owens_t(h, (k / h - rho) / root) + scipy.special.owens_t(k, (h / k - rho) / root)
    return (scipy.special.ndtr(h) + scipy.special.ndtr(k)) / 2 - tees - 0.5 * (h * k < 0)


def cell_probabilities(cdf: Array, corners: Indices) -> Array:
    """`corners` has four rows of positions along the last axis of `cdf`: high-high, two mixed, low-low."""
    return np.maximum(
        cdf[..., corners[0]] - cdf[..., corners[1]] - cdf[..., corners[2]] + cdf[..., corners[3]], _LEAST
    )


def grid_probabilities(by_factor: list[Array], correlation: Array, grids: list[Array]) -> Array:
    """The mean, over standard normal factors on a grid, of the product of functions of one factor each.

    Each function is given as rows by nodes.
    """
    axes, precision = np.ix_(*grids), np.linalg.inv(correlation)
    density = np.zeros(1)
    for i, j in zip(*np.tril_indices(len(axes)), strict=True):
        density = density - precision[i, j] / (1 + (i == j)) * axes[i] * axes[j]
    density = np.exp(density)
    left = by_factor[0] @ density.reshape(len(grids[0]), -1) / density.sum()
    for chances in by_factor[1:]:
        left = (chances[:, None, :] @ left.reshape(len(left), chances.shape[1], -1))[:, 0]
    return left[:, 0]


def simulated_probabilities(low: Array, high: Array, cov: Array, levels: Array) -> Array:
    """Of rectangles, variables by rows, by the GHK simulator. `levels` has a last axis of points."""
    root, z = np.linalg.cholesky(cov), np.zeros(levels.shape)
    product = np.ones(levels.shape[1:])
    for j, scale in enumerate(np.diag(root)):
        centre = np.tensordot(root[j, :j], z[:j], 1)
        z[j], share = truncated(
            (low[j, :, None] - centre) / scale, (high[j, :, None] - centre) / scale, levels[j]
        )
        product *= share
    return product.mean(axis=1) + 1e-300
