"""The fit indices of a two-level model: of the whole, and of each level."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from semsyntax.families.multilevel.levels import levels_of
from semsyntax.families.multilevel.saturated import SaturatedLevels
from semsyntax.numeric.moments import diagonal
from semsyntax.plan.parts import Plan
from semsyntax.posterior.estimates import Posterior
from semsyntax.posterior.fit_indices import IndexCounts, indices_table, predictive_p, root_mean_square
from semsyntax.posterior.parameter_counts import data_shares
from semsyntax.support.arrays import Array

_INDICES_OF_A_LEVEL = ["ppp", "brmsea", "bcfi", "btli", "srmr"]
# The suffix of each set of indices and its levels, counted from 0, in the order of `SaturatedLevels`.
_LEVELS_BY_SUFFIX = {"": [0, 1], "_within": [0], "_between": [1]}


def fit_indices(
    posterior: Posterior,
    groups: Sequence[SaturatedLevels],
    effective: float,
    prob: float,
    rng: np.random.Generator,
) -> pd.DataFrame:
    """Return the predictive p-value and fit indices of the whole model, and then those of each level.

    The levels divide the `effective` number of parameters by how many parameters each leaves to the data.
    """
    observed = np.sum([group.observed for group in groups], axis=0)
    replicated = np.sum([group.replicated[0] for group in groups], axis=0)
    baselines = np.sum([group.baselines() for group in groups], axis=0)
    moments = np.sum([group.counts for group in groups], axis=0)
    membership = _membership(posterior.plan)
    left_to_data = data_shares(posterior) @ membership
    effective_by_level = min(effective, membership.sum()) * left_to_data / max(left_to_data.sum(), 1e-9)
    sizes = [[group.levels.blocks[level].data.size for group in groups] for level in (0, 1)]
    srmr = np.array(
        [np.average([_srmr(group, level) for group in groups], weights=sizes[level]) for level in (0, 1)]
    )
    tables = []
    for row, (suffix, levels) in enumerate(_LEVELS_BY_SUFFIX.items()):
        scope = IndexCounts(
            sizes[levels[0]],
            [_variable_count(group, levels) for group in groups],
            int(moments[levels].sum()),
            left_to_data[levels].sum(),
            effective_by_level[levels].sum(),
        )
        least_statistic, null_count = baselines[row]
        null_deviance = least_statistic + rng.chisquare(null_count, observed.shape[1])
        baseline = null_deviance, int(null_count)
        checks = {"ppp": predictive_p(observed[row], replicated[row])}
        table = indices_table(scope, checks, observed[row], baseline, srmr[levels].sum(), prob)
        tables.append(table.loc[_INDICES_OF_A_LEVEL].add_suffix(suffix, axis=0) if suffix else table)
    return pd.concat(tables)


def _variable_count(group: SaturatedLevels, levels: list[int]) -> int:
    """Count the observed variables that are on any of these levels."""
    return len({name for level in levels for name in group.levels.blocks[level].structure.observed})


def _membership(plan: Plan) -> Array:
    """Return each level's share of each parameter, shape (parameters, 2).

    That is 1 where it belongs, a half if both levels share it, and 0 for a covariate's moments.
    """
    membership = np.zeros((len(plan.parameters), 2))
    for k, parameter in enumerate(plan.parameters):
        row = parameter.cell.row
        group = levels_of(plan)[row.group - 1]
        block = group.blocks[row.level - 1]
        covariates = [block.observed[column] for column in group.exogenous[row.level - 1]]
        if parameter.cell.target not in covariates:
            levels = list({cell.row.level - 1 for cell in parameter.cells})
            membership[k, levels] = 1 / len(levels)
    return membership


def _srmr(group: SaturatedLevels, level: int) -> float:
    """Return the SRMR of a level's correlations at their posterior mean, as lavaan's for two levels."""
    observed = group.moments.covariances[level][0]
    implied = group.implied.covariances[level]
    # A variance on level 2 can be estimated at zero, so each SD is at least half the implied one.
    variances = np.maximum(diagonal(observed), np.median(diagonal(implied), axis=0) / 4)
    residuals = _standardized(observed, variances) - _standardized(implied, diagonal(implied)).mean(axis=0)
    np.fill_diagonal(residuals, 0)
    return root_mean_square(residuals[np.tril_indices(len(residuals))])


def _standardized(covariances: Array, variances: Array) -> Array:
    """Divide covariances by the products of SDs. A variable with no variance correlates with nothing."""
    sd = np.sqrt(np.where(variances > 0, variances, 1))
    return covariances / (sd[..., :, None] * sd[..., None, :])
