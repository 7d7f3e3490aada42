"""Chooses every parameter's prior, once for all the ways in which the factors can be scaled."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from semsyntax.data.sample import Sample
from semsyntax.errors import SemError
from semsyntax.frontend.algebra.formula import Formula, leaves
from semsyntax.frontend.analysis.equations import Equations
from semsyntax.frontend.priors.choice import PriorChoice
from semsyntax.frontend.priors.defaults import Scales, default_prior
from semsyntax.frontend.priors.prior import Prior
from semsyntax.frontend.priors.units import variable_units
from semsyntax.frontend.table.rows import KINDS, Row
from semsyntax.plan.family import PlanFamily
from semsyntax.plan.scaling.prior import Members, ScalePriors, Sphere
from semsyntax.plan.scaling.scales import Scale, ends, exponents, find_scales, with_values
from semsyntax.plan.scaling.tracing import Steps, Tracer
from semsyntax.support.blocks import BlockKey

MAX_PARAMETERS = 5_000

# Where tied rows differ in class, the one with the narrowest range leads.
_LEAD_ORDER = ("variance", "covariance", "loading", "weight", "regression", "intercept", "threshold")


class Anchor(NamedTuple):
    """The parameter that is fixed to set a scale, and its value on lavaan's scale."""

    key: str
    value: float


@dataclass(frozen=True, eq=False)
class PriorDesign:
    """The model with each scale's anchor freed, and its priors. Fixing one anchor a scale gives a plan."""

    equations: Equations
    members: Members  # of every parameter, in order of class
    priors: Mapping[str, tuple[Prior, str]]  # by key: the prior and its source
    scales: tuple[Scale, ...]
    spheres: tuple[Sphere, ...]  # one for each scale
    multipliers: Mapping[str, Formula]  # by key: the prior is on the value times this
    steps: Mapping[str, Formula]  # what those formulas name

    @property
    def anchors(self) -> tuple[Anchor, ...]:
        """The anchors that the user wrote."""
        return tuple(Anchor(scale.anchor[0].name, scale.anchor[0].value or 0.0) for scale in self.scales)

    @cached_property
    def standardized(self) -> set[str]:
        """The keys whose priors are on standardized values."""
        return {*self.multipliers, *(key for sphere in self.spheres for key in sphere.keys)}

    @cached_property
    def movable(self) -> list[bool]:
        """By scale: whether another anchor leaves every prior and constraint as it is."""
        formulas = [*self.equations.solved.values(), *(own.formula for own in self.equations.inequalities)]
        constrained = {
            *self.equations.solved,
            *(leaf.key for formula in formulas for leaf in leaves(formula)),
        }

        def is_held(row: Row) -> bool:
            if row.key in constrained:
                return True
            if row.kind == "covariance" and row.key in self.priors:
                return not self.priors[row.key][0].symmetric
            return row.key not in self.standardized

        held = defaultdict(list)  # by variable
        for block in self.equations.blocks:
            for row in block.rows:
                if row.key and is_held(row):
                    for end in ends(row):
                        held[end].append(row)
        with_composites = {  # the moments of a predicted one are written with the anchors' values
            number
            for number, block in enumerate(self.equations.blocks, 1)
            if set(block.roles.composites) - set(block.roles.exogenous_factors)
        }
        movable = [
            not scale.in_residual_units
            and not any(
                factor[0] in with_composites
                or any(any(exponents(row, scale.factors)) or row.kind == "covariance" for row in held[factor])
                for factor in scale.factors
            )
            for scale in self.scales
        ]
        for _ in self.scales:  # a factor that stays needs its marker to stay
            markers = {
                ends(own.anchor[0])[0] for own, moves in zip(self.scales, movable, strict=True) if not moves
            }
            movable = [
                moves and markers.isdisjoint(own.factors)
                for own, moves in zip(self.scales, movable, strict=True)
            ]
        return movable


