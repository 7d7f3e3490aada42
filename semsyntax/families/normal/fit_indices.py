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
    """Return the table of fit indices of a single-level model of continuous variables.

    `effective` is the effective number of parameters.
    """
    draws = posterior.flat
    deviance = np.sum([_likelihood_ratios(group, draws) for group in groups], axis=0)
    ppp = predictive_p(deviance, np.sum([group.replicated[0] for group in groups], axis=0))

    baselines = [_baseline(group, len(draws), rng) for group in groups]
    null_deviance = sum(ratios for ratios, _ in baselines)
    null_count = sum(count for _, count in baselines)
    scope = single_level_scope(posterior, sum(group.moment_count for group in groups), effective)
    srmr = float(np.average([_srmr(group, draws) for group in groups], weights=scope.sizes))
    return indices_table(scope, {"ppp": ppp}, deviance, (null_deviance, null_count), srmr, prob)


def _likelihood_ratios(group: Saturated, draws: Array) -> Array:
    """Return the likelihood-ratio statistic of each draw against the unrestricted fit."""
    likelihood = group.likelihood
    return likelihood.moments.map_draws(
        draws,
        lambda values: group.chi_square(*likelihood.observed_moments(values)),
        likelihood.statistics.missingness.numbers_per_draw,
    )


def _srmr(group: Saturated, draws: Array) -> float:
    """Return Bentler's SRMR, with means, at the centre of the posterior of the implied moments.

    Any single draw also strays from the data by the posterior's spread, which is no misfit. The centre is
    the inverse of the mean precision matrix: the mean covariance matrix is too large in small samples.
    """
    chosen = thinned(draws, _SRMR_DRAWS)
    mean = np.zeros_like(group.mean)
    precision = np.zeros_like(group.cov)
    for run in group.likelihood.moments.chunks(len(chosen)):
        means, covariances = group.likelihood.observed_moments(chosen[run])
        mean += means.sum(axis=0) / len(chosen)
        precision += np.linalg.inv(covariances).sum(axis=0) / len(chosen)
    sd = np.sqrt(diagonal(group.cov))
    cov_residuals = (group.cov - np.linalg.inv(precision)) / np.outer(sd, sd)
    mean_residuals = (group.mean - mean) / sd
    return root_mean_square(np.append(cov_residuals[np.tril(group.observed_pairs)], mean_residuals))


def _baseline(group: Saturated, draws: int, rng: np.random.Generator) -> tuple[Array, int]:
    """Draw the baseline model's likelihood-ratio statistic, and count that model's parameters.

    Its outcomes are independent, so under Jeffreys's prior the draws are exact.
    """
    sample = group.block.data
    outcomes = np.delete(np.arange(len(sample.names)), group.block.exogenous)
    missingness = group.likelihood.statistics.missingness
    counts = (~missingness.absent[outcomes] @ missingness.counts).round()
    scaled_squares = rng.chisquare(counts - 1, (draws, len(outcomes)))  # sums of squares over variances
    variances = counts * np.square(sample.sd[outcomes]) / scaled_squares
    mean_misfit = rng.chisquare(1, scaled_squares.shape)
    deviance = counts * np.log(2 * np.pi * variances) + scaled_squares + mean_misfit
    return 2 * group.log_density + deviance.sum(axis=1), 2 * len(outcomes)
