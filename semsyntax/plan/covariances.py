"""How each block of covarying residuals is sampled, and what its joint prior is."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from semsyntax.frontend.priors.defaults import UNIFORM_CORRELATION
from semsyntax.frontend.priors.prior import CORRELATION, Prior
from semsyntax.plan.parts import Block, Cell, CovarianceSet, Parameter


def covariance_sets(
    block: Block, parameters: Sequence[Parameter], bounded: Collection[int]
) -> tuple[CovarianceSet, ...]:
    """`bounded` has the parameters whose bounds depend on others."""
    found = []
    for names in block.structure.psi_blocks + block.structure.theta_blocks:
        members = block.indices(names)
        inside = set(members)
        cells = [cell for cell in block.covariances if cell.target in inside and cell.source != cell.target]
        cells.sort(key=lambda cell: (cell.target, cell.source))
        own = _own_parameters(cells, parameters)
        shapes = {parameters[k].prior.arguments[0] for k in own if parameters[k].prior.distribution == "lkj"}
        if len(shapes) > 1:
            row = cells[-1].row
            raise row.error(
                f"The covariances joined to '{row.term}' form one block, so they need one lkj prior."
            )
        all_correlations = len(own) == len(cells)
        unbounded = all(parameters[k].prior.bounds == (-1, 1) and k not in bounded for k in own)
        found.append(
            CovarianceSet(
                tuple(members),
                tuple(cells),
                own,
                partial=len(members) > 2 and all_correlations and unbounded,
                can_be_indefinite=len(members) > 2 or not all_correlations,
                lkj=shapes.pop() if shapes else 1.0,
            )
        )
    return tuple(found)


def with_joint_priors(
    parameters: Sequence[Parameter], sets: Sequence[CovarianceSet]
) -> tuple[Parameter, ...]:
    """Restates uniform priors as the lkj prior that they amount to, where they do."""
    result = list(parameters)
    in_sets = {k for found in sets for k in found.parameters}
    for k, parameter in enumerate(parameters):
        if parameter.prior.distribution == "lkj" and parameter.prior.arguments != (1,) and k not in in_sets:
            raise parameter.cell.row.error(
                f"An lkj prior does not apply to '{parameter.cell.row.term}'; use beta()."
            )
    for found in sets:
        own = found.parameters
        flat = [
            k for k in own if parameters[k].prior == UNIFORM_CORRELATION and parameters[k].source != "user"
        ]
        if found.lkj != 1 or (found.is_complete and len(flat) == len(own)):
            for k in flat:
                source = parameters[k].source if found.lkj == 1 else "user"
                result[k] = replace(
                    parameters[k], prior=Prior("lkj", (found.lkj,), CORRELATION), source=source
                )
    return tuple(result)


def _own_parameters(cells: Sequence[Cell], parameters: Sequence[Parameter]) -> list[int]:
    slots = ((cell, cell.slot) for cell in cells if cell.slot is not None and cell.slot < len(parameters))
    return [slot for cell, slot in slots if parameters[slot].cell is cell]
