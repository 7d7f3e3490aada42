"""The error of a quadrature grid, and how many nodes make it small enough."""

from dataclasses import replace

import numpy as np

from semsyntax.families.ordinal.methods import integration_of, method_for
from semsyntax.numeric.likelihood import Likelihood
from semsyntax.plan.parts import Plan
from semsyntax.support.arrays import Array

# An error of this mean size in the log density moves no posterior probability by much over half as much.
GRID_TOLERANCE = 0.02
_FEWEST_NODES = {1: 21, 2: 21, 3: 18}  # by the number of factors
_MOST_NODES = 300  # for one factor
_MOST_POINTS = 100_000  # in the whole grid


def coarsest_nodes(plan: Plan) -> tuple[int, ...]:
    """Return each factor's number of nodes in the first grid to try; none if no block uses quadrature."""
    factor_counts = [
        len(integration_of(block).factors) for block in plan.blocks if method_for(plan, block) == "quadrature"
    ]
    if not factor_counts or plan.prior_only:
        return ()
    dimensions = max(factor_counts)
    return (_FEWEST_NODES[dimensions],) * dimensions


def grid_error(plan: Plan, values: Array) -> tuple[float, Array]:
    """Measure the quadrature error of the log-likelihood at some draws, by doubling each factor's nodes.

    Return the total, and each factor's error, shape (factors,).
    """

    def log_density(nodes: Array) -> Array:
        return Likelihood.of(replace(plan, nodes=tuple(nodes.tolist()))).log_density(values)

    coarse = log_density(np.array(plan.nodes))
    changes = np.array([log_density(plan.nodes + doubled) - coarse for doubled in np.diag(plan.nodes)])
    return float(_mean_size(changes.sum(axis=0))), _mean_size(changes)


def refined(plan: Plan, values: Array, tolerance: float = GRID_TOLERANCE) -> tuple[Plan | None, float]:
    """Return the plan with enough nodes for these draws, or None if that is too many, and the error left."""
    while True:
        error, by_factor = grid_error(plan, values)
        if error <= tolerance:
            return plan, error
        nodes = np.array(plan.nodes)
        is_too_coarse = by_factor >= min(by_factor.max(), tolerance)
        # A third more nodes where the error is far too large, and otherwise a seventh.
        added = np.ceil(nodes / np.where(by_factor > 4 * tolerance, 3, 7)).astype(int)
        nodes = np.where(is_too_coarse, nodes + added, nodes)
        if nodes.max() > _MOST_NODES or nodes.prod() > _MOST_POINTS or np.isnan(error):
            return None, error
        plan = replace(plan, nodes=tuple(nodes.tolist()))


def _mean_size(errors: Array) -> Array:
    """Return the mean distance from the median along the last axis: a constant error moves no posterior."""
    return np.nanmean(np.abs(errors - np.nanmedian(errors, axis=-1, keepdims=True)), axis=-1)
