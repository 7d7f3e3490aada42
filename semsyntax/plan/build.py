"""The table, its structure, the data and the choice of priors, to a plan."""

import math
from collections.abc import Sequence
from dataclasses import replace

from semsyntax.analysis.structure import Structure
from semsyntax.data.sample import Sample
from semsyntax.errors import SemError
from semsyntax.plan.centring import find_shifts
from semsyntax.plan.parts import Block, Cell, CovarianceSet, Parameter, Plan
from semsyntax.priors.choice import PriorChoice
from semsyntax.priors.defaults import UNIFORM_CORRELATION, Scales
from semsyntax.priors.prior import CORRELATION, Prior
from semsyntax.priors.units import variable_units
from semsyntax.table.rows import KINDS, ParameterTable, Row

MAX_PARAMETERS = 5_000

# Where tied rows differ in class, the one with the narrowest range leads.
_LEAD_ORDER = ("variance", "covariance", "loading", "regression", "intercept")


def build_plan(
    table: ParameterTable, structure: Structure, sample: Sample | None, choice: PriorChoice
) -> Plan:
    rows = [
        replace(row, free=False, value=0.0) if row.term in structure.dropped_covariances else row
        for row in table.rows
    ]
    groups = _parameter_rows(rows)
    number = {row.name: index for index, group in enumerate(groups) for row in group}
    position = {name: index for index, name in enumerate(structure.variables)}
    sample = sample and sample.select(structure.observed)
    cells = {row.name: _cell(row, position, number.get(row.name), sample) for row in rows}

    units = variable_units(table, sample) if sample else {}
    scales = Scales(table, sample, units) if sample else None
    parameters = [
        Parameter(tuple(cells[row.name] for row in group), *choice.choose(group, structure.latent, scales))
        for group in groups
    ]
    block = Block(
        structure,
        tuple(cells.values()),
        covariance_sets=(),
        shifts=(),
        sample=sample,
        units=tuple(units[name] for name in structure.variables) if units else (),
    )
    sets = [
        _covariance_set(block.indices(names), block.covariances, parameters)
        for names in structure.psi_blocks + structure.theta_blocks
    ]
    for covariances in sets:
        _show_joint_prior(covariances, parameters)
    shifts = find_shifts(block.paths, parameters, block.latent)
    return Plan(tuple(parameters), (replace(block, covariance_sets=tuple(sets), shifts=shifts),))


def _parameter_rows(rows: Sequence[Row]) -> list[list[Row]]:
    """The rows of each free parameter, with the parameters in order of class."""
    groups: dict[int | str, list[Row]] = {}
    for row in rows:
        if row.free:
            groups.setdefault(row.tie or row.name, []).append(row)
        elif row.prior:
            raise row.error(
                f"'{row.term}' is fixed at {row.value:g}, so it takes no prior. NA* would free it."
            )
    if not groups:
        raise SemError("The model has no free parameter.")
    if len(groups) > MAX_PARAMETERS:
        raise SemError(f"The model has {len(groups):,} free parameters; the limit is {MAX_PARAMETERS:,}.")
    led = [sorted(group, key=lambda row: _LEAD_ORDER.index(row.kind)) for group in groups.values()]
    return sorted(led, key=lambda group: KINDS.index(group[0].kind))


def _cell(row: Row, position: dict[str, int], parameter: int | None, sample: Sample | None) -> Cell:
    target, source = position[row.target], position[row.source or row.target]
    if row.op == "~~":
        target, source = max(target, source), min(target, source)
    value = math.nan if row.value is None else row.value
    if row.exo and sample:  # covariates come first among both the variables and the sample's columns
        value = float(sample.mean[target] if row.op == "~1" else sample.cov[target, source])
    return Cell(row, target, source, parameter, value)


def _covariance_set(
    members: list[int], covariances: Sequence[Cell], parameters: list[Parameter]
) -> CovarianceSet:
    inside = set(members)
    cells = [cell for cell in covariances if cell.target in inside and cell.source != cell.target]
    cells.sort(key=lambda cell: (cell.target, cell.source))
    own = _own_parameters(cells, parameters)
    shapes = {parameters[k].prior.arguments[0] for k in own if parameters[k].prior.family == "lkj"}
    if len(shapes) > 1:
        row = cells[-1].row
        raise row.error(f"The covariances joined to '{row.term}' form one block, so they need one lkj prior.")
    all_correlations = len(own) == len(cells)
    unbounded = all(parameters[k].prior.bounds == (-1, 1) for k in own)
    return CovarianceSet(
        tuple(members),
        tuple(cells),
        partial=len(members) > 2 and all_correlations and unbounded,
        can_be_indefinite=len(members) > 2 or not all_correlations,
        lkj=shapes.pop() if shapes else 1.0,
    )


def _own_parameters(cells: Sequence[Cell], parameters: Sequence[Parameter]) -> list[int]:
    """The parameters whose priors are on the correlations in these cells."""
    return [c.parameter for c in cells if c.parameter is not None and parameters[c.parameter].cell is c]


def _show_joint_prior(covariances: CovarianceSet, parameters: list[Parameter]) -> None:
    """Restates uniform priors as the lkj prior that they amount to, where they do."""
    own = _own_parameters(covariances.cells, parameters)
    flat = [k for k in own if parameters[k].prior == UNIFORM_CORRELATION and parameters[k].source != "user"]
    if covariances.lkj != 1 or (covariances.is_complete and len(flat) == len(own)):
        for k in flat:
            source = parameters[k].source if covariances.lkj == 1 else "user"
            parameters[k] = replace(
                parameters[k], prior=Prior("lkj", (covariances.lkj,), CORRELATION), source=source
            )
