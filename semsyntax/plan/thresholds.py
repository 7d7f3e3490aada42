"""What thresholds add to a plan: their order, and the scale on which their default prior is stated.

With its residual variance fixed, a strong item's loading and thresholds grow together along a ridge. So by
default a threshold's prior is on the scale of the latent response as a whole.
"""

from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise

from semsyntax.data.sample import Sample
from semsyntax.frontend.algebra.formula import (
    Formula,
    add,
    multiply,
    power,
    subtract,
)
from semsyntax.frontend.analysis.constraints import Inequality, value_of
from semsyntax.frontend.analysis.equations import BlockEquations, Equations
from semsyntax.frontend.analysis.graph import connected_sets
from semsyntax.frontend.table.rows import Row
from semsyntax.plan.scaling.scales import Variable, ends

_DEPTH = 3  # how far back a mean is traced; it only has to be near


def thresholds_by_item(rows: Sequence[Row]) -> dict[str, list[Row]]:
    found: dict[str, list[Row]] = {}
    for row in sorted((row for row in rows if row.op == "|"), key=lambda row: int(row.rhs[1:])):
        found.setdefault(row.lhs, []).append(row)
    return found


def response_scale(rows: Sequence[Row], item: str, means: Mapping[str, float]) -> list[Formula]:
    """About the variance and the mean of an item's response. `means` has the continuous variables'."""
    own = {(row.op, row.lhs): row for row in rows if row.kind in {"variance", "intercept"}}
    paths = [row for row in rows if row.is_path and not row.is_zero]

    def mean(name: str, depth: int) -> Formula:
        if name in means or not depth:
            return means.get(name, 0.0)
        effects = (multiply(value_of(p), mean(p.source, depth - 1)) for p in paths if p.target == name)
        return add(value_of(own["~1", name]), *effects)

    explained = (
        multiply(power(value_of(path), 2.0), value_of(own["~~", path.source]))
        for path in paths
        if path.target == item and path.source not in means
    )
    return [add(value_of(own["~~", item]), *explained), mean(item, _DEPTH)]


def threshold_order(rows: Sequence[Row]) -> Iterator[tuple[Row, Row, Inequality]]:
    for own in thresholds_by_item(rows).values():
        for low, high in pairwise(own):
            text = f"{high.term} > {low.rhs}"
            yield (
                low,
                high,
                Inequality(subtract(value_of(high), value_of(low)), text, high.place or low.place),
            )


def with_tied_thresholds(equations: Equations) -> tuple[tuple[Variable, ...], ...]:
    """Return the sets of ordinal variables that share a threshold."""
    rows = [row for block in equations.blocks for row in block.reported if row.op == "|" and row.key]
    first = {row.key: ends(row)[0] for row in reversed(rows)}
    items = list(dict.fromkeys(ends(row)[0] for row in rows))
    return connected_sets(items, ((first[row.key], ends(row)[0]) for row in rows))


def continuous_means(block: BlockEquations, sample: Sample | None) -> dict[str, float]:
    """Return the means of the observed variables without thresholds, or zeros if there are no data.

    They are rounded, since they reach the code.
    """
    items = thresholds_by_item(block.reported)
    means = dict(zip(sample.names, sample.mean.tolist(), strict=True)) if sample else {}
    return {name: float(f"{means.get(name, 0.0):.6g}") for name in block.roles.observed if name not in items}
