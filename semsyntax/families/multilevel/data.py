"""A data frame split into groups, and each group into its two levels."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from semsyntax.data.clusters import cluster_labels, number_clusters
from semsyntax.data.dataset import Dataset, Grouping, left_out
from semsyntax.data.frames import numeric_columns
from semsyntax.data.sample import Sample, dependent_columns, guiding_sample
from semsyntax.errors import Place, SemError, listing
from semsyntax.frontend.table.roles import Names, Roles
from semsyntax.frontend.table.rows import ParameterTable
from semsyntax.support.arrays import Array, Indices
from semsyntax.support.blocks import BlockKey


@dataclass(frozen=True, eq=False)
class Clustered:
    """One group's values. Those of a variable that is on both levels are on the first."""

    rows: Indices  # where its cases are in the input
    within: Array  # cases by level-1 variables
    cluster_of_case: Indices  # zero-based, shape (cases,)
    between: Array  # clusters by level-2 variables
    labels: pd.Index  # of the clusters


def roles_by_group(table: ParameterTable) -> list[tuple[Roles, Roles]]:
    """Return the roles of each group's variables on level 1 and on level 2."""
    roles = table.roles_by_block
    return [(roles[key.below], between) for key, between in roles.items() if key.level == 2]


def nest(
    frame: pd.DataFrame,
    column: str,
    numbers: Indices,
    observed: Sequence[tuple[Names, Names]],
    mentions: Mapping[str, Place],
    keep_blank: bool = False,
) -> list[Clustered]:
    """Split a frame into groups and levels. `numbers` has each row's group, counted from 0.

    `observed` has each group's variables on level 1 and on level 2, in the order of the result's columns.
    A row with values on level 2 alone is a case only under `keep_blank`.
    """
    names = list(dict.fromkeys(name for lower, upper in observed for name in (*lower, *upper)))
    values = pd.DataFrame(numeric_columns(frame, {name: mentions[name] for name in names}, {}), columns=names)
    labels = cluster_labels(frame, column)
    groups = []
    for group, (lower, upper) in enumerate(observed):
        own = values[(numbers == group) & values[[*lower, *upper]].notna().any(axis=1)]
        cluster, ids = number_clusters(labels[own.index], frame.index[own.index], column, sort=True)
        by_cluster = own[[name for name in upper if name not in lower]].groupby(cluster)
        for name, varies in (by_cluster.min() < by_cluster.max()).items():
            if varies.any():
                at = own.index[(cluster == varies.idxmax()) & own[name].notna()]
                rows = [
                    f"{own[name][i]:.10g} at index {frame.index[i]}"
                    for i in own[name][at].drop_duplicates().index
                ]
                raise SemError(
                    f"'{name}' is on level 2 only, but varies within {varies.sum():,} of the clusters in "
                    f"'{column}'. In cluster {ids[varies.idxmax()]} it is {listing(rows, 4)}."
                )
        is_case = own[list(lower)].notna().any(axis=1).to_numpy() | keep_blank
        between = by_cluster.first().reindex(columns=list(upper)).to_numpy(dtype=float)
        groups.append(
            Clustered(
                own.index[is_case].to_numpy(),
                own[list(lower)].to_numpy()[is_case],
                cluster[is_case],
                between,
                ids,
            )
        )
    return groups


def split_levels(
    frame: pd.DataFrame,
    grouping: Grouping,
    column: str,
    table: ParameterTable,
) -> Dataset:
    numbers = grouping.numbers(frame)
    observed = [(within.observed, between.observed) for within, between in roles_by_group(table)]
    groups = nest(frame, column, numbers, observed, table.mentions)
    samples: dict[BlockKey, Sample] = {}
    for group, (clustered, (lower, upper)) in enumerate(zip(groups, observed, strict=True), 1):
        by_level = _samples(clustered, lower, upper, grouping.where(group - 1))
        samples |= {BlockKey(group, level): sample for level, sample in enumerate(by_level, 1)}
    rows = tuple(own.rows for own in groups)
    return Dataset(
        samples,
        grouping,
        frame.index,
        rows,
        left_out(numbers, rows, "on level 1"),
        cluster=column,
        clusters=tuple(own.labels for own in groups),
    )


def _samples(data: Clustered, lower: tuple[str, ...], upper: tuple[str, ...], where: str) -> list[Sample]:
    """A split variable gets the moments of its deviations on level 1, and of its means on level 2."""
    split, count = [name for name in lower if name in upper], len(data.labels)
    if count < 2:
        raise SemError(f"A two-level model needs two or more clusters; there are {count}{where}.")
    within, between = pd.DataFrame(data.within, columns=lower), pd.DataFrame(data.between, columns=upper)
    by_cluster, spread = within[split].groupby(data.cluster_of_case), within[split].std()
    deviations, between[split] = within[split] - by_cluster.transform("mean"), by_cluster.mean()
    for variation, place, level in (
        (deviations, "within any cluster", 2),
        (between[split], "between clusters", 1),
    ):
        if constant := [f"'{name}'" for name in split if variation[name].std() <= 1e-6 * spread[name]]:
            raise SemError(
                f"There is no variation {place} in {listing(constant)}{where}. Put it on level {level} only."
            )
    filled = deviations.fillna(0).to_numpy()
    if len(within) - count > len(split) and (collinear := dependent_columns(filled.T @ filled)):
        raise SemError(
            f"Columns {listing([repr(split[at]) for at in collinear])} are collinear within clusters{where}."
        )
    degrees = (by_cluster.count() - 1).clip(lower=0).sum()
    within[split] = deviations * np.sqrt(deviations.count() / degrees) + within[split].mean()
    return [
        replace(
            guiding_sample(lower, within.to_numpy(), split, where),
            raw=data.within,
            cluster_of_case=data.cluster_of_case,
        ),
        replace(guiding_sample(upper, between.to_numpy(), split, f" on level 2{where}"), raw=data.between),
    ]
