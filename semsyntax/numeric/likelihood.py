"""The normal likelihood, with latent variables and missing values integrated out, given fixed covariates."""

import math
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from semsyntax.arrays import Array, Indices
from semsyntax.data.sample import Pattern, Sample
from semsyntax.numeric.missing import CaseDensity, Gaps
from semsyntax.numeric.moments import MomentMap, Moments, diagonal, log_det_correlation, submatrix
from semsyntax.plan.parts import Block

_LOG_TWO_PI = math.log(2 * math.pi)
_REPRESENTATIVES = 24  # patterns, for the expected information


class Likelihood:
    """The sum over independent blocks. `size` is the number of values."""

    def __init__(self, blocks: Sequence[Block], size: int) -> None:
        self.blocks = [BlockLikelihood(block, size) for block in blocks]

    def log_density(self, values: Array) -> Array:
        """NaN where an implied covariance matrix is singular."""
        return sum((block.log_density(values) for block in self.blocks), np.zeros(values.shape[:-1]))

    def score(self, values: Array) -> Array:
        """The gradient of the log density."""
        return sum((block.score(values) for block in self.blocks), np.zeros(values.shape))

    def information(self, values: Array, jacobian: Array) -> Array:
        """The expected information at one point, in coordinates that move the values by this Jacobian."""
        total = np.zeros((jacobian.shape[1], jacobian.shape[1]))
        for block in self.blocks:
            moving = np.flatnonzero(jacobian[block.slots].any(axis=0))
            by_cell = jacobian[np.ix_(block.slots, moving)]
            total[np.ix_(moving, moving)] += by_cell.T @ block.information(values) @ by_cell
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

        pseudo_cases = self._sample.pseudo_cases
        ends = np.cumsum([0, *(own.shape[1] for own in pseudo_cases)])
        patterns = zip(self._sample.patterns, ends, ends[1:], strict=False)
        self._gaps = Gaps(
            [Pattern(pattern.missing, np.arange(first, end)) for pattern, first, end in patterns]
        )
        self._pseudo_cases = np.hstack([np.empty((1 + len(block.observed), 0)), *pseudo_cases])
        self._work = self._pseudo_cases.size + self._gaps.work

    def log_density(self, values: Array) -> Array:
        return self.moments.over(values, self._log_density, self._work)

    def score(self, values: Array) -> Array:
        return self.moments.over(values, self._score, self._work + len(self._observed) * len(self.slots))

    def casewise(self, values: Array) -> Array:
        """With cases along the last axis. Each is given the covariates that it has."""
        joint, given = self._case_densities
        exogenous = self._block.exogenous

        def work(draws: Array) -> Array:
            mean, cov = self.observed_moments(draws)
            return joint(mean, cov) - (
                given(mean[:, exogenous], submatrix(cov, exogenous)) if exogenous else 0
            )

        return self.moments.over(values, work, joint.work)

    def information(self, values: Array) -> Array:
        """Among the varying cells. With many patterns it is approximate, but has the right rank."""
        implied, total = self.moments(values), np.zeros((len(self.slots), len(self.slots)))
        for count, present in self._representatives:
            a, b, of_mean, _ = self._sensitivities(implied, self._observed[present])
            cross = a.T @ b
            total += count * ((a.T @ a) * (b.T @ b) + cross * cross.T + of_mean.T @ of_mean)
        return total

    def observed_moments(self, values: Array) -> tuple[Array, Array]:
        implied = self.moments(values)
        return implied.mean[..., self._observed], submatrix(implied.cov, self._observed)

    @cached_property
    def _case_densities(self) -> tuple[CaseDensity, CaseDensity]:
        return CaseDensity(self._sample.cases), CaseDensity(self._sample.cases[:, self._block.exogenous])

    @cached_property
    def _representatives(self) -> list[tuple[float, Indices]]:
        return _representatives(self._sample)

    def _log_density(self, draws: Array) -> Array:
        mean, cov = self.observed_moments(draws)
        log_det = log_det_correlation(cov) + np.log(diagonal(cov)).sum(axis=-1)
        cov[np.isnan(log_det)] = np.eye(len(self._observed))
        precision = np.linalg.inv(cov)
        _, scatter, covariances = self._completed(mean, precision)
        misfit = (precision * scatter).sum(axis=(-2, -1))
        total = -0.5 * self._sample.size * (len(self._observed) * _LOG_TWO_PI + log_det + misfit)
        if covariances:
            counts = np.square(self._pseudo_cases[0])
            total += self._gaps.log_volumes(covariances, (len(draws), len(counts))) @ counts
        return total - self._of_covariates

    def _score(self, draws: Array) -> Array:
        """By Fisher's identity, it is that of the complete data's expected statistics."""
        implied = self.moments(draws)
        a, b, of_mean, whitening = self._sensitivities(implied, self._observed)
        gap, scatter, covariances = self._completed(implied.mean[:, self._observed], whitening.mT @ whitening)
        self._gaps.add_uncertainty(scatter, covariances, np.square(self._pseudo_cases[0]) / self._sample.size)
        excess = whitening @ scatter @ whitening.mT - np.eye(len(self._observed))
        by_cell = (a * (excess @ b) + (whitening @ gap[..., None]) * of_mean).sum(axis=-2)
        return self._sample.size * by_cell @ self._to_values

    def _completed(self, mean: Array, precision: Array) -> tuple[Array, Array, list[Array]]:
        """The residuals' mean and mean square, with conditional means for what is missing."""
        gap = self._sample.mean - mean
        scatter = self._sample.cov + gap[:, :, None] * gap[:, None, :]
        if not self._gaps.work:
            return gap, scatter, []
        ones = self._pseudo_cases[0]
        filled = self._pseudo_cases[1:] - mean[:, :, None] * ones
        completed = filled.copy()
        covariances = self._gaps.complete(precision, completed)
        gap += (completed - filled) @ ones / self._sample.size
        scatter += (completed @ completed.mT - filled @ filled.mT) / self._sample.size
        return gap, scatter, covariances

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


def _representatives(sample: Sample) -> list[tuple[float, Indices]]:
    """A systematic sample of the patterns, with any that add a pair of variables, and their weights."""
    counts = np.array([sample.complete_count, *(len(pattern.members) for pattern in sample.patterns)])
    every = np.arange(len(sample.names))
    present = [every, *(np.delete(every, pattern.missing) for pattern in sample.patterns)]
    weights = counts.astype(float)
    if len(counts) > _REPRESENTATIVES:
        step = sample.size / _REPRESENTATIVES
        weights = np.diff(np.floor(np.cumsum(counts) / step + 0.5), prepend=0) * step
    seen = np.zeros((len(every), len(every)), dtype=bool)
    for index in np.argsort(-weights, kind="stable"):
        pairs = np.ix_(present[index], present[index])
        if counts[index] and not seen[pairs].all():
            weights[index], seen[pairs] = weights[index] or counts[index], True
    return [(weight, own) for weight, own in zip(weights, present, strict=True) if weight]
