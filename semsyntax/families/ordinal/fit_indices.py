"""The fit indices of an ordinal model, from data that are simulated at its draws."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from semsyntax.families.ordinal.checks import Checks
from semsyntax.families.ordinal.subsets import item_columns
from semsyntax.numeric.moments import submatrix
from semsyntax.posterior.estimates import Posterior
from semsyntax.posterior.fit_indices import indices_table, root_mean_square, single_level_scope


def fit_indices(posterior: Posterior, groups: Sequence[Checks], prob: float) -> pd.DataFrame:
    """Of the correlations among category numbers. What sampling alone adds to the misfit is simulated."""
    sizes = np.array([group.block.data.size for group in groups])
    of_data = np.sum([group.chi_square(group.observed) for group in groups], axis=0)
    of_replicates = np.sum([group.chi_square(group.replicated) for group in groups], axis=0)
    tables = np.sum([np.triu(np.moveaxis(group.tables, -1, 0)).sum(axis=(2, 3)) for group in groups], axis=0)
    moments, own, null_deviance = 0, 0, 0.0
    srmr = 0.0
    for group, size in zip(groups, sizes, strict=True):
        block, given = group.block, len(group.block.exogenous)
        rows, columns = np.nonzero(np.triu(np.ones_like(group.observed), 1))
        residuals = group.observed - group.expected.mean(axis=0)
        srmr += size / sizes.sum() * root_mean_square(residuals[rows, columns])
        # A model gets its thresholds, and each continuous outcome's mean and variance, almost for nothing.
        univariate = sum(map(len, block.thresholds.values())) + 2 * (
            len(block.observed) - len(item_columns(block)) - given
        )
        moments, own = moments + len(rows) - given * (given - 1) // 2 + univariate, own + univariate
        whole, of_given = (
            np.linalg.slogdet(submatrix(group.observed, at)).logabsdet
            for at in (np.arange(len(group.observed)), block.exogenous)
        )
        null_deviance += size * (of_given - whole) + univariate
    checks = {"ppp": (of_replicates > of_data).mean(), "ppp_tables": (tables[1] >= tables[0]).mean()}
    deviance = of_data - of_replicates.mean() + moments
    table = indices_table(
        single_level_scope(posterior, moments), checks, deviance, (null_deviance, own), srmr, prob
    )
    if not table.note["bgammahat"]:
        table.loc["bgammahat", "note"] = "no adjusted form: it would count thresholds as moments"
    if moments == own:
        table.loc["ppp"] = np.nan, np.nan, np.nan, "undefined: there is no correlation to check"
    return table.drop("adj_bgammahat")
