"""How each varying cell of a block moves the moments of its observed variables."""

from typing import NamedTuple

import numpy as np

from semsyntax.numeric.moments import Moments, inverse_root
from semsyntax.plan.parts import Block
from semsyntax.support.arrays import Array, Indices


class MomentDerivatives(NamedTuple):
    """Each cell has a column. It moves the covariance matrix by a bᵀ + b aᵀ, and the mean by `mean`."""

    a: Array
    b: Array
    mean: Array

    def whitened(self, cov: Array) -> tuple[MomentDerivatives, Array]:
        """And the whitening matrix."""
        whitening = inverse_root(cov)
        return MomentDerivatives(*(whitening @ part for part in self)), whitening

    def information(self, cov: Array) -> Array:
        """Among the cells, from one normal case."""
        (a, b, mean), _ = self.whitened(cov)
        cross = a.T @ b
        return (a.T @ a) * (b.T @ b) + cross * cross.T + mean.T @ mean

    def score(self, by_mean: Array, by_cov: Array) -> Array:
        """From a log density's derivative by the mean, and twice that by the covariance matrix."""
        return (self.a * (by_cov @ self.b) + by_mean[..., None] * self.mean).sum(axis=-2)


class Sensitivities:
    def __init__(self, block: Block, size: int) -> None:
        varying = [cell for cell in block.cells if cell.slot is not None]
        self.slots = np.array([cell.slot for cell in varying], dtype=int)
        self.to_values = np.equal.outer(self.slots, np.arange(size)).astype(float)
        self._targets, self._sources = [c.target for c in varying], [c.source for c in varying]
        self._is_path = np.array([cell.row.is_path for cell in varying], dtype=bool)
        self._is_intercept = np.array([cell.row.op == "~1" for cell in varying], dtype=bool)
        self._cov_weight = np.array(
            [{"variance": 0.5, "intercept": 0.0}.get(c.row.kind, 1.0) for c in varying]
        )

    def __call__(self, implied: Moments, variables: Indices | list[int]) -> MomentDerivatives:
        total, cov = (matrix[..., variables, :] for matrix in (implied.total, implied.cov))
        a = total[..., self._targets]
        b = np.where(self._is_path, cov[..., self._sources], total[..., self._sources]) * self._cov_weight
        multiple = np.where(self._is_path, implied.mean[..., None, self._sources], self._is_intercept)
        return MomentDerivatives(a, b, a * multiple)
