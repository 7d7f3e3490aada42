"""The means and covariances that parameter values imply, for all variables of a block at once.

With v = intercepts + paths v + e and Cov e = residual, the total effects are (I - paths)⁻¹.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from semsyntax.plan.parts import Block, Cell
from semsyntax.support.arrays import Array, Indices

_CHUNK_ELEMENTS = 200_000  # small enough to stay in the processor's cache
_MANY_MATRICES = 30


@dataclass(frozen=True)
class Moments:
    residual: Array
    total: Array
    mean: Array
    cov: Array


class MomentMap:
    """Values, with any leading axes, to the moments that they imply."""

    def __init__(self, block: Block) -> None:
        self._size = len(block.names)
        self._predictors = self._size - len(block.structure.indicators)
        self._paths = _Pattern(block.paths, self._size)
        self._residual = _Pattern(block.covariances, self._size)
        self._intercepts = _Pattern(block.intercepts.values(), self._size)

    def residual(self, values: Array) -> Array:
        return self._residual.fill(values, symmetric=True)

    def total(self, values: Array) -> Array:
        inner = self._predictors
        paths = self._paths.fill(values)[..., :inner]
        total = np.broadcast_to(np.eye(self._size), (*values.shape[:-1], self._size, self._size)).copy()
        among = paths[..., :inner, :]
        total[..., :inner] += paths @ np.linalg.inv(np.eye(inner) - among) if among.any() else paths
        return total

    def __call__(self, values: Array) -> Moments:
        residual, total = self.residual(values), self.total(values)
        return Moments(residual, total, self._mean(values, total), total @ residual @ total.mT.copy())

    def mean(self, values: Array) -> Array:
        return self._mean(values, self.total(values))

    def _mean(self, values: Array, total: Array) -> Array:
        return (total @ diagonal(self._intercepts.fill(values))[..., None])[..., 0]

    def chunks(self, draws: int, per_draw: int = 0) -> list[Indices]:
        """Runs of draws whose moments, or `per_draw` numbers a draw, take little memory."""
        step = max(1, _CHUNK_ELEMENTS // max(per_draw, self._size**2))
        return np.split(np.arange(draws), range(step, draws, step))

    def over(self, values: Array, work: Callable[[Array], Array], per_draw: int = 0) -> Array:
        """Applies `work` to one run of draws at a time. `values` may have any leading axes."""
        draws, result = values.reshape(-1, values.shape[-1]), None
        for rows in self.chunks(len(draws), per_draw):
            part = work(draws[rows])
            result = np.empty((len(draws), *part.shape[1:])) if result is None else result
            result[rows] = part
        assert result is not None
        return result.reshape((*values.shape[:-1], *result.shape[1:]))


class _Pattern:
    def __init__(self, cells: Iterable[Cell], size: int) -> None:
        self._fixed = np.zeros((size, size))
        free = []
        for cell in cells:
            if cell.slot is None:
                self._fixed[cell.target, cell.source] = cell.value
            else:
                free.append((cell.target, cell.source, cell.slot))
        self._rows, self._columns, self._slots = np.array(free, dtype=int).reshape(-1, 3).T

    def fill(self, values: Array, symmetric: bool = False) -> Array:
        fixed = self._fixed + np.tril(self._fixed, -1).T if symmetric else self._fixed
        matrix = np.broadcast_to(fixed, (*values.shape[:-1], *fixed.shape)).copy()
        matrix[..., self._rows, self._columns] = values[..., self._slots]
        if symmetric:
            matrix[..., self._columns, self._rows] = values[..., self._slots]
        return matrix


def diagonal(matrices: Array) -> Array:
    return np.diagonal(matrices, axis1=-2, axis2=-1)


def submatrix(matrices: Array, indices: list[int] | Indices) -> Array:
    at = np.asarray(indices, dtype=int)
    return matrices.take(at, -2).take(at, -1)


def inverse_root(covariances: Array) -> Array:
    """The inverse of each matrix's Cholesky factor, which whitens."""
    root = np.linalg.cholesky(covariances)
    if root.size < _MANY_MATRICES * root.shape[-1] ** 2:
        return np.linalg.inv(root)
    # NumPy has no triangular solve, so this substitutes forwards in all the matrices at once.
    inverse, scale = np.zeros_like(root), 1 / diagonal(root)
    root *= -scale[..., None]
    for i in range(root.shape[-1]):
        inverse[..., i, i] = scale[..., i]
        np.matmul(root[..., i : i + 1, :i], inverse[..., :i, :i], out=inverse[..., i : i + 1, :i])
    return inverse


def correlations(covariances: Array) -> Array:
    sd = np.sqrt(diagonal(covariances))
    return covariances / (sd[..., :, None] * sd[..., None, :])


def log_det_correlation(covariances: Array) -> Array:
    """The log determinant of each matrix's correlation matrix; NaN unless it is positive definite."""
    with np.errstate(all="ignore"):
        found = correlations(covariances)
        eigenvalues = np.linalg.eigvalsh(np.where(np.isfinite(found), found, 0))
        return np.log(np.where(eigenvalues > 1e-14, eigenvalues, np.nan)).sum(axis=-1)


def implied_sd(block: Block, values: Array) -> Array:
    """Each variable's total standard deviation, along the last axis."""
    moments = MomentMap(block)
    with np.errstate(invalid="ignore"):
        return np.sqrt(moments.over(values, lambda draws: diagonal(moments(draws).cov)))
