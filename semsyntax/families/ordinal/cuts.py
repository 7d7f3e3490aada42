"""Where an ordinal block's answers lie among its cuts, and the corners that its two-way tables need.

The cuts are all the block's thresholds in one vector, between two stand-ins for minus and plus infinity.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np

from semsyntax.families.ordinal.subsets import (
    CaseSubset,
    PairCells,
    item_columns,
    pair_cells,
    threshold_counts,
)
from semsyntax.plan.coordinates import cell_value
from semsyntax.plan.parts import Block, Cell
from semsyntax.support.arrays import Array, Indices, distinct_rows

FAR = 1e6  # stands for an infinite threshold
_STEEPEST = 3.0  # the most that a response's mean moves from one node to the next, in residual SDs


def cuts_of(block: Block) -> list[Cell | float]:
    """List a block's cuts: minus infinity, every item's thresholds, and infinity."""
    return [-FAR, *(cell for thresholds in block.thresholds.values() for cell in thresholds), FAR]


def answer_cuts(block: Block, items: Indices, answers: Indices) -> tuple[Indices, Indices]:
    """Return the positions of the cuts below and above each answer; the infinite ones if it is -1, for none.

    Items and answers count from 0, and are broadcast against each other.
    """
    counts = threshold_counts(block)
    below = (np.cumsum(counts) - counts)[items] + answers
    is_open_above = (answers < 0) | (answers == counts[items])
    return np.where(answers > 0, below, 0), np.where(is_open_above, counts.sum() + 1, below + 1)


@cache
def grid(nodes: int) -> Array:
    """Return the quadrature nodes for a standard normal factor, shape (nodes,).

    They are evenly spaced, which for a smooth integrand with normal tails is nearly as good as any rule.
    More nodes also reach further, so comparing two grids tests the tails as well as the spacing.
    """
    points = 2.2 * nodes**0.22 * np.linspace(-1, 1, nodes)
    points.flags.writeable = False
    return points


@cache
def steepest(nodes: int) -> float:
    """Return the slope of an item's curve past which a grid sees only a step, in residual SDs per factor SD.

    Slopes are bent towards it, since on steps the likelihood would be a staircase that stops the sampler.
    """
    return float(_STEEPEST / np.diff(grid(nodes))[0])


@dataclass(frozen=True, eq=False)
class Corners:
    """The places at which normal CDFs give the probabilities of the cells of two-way tables.

    A point is one item's finite cut in one stratum, and a corner is two points. A cell's probability comes
    from four entries of the vector (0, 1, the CDF at each point, the bivariate CDF at each corner).
    """

    cells: PairCells
    points: Indices  # each point's item, stratum and cut, shape (points, 3)
    corners: Indices  # each corner's two points, in order of their items, shape (corners, 2)
    cell_entries: Indices  # positions in the vector, shape (4, cells): high-high, high-low, low-high, low-low


def find_corners(block: Block, subset: CaseSubset) -> Corners:
    """Find the distinct points and corners that bound the occupied cells of a subset's two-way tables."""
    cells = pair_cells(subset)
    low, high = answer_cuts(block, cells.items, cells.answers)
    # The two items' cuts at the four corners of each cell, shape (4, cells, 2).
    cuts = np.array(
        [np.column_stack([first[:, 0], second[:, 1]]) for first in (high, low) for second in (high, low)]
    )
    is_finite = (cuts > 0) & (cuts < len(cuts_of(block)) - 1)
    item_stratum_cut = np.stack(np.broadcast_arrays(cells.items, cells.stratum[:, None], cuts), axis=-1)
    points, point_numbers = distinct_rows(item_stratum_cut[is_finite])
    point_of_cut = np.full(cuts.shape, -1)
    point_of_cut[is_finite] = point_numbers

    both_finite = is_finite.all(axis=-1)
    point_pairs = point_of_cut[both_finite]
    # The items lead each row, so that the corners are sorted by them.
    corners, corner_numbers = distinct_rows(np.hstack([points[point_pairs, 0], point_pairs]))

    cell_entries = 2 + point_of_cut.max(axis=-1)  # with no finite cut, this is the entry 1
    cell_entries[both_finite] = 2 + len(points) + corner_numbers
    cell_entries[(cuts == 0).any(axis=-1)] = 0
    return Corners(cells, points, corners[:, 2:], cell_entries)


def cut_values(block: Block, values: Array) -> Array:
    """Return all thresholds between the two stand-ins for infinity, shape (..., thresholds + 2)."""
    cuts = [cell_value(cut, values) if isinstance(cut, Cell) else cut for cut in cuts_of(block)]
    return np.stack(np.broadcast_arrays(values[..., 0], *cuts)[1:], axis=-1)


def answers_of(block: Block, responses: Array, values: Array) -> Array:
    """Return the cases with its category, counted from 0, in place of each latent response."""
    cases = responses.copy()
    cuts = cut_values(block, values)
    start = 1
    for column, thresholds in zip(item_columns(block), block.thresholds.values(), strict=True):
        stop = start + len(thresholds)
        cases[..., column] = np.searchsorted(cuts[start:stop], responses[..., column])
        start = stop
    return cases
