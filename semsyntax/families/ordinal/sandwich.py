"""Gives draws under the pairwise likelihood the spread that its estimate really has."""

import numpy as np

from semsyntax.errors import SemError
from semsyntax.families.ordinal.closed_likelihood import ClosedLikelihood
from semsyntax.families.ordinal.subsets import subsets_of
from semsyntax.numeric.density import Density
from semsyntax.support.arrays import Array

_RELATIVE_STEP = 1e-5  # of the central differences


def sandwich(density: Density, free: Array) -> Array:
    """Stretch draws under the pairwise likelihood to the covariance that its estimate has (Shaby 2014).

    That is H⁻¹ J H⁻¹, where H is the log posterior's curvature and J the variability of its gradient.
    `free` and the result have shape (chains, draws, parameters).
    """
    centre = free.mean(axis=(0, 1))
    values, jacobian = _values_and_jacobian(density, centre)
    _, curvature = density.gradient_and_curvature(centre)
    # The prior counts as more data, with as much variability as curvature.
    variability = curvature - density.likelihood.information(values, jacobian)
    for block, likelihood in zip(density.plan.blocks, density.likelihood.groups, strict=True):
        assert isinstance(likelihood, ClosedLikelihood)
        counts = np.concatenate([subset.counts for subset in subsets_of(block)])
        scores = jacobian[likelihood.slots].T @ likelihood.by_row(likelihood.slopes(values))
        if np.linalg.matrix_rank(jacobian[likelihood.slots]) >= counts.sum():
            raise SemError("method='pairwise' needs more cases than parameters, in each group.")
        variability += scores * counts @ scores.T
    root = np.linalg.cholesky(np.linalg.inv(curvature))
    eigenvalues, vectors = np.linalg.eigh(root.T @ variability @ root)
    stretch = root @ (vectors * np.sqrt(np.maximum(eigenvalues, 0))) @ vectors.T @ np.linalg.inv(root)
    return centre + (free - centre) @ stretch.T


def _values_and_jacobian(density: Density, point: Array) -> tuple[Array, Array]:
    """Return the values at a free point, and their derivatives by it, shape (plan.size, parameters)."""

    def values_at(free: Array) -> Array:
        return density.prior(free)[0].values

    steps = _RELATIVE_STEP * density.units
    changes = values_at(point + np.diag(steps)) - values_at(point - np.diag(steps))
    return values_at(point), changes.T / (2 * steps)
