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
type Factors = frozenset[Variable]


@dataclass(frozen=True)
class Reflection:
    """Latent variables that change their signs together. No later reflection changes the `deciding` ones."""

    factors: Factors
    deciding: list[Variable]
    flipped: Mask  # by parameter


def reflections(plan: Plan, symmetry: Symmetry) -> list[Reflection]:
    """List independent reflections that leave the posterior or the likelihood as it is, indicators first.

    This is Gaussian elimination modulo two.
    """
    patterns = Patterns(plan)
    latent = [
        (number, name) for number, block in enumerate(plan.blocks, 1) for name in block.structure.latent[::-1]
    ]
    basis = [frozenset([factor]) for factor in latent]

    def take(changed: Factors) -> Factors | None:
        """Remove a reflection that flips what `changed` describes, and make all the rest leave that alone."""
        chosen = next((own for own in basis if len(own & changed) % 2), None)
        if chosen is not None:
            basis[:] = [own ^ chosen if len(own & changed) % 2 else own for own in basis if own is not chosen]
        return chosen

    for changed in _held(plan, symmetry):
        take(changed)
    found = []
    for factor in _indicators_first(patterns):
        if (chosen := take(frozenset([factor]))) is not None and (flipped := flipped_by(plan, chosen)).any():
            later = frozenset().union(*basis)
            deciding = [own for own in latent if own in chosen - later and own in patterns.cells]
            found.append(Reflection(chosen, deciding, flipped))
    return found


def inexact_reflections(plan: Plan, factors: Sequence[Factors], measured: Factors) -> list[Factors]:
    """Combine these sets of factors into independent reflections that each change the posterior.

    Each is the only one to change some tie, constraint, prior or marker. Latent variables that are not
    `measured` by free loadings, such as change scores, turn along where fixed paths ask for it.
    """
    followers = [frozenset([variable]) for variable in sorted(_latent(plan) - measured)]
    waiting, found = [*followers, *factors], list[Factors]()
    for changed in _held(plan, "posterior"):
        if (chosen := next((own for own in waiting if len(own & changed) % 2), None)) is not None:
            waiting.remove(chosen)
            for group in (waiting, found):
                group[:] = [own ^ chosen if len(own & changed) % 2 else own for own in group]
            found += [chosen] if chosen & measured else []
    return found


def turned_around(
    plan: Plan, stated: Array, symmetry: Symmetry = "likelihood", by_majority: bool = True
) -> Mask:
    """Mark the parameters with a constraint or a lopsided prior whose signs come from a turned factor.

    Such a factor faces against most of its indicators, or with `by_majority=False` against its first.
    """
    is_lopsided = np.array([_is_lopsided(plan, k) for k in range(len(plan.parameters))])
    aligned = Signs(plan, stated, symmetry, by_majority).align(stated)
    return (aligned * stated < 0) & is_lopsided


def met_backwards(plan: Plan, stated: Array) -> tuple[list[int], list[int]]:
    """List the parameters whose constraints or priors these draws meet only with a factor turned around.

    The first list judges a factor by most of its indicators, and the second by its first. A factor with a
    bound or a lopsided prior on a loading has no other way to face.
    """
    latent = _latent(plan)
    suspects = [
        k
        for k, own in enumerate(plan.parameters)
        if own.kind != "loading" and _changed_by(own.cell) & latent and _is_lopsided(plan, k)
    ]
    if not suspects or plan.prior_only:
        return [], []
    draws = stated.reshape(-1, stated.shape[-1])
    by_most, by_first = (
        [k for k in suspects if share[k] > CLEAR]
        for share in (turned_around(plan, draws, "loadings", rule).mean(axis=0) for rule in (True, False))
    )
    return by_most, by_first


