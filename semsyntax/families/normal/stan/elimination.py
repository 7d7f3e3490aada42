"""Gaussian elimination of the missing values, unrolled into scalar steps for the shared program.

Most patterns lack a few values, and a matrix call for each costs far more than its arithmetic. Patterns
that begin with the same variables also share those steps.

Entries count from 1: a zero, the precision matrix K, the element of K (y - mean) for each missing cell,
and then the result of each step. A step (a, b, c) gives a b + c, or -a / b if c is 0.
"""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from semsyntax.families.normal.stan.patterns import MissingPattern

_ZERO = 1

type _Eliminated = tuple[int, ...]  # the variables eliminated so far, in order


def schedule(patterns: Sequence[MissingPattern], size: int, first: int) -> tuple[list[int], list[int]]:
    """Return each missing cell's pseudo-case, by variable, and the list that follow_elimination.stan reads.

    The list has `first` (the cells of earlier blocks), the numbers of entries, of pivots and of missing
    values, the cells of each of the `size` outcomes, the steps, and for each pivot its entry, that of its
    sum of squares, and its cases.
    """
    columns_lacking: list[list[int]] = [[] for _ in range(size)]  # by variable
    spans: list[range] = []  # each pattern's pseudo-cases
    for pattern in patterns:
        start = spans[-1].stop if spans else 0
        spans.append(range(start, start + pattern.columns.shape[1]))
        for variable in pattern.outcomes:
            columns_lacking[variable] += spans[-1]
    elimination = _Elimination(columns_lacking)
    for pattern, span in zip(patterns, spans, strict=True):
        # The most often missing first, so that dropout gives one chain of pivots.
        order = sorted(pattern.outcomes, key=lambda variable: -len(columns_lacking[variable]))
        elimination.add(order, span, pattern.count)
    pivots = elimination.pivots()
    header = [first, elimination.last_entry, len(pivots) // 3, sum(pivots[2::3]), *map(len, columns_lacking)]
    return [column for columns in columns_lacking for column in columns], header + elimination.steps + pivots


class _Elimination:
    """Records the steps of elimination in K, bordered by a column for each pseudo-case.

    Those columns are numbered after the variables. No step is recorded twice.
    """

    def __init__(self, columns_lacking: list[list[int]]) -> None:
        self._size = len(columns_lacking)
        inputs = list(np.ndindex(self._size, self._size))
        for variable, columns in enumerate(columns_lacking):
            inputs += [(variable, self._size + column) for column in columns]
        self._entries: dict[tuple[_Eliminated, int, int], int] = {
            ((), row, column): entry for entry, (row, column) in enumerate(inputs, _ZERO + 1)
        }
        self._multipliers: dict[tuple[_Eliminated, int], int] = {}
        # A pivot is known by the variables eliminated up to and including its own.
        self._sums_of_squares: dict[_Eliminated, int] = {}
        self._cases: Counter[_Eliminated] = Counter()
        self.last_entry = _ZERO + len(inputs)
        self.steps: list[int] = []

    def add(self, order: list[int], columns: range, count: int) -> None:
        """Eliminate a pattern's missing variables in this order. Its `columns` stand for `count` cases."""
        for position, variable in enumerate(order):
            eliminated = tuple(order[:position])
            pivot = (*eliminated, variable)
            self._cases[pivot] += count
            for column in columns:
                border = self._entry(eliminated, variable, self._size + column)
                sum_so_far = self._sums_of_squares.get(pivot, _ZERO)
                self._sums_of_squares[pivot] = self._step(border, border, sum_so_far)

    def pivots(self) -> list[int]:
        """List three numbers for each pivot: its entry, that of its sum of squares, and its cases."""
        numbers: list[int] = []
        for pivot, count in self._cases.items():
            numbers += [self._entry(pivot[:-1], pivot[-1], pivot[-1]), self._sums_of_squares[pivot], count]
        return numbers

    def _entry(self, eliminated: _Eliminated, row: int, column: int) -> int:
        """Return the entry that holds an element of the Schur complement of the eliminated variables."""
        row, column = min(row, column), max(row, column)  # the matrix is symmetric
        key = eliminated, row, column
        if key not in self._entries:
            before, last = eliminated[:-1], eliminated[-1]
            self._entries[key] = self._step(
                self._multiplier(eliminated, row),
                self._entry(before, last, column),
                self._entry(before, row, column),
            )
        return self._entries[key]

    def _multiplier(self, eliminated: _Eliminated, row: int) -> int:
        """Return the entry that holds the multiple of the last pivot's row that is added to this row."""
        if (eliminated, row) not in self._multipliers:
            before, last = eliminated[:-1], eliminated[-1]
            self._multipliers[eliminated, row] = self._step(
                self._entry(before, last, row), self._entry(before, last, last), 0
            )
        return self._multipliers[eliminated, row]

    def _step(self, a: int, b: int, c: int) -> int:
        """Record the step (a, b, c), and return the entry of its result."""
        self.steps += a, b, c
        self.last_entry += 1
        return self.last_entry
