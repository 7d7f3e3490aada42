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
    """The parameters' values on lavaan's scale, followed by the derived ones."""
    if not plan.derived:
        return wanted
    coordinates, stated, count = Coordinates(plan), wanted.copy(), len(wanted)
    variances = plan.of_kind("variance")
    stated[variances] **= [1 / POWERS[plan.parameters[k].prior.quantity] for k in variances]
    with np.errstate(all="ignore"):
        for _ in range(_PASSES):
            values = coordinates.values(stated)
            leaves = np.append(stated, values[count:])
            # Any other value is linear in its own stated quantity.
            for k in np.flatnonzero(~np.isclose(values[:count], wanted, rtol=1e-12, atol=0)):
                if k not in variances:
                    low, high = (
                        evaluate(plan.parameters[k].value, np.where(np.arange(plan.size) == k, at, leaves))
                        for at in (0.0, 1.0)
                    )
                    stated[k] = leaves[k] = np.nan_to_num((wanted[k] - low) / (high - low))
        values = coordinates.values(stated)
    if not np.isfinite(values).all():
        raise SemError("The model's equalities have no solution at these values.")
    return values
