"""The error of a quadrature grid, and the spread of a pairwise posterior."""

from dataclasses import replace

import numpy as np

from semsyntax.arrays import Array
from semsyntax.errors import SemError
from semsyntax.numeric.density import Density
from semsyntax.numeric.likelihood import Likelihood
from semsyntax.numeric.ordinal import OrdinalLikelihood
from semsyntax.plan.parts import Plan

# An error of this SD in the log density moves no posterior mean by more than this many posterior SDs.
GRID_TOLERANCE = 0.05
_NODES = {1: (27, 300), 2: (21, 120), 3: (19, 45)}  # by the number of factors: the fewest and the most
_STEP = 1e-5


def node_limits(plan: Plan) -> tuple[int, int] | None:
    """None if no block uses quadrature."""
    used = [
        len(b.ordinal.factors) for b in plan.blocks if plan.is_ordinal and plan.method_for(b) == "quadrature"
    ]
    return _NODES[max(used)] if used and not plan.prior_only else None


def refined(plan: Plan, values: Array) -> tuple[Plan | None, float]:
    """The plan with enough nodes for these draws, or None if that is too many, and the error left."""
    limits = node_limits(plan)
    assert limits is not None
    while True:
        coarse, fine = (
            Likelihood.of(replace(plan, nodes=n)).log_density(values) for n in (plan.nodes, 2 * plan.nodes)
        )
        error = float(np.nanstd(coarse - fine))
        if error <= GRID_TOLERANCE:
            return plan, error
        plan = replace(plan, nodes=plan.nodes + 2 * (plan.nodes // 10))
        if plan.nodes > limits[1]:
            return None, error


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
