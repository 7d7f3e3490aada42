"""Normal cases with missing values, from the full precision matrix K.

Whatever number stands in for the missing part M of a residual r, taking K_MM⁻¹ (K r)_M from it gives its
conditional mean, and the observed part's density follows from that and from det K_MM.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby

import numpy as np

from semsyntax.arrays import Array, Indices
from semsyntax.data.sample import Pattern, find_patterns


@dataclass(frozen=True)
class _Batch:
    """The patterns that lack equally many values."""

    missing: Indices  # patterns by variables
    columns: Indices  # the cases that have these patterns
    owner: Indices  # each one's pattern


class Gaps:
    """Residuals come as draws by variables by cases; a pattern's members are positions among the cases."""

    def __init__(self, patterns: Sequence[Pattern]) -> None:
        self._batches = []
        for _, run in groupby(patterns, lambda pattern: len(pattern.missing)):
            own = list(run)
            owner = np.repeat(np.arange(len(own)), [len(pattern.members) for pattern in own])
            columns = np.concatenate([pattern.members for pattern in own])
            self._batches.append(_Batch(np.array([pattern.missing for pattern in own]), columns, owner))
        self.work = sum(len(batch.columns) * batch.missing.shape[1] ** 2 for batch in self._batches)

    @classmethod
    def of_cases(cls, cases: Array) -> "Gaps":
        return cls(find_patterns(cases))

    def complete(self, precision: Array, residuals: Array) -> list[Array]:
        """Puts the conditional means into `residuals`. Returns the conditional covariances, by batch."""
        covariances = []
        for batch in self._batches:
            covariance = np.linalg.inv(precision[:, batch.missing[:, :, None], batch.missing[:, None, :]])
            rows, at = batch.missing[batch.owner], np.arange(len(batch.columns))[:, None]
            pull = (precision @ residuals[:, :, batch.columns])[:, rows, at]
            residuals[:, rows, batch.columns[:, None]] -= np.vecdot(
                covariance[:, batch.owner], pull[:, :, None]
            )
            covariances.append(covariance)
        return covariances

    def log_volumes(self, covariances: Sequence[Array], shape: tuple[int, int]) -> Array:
        """Draws by cases: what integrating out its missing values adds to a completed case's log density."""
        volumes = np.zeros(shape)
        for batch, covariance in zip(self._batches, covariances, strict=True):
            volumes[:, batch.columns] = (
                0.5 * np.linalg.slogdet(2 * np.pi * covariance).logabsdet[:, batch.owner]
            )
        return volumes

    def add_uncertainty(self, scatter: Array, covariances: Sequence[Array], weights: Array) -> None:
        """Adds each case's conditional covariance matrix, with its weight, to a scatter matrix."""
        draws, size = len(scatter), scatter.shape[-1]
        for batch, covariance in zip(self._batches, covariances, strict=True):
            counts = np.bincount(batch.owner, weights[batch.columns])[:, None, None]
            cells = batch.missing[:, :, None] * size + batch.missing[:, None, :]
            at = (np.arange(draws)[:, None] * size**2 + cells.ravel()).ravel()
            scatter += np.bincount(at, (counts * covariance).ravel(), scatter.size).reshape(scatter.shape)


class CaseDensity:
    """The log density of the values that each case has."""

    def __init__(self, cases: Array) -> None:
        self._gaps = Gaps.of_cases(cases)
        self._absent = np.isnan(cases).T
        self._cases = cases.T
        self.work = cases.size + self._gaps.work

    def residuals(self, mean: Array, precision: Array) -> tuple[Array, list[Array]]:
        """Draws by variables by cases, with conditional means where values are missing."""
        residuals = self._cases - mean[:, :, None]
        if self._gaps.work:
            residuals[:, self._absent] = 0
        return residuals, self._gaps.complete(precision, residuals)

    def __call__(self, mean: Array, cov: Array) -> Array:
        """Draws by cases."""
        whitening = np.linalg.inv(np.linalg.cholesky(cov))
        residuals, covariances = self.residuals(mean, whitening.mT @ whitening)
        z = whitening @ residuals
        log_scale = np.log(np.diagonal(whitening, axis1=1, axis2=2) / np.sqrt(2 * np.pi)).sum(axis=1)
        total = log_scale[:, None] - 0.5 * np.einsum("dvc,dvc->dc", z, z)
        return total + self._gaps.log_volumes(covariances, total.shape) if covariances else total
