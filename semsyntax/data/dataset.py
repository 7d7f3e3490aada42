"""A data frame split into groups, with an account of every row."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from semsyntax.data.categories import Categories
from semsyntax.data.frames import column_among, labelled_column, numeric_columns
from semsyntax.data.missing_codes import MissingCodes
from semsyntax.data.sample import Sample
from semsyntax.errors import Place, SemError, listing, suggestion
from semsyntax.support.arrays import Array, Indices
from semsyntax.support.blocks import BlockKey


@dataclass(frozen=True, eq=False)
class Grouping:
    """The groups of a model, and the column that says which one each row is in."""

    column: str | None = None  # None for a single group, and if only moments were given
    labels: tuple[str, ...] = ()  # the groups' labels as text; empty for a single group
    values: tuple[Any, ...] = ()  # the labels as the column has them

    def where(self, group: int) -> str:
        """Return the words that name a zero-based group in a message, or nothing if there are no groups."""
        return f" in group '{self.labels[group]}'" if self.labels else ""

    def group_of_row(self, frame: pd.DataFrame) -> Indices:
        """Return each row's zero-based group, or -1 if it is in none, shape (rows,)."""
        if self.column is None:
            return np.zeros(len(frame), dtype=int)
        codes, distinct = pd.factorize(column_among(frame, self.column, "group", self.labels))
        group_of_label = {label: group for group, label in enumerate(self.labels)}
        group_of_code = [group_of_label.get(label_of(value), -1) for value in distinct]
        return np.array([*group_of_code, -1])[codes]  # a missing value has the code -1


@dataclass(frozen=True, eq=False)
class InputRecord:
    """What a saved fit keeps of the input, of which it holds only the rows that were fitted."""

    positions: Indices  # the positions of the fitted rows in the input
    left_out_counts: Mapping[str, int]  # the number of other rows, by the reason for leaving them out


@dataclass(frozen=True, eq=False)
class Dataset:
    """A model's data: a sample for each block, and what became of each row of the input."""

    samples: Mapping[BlockKey, Sample]  # each block's sample, in the order of the blocks
    grouping: Grouping
    index: pd.Index | None = None  # the input's index; None if only moments were given
    rows: tuple[Indices, ...] = ()  # the positions in `index` of each group's cases
    left_out: Mapping[str, Indices] = field(default_factory=dict)  # the other rows' positions, by reason
    has_means: bool = True  # False if moments were given without means
    categories: Categories = field(default_factory=dict)  # the categories of each variable with thresholds
    missing_codes: MissingCodes = field(default_factory=MissingCodes)  # the codes by which new cases are read
    cluster: str | None = None  # the name of the column of clusters
    clusters: tuple[pd.Index, ...] = ()  # the labels of each group's clusters
    input_record: InputRecord | None = (
        None  # set in a loaded fit, whose `index` lacks the rows that were left out
    )

    @property
    def left_out_counts(self) -> dict[str, int]:
        """The number of the input's rows that were left out, by reason. A loaded fit has it too."""
        if self.input_record:
            return dict(self.input_record.left_out_counts)
        return {reason: len(positions) for reason, positions in self.left_out.items()}

    def input_positions(self, rows: Indices) -> Indices:
        """Return where these rows of `index` were in the user's data. That also works for a loaded fit."""
        return self.input_record.positions[rows] if self.input_record else rows

    def on_level(self, level: int) -> tuple[Sample, ...]:
        """Return each group's sample on one level, or nothing if the model has no such level."""
        return tuple(sample for key, sample in self.samples.items() if key.level == level)

    @property
    def case_samples(self) -> tuple[Sample, ...]:
        """Each group's sample of cases, which is level 1."""
        return self.on_level(1)

    @property
    def cluster_index(self) -> pd.Index:
        """The labels of all clusters, each with its group's label if there are several groups."""
        if len(self.clusters) == 1:
            return self.clusters[0].rename(self.cluster)
        pairs = [
            (group, cluster)
            for group, clusters in zip(self.grouping.labels, self.clusters, strict=True)
            for cluster in clusters
        ]
        return pd.MultiIndex.from_tuples(pairs, names=[self.grouping.column, self.cluster])

    def cluster_numbers(self) -> pd.Series:
        """Return the place of each case's cluster in `cluster_index`, indexed by position in the input."""
        starts = np.cumsum([0, *map(len, self.clusters)])
        by_group = zip(self.case_samples, starts, self.rows, strict=False)
        return pd.concat(pd.Series(sample.cluster_of_case + start, rows) for sample, start, rows in by_group)

    def in_input_order(self, by_group: Sequence[Array], axis: int = 0) -> Array:
        """Join arrays whose `axis` runs over each group's cases, with the cases in the order of the input."""
        if len(by_group) == 1:
            return by_group[0]
        return np.concatenate(by_group, axis=axis).take(np.argsort(np.concatenate(self.rows)), axis=axis)

    @property
    def fitted_rows(self) -> Indices:
        """The positions in `index` of the rows that are fitted, in rising order."""
        return np.sort(np.concatenate(self.rows))

    def cases(self) -> pd.DataFrame:
        """Return the fitted cases in the input's order, indexed by their positions in it."""
        frames = [
            pd.DataFrame(sample.cases, rows, list(sample.names))
            for sample, rows in zip(self.case_samples, self.rows, strict=True)
        ]
        for frame, within, between in zip(frames, self.case_samples, self.on_level(2), strict=False):
            between_only = [name for name in between.names if name not in within.names]
            frame[between_only] = between.select(tuple(between_only)).cases[within.cluster_of_case]
        return pd.concat(frames).sort_index()

    def pooled_moments(self, names: Sequence[str]) -> Array:
        """Return the sums of squares and products of 1 and p variables, shape (1 + p, 1 + p).

        They are summed over the samples of all blocks.
        """
        total = np.zeros((1 + len(names), 1 + len(names)))
        for sample in self.samples.values():
            selected = sample.select(tuple(name for name in names if name in sample.names))
            positions = [0, *(1 + names.index(name) for name in selected.names)]
            mean = np.append(1, selected.mean)
            mean_products = np.outer(mean, mean) + np.pad(selected.cov, (1, 0))
            total[np.ix_(positions, positions)] += selected.size * mean_products
        return total

    def require_cases(self, purpose: str) -> pd.Index:
        """Return the input's index, or refuse results, named in the plural, if there are only moments."""
        if self.index is None:
            raise SemError(f"{purpose} need the cases, and this model was given only sample_cov.")
        return self.index


