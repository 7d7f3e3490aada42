"""Reflections of latent variables that leave the posterior unchanged.

A factor scaled by its variance has two mirror-image modes. Reflecting draws into one of them is
exact, where bounding a loading at zero would distort the posterior of a weak indicator.
"""

from collections.abc import Callable, Iterator
from itertools import accumulate

import numpy as np

from semsyntax.arrays import Array
from semsyntax.plan.parts import Cell, Plan
from semsyntax.table.rows import PATH_KINDS


class Signs:
    """Turns draws of the stated quantities towards the mode in which each first loading is positive."""

    def __init__(self, plan: Plan, mode: Array, precision: Array) -> None:
        """`mode` is any mode; `precision` weighs each path's say."""
        leads = [] if plan.prior_only else _reflections(plan)
        self._flips = np.array([flipped for _, flipped in leads], dtype=bool).reshape(-1, len(mode))
        self.count = len(leads)  # of independent reflections
        mode = mode.copy()
        for lead, flipped in leads:
            if mode[lead] < 0:
                mode[flipped] *= -1
        # Only paths that a single reflection changes vote, so that each is decided on its own.
        voters = self._flips & (self._flips.sum(axis=0) == 1)
        voters[:, plan.of_kind("covariance", "intercept")] = False
        self._votes = voters * mode * precision

    def align(self, stated: Array) -> Array:
        if not self.count:
            return stated
        reflected = (stated @ self._votes.T < 0).astype(float)
        return np.where(reflected @ self._flips % 2, -stated, stated)


def _reflections(plan: Plan) -> list[tuple[int, list[bool]]]:
    """For each independent reflection: the one leading path that only it flips, and all that it flips.

    A set of latent variables is a bit set, and this is Gaussian elimination modulo two.
    """
    offsets = list(accumulate((len(block.names) for block in plan.blocks), initial=0))
    basis = [1 << offsets[b] + variable for b, block in enumerate(plan.blocks) for variable in block.latent]

    def mask_of(cell: Cell) -> int:
        """The variables whose reflection changes this cell's sign."""
        own = 1 << cell.target if cell.row.op == "~1" else (1 << cell.target) ^ (1 << cell.source)
        return own << offsets[cell.row.block - 1]

    def take(mask: int, others: list[int]) -> int | None:
        """Removes a reflection that flips `mask`, and makes all the rest leave it alone."""
        chosen = next((reflection for reflection in basis if _flips(reflection, mask)), None)
        if chosen is not None:
            basis.remove(chosen)
            for group in (basis, others):
                group[:] = [r ^ chosen if _flips(r, mask) else r for r in group]
        return chosen

    for mask in _must_not_flip(plan, mask_of):
        take(mask, [])
    leads, reflections = [], list[int]()
    for k in plan.of_kind(*PATH_KINDS):
        if (chosen := take(mask_of(plan.parameters[k].cell), reflections)) is not None:
            leads.append(k)
            reflections.append(chosen)
    masks = [mask_of(parameter.cell) for parameter in plan.parameters]
    return [(k, [_flips(r, mask) for mask in masks]) for k, r in zip(leads, reflections, strict=True)]


def _must_not_flip(plan: Plan, mask_of: Callable[[Cell], int]) -> Iterator[int]:
    cells = {cell.row.name: cell for block in plan.blocks for cell in block.reported}
    for cell in cells.values():
        if cell.row.near:
            yield mask_of(cell) ^ mask_of(cells[cell.row.near])
        if plan.parameter(cell) is None and not cell.row.is_zero:
            yield mask_of(cell)
    for k, parameter in enumerate(plan.parameters):
        yield from (mask_of(parameter.cell) ^ mask_of(cell) for cell in parameter.cells[1:])
        if not parameter.prior.symmetric or k in plan.constrained:
            yield mask_of(parameter.cell)


def _flips(reflection: int, mask: int) -> bool:
    return (reflection & mask).bit_count() % 2 == 1
