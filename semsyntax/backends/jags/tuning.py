"""How a fit rewrites the overparameterized program so that it mixes faster, with the same posterior."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from semsyntax.backends.request import Request
from semsyntax.frontend.algebra.formula import Formula, Leaf, combine, subtract
from semsyntax.plan.build import with_anchors
from semsyntax.plan.coordinates import Coordinates
from semsyntax.plan.parts import Block, Plan
from semsyntax.plan.scaling.rescaling import convert
from semsyntax.support.arrays import Array

_NONCENTRED_RELIABILITY = 0.5  # the reliability below which noncentred residuals mix faster than centred ones
_WORKING_SPREAD = 5  # in standard errors of a factor's log SD: loose enough to move, and free of units
_STEP = 1e-4  # for finite differences, in posterior SDs


@dataclass(frozen=True)
class Tuning:
    """What the mode shows about how to write a plan. The printed program has none of it."""

    # By block, the variables whose residuals are written as an SD times a standard normal node.
    noncentred: Mapping[Block, Sequence[int]] = field(default_factory=dict)
    # By the parameter that is a factor's intercept, how far it must move to offset a move of some slopes.
    drifts: Mapping[int, Formula] = field(default_factory=dict)
    pools_cases: bool = False  # whether a family may replace cases by fewer that have the same moments


def tune(request: Request) -> tuple[Plan, Tuning]:
    """Return a request's plan with its factors' scales expanded, and how to write it."""
    plan = _expanded(request.plan)
    at_mode = convert(request.stated_at(request.mode), request.plan, plan)
    values = Coordinates(plan).values(at_mode)
    noncentred = {block: _noncentred(plan, block, values) for block in plan.blocks}
    return plan, Tuning(noncentred, _drifts(request, plan, at_mode), pools_cases=True)


def steps_from_mode(request: Request) -> tuple[Array, float]:
    """Return short steps from the mode along each axis of its normal approximation, and their length in SDs.

    The steps are the rows of the result, in free coordinates.
    """
    return request.mode + _STEP * np.linalg.cholesky(request.covariance).T, _STEP


def _expanded(plan: Plan) -> Plan:
    """Free the anchor of every factor that allows it, under a working prior (Ghosh and Dunson 2009).

    Given the factor's values, its loadings are nearly fixed, and the reverse. With its SD free as well, the
    standardized loadings move in one step.
    """
    anchors = list(plan.anchors)
    for number, scale in enumerate(plan.design.scales):
        block_number, name = scale.factors[0]
        block = plan.blocks[block_number - 1]
        if plan.design.movable[number] and name in block.structure.latent:
            anchors[number] = anchors[number]._replace(
                spread=_WORKING_SPREAD / math.sqrt(2 * block.data.size)
            )
    return plan if tuple(anchors) == plan.anchors else with_anchors(plan, anchors)


def _noncentred(plan: Plan, block: Block, values: Array) -> list[int]:
    """List the variables whose residuals the data barely reveal, the least reliable first.

    Given such residuals their SD is nearly fixed, and the reverse, so Gibbs sampling would crawl.
    """
    reliability = plan.family.residual_reliability(plan, block, values)
    candidates = [
        variable
        for variable, cell in block.variances.items()
        if cell.slot is not None and variable not in block.covarying and variable not in block.thresholds
    ]
    unreliable = [variable for variable in candidates if reliability[variable] < _NONCENTRED_RELIABILITY]
    return sorted(unreliable, key=lambda variable: reliability[variable])


def _drifts(request: Request, plan: Plan, at_mode: Array) -> dict[int, Formula]:
    """Return how each factor's intercept moves with the slopes of the equations that have no residual.

    Such a slope, as in a change score, moves the means of all that follows. Every case's factor must then
    move to make up for it, which Gibbs sampling does only by tiny steps. The result is the intercept's
    regression on those slopes at the mode, with all else but the intercepts held.
    """
    cells = [parameter.cell for parameter in plan.parameters]
    slopes = [
        k
        for k in plan.of_kind("regression")
        if plan.block_of(cells[k]).variances[cells[k].target].row.is_zero
    ]
    intercepts = plan.of_kind("intercept")
    of_factors = [k for k in intercepts if cells[k].target in plan.block_of(cells[k]).latent]
    if not slopes or not of_factors:
        return {}
    points, _ = steps_from_mode(request)
    moves = convert(request.stated_at(points), request.plan, plan) - at_mode
    # The freed anchors have not moved, but for rounding error.
    anchors = {anchor.key for anchor in plan.anchors}
    held = [k for k, cell in enumerate(cells) if k not in intercepts and cell.row.key not in anchors]
    sizes = np.linalg.norm(moves[:, held], axis=0)
    regression = np.linalg.lstsq(moves[:, held] / sizes, moves)[0] / sizes[:, None]
    return {
        k: combine(
            (float(regression[held.index(slope), k]), subtract(Leaf(slope), float(at_mode[slope])))
            for slope in slopes
            if slope in held
        )
        for k in of_factors
    }
