"""The predictive p-value, and the fit indices of Garnier-Villarreal and Jorgensen (2020)."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from semsyntax.arrays import Array
from semsyntax.numeric.moments import diagonal, submatrix
from semsyntax.posterior.estimates import Posterior, summary_columns
from semsyntax.posterior.ordinal_checks import Checks
from semsyntax.posterior.saturated import Saturated

_FITS = 0.1  # a predictive p-value above which a model without degrees of freedom reproduces the data


@dataclass(frozen=True)
class Scope:
    """What a set of indices is about: a model, or one of its levels."""

    sizes: list[int]  # by group
    variables: list[int]  # by group
    moments: int
    parameters: float
    effective: float


def fit_indices(
    posterior: Posterior, groups: Sequence[Saturated], effective: float, prob: float, rng: np.random.Generator
) -> pd.DataFrame:
    """`effective` is the effective number of parameters."""
    draws, blocks = posterior.flat, posterior.plan.blocks
    sizes = np.array([block.data.size for block in blocks])
    by_group = np.array([_discrepancies(group, draws) for group in groups])
    deviance, srmr = by_group[:, 0].sum(axis=0), sizes @ by_group[:, 1] / sizes.sum()
    ppp = predictive_p(deviance, np.sum([group.replicated[0] for group in groups], axis=0))

    baselines = [_baseline(group, len(draws), rng) for group in groups]
    null_deviance, null_count = sum(d for d, _ in baselines), sum(count for _, count in baselines)
    moments = sum(group.moment_count for group in groups)
    scope = _scope(posterior, moments, effective)
    return indices_table(scope, {"ppp": ppp}, deviance, (null_deviance, null_count), srmr, prob)


def ordinal_fit_indices(posterior: Posterior, groups: Sequence[Checks], prob: float) -> pd.DataFrame:
    """Of the correlations among category numbers. What sampling alone adds to the misfit is simulated."""
    sizes = np.array([group.block.data.size for group in groups])
    of_data = np.sum([group.chi_square(group.observed) for group in groups], axis=0)
    of_replicates = np.sum([group.chi_square(group.replicated) for group in groups], axis=0)
    tables = np.sum([np.triu(np.moveaxis(group.tables, -1, 0)).sum(axis=(2, 3)) for group in groups], axis=0)
    moments, own, null_deviance = 0, 0, 0.0
    srmr = np.zeros(len(of_data))
    for group, size in zip(groups, sizes, strict=True):
        block, given = group.block, len(group.block.exogenous)
        rows, columns = np.nonzero(np.triu(np.ones_like(group.observed), 1))
        srmr += size / sizes.sum() * root_mean_square((group.observed - group.expected)[:, rows, columns])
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
    table = indices_table(
        _scope(posterior, moments, np.inf), checks, deviance, (null_deviance, own), srmr, prob
    )
    table.loc["bgammahat", "note"] = "no adjusted form: it would count thresholds as moments"
    return table.drop("adj_bgammahat")


def predictive_p(observed: Array, replicated: Array) -> float:
    """The replicated statistic has one distribution whatever the draw, so each draw meets every replicate."""
    return float(1 - np.searchsorted(np.sort(replicated), observed).mean() / len(replicated))


def indices_table(
    scope: Scope,
    checks: dict[str, float],
    deviance: Array,
    baseline: tuple[Array | float, int],
    srmr: Array,
    prob: float,
) -> pd.DataFrame:
    """`deviance` has mean `scope.moments` if the model is true. `baseline` has its deviance and size."""
    (null_deviance, null_count), ppp, zeros = baseline, checks["ppp"], np.zeros(len(deviance))
    size, moments, count = sum(scope.sizes), scope.moments, scope.parameters
    effective = min(scope.effective, count)
    df, null_df = max(moments - effective, 1), max(moments - null_count, 1)
    chi_square, null_chi_square = (
        np.maximum(deviance - effective, 0),
        np.maximum(null_deviance - null_count, 1e-9),
    )
    misfit, null_misfit = np.maximum(deviance - moments, 0), np.maximum(null_deviance - moments, 0)
    tli = 1 - (chi_square / df - 1) / np.maximum(
        null_chi_square / null_df - 1, np.abs(chi_square / df - 1) + 1e-9
    )
    note = ""
    if (count >= moments or moments - effective < 1) and ppp > _FITS:
        misfit, chi_square, tli = zeros, zeros, zeros + 1
        note = "no degrees of freedom: the model can reproduce the data"
    variables = np.average(scope.variables, weights=scope.sizes)
    gamma_hat = variables / (variables + 2 * misfit / size)
    indices = {
        "brmsea": np.sqrt(len(scope.sizes) * misfit / (df * size)),
        "bcfi": 1 - misfit / np.maximum(np.maximum(null_misfit, misfit), 1e-9),
        "btli": tli,
        "bnfi": np.maximum(1 - chi_square / null_chi_square, 0),
        "bgammahat": gamma_hat,
        "adj_bgammahat": 1 - moments / df * (1 - gamma_hat),
        "bmc": np.exp(-misfit / (2 * size)),
    }
    table = summary_columns(
        {**{name: zeros + p for name, p in checks.items()}, **indices, "srmr": srmr}, prob
    ).drop(columns="sd")
    return table.assign(note=[note * (name in indices) for name in table.index])


def _scope(posterior: Posterior, moments: int, effective: float) -> Scope:
    blocks = posterior.plan.blocks
    given = [{block.observed[column] for column in block.exogenous} for block in blocks]
    count = sum(p.cell.target not in given[p.cell.row.block - 1] for p in posterior.plan.parameters)
    return Scope([b.data.size for b in blocks], [len(b.observed) for b in blocks], moments, count, effective)


def _discrepancies(group: Saturated, draws: Array) -> Array:
    """For each draw: the likelihood-ratio statistic, and the SRMR.

    A draw's squared residuals exceed those of the posterior mean by the posterior variance. That is taken
    off, as the effective number of parameters is from the statistic.
    """
    sd, (rows, columns) = np.sqrt(diagonal(group.cov)), np.nonzero(np.tril(group.seen))
    totals = np.zeros(len(rows) + len(sd))

    def work(part: Array) -> Array:
        mean, cov = group.likelihood.observed_moments(part)
        residuals = np.hstack(
            [((group.cov - cov) / np.outer(sd, sd))[:, rows, columns], (group.mean - mean) / sd]
        )
        totals[:] += residuals.sum(axis=0)
        return np.column_stack([group.chi_square(mean, cov), np.square(residuals).mean(axis=1)])

    chi_square, squares = group.likelihood.moments.over(
        draws, work, group.likelihood.statistics.columns.work
    ).T
    return np.array([chi_square, _without_posterior_variance(squares, totals / len(draws))])


def root_mean_square(residuals: Array) -> Array:
    """`residuals` is draws by moments."""
    if not residuals.shape[1]:
        return np.zeros(len(residuals))
    return _without_posterior_variance(np.square(residuals).mean(axis=1), residuals.mean(axis=0))


def _without_posterior_variance(mean_squares: Array, mean_residuals: Array) -> Array:
    return np.sqrt(np.maximum(mean_squares - mean_squares.mean() + np.square(mean_residuals).mean(), 0))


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
