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
from semsyntax.frontend.algebra.solve import UnknownBounds, isolate
from semsyntax.frontend.analysis.constraints import Inequality
from semsyntax.frontend.priors.prior import CORRELATION, Prior
from semsyntax.plan.parts import Region, Reparameterization

_MAX_PAIRS = 200  # the most pairs of a lower and an upper bound on one parameter; each is a new inequality


def find_region(
    inequalities: Iterable[Inequality], priors: Sequence[Prior], correlations: Collection[int]
) -> tuple[Region, list[Prior]]:
    """Return the region that the inequalities allow, and the priors truncated by each bound that is a number.

    An inequality that blocks the elimination becomes a rejection constraint, and the elimination starts again
    without it. `correlations` has the parameters whose priors are on correlations.
    """
    priors = list(priors)
    # As in lavaan, a fixed value or a tie may lie on its bound.
    off_their_bounds = (inequality for inequality in inequalities if inequality.formula != 0)
    obeyed = _absorb_into_priors(off_their_bounds, priors)
    rejection_constraints: list[Inequality] = []
    while True:
        truncated = list(priors)
        outcome = _eliminate(obeyed, truncated, correlations)
        if not isinstance(outcome, Inequality):
            return Region(tuple(obeyed), outcome, tuple(rejection_constraints)), truncated
        # An inequality that the elimination implied has the text of the written one that it came from.
        with_same_text = [inequality for inequality in obeyed if inequality.text == outcome.text]
        rejection_constraints += [outcome] if outcome in with_same_text else with_same_text
        obeyed = [inequality for inequality in obeyed if inequality not in rejection_constraints]


def _eliminate(
    pending: list[Inequality], priors: list[Prior], correlations: Collection[int]
) -> tuple[Reparameterization, ...] | Inequality:
    """Return reparameterizations that meet the inequalities, or else an inequality that stands in the way.

    `priors` is truncated in place by any numeric bounds that the elimination implies.
    """

    def with_known_sign(leaf: Leaf) -> Leaf:
        lower, upper = priors[leaf.key].bounds
        return Leaf(leaf.key, sign=int(lower >= 0) - int(upper <= 0))

    def cost(option: tuple[Leaf, UnknownBounds]) -> tuple[bool, int]:
        # Correlations come last, since a bounded one could no longer be sampled as a partial one.
        unknown, bounds = option
        return unknown.key in correlations, len(_implied_inequalities(bounds))

    changes = []
    while pending:
        pending = [
            replace(inequality, formula=substitute(inequality.formula, with_known_sign))
            for inequality in pending
        ]
        options = list(_solvable_parameters(pending, priors))
        if not options:
            return next((inequality for inequality in pending if not _is_solvable(inequality)), pending[-1])
        unknown, bounds = min(options, key=cost)
        changes.append(_within_bounds(unknown, bounds))
        source = next(inequality for inequality in pending if unknown in leaves(inequality.formula))
        unaffected = [inequality for inequality in pending if unknown not in leaves(inequality.formula)]
        implied = [replace(source, formula=formula) for formula in _implied_inequalities(bounds)]
        pending = _absorb_into_priors([*unaffected, *implied], priors)
    return tuple(reversed(changes))


def _is_solvable(inequality: Inequality) -> bool:
    """Say whether an inequality, taken alone, can be solved for any of its parameters."""
    return any(isolate(inequality.formula, unknown) for unknown in leaves(inequality.formula))


def _absorb_into_priors(inequalities: Iterable[Inequality], priors: list[Prior]) -> list[Inequality]:
    """Truncate `priors` in place by the inequalities that bound one parameter, and return the others.

    Inequalities that always hold are dropped, and so are duplicates. One that cannot hold is an error.
    """
    by_formula = {
        inequality.formula: inequality for inequality in inequalities if not is_positive(inequality.formula)
    }
    remaining = []
    for inequality in by_formula.values():
        unknowns = leaves(inequality.formula)
        bounds = isolate(inequality.formula, unknowns[0]) if len(unknowns) == 1 else None
        if unknowns and not bounds:
            remaining.append(inequality)
            continue
        can_hold = False
        if bounds:
            k = unknowns[0].key
            lower = max((bound for bound in bounds.lower if isinstance(bound, float)), default=-math.inf)
            upper = min((bound for bound in bounds.upper if isinstance(bound, float)), default=math.inf)
            priors[k] = priors[k].truncated(lower, upper)
            can_hold = all(map(is_positive, bounds.conditions)) and priors[k].bounds[0] < priors[k].bounds[1]
        if not can_hold:
            raise inequality.error(
                f"'{inequality.text}' cannot hold with the fixed values, priors and other constraints."
            )
    return remaining


def _solvable_parameters(
    pending: Sequence[Inequality], priors: Sequence[Prior]
) -> Iterator[tuple[Leaf, UnknownBounds]]:
    """Yield each parameter for which all its inequalities can be solved, with the bounds that result."""
    formulas_with: dict[Leaf, list[Formula]] = {}
    for inequality in pending:
        for unknown in leaves(inequality.formula):
            formulas_with.setdefault(unknown, []).append(inequality.formula)
    for unknown, formulas in formulas_with.items():
        bounds = _all_bounds(unknown, formulas, priors[unknown.key])
        if not bounds or not (bounds.lower or bounds.upper):
            continue
        if len(bounds.lower) * len(bounds.upper) <= _MAX_PAIRS:
            yield unknown, bounds
            if not _implied_inequalities(bounds) and priors[unknown.key].quantity != CORRELATION:
                return  # no other parameter can be a better choice


def _all_bounds(unknown: Leaf, formulas: Sequence[Formula], prior: Prior) -> UnknownBounds | None:
    """Return the bounds that some inequalities and its prior put on a parameter; None if one is unsolved."""
    solutions = [isolate(formula, unknown) for formula in formulas]
    bounds = UnknownBounds()
    for solution in solutions:
        if solution is None:
            return None
        bounds.lower += solution.lower
        bounds.upper += solution.upper
        bounds.conditions += solution.conditions
    lower, upper = prior.bounds
    if math.isfinite(lower):
        bounds.lower.append(lower)
    if math.isfinite(upper):
        bounds.upper.append(upper)
    return bounds


def _implied_inequalities(bounds: UnknownBounds) -> list[Formula]:
    """Return the formulas of other parameters that must be positive for these bounds to leave any room."""
    widths = (subtract(upper, lower) for lower, upper in product(bounds.lower, bounds.upper))
    return [formula for formula in (*widths, *bounds.conditions) if not is_positive(formula)]


def _within_bounds(unknown: Leaf, bounds: UnknownBounds) -> Reparameterization:
    """Sample a parameter as its distance from one bound, or as its share of the way between two."""
    if not bounds.upper:
        lower = reduce(partial(apply, "max"), bounds.lower)
        return Reparameterization(unknown.key, add(lower, unknown), jacobian=None, bounds=(0, math.inf))
    upper = reduce(partial(apply, "min"), bounds.upper)
    if not bounds.lower:
        return Reparameterization(unknown.key, subtract(upper, unknown), jacobian=None, bounds=(0, math.inf))
    lower = reduce(partial(apply, "max"), bounds.lower)
    width = subtract(upper, lower)
    return Reparameterization(
        unknown.key, add(lower, multiply(width, unknown)), jacobian=width, bounds=(0, 1)
    )