def label_of(value: Any) -> str:
    """Return the label of a group or a cluster as text.

    A column of whole numbers with a missing value is read as floats, but its groups are still 1 and 2.
    """
    return str(int(value) if isinstance(value, float) and value.is_integer() else value).strip()


def read_labels(groups: Any) -> tuple[str, ...]:
    """Return the labels that the option `groups` lists, as text, or none if it was not given."""
    if groups is None:
        return ()
    if isinstance(groups, str) or not isinstance(groups, Iterable):
        raise SemError(f"groups must be a list of the groups' labels, not {groups!r}.")
    labels = tuple(map(label_of, groups))
    if len(set(labels)) < len(labels):
        raise SemError(f"groups names a group twice: {listing(labels)}.")
    return labels


def find_groups(frame: pd.DataFrame, column: Any, wanted: tuple[str, ...]) -> Grouping:
    """Return the groups in a column: the `wanted` ones, or else all of them in order of appearance."""
    if column is None:
        if wanted:
            raise SemError("With data, groups needs group=, the column that holds the labels.")
        return Grouping()
    distinct = labelled_column(frame, column, "group").dropna().unique()
    value_of_label = {label_of(value): value for value in distinct}
    value_of_label.pop("", None)
    for label in wanted:
        if label not in value_of_label:
            hint = suggestion(label, value_of_label) or f" It has {listing(list(value_of_label))}."
            raise SemError(f"Column '{column}' has no group '{label}'.{hint}")
    if not value_of_label:
        raise SemError(f"Column '{column}' has no group labels: every value is missing.")
    labels = wanted or tuple(value_of_label)
    return Grouping(column, labels, tuple(value_of_label[label] for label in labels))


def split_cases(
    frame: pd.DataFrame,
    grouping: Grouping,
    observed: Sequence[tuple[str, ...]],
    mentions: Mapping[str, Place],
    categories: Categories,
    summarize: Callable[[tuple[str, ...], Array, str], Sample],
) -> Dataset:
    """Split a frame into one sample for each group, whose variables are in `observed`.

    `summarize` takes a group's names, its cases and the words that name the group in messages.
    """
    names = list(dict.fromkeys(name for group_names in observed for name in group_names))
    values = numeric_columns(frame, {name: mentions[name] for name in names}, categories)
    numbers = grouping.group_of_row(frame)
    samples = {}
    rows = []
    for group, group_names in enumerate(observed):
        members = np.flatnonzero(numbers == group)
        cases = values[np.ix_(members, [names.index(name) for name in group_names])]
        is_blank = np.isnan(cases).all(axis=1)
        if is_blank.any():
            cases = cases[~is_blank]
        samples[BlockKey(group + 1)] = summarize(group_names, cases, grouping.where(group))
        rows.append(members[~is_blank])
    unused = left_out(numbers, rows, "on any of the model's variables")
    return Dataset(samples, grouping, frame.index, tuple(rows), unused, categories=categories)


def left_out(numbers: Indices, rows: Sequence[Indices], where: str) -> dict[str, Indices]:
    """Return the positions of the rows that are not fitted, by reason.

    `numbers` has each row's group, and `rows` each group's fitted rows. `where` completes "with no value".
    """
    blank = np.setdiff1d(np.flatnonzero(numbers >= 0), np.concatenate(rows), assume_unique=True)
    by_reason = {f"with no value {where}": blank, "in none of the groups": np.flatnonzero(numbers < 0)}
    return {reason: positions for reason, positions in by_reason.items() if len(positions)}
