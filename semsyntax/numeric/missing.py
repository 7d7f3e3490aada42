"""Normal cases with missing values, from the full precision matrix K.

Whatever number stands in for the missing part M of a residual r, taking K_MM⁻¹ (K r)_M from it gives its
conditional mean, and the observed part's density follows from that and from det K_MM.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby

import numpy as np

from semsyntax.data.sample import find_patterns
from semsyntax.numeric.moments import diagonal, inverse_root, submatrix
from semsyntax.support.arrays import Array, Indices, Mask


@dataclass(frozen=True)
class _Batch:
    """The patterns that lack equally many values."""

    missing: Indices  # patterns by variables
    columns: Indices  # those that have these patterns
    owner: Indices  # each one's pattern


@dataclass(frozen=True)
class Completed:
    residuals: Array  # draws by variables by columns, with conditional means for what is missing
    covariances: list[Array]  # of what is missing, by batch: draws by patterns by variables by variables


class Columns:
    """Which values each of some cases or pseudo-cases lacks. `absent` is variables by columns.

    `ones` is each column's value of the intercept: 1 for a case. Its square counts the cases behind it.
    """

    def __init__(self, absent: Mask, ones: Array | None = None) -> None:
        self.absent = absent
        self.ones = np.ones(absent.shape[1]) if ones is None else ones
        self.counts = np.square(self.ones)
        self._batches = []
        for _, run in groupby(find_patterns(absent.T), lambda pattern: len(pattern.missing)):
            own = list(run)
            owner = np.repeat(np.arange(len(own)), [len(pattern.members) for pattern in own])
            columns = np.concatenate([pattern.members for pattern in own])
            self._batches.append(_Batch(np.array([pattern.missing for pattern in own]), columns, owner))
        # How many numbers one draw takes.
        self.work = absent.size + sum(len(b.columns) * b.missing.shape[1] ** 2 for b in self._batches)

    @property
    def is_complete(self) -> bool:
        return not self._batches

    def select(self, variables: Sequence[int]) -> Columns:
        return Columns(self.absent[list(variables)], self.ones)

    def centre(self, cases: Array, mean: Array) -> Array:
        return cases - mean[:, :, None] * self.ones

    def complete(self, residuals: Array, precision: Array) -> Completed:
        """Ignores what `residuals` has where values are missing."""
        if not self._batches:
            return Completed(residuals, [])
        residuals, covariances = np.where(self.absent, 0, residuals), []
        for batch in self._batches:
            part = precision[:, batch.missing[:, :, None], batch.missing[:, None, :]]
            covariance = 1 / part if part.shape[-1] == 1 else np.linalg.inv(part)
            rows, at = batch.missing[batch.owner], np.arange(len(batch.columns))[:, None]
            pull = (precision @ residuals[:, :, batch.columns])[:, rows, at]
            residuals[:, rows, batch.columns[:, None]] = -np.vecdot(
                covariance[:, batch.owner], pull[:, :, None]
            )
            covariances.append(covariance)
        return Completed(residuals, covariances)

    def log_density(self, residuals: Array, cov: Array) -> Array:
        """Draws by columns. For pseudo-cases, only the sum over a pattern has a meaning."""
        whitening = inverse_root(cov)
        completed = self.complete(residuals, whitening.mT @ whitening)
        z = whitening @ completed.residuals
        constant = np.log(diagonal(whitening) / np.sqrt(2 * np.pi)).sum(axis=1, keepdims=True)
        total = constant * self.counts - 0.5 * np.einsum("dvc,dvc->dc", z, z)
        for batch, covariance in zip(self._batches, completed.covariances, strict=True):
            volume = 0.5 * np.linalg.slogdet(2 * np.pi * covariance).logabsdet
            total[:, batch.columns] += volume[:, batch.owner] * self.counts[batch.columns]
        return total

    def uncertainty(self, completed: Completed) -> Array:
        """The sum over cases of the conditional covariance matrix of what each lacks."""
        draws, size, _ = completed.residuals.shape
        total = np.zeros(draws * size**2)
        for batch, covariance in zip(self._batches, completed.covariances, strict=True):
            counts = np.bincount(batch.owner, self.counts[batch.columns])[:, None, None]
            cells = batch.missing[:, :, None] * size + batch.missing[:, None, :]
            at = (np.arange(draws)[:, None] * size**2 + cells.ravel()).ravel()
            total += np.bincount(at, (counts * covariance).ravel(), total.size)
        return total.reshape(draws, size, size)

    def expected_moments(self, residuals: Array, precision: Array) -> tuple[Array, Array]:
        """The residuals' mean and mean square, in expectation over what is missing."""
        completed, size = self.complete(residuals, precision), self.counts.sum()
        scatter = completed.residuals @ completed.residuals.mT
        if self._batches:
            scatter += self.uncertainty(completed)
        return completed.residuals @ self.ones / size, scatter / size

    def added_variance(self, completed: Completed, slopes: Array) -> Array:
        """The variance that missing values add to each element of `slopes @ residuals`."""
        total = np.zeros((*slopes.shape[:2], len(self.ones)))
        for batch, covariance in zip(self._batches, completed.covariances, strict=True):
            own = slopes[:, :, batch.missing].swapaxes(1, 2)
            total[:, :, batch.columns] = np.vecdot(own @ covariance, own).mT[:, :, batch.owner]
        return total


class CaseDensity:
    """The log density of the values that each case has, for many draws at once.

    That of a complete case is linear in its squares and products, so one matrix product gives them all.
    """

    def __init__(self, cases: Array) -> None:
        absent = np.isnan(cases)
        self._lacking = absent.any(axis=1)
        self._incomplete, self._columns = cases[self._lacking].T, Columns(absent[self._lacking].T)
        complete = cases[~self._lacking]
        self._origin = complete[0] if len(complete) else np.zeros(cases.shape[1])
        shifted = np.vstack([np.ones(len(complete)), (complete - self._origin).T])
        self._pairs = first, second = np.tril_indices(len(shifted))
        self._products = shifted[first] * shifted[second] * np.where(first == second, -0.5, -1.0)[:, None]
        self.work = self._columns.work + len(cases) // 8

    def __call__(self, mean: Array, cov: Array) -> Array:
        """Draws by cases."""
        whitening = inverse_root(cov)
        affine = np.concatenate([whitening @ (self._origin - mean)[:, :, None], whitening], axis=2)
        quadratic = affine.mT @ affine
        quadratic[:, 0, 0] -= 2 * np.log(diagonal(whitening) / np.sqrt(2 * np.pi)).sum(axis=1)
        of_complete = quadratic[:, *self._pairs] @ self._products
        if self._columns.is_complete:
            return of_complete
        total = np.empty((len(mean), len(self._lacking)))
        total[:, ~self._lacking] = of_complete
        total[:, self._lacking] = self._columns.log_density(self._columns.centre(self._incomplete, mean), cov)
        return total


class GivenCovariates:
    """The log density of each case, given the covariates that it has. `given` has their columns."""

    def __init__(self, cases: Array, given: list[int]) -> None:
        self._joint, self._covariates, self._given = CaseDensity(cases), CaseDensity(cases[:, given]), given
        self.work = self._joint.work

    def __call__(self, mean: Array, cov: Array) -> Array:
        """Draws by cases."""
        joint, given = self._joint(mean, cov), self._given
        return joint - self._covariates(mean[:, given], submatrix(cov, given)) if given else joint
