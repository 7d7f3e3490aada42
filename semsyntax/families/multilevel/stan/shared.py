"""The shared program for two-level models."""

from functools import cache

from semsyntax.backends.stan.binding import Binding
from semsyntax.backends.stan.shared import (
    from_one,
    ragged_positions,
    ragged_values,
    render_shared,
    shared_binding,
    shared_data,
)
from semsyntax.families.multilevel.levels import levels_of
from semsyntax.families.multilevel.stan import data as two_level
from semsyntax.families.normal.stan.layout import ARGUMENTS, OF_MOMENTS, Conditions
from semsyntax.families.normal.stan.shared_matrices import MATRIX_ARRAYS, matrix_data
from semsyntax.plan.coordinates import Coordinates
from semsyntax.plan.parts import Plan

TEMPLATES = "families/multilevel"


@cache
def source() -> str:
    arguments = two_level.data_arguments()
    integers = [*two_level.SPLITS, *(argument.name for argument in arguments if argument.is_integer)]
    ragged = [*two_level.SPLITS, *(argument.name for argument in arguments)]
    return render_shared(
        TEMPLATES,
        ("eliminated", "two_levels"),
        [*MATRIX_ARRAYS, "within_block", "between_block", *integers, *(f"{name}_end" for name in ragged)],
        [argument.name for argument in arguments if not argument.is_integer],
        conditions=Conditions._fields,
        declarations=[f"{ARGUMENTS[name]} {name}" for name in OF_MOMENTS]
        + [f"int {c}" for c in Conditions._fields],
        arguments=[name if name != "varying" else "run(varying, varying_end, g)" for name in OF_MOMENTS]
        + [f"{c}[g]" for c in Conditions._fields],
    )


def bind(plan: Plan, coordinates: Coordinates) -> Binding:
    groups = [] if plan.prior_only else levels_of(plan)
    blocks = [block for levels in groups for block in levels.blocks]
    data, entries, arrays = matrix_data(list(map(two_level.level_layout, blocks)))
    arrays["within_block"] = from_one(blocks.index(levels.within) for levels in groups)
    arrays["between_block"] = from_one(blocks.index(levels.between) for levels in groups)
    for name in two_level.SPLITS:
        arrays |= ragged_positions(name, [two_level.splits(levels)[name] for levels in groups])
    by_group = list(map(two_level.level_data, groups))
    for argument in two_level.data_arguments():
        arrays |= ragged_values(argument.name, [group_data[argument.name] for group_data in by_group])
    data |= shared_data(plan, coordinates, entries, arrays)
    return shared_binding(source(), data, coordinates)
