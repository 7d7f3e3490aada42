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
    """What each column of two-level data stands for: a case or a cluster, or a pseudo-case of several.

    Level 1 has columns in order of pattern, and level 2 has columns of its own.
    """

    patterns: Mask  # True where a value is missing, shape (patterns, level-1 variables)
    profiles: Mask  # True where a value is missing, shape (profiles, level-2 variables)
    profile_of: Indices  # each type's profile, in increasing order, shape (types,)
    cells: Indices  # the type, pattern and size of each cell of each type, sorted, shape (cells, 3)
    # These three have an entry for each level-1 column.
    pattern: Indices
    owner: Indices  # the level-2 column that it belongs to
    weight: Array  # its share of the owner's effect: the root of its cell's size, or 0 for a deviation
    # These two have an entry for each level-2 column.
    type_of: Indices
    ones: Array  # its value of the intercept, whose square counts the clusters behind it

    @cached_property
    def runs(self) -> list[slice]:
        """The level-1 columns of each pattern."""
        ends = np.searchsorted(self.pattern, np.arange(len(self.patterns) + 1))
        return list(map(slice, ends[:-1], ends[1:], strict=True))

    @cached_property
    def clusters_by_type(self) -> Array:
        """The number of clusters of each type, shape (types,)."""
        return np.bincount(self.type_of, np.square(self.ones)).round()

    @cached_property
    def size_of_type(self) -> Array:
        """The number of cases in one cluster of each type, shape (types,)."""
        types, _, sizes = self.cells.T
        return np.bincount(types, sizes, len(self.profile_of))

    @cached_property
    def cases_by_pattern(self) -> Array:
        """The number of cases with each pattern, shape (patterns,)."""
        types, patterns, sizes = self.cells.T
        return np.bincount(patterns, sizes * self.clusters_by_type[types], len(self.patterns))

    def only(self, within: list[int], between: list[int]) -> Nesting:
        """Return the nesting in which all but these variables of each level are taken as missing."""
        patterns = np.ones_like(self.patterns)
        patterns[:, within] = self.patterns[:, within]
        profiles = np.ones_like(self.profiles)
        profiles[:, between] = self.profiles[:, between]
        return replace(self, patterns=patterns, profiles=profiles)


