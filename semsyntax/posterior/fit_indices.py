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
class Scope:
    """What a set of indices is about: a model, or one of its levels."""

    sizes: list[int]  # by group
    variables: list[int]  # by group
    moments: int
    left_to_data: float  # the number of parameters, less what narrow priors decide
    effective: float  # the effective number of parameters

    @property
    def has_degrees_of_freedom(self) -> bool:
        """Both counts must leave one, or noise in the effective one could give a saturated model some."""
        return self.moments - max(self.left_to_data, self.effective) >= 1


def predictive_p(observed: Array, replicated: Array) -> float:
    """The replicated statistic has one distribution whatever the draw, so each draw meets every replicate."""
    return float(1 - np.searchsorted(np.sort(replicated), observed).mean() / len(replicated))


def indices_table(
    scope: Scope,
    checks: dict[str, float],
    deviance: Array,
    baseline: tuple[Array | float, int],
    srmr: float,
    prob: float,
) -> pd.DataFrame:
    """A row for each predictive check, each index and the SRMR. An undefined index is NaN, with a note.

    `deviance` has mean `scope.moments` if the model is true. `baseline` has its deviance and size.
    """
    null_deviance, null_count = baseline
    size, moments = sum(scope.sizes), scope.moments
    df = moments - scope.effective if scope.has_degrees_of_freedom else np.nan
    null_df = moments - null_count if moments > null_count else np.nan
    chi_square = np.maximum(deviance - scope.effective, 0)
    null_chi_square = np.maximum(null_deviance - null_count, 1e-9)
    misfit, null_misfit = np.maximum(deviance - moments, 0), np.maximum(null_deviance - moments, 0)
    excess, null_excess = chi_square / df - 1, null_chi_square / null_df - 1
    variables = np.average(scope.variables, weights=scope.sizes)
    gamma_hat = variables / (variables + 2 * misfit / size)
    indices = {
        "brmsea": np.sqrt(len(scope.sizes) * misfit / (df * size)),
        "bcfi": 1 - misfit / np.maximum(np.maximum(null_misfit, misfit), 1e-9),
        "btli": 1 - excess / np.maximum(null_excess, np.abs(excess) + 1e-9),
        "bnfi": np.maximum(1 - chi_square / null_chi_square, 0),
        "bgammahat": gamma_hat,
        "adj_bgammahat": 1 - moments / df * (1 - gamma_hat),
        "bmc": np.exp(-misfit / (2 * size)),
    }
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


def root_mean_square(residuals: Array) -> float:
    """Zero if there are no residuals, as for a lone variable with thresholds."""
    return float(np.sqrt(np.square(residuals).mean())) if residuals.size else 0.0


def single_level_scope(posterior: Posterior, moments: int, effective: float | None = None) -> Scope:
    """Without an `effective` number of parameters from the likelihood, the priors' widths give one."""
    blocks = posterior.plan.blocks
    given = [{block.observed[column] for column in block.exogenous} for block in blocks]
    counted = [p.cell.target not in given[p.cell.row.block - 1] for p in posterior.plan.parameters]
    left_to_data = float(data_shares(posterior)[counted].sum())
    return Scope(
        [block.data.size for block in blocks],
        [len(block.observed) for block in blocks],
        moments,
        left_to_data,
        left_to_data if effective is None else min(effective, sum(counted)),
    )
