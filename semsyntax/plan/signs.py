"""Reflections of latent variables that leave the posterior unchanged.

A factor scaled by its variance has two mirror-image modes. Reflecting draws into one of them is
exact, where bounding a loading at zero would distort the posterior of a weak indicator.
"""

from collections.abc import Iterator

import numpy as np

from semsyntax.arrays import Array
from semsyntax.plan.parts import Cell, Plan


class Signs:
    """Turns draws towards the mode in which each factor's first loading is positive."""

    def __init__(self, plan: Plan, mode: Array, precision: Array) -> None:
        """`mode` is any mode, on lavaan's scale; `precision` weighs each path's say."""
        leads = _reflections(plan)
        self._flips = np.array([flipped for _, flipped in leads], dtype=bool).reshape(-1, len(mode))
        mode = mode.copy()
        for lead, flipped in leads:
            if mode[lead] < 0:
                mode[flipped] *= -1
        # Only paths that a single reflection changes vote, so that each is decided on its own.
        voters = self._flips & (self._flips.sum(axis=0) == 1)
        voters[:, plan.of_kind("covariance", "intercept")] = False
        self._votes = voters * mode * precision

    def align(self, values: Array) -> Array:
        if not len(self._flips):
            return values
        reflected = (values @ self._votes.T < 0).astype(float)
        return np.where(reflected @ self._flips % 2, -values, values)


def _reflections(plan: Plan) -> list[tuple[int, list[bool]]]:
    """For each independent reflection: the one leading path that only it flips, and all that it flips.

    A set of latent variables is a bit set, and this is Gaussian elimination modulo two.
    """
    basis = [1 << variable for variable in plan.block.latent]

    def take(mask: int, others: list[int]) -> int | None:
        """Removes a reflection that flips `mask`, and makes all the rest leave it alone."""
        chosen = next((reflection for reflection in basis if _flips(reflection, mask)), None)
        if chosen is not None:
            basis.remove(chosen)
            for group in (basis, others):
                group[:] = [r ^ chosen if _flips(r, mask) else r for r in group]
        return chosen

    for mask in _must_not_flip(plan):
        take(mask, [])
    leads, reflections = [], list[int]()
    for k in plan.of_kind("loading", "regression"):
        if (chosen := take(_mask(plan.parameters[k].cell), reflections)) is not None:
            leads.append(k)
            reflections.append(chosen)
    masks = [_mask(parameter.cell) for parameter in plan.parameters]
    return [(k, [_flips(r, mask) for mask in masks]) for k, r in zip(leads, reflections, strict=True)]


def _must_not_flip(plan: Plan) -> Iterator[int]:
    for cell in plan.block.cells:
        if cell.parameter is None and not cell.row.is_zero:
            yield _mask(cell)
    for parameter in plan.parameters:
        yield from (_mask(parameter.cell) ^ _mask(cell) for cell in parameter.cells[1:])
        if not parameter.prior.symmetric:
            yield _mask(parameter.cell)


def _mask(cell: Cell) -> int:
    """The variables whose reflection changes this cell's sign."""
    return 1 << cell.target if cell.row.op == "~1" else (1 << cell.target) ^ (1 << cell.source)


def _flips(reflection: int, mask: int) -> bool:
    return (reflection & mask).bit_count() % 2 == 1
