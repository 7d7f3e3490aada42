"""The normal density of cases within clusters, and the solves that its derivatives and conditionals need.

Given what level 2 observes, a cluster's effects have some covariance matrix C, and its cases give them
precision A. Everything follows from I + A C, which has an inverse even where C or A has none.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from semsyntax.families.multilevel.nesting import Nesting, sum_by
from semsyntax.numeric.moments import diagonal, inverse_root, log_det_correlation, submatrix
from semsyntax.support.arrays import Array, Indices, Mask

type Split = tuple[list[int], list[int]]  # the variables that are on both levels: their positions on each


class LevelMoments(NamedTuple):
    """The moments of the p observed variables of level 1 and the q of level 2."""

    within_mean: Array  # shape (draws, p)
    within_cov: Array  # shape (draws, p, p)
    between_mean: Array  # shape (draws, q)
    between_cov: Array  # shape (draws, q, q)

    @property
    def covariances(self) -> tuple[Array, Array]:
        """The covariance matrices of level 1 and of level 2."""
        return self.within_cov, self.between_cov

    def take(self, draws: Indices | Mask) -> LevelMoments:
        """Return the moments at some of the draws."""
        return LevelMoments(*(moment[draws] for moment in self))

    def is_singular(self, split: Split) -> Mask:
        """Say for each draw whether the data have no density. The cluster effects' matrix may be singular."""
        between_only = np.delete(np.arange(self.between_mean.shape[1]), split[1])
        return np.isnan(
            log_det_correlation(self.within_cov)
            + log_det_correlation(submatrix(self.between_cov, between_only))
        )


def solution_size(nesting: Nesting) -> int:
    """Return about how many numbers a `ClusterSolution` takes for one draw."""
    patterns, p = nesting.patterns.shape
    q = nesting.profiles.shape[1]
    return len(nesting.pattern) * p + (patterns + len(nesting.cells)) * p**2 + len(nesting.ones) * q**2


