"""Completes a population's parameter values with those that follow from them."""

import numpy as np

from semsyntax.errors import SemError
from semsyntax.frontend.algebra.formula import evaluate
from semsyntax.frontend.priors.prior import POWERS
from semsyntax.plan.coordinates import Coordinates
from semsyntax.plan.parts import Plan
from semsyntax.support.arrays import Array

_PASSES = 10


def completed(plan: Plan, wanted: Array) -> Array:
    """Return all of a plan's values, shape (plan.size,), given those `wanted` for its parameters.

    Both are on lavaan's scale. Derived values are formulas of the stated quantities, so those are solved for.
    """
    if not plan.derived:
        return wanted
    coordinates = Coordinates(plan)
    count = len(wanted)
    stated = wanted.copy()
    variances = plan.of_kind("variance")
    stated[variances] **= [1 / POWERS[plan.parameters[k].prior.quantity] for k in variances]
    with np.errstate(all="ignore"):
        for _ in range(_PASSES):
            values = coordinates.values(stated)
            leaves = np.append(stated, values[count:])
            for k in np.flatnonzero(~np.isclose(values[:count], wanted, rtol=1e-12, atol=0)):
                if k not in variances:
                    stated[k] = leaves[k] = _solve_stated(plan, int(k), wanted[k], leaves)
        values = coordinates.values(stated)
    if not np.isfinite(values).all():
        raise SemError("The model's equalities have no solution at these values.")
    return values


def _solve_stated(plan: Plan, k: int, value: float, leaves: Array) -> Array:
    """Return the stated quantity that gives parameter k this value, with the other leaves held.

    Any value but a variance is linear in its own stated quantity, so two points give the line.
    """
    formula = plan.parameters[k].value
    is_parameter = np.arange(plan.size) == k
    at_zero = evaluate(formula, np.where(is_parameter, 0.0, leaves))
    at_one = evaluate(formula, np.where(is_parameter, 1.0, leaves))
    return np.nan_to_num((value - at_zero) / (at_one - at_zero))
