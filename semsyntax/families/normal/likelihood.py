"""The normal likelihood, with latent variables and missing values integrated out, given fixed covariates."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from semsyntax.families.normal.statistics import Statistics, covariate_constant, representatives
from semsyntax.numeric.missing import GivenCovariates
from semsyntax.numeric.moments import MomentMap, log_det_correlation, submatrix
from semsyntax.numeric.sensitivities import Sensitivities
from semsyntax.plan.parts import Block
from semsyntax.support.arrays import Array, Indices

_CASES_AT_ONCE = 2_000

_MAX_PRODUCTS = 20_000_000  # of two variables in one case


class NormalLikelihood:
    """Fixed covariates have their sample moments, so their density is a constant part of the joint one."""

    def __init__(self, block: Block, size: int) -> None:
        self.moments = MomentMap(block)
        self._block, self._observed, self._sample = block, np.array(block.observed), block.data
        self._of_covariates, self._sensitivities = covariate_constant(block), Sensitivities(block, size)
        self.slots = self._sensitivities.slots
        self.statistics = Statistics.observed(block)

    def log_density(self, values: Array) -> Array:
        return self.moments.over(values, self._log_density, self.statistics.columns.work)

    def score(self, values: Array) -> Array:
        work = self.statistics.columns.work + len(self._observed) * len(self.slots)
        return self.moments.over(values, self._score, work)

    def pointwise(self, values: Array) -> Array:
        """With cases along the last axis."""
        parts = [self.over_draws(density, values) for density in self.case_densities(_CASES_AT_ONCE)]
        return np.concatenate(parts, axis=-1)

    def case_densities(self, most: int) -> Iterator[GivenCovariates]:
        """Of consecutive runs of cases."""
        step = max(min(most, _MAX_PRODUCTS // len(self._observed) ** 2), 1)
        for start in range(0, self._sample.size, step):
            yield GivenCovariates(self._sample.cases[start : start + step], self._block.exogenous)

    def over_draws(self, density: GivenCovariates, values: Array) -> Array:
        return self.moments.over(values, lambda draws: density(*self.observed_moments(draws)), density.work)

    def information(self, values: Array, exact: bool = False) -> Array:
        """Among the varying cells. Unless `exact`, a sample of the patterns gives it, with the right rank."""
        implied, total = self.moments(values), np.zeros((len(self.slots), len(self.slots)))
        for count, present in representatives(self._sample, True) if exact else self._representatives:
            at = self._observed[present]
            total += count * self._sensitivities(implied, at).information(submatrix(implied.cov, at))
        return total

    def observed_moments(self, values: Array) -> tuple[Array, Array]:
        implied = self.moments(values)
        return implied.mean[..., self._observed], submatrix(implied.cov, self._observed)

    def covariances(self, values: Array) -> list[Array]:
        return [self.observed_moments(values)[1]]

    @cached_property
    def _representatives(self) -> list[tuple[float, Indices]]:
        return representatives(self._sample, False)

    def _log_density(self, draws: Array) -> Array:
        mean, cov = self.observed_moments(draws)
        singular, columns = np.isnan(log_det_correlation(cov)), self.statistics.columns
        cov[singular] = np.eye(len(self._observed))
        total = columns.log_density(columns.centre(self.statistics.cases, mean), cov).sum(axis=1)
        return np.where(singular, np.nan, total - self._of_covariates)

    def _score(self, draws: Array) -> Array:
        """By Fisher's identity, it is that of the complete data's expected statistics."""
        implied, columns = self.moments(draws), self.statistics.columns
        moves = self._sensitivities(implied, self._observed)
        moves, whitening = moves.whitened(submatrix(implied.cov, self._observed))
        residuals = columns.centre(self.statistics.cases, implied.mean[:, self._observed])
        gap, scatter = columns.expected_moments(residuals, whitening.mT @ whitening)
        excess = whitening @ scatter @ whitening.mT - np.eye(len(self._observed))
        by_cell = moves.score((whitening @ gap[..., None])[..., 0], excess)
        return self._sample.size * by_cell @ self._sensitivities.to_values


def covariate_log_density(block: Block, values: Array) -> Array:
    """Return the log density of a block's incomplete covariates given the rest, for each row of `values`."""
    moments, statistics, given = MomentMap(block), Statistics.observed(block), block.exogenous
    variables, columns = [block.observed[at] for at in given], statistics.given_columns

    def work(draws: Array) -> Array:
        implied = moments(draws)
        residuals = columns.centre(statistics.cases[given], implied.mean[:, variables])
        return columns.log_density(residuals, submatrix(implied.cov, variables)).sum(axis=1)

    return (
        moments.over(values, work, columns.work) - covariate_constant(block)
        if given
        else np.zeros(len(values))
    )
