"""Averages and spreads of draws that stay meaningful where a weak marker gives ratios heavy tails."""

from collections.abc import Callable

import numpy as np

from semsyntax.plan.directions import marker_directions
from semsyntax.plan.parts import Plan
from semsyntax.plan.scaling.rescaling import at_anchors, exponent_tables, standardize
from semsyntax.support.arrays import Array

_NORMAL_IQR = 1.349  # the interquartile range of a standard normal distribution
# The ratio of the SD to the robust SD above which tails are heavy. A chi-square with 1 df has 1.6.
_HEAVY = 2.0


def standardized_average(
    plan: Plan, stated: Array, values: Array, average: Callable[[Array], Array]
) -> Array:
    """Average draws of the stated quantities with the factors standardized, and rescale the result.

    So the result describes the same model under any marker. Variances are averaged, not their roots.
    `stated` and `values` hold the same draws, one in each row, and `average` works along those rows.
    """
    design = plan.design
    directions = marker_directions(plan, values)
    if not design.scales:
        return average(stated)
    is_turned = [
        np.broadcast_to(directions.get(scale.factors[0], 1.0), len(stated)) < 0 for scale in design.scales
    ]
    # A quantity changes its sign if an odd number of the factors that it depends on are turned around.
    _, sign_exponents = exponent_tables(design)
    signs = 1 - 2 * (np.transpose(is_turned) @ sign_exponents.T % 2)
    standardized = standardize(plan, stated, values) * signs
    is_sd = np.array([design.priors[key][0].quantity == "sd" for key in design.members])
    mean = average(np.where(is_sd, np.square(standardized), standardized))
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
    ordered = np.sort(draws.ravel()[:: max(draws.size // 400, 1)])
    lower_quartile, median, upper_quartile = (ordered[quarter * len(ordered) // 4] for quarter in (1, 2, 3))
    spread = (upper_quartile - lower_quartile) / _NORMAL_IQR
    return bool(draws.std() > _HEAVY * spread > 1e-9 * abs(median))


def typical(draws: Array) -> float:
    """Return the mean of one quantity's draws, or their median where the tails make the mean meaningless."""
    return float(np.median(draws) if has_heavy_tails(draws) else draws.mean())
