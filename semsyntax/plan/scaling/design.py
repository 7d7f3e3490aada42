"""Chooses every parameter's prior, once for all the ways in which the factors can be scaled."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from semsyntax.data.sample import Sample
from semsyntax.errors import SemError
from semsyntax.frontend.algebra.formula import Formula, leaves
from semsyntax.frontend.analysis.equations import BlockEquations, Equations
from semsyntax.frontend.priors.choice import PriorChoice
from semsyntax.frontend.priors.defaults import PriorWidths, default_prior
from semsyntax.frontend.priors.prior import Prior
from semsyntax.frontend.priors.units import Units, variable_units
from semsyntax.frontend.table.rows import KINDS, Row
from semsyntax.plan.family import PlanFamily
from semsyntax.plan.scaling.prior import Members, ScalePriors, Sphere
from semsyntax.plan.scaling.scales import Scale, Variable, ends, exponents, find_scales, with_values
from semsyntax.plan.scaling.tracing import Steps, Tracer
from semsyntax.support.blocks import BlockKey

MAX_PARAMETERS = 5_000

# Where tied rows differ in class, the one with the narrowest range leads.
_LEAD_ORDER = ("variance", "covariance", "loading", "weight", "regression", "intercept", "threshold")


class Anchor(NamedTuple):
    """The parameter that sets a scale, and its value on lavaan's scale.

    With a `spread` it is not fixed, but has a working prior around that value: the SD of the logarithm of
    its stated quantity. The data then leave the scale unidentified, which is parameter expansion.
    """

    key: str
    value: float
    spread: float = 0.0


def fixed_values(anchors: Iterable[Anchor]) -> dict[str, float]:
    """Return, by key, the value of each anchor that is fixed."""
    return {anchor.key: anchor.value for anchor in anchors if not anchor.spread}


@dataclass(frozen=True, eq=False)
class PriorDesign:
    """The model with each scale's anchor freed, and its priors. Fixing one anchor a scale gives a plan."""

    equations: Equations
    members: Members  # the rows of every parameter, with the parameters in order of class
    priors: Mapping[str, tuple[Prior, str]]  # by key: the prior and its source
    scales: tuple[Scale, ...]
    spheres: tuple[Sphere, ...]  # one for each scale
    multipliers: Mapping[str, Formula]  # by key: the prior is on the value times this
    steps: Mapping[str, Formula]  # by name, the intermediate results that spheres and multipliers refer to
    base_widths: Mapping[str, float]  # by key, of intercepts and slopes; see `PriorWidths.base_width`

    @property
    def anchors(self) -> tuple[Anchor, ...]:
        """The anchors that the user wrote."""
        return tuple(Anchor(scale.anchor[0].name, scale.anchor[0].value or 0.0) for scale in self.scales)

    def stated_value(self, anchor: Anchor) -> float:
        """Return an anchor's value as a stated quantity, which for a variance is the SD."""
        return anchor.value**0.5 if self.members[anchor.key][0].kind == "variance" else anchor.value

    @cached_property
    def standardized(self) -> set[str]:
        """The keys whose priors are on standardized values."""
        return {*self.multipliers, *(key for sphere in self.spheres for key in sphere.keys)}

    @cached_property
    def movable(self) -> list[bool]:
        """Whether each scale can take another anchor and leave every prior and constraint as it is."""
        held_rows = self._held_rows()
        # The moments of a predicted composite are written with the anchors' values.
        blocks_with_composites = {
            block_number
            for block_number, block in enumerate(self.equations.blocks, 1)
            if set(block.roles.composites) - set(block.roles.exogenous_factors)
        }

        def can_move(scale: Scale) -> bool:
            if scale.in_residual_units or any(block in blocks_with_composites for block, _ in scale.factors):
                return False
            rows = (row for factor in scale.factors for row in held_rows[factor])
            return not any(any(exponents(row, scale.factors)) or row.kind == "covariance" for row in rows)

        movable = [can_move(scale) for scale in self.scales]
        for _ in self.scales:  # a factor that stays needs its marker to stay, which may be a factor too
            by_scale = list(zip(self.scales, movable, strict=True))
            staying_markers = {ends(scale.anchor[0])[0] for scale, moves in by_scale if not moves}
            movable = [moves and staying_markers.isdisjoint(scale.factors) for scale, moves in by_scale]
        return movable

    def _held_rows(self) -> defaultdict[Variable, list[Row]]:
        """Return each variable's rows that have a constraint or a prior which rescaling could change."""
        equations = self.equations
        formulas = [*equations.solved.values(), *(bound.formula for bound in equations.inequalities)]
        constrained = {*equations.solved, *(leaf.key for formula in formulas for leaf in leaves(formula))}

        def is_held(row: Row) -> bool:
            if row.key in constrained:
                return True
            if row.kind == "covariance" and row.key in self.priors:
                return not self.priors[row.key][0].symmetric
            return row.key not in self.standardized

        held_rows = defaultdict(list)
        for block in equations.blocks:
            for row in block.rows:
                if row.key and is_held(row):
                    for variable in ends(row):
                        held_rows[variable].append(row)
        return held_rows


