"""Turns inequalities into bounds on one parameter after another, by Fourier-Motzkin elimination.

A sampler that moves within such bounds never meets an edge, and the prior stays on the parameters.
"""

import math
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial, reduce
from itertools import product

from semsyntax.frontend.algebra.formula import (
    Formula,
    Leaf,
    add,
    apply,
    is_positive,
    leaves,
    multiply,
    substitute,
    subtract,
)
from semsyntax.frontend.algebra.solve import Isolated, isolate
from semsyntax.frontend.analysis.constraints import Inequality
from semsyntax.frontend.priors.prior import Prior
from semsyntax.plan.parts import Region, Reparameterization

_MAX_PAIRS = 200  # of a lower and an upper bound on one parameter; each is a new inequality


def find_region(
    inequalities: Iterable[Inequality], priors: Sequence[Prior], correlations: Collection[int]
) -> tuple[Region, list[Prior]]:
    """The region, and the priors truncated by every bound that is a number."""
    priors = list(priors)
    # As in lavaan, a fixed value or a tie may lie on its bound.
    joint = list(_absorb((i for i in inequalities if i.formula != 0), priors))
    rejection_constraints: list[Inequality] = []
    while True:
        truncated = list(priors)
        found = _eliminate([i for i in joint if i not in rejection_constraints], truncated, correlations)
        if not isinstance(found, Inequality):
            return Region(
                tuple(i for i in joint if i not in rejection_constraints), found, tuple(rejection_constraints)
            ), truncated
        written = [i for i in joint if i.text == found.text and i not in rejection_constraints]
        rejection_constraints += [found] if found in written else written


def _eliminate(
    pending: list[Inequality], priors: list[Prior], correlations: Collection[int]
) -> tuple[Reparameterization, ...] | Inequality:
    """The gaps, or an inequality that stands in the way."""
    gaps = []

    def signed(leaf: Leaf) -> Leaf:
        lower, upper = priors[leaf.key].bounds
        return Leaf(leaf.key, (lower >= 0) - (upper <= 0))

    while pending:
        pending = [replace(i, formula=substitute(i.formula, signed)) for i in pending]
        options = list(_options(pending, priors))
        if not options:
            hopeless = (i for i in pending if not any(isolate(i.formula, u) for u in leaves(i.formula)))
            return next(hopeless, pending[-1])
        # A bounded correlation could no longer be sampled as a partial one.
        unknown, found = min(options, key=lambda o: (o[0].key in correlations, len(_implied(o[1]))))
        source = next(inequality for inequality in pending if unknown in leaves(inequality.formula))
        gaps.append(_gap(unknown, found))
        rest = [inequality for inequality in pending if unknown not in leaves(inequality.formula)]
        pending = list(_absorb([*rest, *(replace(source, formula=f) for f in _implied(found))], priors))
    return tuple(reversed(gaps))


def _absorb(inequalities: Iterable[Inequality], priors: list[Prior]) -> Iterator[Inequality]:
    """Truncates priors by the inequalities that have one parameter, and yields the others."""
    for inequality in {i.formula: i for i in inequalities if not is_positive(i.formula)}.values():
        unknowns = leaves(inequality.formula)
        found = isolate(inequality.formula, unknowns[0]) if len(unknowns) == 1 else None
        if unknowns and not found:
            yield inequality
            continue
        holds = False
        if found:
            k = unknowns[0].key
            lower, upper = (
                [end for end in ends if isinstance(end, float)] for ends in (found.lower, found.upper)
            )
            priors[k] = priors[k].within(max(lower, default=-math.inf), min(upper, default=math.inf))
            holds = all(map(is_positive, found.conditions)) and priors[k].bounds[0] < priors[k].bounds[1]
        if not holds:
            raise inequality.error(
                f"'{inequality.text}' cannot hold with the fixed values, priors and other constraints."
            )


def _options(pending: Sequence[Inequality], priors: Sequence[Prior]) -> Iterator[tuple[Leaf, Isolated]]:
    """The parameters that every inequality that has them can be solved for."""
    holding: dict[Leaf, list[Formula]] = {}
    for inequality in pending:
        for unknown in leaves(inequality.formula):
            holding.setdefault(unknown, []).append(inequality.formula)
    for unknown, formulas in holding.items():
        parts = [found for formula in formulas if (found := isolate(formula, unknown))]
        if len(parts) < len(formulas):
            continue
        lower, upper = priors[unknown.key].bounds
        found = Isolated(
            [end for part in parts for end in part.lower] + [lower] * math.isfinite(lower),
            [end for part in parts for end in part.upper] + [upper] * math.isfinite(upper),
            [condition for part in parts for condition in part.conditions],
        )
        if (found.lower or found.upper) and len(found.lower) * len(found.upper) <= _MAX_PAIRS:
            yield unknown, found
            if not _implied(found) and priors[unknown.key].quantity != "cor":
                return  # none can be better


def _implied(found: Isolated) -> list[Formula]:
    """What the other parameters must satisfy to leave this one any room."""
    room = (subtract(upper, lower) for lower, upper in product(found.lower, found.upper))
    return [formula for formula in (*room, *found.conditions) if not is_positive(formula)]


def _gap(unknown: Leaf, found: Isolated) -> Reparameterization:
    if not found.upper:
        return Reparameterization(
            unknown.key, add(reduce(partial(apply, "max"), found.lower), unknown), None, (0, math.inf)
        )
    upper = reduce(partial(apply, "min"), found.upper)
    if not found.lower:
        return Reparameterization(unknown.key, subtract(upper, unknown), None, (0, math.inf))
    lower = reduce(partial(apply, "max"), found.lower)
    width = subtract(upper, lower)
    return Reparameterization(unknown.key, add(lower, multiply(width, unknown)), width, (0, 1))
