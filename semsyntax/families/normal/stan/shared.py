"""The shared program for single-level continuous models."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np

from semsyntax.backends.stan.binding import Binding
from semsyntax.backends.stan.shared import Arrays, render_shared, run_ends, shared_data
from semsyntax.families.normal.stan.elimination import schedule
from semsyntax.families.normal.stan.layout import ARGUMENTS, Conditions, Layout
from semsyntax.families.normal.stan.patterns import (
    MissingPattern,
    column_count,
    missing_patterns,
    moment_data,
    pattern_table,
    side_by_side,
)
from semsyntax.families.normal.stan.shared_matrices import INDEX_ARRAYS, MATRIX_ARRAYS, matrix_data
from semsyntax.frontend.analysis.structure import Form
from semsyntax.plan.coordinates import Coordinates
from semsyntax.plan.parts import Block, Plan

TEMPLATES = "families/normal"
_FUNCTIONS = (
    "eliminated",
    "pseudo_cases",
    "normal_cases",
    "integrate_factors",
    "woodbury_precision",
    "integrate_missing",
    "follow_elimination",
)
_ARGUMENTS = ARGUMENTS | {"lacking": "data matrix", "steps": "array[] int", "steps_start": "int"}
# The code that passes block g's argument, where that is not just the argument's name.
_PASSED = {
    "X": "root[g, :c, :h]",
    "W": "root[g, c + 1:h, :h]",
    "Y": "root[g, h + 1:h + p, :h]",
    "R": "root[g, h + 1:h + p, h + 1:h + p]",
    "N": "N[g]",
    "incomplete": "incomplete[:h + p, incomplete_end[g] + 1:incomplete_end[g + 1]]",
    "patterns": "patterns[patterns_end[g] + 1:patterns_end[g + 1]]",
    "steps_start": "steps_end[g]",
    **{name: f"run({name}, {name}_end, g)" for name in INDEX_ARRAYS},
}


@cache
def source() -> str:
    """Return the text of the shared program."""
    conditions = Conditions._fields
    declarations = [f"{stan_type} {name}" for name, stan_type in _ARGUMENTS.items()]
    declarations += [f"int {condition}" for condition in conditions]
    arguments = [_PASSED.get(name, name) for name in _ARGUMENTS]
    arguments += [f"{condition}[g]" for condition in conditions]
    return render_shared(
        TEMPLATES,
        _FUNCTIONS,
        (*MATRIX_ARRAYS, "patterns_end", "incomplete_end", "cell_column", "steps", "steps_end"),
        (),
        conditions=conditions,
        declarations=declarations,
        arguments=arguments,
    )


def bind(plan: Plan, coordinates: Coordinates, form: Form | None = None) -> Binding:
    """Write a plan as the data of the shared program. Without a `form`, each block has its fastest."""
    blocks = () if plan.prior_only else plan.blocks
    data, entries, arrays = matrix_data([Layout(block, form) for block in blocks])
    data |= _padded_moments(blocks)
    missing, missing_arrays = _missing_data(blocks, data["V"])
    data |= missing | shared_data(plan, coordinates, entries, arrays | missing_arrays)
    return Binding(source(), data, coordinates)


def _padded_moments(blocks: Sequence[Block]) -> dict[str, Any]:
    """Return every block's sample moments, padded to the largest number of observed variables, V."""
    size = max((len(block.observed) for block in blocks), default=1)
    means = np.zeros((len(blocks), size))
    covs = np.tile(np.eye(size), (len(blocks), 1, 1))
    for mean, cov, block in zip(means, covs, blocks, strict=True):
        count = len(block.observed)
        moments = moment_data(block)
        mean[:count] = moments["sample_mean"]
        cov[:count, :count] = moments["sample_cov"]
    return {"V": size, "N": [block.data.size for block in blocks], "sample_mean": means, "sample_cov": covs}


def _missing_data(blocks: Sequence[Block], size: int) -> tuple[dict[str, Any], Arrays]:
    """Return the data and the integer arrays of every block's missing-data patterns.

    The small patterns become steps of elimination, and the large ones are left to matrix calls.
    """
    all_small: list[MissingPattern] = []
    cell_columns: list[int] = []  # each missing cell's pseudo-case among all the small ones, counted from 1
    large_by_block = []
    steps_by_block = []
    for block in blocks:
        patterns = missing_patterns(block)
        small = [pattern for pattern in patterns if pattern.is_small]
        outcome_count = len(block.observed) - len(block.structure.covariates)
        columns, steps = schedule(small, outcome_count, len(cell_columns)) if patterns else ([], [])
        earlier_columns = column_count(all_small)
        cell_columns += [earlier_columns + column + 1 for column in columns]
        all_small += small
        steps_by_block.append(steps)
        large_by_block.append([pattern for pattern in patterns if not pattern.is_small])
    all_large = [pattern for large in large_by_block for pattern in large]
    data = {
        "n_small": column_count(all_small),
        "small": side_by_side(all_small, size + 1, spare=1),
        "incomplete": side_by_side(all_large, size + 1, spare=1),
        "patterns": np.pad(pattern_table(all_large, size), ((0, 1), (0, 0))),
    }
    return data, {
        "cell_column": cell_columns,
        "steps": [number for steps in steps_by_block for number in steps],
        "steps_end": run_ends(map(len, steps_by_block)),
        "patterns_end": run_ends(map(len, large_by_block)),
        "incomplete_end": run_ends(map(column_count, large_by_block)),
    }
