"""The equations, the data and the choice of priors, to a plan."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import zip_longest

from semsyntax.algebra.formula import Formula, Leaf, leaves
from semsyntax.analysis.equations import BlockEquations, Equations
from semsyntax.data.sample import Sample
from semsyntax.errors import SemError
from semsyntax.plan.centring import carried_origins, centred_intercepts, find_shifts
from semsyntax.plan.covariances import covariance_sets, with_joint_priors
from semsyntax.plan.parts import Block, Cell, Parameter, Plan
from semsyntax.plan.region import find_region
from semsyntax.plan.responses import loading_gaps
from semsyntax.plan.values import Values
from semsyntax.priors.choice import PriorChoice
from semsyntax.priors.defaults import Scales
from semsyntax.priors.ordinal import with_ordinal_defaults
from semsyntax.priors.units import Units, variable_units
from semsyntax.table.rows import KINDS, Row

MAX_PARAMETERS = 5_000

# Where tied rows differ in class, the one with the narrowest range leads.
_LEAD_ORDER = ("variance", "covariance", "loading", "weight", "regression", "intercept", "threshold")


def build_plan(
    equations: Equations, labels: Sequence[str], samples: Sequence[Sample], choice: PriorChoice
) -> Plan:
    """`labels` has the groups' names, if there are groups. `samples` is empty without data."""
    written = [block.reported for block in equations.blocks]
    units = variable_units(written, samples) if samples else []
    scales: list[Scales] = []
    for found, sample, unit in zip(equations.blocks, samples, units, strict=False):
        below = scales[-1] if found.structure.level > 1 else None
        scales.append(Scales(found.reported, sample, unit, found.structure.split, below))
    groups = _parameter_rows(equations)
    chosen = [
        choice.choose(rows, equations.blocks[rows[0].block - 1].roles.latent, scales) for rows in groups
    ]
    leads = [rows[0] for rows in groups]
    chosen = with_ordinal_defaults(leads, chosen, [row for rows in written for row in rows])
    means = [_continuous_means(*found) for found in zip_longest(equations.blocks, samples)]
    values = Values(equations, leads, [prior for prior, _ in chosen], means)
    inequalities = [replace(i, formula=values.of_stated(i.formula)) for i in equations.inequalities]
    inequalities += values.ordered_thresholds()
    correlations = {k for k, rows in enumerate(groups) if rows[0].kind == "covariance"}
    region, priors = find_region(inequalities, [prior for prior, _ in chosen], correlations)

    blocks = [
        _block(own, labels[own.reported[0].group - 1] if len(labels) > 1 else "", values.slots, sample, unit)
        for own, sample, unit in zip_longest(equations.blocks, samples, units)
    ]
    cells = {cell.row.name: cell for block in blocks for cell in block.reported}
    parameters = [
        Parameter(tuple(cells[row.name] for row in rows), prior, source, value)
        for rows, prior, (_, source), value in zip(groups, priors, chosen, values.of_parameters, strict=True)
    ]
    constrained = _parameters_in(
        [
            *map(values.of_stated, equations.solved.values()),
            *(i.formula for i in region.inequalities + region.walls),
        ]
    )
    # An intercept that anything else is computed from must be sampled as it is.
    entangled = constrained | _parameters_in(
        [
            *(d.value for d in values.derived),
            *(p.value for k, p in enumerate(parameters) if p.value != Leaf(k)),
        ]
    )
    for b, block in enumerate(blocks):
        block = replace(block, centred=centred_intercepts(block, parameters, entangled))
        if block.structure.level > 1:
            block = replace(block, carried=carried_origins(blocks[b - 1], block))
        sets = covariance_sets(block, parameters, {gap.parameter for gap in region.gaps})
        blocks[b] = replace(block, covariance_sets=sets, shifts=find_shifts(block))
    region = replace(region, gaps=(*region.gaps, *loading_gaps(blocks, parameters, constrained)))
    every_set = [found for block in blocks for found in block.covariance_sets]
    return Plan(with_joint_priors(parameters, every_set), values.derived, region, constrained, tuple(blocks))


def _parameter_rows(equations: Equations) -> list[list[Row]]:
    """The rows of each free parameter, with the parameters in order of class."""
    groups: dict[str, list[Row]] = {}
    rows = {row.name: row for block in equations.blocks for row in block.reported}
    for row in rows.values():
        if row.key and row.key not in equations.solved and row.key not in equations.composed:
            groups.setdefault(row.key, []).append(row)
        elif row.prior and row.value is None:
            raise row.error(f"'{row.term}' follows from other parameters, so it takes no prior.")
        # One prior() for all groups may well meet a value that is fixed in some of them.
        elif row.prior and not any(other.key for other in rows.values() if other.place == row.place):
            raise row.error(
                f"'{row.term}' is fixed at {row.value:g}, so it takes no prior. NA* would free it."
            )
        if row.near and row.prior not in {"", rows[row.near].prior}:
            raise row.error(f"Under wiggle, '{row.term}' takes its prior from '{rows[row.near].term}'.")
    if len(groups) > MAX_PARAMETERS:
        raise SemError(f"The model has {len(groups):,} free parameters; the limit is {MAX_PARAMETERS:,}.")
    led = [sorted(group, key=lambda row: _LEAD_ORDER.index(row.kind)) for group in groups.values()]
    return sorted(led, key=lambda group: KINDS.index(group[0].kind))


def _continuous_means(block: BlockEquations, sample: Sample | None) -> dict[str, float]:
    """Rounded, since they reach the code. Without data they are taken as zero."""
    items = block.structure.integration.items if block.structure.integration else block.roles.observed
    means = dict(zip(sample.names, sample.mean.tolist(), strict=True)) if sample else {}
    return {name: float(f"{means.get(name, 0.0):.6g}") for name in block.roles.observed if name not in items}


def _block(
    equations: BlockEquations,
    label: str,
    slots: Mapping[str, int],
    sample: Sample | None,
    units: Units | None,
) -> Block:
    structure = equations.structure
    position = {name: index for index, name in enumerate(structure.variables)}
    sample = sample and sample.select(structure.observed)
    rows = {id(row): row for row in equations.reported + equations.working}
    cells = {identity: _cell(row, position, slots.get(row.key), sample) for identity, row in rows.items()}
    return Block(
        label,
        structure,
        reported=tuple(cells[id(row)] for row in equations.reported),
        cells=tuple(cells[id(row)] for row in equations.working),
        sample=sample,
        units=tuple(units[name] for name in structure.variables) if units else (),
    )


def _cell(row: Row, position: dict[str, int], slot: int | None, sample: Sample | None) -> Cell:
    target, source = position[row.target], position[row.source or row.target]
    if row.op == "~~":
        target, source = max(target, source), min(target, source)
    value = math.nan if row.value is None else float(row.value)
    if row.is_filled_later and sample:  # covariates come first among both the variables and the columns
        value = float(sample.mean[target] if row.op == "~1" else sample.cov[target, source])
    return Cell(row, target, source, slot, value)


def _parameters_in(formulas: Sequence[Formula]) -> frozenset[int]:
    return frozenset(leaf.key for formula in formulas for leaf in leaves(formula))
