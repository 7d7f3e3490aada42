"""One group of a two-level model in a specialized program.

Both levels' variables are stacked: x has the covariates of level 1 and then those of level 2, and y has the
outcomes of level 1 alone, then those on both levels, then those of level 2 alone.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from semsyntax.backends.stan.specialized.statements import GroupWriter, Writing
from semsyntax.backends.symbols import Line
from semsyntax.families.normal.stan.matrices import Matrices
from semsyntax.families.normal.stan.specialized import moments_by, pattern_table
from semsyntax.plan.parts import Block
from semsyntax.support.arrays import Array, Indices, distinct_rows

DATA_NAMES = (
    *(
        "N",
        "J",
        "mean_w",
        "mean_b",
        "within_cov",
        "n_sizes",
        "cluster_size",
        "n_clusters",
        "size_mean",
        "size_cov",
    ),
    *(
        "n_cells",
        "cluster",
        "pattern",
        "cell_size",
        "cell_mean",
        "n_patterns",
        "n_present",
        "present",
        "within_df",
    ),
)


class TwoLevelWriter(GroupWriter):
    """Writes the likelihood of deviations within clusters and of the clusters' means.

    A cell is the cases of one cluster that lack the same values; in a casewise program, it is one case. A
    cluster's values of the outcomes of level 2 alone are a cell too.

    Attributes:
        p, q: The lengths of y and of x.
        p_within: How many of y, which are the first, are on level 1.
        by_cell: Whether the data enter cell by cell, and not by the size of complete clusters.
    """

    def __init__(self, writing: Writing, blocks: Sequence[Block]) -> None:
        super().__init__(writing, blocks)
        within, between = blocks
        self.units = f"J{self.suffix}"
        self._within = Matrices(writing, within, _one_level_outcomes(within) + within.split, ending="_w")
        self._between = Matrices(writing, between, between.split + _one_level_outcomes(between), ending="_b")
        self.p_within = len(self._within.y)
        self.p = self.p_within + len(_one_level_outcomes(between))
        self.q = len(self._within.x) + len(self._between.x)
        self.by_cell = writing.casewise or not self._is_complete()

    def legend(self) -> list[str]:
        levels = {"Level 1": self._within, "Level 2": self._between}
        return [f"{level}, {line}" for level, matrices in levels.items() for line in matrices.legend()]

    def functions(self) -> list[str]:
        of_moments = [] if self._writing.casewise else ["multi_normal_sample_lpdf"]
        return [*of_moments, "cluster_log_lik"] if self.by_cell else of_moments

    def matrices(self) -> list[Line]:
        return [
            ("", "Level 1, within clusters"),
            *self._within.moments(),
            ("", "Level 2, between clusters"),
            *self._between.moments(),
            ("", "Both levels, stacked"),
            *self._stacked(),
        ]

    def means_name(self, block: Block) -> str:
        return ("mean_w" if block is self.blocks[0] else "mean_b") + self.suffix

    def data(self) -> dict[str, Any]:
        data = self._cell_data() if self.by_cell else self._size_data()
        data = {name + self.suffix: value for name, value in data.items()}
        return data | self._means()

    def _stacked(self) -> Iterator[Line]:
        """Yield the statements that place each level's moments among all of y."""
        p, q_within = self.p, len(self._within.x)
        rows = {"w": f"1:{self.p_within}", "b": f"{p - len(self._between.y) + 1}:{p}"}
        is_whole = {level: at == f"1:{p}" for level, at in rows.items()}
        if all(is_whole.values()):
            yield f"vector[{p}] mu = mu_w + mu_b;", ""
        else:
            yield f"vector[{p}] mu = zeros_vector({p});", ""
            yield from ((f"mu[{at}] += mu_{level};", "") for level, at in rows.items())
        if self.q:
            yield f"matrix[{p}, {self.q}] Pi = rep_matrix(0, {p}, {self.q});", ""
        if self._within.x:
            yield f"Pi[{rows['w']}, 1:{q_within}] = Pi_w;", ""
        if self._between.x:
            yield f"Pi[{rows['b']}, {q_within + 1}:{self.q}] = Pi_b;", ""
        for level, name in (("w", "Within"), ("b", "Between")):
            if is_whole[level]:
                yield f"matrix[{p}, {p}] {name} = Sigma_{level};", ""
            else:
                yield f"matrix[{p}, {p}] {name} = rep_matrix(0, {p}, {p});", ""
                yield f"{name}[{rows[level]}, {rows[level]}] = Sigma_{level};", ""

    def _is_complete(self) -> bool:
        """Say whether every cluster has cases, and no value is missing. Without data, that is assumed."""
        if self.blocks[0].sample is None:
            return True
        cases, clusters, cluster_of_case = self._stacked_data()
        has_gaps = (
            np.isnan(cases[:, : self.q + self.p_within]).any()
            or np.isnan(clusters[:, self.q + self.p_within :]).any()
        )
        return not has_gaps and len(np.unique(cluster_of_case)) == len(clusters)

    def _stacked_data(self) -> tuple[Array, Array, Indices]:
        """Return (x, y) for each case and for each cluster, and each case's cluster.

        A case lacks the outcomes of level 2 alone. A cluster lacks those of level 1, and has 0 for the
        covariates of level 1.
        """
        within, between = self.blocks
        cluster_of_case = within.data.cluster_of_case
        assert cluster_of_case is not None

        def columns(block: Block, variables: Sequence[int]) -> Array:
            return block.data.cases[:, [block.observed.index(variable) for variable in variables]]

        q_within, end_within = len(self._within.x), self.q + self.p_within
        clusters = np.full((between.data.size, self.q + self.p), np.nan)
        clusters[:, :q_within] = 0
        clusters[:, q_within : self.q] = columns(between, self._between.x)
        cases = clusters[cluster_of_case]
        clusters[:, end_within:] = columns(between, _one_level_outcomes(between))
        cases[:, :q_within] = columns(within, self._within.x)
        cases[:, self.q : end_within] = columns(within, self._within.y)
        return cases, clusters, cluster_of_case

    def _size_data(self) -> dict[str, Any]:
        """Return the covariances within clusters, and for each size the moments of the clusters' means."""
        cases, clusters, cluster_of_case = self._stacked_data()
        end_within = self.q + self.p_within
        cases[:, end_within:] = clusters[cluster_of_case, end_within:]
        sizes, means = _means_by(cluster_of_case, cases)
        deviations = cases - means[cluster_of_case]
        distinct_sizes, size_of_cluster = np.unique(sizes, return_inverse=True)
        counts, size_means, size_covs = moments_by(size_of_cluster, means)
        return {
            "N": len(cases),
            "J": len(clusters),
            "within_cov": deviations.T @ deviations / (len(cases) - len(clusters)),
            "n_sizes": len(distinct_sizes),
            "cluster_size": distinct_sizes,
            "n_clusters": counts,
            "size_mean": size_means,
            "size_cov": size_covs,
        }

    def _cell_data(self) -> dict[str, Any]:
        """Return the cells' means in order of cluster, and each pattern's covariances within cells."""
        cases, clusters, cluster_of_case = self._stacked_data()
        rows = np.vstack([cases, clusters])
        cluster_of_row = np.append(cluster_of_case, np.arange(len(clusters)))
        has_outcome = ~np.isnan(rows[:, self.q :]).all(axis=1)
        rows, cluster_of_row = rows[has_outcome], cluster_of_row[has_outcome]
        patterns, pattern_of_row = pattern_table(np.isnan(rows[:, self.q :]))
        rows = np.nan_to_num(rows)
        keys = [cluster_of_row, pattern_of_row]
        if self._writing.casewise:
            keys.append(np.arange(len(rows)))
        cells, cell_of_row = distinct_rows(np.column_stack(keys))
        sizes, means = _means_by(cell_of_row, rows)
        order = np.argsort(cells[:, 0], kind="stable")
        data = patterns | {
            "J": len(clusters),
            "n_cells": len(cells),
            "cluster": cells[order, 0] + 1,
            "pattern": cells[order, 1] + 1,
            "cell_size": sizes[order],
            "cell_mean": means[order].T,
        }
        if self._writing.casewise:
            return data
        counts, _, covs = moments_by(pattern_of_row, rows - means[cell_of_row])
        df = counts - np.bincount(cells[:, 1])
        return data | {"within_df": df, "within_cov": covs * (counts / np.maximum(df, 1))[:, None, None]}


def _one_level_outcomes(block: Block) -> list[int]:
    """List the observed variables of a level that are neither fixed covariates nor on the other level."""
    outcomes = block.observed[len(block.structure.covariates) :]
    return [variable for variable in outcomes if variable not in block.split]


def _means_by(set_of_row: Indices, rows: Array) -> tuple[Indices, Array]:
    """Return the size and the means of each set of rows, shapes (sets,) and (sets, columns)."""
    sizes = np.bincount(set_of_row)
    return sizes, np.column_stack([np.bincount(set_of_row, column) / sizes for column in rows.T])
