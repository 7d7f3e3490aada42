"""Normal cases with missing values, from the full precision matrix K.

Whatever number stands in for the missing part M of a residual r, taking K_MM⁻¹ (K r)_M from it gives its
conditional mean, and the observed part's density follows from that and from det K_MM.

Here a column is a case or a pseudo-case. Residuals have shape (draws, variables, columns), means have shape
(draws, variables), and covariance and precision matrices have shape (draws, variables, variables).
`numbers_per_draw`
attribute says about how many numbers one draw takes, for `MomentMap.chunks`.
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
    """The patterns that lack equally many values, m, so that their matrices can be stacked."""

    missing: Indices  # the variables that each pattern lacks, shape (patterns, m)
    columns: Indices  # the columns that have these patterns
    pattern_of_column: Indices  # for each of those columns, its row in `missing`


@dataclass(frozen=True)
class Completed:
    """Residuals with their missing values filled in, and the uncertainty of those."""

    residuals: Array  # with the conditional mean in place of each missing value
    covariances: list[Array]  # of the missing values given the rest: by batch, shape (draws, patterns, m, m)


class Missingness:
    """Which values each of some cases or pseudo-cases lacks, and the normal calculations that allow for it.

    `absent` has shape (variables, columns). `ones` is each column's value of the intercept, which is 1 for a
    case. Its square counts the cases behind the column.
    """

    def __init__(self, absent: Mask, ones: Array | None = None) -> None:
        self.absent = absent
        self.ones = np.ones(absent.shape[1]) if ones is None else ones
        self.counts = np.square(self.ones)
        self._batches = []
        for _, run in groupby(find_patterns(absent.T), lambda pattern: len(pattern.missing)):
            patterns = list(run)
            missing = np.array([pattern.missing for pattern in patterns])
            columns = np.concatenate([pattern.members for pattern in patterns])
            sizes = [len(pattern.members) for pattern in patterns]
            self._batches.append(_Batch(missing, columns, np.repeat(np.arange(len(patterns)), sizes)))
        self.numbers_per_draw = absent.size + sum(
            len(batch.columns) * batch.missing.shape[1] ** 2 for batch in self._batches
        )

    @property
    def is_complete(self) -> bool:
        """Whether no value is missing."""
        return not self._batches

    def select(self, variables: Sequence[int]) -> Missingness:
        """Return the missingness of these variables alone, in the same columns."""
        return Missingness(self.absent[list(variables)], self.ones)

    def centre(self, cases: Array, mean: Array) -> Array:
        """Return the residuals of the columns `cases` from each draw's mean."""
        return cases - mean[:, :, None] * self.ones

    def complete(self, residuals: Array, precision: Array) -> Completed:
        """Fill in each missing residual with its conditional mean, ignoring what `residuals` has there."""
        if not self._batches:
            return Completed(residuals, [])
        residuals = np.where(self.absent, 0, residuals)
        covariances = []
        for batch in self._batches:
            missing_precision = precision[:, batch.missing[:, :, None], batch.missing[:, None, :]]
            lacks_one = missing_precision.shape[-1] == 1
            covariance = 1 / missing_precision if lacks_one else np.linalg.inv(missing_precision)
            rows = batch.missing[batch.pattern_of_column]
            positions = np.arange(len(batch.columns))[:, None]
            precision_residual = (precision @ residuals[:, :, batch.columns])[:, rows, positions]
            residuals[:, rows, batch.columns[:, None]] = -np.vecdot(
                covariance[:, batch.pattern_of_column], precision_residual[:, :, None]
            )
            covariances.append(covariance)
        return Completed(residuals, covariances)

    def log_density(self, residuals: Array, cov: Array) -> Array:
        """Return the normal log density of the values that each column has, shape (draws, columns).

        For pseudo-cases, only the sum over a pattern has a meaning.
        """
        whitening = inverse_root(cov)
        completed = self.complete(residuals, whitening.mT @ whitening)
        z = whitening @ completed.residuals
        constant = np.log(diagonal(whitening) / np.sqrt(2 * np.pi)).sum(axis=1, keepdims=True)
        total = constant * self.counts - 0.5 * np.einsum("dvc,dvc->dc", z, z)
        for batch, covariance in zip(self._batches, completed.covariances, strict=True):
            log_volume = 0.5 * np.linalg.slogdet(2 * np.pi * covariance).logabsdet
            total[:, batch.columns] += log_volume[:, batch.pattern_of_column] * self.counts[batch.columns]
        return total

    def uncertainty(self, completed: Completed) -> Array:
        """Return the conditional covariance matrix of each case's missing values, summed over the cases."""
        draws, size, _ = completed.residuals.shape
        total = np.zeros(draws * size**2)
        for batch, covariance in zip(self._batches, completed.covariances, strict=True):
            counts = np.bincount(batch.pattern_of_column, self.counts[batch.columns])[:, None, None]
            in_matrix = batch.missing[:, :, None] * size + batch.missing[:, None, :]
            in_total = (np.arange(draws)[:, None] * size**2 + in_matrix.ravel()).ravel()
            total += np.bincount(in_total, (counts * covariance).ravel(), total.size)
        return total.reshape(draws, size, size)

    def expected_moments(self, residuals: Array, precision: Array) -> tuple[Array, Array]:
        """Return the residuals' means and their mean products, in expectation over what is missing.

        This is the E step of the EM algorithm.
        """
        completed = self.complete(residuals, precision)
        case_count = self.counts.sum()
        scatter = completed.residuals @ completed.residuals.mT
        if self._batches:
            scatter += self.uncertainty(completed)
        return completed.residuals @ self.ones / case_count, scatter / case_count

    def added_variance(self, completed: Completed, slopes: Array) -> Array:
        """Return the variance that missing values add to each element of `slopes @ residuals`."""
        total = np.zeros((*slopes.shape[:2], len(self.ones)))
        for batch, covariance in zip(self._batches, completed.covariances, strict=True):
            on_missing = slopes[:, :, batch.missing].swapaxes(1, 2)
            by_pattern = np.vecdot(on_missing @ covariance, on_missing).mT
            total[:, :, batch.columns] = by_pattern[:, :, batch.pattern_of_column]
        return total


