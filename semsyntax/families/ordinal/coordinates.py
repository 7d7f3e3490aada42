"""Samples an ordinal item's loading as about Fisher's z of its standardized value.

With its residual variance fixed, a strong item's loading has a long tail, which this shortens.
"""

from collections.abc import Collection, Iterator, Sequence

from semsyntax.frontend.algebra.formula import Formula, Leaf, apply, combine, divide, leaves, multiply, power
from semsyntax.frontend.priors.prior import UNBOUNDED
from semsyntax.plan.parts import Block, Parameter, Reparameterization


def loading_reparameterizations(
    blocks: Sequence[Block], parameters: Sequence[Parameter], constrained: Collection[int]
) -> Iterator[Reparameterization]:
    """Write each unconstrained loading of an item as sinh(z) over its factor's SD, where z is sampled."""
    for k, parameter in enumerate(parameters):
        cell = parameter.cell
        block = blocks[cell.row.block - 1]
        is_plain = k not in constrained and parameter.prior.bounds == UNBOUNDED and not cell.row.small_sd
        if not (parameter.kind == "loading" and cell.target in block.thresholds and is_plain):
            continue
        sd = _factor_sd(parameter, block, parameters, constrained)
        exp_z = apply("exp", Leaf(k))
        exp_minus_z = apply("exp", multiply(-1.0, Leaf(k)))
        sinh = combine([(0.5, exp_z), (-0.5, exp_minus_z)])
        cosh = combine([(0.5, exp_z), (0.5, exp_minus_z)])
        yield Reparameterization(
            k, divide(sinh, sd), divide(cosh, sd), UNBOUNDED, standardizes=sd == parameter.multiplier
        )


def _factor_sd(
    loading: Parameter, block: Block, parameters: Sequence[Parameter], constrained: Collection[int]
) -> Formula:
    """Return the SD that standardizes a loading, or 1 unless it depends only on unconstrained parameters."""
    slot = block.variances[loading.cell.source].slot
    if loading.multiplier != 1:
        sd = loading.multiplier
    elif slot is not None and slot < len(parameters):
        sd = power(parameters[slot].value, 0.5)
    else:
        return 1.0
    if any(leaf.key in constrained or leaf.key >= len(parameters) for leaf in leaves(sd)):
        return 1.0
    return sd
