"""A block's unrestricted moments, and how far from the model's they lie in the data and in replicates."""

from functools import cached_property

import numpy as np

from semsyntax.errors import SemError
from semsyntax.families.normal.likelihood import NormalLikelihood
from semsyntax.families.normal.statistics import Replicates, Statistics
from semsyntax.numeric.moments import correlations
from semsyntax.plan.parts import Block
from semsyntax.posterior.residuals import Correlations
from semsyntax.support.arrays import Array

_REPLICATES = 1_000
_REPLICATES_WITH_EM = 200  # with missing values, each replicate's fit takes many steps


class Saturated:
    """The unrestricted fit of one block's p observed variables, by maximum likelihood.

    Each of the `replicated_draws` gets a replicated data set, which is fitted in the same way.
    """

    def __init__(self, block: Block, replicated_draws: Array, rng: np.random.Generator) -> None:
        self.block = block
        self._replicated_draws = replicated_draws
        self._rng = rng
        self.likelihood = NormalLikelihood(block, replicated_draws.shape[1])
        statistics = self.likelihood.statistics
        mean, cov, log_density = self._fit(
            statistics, statistics.cases[None], block.data.mean[None], block.data.cov[None]
        )
        self.mean = mean[0]
        self.cov = cov[0]
        self.log_density = float(log_density[0])

        present = ~statistics.missingness.absent
        is_covariate = np.isin(np.arange(len(self.mean)), block.exogenous)
        # The pairs of variables that any case has together, and those of them that are not two covariates.
        self.observed_pairs = present @ present.T
        self.modelled_pairs = self.observed_pairs & ~np.outer(is_covariate, is_covariate)
        self.moment_count = int(np.tril(self.modelled_pairs).sum() + (~is_covariate).sum())

    def chi_square(self, mean: Array, cov: Array) -> Array:
        """Return the likelihood-ratio statistic of each draw's moments against this fit, shape (draws,)."""
        statistics = self.likelihood.statistics
        return 2 * (self.log_density - statistics.log_density(statistics.cases, mean, cov))

    @cached_property
    def replicated(self) -> tuple[Array, Array]:
        """Each replicate's likelihood-ratio statistic against the draw that made it, and its covariances.

        The shapes are (replicates,) and (replicates, p, p).
        """
        replicates = Replicates(self.block)

        def replicate_and_fit(draws: Array) -> Array:
            mean, cov = self.likelihood.observed_moments(draws)
            cases = replicates.simulate(mean, cov, replicates.noise(len(draws), self._rng))
            _, fitted_cov, maximum = self._fit(replicates, cases, mean, cov)
            chi_square = 2 * (maximum - replicates.log_density(cases, mean, cov))
            return np.column_stack([chi_square, fitted_cov.reshape(len(draws), -1)])

        result = self.likelihood.moments.map_draws(
            self._replicated_draws, replicate_and_fit, replicates.missingness.numbers_per_draw
        )
        size = len(self.mean)
        return result[:, 0], result[:, 1:].reshape(-1, size, size)

    def correlations(self, draws: Array) -> Correlations:
        """Return the observed, the implied and the replicated correlations."""
        replicated = correlations(self.replicated[1])
        sums = (
            correlations(self.likelihood.observed_moments(draws[run])[1]).sum(axis=0)
            for run in self.likelihood.moments.chunks(len(draws))
        )
        implied = np.asarray(sum(sums)) / len(draws)
        return Correlations(self.block, correlations(self.cov), implied, replicated, self.modelled_pairs)

    def _fit(
        self, statistics: Statistics, cases: Array, mean: Array, cov: Array
    ) -> tuple[Array, Array, Array]:
        """Return each data set's unrestricted mean, covariance matrix and log-likelihood, from this start."""
        try:
            mean, cov = statistics.saturated(cases, mean, cov)
            return mean, cov, statistics.log_density(cases, mean, cov)
        except np.linalg.LinAlgError:
            where = f" in group '{self.block.label}'" if self.block.label else ""
            raise SemError(
                f"There is no unrestricted fit to compare with{where}: "
                "too few cases have some variables together."
            ) from None


def saturate(blocks: tuple[Block, ...], draws: Array, rng: np.random.Generator) -> list[Saturated]:
    """Return each block's unrestricted fit, all with replicates from the same evenly spaced draws."""
    is_incomplete = any(block.data.patterns for block in blocks)
    count = min(len(draws), _REPLICATES_WITH_EM if is_incomplete else _REPLICATES)
    chosen = draws[np.linspace(0, len(draws), count, endpoint=False).astype(int)]
    return [
        Saturated(block, chosen, block_rng)
        for block, block_rng in zip(blocks, rng.spawn(len(blocks)), strict=True)
    ]
