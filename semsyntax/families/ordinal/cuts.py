"""Where an ordinal block's answers lie among its cuts, and the corners that its two-way tables need."""

from dataclasses import dataclass
from functools import cache

import numpy as np

from semsyntax.families.ordinal.subsets import CaseSubset, PairCells, item_columns, pair_cells
from semsyntax.plan.coordinates import cell_value
from semsyntax.plan.parts import Block, Cell
from semsyntax.support.arrays import Array, Indices, distinct_rows

FAR = 1e6  # stands for an infinite threshold
_STEEPEST = 3.0  # in residual SDs from one node to the next


def cuts_of(block: Block) -> list[Cell | float]:
    """Minus infinity, every item's thresholds, and infinity."""
    return [-FAR, *(cell for own in block.thresholds.values() for cell in own), FAR]


def answer_cuts(block: Block, items: Indices, answers: Indices) -> tuple[Indices, Indices]:
    """The positions among the cuts of the two ends of each answer. With no answer, those are infinite."""
    counts = np.array([len(own) for own in block.thresholds.values()])
    before = (np.cumsum(counts) - counts)[items] + answers
    unbounded = (answers < 0) | (answers == counts[items])
    return np.where(answers > 0, before, 0), np.where(unbounded, counts.sum() + 1, before + 1)


@cache
def grid(nodes: int) -> Array:
    """Evenly spaced, which for a smooth integrand with normal tails is nearly as good as any rule.

    More nodes also reach further, so comparing two grids tests the tails as well as the spacing.
    """
    points = 2.2 * nodes**0.22 * np.linspace(-1, 1, nodes)
    points.flags.writeable = False
    return points


@cache
def steepest(nodes: int) -> float:
    """The slope of an item's curve, in residual SDs to a factor's SD, past which a grid sees only a step.

    Slopes are bent towards it, since on steps the likelihood would be a staircase that stops the sampler.
    """
    return float(_STEEPEST / np.diff(grid(nodes))[0])


@dataclass(frozen=True, eq=False)
class Corners:
    """A cell's probability comes from four entries of: 0, 1, the CDF at each point and at each corner."""

    cells: PairCells
    points: Indices  # by point: its item, its stratum and its cut
    corners: Indices  # by corner, in order of their items: two points
    of_cells: Indices  # four by cells: high-high, the two mixed ones, low-low


def find_corners(block: Block, part: CaseSubset) -> Corners:
    cells, last = pair_cells(part), len(cuts_of(block)) - 1
    low, high = answer_cuts(block, cells.items, cells.answers)
    cuts = np.array([np.column_stack([a[:, 0], b[:, 1]]) for a in (high, low) for b in (high, low)])
    finite = (cuts > 0) & (cuts < last)
    described = np.stack(np.broadcast_arrays(cells.items, cells.stratum[:, None], cuts), axis=-1)
    points, found = distinct_rows(described[finite])
    point = np.full(cuts.shape, -1)
    point[finite] = found
    inner = finite.all(axis=-1)
    corners, found = distinct_rows(np.hstack([points[point[inner], 0], point[inner]]))
    of_cells = 2 + point.max(axis=-1)  # with no finite end, this is the entry 1
    of_cells[inner] = 2 + len(points) + found
    of_cells[(cuts == 0).any(axis=-1)] = 0
    return Corners(cells, points, corners[:, 2:], of_cells)


def cut_values(block: Block, values: Array) -> Array:
    """Along the last axis."""
    cuts = [cell_value(cut, values) if isinstance(cut, Cell) else cut for cut in cuts_of(block)]
    return np.stack(np.broadcast_arrays(values[..., 0], *cuts)[1:], axis=-1)


def answers_of(block: Block, responses: Array, values: Array) -> Array:
    """Cases with the category, counted from 0, in place of each response."""
    cases, cuts, first = responses.copy(), cut_values(block, values), 1
    for column, own in zip(item_columns(block), block.thresholds.values(), strict=True):
        cases[..., column] = np.searchsorted(cuts[first : first + len(own)], responses[..., column])
        first += len(own)
    return cases
