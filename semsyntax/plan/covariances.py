"""How each block of covarying residuals is sampled, and what its joint prior is."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from semsyntax.frontend.priors.defaults import UNIFORM_CORRELATION
from semsyntax.frontend.priors.prior import CORRELATION, Prior
from semsyntax.plan.parts import Block, Cell, CovarianceSet, Parameter


def covariance_sets(
    block: Block, parameters: Sequence[Parameter], with_dependent_bounds: Collection[int]
) -> tuple[CovarianceSet, ...]:
    """Return a block's sets of covarying residuals, those in Ψ first and then those in Θ.

    `with_dependent_bounds` has the parameters whose bounds depend on other parameters.
    """
    return tuple(
        _covariance_set(block, block.indices(names), parameters, with_dependent_bounds)
        for names in block.structure.psi_blocks + block.structure.theta_blocks
    )


def with_joint_priors(
    parameters: Sequence[Parameter], sets: Sequence[CovarianceSet]
) -> tuple[Parameter, ...]:
    """Restate uniform priors on correlations as the LKJ prior that they amount to, where they do."""
    in_sets = {k for covariances in sets for k in covariances.parameters}
    for k, parameter in enumerate(parameters):
        if parameter.prior.distribution == "lkj" and parameter.prior.arguments != (1,) and k not in in_sets:
            raise parameter.cell.row.error(
                f"An lkj prior does not apply to '{parameter.cell.row.term}'; use beta()."
            )
    restated = list(parameters)
    for covariances in sets:
        uniform = [
            k
            for k in covariances.parameters
            if parameters[k].prior == UNIFORM_CORRELATION and parameters[k].source != "user"
        ]
        if covariances.lkj != 1 or (covariances.is_complete and len(uniform) == len(covariances.parameters)):
            prior = Prior("lkj", (covariances.lkj,), CORRELATION)
            for k in uniform:
                source = parameters[k].source if covariances.lkj == 1 else "user"
                restated[k] = replace(parameters[k], prior=prior, source=source)
    return tuple(restated)


def _covariance_set(
    block: Block,
    members: Sequence[int],
    parameters: Sequence[Parameter],
    with_dependent_bounds: Collection[int],
) -> CovarianceSet:
    """Collect the covariances among some variables, and decide how they are sampled."""
    member_set = set(members)
    cells = [cell for cell in block.covariances if cell.target in member_set and cell.source != cell.target]
    cells.sort(key=lambda cell: (cell.target, cell.source))
    correlations = _parameters_led_by(cells, parameters)
    priors = [parameters[k].prior for k in correlations]
    lkj_shapes = {prior.arguments[0] for prior in priors if prior.distribution == "lkj"}
    if len(lkj_shapes) > 1:
        row = cells[-1].row
        raise row.error(f"The covariances joined to '{row.term}' form one block, so they need one lkj prior.")
    all_are_correlations = len(correlations) == len(cells)
    have_full_range = all(
        parameters[k].prior.bounds == (-1, 1) and k not in with_dependent_bounds for k in correlations
    )
    return CovarianceSet(
        tuple(members),
        tuple(cells),
        correlations,
        partial=len(members) > 2 and all_are_correlations and have_full_range,
        can_be_indefinite=len(members) > 2 or not all_are_correlations,
        lkj=lkj_shapes.pop() if lkj_shapes else 1.0,
    )


def _parameters_led_by(cells: Sequence[Cell], parameters: Sequence[Parameter]) -> list[int]:
    """Return the parameters whose leading cell is one of these."""
    return [
        cell.slot
        for cell in cells
        if cell.slot is not None and cell.slot < len(parameters) and parameters[cell.slot].cell is cell
    ]
