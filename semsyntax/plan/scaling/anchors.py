"""Chooses the anchors with which a model is sampled. The draws are then rescaled to the user's own.

A factor's other parameters are ratios to its anchor, so an anchor that may be near zero makes a funnel, and
one that may be on either side of zero cuts the posterior in two.
"""

from collections.abc import Sequence

import numpy as np

from semsyntax.frontend.table.rows import Row
from semsyntax.plan.parts import Plan
from semsyntax.plan.scaling.design import Anchor
from semsyntax.plan.scaling.rescaling import exponent_tables, standardize
from semsyntax.plan.scaling.scales import Scale, ends
from semsyntax.support.arrays import Array

_FAR_FROM_ZERO = 6.0  # in posterior SDs
# How many times as far from zero a candidate must be to replace an anchor that is not far from zero.
_WORTH_A_CHANGE = 1.3
# The same for one that is: as for a loading that many groups share, against one group's variance.
_ALWAYS_WORTH_IT = 3.0


def variance_anchors(plan: Plan) -> tuple[Anchor, ...]:
    """Return the plan's anchors, with a factor's variance in place of the marker in each movable scale."""
    design = plan.design
    anchors = list(plan.anchors)
    for number, (scale, sphere) in enumerate(zip(design.scales, design.spheres, strict=True)):
        if design.movable[number] and scale.anchor[0].kind != "variance":
            variance = _best_variance(scale, [design.members[key][0] for key in sphere.keys])
            if variance:
                anchors[number] = Anchor(variance.key, 1.0)
    return tuple(anchors)


def clearest_anchors(plan: Plan, stated: Array, values: Array) -> tuple[Anchor, ...]:
    """Replace each anchor by a variance or loading that is much farther from zero in these rough draws.

    `stated` has shape (draws, parameters), and `values` (draws, plan.size).
    """
    design = plan.design
    distance = _distances_from_zero(plan, stated, values)
    size_exponents, _ = exponent_tables(design)
    anchors = list(plan.anchors)
    for number, anchor in enumerate(plan.anchors):
        if not design.movable[number]:
            continue
        candidates = [
            key
            for (key, rows), exponent in zip(design.members.items(), size_exponents[:, number], strict=True)
            if (rows[0].kind, exponent) in {("variance", 1), ("loading", -1)} and not rows[0].small_sd
        ]
        best = max(candidates, key=lambda key: distance[key], default=anchor.key)
        needed_gain = _WORTH_A_CHANGE if distance[anchor.key] < _FAR_FROM_ZERO else _ALWAYS_WORTH_IT
        if distance[best] / needed_gain > distance[anchor.key]:
            anchors[number] = Anchor(best, 1.0)
    # The exponents are integers, and the anchors set every scale only if their matrix is nonsingular.
    positions = [list(design.members).index(anchor.key) for anchor in anchors]
    return tuple(anchors) if abs(np.linalg.det(size_exponents[positions])) > 0.5 else plan.anchors


def _best_variance(scale: Scale, rows: Sequence[Row]) -> Row | None:
    """Choose a variance among a sphere's rows: best of a factor with no predictors, then a measured one."""
    predicted = {ends(row)[0] for row in rows if row.is_path}

    def drawbacks(variance: Row) -> tuple[bool, bool]:
        factor, _ = ends(variance)
        return factor in predicted, factor not in scale.measured

    return min((row for row in rows if row.kind == "variance"), key=drawbacks, default=None)


def _distances_from_zero(plan: Plan, stated: Array, values: Array) -> dict[str, float]:
    """Return, by key, about how many posterior SDs its standardized value lies from zero."""
    with np.errstate(all="ignore"):
        low, median, high = np.nanquantile(standardize(plan, stated, values), [0.16, 0.5, 0.84], axis=0)
        distances = np.nan_to_num(2 * np.abs(median) / (high - low), nan=np.inf)
    return dict(zip(plan.design.members, distances, strict=True))
