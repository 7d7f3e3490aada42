"""Finds which case of one data set is which case of another, whatever the order of their rows."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from semsyntax.data.dataset import Dataset
from semsyntax.errors import SemError, listing


def paired(datasets: Mapping[str, Dataset], values: Mapping[str, pd.Series]) -> dict[str, pd.Series]:
    """Put each fit's values, which are on the positions of its cases, in one common order of the cases.

    The values arrive sorted by their outcomes, which leaves cases with equal outcomes unmatched. Cases are
    matched by index, or else by row order, if every variable that the fits share then agrees. If neither
    does, the cases are sorted by those variables.
    """
    cases = {name: datasets[name].cases().loc[series.index.sort_values()] for name, series in values.items()}
    shared = _shared_columns(cases)
    for ordered in (_matched_by_index(datasets, cases), cases):
        if ordered is not None and _agree(ordered, shared):
            return {name: values[name].loc[frame.index] for name, frame in ordered.items()}

    ordered = {name: frame.sort_values(shared, kind="stable") for name, frame in cases.items()}
    if not _agree(ordered, shared):
        return dict(values)  # a covariate was shuffled against the outcomes, which alone say who is who
    reordered = {name: values[name].loc[frame.index] for name, frame in ordered.items()}
    # Equal cases can be paired in any way, unless two fits each tell them apart.
    discerning = [
        repr(name)
        for name, series in reordered.items()
        if _differs_among_equals(ordered[name][shared], series)
    ]
    if len(discerning) > 1:
        raise SemError(
            f"The cases of {listing(discerning)} cannot be paired: they are in different orders, "
            "and some are equal on every variable that the models share. "
            "Fit both to the same rows, or keep the index."
        )
    return reordered


def _shared_columns(cases: Mapping[str, pd.DataFrame]) -> list[str]:
    """List the columns that hold the same values in every fit's cases, in whatever order."""
    first, *others = cases.values()
    return [
        column
        for column in first
        if all(column in other and _equal(np.sort(other[column]), np.sort(first[column])) for other in others)
    ]


def _matched_by_index(
    datasets: Mapping[str, Dataset], cases: Mapping[str, pd.DataFrame]
) -> dict[str, pd.DataFrame] | None:
    """Order each fit's cases as the first fit's, by the input's index; None if its labels do not match."""
    labels = {
        name: datasets[name].require_cases("Differences by case")[frame.index]
        for name, frame in cases.items()
    }
    reference = next(iter(labels.values()))
    if not all(index.is_unique and index.isin(reference).all() for index in labels.values()):
        return None
    return {name: cases[name].iloc[index.get_indexer(reference)] for name, index in labels.items()}


def _agree(cases: Mapping[str, pd.DataFrame], columns: list[str]) -> bool:
    """Say whether every fit's cases are equal in these columns, row by row."""
    first, *others = cases.values()
    return all(_equal(other[columns], first[columns]) for other in others)


def _equal(left: pd.DataFrame | np.ndarray, right: pd.DataFrame | np.ndarray) -> bool:
    return np.array_equal(left, right, equal_nan=True)


def _differs_among_equals(keys: pd.DataFrame, values: pd.Series) -> bool:
    """Say whether some cases with equal `keys`, by which they are sorted, have different values."""
    repeats = keys.duplicated().to_numpy()[1:]
    return not np.allclose(values.to_numpy()[1:][repeats], values.to_numpy()[:-1][repeats])