def design_priors(
    family: PlanFamily, equations: Equations, samples: Sequence[Sample], choice: PriorChoice
) -> PriorDesign:
    """Find the scales, free their anchors, and choose a prior for every parameter.

    `samples` has each block's data, and is empty without data.
    """
    members = _parameter_rows(equations)
    by_default = set() if equations.rules_of_format_1 else _with_default_priors(equations, members, choice)
    scales = [*find_scales(equations, by_default), *family.extra_scales(equations, by_default)]
    anchor_keys = {scale.anchor[0].name for scale in scales}
    if scales:
        freed = {row.name: (scale.anchor[0].name, None) for scale in scales for row in scale.anchor}
        equations = with_values(equations, freed)
        members = _parameter_rows(equations)
        by_default |= {key for key, _ in freed.values()}
    standardized = {key: members[key] for key in _keys_to_standardize(equations, members, by_default, scales)}

    block_samples = samples or [Sample.empty(block.roles.observed) for block in equations.blocks]
    measured = [factor for scale in scales for factor in scale.measured]
    units = variable_units([block.rows for block in equations.blocks], block_samples, measured)
    steps = Steps(has_data=bool(samples))
    spheres, multipliers = _spheres_and_multipliers(
        equations, scales, standardized, block_samples, units, steps
    )

    widths = _prior_widths(equations, samples, units, multipliers.keys(), _absorbing(equations, by_default))
    chosen = [
        (default_prior(rows, widths), "default")
        if key in anchor_keys  # the user's prior for a class is not meant for a freed anchor
        else choice.choose(rows, equations.blocks[rows[0].block - 1].roles.latent, widths)
        for key, rows in members.items()
    ]
    leads = [rows[0] for rows in members.values()]
    all_rows = [row for block in equations.blocks for row in block.rows]
    in_residual_units = [item for scale in scales if scale.in_residual_units for item in scale.factors]
    chosen = family.default_priors(leads, chosen, all_rows, multipliers.keys(), in_residual_units)
    priors = dict(zip(members, chosen, strict=True))
    for sphere in spheres:
        for key in sphere.keys:
            priors[key] = Prior("spherical", (), priors[key][0].quantity), "default"
    base_widths = {
        row.key: widths[row.block - 1].base_width(row)
        for row in leads
        if widths and row.kind in {"intercept", "regression"}
    }
    return PriorDesign(
        equations, members, priors, tuple(scales), tuple(spheres), multipliers, steps.formulas, base_widths
    )


def _spheres_and_multipliers(
    equations: Equations,
    scales: Sequence[Scale],
    standardized: Members,
    samples: Sequence[Sample],
    units: Sequence[Units],
    steps: Steps,
) -> tuple[list[Sphere], dict[str, Formula]]:
    """Return each scale's sphere, and by key the multipliers of the standardized parameters on no sphere."""
    if not standardized:
        return [], {}
    tracers = [
        Tracer(block, sample, block_units, steps)
        for block, sample, block_units in zip(equations.blocks, samples, units, strict=True)
    ]
    writer = ScalePriors(scales, standardized, tracers, units, steps)
    on_spheres = {key for sphere in writer.spheres for key in sphere.keys}
    rows_near = _rows_near(equations)
    multipliers = {}
    for key, rows in standardized.items():
        if key not in on_spheres:
            multiplier = writer.multiplier([*rows, *rows_near[key]])
            if multiplier != 0:
                multipliers[key] = multiplier
    return writer.spheres, multipliers


def _prior_widths(
    equations: Equations,
    samples: Sequence[Sample],
    units: Sequence[Units],
    standardized: Collection[str],
    absorbing: Collection[Variable],
) -> list[PriorWidths]:
    """Return, by block, the locations and widths that the data suggest for priors; nothing without data."""
    by_block: dict[BlockKey, PriorWidths] = {}
    for block, sample, block_units in zip(equations.blocks, samples, units, strict=False):
        key = BlockKey(block.rows[0].group, block.rows[0].level)
        below = by_block.get(key.below)
        names = {name for number, name in absorbing if number == block.rows[0].block}
        by_block[key] = PriorWidths(
            block.rows, sample, block_units, block.structure.split, below, standardized, names
        )
    return list(by_block.values())


