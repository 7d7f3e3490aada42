"""Omega for the sum of ordinal items' category numbers, and for the sum of their latent responses.

An ordinal item's category number is a step function of its normal latent response. In a series of Hermite
polynomials, two such functions covary by the sum over n of a_n b_n ρⁿ, where ρ is the correlation of the
responses (Mehler's formula). A continuous item has only the first term. This gives the omega of Green and
Yang (2009) without any bivariate normal probability, and for items of both kinds together.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import count, islice

import numpy as np
import pandas as pd

from semsyntax.families.normal.reliability import Items, MeasuredFactor, measured_factors
from semsyntax.plan.coordinates import cell_value
from semsyntax.posterior.estimates import Posterior, summary_columns
from semsyntax.support.arrays import Array

_TOLERANCE = 1e-6  # the most that the terms left out of the series add to a correlation
_MOST_TERMS = 2_000  # reached only by correlations above 0.995
_FAR = 40.0  # a standardized threshold that no response passes


@dataclass(frozen=True)
class _Responses(Items):
    """A factor's items, with each ordinal one as its latent response."""

    ordinal: list[int]  # the positions of the ordinal ones among the items
    thresholds: Array  # standardized, shape (draws, ordinal items, most thresholds), padded with _FAR


def reliability(posterior: Posterior, prob: float) -> pd.DataFrame:
    """Return a row for each factor and block. One with ordinal items also gets omega for their responses."""
    of_sums, of_responses = {}, {}
    for factor in measured_factors(posterior.plan):
        omega, ordinal_omega = factor.over_draws(posterior.flat, partial(_omegas, factor)).T
        of_sums[factor.row] = omega
        if factor.block.thresholds.keys() & factor.variables:
            of_responses[factor.row] = ordinal_omega
    table = summary_columns(of_sums, prob)
    if of_responses:
        extra = summary_columns(of_responses, prob).add_prefix("ordinal_omega_").reindex(table.index)
        table = table.join(extra.rename(columns={"ordinal_omega_mean": "ordinal_omega"}))
    return table.rename_axis(["factor", "block"]).reset_index()


def _omegas(factor: MeasuredFactor, items: Items, keys: Array, values: Array) -> Array:
    """Return omega for the sum of the items and for that of standardized responses, shape (draws, 2)."""
    cells = {
        position: factor.block.thresholds[variable]
        for position, variable in enumerate(factor.variables)
        if variable in factor.block.thresholds
    }
    thresholds = np.full((len(values), len(cells), max(map(len, cells.values()), default=0)), _FAR)
    for row, (position, item_cells) in enumerate(cells.items()):
        mean, sd = items.mean[:, position], items.sd[:, position]
        for step, cell in enumerate(item_cells):
            thresholds[:, row, step] = (cell_value(cell, values) - mean) / sd
    responses = _Responses(**vars(items), ordinal=list(cells), thresholds=thresholds)
    return np.column_stack([_omega_of_sum(responses, keys), items.omega(keys)])


def _omega_of_sum(items: _Responses, keys: Array) -> Array:
    """Return omega for the sum of the items times their keys of 1 or -1, shape (draws,)."""
    variances = np.square(items.sd)
    if items.ordinal:
        variances[:, items.ordinal] = _category_variances(items.thresholds)
    between_items = items.correlations * (1 - np.eye(len(keys)))
    largest = max(np.abs(between_items).max(), np.square(items.loadings).max())

    true_variance = np.zeros(len(variances))
    total_variance = variances.sum(axis=1)
    loading_powers = np.ones_like(items.loadings)
    correlation_powers = np.ones_like(between_items)
    for order, coefficients in enumerate(islice(_hermite_coefficients(items), _MOST_TERMS), 1):
        keyed = coefficients * keys
        loading_powers *= items.loadings
        correlation_powers *= between_items
        true_variance += np.square(np.vecdot(keyed, loading_powers))
        total_variance += np.vecdot(keyed, np.matvec(correlation_powers, keyed))
        if largest**order < _TOLERANCE:
            break
    return true_variance / total_variance


def _hermite_coefficients(items: _Responses) -> Iterator[Array]:
    """Yield the items' coefficients on each normalized Hermite polynomial in turn, shape (draws, items)."""
    if not items.ordinal:
        yield items.sd
        return
    # At each threshold, the normal density times the polynomial of one order less.
    current = np.exp(-np.square(items.thresholds) / 2) / math.sqrt(2 * math.pi)
    previous = np.zeros_like(current)
    for order in count(1):
        coefficients = items.sd.copy() if order == 1 else np.zeros_like(items.sd)
        coefficients[:, items.ordinal] = current.sum(axis=-1) / math.sqrt(order)
        yield coefficients
        following = (items.thresholds * current - math.sqrt(order - 1) * previous) / math.sqrt(order)
        previous, current = current, following


def _category_variances(thresholds: Array) -> Array:
    """Return the variance of the number of thresholds that a standard normal response passes."""
    from scipy import special  # slow to import

    passed = special.ndtr(-thresholds)
    # Passing the k-th threshold raises the squared category number from (k - 1)² to k².
    rises = 2 * np.arange(thresholds.shape[-1]) + 1
    return passed @ rises - np.square(passed.sum(axis=-1))
