"""What thresholds add to a plan: their order, and the scale on which their default prior is stated.

With its residual variance fixed, a strong item's loading and thresholds grow together along a ridge. So by
default a threshold's prior is on the scale of the latent response as a whole.
"""

from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise

from semsyntax.data.sample import Sample
from semsyntax.frontend.algebra.formula import Formula, add, multiply, power, subtract
from semsyntax.frontend.analysis.constraints import Inequality, value_of
from semsyntax.frontend.analysis.equations import BlockEquations, Equations
from semsyntax.frontend.analysis.graph import connected_sets
from semsyntax.frontend.table.rows import Row
from semsyntax.plan.scaling.scales import Variable, ends

_DEPTH = 3  # how many paths back a mean is traced; it only has to be roughly right


def thresholds_by_item(rows: Sequence[Row]) -> dict[str, list[Row]]:
    """Return the threshold rows of each variable that has any, in increasing order."""
    thresholds: dict[str, list[Row]] = {}
    for row in sorted((row for row in rows if row.op == "|"), key=lambda row: int(row.rhs[1:])):
        thresholds.setdefault(row.lhs, []).append(row)
    return thresholds


def response_scale(rows: Sequence[Row], item: str, means: Mapping[str, float]) -> tuple[Formula, Formula]:
    """Return rough formulas for the variance and the mean of an item's latent response.

    `means` has the sample means of the continuous observed variables.
    """
    variances = {row.lhs: row for row in rows if row.kind == "variance"}
    intercepts = {row.lhs: row for row in rows if row.kind == "intercept"}
    paths = [row for row in rows if row.is_path and not row.is_zero]

    def mean(name: str, depth: int) -> Formula:
        if name in means or not depth:
            return means.get(name, 0.0)
        effects = (
            multiply(value_of(path), mean(path.source, depth - 1)) for path in paths if path.target == name
        )
        return add(value_of(intercepts[name]), *effects)

    explained = (
        multiply(power(value_of(path), 2.0), value_of(variances[path.source]))
        for path in paths
        if path.target == item and path.source not in means
    )
    return add(value_of(variances[item]), *explained), mean(item, _DEPTH)


def threshold_order(rows: Sequence[Row]) -> Iterator[tuple[Row, Row, Inequality]]:
    """Yield each pair of neighbouring thresholds, the lower first, with the inequality that orders them."""
    for thresholds in thresholds_by_item(rows).values():
        for low, high in pairwise(thresholds):
            difference = subtract(value_of(high), value_of(low))
            yield low, high, Inequality(difference, f"{high.term} > {low.rhs}", high.place or low.place)


def with_tied_thresholds(equations: Equations) -> tuple[tuple[Variable, ...], ...]:
    """Return the sets of variables that share a threshold."""
    rows = [row for block in equations.blocks for row in block.reported if row.op == "|" and row.key]
    first_item = {row.key: ends(row)[0] for row in reversed(rows)}
    items = list(dict.fromkeys(ends(row)[0] for row in rows))
    return connected_sets(items, ((first_item[row.key], ends(row)[0]) for row in rows))


def continuous_means(block: BlockEquations, sample: Sample | None) -> dict[str, float]:
    """Return the means of the observed variables without thresholds, or zeros if there are no data.

    They are rounded, since they reach the code.
    """
    items = thresholds_by_item(block.reported)
    means = dict(zip(sample.names, sample.mean.tolist(), strict=True)) if sample else {}
    return {name: float(f"{means.get(name, 0.0):.6g}") for name in block.roles.observed if name not in items}