def _absorbing(equations: Equations, by_default: Collection[str]) -> set[Variable]:
    """Find the variables that predict nothing and whose intercepts take up their means, at any origin.

    Intercepts may be tied across groups or waves, which makes a latent mean a difference between those. But
    one that is fixed, constrained, given a prior, or tied between the indicators of one factor can make any
    latent mean as large as the observed ones. Then there are no such variables.
    """
    rows = [row for block in equations.blocks for row in block.rows]
    key_of = {row.name: row.key for row in rows}
    intercept_keys = {
        ends(row)[0]: key_of.get(row.near, row.key)
        for block in equations.blocks
        for row in block.rows
        if row.op == "~1" and not row.exo and not _is_zero_by_convention(row, block)
    }
    paths = [ends(row) for row in rows if row.is_path and not row.is_zero]
    uses = Counter((source, intercept_keys.get(target)) for target, source in paths)
    tied_within_factor = {key for (_, key), count in uses.items() if count > 1}
    in_equalities = {leaf.key for formula in equations.solved.values() for leaf in leaves(formula)}
    if not set(intercept_keys.values()) <= set(by_default) - in_equalities - tied_within_factor:
        return set()
    return set(intercept_keys) - {source for _, source in paths}


def _is_zero_by_convention(intercept: Row, block: BlockEquations) -> bool:
    """Say whether an intercept is zero only because this block's data do not show its variable's mean."""
    if not intercept.is_zero:
        return False
    name = intercept.lhs
    is_lower_part = name in block.structure.split and block.structure.level == 1
    return (
        name in block.roles.latent
        or is_lower_part
        or any(row.op == "|" and row.lhs == name for row in block.reported)
    )


def _with_default_priors(equations: Equations, members: Members, choice: PriorChoice) -> set[str]:
    """Return the keys whose priors are made from the data's units, and not from numbers of the user's."""
    return {
        key
        for key, rows in members.items()
        if choice.follows_units(rows, equations.blocks[rows[0].block - 1].roles.latent)
    }


def _keys_to_standardize(
    equations: Equations, members: Members, by_default: Collection[str], scales: Sequence[Scale]
) -> list[str]:
    """Return the keys whose default priors are to be stated on standardized values.

    They are all that have the units of a scale, and the loadings of other factors where it is the factor's
    SD, and not its mean, that shows the loading.
    """
    on_scales = {factor for scale in scales for factor in scale.factors}
    reported = [row for block in equations.blocks for row in block.reported]
    intercepts = {ends(row)[0]: row for row in reported if row.op == "~1"}
    # An equality such as `variance == loading^2` would make a prior depend on its own parameter.
    circular = {
        leaf.key
        for row in reported
        if row.key in equations.solved and row.op != "=~"
        for leaf in leaves(equations.solved[row.key])
    }

    def is_plain_loading(row: Row) -> bool:
        if row.op != "=~" or row.small_sd or row.key in circular:
            return False
        of_indicator, of_factor = (intercepts[variable] for variable in ends(row))
        return of_factor.is_zero or of_indicator.value is None  # otherwise the means show the loading

    return [
        key
        for key, rows in members.items()
        if key in by_default
        and rows[0].kind not in {"covariance", "threshold"}
        and (not on_scales.isdisjoint(ends(rows[0])) or all(map(is_plain_loading, rows)))
    ]


def _rows_near(equations: Equations) -> defaultdict[str, list[Row]]:
    """Return, by key, the rows that stay near that parameter under approximate invariance."""
    rows = {row.name: row for block in equations.blocks for row in block.reported}
    rows_near = defaultdict(list)
    for row in rows.values():
        if row.near:
            rows_near[rows[row.near].key].append(row)
    return rows_near


def _parameter_rows(equations: Equations) -> dict[str, list[Row]]:
    """Return each free parameter's rows by key, with the leading row first and the keys in order of class.

    A prior on a row that can take none is an error.
    """
    rows_by_key: dict[str, list[Row]] = {}
    rows = {row.name: row for block in equations.blocks for row in block.rows}
    for row in rows.values():
        if row.key and row.key not in equations.solved and row.key not in equations.composed:
            rows_by_key.setdefault(row.key, []).append(row)
        elif row.prior and row.value is None:
            raise row.error(f"'{row.term}' follows from other parameters, so it takes no prior.")
        # One prior() for all groups may well meet a value that is fixed in some of them.
        elif row.prior and not any(other.key for other in rows.values() if other.place == row.place):
            raise row.error(
                f"'{row.term}' is fixed at {row.value:g}, so it takes no prior. NA* would free it."
            )
        if row.near and row.prior not in {"", rows[row.near].prior}:
            raise row.error(f"Under wiggle, '{row.term}' takes its prior from '{rows[row.near].term}'.")
    if len(rows_by_key) > MAX_PARAMETERS:
        raise SemError(
            f"The model has {len(rows_by_key):,} free parameters; the limit is {MAX_PARAMETERS:,}."
        )
    parameters = [sorted(tied, key=lambda row: _LEAD_ORDER.index(row.kind)) for tied in rows_by_key.values()]
    parameters.sort(key=lambda tied: KINDS.index(tied[0].kind))
    return {tied[0].key: tied for tied in parameters}
