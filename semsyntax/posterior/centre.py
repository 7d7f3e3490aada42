"""Averages and spreads of draws that stay meaningful where a weak marker gives ratios heavy tails."""

from collections.abc import Callable

import numpy as np

from semsyntax.plan.directions import marker_directions
from semsyntax.plan.parts import Plan
from semsyntax.plan.scaling.rescaling import at_anchors, exponent_tables, standardize
from semsyntax.support.arrays import Array

_NORMAL_IQR = 1.349
_HEAVY = 2.0  # an SD over the robust one. A chi-square with one degree of freedom has 1.6


def standardized_average(
    plan: Plan, stated: Array, values: Array, average: Callable[[Array], Array]
) -> Array:
    """Average draws of the stated quantities with the factors standardized, and rescale the result.

    So the result describes the same model under any marker. Variances are averaged, not their roots.
    """
    design, directions = plan.design, marker_directions(plan, values)
    if not design.scales:
        return average(stated)
    is_turned = [
        np.broadcast_to(directions.get(scale.factors[0], 1.0), len(stated)) < 0 for scale in design.scales
    ]
    full = standardize(plan, stated, values) * (
        1 - 2 * (np.transpose(is_turned) @ exponent_tables(design)[1].T % 2)
    )
    is_sd = np.array([design.priors[key][0].quantity == "sd" for key in design.members])
    mean = average(np.where(is_sd, np.square(full), full))
    return at_anchors(plan, np.where(is_sd, np.sqrt(np.abs(mean)), mean))


def robust_sd(draws: Array) -> Array:
    """Return, along the first axis, the SD of a normal distribution with the same quartiles."""
    low, high = np.quantile(draws, [0.25, 0.75], axis=0)
    return (high - low) / _NORMAL_IQR


def has_heavy_tails(draws: Array) -> bool:
    """Say whether a few far draws decide the mean and the SD of one quantity."""
    if draws.size < 2 or not np.isfinite(draws).all():
        return False
    # Some hundreds of draws give the quartiles well enough for this.
    some = np.sort(draws.ravel()[:: max(draws.size // 400, 1)])
    spread = (some[3 * len(some) // 4] - some[len(some) // 4]) / _NORMAL_IQR
    return bool(draws.std() > _HEAVY * spread > 1e-9 * abs(some[len(some) // 2]))


def typical(draws: Array) -> float:
    """Return the mean of one quantity's draws, or their median where the tails make the mean meaningless."""
    return float(np.median(draws) if has_heavy_tails(draws) else draws.mean())
