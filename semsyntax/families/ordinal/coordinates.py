"""Samples an ordinal item's loading as about Fisher's z of its standardized value.

With its residual variance fixed, a strong item's loading has a long tail, which this shortens.
"""

from collections.abc import Collection, Iterator, Sequence

from semsyntax.frontend.algebra.formula import Leaf, apply, combine, divide, leaves, multiply, power
from semsyntax.frontend.priors.prior import UNBOUNDED
from semsyntax.plan.parts import Block, Parameter, Reparameterization


def loading_reparameterizations(
    blocks: Sequence[Block], parameters: Sequence[Parameter], constrained: Collection[int]
) -> Iterator[Reparameterization]:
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
        yield Reparameterization(
            k, divide(sinh, sd), divide(cosh, sd), UNBOUNDED, standardizes=sd == parameter.multiplier
        )
