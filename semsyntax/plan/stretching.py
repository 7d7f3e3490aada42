"""Samples a loading as its product with its factor's SD, and a path as its standardized value.

Under a marker, the data fix that product much better than either term, so the two lie along a hyperbola
whose tail makes Hamiltonian paths diverge. The prior stays on the loading, so the posterior is the same.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache

import numpy as np

from semsyntax.frontend.algebra.formula import Formula, Leaf, add, divide, evaluate, leaves, multiply, power
from semsyntax.frontend.priors.prior import UNBOUNDED
from semsyntax.plan.parts import Plan, Reparameterization
from semsyntax.support.arrays import Array

_STEP = 1e-4  # the relative step of a finite difference


def stretched(plan: Plan, stated: Array, values: Array, covariance: Array) -> Plan:
    """Return the plan with its paths reparameterized where that helps, or the same object if none is.

    `stated` and `values` are at the mode. `covariance` is that of the normal approximation there, in free
    coordinates, shape (parameters, parameters). The mode has the same coordinates in the new plan.
    """
    changes = []
    for k in plan.of_kind("loading"):
        if _can_stretch(plan, k) and (change := _product_with_sd(plan, k, stated, covariance)):
            changes.append(change)
    changes += _standardized_paths(plan, plan.prior_leaves(stated, values))
    if not changes:
        return plan
    region = replace(plan.region, reparameterizations=(*plan.region.reparameterizations, *changes))
    return replace(plan, region=region)


def _can_stretch(plan: Plan, k: int) -> bool:
    """Say whether a loading is in no constraint, and has an ordinary unbounded prior on its raw value."""
    parameter = plan.parameters[k]
    return (
        parameter.multiplier == 1
        and parameter.prior.bounds == UNBOUNDED
        and bool(parameter.prior.arguments)
        and not parameter.cell.row.small_sd
        and k not in plan.constrained
    )


def _product_with_sd(plan: Plan, k: int, stated: Array, covariance: Array) -> Reparameterization | None:
    """Sample a loading times its factor's SD, if the normal approximation shows that to vary less."""
    loading = plan.parameters[k]
    variances = [
        plan.formula(plan.block_of(cell).variances[cell.source]) for cell in loading.cells if cell.row.is_path
    ]
    sd = power(add(*variances), 0.5)
    sd_parameters = [leaf.key for leaf in leaves(sd)]
    if not sd_parameters or not all(_is_on_log_scale(plan, j) for j in sd_parameters):
        return None
    # Below the SD at which the loading would outgrow its prior, the product would make a funnel.
    share_of_prior_scale = np.hypot(stated[k], 3 * np.sqrt(covariance[k, k])) / loading.prior.arguments[-1]
    floor = share_of_prior_scale * float(evaluate(sd, stated))
    floored_sd = power(add(*variances, float(floor**2)), 0.5)
    sd_at_mode = float(evaluate(floored_sd, stated))

    # The delta method gives the variance of the product, rescaled to equal the loading at the mode.
    involved = [k, *sd_parameters]
    gradient = np.array([1.0, *(stated[k] * _elasticity(floored_sd, stated, j) for j in sd_parameters)])
    if gradient @ covariance[np.ix_(involved, involved)] @ gradient < covariance[k, k]:
        jacobian = divide(sd_at_mode, floored_sd)
        return Reparameterization(k, multiply(Leaf(k), jacobian), jacobian, UNBOUNDED)
    return None


def _standardized_paths(plan: Plan, leaves_at_mode: list[Array]) -> Iterator[Reparameterization]:
    """Sample each path as its prior has it, unless the size of some factor depends on the path itself."""
    count = len(plan.parameters)
    computed = [*plan.derived, *plan.joint_prior.steps]

    @cache
    def parameters_in(formula: Formula) -> frozenset[int]:
        keys = [leaf.key for leaf in leaves(formula)]
        indirect = (parameters_in(computed[key - count].value) for key in keys if key >= count)
        return frozenset(key for key in keys if key < count).union(*indirect)

    shifted = {shift.intercept for block in plan.blocks for shift in block.shifts}
    excluded = plan.constrained.union(*(parameters_in(parameter.multiplier) for parameter in plan.parameters))
    for k in plan.of_kind("loading", "regression"):
        multiplier = plan.parameters[k].multiplier
        is_plain = plan.parameters[k].prior.bounds == UNBOUNDED and k not in excluded
        if is_plain and not isinstance(multiplier, float) and shifted.isdisjoint(parameters_in(multiplier)):
            jacobian = divide(float(evaluate(multiplier, leaves_at_mode)), multiplier)
            yield Reparameterization(k, multiply(Leaf(k), jacobian), jacobian, UNBOUNDED, standardizes=True)


def _is_on_log_scale(plan: Plan, slot: int) -> bool:
    """Say whether a slot holds a parameter whose free coordinate is the logarithm of its stated quantity."""
    return (
        slot < len(plan.parameters)
        and slot not in plan.constrained
        and plan.parameters[slot].prior.bounds == (0, np.inf)
    )


def _elasticity(formula: Formula, stated: Array, k: int) -> float:
    """Return d log(formula) / d log(stated[k]), by a forward difference."""
    moved = stated.copy()
    moved[k] *= 1 + _STEP
    return float(evaluate(formula, moved) / evaluate(formula, stated) - 1) / _STEP
