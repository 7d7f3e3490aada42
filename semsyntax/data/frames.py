"""A user's data frame or file to a checked matrix of numbers."""

import os
from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from semsyntax.arrays import Array
from semsyntax.data.files import read_data
from semsyntax.data.ordinal import Categories, codes_of
from semsyntax.errors import Place, SemError, listing, suggestion

type Data = pd.DataFrame | str | os.PathLike[str]  # or a Polars frame

_ADVICE = (
    "A covariate needs numbers, or a 0/1 dummy column for each category but one, as from "
    "pd.get_dummies(data, columns=[...], drop_first=True). Or use it in group=."
)


def read_frame(data: Data, missing_codes: Any = None) -> pd.DataFrame:
    if isinstance(data, str | os.PathLike):
        data = read_data(data)
    elif type(data).__module__.startswith("polars.") and hasattr(data, "lazy"):
        data = data.lazy().collect().to_pandas()
    if not isinstance(data, pd.DataFrame):
        raise SemError(
            f"data must be a pandas or Polars DataFrame or a file's path, not {type(data).__name__}."
        )
    return data if missing_codes is None else _without_codes(data, missing_codes)


def _without_codes(frame: pd.DataFrame, codes: Any) -> pd.DataFrame:
    by_column = dict(codes) if isinstance(codes, Mapping) else {}
    cleaned = _bare(frame)
    for at, (name, column) in enumerate(_bare(frame).items()):
        own = by_column.get(str(name), ()) if isinstance(codes, Mapping) else codes
        own = list(own) if isinstance(own, list | tuple | set | np.ndarray) else [own]
        if not all(isinstance(code, str | Real) for code in own):
            raise SemError(
                f"missing_codes must be numbers or words, or a dict of them by column, not {codes!r}."
            )
        numbers = pd.to_numeric(pd.Series(own, dtype=object), errors="coerce").dropna().tolist()
        is_code = column.isin([*numbers, *map(str, own)])
        if is_code.any():
            cleaned.isetitem(at, column.mask(is_code))
    cleaned.attrs = frame.attrs
    return cleaned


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
        if name in categories:
            return codes_of(name, labelled_column(frame, name, "The model"), categories[name])
        return _numbers(name, column_named(frame, name, "The model"))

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
    if problem := frame.attrs.get("unclear", {}).get(name):
        raise SemError(f"Column '{name}' {problem}")
    return _bare(frame).iloc[:, names.index(name)]


def _bare(frame: pd.DataFrame) -> pd.DataFrame:
    """A view without `attrs`, of which pandas would make a deep copy for every column that is read."""
    return pd.DataFrame(frame, copy=False)


def labelled_column(frame: pd.DataFrame, name: object, option: str) -> pd.Series:
    """With the labels that an SPSS or Stata file gives its values, in the order of their codes."""
    column = column_named(frame, name, option)
    labels = dict(sorted(frame.attrs.get("labels", {}).get(name, {}).items()))
    if not labels or not column.dropna().isin(list(labels)).all():
        return column
    return column.map(labels).astype(pd.CategoricalDtype(list(labels.values()), ordered=True))


def _hint(name: str, names: list[str], wanted: Mapping[str, Place]) -> str:
    if len(names) == 1 and any(separator in names[0] for separator in ",;\t "):
        return " The data have a single column: were they read with the wrong separator?"
    unused = [column for column in names if column not in wanted]
    return suggestion(name, unused) or suggestion(name, names) or f" The columns are {listing(names, 12)}."


def _numbers(name: str, column: pd.Series) -> Array:
    if isinstance(column.dtype, pd.CategoricalDtype):
        raise SemError(f"Column '{name}' is categorical. {_ADVICE}")
    if column.dtype.kind in "mMc":
        raise SemError(f"Column '{name}' holds {column.dtype} values, not real numbers.")
    missing = column.isna().to_numpy()
    values = pd.to_numeric(column, errors="coerce").to_numpy(dtype=float, na_value=np.nan)
    unusable = np.flatnonzero(~np.isfinite(values) & ~missing)
    if unusable.size and np.isnan(values).all():
        raise SemError(f"Column '{name}' holds text, such as '{column.iloc[unusable[0]]}'. {_ADVICE}")
    if unusable.size:
        cell, row = column.iloc[unusable[0]], column.index[unusable[0]]
        raise SemError(
            f"Column '{name}' holds '{cell}' at index {row} (row {unusable[0] + 1} of the data), "
            "which is not a finite number. If it stands for a missing value, list it in missing_codes."
        )
    return values
