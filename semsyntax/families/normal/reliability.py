"""Omega: the share of the variance of a sum of items that their factor accounts for (McDonald 1999)."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from semsyntax.errors import SemError
from semsyntax.families.normal.effects import reached
from semsyntax.numeric.moments import MomentMap, correlations, diagonal, submatrix
from semsyntax.plan.parts import Block, Plan
from semsyntax.posterior.estimates import Posterior, summary_columns
from semsyntax.support.arrays import Array, thinned

_KEYING_DRAWS = 200


@dataclass(frozen=True)
class Items:
    """A factor's k items in a run of draws, which is the first axis of each array."""

    mean: Array  # shape (draws, k)
    sd: Array  # shape (draws, k)
    loadings: Array  # the standardized total effects of the factor, shape (draws, k)
    correlations: Array  # shape (draws, k, k)

    def omega(self, weights: Array) -> Array:
        """Return omega for the sum of the standardized items times these weights, shape (draws,)."""
        true_variance = np.square(np.vecdot(self.loadings, weights))
        return true_variance / np.vecdot(weights, np.matvec(self.correlations, weights))


@dataclass(frozen=True)
class MeasuredFactor:
    """A factor and the observed variables that it reaches through loadings."""

    block: Block
    factor: int
    variables: list[int]

    @property
    def row(self) -> tuple[str, int]:
        """The factor's name and the number of its block, as the table has them."""
        return self.block.names[self.factor], self.block.reported[0].row.block

    def over_draws(self, draws: Array, function: Callable[[Items, Array, Array], Array]) -> Array:
        """Apply a function to runs of the draws, and join the results.

        It gets the items, their keys of 1 or -1, and the run's values.
        """
        moments = MomentMap(self.block)
        variables = self.variables

        def items(values: Array) -> Items:
            implied = moments(values)
            sd = np.sqrt(diagonal(implied.cov))
            loadings = implied.total[:, variables, self.factor] * sd[:, [self.factor]] / sd[:, variables]
            item_correlations = correlations(submatrix(implied.cov, variables))
            return Items(implied.mean[:, variables], sd[:, variables], loadings, item_correlations)

        keys = _keys(moments.map_draws(thinned(draws, _KEYING_DRAWS), lambda values: items(values).loadings))
        return moments.map_draws(draws, lambda values: function(items(values), keys, values))


def reliability(posterior: Posterior, prob: float) -> pd.DataFrame:
    """Return a row for each factor and block, with omega for the sum of its keyed items."""
    omegas = {
        factor.row: factor.over_draws(posterior.flat, lambda items, keys, _: items.omega(keys * items.sd))
        for factor in measured_factors(posterior.plan)
    }
    return summary_columns(omegas, prob).rename_axis(["factor", "block"]).reset_index()


def measured_factors(plan: Plan) -> list[MeasuredFactor]:
    """List the factors that have observed indicators, their own or those of lower-order factors."""
    factors = []
    for block in plan.blocks:
        loadings = [
            path for path in block.paths if path.row.op == "=~" and (path.row.near or not path.row.small_sd)
        ]
        for factor in dict.fromkeys(path.source for path in loadings):
            variables = [variable for variable in reached(factor, loadings) if variable in block.observed]
            if variables:
                factors.append(MeasuredFactor(block, factor, variables))
    if not factors:
        raise SemError("The model has no factor with observed indicators, so it has no reliabilities.")
    return factors


def _keys(loadings: Array) -> Array:
    """Return 1 or -1 for each item so that all point one way, from standardized loadings (draws, items).

    With a weak marker the factor's direction flips between draws. Products of its loadings do not, and the
    first principal axis of their mean has the pattern of signs.
    """
    axis = np.linalg.eigh(loadings.T @ loadings).eigenvectors[:, -1]
    return np.where(axis < 0, -1.0, 1.0)
