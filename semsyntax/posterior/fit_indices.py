"""The predictive p-value, and the fit indices of Garnier-Villarreal and Jorgensen (2020)."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from semsyntax.arrays import Array
from semsyntax.numeric.moments import diagonal, submatrix
from semsyntax.posterior.estimates import Posterior, summary_columns
from semsyntax.posterior.ordinal_checks import Checks
from semsyntax.posterior.parameter_counts import data_shares
from semsyntax.posterior.saturated import Saturated

_SRMR_DRAWS = 500  # which leave it a Monte Carlo error of under 0.001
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


def fit_indices(
    posterior: Posterior, groups: Sequence[Saturated], effective: float, prob: float, rng: np.random.Generator
) -> pd.DataFrame:
    """The indices of a single-level model of continuous variables.

    `effective` is the effective number of parameters.
    """
    draws = posterior.flat
    deviance = np.sum([_likelihood_ratios(group, draws) for group in groups], axis=0)
    ppp = predictive_p(deviance, np.sum([group.replicated[0] for group in groups], axis=0))

    baselines = [_baseline(group, len(draws), rng) for group in groups]
    null_deviance, null_count = sum(d for d, _ in baselines), sum(count for _, count in baselines)
    scope = _scope(posterior, sum(group.moment_count for group in groups), effective)
    srmr = float(np.average([_srmr(group, draws) for group in groups], weights=scope.sizes))
    return indices_table(scope, {"ppp": ppp}, deviance, (null_deviance, null_count), srmr, prob)


def ordinal_fit_indices(posterior: Posterior, groups: Sequence[Checks], prob: float) -> pd.DataFrame:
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
            len(block.observed) - len(block.items) - given
        )
        moments, own = moments + len(rows) - given * (given - 1) // 2 + univariate, own + univariate
        whole, of_given = (
            np.linalg.slogdet(submatrix(group.observed, at)).logabsdet
            for at in (np.arange(len(group.observed)), block.exogenous)
        )
        null_deviance += size * (of_given - whole) + univariate
    checks = {"ppp": (of_replicates > of_data).mean(), "ppp_tables": (tables[1] >= tables[0]).mean()}
    deviance = of_data - of_replicates.mean() + moments
    table = indices_table(_scope(posterior, moments), checks, deviance, (null_deviance, own), srmr, prob)
    if not table.note["bgammahat"]:
        table.loc["bgammahat", "note"] = "no adjusted form: it would count thresholds as moments"
    if moments == own:
        table.loc["ppp"] = np.nan, np.nan, np.nan, "undefined: there is no correlation to check"
    return table.drop("adj_bgammahat")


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
    """Zero if there are no residuals, as for a lone ordinal variable."""
    return float(np.sqrt(np.square(residuals).mean())) if residuals.size else 0.0


def _scope(posterior: Posterior, moments: int, effective: float | None = None) -> Scope:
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


def _likelihood_ratios(group: Saturated, draws: Array) -> Array:
    likelihood = group.likelihood
    return likelihood.moments.over(
        draws,
        lambda part: group.chi_square(*likelihood.observed_moments(part)),
        likelihood.statistics.columns.work,
    )


def _srmr(group: Saturated, draws: Array) -> float:
    """Bentler's SRMR, with means, at the centre of the posterior of the implied moments.

    Any single draw also strays from the data by the posterior's spread, which is no misfit. The centre is
    the inverse of the mean precision matrix: the mean covariance matrix is too large in small samples.
    """
    chosen = draws[:: -(-len(draws) // _SRMR_DRAWS)]
    mean, precision = np.zeros_like(group.mean), np.zeros_like(group.cov)
    for part in group.likelihood.moments.chunks(len(chosen)):
        means, covariances = group.likelihood.observed_moments(chosen[part])
        mean += means.sum(axis=0) / len(chosen)
        precision += np.linalg.inv(covariances).sum(axis=0) / len(chosen)
    sd = np.sqrt(diagonal(group.cov))
    of_covariances = (group.cov - np.linalg.inv(precision)) / np.outer(sd, sd)
    return root_mean_square(np.append(of_covariances[np.tril(group.seen)], (group.mean - mean) / sd))


def _baseline(group: Saturated, draws: int, rng: np.random.Generator) -> tuple[Array, int]:
    """Exact draws of the statistic for independent outcomes under Jeffreys's prior; that model's size."""
    sample = group.block.data
    outcomes = np.delete(np.arange(len(sample.names)), group.block.exogenous)
    columns = group.likelihood.statistics.columns
    counts = (~columns.absent[outcomes] @ columns.counts).round()
    misfit = rng.chisquare(counts - 1, (draws, len(outcomes)))
    variances = counts * np.square(sample.sd[outcomes]) / misfit
    deviance = counts * np.log(2 * np.pi * variances) + misfit + rng.chisquare(1, misfit.shape)
    return 2 * group.log_density + deviance.sum(axis=1), 2 * len(outcomes)
