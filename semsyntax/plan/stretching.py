"""Loadings sampled as their product with their factor's SD.

Under a marker, the data fix that product much better than either part, so the two lie along a hyperbola
whose tail makes Hamiltonian paths diverge. The prior stays on the loading, so the posterior is the same.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache

import numpy as np

from semsyntax.frontend.algebra.formula import (
    Formula,
    Leaf,
    combine,
    divide,
    evaluate,
    leaves,
    multiply,
    power,
)
from semsyntax.frontend.priors.prior import UNBOUNDED
from semsyntax.plan.parts import Plan, Reparameterization
from semsyntax.support.arrays import Array

_STEP = 1e-4


def stretched(plan: Plan, stated: Array, values: Array, covariance: Array) -> Plan:
    """Where the normal approximation at the mode says that the product is the better determined.

    `covariance` is in free coordinates. The mode has the same coordinates in the new plan.
    """
    gaps = []
    for k in plan.of_kind("loading"):
        parameter = plan.parameters[k]
        if parameter.multiplier != 1:
            continue
        is_plain = (
            parameter.prior.bounds == UNBOUNDED
            and parameter.prior.arguments
            and not parameter.cell.row.small_sd
        )
        if k in plan.constrained or not is_plain:
            continue
        variances = [
            plan.formula(plan.block_of(c).variances[c.source]) for c in parameter.cells if c.row.is_path
        ]
        scale = power(combine((1.0, variance) for variance in variances), 0.5)
        used = [leaf.key for leaf in leaves(scale)]
        if not used or any(not _is_logarithmic(plan, j) for j in used):
            continue
        # Below the SD at which the loading would outgrow its prior, the product would make a funnel.
        size = np.hypot(stated[k], 3 * np.sqrt(covariance[k, k])) / parameter.prior.arguments[-1]
        floor = size * float(evaluate(scale, stated))
        scale = power(combine((1.0, variance) for variance in [*variances, float(floor**2)]), 0.5)
        at_mode = float(evaluate(scale, stated))
        gradient = np.array([1.0, *(stated[k] * _elasticity(scale, stated, j) for j in used)])
        if gradient @ covariance[np.ix_([k, *used], [k, *used])] @ gradient < covariance[k, k]:
            ratio = divide(at_mode, scale)
            gaps.append(Reparameterization(k, multiply(Leaf(k), ratio), ratio, UNBOUNDED))
    gaps += _standardizing(plan, plan.prior_leaves(stated, values))
    return (
        replace(
            plan, region=replace(plan.region, reparameterizations=(*plan.region.reparameterizations, *gaps))
        )
        if gaps
        else plan
    )


def _standardizing(plan: Plan, at_mode: list[Array]) -> Iterator[Reparameterization]:
    """Sample each path as its prior has it, unless the size of some factor depends on the path itself."""
    later = [*plan.derived, *plan.joint_prior.steps]

    @cache
    def parameters_in(formula: Formula) -> frozenset[int]:
        count = len(plan.parameters)
        keys = [leaf.key for leaf in leaves(formula)]
        return frozenset(k for k in keys if k < count).union(
            *(parameters_in(later[k - count].value) for k in keys if k >= count)
        )

    shifted = {shift.intercept for block in plan.blocks for shift in block.shifts}
    in_sizes = frozenset[int]().union(*(parameters_in(own.multiplier) for own in plan.parameters))
    for k in plan.of_kind("loading", "regression"):
        multiplier = plan.parameters[k].multiplier
        is_plain = plan.parameters[k].prior.bounds == UNBOUNDED and k not in plan.constrained | in_sizes
        if is_plain and not isinstance(multiplier, float) and shifted.isdisjoint(parameters_in(multiplier)):
            ratio = divide(float(evaluate(multiplier, at_mode)), multiplier)
            yield Reparameterization(k, multiply(Leaf(k), ratio), ratio, UNBOUNDED, standardizes=True)


def _is_logarithmic(plan: Plan, k: int) -> bool:
    return (
        k < len(plan.parameters)
        and k not in plan.constrained
        and plan.parameters[k].prior.bounds == (0, np.inf)
    )


def _elasticity(formula: Formula, stated: Array, k: int) -> float:
    moved = stated.copy()
    moved[k] *= 1 + _STEP
    return float(evaluate(formula, moved) / evaluate(formula, stated) - 1) / _STEP
