"""Omega: the share of the variance of the sum of a factor's items that the factor accounts for.

An ordinal item's category number is a step function of its normal latent response. In a series of Hermite
polynomials, two such functions covary by the sum over n of a_n b_n ρⁿ, where ρ is the correlation of the
responses (Mehler's formula). A continuous item has only the first term. This gives the omega of Green and
Yang (2009) without any bivariate normal probability, and for items of both kinds together.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count, islice

import numpy as np
import pandas as pd

from semsyntax.arrays import Array
from semsyntax.errors import SemError
from semsyntax.numeric.moments import MomentMap, correlations, diagonal, submatrix
from semsyntax.plan.coordinates import cell_value
from semsyntax.plan.parts import Block
from semsyntax.posterior.effects import reached
from semsyntax.posterior.estimates import Posterior, summary_columns

_KEYING_DRAWS = 200
_TOLERANCE = 1e-6  # the most that the terms left out of the series add to a correlation
_MOST_TERMS = 2_000  # reached only by correlations above 0.995
_FAR = 40.0  # a standardized threshold that no response passes


@dataclass(frozen=True)
class _Responses:
    """A factor's items in a run of draws, which is the first axis. An ordinal item is its latent response."""

    sd: Array
    loadings: Array  # standardized total effects of the factor
    correlations: Array
    ordinal: list[int]  # positions among the items
    thresholds: Array  # standardized, by ordinal item; those with fewer are padded with _FAR


def reliability(posterior: Posterior, prob: float) -> pd.DataFrame:
    """A row for each factor and block. Factors with ordinal items also get the figure for their responses."""
    of_sums, of_responses = {}, {}
    for number, block in enumerate(posterior.plan.blocks, 1):
        loadings = [p for p in block.paths if p.row.op == "=~" and (p.row.near or not p.row.small_sd)]
        for factor in dict.fromkeys(path.source for path in loadings):
            if items := [variable for variable in reached(factor, loadings) if variable in block.observed]:
                row = block.names[factor], number
                of_sums[row], standardized = _omegas(block, factor, items, posterior.flat).T
                if block.thresholds.keys() & items:
                    of_responses[row] = standardized
    if not of_sums:
        raise SemError("The model has no factor with observed indicators, so it has no reliabilities.")
    table = summary_columns(of_sums, prob)
    if of_responses:
        extra = summary_columns(of_responses, prob).add_prefix("ordinal_omega_").reindex(table.index)
        table = table.join(extra.rename(columns={"ordinal_omega_mean": "ordinal_omega"}))
    return table.rename_axis(["factor", "block"]).reset_index()


def _omegas(block: Block, factor: int, items: list[int], draws: Array) -> Array:
    """For each draw: omega for the sum of the items, and for the sum of their standardized responses."""
    moments = MomentMap(block)

    def responses(part: Array) -> _Responses:
        implied = moments(part)
        sd = np.sqrt(diagonal(implied.cov))
        ordinal = [item for item in items if item in block.thresholds]
        most = max((len(block.thresholds[item]) for item in ordinal), default=0)
        thresholds = np.full((len(part), len(ordinal), most), _FAR)
        for position, item in enumerate(ordinal):
            for step, cell in enumerate(block.thresholds[item]):
                thresholds[:, position, step] = (cell_value(cell, part) - implied.mean[:, item]) / sd[:, item]
        return _Responses(
            sd[:, items],
            implied.total[:, items, factor] * sd[:, [factor]] / sd[:, items],
            correlations(submatrix(implied.cov, items)),
            [items.index(item) for item in ordinal],
            thresholds,
        )

    def work(part: Array) -> Array:
        own = responses(part)
        standardized = np.square(own.loadings @ keys) / (own.correlations @ keys @ keys)
        return np.column_stack([_omega_of_sum(own, keys), standardized])

    some = draws[:: -(-len(draws) // _KEYING_DRAWS)]
    keys = _keys(moments.over(some, lambda part: responses(part).loadings))
    return moments.over(draws, work)


def _keys(loadings: Array) -> Array:
    """1 or -1 for each item, so that all point one way. `loadings` are standardized, as draws by items.

    With a weak marker the factor's direction flips between draws. Products of its loadings do not, and the
    first principal axis of their mean has the pattern of signs.
    """
    axis = np.linalg.eigh(loadings.T @ loadings).eigenvectors[:, -1]
    return np.where(axis < 0, -1.0, 1.0)


def _omega_of_sum(items: _Responses, keys: Array) -> Array:
    variances = np.square(items.sd)
    if items.ordinal:
        variances[:, items.ordinal] = _category_variances(items.thresholds)
    between_items = items.correlations * (1 - np.eye(len(keys)))
    largest = max(np.abs(between_items).max(), np.square(items.loadings).max())

    true, total = np.zeros(len(variances)), variances.sum(axis=1)
    loading_powers, correlation_powers = np.ones_like(items.loadings), np.ones_like(between_items)
    for order, coefficients in enumerate(islice(_hermite_coefficients(items), _MOST_TERMS), 1):
        keyed = coefficients * keys
        loading_powers *= items.loadings
        correlation_powers *= between_items
        true += np.square(np.vecdot(keyed, loading_powers))
        total += np.vecdot(keyed, np.matvec(correlation_powers, keyed))
        if largest**order < _TOLERANCE:
            break
    return true / total


def _hermite_coefficients(items: _Responses) -> Iterator[Array]:
    """Each item's coefficient on the first normalized Hermite polynomial of its response, then the next."""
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
    """The variance of the number of thresholds that a standard normal response passes."""
    from scipy.special import ndtr  # slow to import

    passed = ndtr(-thresholds)
    # Passing the k-th threshold raises the squared category number from (k - 1)² to k².
    rises = 2 * np.arange(thresholds.shape[-1]) + 1
    return passed @ rises - np.square(passed.sum(axis=-1))
