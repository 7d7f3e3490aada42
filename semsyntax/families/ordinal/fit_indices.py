"""The fit indices of an ordinal model, from data that are simulated at its draws."""

import math
from collections.abc import Sequence

import numpy as np
import pandas as pd

from semsyntax.families.ordinal.checks import Checks
from semsyntax.families.ordinal.subsets import item_columns
from semsyntax.numeric.moments import submatrix
from semsyntax.plan.parts import Block
from semsyntax.posterior.estimates import Posterior
from semsyntax.posterior.fit_indices import indices_table, root_mean_square, single_level_scope


def fit_indices(posterior: Posterior, groups: Sequence[Checks], prob: float) -> pd.DataFrame:
    """Return the predictive p-values and fit indices of the correlations among category numbers.

    What sampling alone adds to the misfit is simulated.
    """
    observed = np.sum([group.chi_square(group.observed) for group in groups], axis=0)
    replicated = np.sum([group.chi_square(group.replicated) for group in groups], axis=0)
    observed_tables, replicated_tables = np.sum(
        [np.triu(np.moveaxis(group.tables, -1, 0)).sum(axis=(2, 3)) for group in groups], axis=0
    )
    checks = {
        "ppp": (replicated > observed).mean(),
        "ppp_tables": (replicated_tables >= observed_tables).mean(),
    }

    univariate_count = sum(_univariate_count(group.block) for group in groups)
    correlation_count = sum(_correlation_count(group.block) for group in groups)
    moment_count = univariate_count + correlation_count
    sizes = np.array([group.block.data.size for group in groups])
    srmr = 0.0
    null_deviance = 0.0
    for group, size in zip(groups, sizes, strict=True):
        srmr += size / sizes.sum() * _srmr(group)
        null_deviance += size * _null_discrepancy(group) + _univariate_count(group.block)

    deviance = observed - replicated.mean() + moment_count
    scope = single_level_scope(posterior, moment_count)
    table = indices_table(scope, checks, deviance, (null_deviance, univariate_count), srmr, prob)
    if not table.note["bgammahat"]:
        table.loc["bgammahat", "note"] = "no adjusted form: it would count thresholds as moments"
    if not correlation_count:
        table.loc["ppp"] = np.nan, np.nan, np.nan, "undefined: there is no correlation to check"
    return table.drop("adj_bgammahat")


def _univariate_count(block: Block) -> int:
    """Count the thresholds and the continuous outcomes' means and variances, which fit almost for nothing."""
    continuous_outcomes = len(block.observed) - len(item_columns(block)) - len(block.exogenous)
    return sum(map(len, block.thresholds.values())) + 2 * continuous_outcomes


def _correlation_count(block: Block) -> int:
    """Count the correlations, without those between two covariates."""
    return math.comb(len(block.observed), 2) - math.comb(len(block.exogenous), 2)


def _srmr(group: Checks) -> float:
    """Return the root mean square of one group's residual correlations, at their posterior mean."""
    residuals = group.observed - group.expected.mean(axis=0)
    return root_mean_square(residuals[np.triu_indices(len(residuals), 1)])


def _null_discrepancy(group: Checks) -> float:
    """Return the normal-theory discrepancy, for one case, of a model in which only covariates correlate."""
    of_covariates = np.linalg.slogdet(submatrix(group.observed, group.block.exogenous)).logabsdet
    return of_covariates - np.linalg.slogdet(group.observed).logabsdet