def flipped_by(plan: Plan, factors: Factors) -> Mask:
    """By parameter: whether reflecting these factors changes the sign of its first row."""
    return np.array(
        [len(_changed_by(parameter.cell) & factors) % 2 for parameter in plan.parameters], dtype=bool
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
        self._coordinates, self._patterns = Coordinates(plan), Patterns(plan)
        self.judges: list[tuple[Variable, Pattern]] = []  # by reflection; each axis faces the way to go
        self._turns: list[float] = []
        draws = draws.reshape(-1, draws.shape[-1])
        for batch in self._batches():
            values = self._coordinates.values(self.align(draws))
            factors = {
                copy for own in batch for factor in own.deciding for copy in self._patterns.copies_of(factor)
            }
            loadings = {factor: self._patterns.loadings(factor, values) for factor in factors}
            patterns = self._patterns.find(loadings)
            for reflection in batch:
                agreements = {own: patterns[own].agreement(loadings[own]) for own in reflection.deciding}
                judge = max(agreements, key=lambda own: np.abs(agreements[own]).mean())
                # Where a constraint makes two first loadings differ in sign, most indicators have their way.
                weights = {own: patterns[own].majority / 2 + (not by_majority) for own in agreements}
                votes = sum(weights[f] * own @ np.sign(agreements[judge]) for f, own in agreements.items())
                self.judges.append((judge, patterns[judge]))
                self._turns.append(1.0 if votes >= 0 else -1.0)

    def align(self, stated: Array) -> Array:
        return self._aligned(stated)[0]

    def turned(self, stated: Array) -> Mask:
        """Say, along a last axis of reflections, which ones `align` applies."""
        return self._aligned(stated)[1]

    def _aligned(self, stated: Array) -> tuple[Array, Mask]:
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
        is_stated = all(
            c.slot is None or (c.slot < stated.shape[-1] and not c.row.near) for c in pattern.cells
        )
        values = stated if is_stated else self._coordinates.values(stated)
        return self._turns[number] * pattern.agreement(self._patterns.loadings(factor, values))

    def _batches(self) -> Iterator[Sequence[Reflection]]:
        """Group the reflections by the order of their factors, since each needs its indicators aligned."""
        order = _orders(self._patterns)
        return (
            list(own)
            for _, own in groupby(self.reflections, lambda own: min(map(order.__getitem__, own.deciding)))
        )


def _orders(patterns: Patterns) -> dict[Variable, int]:
    """By factor: 1 if its indicators are observed, 2 for a second-order factor, and so on."""
    order = dict.fromkeys(patterns.cells, 1)
    for factor in reversed(patterns.cells):  # each block's causal order, backwards
        cells = patterns.cells[factor]
        if cells[0].row.op == "=~" and cells[0].row.lhs == factor[1]:
            order[factor] = 1 + max(order.get(ends(cell.row)[0], 0) for cell in cells)
        else:  # its paths tell its direction, once the other factors have theirs
            order[factor] = len(order) + len(order) - list(order).index(factor)
    return order


def _indicators_first(patterns: Patterns) -> list[Variable]:
    order = _orders(patterns)
    return sorted(order, key=order.__getitem__)


def _changed_by(cell: Cell) -> Factors:
    """Return the variables whose reflection changes this cell's sign."""
    target, source = ends(cell.row)
    return frozenset([target]) if cell.row.op == "~1" else frozenset([target]) ^ {source}


def _held(plan: Plan, symmetry: Symmetry) -> list[Factors]:
    """List sets of factors of which a symmetry must reflect an even number."""
    latent = _latent(plan)
    return list(dict.fromkeys(own for changed in _must_not_flip(plan, symmetry) if (own := changed & latent)))


def _latent(plan: Plan) -> Factors:
    return frozenset(
        (number, name) for number, block in enumerate(plan.blocks, 1) for name in block.structure.latent
    )


def _is_lopsided(plan: Plan, k: int) -> bool:
    has_sign = plan.parameters[k].kind not in {"variance", "threshold"}
    return has_sign and (not plan.parameters[k].prior.symmetric or k in plan.constrained)


def _must_not_flip(plan: Plan, symmetry: Symmetry) -> Iterator[Factors]:
    cells = {cell.row.name: cell for block in plan.blocks for cell in block.reported}
    for cell in cells.values():
        if cell.row.near:
            yield _changed_by(cell) ^ _changed_by(cells[cell.row.near])
        if plan.parameter(cell) is None and not cell.row.is_zero:
            yield _changed_by(cell)
    in_equalities = {leaf.key for own in plan.design.equations.solved.values() for leaf in leaves(own)}
    for k, parameter in enumerate(plan.parameters):
        yield from (_changed_by(parameter.cell) ^ _changed_by(cell) for cell in parameter.cells[1:])
        counts = symmetry == "posterior" or (symmetry == "loadings" and parameter.kind == "loading")
        if parameter.cell.row.key in in_equalities or (counts and _is_lopsided(plan, k)):
            yield _changed_by(parameter.cell)
