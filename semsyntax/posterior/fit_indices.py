"""The predictive p-value, and the fit indices of Garnier-Villarreal and Jorgensen (2020)."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from semsyntax.arrays import Array
from semsyntax.numeric.moments import diagonal
from semsyntax.plan.parts import Block
from semsyntax.posterior.estimates import Posterior, summary_columns
from semsyntax.posterior.saturated import Saturated

_FITS = 0.1  # a predictive p-value above which a model without degrees of freedom reproduces the data


def fit_indices(
    posterior: Posterior, groups: Sequence[Saturated], effective: float, prob: float, rng: np.random.Generator
) -> pd.DataFrame:
    """`effective` is the effective number of parameters."""
    draws, blocks = posterior.flat, posterior.plan.blocks
    sizes = np.array([block.data.size for block in blocks])
    size, moments = sizes.sum(), sum(group.moment_count for group in groups)
    by_group = np.array([_discrepancies(group, draws) for group in groups])
    deviance, srmr = by_group[:, 0].sum(axis=0), sizes @ by_group[:, 1] / size
    # The replicated statistic has one distribution whatever the draw, so every draw meets every replicate.
    replicated = np.sort(sum((group.replicated[0] for group in groups), np.zeros(1)))
    ppp = 1 - np.searchsorted(replicated, deviance).mean() / len(replicated)

    baselines = [_baseline(group, len(draws), rng) for group in groups]
    null_deviance, null_count = sum(d for d, _ in baselines), sum(count for _, count in baselines)
    count = sum(
        not _is_of_covariate(blocks[p.cell.row.block - 1], p.cell.target) for p in posterior.plan.parameters
    )
    effective = min(effective, count)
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
        misfit, chi_square, tli = np.zeros(len(draws)), np.zeros(len(draws)), np.ones(len(draws))
        note = "no degrees of freedom: the model can reproduce the data"
    variables = sizes @ [len(block.observed) for block in blocks] / size
    gamma_hat = variables / (variables + 2 * misfit / size)
    indices = {
        "brmsea": np.sqrt(len(blocks) * misfit / (df * size)),
        "bcfi": 1 - misfit / np.maximum(np.maximum(null_misfit, misfit), 1e-9),
        "btli": tli,
        "bnfi": np.maximum(1 - chi_square / null_chi_square, 0),
        "bgammahat": gamma_hat,
        "adj_bgammahat": 1 - moments / df * (1 - gamma_hat),
        "bmc": np.exp(-misfit / (2 * size)),
    }
    table = summary_columns({"ppp": np.full(len(draws), ppp), **indices, "srmr": srmr}, prob).drop(
        columns="sd"
    )
    return table.assign(note=[note * (name in indices) for name in table.index])


def _is_of_covariate(block: Block, variable: int) -> bool:
    return variable in [block.observed[column] for column in block.exogenous]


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
    at_mean = np.square(totals / len(draws)).mean()
    return np.array([chi_square, np.sqrt(np.maximum(squares - squares.mean() + at_mean, 0))])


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
