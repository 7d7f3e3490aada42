"""Every table row's value in every draw, raw or standardized."""

from collections.abc import Mapping, Sequence

import numpy as np

from semsyntax.frontend.syntax.expressions import evaluate
from semsyntax.frontend.syntax.tree import Definition
from semsyntax.frontend.table.rows import Row
from semsyntax.plan.coordinates import cell_value
from semsyntax.plan.parts import Block, Cell
from semsyntax.support.arrays import Array


def standardized_draws(block: Block, cell: Cell, values: Array, sd: Array) -> Array:
    """Return a cell's draws as in lavaan's std.all, where covariances become correlations of the residuals.

    `values` has shape (..., plan.size), and `sd` has the block's total SDs, shape (..., variables).
    """
    value = cell_value(cell, values)
    if cell.row.is_zero or cell.row.op == "~*~":
        return value
    with np.errstate(all="ignore"):
        if cell.row.is_path:
            return value * sd[..., cell.source] / sd[..., cell.target]
        if cell.row.kind == "covariance":
            target_variance = cell_value(block.reported_variances[cell.target], values)
            source_variance = cell_value(block.reported_variances[cell.source], values)
            sign = np.sign(sd[..., cell.target] * sd[..., cell.source])
            return value / np.sqrt(target_variance * source_variance) * sign
        return value / sd[..., cell.target] ** (2 if cell.row.kind == "variance" else 1)


def rescaled(row: Row, draws: Array, units: Mapping[str, Array]) -> Array:
    """Return a table row's draws with each variable in `units` measured in the unit that it has there."""
    target_unit = units.get(row.target, 1.0)
    source_unit = units.get(row.source, 1.0)
    if row.is_path:
        return draws * source_unit / target_unit
    if row.op == "~*~":
        return draws * target_unit
    if row.op == "~~":
        return draws / (target_unit * source_unit)
    return draws / target_unit


def with_definitions(definitions: Sequence[Definition], labelled: Mapping[str, Array]) -> dict[str, Array]:
    """Return the draws of each label, followed by those of each `:=`, by name."""
    draws = dict(labelled)
    for definition in definitions:
        draws[definition.name] = np.asarray(evaluate(definition.expression, draws))
    return draws
