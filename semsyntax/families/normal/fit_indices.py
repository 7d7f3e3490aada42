"""The fit indices of a normal model, from its likelihood ratio against the unrestricted one."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from semsyntax.families.normal.saturated import Saturated
from semsyntax.numeric.moments import diagonal
from semsyntax.posterior.estimates import Posterior
from semsyntax.posterior.fit_indices import indices_table, predictive_p, root_mean_square, single_level_scope
from semsyntax.support.arrays import Array, thinned

_SRMR_DRAWS = 500  # which leave it a Monte Carlo error of under 0.001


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
    scope = single_level_scope(posterior, sum(group.moment_count for group in groups), effective)
    srmr = float(np.average([_srmr(group, draws) for group in groups], weights=scope.sizes))
    return indices_table(scope, {"ppp": ppp}, deviance, (null_deviance, null_count), srmr, prob)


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
    chosen = thinned(draws, _SRMR_DRAWS)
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
