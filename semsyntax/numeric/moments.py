"""The means and covariances that parameter values imply, for all variables of a block at once.

With v = intercepts + paths v + e and Cov e = residual, the total effects are (I - paths)⁻¹.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from semsyntax.plan.parts import Block, Cell
from semsyntax.support.arrays import Array, Indices

_CHUNK_ELEMENTS = 200_000  # small enough to stay in the processor's cache
_MANY_MATRICES = 30  # from which `inverse_root` substitutes in all of them at once


@dataclass(frozen=True)
class Moments:
    """What values imply for a block's v variables, observed and latent, with the values' leading axes."""

    residual: Array  # the covariance matrix of the residuals, shape (..., v, v)
    total: Array  # the total effects (I - paths)⁻¹, of each column on each row, shape (..., v, v)
    mean: Array  # shape (..., v)
    cov: Array  # shape (..., v, v)


class MomentMap:
    """The function from values, of shape (..., plan.size), to the moments that they imply for one block."""

    def __init__(self, block: Block) -> None:
        self._size = len(block.names)
        # The indicators come last, and predict nothing.
        self._predictor_count = self._size - len(block.structure.indicators)
        self._paths = _CellMatrix(block.paths, self._size)
        self._residual = _CellMatrix(block.covariances, self._size)
        self._intercepts = _CellMatrix(block.intercepts.values(), self._size)

    def residual(self, values: Array) -> Array:
        """Return the covariance matrix of the residuals, shape (..., variables, variables)."""
        return self._residual.fill(values, symmetric=True)

    def total(self, values: Array) -> Array:
        """Return the total effects (I - paths)⁻¹, shape (..., variables, variables)."""
        count = self._predictor_count
        effects = self._paths.fill(values)[..., :count]
        among_predictors = effects[..., :count, :]
        if among_predictors.any():
            effects = effects @ np.linalg.inv(np.eye(count) - among_predictors)
        total = np.broadcast_to(np.eye(self._size), (*values.shape[:-1], self._size, self._size)).copy()
        total[..., :count] += effects
        return total

    def __call__(self, values: Array) -> Moments:
        residual = self.residual(values)
        total = self.total(values)
        return Moments(residual, total, self._mean(values, total), total @ residual @ total.mT.copy())

    def mean(self, values: Array) -> Array:
        """Return the implied means, shape (..., variables)."""
        return self._mean(values, self.total(values))

    def _mean(self, values: Array, total: Array) -> Array:
        return (total @ diagonal(self._intercepts.fill(values))[..., None])[..., 0]

    def chunks(self, draws: int, per_draw: int = 0) -> list[Indices]:
        """Split the draws into runs whose moments, or `per_draw` numbers a draw, take little memory."""
        step = max(1, _CHUNK_ELEMENTS // max(per_draw, self._size**2))
        return np.split(np.arange(draws), range(step, draws, step))

    def map_draws(self, values: Array, function: Callable[[Array], Array], per_draw: int = 0) -> Array:
        """Apply a function to one run of draws at a time, and join the results.

        The function takes and returns a row for each draw. `values` may have any leading axes, which the
        result keeps.
        """
        draws = values.reshape(-1, values.shape[-1])
        result = None
        for rows in self.chunks(len(draws), per_draw):
            of_run = function(draws[rows])
            if result is None:
                result = np.empty((len(draws), *of_run.shape[1:]))
            result[rows] = of_run
        assert result is not None
        return result.reshape((*values.shape[:-1], *result.shape[1:]))


class _CellMatrix:
    """A square matrix of cells, each of which is fixed or takes the value in its slot."""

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
        """Return the matrix at these values, shape (..., size, size); mirrored if `symmetric`."""
        fixed = self._fixed + np.tril(self._fixed, -1).T if symmetric else self._fixed
        matrix = np.broadcast_to(fixed, (*values.shape[:-1], *fixed.shape)).copy()
        matrix[..., self._rows, self._columns] = values[..., self._slots]
        if symmetric:
            matrix[..., self._columns, self._rows] = values[..., self._slots]
        return matrix


def diagonal(matrices: Array) -> Array:
    """Return a view of each matrix's diagonal, shape (..., size)."""
    return np.diagonal(matrices, axis1=-2, axis2=-1)


def submatrix(matrices: Array, indices: list[int] | Indices) -> Array:
    """Return these rows and the same columns of each matrix."""
    positions = np.asarray(indices, dtype=int)
    return matrices.take(positions, -2).take(positions, -1)


def inverse_root(covariances: Array) -> Array:
    """Return the whitening matrix L⁻¹ of each covariance matrix L Lᵀ, with L its Cholesky factor."""
    root = np.linalg.cholesky(covariances)
    if root.size < _MANY_MATRICES * root.shape[-1] ** 2:
        return np.linalg.inv(root)
    # NumPy has no triangular solve, so this substitutes forwards in all the matrices at once.
    inverse = np.zeros_like(root)
    scale = 1 / diagonal(root)
    root *= -scale[..., None]
    for i in range(root.shape[-1]):
        inverse[..., i, i] = scale[..., i]
        np.matmul(root[..., i : i + 1, :i], inverse[..., :i, :i], out=inverse[..., i : i + 1, :i])
    return inverse


def correlations(covariances: Array) -> Array:
    """Return the correlation matrix of each covariance matrix."""
    sd = np.sqrt(diagonal(covariances))
    return covariances / (sd[..., :, None] * sd[..., None, :])


def log_det_correlation(covariances: Array) -> Array:
    """Return the log determinant of each matrix's correlation matrix; NaN unless it is positive definite."""
    with np.errstate(all="ignore"):
        matrices = correlations(covariances)
        eigenvalues = np.linalg.eigvalsh(np.where(np.isfinite(matrices), matrices, 0))
        return np.log(np.where(eigenvalues > 1e-14, eigenvalues, np.nan)).sum(axis=-1)


def implied_sd(block: Block, values: Array, given_covariates: bool = False) -> Array:
    """Return each variable's standard deviation, in total or given the covariates, shape (..., variables)."""
    moments = MomentMap(block)
    covariates = [block.observed[column] for column in block.exogenous] if given_covariates else []

    def variances(draws: Array) -> Array:
        cov = moments(draws).cov
        if not covariates:
            return diagonal(cov)
        with_covariates = cov[:, covariates]
        slopes = np.linalg.solve(submatrix(cov, covariates), with_covariates)
        return diagonal(cov) - (slopes * with_covariates).sum(axis=1)

    with np.errstate(invalid="ignore"):
        return np.sqrt(moments.map_draws(values, variances))
