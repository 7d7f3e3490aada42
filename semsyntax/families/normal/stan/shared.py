"""The shared program for single-level continuous models."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np

from semsyntax.backends.stan.binding import Binding
from semsyntax.backends.stan.shared import Arrays, render_shared, run_ends, shared_binding, shared_data
from semsyntax.families.normal.stan.elimination import schedule
from semsyntax.families.normal.stan.layout import ARGUMENTS, Conditions, Layout
from semsyntax.families.normal.stan.patterns import (
    MissingPattern,
    column_count,
    lacking,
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
    return render_shared(
        TEMPLATES,
        _FUNCTIONS,
        (*MATRIX_ARRAYS, "patterns_end", "incomplete_end", "cell_column", "steps", "steps_end"),
        (),
        conditions=Conditions._fields,
        declarations=[f"{kind} {name}" for name, kind in _ARGUMENTS.items()]
        + [f"int {c}" for c in Conditions._fields],
        arguments=[_PASSED.get(name, name) for name in _ARGUMENTS] + [f"{c}[g]" for c in Conditions._fields],
    )


def bind(plan: Plan, coordinates: Coordinates, form: Form | None = None) -> Binding:
    """Without a `form`, each block has its fastest."""
    blocks = () if plan.prior_only else plan.blocks
    data, entries, arrays = matrix_data([Layout(block, form) for block in blocks])
    data |= _moments(blocks)
    missing, missing_arrays = _missing(blocks, data["V"])
    data |= missing | shared_data(plan, coordinates, entries, arrays | missing_arrays)
    return shared_binding(source(), data, coordinates)


def _moments(blocks: Sequence[Block]) -> dict[str, Any]:
    """Every block's, padded to one size."""
    size = max((len(block.observed) for block in blocks), default=1)
    means, covs = np.zeros((len(blocks), size)), np.tile(np.eye(size), (len(blocks), 1, 1))
    for mean, cov, block in zip(means, covs, blocks, strict=True):
        own, found = len(block.observed), moment_data(block)
        mean[:own], cov[:own, :own] = found["sample_mean"], found["sample_cov"]
    return {"V": size, "N": [block.data.size for block in blocks], "sample_mean": means, "sample_cov": covs}


def _missing(blocks: Sequence[Block], size: int) -> tuple[dict[str, Any], Arrays]:
    """The small patterns become steps, and the rest are left to matrix calls."""
    small: list[MissingPattern] = []
    cells: list[int] = []
    large, steps = [], []
    for block in blocks:
        patterns = lacking(block)
        own = [pattern for pattern in patterns if pattern.is_small]
        outcomes = len(block.observed) - len(block.structure.covariates)
        columns, listed = schedule(own, outcomes, len(cells)) if patterns else ([], [])
        before = column_count(small)
        cells += [before + column + 1 for column in columns]
        small += own
        steps.append(listed)
        large.append([pattern for pattern in patterns if not pattern.is_small])
    joined = [pattern for own in large for pattern in own]
    data = {
        "n_small": column_count(small),
        "small": side_by_side(small, size + 1, spare=1),
        "incomplete": side_by_side(joined, size + 1, spare=1),
        "patterns": np.pad(pattern_table(joined, size), ((0, 1), (0, 0))),
    }
    return data, {
        "cell_column": cells,
        "steps": [number for own in steps for number in own],
        "steps_end": run_ends(map(len, steps)),
        "patterns_end": run_ends(map(len, large)),
        "incomplete_end": run_ends(map(column_count, large)),
    }
