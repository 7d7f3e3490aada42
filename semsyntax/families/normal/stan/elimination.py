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

type _Done = tuple[int, ...]  # the variables eliminated so far, in order


def schedule(patterns: Sequence[MissingPattern], size: int, first: int) -> tuple[list[int], list[int]]:
    """The pseudo-case of each missing cell, by variable; and the list that follow_elimination.stan reads.

    The list has `first` (the cells of earlier blocks), the numbers of entries, of pivots and of missing
    values, the cells of each of the `size` outcomes, the steps, and for each pivot its entry, that of its
    sum of squares, and its cases.
    """
    by_variable: list[list[int]] = [[] for _ in range(size)]
    spans: list[range] = []
    for pattern in patterns:
        start = spans[-1].stop if spans else 0
        spans.append(range(start, start + pattern.columns.shape[1]))
        for variable in pattern.outcomes:
            by_variable[variable] += spans[-1]
    elimination = _Elimination(by_variable)
    for pattern, span in zip(patterns, spans, strict=True):
        # The most often missing first, so that dropout gives one chain of pivots.
        elimination.add(sorted(pattern.outcomes, key=lambda v: -len(by_variable[v])), span, pattern.count)
    pivots = elimination.pivots()
    sizes = [first, elimination.last, len(pivots) // 3, sum(pivots[2::3]), *map(len, by_variable)]
    return [column for own in by_variable for column in own], sizes + elimination.steps + pivots


class _Elimination:
    """Of K, bordered by a column for each pseudo-case. Those columns are numbered after the variables."""

    def __init__(self, by_variable: list[list[int]]) -> None:
        self._size = size = len(by_variable)
        given = list(np.ndindex(size, size))
        given += [(variable, size + column) for variable, own in enumerate(by_variable) for column in own]
        self._entries: dict[tuple[_Done, int, int], int] = {
            ((), row, column): entry for entry, (row, column) in enumerate(given, _ZERO + 1)
        }
        self._weights: dict[tuple[_Done, int], int] = {}
        self._squares: dict[_Done, int] = {}
        self._cases: Counter[_Done] = Counter()
        self.last = _ZERO + len(given)
        self.steps: list[int] = []

    def add(self, order: list[int], columns: range, count: int) -> None:
        for position, variable in enumerate(order):
            done, pivot = tuple(order[:position]), tuple(order[: position + 1])
            self._cases[pivot] += count
            for column in columns:
                z = self._entry(done, variable, self._size + column)
                self._squares[pivot] = self._step(z, z, self._squares.get(pivot, _ZERO))

    def pivots(self) -> list[int]:
        found: list[int] = []
        for pivot, count in self._cases.items():
            found += self._entry(pivot[:-1], pivot[-1], pivot[-1]), self._squares[pivot], count
        return found

    def _entry(self, done: _Done, row: int, column: int) -> int:
        """Of the Schur complement."""
        key = done, min(row, column), max(row, column)
        if key not in self._entries:
            before, (_, row, column) = done[:-1], key
            self._entries[key] = self._step(
                self._weight(done, row),
                self._entry(before, done[-1], column),
                self._entry(before, row, column),
            )
        return self._entries[key]

    def _weight(self, done: _Done, row: int) -> int:
        if (done, row) not in self._weights:
            before, last = done[:-1], done[-1]
            self._weights[done, row] = self._step(
                self._entry(before, last, row), self._entry(before, last, last), 0
            )
        return self._weights[done, row]

    def _step(self, *entries: int) -> int:
        self.steps += entries
        self.last += 1
        return self.last
