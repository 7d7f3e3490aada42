"""How each varying cell of a block moves the moments of its observed variables."""

from typing import NamedTuple

import numpy as np

from semsyntax.numeric.moments import Moments, inverse_root
from semsyntax.plan.parts import Block
from semsyntax.support.arrays import Array, Indices


class MomentDerivatives(NamedTuple):
    """The derivatives of a mean vector and a covariance matrix with respect to each of some cells.

    Each array has shape (..., variables, cells). With the columns of one cell, the derivative of the
    covariance matrix is a bᵀ + b aᵀ, and that of the mean is `mean`.
    """

    a: Array
    b: Array
    mean: Array

    def whitened(self, cov: Array) -> tuple[MomentDerivatives, Array]:
        """Return the derivatives premultiplied by L⁻¹, and L⁻¹, where cov = L Lᵀ."""
        whitening = inverse_root(cov)
        return MomentDerivatives(whitening @ self.a, whitening @ self.b, whitening @ self.mean), whitening

    def information(self, cov: Array) -> Array:
        """Return the Fisher information in one normal case, at one point, shape (cells, cells)."""
        (a, b, mean), _ = self.whitened(cov)
        cross = a.T @ b
        return (a.T @ a) * (b.T @ b) + cross * cross.T + mean.T @ mean

    def score(self, by_mean: Array, by_cov: Array) -> Array:
        """Return a log density's derivative with respect to each cell, shape (..., cells).

        `by_mean` is its derivative by the mean, and `by_cov` is twice that by the covariance matrix.
        """
        return (self.a * (by_cov @ self.b) + by_mean[..., None] * self.mean).sum(axis=-2)


class Sensitivities:
    """Differentiates a block's implied moments with respect to its varying cells, among `size` values."""

    def __init__(self, block: Block, size: int) -> None:
        varying = [cell for cell in block.cells if cell.slot is not None]
        self.slots = np.array([cell.slot for cell in varying], dtype=int)
        # Sums the cells' scores into those of the values, shape (cells, size).
        self.to_values = np.equal.outer(self.slots, np.arange(size)).astype(float)
        self._targets = [cell.target for cell in varying]
        self._sources = [cell.source for cell in varying]
        self._is_path = np.array([cell.row.is_path for cell in varying], dtype=bool)
        self._is_intercept = np.array([cell.row.op == "~1" for cell in varying], dtype=bool)
        # a bᵀ + b aᵀ would count a variance twice, and an intercept moves no covariance.
        weights = {"variance": 0.5, "intercept": 0.0}
        self._cov_weight = np.array([weights.get(cell.row.kind, 1.0) for cell in varying])

    def __call__(self, implied: Moments, variables: Indices | list[int]) -> MomentDerivatives:
        """Return the derivatives of these variables' moments."""
        total = implied.total[..., variables, :]
        cov = implied.cov[..., variables, :]
        a = total[..., self._targets]
        b = np.where(self._is_path, cov[..., self._sources], total[..., self._sources]) * self._cov_weight
        predictor_mean = np.where(self._is_path, implied.mean[..., None, self._sources], self._is_intercept)
        return MomentDerivatives(a, b, a * predictor_mean)
