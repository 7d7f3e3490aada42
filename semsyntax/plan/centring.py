"""Centred intercepts.

With a covariate whose mean is far from zero, an intercept depends on products of slopes along a
thin curved ridge that no sampler follows. So each variable gets an origin near its mean, and a free
intercept is sampled as `intercept + Σ slope × origin of predictor`. The change has a unit Jacobian
and the prior stays on the intercept, so the posterior is the same.

The level-1 part of a variable on two levels has an origin as a latent variable does. Its level-2 part carries
that: the origin is added to its shift, and taken off its own origin.
"""

from collections.abc import Collection, Sequence

from semsyntax.plan.parts import Block, Parameter, Shift
from semsyntax.priors.prior import UNBOUNDED


def centred_intercepts(
    block: Block, parameters: Sequence[Parameter], entangled: Collection[int]
) -> dict[int, int]:
    """By variable, the intercept parameters that this block can shift: those it leads, with no bounds."""
    return {
        variable: k
        for variable, cell in block.intercepts.items()
        if (k := cell.slot) is not None and k < len(parameters) and k not in entangled
        if parameters[k].cell is cell and parameters[k].prior.bounds == UNBOUNDED
    }


def find_shifts(block: Block, moving: Collection[int] = ()) -> tuple[Shift, ...]:
    """The shifts, each after those it uses.

    An observed variable's origin is its sample mean. A latent variable with no free intercept of its
    own has its shift as its origin; those in `moving` get an origin even if nothing shifts them.
    """
    at_zero = set(block.unmeasured)

    def shift(variable: int) -> Shift:
        shifting = tuple(path for path in block.into[variable] if path.source not in at_zero)
        return Shift(variable, shifting, block.centred.get(variable))

    origins = []
    for variable in block.unmeasured:
        found = shift(variable)
        is_covariate = any(path.row.exo for path in found.paths)  # whose intercept offsets its paths
        if found.intercept is None and (found.paths or variable in moving) and not is_covariate:
            origins.append(found)
            at_zero.remove(variable)
    return (*origins, *(s for s in map(shift, block.centred) if s.paths or s.variable in block.carried))


def carried_origins(within: Block, between: Block) -> dict[int, int]:
    """By variable on level 2, its part on level 1, if that has an origin."""
    with_origin = {within.names[s.variable]: s.variable for s in within.shifts if s.intercept is None}
    return {
        between.names.index(name): with_origin[name] for name in within.structure.split if name in with_origin
    }
