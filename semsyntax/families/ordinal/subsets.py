"""The cases of an ordinal block, collapsed to distinct rows and to the cells of two-way tables."""

from dataclasses import dataclass
from itertools import combinations
from weakref import WeakKeyDictionary

import numpy as np

from semsyntax.plan.parts import Block
from semsyntax.support.arrays import Array, Indices, distinct_rows


@dataclass(frozen=True, eq=False)
class CaseSubset:
    """The cases that have the same continuous variables, as distinct rows."""

    given: list[int]  # the columns of those variables
    strata: Array  # their distinct values, variables by strata
    stratum: Indices  # of each distinct row
    answers: Indices  # distinct rows by items, with -1 for none
    counts: Array  # of each distinct row
    members: Indices  # the cases
    row_of: Indices  # each one's distinct row

    @property
    def weights(self) -> Array:
        return np.bincount(self.stratum, self.counts, self.strata.shape[1])


@dataclass(frozen=True, eq=False)
class PairCells:
    """The occupied cells of a part's two-way tables. A lone answer has a cell of its item with itself."""

    stratum: Indices
    items: Indices  # cells by two
    answers: Indices  # cells by two; the second is -1 in a cell of one item
    row: Indices  # for each membership of a distinct row in a cell: the row,
    cell: Indices  # the cell,
    share: Array  # and its weight, which is such that each answer counts once
    counts: Array


def split_subsets(cases: Array, items: list[int], counts: Indices | None = None) -> list[CaseSubset]:
    continuous = [column for column in range(cases.shape[1]) if column not in items]
    present, pattern_of = distinct_rows(~np.isnan(cases[:, continuous]))
    parts = []
    for pattern, there in enumerate(present):
        members = np.flatnonzero(pattern_of == pattern)
        given = [column for column, is_there in zip(continuous, there, strict=True) if is_there]
        strata, stratum = distinct_rows(cases[np.ix_(members, given)])
        answers = np.nan_to_num(cases[np.ix_(members, items)], nan=-1).astype(int)
        rows, row_of = distinct_rows(np.column_stack([stratum, answers]))
        weights = np.bincount(row_of, None if counts is None else counts[members]).astype(float)
        parts.append(CaseSubset(given, strata.T, rows[:, 0], rows[:, 1:], weights, members, row_of))
    return parts


def pair_cells(part: CaseSubset) -> PairCells:
    answered = part.answers >= 0
    count, size = answered.sum(axis=1), answered.shape[1]
    found = []
    for first, second in (*combinations(range(size), 2), *((item, item) for item in range(size))):
        rows = np.flatnonzero(answered[:, first] & (answered[:, second] if first < second else count == 1))
        other = part.answers[rows, second] if first < second else -1
        found.append(
            np.column_stack(
                np.broadcast_arrays(rows, part.stratum[rows], first, second, part.answers[rows, first], other)
            )
        )
    every = np.concatenate(found)
    cells, cell = distinct_rows(every[:, 1:])
    row = every[:, 0]
    share = 1 / np.maximum(count[row] - 1, 1)
    return PairCells(
        cells[:, 0],
        cells[:, 1:3],
        cells[:, 3:],
        row,
        cell,
        share,
        np.bincount(cell, share * part.counts[row]),
    )


_SUBSETS: WeakKeyDictionary[Block, list[CaseSubset]] = WeakKeyDictionary()


def subsets_of(block: Block) -> list[CaseSubset]:
    """Return a block's cases, split by which continuous variables they have. It is computed once a block."""
    if block not in _SUBSETS:
        sample = block.data
        _SUBSETS[block] = (
            [] if sample.raw is None else split_subsets(sample.raw, item_columns(block), sample.counts)
        )
    return _SUBSETS[block]


def item_columns(block: Block) -> list[int]:
    """Return the positions of the ordinal variables among a block's observed ones."""
    return [block.observed.index(item) for item in block.thresholds]
