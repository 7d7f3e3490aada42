"""The error of a quadrature grid, and the spread of a pairwise posterior."""

from dataclasses import replace

import numpy as np

from semsyntax.arrays import Array
from semsyntax.errors import SemError
from semsyntax.numeric.density import Density
from semsyntax.numeric.likelihood import Likelihood
from semsyntax.numeric.ordinal import OrdinalLikelihood
from semsyntax.plan.parts import Plan

# An error of this mean size in the log density moves no posterior probability by much over half as much.
GRID_TOLERANCE = 0.02
_FEWEST_NODES = {1: 21, 2: 21, 3: 18}  # by the number of factors
_MOST_NODES, _MOST_POINTS = 300, 100_000  # of one factor, and of the whole grid
_STEP = 1e-5


def coarsest_nodes(plan: Plan) -> tuple[int, ...]:
    """Empty if no block uses quadrature."""
    counts = [len(block.ordinal.factors) for block in plan.blocks if plan.method_for(block) == "quadrature"]
    return (_FEWEST_NODES[max(counts)],) * max(counts) if counts and not plan.prior_only else ()


def grid_error(plan: Plan, values: Array) -> tuple[float, Array]:
    """At these draws: in all, and from each factor's grid."""

    def log_density(nodes: Array) -> Array:
        return Likelihood.of(replace(plan, nodes=tuple(nodes.tolist()))).log_density(values)

    coarse = log_density(np.array(plan.nodes))
    changes = np.array([log_density(plan.nodes + doubled) - coarse for doubled in np.diag(plan.nodes)])
    return float(_mean_size(changes.sum(axis=0))), _mean_size(changes)


def refined(plan: Plan, values: Array, tolerance: float = GRID_TOLERANCE) -> tuple[Plan | None, float]:
    """The plan with enough nodes for these draws, or None if that is too many, and the error left."""
    while True:
        (error, by_factor), nodes = grid_error(plan, values), np.array(plan.nodes)
        if error <= tolerance:
            return plan, error
        worst = by_factor >= min(by_factor.max(), tolerance)
        nodes = nodes + worst * np.ceil(nodes / np.where(by_factor > 4 * tolerance, 3, 7)).astype(int)
        if nodes.max() > _MOST_NODES or nodes.prod() > _MOST_POINTS or np.isnan(error):
            return None, error
        plan = replace(plan, nodes=tuple(nodes.tolist()))


def _mean_size(errors: Array) -> Array:
    """Along the last axis. A constant error changes no posterior."""
    return np.nanmean(np.abs(errors - np.nanmedian(errors, axis=-1, keepdims=True)), axis=-1)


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
    for block, own in zip(density.plan.blocks, density.likelihood.blocks, strict=True):
        assert isinstance(own, OrdinalLikelihood)
        counts = np.concatenate([part.counts for part in block.parts])
        scores = jacobian[own.slots].T @ own.by_row(own.slopes(values))
        if np.linalg.matrix_rank(jacobian[own.slots]) >= counts.sum():
            raise SemError("method='pairwise' needs more cases than parameters, in each group.")
        variability += scores * counts @ scores.T
    root = np.linalg.cholesky(np.linalg.inv(curvature))
    eigenvalues, vectors = np.linalg.eigh(root.T @ variability @ root)
    stretch = root @ (vectors * np.sqrt(np.maximum(eigenvalues, 0))) @ vectors.T @ np.linalg.inv(root)
    return centre + (free - centre) @ stretch.T
