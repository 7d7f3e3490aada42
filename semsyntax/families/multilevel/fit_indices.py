"""The fit indices of a two-level model: of the whole, and of each level."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from semsyntax.families.multilevel.levels import levels_of
from semsyntax.families.multilevel.saturated import SaturatedLevels
from semsyntax.numeric.moments import diagonal
from semsyntax.posterior.estimates import Posterior
from semsyntax.posterior.fit_indices import Scope, indices_table, predictive_p, root_mean_square
from semsyntax.posterior.parameter_counts import data_shares
from semsyntax.support.arrays import Array

_BY_LEVEL = ["ppp", "brmsea", "bcfi", "btli", "srmr"]


def fit_indices(
    posterior: Posterior, groups: Sequence[SaturatedLevels], effective: float, prob: float
) -> pd.DataFrame:
    observed = np.sum([group.observed for group in groups], axis=0)
    replicated = np.sum([group.replicated[0] for group in groups], axis=0)
    baselines = np.sum([group.baselines() for group in groups], axis=0)
    moments = np.sum([group.counts for group in groups], axis=0)
    membership = _membership(posterior)
    left_to_data = data_shares(posterior) @ membership
    effective_by_level = min(effective, membership.sum()) * left_to_data / max(left_to_data.sum(), 1e-9)
    sizes = [[group.levels.blocks[level].data.size for group in groups] for level in (0, 1)]
    srmr = np.array(
        [np.average([_srmr(group, level) for group in groups], weights=sizes[level]) for level in (0, 1)]
    )
    tables = []
    for at, (own, suffix) in enumerate((([0, 1], ""), ([0], "_within"), ([1], "_between"))):
        variables = [
            len({name for level in own for name in g.levels.blocks[level].structure.observed}) for g in groups
        ]
        least, null_count = baselines[at]
        scope = Scope(
            sizes[own[0]],
            variables,
            int(moments[own].sum()),
            left_to_data[own].sum(),
            effective_by_level[own].sum(),
        )
        baseline = least + groups[0].rng.chisquare(null_count, observed.shape[1]), int(null_count)
        checks = {"ppp": predictive_p(observed[at], replicated[at])}
        table = indices_table(scope, checks, observed[at], baseline, srmr[own].sum(), prob)
        tables.append(table.loc[_BY_LEVEL].add_suffix(suffix, axis=0) if suffix else table)
    return pd.concat(tables)


def _membership(posterior: Posterior) -> Array:
    """Parameters by levels: 1 where one belongs, a half if both share it, and 0 for a covariate's moments."""
    membership = np.zeros((len(posterior.plan.parameters), 2))
    for index, parameter in enumerate(posterior.plan.parameters):
        row = parameter.cell.row
        levels = levels_of(posterior.plan)[row.group - 1]
        if parameter.cell.target not in [
            levels.blocks[row.level - 1].observed[at] for at in levels.exogenous[row.level - 1]
        ]:
            own = list({cell.row.level - 1 for cell in parameter.cells})
            membership[index, own] = 1 / len(own)
    return membership


def _srmr(group: SaturatedLevels, level: int) -> float:
    """The SRMR of a level's correlations, as lavaan defines it for two levels, at their posterior mean."""
    observed, implied = group.moments[2 * level + 1][0], group.implied[2 * level + 1]
    # A variance on level 2 can be estimated at zero, so each SD is at least half the implied one.
    variances = np.maximum(diagonal(observed), np.median(diagonal(implied), axis=0) / 4)
    residuals = _in_units(observed, variances) - _in_units(implied, diagonal(implied)).mean(axis=0)
    np.fill_diagonal(residuals, 0)
    return root_mean_square(residuals[np.tril_indices(len(residuals))])


def _in_units(covariances: Array, variances: Array) -> Array:
    """Covariances over the products of SDs. A variable with no variance correlates with nothing."""
    sd = np.sqrt(np.where(variances > 0, variances, 1))
    return covariances / (sd[..., :, None] * sd[..., None, :])
