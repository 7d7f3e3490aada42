"""The shared program for two-level models."""

from functools import cache

from semsyntax.backends.stan.binding import Binding
from semsyntax.backends.stan.shared import (
    from_one,
    ragged_positions,
    ragged_values,
    render_shared,
    shared_data,
)
from semsyntax.families.multilevel.levels import levels_of
from semsyntax.families.multilevel.stan.data import (
    SPLITS,
    data_arguments,
    group_data,
    level_layout,
    split_positions,
)
from semsyntax.families.normal.stan.layout import ARGUMENTS, MOMENT_ARGUMENTS, Conditions
from semsyntax.families.normal.stan.shared_matrices import MATRIX_ARRAYS, matrix_data
from semsyntax.plan.coordinates import Coordinates
from semsyntax.plan.parts import Plan

TEMPLATES = "families/multilevel"


@cache
def source() -> str:
    """Return the text of the shared program."""
    arguments = data_arguments()
    integers = [*SPLITS, *(argument.name for argument in arguments if argument.is_integer)]
    ragged = [*SPLITS, *(argument.name for argument in arguments)]
    # The arguments of the function that computes one level's moments, as it declares and as it is given them.
    declared = [f"{ARGUMENTS[name]} {name}" for name in MOMENT_ARGUMENTS]
    declared += [f"int {condition}" for condition in Conditions._fields]
    passed = ["run(varying, varying_end, g)" if name == "varying" else name for name in MOMENT_ARGUMENTS]
    passed += [f"{condition}[g]" for condition in Conditions._fields]
    return render_shared(
        TEMPLATES,
        ("eliminated", "two_levels"),
        [*MATRIX_ARRAYS, "within_block", "between_block", *integers, *(f"{name}_end" for name in ragged)],
        [argument.name for argument in arguments if not argument.is_integer],
        conditions=Conditions._fields,
        declarations=declared,
        arguments=passed,
    )


def bind(plan: Plan, coordinates: Coordinates) -> Binding:
    """Write a plan as the data of the shared program."""
    groups = [] if plan.prior_only else levels_of(plan)
    blocks = [block for levels in groups for block in levels.blocks]
    data, entries, arrays = matrix_data([level_layout(block) for block in blocks])
    arrays["within_block"] = from_one(blocks.index(levels.within) for levels in groups)
    arrays["between_block"] = from_one(blocks.index(levels.between) for levels in groups)
    for name in SPLITS:
        arrays |= ragged_positions(name, [split_positions(levels)[name] for levels in groups])
    by_group = [group_data(levels) for levels in groups]
    for argument in data_arguments():
        arrays |= ragged_values(argument.name, [by_name[argument.name] for by_name in by_group])
    data |= shared_data(plan, coordinates, entries, arrays)
    return Binding(source(), data, coordinates)
