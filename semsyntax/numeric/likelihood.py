"""The normal likelihood, with latent variables and missing values integrated out, given fixed covariates."""

import math
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from semsyntax.arrays import Array, Indices
from semsyntax.data.sample import Sample
from semsyntax.numeric.missing import CaseDensity
from semsyntax.numeric.moments import MomentMap, Moments, log_det_correlation, submatrix
from semsyntax.numeric.statistics import Statistics
from semsyntax.plan.parts import Block, Plan

if TYPE_CHECKING:
    from semsyntax.numeric.ordinal import OrdinalLikelihood

_LOG_TWO_PI = math.log(2 * math.pi)
_REPRESENTATIVES = 24  # patterns, for the expected information
_CASES_AT_ONCE = 2_000
_MAX_PRODUCTS = 20_000_000  # of two variables in one case


class Likelihood:
    """The sum over independent blocks."""

    def __init__(self, blocks: Sequence["BlockLikelihood | OrdinalLikelihood"]) -> None:
        self.blocks = blocks

    @classmethod
    def of(cls, plan: Plan, exact: bool = True, seed: int = 0) -> "Likelihood":
        """Where ordinal variables can only be integrated by simulation, the pairwise tables may stand in."""
        if not plan.is_ordinal:
            return cls([BlockLikelihood(block, plan.size) for block in plan.blocks])
        from semsyntax.numeric.ordinal import OrdinalLikelihood  # which imports SciPy

        def method(block: Block) -> str:
            if has_closed_likelihood(plan, block):
                return "quadrature" if plan.method_for(block) == "quadrature" else "table"
            return "simulation" if exact else "pairwise"

        return cls([OrdinalLikelihood(block, method(block), plan.nodes, seed) for block in plan.blocks])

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
    """The SD of the log-likelihood at the mean of these draws, over the simulator's seeds."""
    if not plan.is_ordinal or all(has_closed_likelihood(plan, block) for block in plan.blocks):
        return 0.0
    return float(
        np.std([Likelihood.of(plan, seed=seed).log_density(draws.mean(axis=0)) for seed in range(10)], ddof=1)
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
        count = len(block.structure.covariates)
        log_det = np.linalg.slogdet(self._sample.cov[:count, :count]).logabsdet
        self._of_covariates = -0.5 * self._sample.size * (count * (_LOG_TWO_PI + 1) + log_det)
        varying = [cell for cell in block.cells if cell.slot is not None]
        self.slots = np.array([cell.slot for cell in varying], dtype=int)
        self._targets, self._sources = [c.target for c in varying], [c.source for c in varying]
        self._is_path = np.array([cell.row.is_path for cell in varying], dtype=bool)
        self._is_intercept = np.array([cell.row.op == "~1" for cell in varying], dtype=bool)
        self._cov_weight = np.array(
            [{"variance": 0.5, "intercept": 0.0}.get(c.row.kind, 1.0) for c in varying]
        )
        self._to_values = np.equal.outer(self.slots, np.arange(size)).astype(float)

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

    def case_densities(self, most: int) -> Iterator["GivenCovariates"]:
        """Of consecutive runs of cases."""
        step = max(min(most, _MAX_PRODUCTS // len(self._observed) ** 2), 1)
        for start in range(0, self._sample.size, step):
            yield GivenCovariates(self._sample.cases[start : start + step], self._block.exogenous)

    def over_draws(self, density: "GivenCovariates", values: Array) -> Array:
        return self.moments.over(values, lambda draws: density(*self.observed_moments(draws)), density.work)

    def information(self, values: Array, exact: bool = False) -> Array:
        """Among the varying cells. Unless `exact`, a sample of the patterns gives it, with the right rank."""
        implied, total = self.moments(values), np.zeros((len(self.slots), len(self.slots)))
        for count, present in _representatives(self._sample, math.inf) if exact else self._representatives:
            a, b, of_mean, _ = self._sensitivities(implied, self._observed[present])
            cross = a.T @ b
            total += count * ((a.T @ a) * (b.T @ b) + cross * cross.T + of_mean.T @ of_mean)
        return total

    def observed_moments(self, values: Array) -> tuple[Array, Array]:
        implied = self.moments(values)
        return implied.mean[..., self._observed], submatrix(implied.cov, self._observed)

    @cached_property
    def _representatives(self) -> list[tuple[float, Indices]]:
        return _representatives(self._sample, _REPRESENTATIVES)

    def _log_density(self, draws: Array) -> Array:
        mean, cov = self.observed_moments(draws)
        singular, columns = np.isnan(log_det_correlation(cov)), self.statistics.columns
        cov[singular] = np.eye(len(self._observed))
        total = columns.log_density(columns.centre(self.statistics.cases, mean), cov).sum(axis=1)
        return np.where(singular, np.nan, total - self._of_covariates)

    def _score(self, draws: Array) -> Array:
        """By Fisher's identity, it is that of the complete data's expected statistics."""
        implied, columns = self.moments(draws), self.statistics.columns
        a, b, of_mean, whitening = self._sensitivities(implied, self._observed)
        residuals = columns.centre(self.statistics.cases, implied.mean[:, self._observed])
        gap, scatter = columns.expected_moments(residuals, whitening.mT @ whitening)
        excess = whitening @ scatter @ whitening.mT - np.eye(len(self._observed))
        by_cell = (a * (excess @ b) + (whitening @ gap[..., None]) * of_mean).sum(axis=-2)
        return self._sample.size * by_cell @ self._to_values

    def _sensitivities(self, implied: Moments, present: Indices) -> tuple[Array, Array, Array, Array]:
        """A cell moves the whitened covariance matrix by a bᵀ + b aᵀ, and the mean by a multiple of a.

        Returns a, b and that multiple with a column for each varying cell, and the whitening matrix.
        """
        whitening = np.linalg.inv(np.linalg.cholesky(submatrix(implied.cov, present)))
        total, cov = (whitening @ matrix[..., present, :] for matrix in (implied.total, implied.cov))
        a = total[..., self._targets]
        b = np.where(self._is_path, cov[..., self._sources], total[..., self._sources]) * self._cov_weight
        multiple = np.where(self._is_path, implied.mean[..., None, self._sources], self._is_intercept)
        return a, b, a * multiple, whitening


class GivenCovariates:
    """The log density of each case, given the covariates that it has. `given` has their columns."""

    def __init__(self, cases: Array, given: list[int]) -> None:
        self._joint, self._covariates, self._given = CaseDensity(cases), CaseDensity(cases[:, given]), given
        self.work = self._joint.work

    def __call__(self, mean: Array, cov: Array) -> Array:
        """Draws by cases."""
        joint, given = self._joint(mean, cov), self._given
        return joint - self._covariates(mean[:, given], submatrix(cov, given)) if given else joint


def _representatives(sample: Sample, most: float) -> list[tuple[float, Indices]]:
    """A systematic sample of the patterns, with any that add a pair of variables, and their weights."""
    counts = np.array([sample.complete_count, *(len(pattern.members) for pattern in sample.patterns)])
    every = np.arange(len(sample.names))
    present = [every, *(np.delete(every, pattern.missing) for pattern in sample.patterns)]
    weights = counts.astype(float)
    if len(counts) > most:
        step = sample.size / most
        weights = np.diff(np.floor(np.cumsum(counts) / step + 0.5), prepend=0) * step
    seen = np.zeros((len(every), len(every)), dtype=bool)
    for index in np.argsort(-weights, kind="stable"):
        pairs = np.ix_(present[index], present[index])
        if counts[index] and not seen[pairs].all():
            weights[index], seen[pairs] = weights[index] or counts[index], True
    return [(weight, own) for weight, own in zip(weights, present, strict=True) if weight]