class ClusterSolution:
    """The data's log density, their precision residuals Ω⁻¹ r, and parts of Ω⁻¹, at several draws.

    Ω is the covariance matrix of all the data, and r has their residuals. `within` and `between` are
    variables by the columns of `nesting`, after any axis of draws. They may have any finite numbers where
    values are missing. Every array that is computed here has the draws on its first axis.
    """

    # Shape (draws, level-2 columns). For pooled columns, only the sum has a meaning.
    log_density: Array

    def __init__(
        self, nesting: Nesting, split: Split, within: Array, between: Array, moments: LevelMoments
    ) -> None:
        self._nesting = nesting
        self._split_within, self._split_between = split
        self._profile_of_column = nesting.profile_of[nesting.type_of]
        self._within_precision, pattern_constants = _padded_inverses(moments.within_cov, nesting.patterns)
        self._between_precision, profile_constants = _padded_inverses(moments.between_cov, nesting.profiles)

        effect_mean, effect_cov, cluster_squares = self._condition_on_level_2(between, moments)
        case_squares = self._compare_cases(within, moments, effect_mean)
        log_determinants, explained_squares = self._integrate_effects(effect_cov)

        types, patterns, sizes = nesting.cells.T
        constants = sum_by(pattern_constants[:, patterns] * sizes, types, len(nesting.profile_of))
        constants += profile_constants[:, nesting.profile_of] - 0.5 * log_determinants
        squares = case_squares + (cluster_squares - explained_squares)
        self.log_density = constants[:, nesting.type_of] * np.square(nesting.ones) - 0.5 * squares

    def _condition_on_level_2(self, between: Array, moments: LevelMoments) -> tuple[Array, Array, Array]:
        """Regress the cluster effects on the values that level 2 observes.

        Return the effects' means by level-2 column, C by type, and each column's sum of squares.
        """
        nesting, split = self._nesting, self._split_between
        mean, cov = moments.between_mean, moments.between_cov
        residuals = between - mean[:, :, None] * nesting.ones
        # The precision residuals of level 2, if there were no cases.
        self._cluster_residuals = _multiply_each(self._between_precision, self._profile_of_column, residuals)
        # By profile, the weights on level 2's variables that leave each effect's residual in that regression.
        identity = np.eye(residuals.shape[1])
        self._residual_weights = (identity - self._between_precision @ cov[:, None])[..., split]
        effect_mean = mean[:, split, None] * nesting.ones + cov[:, split] @ self._cluster_residuals
        effect_cov = (cov[:, None, split] @ self._residual_weights)[:, nesting.profile_of]
        return effect_mean, effect_cov, _column_dots(residuals, self._cluster_residuals)

    def _compare_cases(self, within: Array, moments: LevelMoments, effect_mean: Array) -> Array:
        """Return the cases' sum of squares by level-2 column, as if the effects were at these means."""
        nesting = self._nesting
        residuals = within - moments.within_mean[:, :, None] * (nesting.weight * nesting.ones[nesting.owner])
        residuals[:, self._split_within] -= nesting.weight * effect_mean[:, :, nesting.owner]
        # The precision residuals of level 1, if the effects were known.
        self._case_residuals = self._multiply_by_pattern(self._within_precision, residuals)
        return sum_by(_column_dots(residuals, self._case_residuals), nesting.owner, len(nesting.ones))

    def _integrate_effects(self, effect_cov: Array) -> tuple[Array, Array]:
        """Condition the effects on the cases too, given C by type.

        Return log det(I + A C) by type, and the sum of squares that the effects explain by level-2 column.
        """
        nesting, split = self._nesting, self._split_within
        types, patterns, sizes = nesting.cells.T
        by_cell = submatrix(self._within_precision, split)[:, patterns] * sizes[:, None, None]
        self._effect_information = sum_by(by_cell, types, len(nesting.profile_of), axis=1)  # A
        inflation = np.eye(len(split)) + self._effect_information @ effect_cov
        self._shrinkage = np.linalg.inv(inflation)  # (I + A C)⁻¹
        self._effect_cov = effect_cov @ self._shrinkage  # given the cases too
        # The gradient of the cases' log density by the effects, and how far the cases move their means.
        self._effect_gradient = sum_by(
            nesting.weight * self._case_residuals[:, split], nesting.owner, len(nesting.ones)
        )
        self._effect_change = _multiply_each(self._effect_cov, nesting.type_of, self._effect_gradient)
        explained_squares = _column_dots(self._effect_gradient, self._effect_change)
        return np.linalg.slogdet(inflation).logabsdet, explained_squares

    @cached_property
    def within_precision_residual(self) -> Array:
        """The entries of Ω⁻¹ r that belong to the cases, shape (draws, p, level-1 columns)."""
        change = self._nesting.weight * self._effect_change[:, :, self._nesting.owner]
        precision = self._within_precision[..., self._split_within]
        return self._case_residuals - self._multiply_by_pattern(precision, change)

    @cached_property
    def between_precision_residual(self) -> Array:
        """The sum of Ω⁻¹ r over all that each level-2 variable enters, shape (draws, q, level-2 columns)."""
        of_effects = _multiply_each(self._shrinkage, self._nesting.type_of, self._effect_gradient)
        return self._cluster_residuals + _multiply_each(
            self._residual_weights, self._profile_of_column, of_effects
        )

    @cached_property
    def between_information(self) -> Array:
        """The Fisher information of all clusters about the level-2 means, shape (draws, q, q)."""
        nesting = self._nesting
        weights = self._residual_weights[:, nesting.profile_of]
        from_cases = weights @ self._shrinkage @ self._effect_information @ weights.mT
        by_type = self._between_precision[:, nesting.profile_of] + from_cases
        return np.tensordot(by_type, nesting.clusters_by_type, (1, 0))

    def slopes(self) -> LevelMoments:
        """Return the log density's derivatives by the means, and twice those by the covariance matrices."""
        nesting = self._nesting
        types, patterns, sizes = nesting.cells.T
        by_cell = self._effect_cov[:, types] * (sizes * nesting.clusters_by_type[types])[:, None, None]
        precision = self._within_precision[..., self._split_within]
        explained = precision @ sum_by(by_cell, patterns, len(nesting.patterns), axis=1) @ precision.mT
        # The sum of the cases' diagonal blocks of Ω⁻¹.
        total_precision = np.tensordot(self._within_precision, nesting.cases_by_pattern, (1, 0))
        expected = total_precision - explained.sum(axis=1)
        within, between = self.within_precision_residual, self.between_precision_residual
        return LevelMoments(
            within_mean=within @ (nesting.weight * nesting.ones[nesting.owner]),
            within_cov=within @ within.mT - expected,
            between_mean=between @ nesting.ones,
            between_cov=between @ between.mT - self.between_information,
        )

    def _multiply_by_pattern(self, matrices: Array, columns: Array) -> Array:
        """Multiply each level-1 column by its pattern's matrix."""
        products = [
            matrices[:, pattern] @ columns[:, :, run] for pattern, run in enumerate(self._nesting.runs)
        ]
        return np.concatenate(products, axis=2) if len(products) > 1 else products[0]


def _padded_inverses(cov: Array, absent: Mask) -> tuple[Array, Array]:
    """Return the precision matrix and the log normalizing constant of what each row of `absent` leaves.

    The matrices are padded with zeros, to shape (draws, rows, variables, variables).
    """
    both_present = ~absent[:, :, None] & ~absent[:, None, :]
    whitening = inverse_root(np.where(both_present, cov[:, None], np.eye(absent.shape[1])))
    constant = np.log(diagonal(whitening)).sum(axis=-1) - 0.5 * np.log(2 * np.pi) * (~absent).sum(axis=1)
    return both_present * (whitening.mT @ whitening), constant


def _multiply_each(matrices: Array, matrix_of_column: Indices, columns: Array) -> Array:
    """Multiply each column by its own matrix. The shapes are (draws, matrices, a, b), (draws, b, columns)."""
    if matrices.shape[1] == 1:
        return matrices[:, 0] @ columns
    return np.einsum("dcab,dbc->dac", matrices[:, matrix_of_column], columns)


def _column_dots(first: Array, second: Array) -> Array:
    """Return the dot products of matching columns, shape (draws, columns)."""
    return np.einsum("dvc,dvc->dc", first, second)
