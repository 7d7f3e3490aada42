"""Chooses the anchors with which a model is sampled. The draws are then rescaled to the user's own.

A factor's other parameters are ratios to its anchor, so an anchor that may be near zero makes a funnel, and
one that may be on either side of zero cuts the posterior in two.
"""

import numpy as np

from semsyntax.plan.parts import Plan
from semsyntax.plan.scaling.design import Anchor
from semsyntax.plan.scaling.rescaling import exponent_tables, standardize
from semsyntax.plan.scaling.scales import ends
from semsyntax.support.arrays import Array

_FAR_FROM_ZERO = 6.0  # in posterior SDs
_WORTH_A_CHANGE = 1.3  # times as far
_ALWAYS_WORTH_IT = 3.0  # as for a loading that many groups share, against one group's variance


def variance_anchors(plan: Plan) -> tuple[Anchor, ...]:
    """Take for each scale that can move the variance of a factor with the fewest predictors."""
    design, anchors = plan.design, list(plan.anchors)
    for number, (scale, sphere) in enumerate(zip(design.scales, design.spheres, strict=True)):
        rows = [design.members[key][0] for key in sphere.keys]
        variances = [row for row in rows if row.kind == "variance"]
        predicted = {ends(row)[0] for row in rows if row.is_path}
        if design.movable[number] and variances and scale.anchor[0].kind != "variance":
            first = min(
                variances, key=lambda row: (ends(row)[0] in predicted, ends(row)[0] not in scale.measured)
            )
            anchors[number] = Anchor(first.key, 1.0)
    return tuple(anchors)


def clearest_anchors(plan: Plan, stated: Array, values: Array) -> tuple[Anchor, ...]:
    """Replace each anchor by a variance or loading that is much farther from zero in these rough draws."""
    design, anchors = plan.design, list(plan.anchors)
    with np.errstate(all="ignore"):
        low, middle, high = np.nanquantile(standardize(plan, stated, values), [0.16, 0.5, 0.84], axis=0)
        distance = dict(
            zip(design.members, np.nan_to_num(2 * np.abs(middle) / (high - low), nan=np.inf), strict=True)
        )
    sizes = exponent_tables(design)[0]
    for number, anchor in enumerate(anchors):
        if not design.movable[number]:
            continue
        candidates = [
            key
            for (key, rows), exponent in zip(design.members.items(), sizes[:, number], strict=True)
            if (rows[0].kind, exponent) in {("variance", 1), ("loading", -1)} and not rows[0].small_sd
        ]
        best = max(candidates, key=distance.__getitem__, default=anchor.key)
        gain = _WORTH_A_CHANGE if distance[anchor.key] < _FAR_FROM_ZERO else _ALWAYS_WORTH_IT
        if distance[best] / gain > distance[anchor.key]:
            anchors[number] = Anchor(best, 1.0)
    at = [list(design.members).index(anchor.key) for anchor in anchors]
    return tuple(anchors) if abs(np.linalg.det(sizes[at])) > 0.5 else plan.anchors
