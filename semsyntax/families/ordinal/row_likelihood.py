"""What the likelihoods of an ordinal block share: the way from distinct rows to cases."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from semsyntax.families.ordinal.subsets import subsets_of
from semsyntax.numeric.missing import GivenCovariates
from semsyntax.numeric.moments import MomentMap, submatrix
from semsyntax.plan.parts import Block
from semsyntax.support.arrays import Array, Indices


class RowLikelihood(ABC):
    """A `GroupLikelihood` that is computed once for each distinct row of each subset of a block's cases.

    The likelihoods of single cases are conditional on the observed columns in `covariates`.
    """

    def __init__(self, block: Block, covariates: Sequence[int]) -> None:
        self.moments = MomentMap(block)
        self.slots = np.array(sorted({cell.slot for cell in block.cells if cell.slot is not None}), dtype=int)
        self._block = block
        self._covariates = list(covariates)
        self._subsets = subsets_of(block)

    @abstractmethod
    def rowwise(self, values: Array) -> Array:
        """Return each distinct row's log-likelihood given the fixed covariates, shape (..., rows)."""

    @abstractmethod
    def log_density(self, values: Array) -> Array:
        """Return the log-likelihood given the fixed covariates, shape (...)."""

    @abstractmethod
    def score(self, values: Array) -> Array:
        """Return the gradient of `log_density`, in the shape of `values`."""

    @abstractmethod
    def information(self, values: Array, exact: bool = False) -> Array:
        """Return the Fisher information at one point, shape (slots, slots)."""

    @cached_property
    def row_of_case(self) -> Indices:
        """The position of each case among the distinct rows of `by_row`, shape (cases,)."""
        sample = self._block.data
        rows = np.empty(len(sample.rows), dtype=int)
        start = 0
        for subset in self._subsets:
            rows[subset.members] = start + subset.row_of_member
            start += len(subset.counts)
        return rows if sample.counts is None else np.repeat(rows, sample.counts)

    def pointwise(self, values: Array) -> Array:
        """Return each case's log-likelihood given its covariates, shape (..., cases)."""
        return self.rowwise(values)[..., self.row_of_case] - self.of_modelled_covariates(values, slice(None))

    def of_modelled_covariates(self, values: Array, cases: slice) -> Array | float:
        """Return the part of these cases' log densities that belongs to covariates with missing values."""
        block = self._block
        fixed = list(range(len(block.structure.covariates)))
        if len(self._covariates) <= len(fixed):
            return 0.0
        columns = sorted(self._covariates)
        density = GivenCovariates(block.data.cases[cases][:, columns], fixed)
        variables = [block.observed[column] for column in columns]

        def log_densities(draws: Array) -> Array:
            implied = self.moments(draws)
            return density(implied.mean[:, variables], submatrix(implied.cov, variables))

        return self.moments.map_draws(values, log_densities, density.numbers_per_draw)