class Design:
    """Which cluster each case is in and which values are missing, and the pooling that this allows.

    `within` is cases by variables and `between` clusters by variables, both with NaN.
    """

    unpooled: Nesting  # with a column for each case and for each cluster
    case_order: Indices  # the case in each level-1 column of `unpooled`
    pooled: Nesting  # with the columns that `statistics` makes

    def __init__(self, within: Array, cluster_of_case: Indices, between: Array) -> None:
        patterns, pattern_of_case = distinct_rows(np.isnan(within))
        profiles, profile_of_cluster = distinct_rows(np.isnan(between))
        cells, self._cell_of_case = distinct_rows(np.column_stack([cluster_of_case, pattern_of_case]))
        self._cluster_of_cell, self._pattern_of_cell = cells.T
        self._cell_sizes = np.bincount(self._cell_of_case)
        # Each cluster's first cell, and then the number of cells.
        self._first_cell = np.searchsorted(self._cluster_of_cell, np.arange(len(between) + 1))

        pattern_and_size = np.column_stack([self._pattern_of_cell, self._cell_sizes])
        cells_by_cluster = np.split(pattern_and_size, self._first_cell[1:-1])
        type_of_cluster, profile_of_type = _number_types(profile_of_cluster, cells_by_cluster)
        cells_of_types, _ = distinct_rows(
            np.column_stack([type_of_cluster[self._cluster_of_cell], pattern_and_size])
        )
        self.case_order = np.argsort(pattern_of_case, kind="stable")
        self.unpooled = Nesting(
            patterns=patterns,
            profiles=profiles,
            profile_of=profile_of_type,
            cells=cells_of_types,
            pattern=pattern_of_case[self.case_order],
            owner=cluster_of_case[self.case_order],
            weight=np.ones(len(within)),
            type_of=type_of_cluster,
            ones=np.ones(len(between)),
        )

        # A cluster's numbers are its level-2 values and its cells' means. Only a type with more clusters
        # than each has numbers gains from a summary, and the other clusters are kept as they are.
        numbers_by_cluster = between.shape[1] + within.shape[1] * np.diff(self._first_cell)
        is_kept = np.bincount(type_of_cluster)[type_of_cluster] <= 1 + numbers_by_cluster
        self._kept_clusters = np.flatnonzero(is_kept)
        self._kept_cells = np.flatnonzero(is_kept[self._cluster_of_cell])
        self._summarized_clusters = [  # by type
            np.flatnonzero(type_of_cluster == number) for number in np.unique(type_of_cluster[~is_kept])
        ]
        # By pattern, the cases that can deviate from their cell's mean.
        shares_cell = self._cell_sizes[self._cell_of_case] > 1
        cases_by_pattern = [self.case_order[run] for run in self.unpooled.runs]
        self._deviating_cases = [cases[shares_cell[cases]] for cases in cases_by_pattern]
        self.pooled, self._within_order, self._between_order = self._pool(numbers_by_cluster)

    def statistics(self, within: Array, between: Array) -> tuple[Array, Array]:
        """Pool data of this design into each level's columns of `pooled`, shape (..., variables, columns).

        The data have the shapes (..., variables, cases) and (..., variables, clusters).
        """
        within = np.nan_to_num(within)
        between = np.nan_to_num(between)
        between_count = between.shape[-2]
        cell_means = sum_by(within, self._cell_of_case, len(self._cell_sizes)) / self._cell_sizes
        deviations = within - cell_means[..., self._cell_of_case]
        weighted_means = cell_means * np.sqrt(self._cell_sizes)

        within_columns = [weighted_means[..., self._kept_cells]]
        between_columns = [between[..., self._kept_clusters]]
        for clusters in self._summarized_clusters:
            # With all its numbers in one column, each cluster of a type is like a case of one sample.
            by_cell = [weighted_means[..., cells] for cells in self._cells_of(clusters)]
            stacked = np.concatenate([between[..., clusters], *by_cell], axis=-2)
            mean = stacked.mean(axis=-1, keepdims=True)
            root = np.concatenate([np.sqrt(len(clusters)) * mean, _scatter_root(stacked - mean)], axis=-1)
            between_columns.append(root[..., :between_count, :])
            if by_cell:
                within_columns += np.split(root[..., between_count:, :], len(by_cell), axis=-2)
        within_columns += (_scatter_root(deviations[..., cases]) for cases in self._deviating_cases)
        return (
            np.concatenate(within_columns, axis=-1)[..., self._within_order],
            np.concatenate(between_columns, axis=-1)[..., self._between_order],
        )

    def _cells_of(self, clusters: Indices) -> Indices:
        """Return the cells of some clusters of one type, shape (cells of the type, clusters)."""
        count = self._first_cell[clusters[0] + 1] - self._first_cell[clusters[0]]
        return self._first_cell[clusters] + np.arange(count)[:, None]

    def _pool(self, numbers_by_cluster: Indices) -> tuple[Nesting, Indices, Indices]:
        """Describe the columns that `statistics` makes, and return the orders that sort each level's."""
        unpooled, kept_cells = self.unpooled, self._kept_cells
        # Level 2's columns have a type and an intercept, and level 1's a pattern, an owner and a cell size.
        types = [unpooled.type_of[self._kept_clusters]]
        ones = [np.ones(len(self._kept_clusters))]
        kept_owners = np.searchsorted(self._kept_clusters, self._cluster_of_cell[kept_cells])
        within_columns: list[Sequence[Indices]] = [
            (self._pattern_of_cell[kept_cells], kept_owners, self._cell_sizes[kept_cells])
        ]
        start = len(self._kept_clusters)
        for clusters in self._summarized_clusters:
            width = 1 + numbers_by_cluster[clusters[0]]  # the mean, and a root of the scatter around it
            types.append(np.full(width, unpooled.type_of[clusters[0]]))
            ones.append(np.sqrt(len(clusters)) * np.eye(width)[0])
            owners = start + np.arange(width)
            for cell in self._cells_of(clusters)[:, 0]:
                within_columns.append(
                    np.broadcast_arrays(self._pattern_of_cell[cell], owners, self._cell_sizes[cell])
                )
            start += width
        for pattern, cases in enumerate(self._deviating_cases):
            zeros = np.zeros(min(len(cases), unpooled.patterns.shape[1]), dtype=int)
            within_columns.append((zeros + pattern, zeros, zeros))

        pattern_of_column, owner, sizes = np.hstack(within_columns)
        by_pattern = np.argsort(pattern_of_column, kind="stable")
        by_type = np.argsort(np.concatenate(types), kind="stable")
        pooled = replace(
            unpooled,
            pattern=pattern_of_column[by_pattern],
            owner=np.argsort(by_type)[owner[by_pattern]],
            weight=np.sqrt(sizes[by_pattern]),
            type_of=np.concatenate(types)[by_type],
            ones=np.concatenate(ones)[by_type],
        )
        return pooled, by_pattern, by_type


def _number_types(profile_of_cluster: Indices, cells_by_cluster: list[Indices]) -> tuple[Indices, Indices]:
    """Return each cluster's type and each type's profile, given the pattern and size of every cell."""
    keys = [
        (profile, cells.tobytes())
        for profile, cells in zip(profile_of_cluster.tolist(), cells_by_cluster, strict=True)
    ]
    type_of_key = {key: number for number, key in enumerate(sorted(set(keys)))}
    return np.array([type_of_key[key] for key in keys]), np.array([profile for profile, _ in type_of_key])


def sum_by(values: Array, index: Indices, count: int, axis: int = -1) -> Array:
    """Sum the entries along an axis that have each `index`, which leaves that axis `count` long."""
    order = np.argsort(index, kind="stable")
    starts = np.flatnonzero(np.diff(index[order], prepend=-1))
    sums = np.add.reduceat(values.take(order, axis), starts, axis)
    if len(starts) == count:
        return sums
    total = np.zeros((count, *np.moveaxis(sums, axis, 0).shape[1:]))
    total[index[order[starts]]] = np.moveaxis(sums, axis, 0)
    return np.moveaxis(total, 0, axis)


def _scatter_root(columns: Array) -> Array:
    """Return no more columns than there are rows, with the same sums of squares and products."""
    return np.linalg.qr(columns.mT, mode="r").mT if columns.shape[-1] > columns.shape[-2] else columns
