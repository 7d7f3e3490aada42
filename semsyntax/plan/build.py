"""The equations, the data and the choice of priors, to a plan."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import zip_longest

from semsyntax.data.sample import Sample
from semsyntax.frontend.algebra.formula import Formula, Leaf, leaves
from semsyntax.frontend.analysis.equations import BlockEquations, Equations
from semsyntax.frontend.priors.choice import PriorChoice
from semsyntax.frontend.priors.units import Units, variable_units
from semsyntax.frontend.table.rows import Row
from semsyntax.plan.centring import Centring, carried_origins, centred_intercepts
from semsyntax.plan.covariances import covariance_sets, with_joint_priors
from semsyntax.plan.family import PlanFamily
from semsyntax.plan.parts import Block, Cell, Parameter, Plan, cell_formula
from semsyntax.plan.region import find_region
from semsyntax.plan.scaling.design import Anchor, PriorDesign, design_priors
from semsyntax.plan.scaling.joint import JointPriorWriter
from semsyntax.plan.scaling.scales import with_values
from semsyntax.plan.thresholds import continuous_means
from semsyntax.plan.values import Values
from semsyntax.support.blocks import BlockKey


def build_plan(
    family: PlanFamily,
    equations: Equations,
    labels: Sequence[str],
    samples: Sequence[Sample],
    choice: PriorChoice,
) -> Plan:
    """Plan a model. `labels` has the names of any groups, and `samples` is empty without data."""
    design = design_priors(family, equations, samples, choice)
    return _assemble(family, design, design.anchors, labels, samples)


def with_anchors(plan: Plan, anchors: Sequence[Anchor]) -> Plan:
    """Plan the same model and priors with other values setting the factors' scales.

    With no anchors nothing sets them. That plan has no constraints, and serves only to draw from the priors.
    """
    labels = list({block.group: block.label for block in plan.blocks}.values())
    samples = [block.sample for block in plan.blocks if block.sample]
    rescaled = _assemble(plan.family, plan.design, anchors, labels, samples)
    return replace(rescaled, prior_only=plan.prior_only, method=plan.method, nodes=plan.nodes)


def _assemble(
    family: PlanFamily,
    design: PriorDesign,
    anchors: Sequence[Anchor],
    labels: Sequence[str],
    samples: Sequence[Sample],
) -> Plan:
    fixed = dict(anchors)
    equations = with_values(
        design.equations, {row.name: ("", fixed[key]) for key in fixed for row in design.members[key]}
    )
    if len(anchors) < len(design.scales):
        equations = replace(equations, inequalities=())
    units = variable_units([block.rows for block in equations.blocks], samples) if samples else []
    keys = [key for key in design.members if key not in fixed]
    groups, chosen = [design.members[key] for key in keys], [design.priors[key] for key in keys]
    leads = [rows[0] for rows in groups]
    means = [continuous_means(*found) for found in zip_longest(equations.blocks, samples)]
    values = Values(equations, leads, [prior for prior, _ in chosen], means)
    joint = JointPriorWriter(design, anchors, values)
    inequalities = [replace(i, formula=values.of_stated(i.formula)) for i in equations.inequalities]
    inequalities += values.ordered_thresholds()
    correlations = {k for k, rows in enumerate(groups) if rows[0].kind == "covariance"}
    region, priors = find_region(
        inequalities, [joint.own_priors.get(key, design.priors[key][0]) for key in keys], correlations
    )

    blocks = [
        _block(own, labels[own.reported[0].group - 1] if len(labels) > 1 else "", values.slots, sample, unit)
        for own, sample, unit in zip_longest(equations.blocks, samples, units)
    ]
    cells = {(cell.row.name, cell.row.key): cell for block in blocks for cell in block.cells + block.reported}
    parameters = [
        Parameter(
            tuple(cells[row.name, row.key] for row in rows),
            prior,
            source,
            value,
            joint.multipliers.get(rows[0].key, 1.0),
        )
        for rows, prior, (_, source), value in zip(groups, priors, chosen, values.of_parameters, strict=True)
    ]
    constrained = _parameters_in(
        [
            *map(values.of_stated, equations.solved.values()),
            *(i.formula for i in region.inequalities + region.rejection_constraints),
        ]
    )
    # An intercept that anything else is computed from must be sampled as it is.
    entangled = constrained | _parameters_in(
        [
            *(d.value for d in values.derived),
            *(p.value for k, p in enumerate(parameters) if p.value != Leaf(k)),
        ]
    )
    with_bounds = {change.parameter for change in region.reparameterizations}
    finished: dict[BlockKey, Block] = {}
    for block in blocks:
        below = finished.get(block.key.below)
        block = replace(
            block,
            centred=centred_intercepts(block, parameters, entangled),
            carried=carried_origins(block, below, below.shifts) if below else {},
            covariance_sets=covariance_sets(block, parameters, with_bounds),
        )
        shifts = Centring(block, partial(cell_formula, parameters), block.carried).shifts()
        finished[block.key] = replace(block, shifts=shifts)
    blocks = list(finished.values())
    of_family = family.reparameterizations(blocks, parameters, constrained)
    region = replace(region, reparameterizations=(*region.reparameterizations, *of_family))
    every_set = [found for block in blocks for found in block.covariance_sets]
    return Plan(
        family,
        with_joint_priors(parameters, every_set),
        values.derived,
        region,
        constrained,
        tuple(blocks),
        joint.joint_prior,
        design,
        tuple(anchors),
    )


def _block(
    equations: BlockEquations,
    label: str,
    slots: Mapping[str, int],
    sample: Sample | None,
    units: Units | None,
) -> Block:
    structure = equations.structure
    position = {name: index for index, name in enumerate(structure.variables)}
    if sample and sample.names != structure.observed:
        sample = sample.select(structure.observed)
    rows = {id(row): row for row in equations.reported + equations.working}
    cells = {identity: _cell(row, position, slots.get(row.key), sample) for identity, row in rows.items()}
    return Block(
        label,
        structure,
        equations.roles,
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
