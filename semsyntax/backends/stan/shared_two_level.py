"""The shared program for two-level models."""

from functools import cache

import numpy as np

from semsyntax.backends.stan import two_level
from semsyntax.backends.stan.binding import Binding
from semsyntax.backends.stan.layout import ARGUMENTS, OF_MOMENTS, Conditions, Layout
from semsyntax.backends.stan.shared import ends, shared_binding, shared_data, shared_source
from semsyntax.backends.stan.shared_matrices import MATRIX_ARRAYS, matrix_data, runs
from semsyntax.plan.coordinates import Coordinates
from semsyntax.plan.parts import Plan

_SPLITS = ("split_w", "split_b")
_REAL = [name for name, kind in two_level.DATA.items() if not kind.endswith("int")]


@cache
def source() -> str:
    ragged = [*_SPLITS, *two_level.DATA]
    return shared_source(
        "two_level",
        ("eliminated", *two_level.FUNCTIONS[1:]),
        [
            *MATRIX_ARRAYS,
            *(name for name in ragged if name not in _REAL),
            *(f"{name}_end" for name in ragged),
        ],
        _REAL,
        conditions=Conditions._fields,
        declarations=[f"{ARGUMENTS[name]} {name}" for name in OF_MOMENTS]
        + [f"int {c}" for c in Conditions._fields],
        arguments=[name if name != "varying" else "run(varying, varying_end, g)" for name in OF_MOMENTS]
        + [f"{c}[g]" for c in Conditions._fields],
    )


def bind(plan: Plan, coordinates: Coordinates) -> Binding:
    groups = [] if plan.prior_only else plan.levels
    data, entries, arrays = matrix_data([Layout(block) for levels in groups for block in levels.blocks])
    for name in _SPLITS:
        arrays |= runs(name, [two_level.splits(levels)[name] for levels in groups])
    by_group = list(map(two_level.level_data, groups))
    for name in two_level.DATA:
        own = [found[name].ravel() for found in by_group]
        arrays |= {name: np.concatenate([np.arange(0), *own]).tolist(), f"{name}_end": ends(map(len, own))}
    data |= shared_data(plan, coordinates, entries, arrays)
    return shared_binding(source(), data, coordinates)
