"""Reflections of latent variables: those that leave the posterior, or just the likelihood, unchanged.

A factor scaled by its variance has two mirror-image modes. Reflecting draws into one of them is
exact, where bounding a loading at zero would distort the posterior of a weak indicator.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Literal

import numpy as np

from semsyntax.frontend.algebra.formula import leaves
from semsyntax.plan.coordinates import Coordinates
from semsyntax.plan.directions import CLEAR, Pattern, Patterns
from semsyntax.plan.parts import Cell, Plan
from semsyntax.plan.scaling.scales import Variable, ends
from semsyntax.support.arrays import Array, Mask

# What a reflection leaves as it is. "loadings" is the likelihood with the priors and constraints on loadings.
type Symmetry = Literal["posterior", "loadings", "likelihood"]
# A set of latent variables. As a reflection it is a vector modulo two, so `^` applies two in turn.
type Factors = frozenset[Variable]


@dataclass(frozen=True)
class Reflection:
    """Latent variables that change their signs together."""

    factors: Factors
    deciding: list[Variable]  # the factors that show whether to reflect; no later reflection changes them
    flipped: Mask  # whether each parameter changes its sign, shape (parameters,)


def reflections(plan: Plan, symmetry: Symmetry) -> list[Reflection]:
    """List independent reflections that leave the posterior or the likelihood as it is, indicators first.

    This is Gaussian elimination modulo two.
    """
    patterns = Patterns(plan)
    latent = [
        (block_number, name)
        for block_number, block in enumerate(plan.blocks, 1)
        for name in reversed(block.structure.latent)
    ]
    basis = [frozenset([factor]) for factor in latent]
    for fixed_sign in _fixed_signs(plan, symmetry):
        _take_pivot(basis, fixed_sign)
    independent = []
    for factor in _indicators_first(patterns):
        pivot = _take_pivot(basis, frozenset([factor]))
        if pivot is None:
            continue
        flipped = flipped_by(plan, pivot)
        if flipped.any():
            settled = pivot.difference(*basis)
            deciding = [variable for variable in latent if variable in settled and variable in patterns.cells]
            independent.append(Reflection(pivot, deciding, flipped))
    return independent


def inexact_reflections(plan: Plan, factors: Sequence[Factors], measured: Factors) -> list[Factors]:
    """Combine these sets of factors into independent reflections that each change the posterior.

    Each is the only one to change some tie, constraint, prior or marker. Latent variables that are not
    `measured` by free loadings, such as change scores, turn along where fixed paths ask for it.
    """
    followers = [frozenset([variable]) for variable in sorted(_latent(plan) - measured)]
    basis = [*followers, *factors]
    inexact: list[Factors] = []
    for fixed_sign in _fixed_signs(plan, "posterior"):
        pivot = _first_to_flip(basis, fixed_sign)
        if pivot is None:
            continue
        basis.remove(pivot)
        basis = _eliminated(basis, pivot, fixed_sign)
        inexact = _eliminated(inexact, pivot, fixed_sign)
        if pivot & measured:
            inexact.append(pivot)
    return inexact


def turned_around(
    plan: Plan, stated: Array, symmetry: Symmetry = "likelihood", by_majority: bool = True
) -> Mask:
    """Mark the parameters with a constraint or an asymmetric prior whose signs come from a turned factor.

    Such a factor faces against most of its indicators, or with `by_majority=False` against its first. The
    result has the shape of `stated`, (..., parameters).
    """
    prefers_a_sign = np.array([_prefers_a_sign(plan, k) for k in range(len(plan.parameters))])
    aligned = Signs(plan, stated, symmetry, by_majority).align(stated)
    return (aligned * stated < 0) & prefers_a_sign


def met_backwards(plan: Plan, stated: Array) -> tuple[list[int], list[int]]:
    """List the parameters whose constraints or priors these draws meet only with a factor turned around.

    The first list judges a factor by most of its indicators, and the second by its first. A factor with a
    bound or an asymmetric prior on a loading has no other way to face.
    """
    latent = _latent(plan)
    suspects = [
        k
        for k, parameter in enumerate(plan.parameters)
        if parameter.kind != "loading" and _changed_by(parameter.cell) & latent and _prefers_a_sign(plan, k)
    ]
    if not suspects or plan.prior_only:
        return [], []
    draws = stated.reshape(-1, stated.shape[-1])

    def clearly_turned(by_majority: bool) -> list[int]:
        share = turned_around(plan, draws, "loadings", by_majority).mean(axis=0)
        return [k for k in suspects if share[k] > CLEAR]

    return clearly_turned(by_majority=True), clearly_turned(by_majority=False)


def flipped_by(plan: Plan, factors: Factors) -> Mask:
    """Mark the parameters whose leading cell changes its sign when these factors are reflected."""
    return np.array(
        [_flips(factors, _changed_by(parameter.cell)) for parameter in plan.parameters], dtype=bool
    )


class Signs:
    """Turns draws of the stated quantities so that every factor faces one way, which `draws` decide.

    That is the way in which the first loading is positive, or the first that is clearly not zero. With
    `by_majority`, it is the way of most of the indicators, which does not depend on their order.
    """

    def __init__(
        self, plan: Plan, draws: Array, symmetry: Symmetry = "posterior", by_majority: bool = False
    ) -> None:
        self.reflections = [] if plan.prior_only else reflections(plan, symmetry)
        self._coordinates = Coordinates(plan)
        self._patterns = Patterns(plan)
        # For each reflection, the factor whose loadings show most clearly whether a draw needs it.
        self.judges: list[tuple[Variable, Pattern]] = []
        # For each reflection, 1 if its judge should face along the pattern's axis, and -1 if against it.
        self._wanted_signs: list[float] = []
        draws = draws.reshape(-1, draws.shape[-1])
        for batch in self._batches():
            self._choose_judges(batch, draws, by_majority)

    def align(self, stated: Array) -> Array:
        """Reflect each point, of shape (..., parameters), so that its factors face the chosen way."""
        return self._aligned_and_turned(stated)[0]

    def turned(self, stated: Array) -> Mask:
        """Say which reflections `align` applies to each point, shape (..., reflections)."""
        return self._aligned_and_turned(stated)[1]

    def _choose_judges(self, batch: Sequence[Reflection], draws: Array, by_majority: bool) -> None:
        """Choose a judge and a direction for each reflection, once those before the batch are applied."""
        values = self._coordinates.values(self.align(draws))
        deciding = [factor for reflection in batch for factor in reflection.deciding]
        copies = {copy for factor in deciding for copy in self._patterns.copies_of(factor)}
        loadings = {factor: self._patterns.loadings(factor, values) for factor in copies}
        patterns = self._patterns.find(loadings)
        for reflection in batch:
            agreements = {
                factor: patterns[factor].agreement(loadings[factor]) for factor in reflection.deciding
            }
            judge = max(agreements, key=lambda factor: np.abs(agreements[factor]).mean())
            votes = sum(
                _weight_of_vote(patterns[factor], by_majority) * agreement @ np.sign(agreements[judge])
                for factor, agreement in agreements.items()
            )
            self.judges.append((judge, patterns[judge]))
            self._wanted_signs.append(1.0 if votes >= 0 else -1.0)

    def _aligned_and_turned(self, stated: Array) -> tuple[Array, Mask]:
        """Apply, where a point needs it, each reflection that has a judge so far."""
        turned = np.zeros((*stated.shape[:-1], len(self.judges)), dtype=bool)
        for number, reflection in enumerate(self.reflections[: len(self.judges)]):
            turned[..., number] = self._facing(number, stated) < 0
            if turned[..., number].any():
                stated = np.where(turned[..., number, None] & reflection.flipped, -stated, stated)
        return stated, turned

    def _facing(self, number: int, stated: Array) -> Array:
        """Return a number that is positive where the factors of this reflection face the chosen way."""
        factor, pattern = self.judges[number]
        # A loading is its own stated quantity, unless it follows from others.
        loadings_are_stated = all(
            cell.slot is None or (cell.slot < stated.shape[-1] and not cell.row.near)
            for cell in pattern.cells
        )
        values = stated if loadings_are_stated else self._coordinates.values(stated)
        return self._wanted_signs[number] * pattern.agreement(self._patterns.loadings(factor, values))

    def _batches(self) -> list[list[Reflection]]:
        """Group the reflections by the order of their factors, since each needs its indicators aligned."""
        orders = _factor_orders(self._patterns)

        def lowest_order(reflection: Reflection) -> int:
            return min(orders[factor] for factor in reflection.deciding)

        return [list(batch) for _, batch in groupby(self.reflections, lowest_order)]


def _weight_of_vote(pattern: Pattern, by_majority: bool) -> float:
    """Return the weight of a factor's vote to face along its axis. A negative one votes against."""
    if by_majority:
        return pattern.majority / 2
    # Where a constraint makes two first loadings differ in sign, most indicators have their way.
    return pattern.majority / 2 + 1


