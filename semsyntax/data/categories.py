"""Reads a column of ordered categories as their numbers."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from semsyntax.errors import SemError
from semsyntax.support.arrays import Array

type Categories = Mapping[str, tuple[Any, ...]]  # each variable's categories, from the lowest to the highest


def categories_of(name: str, column: pd.Series, merges_text: bool = True) -> tuple[Any, ...]:
    """Return the categories that occur in a column, in order.

    A category that no case has would have a threshold that nothing informs. 1 and "1" are one category,
    unless `merges_text` is off, as it was for the fits in files of format 1.
    """
    if isinstance(column.dtype, pd.CategoricalDtype) and column.dtype.ordered:
        return tuple(column.cat.remove_unused_categories().cat.categories)
    answers = list(column.dropna().unique())
    numbers = pd.to_numeric(pd.Series(answers, dtype=object), errors="coerce").astype(float)
    if not np.isfinite(numbers).all():
        word = answers[int(np.argmin(np.isfinite(numbers)))]
        raise SemError(
            f"The ordinal column '{name}' holds {word!r}, which has no order of its own. "
            "Give it as numbers, or as pd.Categorical(values, categories=[...], ordered=True)."
        )
    if merges_text and any(isinstance(value, str) for value in answers):
        return tuple(int(number) if number.is_integer() else number for number in sorted(set(numbers)))
    return tuple(answers[index] for index in np.argsort(numbers.to_numpy()))


def codes_of(name: str, column: pd.Series, categories: tuple[Any, ...]) -> Array:
    """Return each answer's zero-based category, or NaN if it is missing, shape (rows,)."""
    known = pd.Index(categories, dtype=object)
    positions, answers = pd.factorize(column)
    answers = answers.astype(object)
    # "1" is the category 1 if there is no category "1"; and a saved fit has intervals and dates as text.
    matches = np.full(len(answers), -1)
    for form in (answers, pd.to_numeric(answers, errors="coerce"), answers.map(str)):
        matches = np.where(matches < 0, known.get_indexer(form), matches)
    codes = np.append(matches, -1)[positions]
    unknown = np.flatnonzero((codes < 0) & column.notna().to_numpy())
    if len(unknown):
        cell = column.iloc[unknown[0]]
        row = column.index[unknown[0]]
        raise SemError(f"Column '{name}' holds '{cell}' at index {row}, which is not one of its categories.")
    return np.where(codes < 0, np.nan, codes)
