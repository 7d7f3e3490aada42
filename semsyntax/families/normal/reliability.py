"""Omega: the share of the variance of the sum of a factor's items that the factor accounts for (McDonald 1999)."""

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
        return np.square(np.vecdot(self.loadings, weights)) / np.vecdot(
            weights, np.matvec(self.correlations, weights)
        )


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

    def over_draws(self, draws: Array, work: Callable[[Items, Array, Array], Array]) -> Array:
        """Apply `work` to runs of the draws. It gets the items, their keys of 1 or -1, and the run's values."""
        moments = MomentMap(self.block)

        def items(values: Array) -> Items:
            implied, at = moments(values), self.variables
            sd = np.sqrt(diagonal(implied.cov))
            loadings = implied.total[:, at, self.factor] * sd[:, [self.factor]] / sd[:, at]
            return Items(implied.mean[:, at], sd[:, at], loadings, correlations(submatrix(implied.cov, at)))

        keys = _keys(moments.over(thinned(draws, _KEYING_DRAWS), lambda values: items(values).loadings))
        return moments.over(draws, lambda values: work(items(values), keys, values))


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
            if variables := [
                variable for variable in reached(factor, loadings) if variable in block.observed
            ]:
                factors.append(MeasuredFactor(block, factor, variables))
    if not factors:
        raise SemError("The model has no factor with observed indicators, so it has no reliabilities.")
    return factors


def _keys(loadings: Array) -> Array:
    """1 or -1 for each item, so that all point one way. `loadings` are standardized, as draws by items.

    With a weak marker the factor's direction flips between draws. Products of its loadings do not, and the
    first principal axis of their mean has the pattern of signs.
    """
    axis = np.linalg.eigh(loadings.T @ loadings).eigenvectors[:, -1]
    return np.where(axis < 0, -1.0, 1.0)