def _flips(reflection: Factors, sign: Factors) -> bool:
    """Say whether a reflection changes a sign that is the product of the signs of some factors."""
    return len(reflection & sign) % 2 == 1


def _first_to_flip(basis: Sequence[Factors], sign: Factors) -> Factors | None:
    """Return the first of these reflections that changes a sign, if any does."""
    return next((reflection for reflection in basis if _flips(reflection, sign)), None)


def _eliminated(basis: Sequence[Factors], pivot: Factors, sign: Factors) -> list[Factors]:
    """Combine each reflection that changes a sign with the pivot, which does too, so that none then does."""
    return [reflection ^ pivot if _flips(reflection, sign) else reflection for reflection in basis]


def _take_pivot(basis: list[Factors], sign: Factors) -> Factors | None:
    """Remove and return a reflection that changes a sign, and make the rest of `basis` leave that alone."""
    pivot = _first_to_flip(basis, sign)
    if pivot is not None:
        basis[:] = _eliminated([reflection for reflection in basis if reflection is not pivot], pivot, sign)
    return pivot


def _factor_orders(patterns: Patterns) -> dict[Variable, int]:
    """Return each factor's order: 1 if its indicators are observed, 2 if it is of second order, and so on."""
    orders = dict.fromkeys(patterns.cells, 1)
    for factor in reversed(patterns.cells):  # each block's causal order, backwards
        cells = patterns.cells[factor]
        if cells[0].row.op == "=~" and cells[0].row.lhs == factor[1]:
            orders[factor] = 1 + max(orders.get(ends(cell.row)[0], 0) for cell in cells)
        else:  # it has no loadings, and its paths tell its direction once the other factors have theirs
            orders[factor] = 2 * len(orders) - list(orders).index(factor)
    return orders


