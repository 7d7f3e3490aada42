"""Every table row's value in every draw, raw or standardized."""

from collections.abc import Sequence

import numpy as np

from semsyntax.arrays import Array
from semsyntax.numeric.moments import MomentMap, diagonal
from semsyntax.plan.coordinates import cell_value, sd_product
from semsyntax.plan.parts import Block, Cell
from semsyntax.syntax.expressions import evaluate
from semsyntax.syntax.tree import Definition


def implied_sd(block: Block, values: Array) -> Array:
    """Each variable's total standard deviation, along the last axis."""
    moments, flat = MomentMap(block), values.reshape(-1, values.shape[-1])
    variances = np.concatenate([diagonal(moments(chunk).cov).copy() for chunk in moments.chunks(flat)])
    return np.sqrt(variances).reshape(*values.shape[:-1], -1)


def cell_draws(block: Block, cell: Cell, values: Array, sd: Array | None) -> Array:
    """Given `sd`, lavaan's std.all: covariances become correlations of the residuals."""
    value = cell_value(cell, values)
    if sd is None or cell.row.is_zero:
        return value
    with np.errstate(all="ignore"):
        if cell.row.is_path:
            return value * sd[..., cell.source] / sd[..., cell.target]
        if cell.row.kind == "covariance":
            return value / sd_product(block, cell, values)
        return value / sd[..., cell.target] ** (2 if cell.row.kind == "variance" else 1)


def defined_draws(
    block: Block, definitions: Sequence[Definition], values: Array, sd: Array | None
) -> list[Array]:
    """Each `:=`, from the draws. Standardized, a shared label means the first row that has it."""
    if not definitions:
        return []
    labelled = {cell.row.label: cell for cell in reversed(block.cells) if cell.row.label}
    known = {label: cell_draws(block, cell, values, sd) for label, cell in labelled.items()}
    for definition in definitions:
        known[definition.name] = np.asarray(evaluate(definition.expression, known))
    return [known[definition.name] for definition in definitions]
