"""The dtype of an SPSS or Stata variable whose codes have labels.

Such a column behaves as floats in pandas. Its labels and its level of measurement are part of its dtype,
so they follow it through merges and renaming, and a column that is computed from it does not have them.
A pandas categorical would not do: it holds either the codes or the labels, and allows no arithmetic.
"""

from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any, Self

import numpy as np
import pandas as pd
from pandas.api.extensions import ExtensionArray, ExtensionDtype, take
from pandas.api.indexers import check_array_indexer

from semsyntax.support.arrays import Array


class LabelledDtype(ExtensionDtype):  # type: ignore[misc]
    """A pandas dtype of floats that carries a variable's value labels and its level of measurement.

    `labels` maps codes to words, and `measure` is "nominal", "ordinal", "scale" or "unknown".
    """

    name = "labelled"
    type = np.float64
    kind = "f"
    na_value = np.nan
    numpy_dtype = np.dtype(float)
    _is_numeric = True
    _metadata = ("labels", "measure")

    def __init__(self, labels: Mapping[float, str], measure: str) -> None:
        self.labels = {float(code): labels[code] for code in sorted(labels)}
        self.measure = measure

    def __hash__(self) -> int:
        return hash((tuple(self.labels.items()), self.measure))

    def __repr__(self) -> str:
        return f"LabelledDtype({self.labels}, {self.measure!r})"

    def __str__(self) -> str:
        # Parquet and other writers record this text, and their files must open without semsyntax.
        return "float64"

    def construct_array_type(self) -> Any:
        return LabelledArray

    def _get_common_dtype(self, dtypes: list[Any]) -> Any:
        """Return the dtype of stacked columns.

        They keep their labels if all have the same measure and no code has two labels.
        """
        if all(isinstance(dtype, LabelledDtype) and dtype.measure == self.measure for dtype in dtypes):
            labels = {code: label for dtype in dtypes for code, label in dtype.labels.items()}
            if all(dtype.labels.items() <= labels.items() for dtype in dtypes):
                return LabelledDtype(labels, self.measure)
            return LabelledDtype({}, self.measure)
        return np.dtype(float) if all(dtype.kind in "iuf" for dtype in dtypes) else None


