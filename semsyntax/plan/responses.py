"""What the latent responses behind ordinal variables add to a plan.

With its residual variance fixed, a strong item's loading and thresholds grow together along a ridge. So by
default a threshold's prior is on the scale of the response as a whole, and a loading is sampled as about
Fisher's z of its standardized value.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import pairwise

from semsyntax.algebra.formula import (
    Formula,
    Leaf,
    add,
    apply,
    combine,
    divide,
    leaves,
    multiply,
    power,
    subtract,
)
from semsyntax.analysis.constraints import Inequality, value_of
from semsyntax.plan.parts import Block, Gap, Parameter
from semsyntax.priors.prior import UNBOUNDED
from semsyntax.table.rows import Row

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


def loading_gaps(
    blocks: Sequence[Block], parameters: Sequence[Parameter], constrained: Collection[int]
) -> Iterator[Gap]:
    for k, parameter in enumerate(parameters):
        cell, block = parameter.cell, blocks[parameter.cell.row.block - 1]
        plain = k not in constrained and parameter.prior.bounds == UNBOUNDED and not cell.row.small_sd
        if not (parameter.kind == "loading" and cell.target in block.thresholds and plain):
            continue
        slot = block.variances[cell.source].slot
        sd = power(parameters[slot].value, 0.5) if slot is not None and slot < len(parameters) else 1.0
        sd = sd if parameter.multiplier == 1 else parameter.multiplier
        if any(leaf.key in constrained or leaf.key >= len(parameters) for leaf in leaves(sd)):
            sd = 1.0
        up, down = apply("exp", Leaf(k)), apply("exp", multiply(-1.0, Leaf(k)))
        sinh, cosh = (combine([(0.5, up), (sign / 2, down)]) for sign in (-1, 1))
        yield Gap(k, divide(sinh, sd), divide(cosh, sd), UNBOUNDED, standardizes=sd == parameter.multiplier)
