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
_MOST_NODES, _MOST_POINTS = 300, 100_000  # of one factor, and of the whole grid


def coarsest_nodes(plan: Plan) -> tuple[int, ...]:
    """Empty if no block uses quadrature."""
    counts = [
        len(integration_of(block).factors) for block in plan.blocks if method_for(plan, block) == "quadrature"
    ]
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
