"""The fit indices of a two-level model: of the whole, and of each level."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from semsyntax.arrays import Array
from semsyntax.numeric.moments import diagonal
from semsyntax.posterior.estimates import Posterior
from semsyntax.posterior.fit_indices import Scope, indices_table, predictive_p, root_mean_square
from semsyntax.posterior.saturated_levels import SaturatedLevels

_BY_LEVEL = ["ppp", "brmsea", "bcfi", "btli", "srmr"]


def level_fit_indices(
    posterior: Posterior, groups: Sequence[SaturatedLevels], effective: float, prob: float
) -> pd.DataFrame:
    observed = np.sum([group.observed for group in groups], axis=0)
    replicated = np.sum([group.replicated[0] for group in groups], axis=0)
    baselines = np.sum([group.baselines() for group in groups], axis=0)
    parameters, moments = _parameter_counts(posterior), np.sum([group.counts for group in groups], axis=0)
    sizes = [[group.levels.blocks[level].data.size for group in groups] for level in (0, 1)]
    srmr = np.array(
        [
            np.average([_srmr(group, level) for group in groups], axis=0, weights=sizes[level])
            for level in (0, 1)
        ]
    )
    tables = []
    for at, (own, suffix) in enumerate((([0, 1], ""), ([0], "_within"), ([1], "_between"))):
        variables = [
            len({name for level in own for name in g.levels.blocks[level].structure.observed}) for g in groups
        ]
        count, (least, null_count) = parameters[own].sum(), baselines[at]
        scope = Scope(
            sizes[own[0]], variables, int(moments[own].sum()), count, effective * count / parameters.sum()
        )
        baseline = least + groups[0].rng.chisquare(null_count, observed.shape[1]), int(null_count)
        checks = {"ppp": predictive_p(observed[at], replicated[at])}
        table = indices_table(scope, checks, observed[at], baseline, srmr[own].sum(axis=0), prob)
        tables.append(table.loc[_BY_LEVEL].add_suffix(suffix, axis=0) if suffix else table)
    return pd.concat(tables)


def _parameter_counts(posterior: Posterior) -> Array:
    """By level, without the covariates' moments. A parameter that both share counts half for each."""
    counts = np.zeros(2)
    for parameter in posterior.plan.parameters:
        row = parameter.cell.row
        levels = posterior.plan.levels[row.group - 1]
        if parameter.cell.target not in [
            levels.blocks[row.level - 1].observed[at] for at in levels.exogenous[row.level - 1]
        ]:
            own = list({cell.row.level - 1 for cell in parameter.cells})
            counts[own] += 1 / len(own)
    return counts


def _srmr(group: SaturatedLevels, level: int) -> Array:
    """Of the covariances. A level-2 variance can be zero, so each SD is at least half the implied one."""
    observed, implied = group.moments[2 * level + 1], group.implied[2 * level + 1]
    sd = np.sqrt(np.maximum(diagonal(observed)[0], diagonal(implied).mean(axis=0) / 4))
    sd[sd == 0] = 1
    return root_mean_square(((observed - implied) / np.outer(sd, sd))[:, *np.tril_indices(len(sd))])
