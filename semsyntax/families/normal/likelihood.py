"""The normal likelihood, with latent variables and missing values integrated out, given fixed covariates."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from semsyntax.families.normal.statistics import Statistics, covariate_constant, weighted_patterns
from semsyntax.numeric.missing import GivenCovariates
from semsyntax.numeric.moments import MomentMap, log_det_correlation, submatrix
from semsyntax.numeric.sensitivities import Sensitivities
from semsyntax.plan.parts import Block
from semsyntax.support.arrays import Array, Indices

_CASES_AT_ONCE = 2_000
_MAX_PRODUCTS = 20_000_000  # the most products of two variables that a run of cases may hold


class NormalLikelihood:
    """The normal likelihood of one block's data, as a `GroupLikelihood` of `size` values.

    Fixed covariates have their sample moments, so their density is a constant part of the joint one.
    """

    def __init__(self, block: Block, size: int) -> None:
        self.moments = MomentMap(block)
        self._block = block
        self._observed = np.array(block.observed)
        self._sample = block.data
        self._covariate_constant = covariate_constant(block)
        self._sensitivities = Sensitivities(block, size)
        self.slots = self._sensitivities.slots
        self.statistics = Statistics.observed(block)

    def log_density(self, values: Array) -> Array:
        """Return the log-likelihood, shape (...); NaN where the implied covariance matrix is singular."""
        return self.moments.map_draws(values, self._log_density, self.statistics.missingness.numbers_per_draw)

    def score(self, values: Array) -> Array:
        """Return the gradient of the log-likelihood, in the shape of `values`."""
        per_draw = self.statistics.missingness.numbers_per_draw + len(self._observed) * len(self.slots)
        return self.moments.map_draws(values, self._score, per_draw)

    def pointwise(self, values: Array) -> Array:
        """Return each case's log-likelihood given its covariates, shape (..., cases)."""
        by_run = [self.over_draws(density, values) for density in self.case_densities(_CASES_AT_ONCE)]
        return np.concatenate(by_run, axis=-1)

    def case_densities(self, most: int) -> Iterator[GivenCovariates]:
        """Yield the densities of consecutive runs of at most `most` cases."""
        step = max(min(most, _MAX_PRODUCTS // len(self._observed) ** 2), 1)
        for start in range(0, self._sample.size, step):
            yield GivenCovariates(self._sample.cases[start : start + step], self._block.exogenous)

    def over_draws(self, density: GivenCovariates, values: Array) -> Array:
        """Evaluate one of `case_densities` at these values, shape (..., its cases)."""
        return self.moments.map_draws(
            values, lambda draws: density(*self.observed_moments(draws)), density.numbers_per_draw
        )

    def information(self, values: Array, exact: bool = False) -> Array:
        """Return the Fisher information among the varying cells at one point, shape (slots, slots).

        Unless `exact`, a sample of the missing-data patterns gives it, with the right rank.
        """
        implied = self.moments(values)
        patterns = weighted_patterns(self._sample, True) if exact else self._representatives
        total = np.zeros((len(self.slots), len(self.slots)))
        for count, present in patterns:
            variables = self._observed[present]
            derivatives = self._sensitivities(implied, variables)
            total += count * derivatives.information(submatrix(implied.cov, variables))
        return total

    def observed_moments(self, values: Array) -> tuple[Array, Array]:
        """Return the implied means and covariances of the p observed variables: (..., p) and (..., p, p)."""
        implied = self.moments(values)
        return implied.mean[..., self._observed], submatrix(implied.cov, self._observed)

    def covariances(self, values: Array) -> list[Array]:
        """Return the implied covariance matrix in a list, as `IdentifiedMoments` asks."""
        return [self.observed_moments(values)[1]]

    @cached_property
    def _representatives(self) -> list[tuple[float, Indices]]:
        return weighted_patterns(self._sample, False)

    def _log_density(self, draws: Array) -> Array:
        mean, cov = self.observed_moments(draws)
        singular = np.isnan(log_det_correlation(cov))
        cov[singular] = np.eye(len(self._observed))  # one singular matrix would fail the whole run
        missingness = self.statistics.missingness
        total = missingness.log_density(missingness.centre(self.statistics.cases, mean), cov).sum(axis=1)
        return np.where(singular, np.nan, total - self._covariate_constant)

    def _score(self, draws: Array) -> Array:
        """Return the score, which by Fisher's identity is that of the complete data's expected statistics."""
        implied = self.moments(draws)
        missingness = self.statistics.missingness
        derivatives = self._sensitivities(implied, self._observed)
        derivatives, whitening = derivatives.whitened(submatrix(implied.cov, self._observed))
        residuals = missingness.centre(self.statistics.cases, implied.mean[:, self._observed])
        mean_residual, scatter = missingness.expected_moments(residuals, whitening.mT @ whitening)
        by_mean = (whitening @ mean_residual[..., None])[..., 0]
        by_cov = whitening @ scatter @ whitening.mT - np.eye(len(self._observed))
        return self._sample.size * derivatives.score(by_mean, by_cov) @ self._sensitivities.to_values


def covariate_log_density(block: Block, values: Array) -> Array:
    """Return the log density of a block's incomplete covariates given the rest, for each row of `values`."""
    covariates = block.exogenous
    if not covariates:
        return np.zeros(len(values))
    moments = MomentMap(block)
    statistics = Statistics.observed(block)
    missingness = statistics.covariate_missingness
    variables = [block.observed[column] for column in covariates]

    def log_density(draws: Array) -> Array:
        implied = moments(draws)
        residuals = missingness.centre(statistics.cases[covariates], implied.mean[:, variables])
        return missingness.log_density(residuals, submatrix(implied.cov, variables)).sum(axis=1)

    return moments.map_draws(values, log_density, missingness.numbers_per_draw) - covariate_constant(block)
