"""A data frame as arrays of numbers and a description in JSON."""

from typing import Any

import numpy as np
import pandas as pd

type Arrays = dict[str, Any]  # NumPy arrays by name
type Description = dict[str, Any]  # what JSON keeps of one column, such as its name and its dtype


def encode_frame(frame: pd.DataFrame) -> tuple[Arrays, list[Description]]:
    """Return an array and a description for each level of a frame's index, and then for each column."""
    indexes = [frame.index.get_level_values(number) for number in range(frame.index.nlevels)]
    # A categorical index would otherwise carry the labels of rows that are not here.
    indexes = [index.remove_unused_categories() if index.dtype == "category" else index for index in indexes]
    columns = [*indexes, *(pd.Index(column) for _, column in frame.items())]
    arrays = {}
    descriptions = []
    for number, column in enumerate(columns):
        arrays[f"column_{number}"], description = _encode_column(column)
        descriptions.append(description | {"name": _json_value(column.name), "index": number < len(indexes)})
    return arrays, descriptions


def decode_frame(arrays: Arrays, descriptions: list[Description]) -> pd.DataFrame:
    """Rebuild a frame from what `encode_frame` returned."""
    columns = [
        _decode_column(arrays[f"column_{number}"], description).rename(description["name"])
        for number, description in enumerate(descriptions)
    ]
    index_count = sum(description["index"] for description in descriptions)
    index = pd.MultiIndex.from_arrays(columns[:index_count]) if index_count > 1 else columns[0]
    return pd.DataFrame({column.name: column.array for column in columns[index_count:]}).set_axis(index)


def _encode_column(column: pd.Index) -> tuple[Any, Description]:
    """Return a column of numbers as it is, and any other as codes for the values in its description.

    The code -1 stands for a missing value. Only the description of a categorical has the key "ordered".
    """
    dtype = column.dtype
    if isinstance(dtype, np.dtype) and dtype.kind in "iuf":
        return column.to_numpy(), {"dtype": str(dtype)}
    description: Description = {}
    if isinstance(dtype, pd.CategoricalDtype):
        codes, values = column.codes, column.categories
        description["ordered"] = bool(dtype.ordered)
    else:
        codes, values = pd.factorize(column)
    description["dtype"] = "object" if isinstance(values.dtype, pd.IntervalDtype) else str(values.dtype)
    description["values"] = list(map(_json_value, values))
    return codes.astype(np.int64), description


def _decode_column(array: Any, description: Description) -> pd.Index:
    dtype = description["dtype"]
    if "values" not in description:
        return pd.Index(array, dtype=dtype)
    has_time_zone = "datetime" in dtype and "," in dtype
    if has_time_zone:
        values = pd.to_datetime(description["values"], utc=True, format="ISO8601")
    else:
        values = pd.Index(description["values"], dtype=object)
    values = _with_dtype(values, dtype)
    column = pd.CategoricalIndex(pd.Categorical.from_codes(array, values, description.get("ordered")))
    if "ordered" in description:
        return column
    has_missing = (array < 0).any()
    return column.astype(object if has_missing else values.dtype)


def _with_dtype(values: pd.Index, dtype: str) -> pd.Index:
    """Convert values to the named dtype, or else infer one.

    pandas cannot read every name that it gives a dtype, such as those of Arrow's categoricals.
    """
    try:
        return values.astype(dtype)
    except TypeError, ValueError, NotImplementedError:
        return values.infer_objects()


def _json_value(value: Any) -> Any:
    """Return a value as one of Python's that JSON can hold, or else as text."""
    value = value.item() if isinstance(value, np.generic) else value
    return value if value is None or isinstance(value, str | int | float) else str(value)
