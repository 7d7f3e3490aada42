"""The predictive p-value, and the fit indices of Garnier-Villarreal and Jorgensen (2020)."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from semsyntax.posterior.estimates import Posterior, summary_columns
from semsyntax.posterior.parameter_counts import data_shares
from semsyntax.support.arrays import Array

_PER_DEGREE_OF_FREEDOM = ["brmsea", "btli", "adj_bgammahat"]
_AGAINST_BASELINE = ["bcfi", "btli", "bnfi"]


@dataclass(frozen=True)
class IndexCounts:
    """The counts behind one set of indices, which is about a model or about one of its levels."""

    sizes: list[int]  # each group's sample size
    variables: list[int]  # each group's number of observed variables
    moments: int  # the number of sample moments
    left_to_data: float  # the number of parameters, less what narrow priors decide
    effective: float  # the effective number of parameters

    @property
    def has_degrees_of_freedom(self) -> bool:
        """Whether there is at least one moment more than there are parameters.

        That must hold by both counts, or noise in the effective one could give a saturated model some.
        """
        return self.moments - max(self.left_to_data, self.effective) >= 1


def predictive_p(observed: Array, replicated: Array) -> float:
    """Return the probability that the replicated statistic is at least the observed one.

    The replicated statistic has one distribution whatever the draw, so each draw meets every replicate.
    """
    return float(1 - np.searchsorted(np.sort(replicated), observed).mean() / len(replicated))


def indices_table(
    scope: IndexCounts,
    checks: dict[str, float],
    deviance: Array,
    baseline: tuple[Array | float, int],
    srmr: float,
    prob: float,
) -> pd.DataFrame:
    """Return a row for each predictive check, each index and the SRMR. An undefined one is NaN, with a note.

    `deviance` has shape (draws,), and mean `scope.moments` if the model is true. `baseline` has the baseline
    model's deviance and its number of parameters.
    """
    _, null_count = baseline
    df = scope.moments - scope.effective if scope.has_degrees_of_freedom else np.nan
    null_df = scope.moments - null_count if scope.moments > null_count else np.nan
    indices = _index_draws(scope, deviance, df, baseline, null_df)

    figures = ["mean", "lower", "upper"]
    table = summary_columns(indices, prob)[figures].reindex([*checks, *indices, "srmr"]).assign(note="")
    for name, value in (checks | {"srmr": srmr}).items():
        table.loc[name, figures] = value
    if np.isnan(df):
        table.loc[list(indices), "note"] = "no degrees of freedom, so this does not test the model's paths"
        table.loc[_PER_DEGREE_OF_FREEDOM, "note"] = "undefined: the model has no degrees of freedom"
    if np.isnan(null_df):
        table.loc[_AGAINST_BASELINE, figures] = np.nan
        table.loc[_AGAINST_BASELINE, "note"] = "undefined: the baseline model has no degrees of freedom"
    return table


def _index_draws(
    scope: IndexCounts, deviance: Array, df: float, baseline: tuple[Array | float, int], null_df: float
) -> dict[str, Array]:
    """Return the draws of each fit index, shape (draws,). Names with `null_` refer to the baseline model."""
    null_deviance, null_count = baseline
    size = sum(scope.sizes)
    chi_square = np.maximum(deviance - scope.effective, 0)
    null_chi_square = np.maximum(null_deviance - null_count, 1e-9)
    noncentrality = np.maximum(deviance - scope.moments, 0)
    null_noncentrality = np.maximum(null_deviance - scope.moments, 0)
    excess = chi_square / df - 1
    null_excess = null_chi_square / null_df - 1
    variables = np.average(scope.variables, weights=scope.sizes)
    gamma_hat = variables / (variables + 2 * noncentrality / size)
    return {
        "brmsea": np.sqrt(len(scope.sizes) * noncentrality / (df * size)),
        "bcfi": 1 - noncentrality / np.maximum(np.maximum(null_noncentrality, noncentrality), 1e-9),
        "btli": 1 - excess / np.maximum(null_excess, np.abs(excess) + 1e-9),
        "bnfi": np.maximum(1 - chi_square / null_chi_square, 0),
        "bgammahat": gamma_hat,
        "adj_bgammahat": 1 - scope.moments / df * (1 - gamma_hat),
        "bmc": np.exp(-noncentrality / (2 * size)),
    }


def root_mean_square(residuals: Array) -> float:
    """Return the residuals' root mean square, or 0 if there are none, as for one variable with thresholds."""
    return float(np.sqrt(np.square(residuals).mean())) if residuals.size else 0.0


def single_level_scope(posterior: Posterior, moments: int, effective: float | None = None) -> IndexCounts:
    """Return the counts of a model that has one block for each group, without the covariates' parameters.

    Without an `effective` number of parameters from the likelihood, the priors' widths give one.
    """
    blocks = posterior.plan.blocks
    covariates = [{block.observed[column] for column in block.exogenous} for block in blocks]
    cells = [parameter.cell for parameter in posterior.plan.parameters]
    is_counted = [cell.target not in covariates[cell.row.block - 1] for cell in cells]
    left_to_data = float(data_shares(posterior)[is_counted].sum())
    return IndexCounts(
        [block.data.size for block in blocks],
        [len(block.observed) for block in blocks],
        moments,
        left_to_data,
        left_to_data if effective is None else min(effective, sum(is_counted)),
    )
