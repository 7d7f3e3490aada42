"""Builds a plan from the equations, the data and the choice of priors."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import zip_longest

from semsyntax.data.sample import Sample
from semsyntax.frontend.algebra.formula import Formula, Leaf, leaves
from semsyntax.frontend.analysis.equations import BlockEquations, Equations
from semsyntax.frontend.priors.choice import PriorChoice
from semsyntax.frontend.priors.prior import Prior
from semsyntax.frontend.priors.units import Units, variable_units
from semsyntax.frontend.table.rows import Row
from semsyntax.plan.centring import Centring, carried_origins, centred_intercepts
from semsyntax.plan.covariances import covariance_sets, with_joint_priors
from semsyntax.plan.family import PlanFamily
from semsyntax.plan.parts import Block, Cell, Derived, Parameter, Plan, Region, cell_formula
from semsyntax.plan.region import find_region
from semsyntax.plan.scaling.design import Anchor, PriorDesign, design_priors, fixed_values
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
    """Fix the anchors in a design, and make a plan of what is left."""
    equations = _with_anchors_fixed(design, anchors)
    units = variable_units([block.rows for block in equations.blocks], samples) if samples else []
    anchor_keys = fixed_values(anchors)
    keys = [key for key in design.members if key not in anchor_keys]  # a key for each parameter
    leads = [design.members[key][0] for key in keys]
    means = [continuous_means(block, sample) for block, sample in zip_longest(equations.blocks, samples)]
    values = Values(equations, leads, [design.priors[key][0] for key in keys], means)

    joint = JointPriorWriter(design, anchors, values)
    priors = [joint.ordinary_priors.get(key, design.priors[key][0]) for key in keys]
    region, priors = _region(equations, values, leads, priors)

    blocks = []
    for block, sample, block_units in zip_longest(equations.blocks, samples, units):
        label = labels[block.reported[0].group - 1] if len(labels) > 1 else ""
        blocks.append(_block(block, label, values.slots, sample, block_units))
    cells = {(cell.row.name, cell.row.key): cell for block in blocks for cell in block.cells + block.reported}
    parameters = [
        Parameter(
            cells=tuple(cells[row.name, row.key] for row in design.members[key]),
            prior=prior,
            source=design.priors[key][1],
            value=value,
            multiplier=joint.multipliers.get(key, 1.0),
        )
        for key, prior, value in zip(keys, priors, values.of_parameters, strict=True)
    ]

    constrained = _constrained_parameters(equations, values, region)
    # An intercept that anything else is computed from must be sampled as it is.
    not_to_centre = constrained | _inputs_of_other_values(parameters, values.derived)
    blocks = _with_shifts_and_covariance_sets(blocks, parameters, region, not_to_centre)
    of_family = family.reparameterizations(blocks, parameters, constrained)
    every_set = [covariances for block in blocks for covariances in block.covariance_sets]
    return Plan(
        family=family,
        region=replace(region, reparameterizations=(*region.reparameterizations, *of_family)),
        parameters=with_joint_priors(parameters, every_set),
        derived=values.derived,
        constrained=constrained,
        blocks=tuple(blocks),
        joint_prior=joint.joint_prior,
        design=design,
        anchors=tuple(anchors),
    )


def _with_anchors_fixed(design: PriorDesign, anchors: Sequence[Anchor]) -> Equations:
    """Return the design's equations with the anchors fixed, and with no inequalities if a scale has none."""
    fixed = fixed_values(anchors)
    fixed_rows = {row.name: ("", value) for key, value in fixed.items() for row in design.members[key]}
    equations = with_values(design.equations, fixed_rows)
    if len(anchors) < len(design.scales):
        return replace(equations, inequalities=())
    return equations


def _region(
    equations: Equations, values: Values, leads: Sequence[Row], priors: Sequence[Prior]
) -> tuple[Region, list[Prior]]:
    """Return the region that the inequalities and the order of thresholds allow, and the truncated priors."""
    inequalities = [
        replace(inequality, formula=values.of_stated(inequality.formula))
        for inequality in equations.inequalities
    ]
    inequalities += values.ordered_thresholds()
    correlations = {k for k, lead in enumerate(leads) if lead.kind == "covariance"}
    return find_region(inequalities, priors, correlations)


def _constrained_parameters(equations: Equations, values: Values, region: Region) -> frozenset[int]:
    """Return the parameters in an equality, or in an inequality that does more than truncate a prior."""
    formulas = [values.of_stated(formula) for formula in equations.solved.values()]
    formulas += [inequality.formula for inequality in region.inequalities + region.rejection_constraints]
    return _parameters_in(formulas)


def _inputs_of_other_values(parameters: Sequence[Parameter], derived: Sequence[Derived]) -> frozenset[int]:
    """Return the slots that a derived value, or a value other than a plain stated quantity, is made of."""
    formulas = [derived_value.value for derived_value in derived]
    formulas += [parameter.value for k, parameter in enumerate(parameters) if parameter.value != Leaf(k)]
    return _parameters_in(formulas)


def _with_shifts_and_covariance_sets(
    blocks: Sequence[Block], parameters: Sequence[Parameter], region: Region, not_to_centre: frozenset[int]
) -> list[Block]:
    """Finish the blocks in order, since each may carry origins from the one on the level below."""
    with_dependent_bounds = {change.parameter for change in region.reparameterizations}
    finished: dict[BlockKey, Block] = {}
    for block in blocks:
        below = finished.get(block.key.below)
        block = replace(
            block,
            centred=centred_intercepts(block, parameters, not_to_centre),
            carried=carried_origins(block, below, below.shifts) if below else {},
            covariance_sets=covariance_sets(block, parameters, with_dependent_bounds),
        )
        shifts = Centring(block, partial(cell_formula, parameters), block.carried).shifts()
        finished[block.key] = replace(block, shifts=shifts)
    return list(finished.values())


def _block(
    equations: BlockEquations,
    label: str,
    slots: Mapping[str, int],
    sample: Sample | None,
    units: Units | None,
) -> Block:
    """Return a block with its cells and data, but as yet no shifts or covariance sets."""
    structure = equations.structure
    position = {name: index for index, name in enumerate(structure.variables)}
    if sample and sample.names != structure.observed:
        sample = sample.select(structure.observed)
    # A row that is both reported and used by the likelihood gets one cell.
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
    """Place a row among the variables. A fixed covariate's moment takes its value from the sample."""
    target, source = position[row.target], position[row.source or row.target]
    if row.op == "~~":
        target, source = max(target, source), min(target, source)
    value = math.nan if row.value is None else float(row.value)
    if row.is_filled_later and sample:  # covariates come first among both the variables and the columns
        value = float(sample.mean[target] if row.op == "~1" else sample.cov[target, source])
    return Cell(row, target, source, slot, value)


def _parameters_in(formulas: Iterable[Formula]) -> frozenset[int]:
    return frozenset(leaf.key for formula in formulas for leaf in leaves(formula))
