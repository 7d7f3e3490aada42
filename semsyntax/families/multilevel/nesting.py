"""Cases within clusters as columns: one for each, or far fewer with the same sums of squares and products.

A pattern says which values a case lacks, and a profile which a cluster lacks. A cell is a cluster's cases
of one pattern. Clusters of one type have the same profile and cells of the same sizes, and so one
covariance matrix. With complete data there is a type for each cluster size.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from semsyntax.support.arrays import Array, Indices, Mask, distinct_rows


@dataclass(frozen=True, eq=False)
class Nesting:
    """Level 1 has columns in order of pattern, and level 2 has columns of its own."""

    patterns: Mask  # by level-1 variables
    profiles: Mask  # by level-2 variables
    profile_of: Indices  # by type, in order
    cells: Indices  # by cell of a type, in order: that type, its pattern and its size
    pattern: Indices  # by level-1 column
    owner: Indices  # the level-2 column that it belongs to
    weight: Array  # its share of the owner's effect: the root of its cell's size, or 0 for a deviation
    type_of: Indices  # by level-2 column
    ones: Array  # its value of the intercept, whose square counts the clusters behind it

    @cached_property
    def runs(self) -> list[slice]:
        """The level-1 columns of each pattern."""
        ends = np.searchsorted(self.pattern, np.arange(len(self.patterns) + 1))
        return list(map(slice, ends[:-1], ends[1:], strict=True))

    @cached_property
    def clusters_by_type(self) -> Array:
        return np.bincount(self.type_of, np.square(self.ones)).round()

    @cached_property
    def cases_by_pattern(self) -> Array:
        types, patterns, sizes = self.cells.T
        return np.bincount(patterns, sizes * self.clusters_by_type[types], len(self.patterns))

    def only(self, within: list[int], between: list[int]) -> Nesting:
        """With every other variable taken as missing."""
        patterns, profiles = np.ones_like(self.patterns), np.ones_like(self.profiles)
        patterns[:, within], profiles[:, between] = self.patterns[:, within], self.profiles[:, between]
        return replace(self, patterns=patterns, profiles=profiles)


class Design:
    """`within` is cases by variables and `between` clusters by variables, both with NaN."""

    def __init__(self, within: Array, cluster: Indices, between: Array) -> None:
        patterns, pattern_of = distinct_rows(np.isnan(within))
        profiles, profile_of = distinct_rows(np.isnan(between))
        self._cells, self._cell_of = distinct_rows(np.column_stack([cluster, pattern_of]))
        self._sizes = np.bincount(self._cell_of)
        self._first_cell = np.searchsorted(self._cells[:, 0], np.arange(len(between) + 1))
        described = np.column_stack([self._cells[:, 1], self._sizes])
        keys = [
            (profile, own.tobytes())
            for profile, own in zip(
                profile_of.tolist(), np.split(described, self._first_cell[1:-1]), strict=True
            )
        ]
        number = {key: index for index, key in enumerate(sorted(set(keys)))}
        type_of = np.array([number[key] for key in keys])
        cell_type = type_of[self._cells[:, 0]]
        self.case_order = np.argsort(pattern_of, kind="stable")
        self.each = Nesting(
            patterns,
            profiles,
            np.array([profile for profile, _ in number]),
            distinct_rows(np.column_stack([cell_type, described]))[0],
            pattern_of[self.case_order],
            cluster[self.case_order],
            np.ones(len(within)),
            type_of,
            np.ones(len(between)),
        )
        # Only a type with more clusters than each has numbers gains from a summary.
        lengths = between.shape[1] + within.shape[1] * np.diff(self._first_cell)
        is_kept = np.bincount(type_of)[type_of] <= 1 + lengths
        self._kept, self._kept_cells = np.flatnonzero(is_kept), np.flatnonzero(is_kept[self._cells[:, 0]])
        self._summarized = [np.flatnonzero(type_of == own) for own in np.unique(type_of[~is_kept])]
        in_company = self._sizes[self._cell_of] > 1
        self._deviating = [
            cases[in_company[cases]] for cases in (self.case_order[run] for run in self.each.runs)
        ]
        self.pooled, self._column_order, self._cluster_order = self._pool(lengths)

    def statistics(self, within: Array, between: Array) -> tuple[Array, Array]:
        """The columns of `pooled`, from data whose last axes are variables by cases or clusters."""
        within, between, size = np.nan_to_num(within), np.nan_to_num(between), between.shape[-2]
        means = sum_by(within, self._cell_of, len(self._sizes)) / self._sizes
        deviations, means = within - means[..., self._cell_of], means * np.sqrt(self._sizes)
        of_cases, of_clusters = [means[..., self._kept_cells]], [between[..., self._kept]]
        for members in self._summarized:
            cells = [means[..., own] for own in self._cells_of(members)]
            stacked = np.concatenate([between[..., members], *cells], axis=-2)
            mean = stacked.mean(axis=-1, keepdims=True)
            root = np.concatenate([np.sqrt(len(members)) * mean, _root(stacked - mean)], axis=-1)
            of_clusters.append(root[..., :size, :])
            of_cases += np.split(root[..., size:, :], len(cells), axis=-2) if cells else []
        of_cases += (_root(deviations[..., members]) for members in self._deviating)
        return (
            np.concatenate(of_cases, axis=-1)[..., self._column_order],
            np.concatenate(of_clusters, axis=-1)[..., self._cluster_order],
        )

    def _cells_of(self, members: Indices) -> Indices:
        """Cells by clusters, for clusters of one type."""
        count = self._first_cell[members[0] + 1] - self._first_cell[members[0]]
        return self._first_cell[members] + np.arange(count)[:, None]

    def _pool(self, lengths: Indices) -> tuple[Nesting, Indices, Indices]:
        """Describes the columns that `statistics` makes, and gives the orders that sort them."""
        each, cells = self.each, self._kept_cells
        types, ones = [each.type_of[self._kept]], [np.ones(len(self._kept))]
        columns: list[Sequence[Indices]] = [
            (self._cells[cells, 1], np.searchsorted(self._kept, self._cells[cells, 0]), self._sizes[cells])
        ]
        start = len(self._kept)
        for members in self._summarized:
            width = 1 + lengths[members[0]]
            types.append(np.full(width, each.type_of[members[0]]))
            ones.append(np.sqrt(len(members)) * np.eye(width)[0])
            for cell in self._cells_of(members)[:, 0]:
                columns.append(
                    np.broadcast_arrays(self._cells[cell, 1], start + np.arange(width), self._sizes[cell])
                )
            start += width
        for pattern, members in enumerate(self._deviating):
            zeros = np.zeros(min(len(members), each.patterns.shape[1]), dtype=int)
            columns.append((zeros + pattern, zeros, zeros))
        pattern_of, owner, sizes = np.hstack(columns)
        by_pattern, by_type = (
            np.argsort(pattern_of, kind="stable"),
            np.argsort(np.concatenate(types), kind="stable"),
        )
        pooled = replace(
            each,
            pattern=pattern_of[by_pattern],
            owner=np.argsort(by_type)[owner[by_pattern]],
            weight=np.sqrt(sizes[by_pattern]),
            type_of=np.concatenate(types)[by_type],
            ones=np.concatenate(ones)[by_type],
        )
        return pooled, by_pattern, by_type


def sum_by(values: Array, index: Indices, count: int, axis: int = -1) -> Array:
    """Along an axis, the sum of the entries that have each index."""
    order = np.argsort(index, kind="stable")
    starts = np.flatnonzero(np.diff(index[order], prepend=-1))
    sums = np.add.reduceat(values.take(order, axis), starts, axis)
    if len(starts) == count:
        return sums
    total = np.zeros((count, *np.moveaxis(sums, axis, 0).shape[1:]))
    total[index[order[starts]]] = np.moveaxis(sums, axis, 0)
    return np.moveaxis(total, 0, axis)


def _root(columns: Array) -> Array:
    return np.linalg.qr(columns.mT, mode="r").mT if columns.shape[-1] > columns.shape[-2] else columns