class CaseDensity:
    """The normal log density of the values that each case has, for many draws at once.

    `cases` has shape (cases, variables), with NaN where a value is missing. The log density of a complete
    case is linear in its squares and products, so one matrix product gives them all.
    """

    def __init__(self, cases: Array) -> None:
        absent = np.isnan(cases)
        self._is_incomplete = absent.any(axis=1)
        self._incomplete = cases[self._is_incomplete].T
        self._missingness = Missingness(absent[self._is_incomplete].T)
        complete = cases[~self._is_incomplete]
        self._origin = complete[0] if len(complete) else np.zeros(cases.shape[1])
        shifted = np.vstack([np.ones(len(complete)), (complete - self._origin).T])
        self._pairs = np.tril_indices(len(shifted))
        first, second = self._pairs
        self._products = shifted[first] * shifted[second] * np.where(first == second, -0.5, -1.0)[:, None]
        self.numbers_per_draw = self._missingness.numbers_per_draw + len(cases) // 8

    def __call__(self, mean: Array, cov: Array) -> Array:
        """Return the log densities, shape (draws, cases)."""
        whitening = inverse_root(cov)
        affine = np.concatenate([whitening @ (self._origin - mean)[:, :, None], whitening], axis=2)
        quadratic = affine.mT @ affine
        quadratic[:, 0, 0] -= 2 * np.log(diagonal(whitening) / np.sqrt(2 * np.pi)).sum(axis=1)
        of_complete = quadratic[:, *self._pairs] @ self._products
        if self._missingness.is_complete:
            return of_complete
        total = np.empty((len(mean), len(self._is_incomplete)))
        total[:, ~self._is_incomplete] = of_complete
        residuals = self._missingness.centre(self._incomplete, mean)
        total[:, self._is_incomplete] = self._missingness.log_density(residuals, cov)
        return total


class GivenCovariates:
    """The normal log density of each case, given the values that it has in the columns `covariates`."""

    def __init__(self, cases: Array, covariates: list[int]) -> None:
        self._covariates = covariates
        self._joint_density = CaseDensity(cases)
        self._covariate_density = CaseDensity(cases[:, covariates])
        self.numbers_per_draw = self._joint_density.numbers_per_draw

    def __call__(self, mean: Array, cov: Array) -> Array:
        """Return the conditional log densities, shape (draws, cases)."""
        joint = self._joint_density(mean, cov)
        if not self._covariates:
            return joint
        return joint - self._covariate_density(mean[:, self._covariates], submatrix(cov, self._covariates))
