"""The normal likelihood of a block, with the latent variables integrated out and given the covariates."""

import math

import numpy as np

from semsyntax.arrays import Array
from semsyntax.numeric.moments import MomentMap, diagonal, log_det_correlation, submatrix
from semsyntax.plan.parts import Block

_LOG_TWO_PI = math.log(2 * math.pi)


class Likelihood:
    """Covariates have their sample moments, so their own density is a constant to take off the joint one."""

    def __init__(self, block: Block, parameter_count: int) -> None:
        self.moments = MomentMap(block)
        self._observed, self._sample = block.observed, block.data
        self._covariates = count = len(block.structure.covariates)
        log_det = np.linalg.slogdet(self._sample.cov[:count, :count]).logabsdet
        self._of_covariates = -0.5 * self._sample.size * (count * (_LOG_TWO_PI + 1) + log_det)
        free = [cell for cell in block.cells if cell.parameter is not None]
        self._targets, self._sources = [cell.target for cell in free], [cell.source for cell in free]
        self._is_path = np.array([cell.row.is_path for cell in free])
        self._is_intercept = np.array([cell.row.op == "~1" for cell in free])
        self._cov_weight = np.array([{"variance": 0.5, "intercept": 0.0}.get(c.row.kind, 1.0) for c in free])
        self._to_parameters = np.eye(parameter_count)[[cell.parameter or 0 for cell in free]]

    def log_density(self, values: Array) -> Array:
        """Of all cases together; NaN where the implied covariance matrix is singular."""
        mean, cov = self._observed_moments(values)
        log_det = log_det_correlation(cov) + np.log(diagonal(cov)).sum(axis=-1)
        cov[np.isnan(log_det)] = np.eye(len(self._observed))
        gap = self._sample.mean - mean
        scatter = self._sample.cov + gap[..., :, None] * gap[..., None, :]
        misfit = (np.linalg.inv(cov) * scatter).sum(axis=(-2, -1))
        return (
            -0.5 * self._sample.size * (len(self._observed) * _LOG_TWO_PI + log_det + misfit)
            - self._of_covariates
        )

    def casewise(self, draws: Array) -> Array:
        """Draws by cases."""
        result, done = np.empty((len(draws), self._sample.size)), 0
        for chunk in self.moments.chunks(draws, self._sample.cases.size):
            mean, cov = self._observed_moments(chunk)
            # The covariates come first, so the later rows of the Cholesky factor condition on them.
            whitening = np.linalg.inv(np.linalg.cholesky(cov))[:, self._covariates :]
            z = whitening @ (self._sample.cases.T - mean[:, :, None])
            log_scale = np.log(diagonal(whitening[:, :, self._covariates :])).sum(axis=-1, keepdims=True)
            result[done : done + len(chunk)] = log_scale - 0.5 * (np.square(z) + _LOG_TWO_PI).sum(axis=1)
            done += len(chunk)
        return result

    def score(self, values: Array) -> Array:
        """The gradient of the log density."""
        a, b, of_mean, whitening, mean = self._sensitivities(values)
        gap = whitening @ (self._sample.mean - mean)[..., None]
        excess = whitening @ self._sample.cov @ whitening.mT + gap @ gap.mT - np.eye(len(self._observed))
        return self._sample.size * (a * (excess @ b) + gap * of_mean).sum(axis=-2) @ self._to_parameters

    def information(self, values: Array, jacobian: Array) -> Array:
        """The expected information at one point, in coordinates that move the values by this Jacobian."""
        a, b, of_mean, _, _ = self._sensitivities(values)
        by_cell = self._to_parameters @ jacobian
        cross, of_mean = a.T @ b, of_mean @ by_cell
        of_cov = by_cell.T @ ((a.T @ a) * (b.T @ b) + cross * cross.T) @ by_cell
        return self._sample.size * (of_cov + of_mean.T @ of_mean)

    def _sensitivities(self, values: Array) -> tuple[Array, Array, Array, Array, Array]:
        """A cell moves the whitened covariance matrix by a bᵀ + b aᵀ, and the mean by a multiple of a.

        Returns a, b and that multiple with a column for each free cell, the whitening matrix and the mean.
        """
        implied = self.moments(values)
        whitening = np.linalg.inv(np.linalg.cholesky(submatrix(implied.cov, self._observed)))
        total, cov = (whitening @ matrix[..., self._observed, :] for matrix in (implied.total, implied.cov))
        a = total[..., self._targets]
        b = np.where(self._is_path, cov[..., self._sources], total[..., self._sources]) * self._cov_weight
        multiple = np.where(self._is_path, implied.mean[..., None, self._sources], self._is_intercept)
        return a, b, a * multiple, whitening, implied.mean[..., self._observed]

    def _observed_moments(self, values: Array) -> tuple[Array, Array]:
        implied = self.moments(values)
        return implied.mean[..., self._observed], submatrix(implied.cov, self._observed)
