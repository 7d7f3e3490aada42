"""A user's data frame or file to a checked matrix of numbers."""

import os
import warnings
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pandas as pd

from semsyntax.arrays import Array
from semsyntax.data.ordinal import Categories, codes_of
from semsyntax.errors import Place, SemError, listing, suggestion

type Data = pd.DataFrame | str | os.PathLike[str]


def read_frame(data: Data) -> pd.DataFrame:
    if isinstance(data, pd.DataFrame):
        return data
    if not isinstance(data, str | os.PathLike):
        raise SemError(f"data must be a pandas DataFrame or a CSV file's path, not {type(data).__name__}.")
    path = Path(data)
    try:
        # Left to itself, pandas takes surplus fields for an index, and shifts every column.
        with warnings.catch_warnings(action="error", category=pd.errors.ParserWarning):
            frame = pd.read_csv(path, index_col=False, low_memory=False)
        # pandas renames a repeated name, which would hide that the file is ambiguous.
        header = pd.read_csv(path, header=None, nrows=1, dtype=str, keep_default_na=False).iloc[0]
    except pd.errors.ParserWarning:
        raise SemError(
            f"The rows of {str(path)!r} have more comma-separated fields than its first line has names."
        ) from None
    except (OSError, ValueError) as error:
        raise SemError(f"Cannot read {str(path)!r} as a UTF-8 CSV file: {error}") from error
    return frame.set_axis(header.str.strip().tolist(), axis="columns").dropna(how="all")


def numeric_columns(frame: pd.DataFrame, wanted: Mapping[str, Place], categories: Categories) -> Array:
    """The wanted columns, cases by variables, with NaN. Each name comes with its place in the model.

    Those that have `categories` are given as codes from 0.
    """
    names = [str(column) for column in frame.columns]

    def numbers(name: str, place: Place) -> Array:
        if name not in names and ":" in name:
            first, second = name.split(":")
            if first in categories or second in categories:
                raise SemError(place.point_at(f"A product of an ordinal outcome ({name}) is not supported."))
            return numbers(first, place) * numbers(second, place)
        if name not in names:
            raise SemError(
                place.point_at(f"'{name}' is not a column of the data.{_hint(name, names, wanted)}")
            )
        column = column_named(frame, name, "The model")
        return codes_of(name, column, categories[name]) if name in categories else _numbers(name, column)

    columns = [numbers(name, place) for name, place in wanted.items()]
    if frame.empty:
        raise SemError("The data have no rows.")
    return np.column_stack(columns)


def column_named(frame: pd.DataFrame, name: object, option: str) -> pd.Series:
    names = [str(column) for column in frame.columns]
    if not isinstance(name, str) or name not in names:
        raise SemError(
            f"{option} names {name!r}, which is not a column of the data.{_hint(str(name), names, {})}"
        )
    if names.count(name) > 1:
        raise SemError(f"The data have {names.count(name)} columns named '{name}'.")
    return frame.iloc[:, names.index(name)]


def _hint(name: str, names: list[str], wanted: Mapping[str, Place]) -> str:
    if len(names) == 1 and any(separator in names[0] for separator in ";\t "):
        return " The data have a single column: is the file separated by something other than commas?"
    unused = [column for column in names if column not in wanted]
    return suggestion(name, unused) or suggestion(name, names) or f" The columns are {listing(names, 12)}."


def _numbers(name: str, column: pd.Series) -> Array:
    if isinstance(column.dtype, pd.CategoricalDtype):
        raise SemError(f"Column '{name}' is categorical. Give it as numbers, or as 0/1 dummy columns.")
    if column.dtype.kind in "mMc":
        raise SemError(f"Column '{name}' holds {column.dtype} values, not real numbers.")
    missing = column.isna().to_numpy()
    values = pd.to_numeric(column, errors="coerce").to_numpy(dtype=float, na_value=np.nan)
    unusable = np.flatnonzero(~np.isfinite(values) & ~missing)
    if unusable.size:
        cell, row = column.iloc[unusable[0]], column.index[unusable[0]]
        raise SemError(f"Column '{name}' holds '{cell}' at index {row}, which is not a finite number.")
    return values
