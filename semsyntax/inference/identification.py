"""Refuses a model whose data cannot determine its parameters, before any sampling."""

from dataclasses import replace

import numpy as np

from semsyntax.data.sample import dependent_columns
from semsyntax.errors import SemError, listing
from semsyntax.frontend.priors.prior import POWERS
from semsyntax.frontend.table.rows import PATH_KINDS
from semsyntax.numeric.density import Density
from semsyntax.numeric.likelihood import total_information
from semsyntax.plan.parts import Block
from semsyntax.support.arrays import Array

_POINTS, _TRIES = 3, 8
_STEP = 1e-5


def check_identified(density: Density) -> None:
    """The information matrix has the same rank almost everywhere, so a few arbitrary points decide.

    Parameters with priors that the user chose are taken as known: the priors may be what identifies them.
    """
    plan = density.plan
    tested = [k for k, parameter in enumerate(plan.parameters) if parameter.source in {"default", "blavaan"}]
    steps = _STEP * np.diag(density.stated_units)[tested]
    rng = np.random.default_rng(0)
    blocks = plan.family.identified_moments(
        replace(plan, blocks=tuple(_near_zero(block, rng) for block in plan.blocks))
    )
    problems = []
    for attempt in range(_TRIES):
        with np.errstate(all="ignore"):
            stated = _arbitrary_point(density, rng, 0.7**attempt)
            values, above, below = map(density.coordinates.values, (stated, stated + steps, stated - steps))
        if not np.isfinite(np.vstack([values, above, below])).all():
            continue
        try:
            covariances = [cov for block in blocks for cov in block.covariances(values)]
        except np.linalg.LinAlgError:
            raise SemError("The fixed paths of a feedback loop make I − B singular.") from None
        by_block = list(zip(plan.blocks, covariances, strict=True))
        if any(np.linalg.eigvalsh(cov / np.outer(b.data.sd, b.data.sd))[0] < -1e-8 for b, cov in by_block):
            continue  # large fixed covariances: this point is impossible, and says nothing
        if exact := [f"'{b.structure.observed[at]}'" for b, cov in by_block for at in dependent_columns(cov)]:
            problems.append(
                f"The model leaves too little residual variance for {listing(list(dict.fromkeys(exact)))}: "
                "their implied covariance matrix is singular. Free a variance that is fixed at 0."
            )
        elif loose := dependent_columns(
            total_information([(b.slots, b.information(values)) for b in blocks], (above - below).T)
        ):
            terms = [f"'{plan.parameters[tested[index]].cell.row.term}'" for index in loose]
            problems.append(
                f"The model is not identified: the data cannot determine {listing(terms, 12)}. "
                "Fix one of them, tie some together, or give them informative priors."
            )
        else:
            return
        if len(problems) == _POINTS:
            break
    if problems:
        raise SemError(problems[-1])


def _near_zero(block: Block, rng: np.random.Generator) -> Block:
    """The block with its covariates' means moved near zero: distant ones would blur the rank."""
    cells = tuple(
        replace(cell, value=rng.uniform(0.5, 1) * block.units[cell.target])
        if cell.row.is_filled_later and cell.row.op == "~1"
        else cell
        for cell in block.cells
    )
    return replace(block, cells=cells)


def _arbitrary_point(density: Density, rng: np.random.Generator, strength: float) -> Array:
    """Stated quantities within their bounds, with paths and correlations weak enough to be possible."""
    plan, coordinates = density.plan, density.coordinates
    shares = rng.uniform(0.5, 1, len(plan.parameters))
    for k, parameter in enumerate(plan.parameters):
        block = plan.block_of(parameter.cell)
        if parameter.kind in PATH_KINDS:
            shares[k] *= strength / max(len(block.into[parameter.cell.target]), 1)
        elif parameter.kind == "covariance":
            sizes = (len(s.members) for s in block.covariance_sets if parameter.cell.target in s.members)
            shares[k] *= strength / next(sizes, 4)
        elif parameter.kind == "variance":
            shares[k] **= 1 / POWERS[parameter.prior.quantity]
    sampled = coordinates.inside(shares * density.stated_units, shares * density.stated_units)
    return coordinates.uncentred(sampled)[0]
