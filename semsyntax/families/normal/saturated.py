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

_REPLICATES, _WITH_EM = 1_000, 200


class Saturated:
    """`chosen` are the draws that each get a replicated data set."""

    def __init__(self, block: Block, chosen: Array, rng: np.random.Generator) -> None:
        self.block, self._chosen, self._rng = block, chosen, rng
        self.likelihood = NormalLikelihood(block, chosen.shape[1])
        statistics, sample = self.likelihood.statistics, block.data
        mean, cov, log_density = self._fit(
            statistics, statistics.cases[None], sample.mean[None], sample.cov[None]
        )
        self.mean, self.cov, self.log_density = mean[0], cov[0], float(log_density[0])
        present = ~statistics.columns.absent
        self.seen = present @ present.T  # the pairs of variables that any case has together
        given = np.isin(np.arange(len(self.mean)), block.exogenous)
        self.modelled = self.seen & ~np.outer(given, given)
        self.moment_count = int(np.tril(self.modelled).sum() + (~given).sum())

    def chi_square(self, mean: Array, cov: Array) -> Array:
        statistics = self.likelihood.statistics
        return 2 * (self.log_density - statistics.log_density(statistics.cases, mean, cov))

    @cached_property
    def replicated(self) -> tuple[Array, Array]:
        """Each replicate's likelihood-ratio statistic against the draw that made it, and its covariances."""
        replicates, size = Replicates(self.block), len(self.mean)

        def work(draws: Array) -> Array:
            mean, cov = self.likelihood.observed_moments(draws)
            cases = replicates.simulate(mean, cov, replicates.noise(len(draws), self._rng))
            _, found, best = self._fit(replicates, cases, mean, cov)
            chi_square = 2 * (best - replicates.log_density(cases, mean, cov))
            return np.column_stack([chi_square, found.reshape(len(draws), -1)])

        result = self.likelihood.moments.over(self._chosen, work, replicates.columns.work)
        return result[:, 0], result[:, 1:].reshape(-1, size, size)

    def correlations(self, draws: Array) -> Correlations:
        """Return the observed, the implied and the replicated correlations."""
        chunks = self.likelihood.moments.chunks(len(draws))
        implied = (
            correlations(self.likelihood.observed_moments(draws[chunk])[1]).sum(axis=0) for chunk in chunks
        )
        replicated = correlations(self.replicated[1])
        return Correlations(
            self.block,
            correlations(self.cov),
            np.asarray(sum(implied)) / len(draws),
            replicated,
            self.modelled,
        )

    def _fit(
        self, statistics: Statistics, cases: Array, mean: Array, cov: Array
    ) -> tuple[Array, Array, Array]:
        try:
            mean, cov = statistics.saturated(cases, mean, cov)
            return mean, cov, statistics.log_density(cases, mean, cov)
        except np.linalg.LinAlgError:
            where = f" in group '{self.block.label}'" * bool(self.block.label)
            raise SemError(
                f"There is no unrestricted fit to compare with{where}: "
                "too few cases have some variables together."
            ) from None


def saturate(blocks: tuple[Block, ...], draws: Array, rng: np.random.Generator) -> list[Saturated]:
    count = min(len(draws), _WITH_EM if any(block.data.patterns for block in blocks) else _REPLICATES)
    chosen = draws[np.linspace(0, len(draws), count, endpoint=False).astype(int)]
    return [Saturated(block, chosen, own) for block, own in zip(blocks, rng.spawn(len(blocks)), strict=True)]
