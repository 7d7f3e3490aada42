"""What a summary says of factors whose scale or direction may surprise."""

from collections.abc import Iterator

import numpy as np

from semsyntax.errors import listing
from semsyntax.plan.directions import CLEAR
from semsyntax.plan.scaling.scales import Variable, ends
from semsyntax.plan.signs import met_backwards
from semsyntax.posterior.estimates import Posterior


def direction_notices(posterior: Posterior) -> Iterator[str]:
    """Yield a notice for each marker whose sign is in doubt, and one for factors that are turned around."""
    plan = posterior.plan
    for scale in plan.design.scales:
        marker = scale.anchor[0]
        _, factor = ends(marker)
        direction = posterior.marker_directions.get(factor)
        if direction is None or (direction > 0).mean() >= CLEAR:
            continue
        yield (
            f"The marker '{marker.term}' sets no scale, since its standardized loading may be zero. The "
            f"unstandardized values of {marker.lhs} mean little, but the standardized ones hold. "
            f"A better marker is {_strongest_indicator(posterior, factor)}."
        )
    backwards, _ = met_backwards(plan, posterior.stated)
    if backwards:
        terms = listing([f"'{plan.parameters[k].cell.row.term}'" for k in backwards])
        yield (
            f"The data contradict the constraint or prior on {terms} while the factors face as most of their "
            "indicators do. It holds only because a factor is turned around: see the signs of the loadings."
        )


def _strongest_indicator(posterior: Posterior, factor: Variable) -> str:
    """Name the indicator whose median standardized loading is largest in size, of those not fixed."""
    strengths = {
        cell.row.rhs: abs(float(np.median(draws)))
        for cell, draws in zip(posterior.cells, posterior.quantities(standardized=True), strict=False)
        if cell.row.op == "=~" and cell.slot is not None and ends(cell.row)[1] == factor
    }
    return max(strengths, key=strengths.__getitem__)