def design_priors(
    family: PlanFamily, equations: Equations, samples: Sequence[Sample], choice: PriorChoice
) -> PriorDesign:
    """`samples` has each block's data; it is empty without data."""
    members = _parameter_rows(equations)
    by_default = set() if equations.rules_of_format_1 else _by_default(equations, members, choice)
    scales = [*find_scales(equations, by_default), *family.extra_scales(equations, by_default)]
    if scales:
        freed = {row.name: (scale.anchor[0].name, None) for scale in scales for row in scale.anchor}
        equations = with_values(equations, freed)
        members = _parameter_rows(equations)
        by_default |= {key for key, _ in freed.values()}
    standardized = _standardized(equations, members, by_default, scales)

    written = [block.rows for block in equations.blocks]
    known = samples or [Sample.of_none(block.roles.observed) for block in equations.blocks]
    units = variable_units(written, known, [factor for scale in scales for factor in scale.measured])
    spheres, multipliers, steps = list[Sphere](), dict[str, Formula](), Steps(has_data=bool(samples))
    if standardized:
        tracers = [Tracer(*own, steps) for own in zip(equations.blocks, known, units, strict=True)]
        writer = ScalePriors(scales, {key: members[key] for key in standardized}, tracers, units, steps)
        spheres, following = writer.spheres, _following(equations)
        on_spheres = {key for sphere in spheres for key in sphere.keys}
        for key in (key for key in standardized if key not in on_spheres):
            if (multiplier := writer.multiplier([*members[key], *following[key]])) != 0:
                multipliers[key] = multiplier

    by_block: dict[BlockKey, Scales] = {}
    for block, rows, sample, unit in zip(equations.blocks, written, samples, units, strict=False):
        block_key = BlockKey(rows[0].group, rows[0].level)
        below = by_block.get(block_key.below)
        by_block[block_key] = Scales(rows, sample, unit, block.structure.split, below, multipliers.keys())
    widths = list(by_block.values())
    leads = [rows[0] for rows in members.values()]
    freed_keys = {scale.anchor[0].name for scale in scales}  # no prior of a class is meant for these
    chosen = [
        (default_prior(rows, widths), "default")
        if key in freed_keys
        else choice.choose(rows, equations.blocks[rows[0].block - 1].roles.latent, widths)
        for key, rows in members.items()
    ]
    responses = [item for scale in scales if scale.in_residual_units for item in scale.factors]
    chosen = family.default_priors(
        leads, chosen, [row for rows in written for row in rows], multipliers.keys(), responses
    )
    priors = dict(zip(members, chosen, strict=True))
    for key in (key for sphere in spheres for key in sphere.keys):
        priors[key] = Prior("spherical", (), priors[key][0].quantity), "default"
    return PriorDesign(equations, members, priors, tuple(scales), tuple(spheres), multipliers, steps.formulas)


def _by_default(equations: Equations, members: Members, choice: PriorChoice) -> set[str]:
    return {
        key
        for key, rows in members.items()
        if choice.follows_units(rows, equations.blocks[rows[0].block - 1].roles.latent)
    }


def _standardized(
    equations: Equations, members: Members, by_default: Collection[str], scales: Sequence[Scale]
) -> list[str]:
    """Choose all that has a scale's units, and the loadings of other factors where their SDs mean as much."""
    on_scales = {factor for scale in scales for factor in scale.factors}
    rows = [row for block in equations.blocks for row in block.reported]
    intercepts = {ends(row)[0]: row for row in rows if row.op == "~1"}
    # An equality such as `variance == loading^2` would make a prior depend on its own parameter.
    circular = {
        leaf.key
        for row in rows
        if row.key in equations.solved and row.op != "=~"
        for leaf in leaves(equations.solved[row.key])
    }

    def is_plain_loading(row: Row) -> bool:
        if row.op != "=~" or row.small_sd or row.key in circular:
            return False
        indicator, factor = (intercepts[end] for end in ends(row))
        return factor.is_zero or indicator.value is None  # otherwise the means show the loading

    return [
        key
        for key, own in members.items()
        if key in by_default
        and own[0].kind not in {"covariance", "threshold"}
        and (not on_scales.isdisjoint(ends(own[0])) or all(map(is_plain_loading, own)))
    ]


def _following(equations: Equations) -> dict[str, list[Row]]:
    """By key, the rows that stay near it under approximate invariance."""
    rows = {row.name: row for block in equations.blocks for row in block.reported}
    following = defaultdict(list)
    for row in rows.values():
        if row.near:
            following[rows[row.near].key].append(row)
    return following


def _parameter_rows(equations: Equations) -> dict[str, list[Row]]:
    """By key, the rows of each free parameter, with the parameters in order of class."""
    groups: dict[str, list[Row]] = {}
    rows = {row.name: row for block in equations.blocks for row in block.rows}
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
    return {own[0].key: own for own in sorted(led, key=lambda group: KINDS.index(group[0].kind))}
