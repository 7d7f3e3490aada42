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
    column: str | None = None
    labels: tuple[str, ...] = ()  # empty for a single group
    values: tuple[Any, ...] = ()  # the labels as the column has them

    def where(self, group: int) -> str:
        return f" in group '{self.labels[group]}'" if self.labels else ""

    def numbers(self, frame: pd.DataFrame) -> Indices:
        """Each row's group, counted from 0; -1 if it is in none."""
        if self.column is None:
            return np.zeros(len(frame), dtype=int)
        codes, found = pd.factorize(column_among(frame, self.column, "group", self.labels))
        position = {label: index for index, label in enumerate(self.labels)}
        return np.array([*(position.get(label_of(value), -1) for value in found), -1])[codes]


@dataclass(frozen=True, eq=False)
class InputRecord:
    """What a saved fit keeps of the input, of which it holds only the rows that were fitted."""

    positions: Indices  # of those rows in the input
    left_out_counts: Mapping[str, int]  # by reason


@dataclass(frozen=True, eq=False)
class Dataset:
    samples: Mapping[BlockKey, Sample]  # in the order of the blocks
    grouping: Grouping
    index: pd.Index | None = None  # the input's; None if only moments were given
    rows: tuple[Indices, ...] = ()  # by group, where its cases are in the input
    left_out: Mapping[str, Indices] = field(default_factory=dict)  # by reason, positions in `index`
    has_means: bool = True
    categories: Categories = field(default_factory=dict)  # of the variables that have thresholds
    missing_codes: MissingCodes = field(default_factory=MissingCodes)  # for reading new cases
    cluster: str | None = None  # the column
    clusters: tuple[pd.Index, ...] = ()  # by group, their labels
    origin: InputRecord | None = None  # for a loaded fit, whose `index` lacks the rows that were left out

    @property
    def left_out_counts(self) -> dict[str, int]:
        """How many of the input's rows were left out, by reason; also for a loaded fit."""
        if self.origin:
            return dict(self.origin.left_out_counts)
        return {reason: len(positions) for reason, positions in self.left_out.items()}

    def input_positions(self, rows: Indices) -> Indices:
        """Where these rows of `index` were in the user's data; also for a loaded fit."""
        return self.origin.positions[rows] if self.origin else rows

    def on_level(self, level: int) -> tuple[Sample, ...]:
        """Return each group's sample on one level, or nothing if the model has no such level."""
        return tuple(sample for key, sample in self.samples.items() if key.level == level)

    @property
    def case_samples(self) -> tuple[Sample, ...]:
        """Each group's sample of cases, which is level 1."""
        return self.on_level(1)

    @property
    def cluster_index(self) -> pd.Index:
        """Over all groups."""
        if len(self.clusters) == 1:
            return self.clusters[0].rename(self.cluster)
        pairs = [
            (label, own)
            for label, found in zip(self.grouping.labels, self.clusters, strict=True)
            for own in found
        ]
        return pd.MultiIndex.from_tuples(pairs, names=[self.grouping.column, self.cluster])

    def cluster_numbers(self) -> pd.Series:
        """Each case's place in `cluster_index`, on its position in the input."""
        starts = np.cumsum([0, *map(len, self.clusters)])
        by_group = zip(self.case_samples, starts, self.rows, strict=False)
        return pd.concat(pd.Series(sample.cluster_of_case + start, rows) for sample, start, rows in by_group)

    def in_input_order(self, by_group: Sequence[Array], axis: int = 0) -> Array:
        """Joins arrays whose `axis` runs over each group's cases."""
        if len(by_group) == 1:
            return by_group[0]
        return np.concatenate(by_group, axis=axis).take(np.argsort(np.concatenate(self.rows)), axis=axis)

    @property
    def used(self) -> Indices:
        return np.sort(np.concatenate(self.rows))

    def cases(self) -> pd.DataFrame:
        """Those that are used, in the input's order and on their positions in it."""
        frames = [
            pd.DataFrame(s.cases, at, list(s.names))
            for s, at in zip(self.case_samples, self.rows, strict=True)
        ]
        for frame, within, between in zip(frames, self.case_samples, self.on_level(2), strict=False):
            own = [name for name in between.names if name not in within.names]
            frame[own] = between.select(tuple(own)).cases[within.cluster_of_case]
        return pd.concat(frames).sort_index()

    def pooled_moments(self, names: Sequence[str]) -> Array:
        """The sums of squares and products of an intercept and these variables, over all groups."""
        total = np.zeros((1 + len(names), 1 + len(names)))
        for sample in self.samples.values():
            own = sample.select(tuple(name for name in names if name in sample.names))
            at, mean = [0, *(1 + names.index(name) for name in own.names)], np.append(1, own.mean)
            total[np.ix_(at, at)] += own.size * (np.outer(mean, mean) + np.pad(own.cov, (1, 0)))
        return total

    def require_cases(self, purpose: str) -> pd.Index:
        """The input's index, for what cannot be computed from moments alone."""
        if self.index is None:
            raise SemError(f"{purpose} need the cases, and this model was given only sample_cov.")
        return self.index


def label_of(value: Any) -> str:
    """A column of whole numbers with a gap in it is read as floats, but its groups are still 1 and 2."""
    return str(int(value) if isinstance(value, float) and value.is_integer() else value).strip()


def read_labels(groups: Any) -> tuple[str, ...]:
    if groups is None:
        return ()
    if isinstance(groups, str) or not isinstance(groups, Iterable):
        raise SemError(f"groups must be a list of the groups' labels, not {groups!r}.")
    labels = tuple(map(label_of, groups))
    if len(set(labels)) < len(labels):
        raise SemError(f"groups names a group twice: {listing(labels)}.")
    return labels


def find_groups(frame: pd.DataFrame, column: Any, wanted: tuple[str, ...]) -> Grouping:
    if column is None:
        if wanted:
            raise SemError("With data, groups needs group=, the column that holds the labels.")
        return Grouping()
    found = {label_of(value): value for value in labelled_column(frame, column, "group").dropna().unique()}
    found.pop("", None)
    for label in wanted:
        if label not in found:
            hint = suggestion(label, found) or f" It has {listing(list(found))}."
            raise SemError(f"Column '{column}' has no group '{label}'.{hint}")
    if not found:
        raise SemError(f"Column '{column}' has no group labels: every value is missing.")
    labels = wanted or tuple(found)
    return Grouping(column, labels, tuple(found[label] for label in labels))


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
    names = list(dict.fromkeys(name for own in observed for name in own))
    values = numeric_columns(frame, {name: mentions[name] for name in names}, categories)
    numbers = grouping.numbers(frame)
    samples, rows = {}, []
    for group, own in enumerate(observed):
        members = np.flatnonzero(numbers == group)
        cases = values[np.ix_(members, [names.index(name) for name in own])]
        blank = np.isnan(cases).all(axis=1)
        cases, where = cases[~blank] if blank.any() else cases, grouping.where(group)
        samples[BlockKey(group + 1)] = summarize(own, cases, where)
        rows.append(members[~blank])
    unused = left_out(numbers, rows, "on any of the model's variables")
    return Dataset(samples, grouping, frame.index, tuple(rows), unused, categories=categories)


def left_out(numbers: Indices, rows: Sequence[Indices], where: str) -> dict[str, Indices]:
    """The rows that are not used, by reason."""
    found = {
        f"with no value {where}": np.setdiff1d(np.flatnonzero(numbers >= 0), np.concatenate(rows), True),
        "in none of the groups": np.flatnonzero(numbers < 0),
    }
    return {why: at for why, at in found.items() if len(at)}
