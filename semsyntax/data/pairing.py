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
    cases = {name: datasets[name].cases().loc[own.index.sort_values()] for name, own in values.items()}
    first, *others = cases.values()
    shared = [
        column
        for column in first
        if all(column in own and _equal(np.sort(own[column]), np.sort(first[column])) for own in others)
    ]
    labels = {
        name: datasets[name].require_cases("Differences by case")[own.index] for name, own in cases.items()
    }
    reference = next(iter(labels.values()))
    candidates = [cases]
    if all(own.is_unique and own.isin(reference).all() for own in labels.values()):
        candidates.insert(
            0, {name: cases[name].iloc[own.get_indexer(reference)] for name, own in labels.items()}
        )
    for ordered in candidates:
        if all(_equal(own[shared], first[shared]) for own in ordered.values()):
            return {name: values[name].loc[own.index] for name, own in ordered.items()}

    ordered = {name: own.sort_values(shared, kind="stable") for name, own in cases.items()}
    if not all(_equal(own[shared], next(iter(ordered.values()))[shared]) for own in ordered.values()):
        return dict(values)  # a covariate was shuffled against the outcomes, which alone say who is who
    found = {name: values[name].loc[own.index] for name, own in ordered.items()}
    # Equal cases can be paired in any way, unless two fits each tell them apart.
    uneven = [repr(name) for name in found if _differs_among_equals(ordered[name][shared], found[name])]
    if len(uneven) > 1:
        raise SemError(
            f"The cases of {listing(uneven)} cannot be paired: they are in different orders, and some are "
            "equal on every variable that the models share. Fit both to the same rows, or keep the index."
        )
    return found


def _equal(one: pd.DataFrame | np.ndarray, two: pd.DataFrame | np.ndarray) -> bool:
    return np.array_equal(one, two, equal_nan=True)


def _differs_among_equals(keys: pd.DataFrame, values: pd.Series) -> bool:
    repeats = keys.duplicated().to_numpy()[1:]
    return not np.allclose(values.to_numpy()[1:][repeats], values.to_numpy()[:-1][repeats])
