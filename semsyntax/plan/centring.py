"""Centred intercepts.

With a covariate whose mean is far from zero, an intercept depends on products of slopes along a
thin curved ridge that no sampler follows. So each variable gets an origin near its mean, and a free
intercept is sampled as `intercept + Σ slope × origin of predictor`. The change has a unit Jacobian
and the prior stays on the intercept, so the posterior is the same.
"""

from collections import defaultdict
from collections.abc import Collection, Sequence

from semsyntax.plan.parts import Cell, Parameter, Shift


def centred_intercepts(parameters: Sequence[Parameter]) -> dict[int, int]:
    """By variable, the intercept parameters that can be shifted: those with no bounds."""
    return {
        parameter.cell.target: index
        for index, parameter in enumerate(parameters)
        if parameter.kind == "intercept" and parameter.prior.location is not None
    }


def find_shifts(
    paths: Sequence[Cell],
    parameters: Sequence[Parameter],
    latent: Sequence[int],
    moving: Collection[int] = (),
) -> tuple[Shift, ...]:
    """The shifts, each after those it uses.

    An observed variable's origin is its sample mean. A latent variable with no free intercept of its
    own has its shift as its origin; those in `moving` get an origin even if nothing shifts them.
    """
    into = defaultdict(list)
    for path in paths:
        into[path.target].append(path)
    intercepts = centred_intercepts(parameters)
    at_zero = set(latent)

    def shift(variable: int) -> Shift:
        shifting = tuple(path for path in into[variable] if path.source not in at_zero)
        return Shift(variable, shifting, intercepts.get(variable))

    origins = []
    for variable in latent:
        found = shift(variable)
        if found.intercept is None and (found.paths or variable in moving):
            origins.append(found)
            at_zero.remove(variable)
    return (*origins, *(found for found in map(shift, intercepts) if found.paths))
