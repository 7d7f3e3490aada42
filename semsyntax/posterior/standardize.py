"""Every table row's value in every draw, raw or standardized."""

from collections.abc import Mapping, Sequence

import numpy as np

from semsyntax.arrays import Array
from semsyntax.numeric.moments import MomentMap, diagonal
from semsyntax.plan.coordinates import cell_value
from semsyntax.plan.parts import Block, Cell
from semsyntax.syntax.expressions import evaluate
from semsyntax.syntax.tree import Definition


def implied_sd(block: Block, values: Array) -> Array:
    """Each variable's total standard deviation, along the last axis."""
    moments = MomentMap(block)
    with np.errstate(invalid="ignore"):
        return np.sqrt(moments.over(values, lambda draws: diagonal(moments(draws).cov)))


def standardized_draws(block: Block, cell: Cell, values: Array, sd: Array) -> Array:
    """lavaan's std.all: covariances become correlations of the residuals."""
    value = cell_value(cell, values)
    if cell.row.is_zero:
        return value
    with np.errstate(all="ignore"):
        if cell.row.is_path:
            return value * sd[..., cell.source] / sd[..., cell.target]
        if cell.row.kind == "covariance":
            first, second = (
                cell_value(block.reported_variances[v], values) for v in (cell.target, cell.source)
            )
            return value / np.sqrt(first * second)
        return value / sd[..., cell.target] ** (2 if cell.row.kind == "variance" else 1)


def with_definitions(definitions: Sequence[Definition], labelled: Mapping[str, Array]) -> dict[str, Array]:
    """The draws of each label, and then of each `:=`."""
    known = dict(labelled)
    for definition in definitions:
        known[definition.name] = np.asarray(evaluate(definition.expression, known))
    return known
