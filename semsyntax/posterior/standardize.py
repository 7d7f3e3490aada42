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
    """lavaan's std.all: covariances become correlations of the residuals."""
    value = cell_value(cell, values)
    if cell.row.is_zero or cell.row.op == "~*~":
        return value
    with np.errstate(all="ignore"):
        if cell.row.is_path:
            return value * sd[..., cell.source] / sd[..., cell.target]
        if cell.row.kind == "covariance":
            first, second = (
                cell_value(block.reported_variances[v], values) for v in (cell.target, cell.source)
            )
            return value / np.sqrt(first * second) * np.sign(sd[..., cell.target] * sd[..., cell.source])
        return value / sd[..., cell.target] ** (2 if cell.row.kind == "variance" else 1)


def rescaled(row: Row, draws: Array, units: Mapping[str, Array]) -> Array:
    """With each variable that has a unit measured in it."""
    target, source = (units.get(name, 1.0) for name in (row.target, row.source))
    if row.is_path:
        return draws * source / target
    return draws * target if row.op == "~*~" else draws / (target * source if row.op == "~~" else target)


def with_definitions(definitions: Sequence[Definition], labelled: Mapping[str, Array]) -> dict[str, Array]:
    """The draws of each label, and then of each `:=`."""
    known = dict(labelled)
    for definition in definitions:
        known[definition.name] = np.asarray(evaluate(definition.expression, known))
    return known
