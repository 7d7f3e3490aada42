"""Ordinal columns: their categories, and their cases collapsed to distinct rows."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from semsyntax.arrays import Array, Indices
from semsyntax.errors import SemError

type Categories = Mapping[str, tuple[Any, ...]]


def categories_of(name: str, column: pd.Series, merges_text: bool = True) -> tuple[Any, ...]:
    """Those that occur, in order. A level that no case has would have a threshold that nothing informs.

    1 and "1" are one category, unless `merges_text` is off, as it was for the fits in files of format 1.
    """
    if isinstance(column.dtype, pd.CategoricalDtype) and column.dtype.ordered:
        return tuple(column.cat.remove_unused_categories().cat.categories)
    found = list(column.dropna().unique())
    numbers = pd.to_numeric(pd.Series(found, dtype=object), errors="coerce").astype(float)
    if not np.isfinite(numbers).all():
        word = found[int(np.argmin(np.isfinite(numbers)))]
        raise SemError(
            f"The ordinal column '{name}' holds {word!r}, which has no order of its own. "
            "Give it as numbers, or as pd.Categorical(values, categories=[...], ordered=True)."
        )
    if merges_text and any(isinstance(value, str) for value in found):
        return tuple(int(number) if number.is_integer() else number for number in sorted(set(numbers)))
    return tuple(found[index] for index in np.argsort(numbers.to_numpy()))


def codes_of(name: str, column: pd.Series, categories: tuple[Any, ...]) -> Array:
    """Each answer's category counted from 0, or NaN."""
    known = pd.Index(categories, dtype=object)
    positions, answers = pd.factorize(column)
    answers = answers.astype(object)
    # "1" is the category 1 if there is no category "1"; and a saved fit has intervals and dates as text.
    matches = np.full(len(answers), -1)
    for form in (answers, pd.to_numeric(answers, errors="coerce"), answers.map(str)):
        matches = np.where(matches < 0, known.get_indexer(form), matches)
    codes = np.append(matches, -1)[positions]
    if len(unknown := np.flatnonzero((codes < 0) & column.notna().to_numpy())):
        cell, row = column.iloc[unknown[0]], column.index[unknown[0]]
        raise SemError(f"Column '{name}' holds '{cell}' at index {row}, which is not one of its categories.")
    return np.where(codes < 0, np.nan, codes)


@dataclass(frozen=True, eq=False)
class Part:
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


def split_parts(cases: Array, items: list[int], counts: Indices | None = None) -> list[Part]:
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
        parts.append(Part(given, strata.T, rows[:, 0], rows[:, 1:], weights, members, row_of))
    return parts


def pair_cells(part: Part) -> PairCells:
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


def distinct_rows(rows: Any) -> tuple[Any, Indices]:
    """Sorted, and which of them each row is. Much faster than np.unique along an axis."""
    order = np.lexsort(rows.T[::-1]) if rows.shape[1] else np.arange(len(rows))
    is_new = np.ones(len(rows), dtype=bool)
    is_new[1:] = (rows[order][1:] != rows[order][:-1]).any(axis=1)
    inverse = np.empty(len(rows), dtype=int)
    inverse[order] = np.cumsum(is_new) - 1
    return rows[order][is_new], inverse
