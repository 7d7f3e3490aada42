"""Refuses a model whose data cannot determine its parameters, before any sampling."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from semsyntax.data.sample import dependent_columns
from semsyntax.errors import SemError, listing
from semsyntax.frontend.priors.prior import POWERS
from semsyntax.frontend.table.rows import PATH_KINDS
from semsyntax.numeric.density import Density
from semsyntax.numeric.likelihood import total_information
from semsyntax.plan.family import IdentifiedMoments
from semsyntax.plan.parts import Block, Plan
from semsyntax.support.arrays import Array

_FAILURES_TO_REFUSE = 3  # the number of points that must fail before the search for a good one ends
_MAX_TRIES = 8  # more than that, since a point may be impossible and so say nothing
_STEP = 1e-5  # for finite differences, in units of each stated quantity


def check_identified(density: Density) -> None:
    """Raise a `SemError` unless the data can determine the parameters.

    A model is locally identified where its information matrix has full rank (Rothenberg, 1971). That rank is
    the same almost everywhere, so a few arbitrary points decide. Parameters with priors that the user chose
    are taken as known: the priors may be what identifies them.
    """
    plan = density.plan
    tested = [k for k, parameter in enumerate(plan.parameters) if parameter.source in {"default", "blavaan"}]
    steps = _STEP * np.diag(density.stated_units)[tested]
    rng = np.random.default_rng(0)
    blocks = tuple(_with_small_covariate_means(block, rng) for block in plan.blocks)
    groups = plan.family.identified_moments(replace(plan, blocks=blocks))
    problems = []
    for attempt in range(_MAX_TRIES):
        with np.errstate(all="ignore"):
            stated = _arbitrary_point(density, rng, strength=0.7**attempt)
            values, above, below = map(density.coordinates.values, (stated, stated + steps, stated - steps))
        if not np.isfinite(np.vstack([values, above, below])).all():
            continue
        covariances = _implied_covariances(groups, values)
        if _any_is_indefinite(plan, covariances):
            continue  # large fixed covariances make this point impossible, so it says nothing
        problem = _singularity(plan, covariances)
        if not problem:
            by_group = [(group.slots, group.information(values)) for group in groups]
            problem = _lack_of_identification(plan, tested, total_information(by_group, (above - below).T))
        if not problem:
            return
        problems.append(problem)
        if len(problems) == _FAILURES_TO_REFUSE:
            break
    if problems:
        raise SemError(problems[-1])


def _implied_covariances(groups: Sequence[IdentifiedMoments], values: Array) -> list[Array]:
    """Return the implied covariance matrix of each block's observed variables."""
    try:
        return [covariance for group in groups for covariance in group.covariances(values)]
    except np.linalg.LinAlgError:
        raise SemError("The fixed paths of a feedback loop make I − B singular.") from None


def _any_is_indefinite(plan: Plan, covariances: Sequence[Array]) -> bool:
    """Say whether any block's implied covariance matrix has an eigenvalue that is clearly negative."""
    return any(
        np.linalg.eigvalsh(covariance / np.outer(block.data.sd, block.data.sd))[0] < -1e-8
        for block, covariance in zip(plan.blocks, covariances, strict=True)
    )


def _singularity(plan: Plan, covariances: Sequence[Array]) -> str:
    """Describe the variables that make an implied covariance matrix singular, or return nothing."""
    names = [
        f"'{block.structure.observed[column]}'"
        for block, covariance in zip(plan.blocks, covariances, strict=True)
        for column in dependent_columns(covariance)
    ]
    if not names:
        return ""
    return (
        f"The model leaves too little residual variance for {listing(list(dict.fromkeys(names)))}: "
        "their implied covariance matrix is singular. Free a variance that is fixed at 0."
    )


def _lack_of_identification(plan: Plan, tested: Sequence[int], information: Array) -> str:
    """Describe the `tested` parameters that make their information matrix singular, or return nothing."""
    undetermined = [plan.parameters[tested[column]] for column in dependent_columns(information)]
    if not undetermined:
        return ""
    terms = [f"'{parameter.cell.row.term}'" for parameter in undetermined]
    return (
        f"The model is not identified: the data cannot determine {listing(terms, 12)}. "
        "Fix one of them, tie some together, or give them informative priors."
    )


def _with_small_covariate_means(block: Block, rng: np.random.Generator) -> Block:
    """Return the block with its covariates' means moved near zero, since distant ones would blur the rank."""
    cells = tuple(
        replace(cell, value=rng.uniform(0.5, 1) * block.units[cell.target])
        if cell.row.is_filled_later and cell.row.op == "~1"
        else cell
        for cell in block.cells
    )
    return replace(block, cells=cells)


def _arbitrary_point(density: Density, rng: np.random.Generator, strength: float) -> Array:
    """Draw stated quantities within their bounds, with paths and correlations weak enough to be possible.

    Those shrink further in proportion to `strength`.
    """
    plan, coordinates = density.plan, density.coordinates
    in_units = rng.uniform(0.5, 1, len(plan.parameters))
    for k, parameter in enumerate(plan.parameters):
        block = plan.block_of(parameter.cell)
        target = parameter.cell.target
        if parameter.kind in PATH_KINDS:
            in_units[k] *= strength / max(len(block.into[target]), 1)
        elif parameter.kind == "covariance":
            member_sets = (covariances.members for covariances in block.covariance_sets)
            in_units[k] *= strength / next((len(members) for members in member_sets if target in members), 4)
        elif parameter.kind == "variance":
            in_units[k] **= 1 / POWERS[parameter.prior.quantity]
    point = in_units * density.stated_units
    stated, _ = coordinates.uncentred(coordinates.inside(point, units=point))
    return stated
