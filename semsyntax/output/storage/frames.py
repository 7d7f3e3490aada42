"""A data frame as arrays of numbers and a description in JSON."""

from typing import Any

import numpy as np
import pandas as pd

type Arrays = dict[str, Any]


def encode_frame(frame: pd.DataFrame) -> tuple[Arrays, list[dict[str, Any]]]:
    """The index's levels and the columns as arrays by name, and a description of each for JSON."""
    levels = [frame.index.get_level_values(level) for level in range(frame.index.nlevels)]
    # A categorical index would otherwise carry the labels of rows that are not here.
    levels = [level.remove_unused_categories() if level.dtype == "category" else level for level in levels]
    arrays, described = {}, []
    for at, column in enumerate([*levels, *(pd.Index(own) for _, own in frame.items())]):
        arrays[f"column_{at}"], about = _encode(column)
        described.append(about | {"name": _plain(column.name), "index": at < len(levels)})
    return arrays, described


def decode_frame(arrays: Arrays, described: list[dict[str, Any]]) -> pd.DataFrame:
    columns = [
        _decode(arrays[f"column_{at}"], about).rename(about["name"]) for at, about in enumerate(described)
    ]
    count = sum(about["index"] for about in described)
    index = pd.MultiIndex.from_arrays(columns[:count]) if count > 1 else columns[0]
    return pd.DataFrame({column.name: column.array for column in columns[count:]}).set_axis(index)


def _encode(column: pd.Index) -> tuple[Any, dict[str, Any]]:
    dtype = column.dtype
    if isinstance(dtype, np.dtype) and dtype.kind in "iuf":
        return column.to_numpy(), {"dtype": str(dtype)}
    if isinstance(dtype, pd.CategoricalDtype):
        codes, values, about = column.codes, column.categories, {"ordered": bool(dtype.ordered)}
    else:
        (codes, values), about = pd.factorize(column), {}
    kind = "object" if isinstance(values.dtype, pd.IntervalDtype) else str(values.dtype)
    return codes.astype(np.int64), about | {"dtype": kind, "values": list(map(_plain, values))}


def _decode(array: Any, about: dict[str, Any]) -> pd.Index:
    if "values" not in about:
        return pd.Index(array, dtype=about["dtype"])
    values = about["values"]
    values = (
        pd.to_datetime(values, utc=True, format="ISO8601")
        if "datetime" in about["dtype"] and "," in about["dtype"]
        else pd.Index(values, dtype=object)
    )
    values = _typed(values, about["dtype"])
    column = pd.CategoricalIndex(pd.Categorical.from_codes(array, values, about.get("ordered")))
    return column if "ordered" in about else column.astype(object if (array < 0).any() else values.dtype)


def _typed(values: pd.Index, dtype: str) -> pd.Index:
    """pandas cannot read every name that it gives a dtype, such as those of Arrow's categoricals."""
    try:
        return values.astype(dtype)
    except TypeError, ValueError, NotImplementedError:
        return values.infer_objects()


def _plain(value: Any) -> Any:
    """What JSON cannot hold is kept as text."""
    value = value.item() if isinstance(value, np.generic) else value
    return value if value is None or isinstance(value, str | int | float) else str(value)