def _indicators_first(patterns: Patterns) -> list[Variable]:
    """List the factors, each after those that are its indicators."""
    orders = _factor_orders(patterns)
    return sorted(orders, key=lambda factor: orders[factor])


def _changed_by(cell: Cell) -> Factors:
    """Return the variables whose reflection changes this cell's sign."""
    target, source = ends(cell.row)
    return frozenset([target]) if cell.row.op == "~1" else frozenset([target]) ^ {source}


def _fixed_signs(plan: Plan, symmetry: Symmetry) -> list[Factors]:
    """List the distinct sets of latent variables of which a symmetry must reflect an even number."""
    latent = _latent(plan)
    latent_sets = (variables & latent for variables in _must_not_flip(plan, symmetry))
    return list(dict.fromkeys(factors for factors in latent_sets if factors))


def _latent(plan: Plan) -> Factors:
    """Return the latent variables of all blocks."""
    return frozenset(
        (block_number, name)
        for block_number, block in enumerate(plan.blocks, 1)
        for name in block.structure.latent
    )


def _prefers_a_sign(plan: Plan, k: int) -> bool:
    """Say whether a reflection can flip a parameter that has an asymmetric prior or is in a constraint."""
    has_sign = plan.parameters[k].kind not in {"variance", "threshold"}
    return has_sign and (not plan.parameters[k].prior.symmetric or k in plan.constrained)


def _must_not_flip(plan: Plan, symmetry: Symmetry) -> Iterator[Factors]:
    """Yield each sign that a symmetry must keep, as the variables whose reflection changes it.

    A fixed or derived value keeps its sign. So does a parameter in an equality, and one that prefers a sign
    if the symmetry counts its prior. Tied or nearly tied values keep the product of their signs.
    """
    cells = {cell.row.name: cell for block in plan.blocks for cell in block.reported}
    for cell in cells.values():
        if cell.row.near:
            yield _changed_by(cell) ^ _changed_by(cells[cell.row.near])
        if plan.parameter(cell) is None and not cell.row.is_zero:
            yield _changed_by(cell)
    equalities = plan.design.equations.solved.values()
    in_equalities = {leaf.key for formula in equalities for leaf in leaves(formula)}
    for k, parameter in enumerate(plan.parameters):
        for tied_cell in parameter.cells[1:]:
            yield _changed_by(parameter.cell) ^ _changed_by(tied_cell)
        prior_counts = symmetry == "posterior" or (symmetry == "loadings" and parameter.kind == "loading")
        if parameter.cell.row.key in in_equalities or (prior_counts and _prefers_a_sign(plan, k)):
            yield _changed_by(parameter.cell)
