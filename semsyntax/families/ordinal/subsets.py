"""The cases of an ordinal block, collapsed to distinct rows and to the cells of two-way tables."""

from dataclasses import dataclass
from itertools import combinations
from weakref import WeakKeyDictionary

import numpy as np

from semsyntax.plan.parts import Block
from semsyntax.support.arrays import Array, Indices, distinct_rows


@dataclass(frozen=True, eq=False)
class CaseSubset:
    """The cases that have the same continuous variables, as distinct rows.

    A stratum is one distinct set of values of those variables. With none of them, there is one stratum.
    """

    continuous_columns: list[int]  # the observed columns of those variables
    strata: Array  # shape (continuous variables, strata)
    stratum: Indices  # each distinct row's stratum, shape (rows,)
    answers: Indices  # categories counted from 0, with -1 for no answer, shape (rows, items)
    counts: Array  # the number of cases in each distinct row, shape (rows,)
    members: Indices  # the positions of the cases in the block's data
    row_of_member: Indices  # each member's distinct row

    @property
    def stratum_counts(self) -> Array:
        """The number of cases in each stratum, shape (strata,)."""
        return np.bincount(self.stratum, self.counts, self.strata.shape[1])


@dataclass(frozen=True, eq=False)
class PairCells:
    """The occupied cells of a subset's two-way tables. A lone answer has a cell of its item with itself."""

    stratum: Indices  # each cell's stratum, shape (cells,)
    items: Indices  # shape (cells, 2)
    answers: Indices  # shape (cells, 2); the second is -1 in a cell of one item
    # These three have an entry for each time that a distinct row falls in a cell.
    row: Indices
    cell: Indices
    share: Array  # the row's weight in the cell, which is such that each answer counts once
    counts: Array  # the weighted number of cases in each cell, shape (cells,)


def split_subsets(cases: Array, items: list[int], counts: Indices | None = None) -> list[CaseSubset]:
    """Split cases by which continuous variables they have, and collapse each subset to its distinct rows.

    `items` are the ordinal columns. `counts` says how many cases each row stands for, if not one.
    """
    continuous = [column for column in range(cases.shape[1]) if column not in items]
    patterns, pattern_of_case = distinct_rows(~np.isnan(cases[:, continuous]))
    subsets = []
    for number, pattern in enumerate(patterns):
        members = np.flatnonzero(pattern_of_case == number)
        columns = [column for column, is_present in zip(continuous, pattern, strict=True) if is_present]
        strata, stratum = distinct_rows(cases[np.ix_(members, columns)])
        answers = np.nan_to_num(cases[np.ix_(members, items)], nan=-1).astype(int)
        rows, row_of_member = distinct_rows(np.column_stack([stratum, answers]))
        row_counts = np.bincount(row_of_member, None if counts is None else counts[members]).astype(float)
        subsets.append(
            CaseSubset(columns, strata.T, rows[:, 0], rows[:, 1:], row_counts, members, row_of_member)
        )
    return subsets


def pair_cells(subset: CaseSubset) -> PairCells:
    """Tabulate every pair of items within each of a subset's strata."""
    is_answered = subset.answers >= 0
    answer_counts = is_answered.sum(axis=1)
    items = range(is_answered.shape[1])

    def table_entries(rows: Indices, first: int, second: int) -> Indices:
        """Return each of these rows with its stratum, the two items and its two answers, shape (rows, 6)."""
        second_answer = -1 if first == second else subset.answers[rows, second]
        columns = rows, subset.stratum[rows], first, second, subset.answers[rows, first], second_answer
        return np.column_stack(np.broadcast_arrays(*columns))

    of_pairs = [
        table_entries(np.flatnonzero(is_answered[:, first] & is_answered[:, second]), first, second)
        for first, second in combinations(items, 2)
    ]
    of_lone_answers = [
        table_entries(np.flatnonzero(is_answered[:, item] & (answer_counts == 1)), item, item)
        for item in items
    ]
    entries = np.concatenate(of_pairs + of_lone_answers)
    row = entries[:, 0]
    cells, cell = distinct_rows(entries[:, 1:])
    share = 1 / np.maximum(answer_counts[row] - 1, 1)
    return PairCells(
        stratum=cells[:, 0],
        items=cells[:, 1:3],
        answers=cells[:, 3:],
        row=row,
        cell=cell,
        share=share,
        counts=np.bincount(cell, share * subset.counts[row]),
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


def threshold_counts(block: Block) -> Indices:
    """Return each item's number of thresholds, which is one less than its categories, shape (items,)."""
    return np.array([len(thresholds) for thresholds in block.thresholds.values()])
