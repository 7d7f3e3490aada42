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
    """One group's data on both levels. A split variable has its values on level 1, and NaN on level 2."""

    rows: Indices  # the positions of its cases in the input
    within: Array  # shape (cases, level-1 variables)
    cluster_of_case: Indices  # zero-based, shape (cases,)
    between: Array  # shape (clusters, level-2 variables)
    labels: pd.Index  # each cluster's label in the input


def roles_by_group(table: ParameterTable) -> list[tuple[Roles, Roles]]:
    """Return the roles of each group's variables on level 1 and on level 2."""
    roles = table.roles_by_block
    return [(roles[key.below], between) for key, between in roles.items() if key.level == 2]


def nest(
    frame: pd.DataFrame,
    column: str,
    group_of_row: Indices,
    observed: Sequence[tuple[Names, Names]],
    mentions: Mapping[str, Place],
    keep_blank: bool = False,
) -> list[Clustered]:
    """Split a frame into groups, which count from 0, and into levels by the clusters in `column`.

    `observed` has each group's variables on level 1 and on level 2, in the order of the result's columns.
    A row with values on level 2 alone is a case only under `keep_blank`.
    """
    names = list(dict.fromkeys(name for within, between in observed for name in (*within, *between)))
    values = pd.DataFrame(numeric_columns(frame, {name: mentions[name] for name in names}, {}), columns=names)
    label_of_row = cluster_labels(frame, column)
    groups = []
    for group, (within_names, between_names) in enumerate(observed):
        has_values = values[[*within_names, *between_names]].notna().any(axis=1)
        rows = values[(group_of_row == group) & has_values]
        cluster_of_row, labels = number_clusters(
            label_of_row[rows.index], frame.index[rows.index], column, sort=True
        )
        between_only = rows[[name for name in between_names if name not in within_names]]
        _check_constant_in_clusters(between_only, cluster_of_row, labels, column, frame.index)
        within = rows[list(within_names)]
        between = between_only.groupby(cluster_of_row).first().reindex(columns=list(between_names))
        is_case = within.notna().any(axis=1).to_numpy() | keep_blank
        groups.append(
            Clustered(
                rows=rows.index[is_case].to_numpy(),
                within=within.to_numpy()[is_case],
                cluster_of_case=cluster_of_row[is_case],
                between=between.to_numpy(dtype=float),
                labels=labels,
            )
        )
    return groups


def _check_constant_in_clusters(
    values: pd.DataFrame, cluster_of_row: Indices, labels: pd.Index, column: str, input_index: pd.Index
) -> None:
    """Refuse a level-2 variable that varies within a cluster. `values` is indexed by input position."""
    by_cluster = values.groupby(cluster_of_row)
    for name, varies in (by_cluster.min() < by_cluster.max()).items():
        if not varies.any():
            continue
        cluster = varies.idxmax()
        distinct = values[name][cluster_of_row == cluster].dropna().drop_duplicates()
        examples = [f"{value:.10g} at index {input_index[row]}" for row, value in distinct.items()]
        raise SemError(
            f"'{name}' is on level 2 only, but varies within {varies.sum():,} of the clusters in "
            f"'{column}'. In cluster {labels[cluster]} it is {listing(examples, 4)}."
        )


def split_levels(frame: pd.DataFrame, grouping: Grouping, column: str, table: ParameterTable) -> Dataset:
    """Split the user's cases into a sample for each group and level, by the clusters in `column`."""
    group_of_row = grouping.group_of_row(frame)
    observed = [(within.observed, between.observed) for within, between in roles_by_group(table)]
    groups = nest(frame, column, group_of_row, observed, table.mentions)
    samples: dict[BlockKey, Sample] = {}
    for group, (clustered, names) in enumerate(zip(groups, observed, strict=True), 1):
        by_level = _level_samples(clustered, *names, grouping.where(group - 1))
        samples |= {BlockKey(group, level): sample for level, sample in enumerate(by_level, 1)}
    rows = tuple(clustered.rows for clustered in groups)
    return Dataset(
        samples,
        grouping,
        frame.index,
        rows,
        left_out(group_of_row, rows, "on level 1"),
        cluster=column,
        clusters=tuple(clustered.labels for clustered in groups),
    )


def _level_samples(data: Clustered, within_names: Names, between_names: Names, where: str) -> list[Sample]:
    """Summarize one group on each level. `where` names the group in messages.

    A split variable gets the moments of its deviations on level 1, and of its cluster means on level 2.
    """
    cluster_count = len(data.labels)
    if cluster_count < 2:
        raise SemError(f"A two-level model needs two or more clusters; there are {cluster_count}{where}.")
    split = [name for name in within_names if name in between_names]
    within = pd.DataFrame(data.within, columns=within_names)
    between = pd.DataFrame(data.between, columns=between_names)
    by_cluster = within[split].groupby(data.cluster_of_case)
    deviations = within[split] - by_cluster.transform("mean")
    between[split] = by_cluster.mean()
    _check_variation(deviations, between[split], within[split].std(), where)

    degrees_of_freedom = (by_cluster.count() - 1).clip(lower=0).sum()
    within[split] = deviations * np.sqrt(deviations.count() / degrees_of_freedom) + within[split].mean()
    within_sample = guiding_sample(within_names, within.to_numpy(), split, where)
    between_sample = guiding_sample(between_names, between.to_numpy(), split, f" on level 2{where}")
    return [
        replace(within_sample, raw=data.within, cluster_of_case=data.cluster_of_case),
        replace(between_sample, raw=data.between),
    ]


def _check_variation(deviations: pd.DataFrame, means: pd.DataFrame, total_sd: pd.Series, where: str) -> None:
    """Refuse split variables that are constant on either level, or collinear within clusters."""
    split = list(deviations.columns)
    for values, place, other_level in ((deviations, "within any cluster", 2), (means, "between clusters", 1)):
        if constant := [f"'{name}'" for name in split if values[name].std() <= 1e-6 * total_sd[name]]:
            raise SemError(
                f"There is no variation {place} in {listing(constant)}{where}. "
                f"Put it on level {other_level} only."
            )
    if len(deviations) - len(means) <= len(split):  # so few deviations can be collinear by their number alone
        return
    filled = deviations.fillna(0).to_numpy()
    if collinear := [repr(split[column]) for column in dependent_columns(filled.T @ filled)]:
        raise SemError(f"Columns {listing(collinear)} are collinear within clusters{where}.")
