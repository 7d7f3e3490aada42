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
    """Of each level's observed variables, with draws along the first axis."""

    within_mean: Array
    within_cov: Array
    between_mean: Array
    between_cov: Array

    def take(self, draws: Indices | Mask) -> LevelMoments:
        return LevelMoments(*(part[draws] for part in self))

    def is_singular(self, split: Split) -> Mask:
        own = np.delete(np.arange(self.between_mean.shape[1]), split[1])
        return np.isnan(
            log_det_correlation(self.within_cov) + log_det_correlation(submatrix(self.between_cov, own))
        )


def work_of(nesting: Nesting) -> int:
    """About how many numbers one draw takes."""
    (patterns, p), q = nesting.patterns.shape, nesting.profiles.shape[1]
    return len(nesting.pattern) * p + (patterns + len(nesting.cells)) * p**2 + len(nesting.ones) * q**2


class ClusterSolution:
    """With Ω the covariance matrix of all the data, and r their residuals: Ω⁻¹ r, and parts of Ω⁻¹.

    `within` and `between` are variables by the columns of `nesting`, after any axis of draws. They may have
    any finite numbers where values are missing.
    """

    def __init__(
        self, nesting: Nesting, split: Split, within: Array, between: Array, at: LevelMoments
    ) -> None:
        self._nesting, (lower, upper) = nesting, split
        self._lower, types, patterns, sizes = lower, *nesting.cells.T
        self._precision, of_pattern = _padded_inverses(at.within_cov, nesting.patterns)
        self._own_precision, of_profile = _padded_inverses(at.between_cov, nesting.profiles)
        self._profile = nesting.profile_of[nesting.type_of]

        own = between - at.between_mean[:, :, None] * nesting.ones
        self._own_pull = _times(self._own_precision, self._profile, own)
        effects = at.between_mean[:, upper, None] * nesting.ones + at.between_cov[:, upper] @ self._own_pull
        self._carry = (np.eye(own.shape[1]) - self._own_precision @ at.between_cov[:, None])[..., upper]
        effect_cov = (at.between_cov[:, None, upper] @ self._carry)[:, nesting.profile_of]

        residuals = within - at.within_mean[:, :, None] * (nesting.weight * nesting.ones[nesting.owner])
        residuals[:, lower] -= nesting.weight * effects[:, :, nesting.owner]
        self._pull = self._by_pattern(self._precision, residuals)
        by_cell = submatrix(self._precision, lower)[:, patterns] * sizes[:, None, None]
        self._information = sum_by(by_cell, types, len(nesting.profile_of), axis=1)
        mixed = np.eye(len(lower)) + self._information @ effect_cov
        self._unmix = np.linalg.inv(mixed)
        self._effect_cov = effect_cov @ self._unmix  # given the cases too
        self._summed = sum_by(nesting.weight * self._pull[:, lower], nesting.owner, len(nesting.ones))
        self._moves = _times(self._effect_cov, nesting.type_of, self._summed)

        by_type = sum_by(of_pattern[:, patterns] * sizes, types, len(nesting.profile_of))
        by_type += of_profile[:, nesting.profile_of] - 0.5 * np.linalg.slogdet(mixed).logabsdet
        squares = sum_by(_dots(residuals, self._pull), nesting.owner, len(nesting.ones))
        squares += _dots(own, self._own_pull) - _dots(self._summed, self._moves)
        # Draws by level-2 columns. For pooled ones, only the sum has a meaning.
        self.log_density: Array = by_type[:, nesting.type_of] * np.square(nesting.ones) - 0.5 * squares

    @cached_property
    def within_pull(self) -> Array:
        """Ω⁻¹ r, for each level-1 column."""
        moves = self._nesting.weight * self._moves[:, :, self._nesting.owner]
        return self._pull - self._by_pattern(self._precision[..., self._lower], moves)

    @cached_property
    def between_pull(self) -> Array:
        """The same, summed over all that each level-2 variable is part of."""
        left = _times(self._unmix, self._nesting.type_of, self._summed)
        return self._own_pull + _times(self._carry, self._profile, left)

    @cached_property
    def between_information(self) -> Array:
        """About the level-2 means."""
        nesting = self._nesting
        carry = self._carry[:, nesting.profile_of]
        by_type = (
            self._own_precision[:, nesting.profile_of] + carry @ self._unmix @ self._information @ carry.mT
        )
        return np.tensordot(by_type, nesting.clusters_by_type, (1, 0))

    def slopes(self) -> LevelMoments:
        """The derivatives of the log density by the means, and twice those by the covariance matrices."""
        nesting, (types, patterns, sizes) = self._nesting, self._nesting.cells.T
        by_cell = self._effect_cov[:, types] * (sizes * nesting.clusters_by_type[types])[:, None, None]
        reach = self._precision[..., self._lower]
        explained = reach @ sum_by(by_cell, patterns, len(nesting.patterns), axis=1) @ reach.mT
        expected = np.tensordot(self._precision, nesting.cases_by_pattern, (1, 0)) - explained.sum(axis=1)
        return LevelMoments(
            self.within_pull @ (nesting.weight * nesting.ones[nesting.owner]),
            self.within_pull @ self.within_pull.mT - expected,
            self.between_pull @ nesting.ones,
            self.between_pull @ self.between_pull.mT - self.between_information,
        )

    def _by_pattern(self, matrices: Array, columns: Array) -> Array:
        parts = [matrices[:, k] @ columns[:, :, run] for k, run in enumerate(self._nesting.runs)]
        return np.concatenate(parts, axis=2) if len(parts) > 1 else parts[0]


def _padded_inverses(cov: Array, absent: Mask) -> tuple[Array, Array]:
    """For each row of `absent`: the precision of the rest, padded with zeros, and its log constant."""
    both = ~absent[:, :, None] & ~absent[:, None, :]
    whitening = inverse_root(np.where(both, cov[:, None], np.eye(absent.shape[1])))
    constant = np.log(diagonal(whitening)).sum(axis=-1) - 0.5 * np.log(2 * np.pi) * (~absent).sum(axis=1)
    return both * (whitening.mT @ whitening), constant


def _times(matrices: Array, which: Indices, columns: Array) -> Array:
    """Each column times its own matrix."""
    if matrices.shape[1] == 1:
        return matrices[:, 0] @ columns
    return np.einsum("dcab,dbc->dac", matrices[:, which], columns)


def _dots(first: Array, second: Array) -> Array:
    return np.einsum("dvc,dvc->dc", first, second)
