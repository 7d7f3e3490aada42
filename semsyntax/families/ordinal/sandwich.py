"""Gives draws under the pairwise likelihood the spread that its estimate really has."""

import numpy as np

from semsyntax.errors import SemError
from semsyntax.families.ordinal.likelihood import OrdinalLikelihood
from semsyntax.families.ordinal.subsets import subsets_of
from semsyntax.numeric.density import Density
from semsyntax.support.arrays import Array

_STEP = 1e-5


def sandwich(density: Density, free: Array) -> Array:
    """Draws under the pairwise likelihood, given the covariance that its estimate has (Shaby 2014)."""
    centre = free.mean(axis=(0, 1))
    steps = _STEP * density.units
    values, above, below = (
        density.prior(centre + move)[0].values for move in (0, np.diag(steps), -np.diag(steps))
    )
    jacobian = (above - below).T / (2 * steps)
    _, curvature = density.gradient_and_curvature(centre)
    # The prior counts as more data, with as much variability as curvature.
    variability = curvature - density.likelihood.information(values, jacobian)
    for block, own in zip(density.plan.blocks, density.likelihood.groups, strict=True):
        assert isinstance(own, OrdinalLikelihood)
        counts = np.concatenate([part.counts for part in subsets_of(block)])
        scores = jacobian[own.slots].T @ own.by_row(own.slopes(values))
        if np.linalg.matrix_rank(jacobian[own.slots]) >= counts.sum():
            raise SemError("method='pairwise' needs more cases than parameters, in each group.")
        variability += scores * counts @ scores.T
    root = np.linalg.cholesky(np.linalg.inv(curvature))
    eigenvalues, vectors = np.linalg.eigh(root.T @ variability @ root)
    stretch = root @ (vectors * np.sqrt(np.maximum(eigenvalues, 0))) @ vectors.T @ np.linalg.inv(root)
    return centre + (free - centre) @ stretch.T
