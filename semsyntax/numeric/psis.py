"""Pareto-smoothed importance sampling for many cases at once (Vehtari, Simpson, Gelman, Yao and Gabry 2024).

A test holds it to ArviZ's, which takes several times longer to import than all the criteria take.
"""

import math

import numpy as np

from semsyntax.support.arrays import Array

_SHAPE_PRIOR_WEIGHT = 10  # draws' worth of belief that the shape is 0.5


def smooth(weights: Array, relative_ess: float) -> Array:
    """Replace each row's largest weights, in place, by a fitted Pareto tail, and return each row's Pareto k.

    `weights` has shape (cases, draws).
    """
    draws = weights.shape[1]
    length = int(min(draws / 5, 3 * math.sqrt(draws / relative_ess)))
    if length < 5:
        return np.full(len(weights), np.inf)
    # The tail in increasing order, after the largest weight that is not in it.
    positions = np.argpartition(weights, -length - 1, axis=1)[:, -length - 1 :]
    order = np.take_along_axis(weights, positions, axis=1).argsort(axis=1)
    positions = np.take_along_axis(positions, order, axis=1)
    tail = np.take_along_axis(weights, positions, axis=1)
    cutoff, largest = tail[:, :1], tail[:, -1:]
    with np.errstate(all="ignore"):
        shape, scale = _fit_pareto(tail[:, 1:] - cutoff)
        probabilities = (np.arange(length) + 0.5) / length
        quantiles = cutoff + scale * np.expm1(-shape * np.log1p(-probabilities)) / shape
    fitted = np.isfinite(quantiles).all(axis=1, keepdims=True)
    smoothed = np.where(fitted, np.minimum(quantiles, largest), tail[:, 1:])
    np.put_along_axis(weights, positions[:, 1:], smoothed, axis=1)
    # No fit means equal weights, which are harmless, or so few above zero that the rest underflowed.
    return np.where(fitted, shape, np.where(largest < 2 * cutoff, 0.0, np.inf))[:, 0]


def good_k(draws: int) -> float:
    """Return the largest Pareto k at which this many draws give a reliable estimate."""
    return min(1 - 1 / math.log10(draws), 0.7)


def _fit_pareto(excess: Array) -> tuple[Array, Array]:
    """Fit a generalized Pareto distribution to each sorted row, by the method of Zhang and Stephens (2009).

    The results are its shape and its scale, each with one column.
    """
    count = excess.shape[1]
    points = 30 + int(math.sqrt(count))
    quartile = excess[:, int(count / 4 + 0.5) - 1, None]
    rates = 1 / excess[:, -1:] + (1 - np.sqrt(points / (np.arange(points) + 0.5))) / (3 * quartile)
    shapes = np.column_stack([np.log1p(-rate[:, None] * excess).mean(axis=1) for rate in rates.T])
    profile = count * (np.log(-rates / shapes) - shapes - 1)
    likelihood = np.exp(profile - profile.max(axis=1, keepdims=True))
    rate = (rates * likelihood).sum(axis=1, keepdims=True) / likelihood.sum(axis=1, keepdims=True)
    shape = np.log1p(-rate * excess).mean(axis=1, keepdims=True)
    return (count * shape + _SHAPE_PRIOR_WEIGHT / 2) / (count + _SHAPE_PRIOR_WEIGHT), -shape / rate
