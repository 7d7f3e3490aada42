"""Reads a user's data frame or file into a checked matrix of numbers."""

import os
import re
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from semsyntax.data.categories import Categories, codes_of
from semsyntax.data.cells import NUMBER, Unreadable
from semsyntax.data.files import read_data
from semsyntax.data.labelled import measure_of, with_labels
from semsyntax.data.missing_codes import MissingCodes, without_codes
from semsyntax.errors import Place, SemError, listing, suggestion
from semsyntax.support.arrays import Array

type Data = pd.DataFrame | str | os.PathLike[str]  # or a Polars frame

_ADVICE = (
    "A covariate needs numbers, or a 0/1 dummy column for each category but one, as from "
    "pd.get_dummies(data, columns=[...], drop_first=True). Or use it in group=."
)
_WITH_THOUSANDS = re.compile(r"[-+−]?\d{1,3}([\s.,'’]\d{3})+([.,]\d+)?")
# The columns by which files of summary statistics are known.
_SUMMARY_COLUMNS = {
    "Stata": {"_group", "_type"},
    "SPSS": {"ROWTYPE_", "VARNAME_"},
    "SAS": {"_TYPE_", "_NAME_"},
}


def read_frame(data: Data, missing_codes: Any = None) -> pd.DataFrame:
    """Return the user's cases as a pandas frame, with NaN for the missing codes.

    `missing_codes` is the user's option, or for new cases a fit's `MissingCodes`, which also checks them.
    """
    if isinstance(data, str | os.PathLike):
        data = read_data(data)
    elif type(data).__module__.startswith("polars.") and hasattr(data, "lazy"):
        data = data.lazy().collect().to_pandas()
    if not isinstance(data, pd.DataFrame):
        raise SemError(
            f"data must be a pandas or Polars DataFrame or a file's path, not {type(data).__name__}."
        )
    for program, columns in _SUMMARY_COLUMNS.items():
        if columns <= set(data.columns):
            raise SemError(
                f"These data are {program} summary statistics, not cases: they have the columns "
                f"{listing(sorted(columns))}. Give their covariances, means and number of cases as "
                "sample_cov, sample_mean and sample_nobs."
            )
    if not isinstance(missing_codes, MissingCodes):
        return without_codes(data, missing_codes)
    frame = without_codes(data, missing_codes.declared)
    missing_codes.check_new(frame)
    return frame


def numeric_columns(frame: pd.DataFrame, wanted: Mapping[str, Place], categories: Categories) -> Array:
    """Return the wanted columns as numbers, with NaN for missing, shape (rows, variables).

    Each name comes with its place in the model, for messages. A variable that has `categories` is given as
    codes from 0.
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
            return codes_of(name, column_among(frame, name, "The model", categories[name]), categories[name])
        return _numbers(name, column_named(frame, name, "The model"))

    columns = [numbers(name, place) for name, place in wanted.items()]
    if frame.empty:
        raise SemError("The data have no rows.")
    return np.column_stack(columns)


def column_named(frame: pd.DataFrame, name: object, option: str) -> pd.Series:
    """Return the one column of this name, unless it has an unreadable cell.

    `option` says in a message who asked for it.
    """
    names = [str(column) for column in frame.columns]
    if not isinstance(name, str) or name not in names:
        raise SemError(
            f"{option} names {name!r}, which is not a column of the data.{_hint(str(name), names, {})}"
        )
    if names.count(name) > 1:
        raise SemError(f"The data have {names.count(name)} columns named '{name}'.")
    column = frame.iloc[:, names.index(name)]
    if column.dtype == object:
        cells = column.to_numpy()
        if Unreadable in map(type, cells):
            cell = next(cell for cell in cells if isinstance(cell, Unreadable))
            raise SemError(f"Column '{name}' holds '{cell}', {cell.reason}")
    return _with_pandas_categories(column)


def _with_pandas_categories(column: pd.Series) -> pd.Series:
    """Convert Arrow's kind of categorical to that of pandas, and leave any other column as it is."""
    if isinstance(column.dtype, pd.ArrowDtype) and hasattr(column.dtype.pyarrow_dtype, "ordered"):
        return column.array.__arrow_array__().to_pandas().set_axis(column.index)
    return column


def labelled_column(frame: pd.DataFrame, name: object, option: str) -> pd.Series:
    """Return a column of groups or categories, with the labels that an SPSS or Stata file gives its codes."""
    return with_labels(column_named(frame, name, option))


def column_among(frame: pd.DataFrame, name: object, option: str, known: Iterable[Any]) -> pd.Series:
    """Return a column of groups or categories, in the terms of the `known` ones.

    A labelled variable is given by its labels if the known ones are labels, and else by its codes. That
    must not depend on which of its values these rows happen to have.
    """
    column = column_named(frame, name, option)
    if measure_of(column) is None:
        return column
    label_of_code = column.dtype.labels
    codes = column.astype(float)
    wanted = set(known)
    is_by_label = wanted <= set(label_of_code.values())
    if not is_by_label and not any(_is_word(label) for label in wanted):
        return codes
    positions, distinct = pd.factorize(codes)
    labels = [label_of_code.get(code, code) for code in distinct]
    return pd.Series(np.array([*labels, None])[positions], column.index)  # a missing value has position -1


def _is_word(label: Any) -> bool:
    return isinstance(label, str) and not NUMBER.fullmatch(label)


def _hint(name: str, names: list[str], wanted: Mapping[str, Place]) -> str:
    """Return advice on why `name` may not be among the `names` of the columns."""
    if len(names) == 1 and any(separator in names[0] for separator in ",;\t "):
        return " The data have a single column: were they read with the wrong separator?"
    if 2 * sum(bool(NUMBER.fullmatch(column)) for column in names) > len(names):
        return (
            f" The columns are {listing(names, 4)}. If the file has no row of names, give them as names= "
            "in read_data() or with --names."
        )
    unused = [column for column in names if column not in wanted]
    return suggestion(name, unused) or suggestion(name, names) or f" The columns are {listing(names, 12)}."


def _numbers(name: str, column: pd.Series) -> Array:
    """Return a column as floats with NaN for missing, or refuse it if a cell is not a finite number."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        raise SemError(f"Column '{name}' is categorical. {_ADVICE}")
    if column.dtype.kind in "mMc":
        raise SemError(f"Column '{name}' holds {column.dtype} values, not real numbers.")
    missing = column.isna().to_numpy()
    values = pd.to_numeric(column, errors="coerce").to_numpy(dtype=float, na_value=np.nan)
    unusable = np.flatnonzero(~np.isfinite(values) & ~missing)
    if not unusable.size:
        return values
    position = unusable[0]
    cell = column.iloc[position]
    if _WITH_THOUSANDS.fullmatch(str(cell)):
        raise SemError(f"Column '{name}' holds '{cell}'. Give its numbers without marks for thousands.")
    if np.isnan(values).all():
        raise SemError(f"Column '{name}' holds text, such as '{cell}'. {_ADVICE}")
    raise SemError(
        f"Column '{name}' holds '{cell}' at index {column.index[position]} (row {position + 1} of the data), "
        "which is not a finite number. If it stands for a missing value, list it in missing_codes."
    )
