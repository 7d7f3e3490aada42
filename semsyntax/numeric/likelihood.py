"""The normal likelihood, with latent variables and missing values integrated out, given fixed covariates."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from semsyntax.arrays import Array, Indices
from semsyntax.numeric.missing import GivenCovariates
from semsyntax.numeric.moments import MomentMap, log_det_correlation, submatrix
from semsyntax.numeric.sensitivities import Sensitivities
from semsyntax.numeric.statistics import Statistics, covariate_constant, representatives
from semsyntax.numeric.two_level import TwoLevelLikelihood
from semsyntax.plan.parts import Block, Plan

if TYPE_CHECKING:
    from semsyntax.numeric.ordinal import OrdinalLikelihood

_CASES_AT_ONCE = 2_000
_MAX_PRODUCTS = 20_000_000  # of two variables in one case


class Likelihood:
    """The sum over groups."""

    def __init__(self, blocks: Sequence[BlockLikelihood | TwoLevelLikelihood | OrdinalLikelihood]) -> None:
        self.blocks = blocks

    @classmethod
    def of(cls, plan: Plan, exact: bool = True, seed: int = 0) -> Likelihood:
        """Where ordinal variables can only be integrated by simulation, the pairwise tables may stand in."""
        if plan.levels:
            return cls([TwoLevelLikelihood(levels, plan.size) for levels in plan.levels])
        if not plan.is_ordinal:
            return cls([BlockLikelihood(block, plan.size) for block in plan.blocks])
        from semsyntax.numeric.ordinal import OrdinalLikelihood  # which imports SciPy

        def method(block: Block) -> str:
            if has_closed_likelihood(plan, block):
                return "quadrature" if plan.method_for(block) == "quadrature" else "table"
            return "simulation" if exact else "pairwise"

        return cls(
            [
                OrdinalLikelihood(block, method(block), plan.nodes, seed, plan.conditioned_on(block))
                for block in plan.blocks
            ]
        )

    def log_density(self, values: Array) -> Array:
        """NaN where an implied covariance matrix is singular."""
        return sum((block.log_density(values) for block in self.blocks), np.zeros(values.shape[:-1]))

    def score(self, values: Array) -> Array:
        """The gradient of the log density."""
        return sum((block.score(values) for block in self.blocks), np.zeros(values.shape))

    def information(self, values: Array, jacobian: Array, exact: bool = False) -> Array:
        """The expected information at one point, in coordinates that move the values by this Jacobian."""
        return total_information(
            [(own.slots, own.information(values, exact)) for own in self.blocks], jacobian
        )


def has_closed_likelihood(plan: Plan, block: Block) -> bool:
    """Whether an ordinal block's likelihood can be computed without simulation."""
    return plan.method_for(block) == "quadrature" or "table" in block.ordinal.methods


def simulation_error(plan: Plan, draws: Array) -> float:
    """The SD of the log-likelihood at the last of these draws, over the simulator's seeds."""
    if not plan.is_ordinal or all(has_closed_likelihood(plan, block) for block in plan.blocks):
        return 0.0
    return float(
        np.std([Likelihood.of(plan, seed=seed).log_density(draws[-1]) for seed in range(10)], ddof=1)
    )


def total_information(by_block: Sequence[tuple[Indices, Array]], jacobian: Array) -> Array:
    """From each block's slots and its information among them."""
    total = np.zeros((jacobian.shape[1], jacobian.shape[1]))
    for slots, information in by_block:
        moving = np.flatnonzero(jacobian[slots].any(axis=0))
        by_cell = jacobian[np.ix_(slots, moving)]
        total[np.ix_(moving, moving)] += by_cell.T @ information @ by_cell
    return total


class BlockLikelihood:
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

    def casewise(self, values: Array) -> Array:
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
