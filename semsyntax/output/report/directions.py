"""What a summary says of factors whose scale or direction may surprise."""

from collections.abc import Iterator

import numpy as np

from semsyntax.errors import listing
from semsyntax.plan.directions import CLEAR
from semsyntax.plan.scaling.scales import ends
from semsyntax.plan.signs import met_backwards
from semsyntax.posterior.estimates import Posterior


def direction_notices(posterior: Posterior) -> Iterator[str]:
    plan = posterior.plan
    for scale in plan.design.scales:
        marker = scale.anchor[0]
        direction = posterior.marker_directions.get(ends(marker)[1])
        if direction is None or (direction > 0).mean() >= CLEAR:
            continue
        strengths = {
            cell.row.rhs: abs(float(np.median(draws)))
            for cell, draws in zip(posterior.cells, posterior.quantities(standardized=True), strict=False)
            if cell.row.op == "=~" and cell.slot is not None and ends(cell.row)[1] == ends(marker)[1]
        }
        yield (
            f"The marker '{marker.term}' sets no scale, since its standardized loading may be zero. The "
            f"unstandardized values of {marker.lhs} mean little, but the standardized ones hold. "
            f"A better marker is {max(strengths, key=strengths.__getitem__)}."
        )
    if backwards := met_backwards(plan, posterior.stated)[0]:
        terms = listing([f"'{plan.parameters[k].cell.row.term}'" for k in backwards])
        yield (
            f"The data contradict the constraint or prior on {terms} while the factors face as most of their "
            "indicators do. It holds only because a factor is turned around: see the signs of the loadings."
        )