class LabelledArray(np.lib.mixins.NDArrayOperatorsMixin, ExtensionArray):  # type: ignore[misc]
    """A pandas extension array that holds a labelled variable's codes as floats, with NaN for missing.

    Most of its methods are those that pandas asks of an extension array.
    """

    def __init__(self, codes: Array, dtype: LabelledDtype) -> None:
        self._codes = codes
        self._dtype = dtype

    @property
    def dtype(self) -> LabelledDtype:
        return self._dtype

    @property
    def nbytes(self) -> int:
        return self._codes.nbytes

    @classmethod
    def _from_sequence(cls, scalars: Any, *, dtype: LabelledDtype | None = None, copy: bool = False) -> Self:
        codes = pd.Series(scalars).to_numpy(dtype=float, na_value=np.nan, copy=True)
        return cls(codes, dtype or LabelledDtype({}, "scale"))

    @classmethod
    def _from_factorized(cls, values: Array, original: LabelledArray) -> Self:
        return cls(values, original.dtype)

    @classmethod
    def _concat_same_type(cls, to_concat: Sequence[LabelledArray]) -> Self:
        return cls(np.concatenate(to_concat), to_concat[0].dtype)

    def __len__(self) -> int:
        return len(self._codes)

    def __getitem__(self, key: Any) -> Any:
        codes = self._codes[check_array_indexer(self, key)]
        return LabelledArray(codes, self.dtype) if np.ndim(codes) else codes

    def __setitem__(self, key: Any, value: Any) -> None:
        self._codes[check_array_indexer(self, key)] = np.nan if value is pd.NA else value

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self._codes, dtype=dtype, copy=copy)

    def __arrow_array__(self, type: Any = None) -> Any:
        import pyarrow

        return pyarrow.array(self._codes, type=type, from_pandas=True)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        """Apply a NumPy function. That gives plain floats, but a shifted or reversed item stays labelled."""
        if any(isinstance(operand, pd.Series | pd.DataFrame | pd.Index) for operand in inputs):
            return NotImplemented

        def applied_to(codes: Array) -> Any:
            operands = [codes if operand is self else operand for operand in inputs]
            plain = [np.asarray(item) if isinstance(item, LabelledArray) else item for item in operands]
            with np.errstate(all="ignore"):  # as pandas does for floats
                return getattr(ufunc, method)(*plain, **options)

        if "out" in options:
            options["out"] = tuple(map(np.asarray, options["out"]))
        # A recoding, such as `6 - item`, moves the labels along with the codes.
        constants = sum(isinstance(operand, Real) for operand in inputs)
        is_recoding = ufunc in (np.add, np.subtract, np.negative) and constants == len(inputs) - 1
        if not is_recoding or method != "__call__" or options:
            return applied_to(self._codes)
        new_codes = applied_to(np.array(list(self.dtype.labels)))
        labels = dict(zip(new_codes, self.dtype.labels.values(), strict=True))
        return LabelledArray(applied_to(self._codes), LabelledDtype(labels, self.dtype.measure))

    def isna(self) -> Any:
        return np.isnan(self._codes)

    def copy(self) -> LabelledArray:
        return LabelledArray(self._codes.copy(), self.dtype)

    def take(self, indices: Any, *, allow_fill: bool = False, fill_value: Any = None) -> LabelledArray:
        filler = np.nan if pd.isna(fill_value) else fill_value
        return LabelledArray(take(self._codes, indices, allow_fill=allow_fill, fill_value=filler), self.dtype)

    def round(self, decimals: int = 0, *_: Any, **__: Any) -> LabelledArray:
        return LabelledArray(self._codes.round(decimals), self.dtype)

    def interpolate(self, *, index: pd.Index, method: str, limit: Any, **options: Any) -> Array:
        sides = {name: options[name] for name in ("limit_direction", "limit_area")}
        return pd.Series(self._codes, index).interpolate(method, limit=limit, **sides).to_numpy(copy=True)

    def _formatter(self, boxed: bool = False) -> Any:
        return str

    def _values_for_factorize(self) -> tuple[Array, float]:
        return self._codes, np.nan

    def _cast_pointwise_result(self, values: Any) -> Any:
        return pd.Series(list(values)).to_numpy()

    def _reduce(self, name: str, *, skipna: bool = True, keepdims: bool = False, **options: Any) -> Any:
        result = getattr(pd.Series(self._codes), name)(skipna=skipna, **options)
        return np.array([result]) if keepdims else result

    def _accumulate(self, name: str, *, skipna: bool = True, **options: Any) -> Array:
        return getattr(pd.Series(self._codes), name)(skipna=skipna, **options).to_numpy(copy=True)

    def _groupby_op(self, *, how: str, **options: Any) -> Any:
        """Compute statistics by group as plain numbers. pandas also uses this for those across columns."""
        result = pd.array(self._codes, dtype="Float64")._groupby_op(how=how, **options)
        if isinstance(result, np.ndarray):
            return result
        result = result.to_numpy(float, na_value=np.nan) if result.dtype.kind == "f" else result.to_numpy()
        return LabelledArray(result, self.dtype) if how in ("first", "last") else result


def measure_of(column: pd.Series) -> str | None:
    """Return a labelled variable's level of measurement, or None for any other column."""
    return column.dtype.measure if isinstance(column.dtype, LabelledDtype) else None


def labels_in_use(column: pd.Series) -> list[str | None]:
    """List the label of each code that occurs in a labelled variable, in order; None if a code has none."""
    return [column.dtype.labels.get(code) for code in np.unique(column.dropna().to_numpy(float))]


def is_ordinal_item(column: pd.Series) -> bool:
    """Say whether SPSS marks the column as ordinal, and every value that it now holds is a labelled code."""
    if measure_of(column) != "ordinal":
        return False
    if not column.dtype.labels:  # stacked from files that word them differently
        return bool((column.dropna() % 1 == 0).all())
    return None not in labels_in_use(column)


def with_labels(column: pd.Series) -> pd.Series:
    """Return a labelled variable as a categorical of its labels, in the order of the codes.

    If some value has no label of its own, the codes are returned. Any other column is returned as it is.
    """
    if measure_of(column) is None:
        return column
    codes = column.astype(float)
    labels = labels_in_use(column)
    if None in labels or len(set(labels)) < len(labels):
        return codes
    positions, _ = pd.factorize(codes, sort=True)
    return pd.Series(pd.Categorical.from_codes(positions, labels, ordered=True), column.index)
