"""The options `missing_codes` and `real_values`, and the error for a code that neither of them lists."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from semsyntax.data.cells import NUMBER
from semsyntax.data.labelled import measure_of
from semsyntax.data.suspect_values import is_usual_code, suspect_values, written
from semsyntax.errors import SemError, listing
from semsyntax.support.arrays import Array


@dataclass(frozen=True, eq=False)
class MissingCodes:
    """What a model knows of missing codes, with which it checks its own cases and new ones."""

    declared: Any = None  # the option missing_codes
    real: Any = None  # the option real_values
    fitted: Mapping[str, Array] = field(default_factory=dict)  # each column's values in the fitted rows
    predictors: Collection[str] = ()  # the columns whose small values may be those of a design

    def check_fitted(self) -> None:
        """Refuse fitted values that look like missing codes, unless `real_values` lists them."""
        suspects = {name: self._suspects(name, values) for name, values in self.fitted.items()}
        self._refuse(suspects, is_new=False)

    def check_new(self, frame: pd.DataFrame) -> None:
        """Refuse values of new cases that look like missing codes.

        They are judged together with the fitted cases, so that a single row can be judged too.
        """
        suspects = {}
        for label, column in frame.items():
            name = str(label)
            if not len(self.fitted.get(name, ())):
                continue
            fitted = self.fitted[name]
            new = values_of(column)
            if len(new) and (is_usual_code(new.min()) or is_usual_code(new.max())):
                candidates = self._suspects(name, np.concatenate([fitted, new]))
                suspects[name] = [value for value in candidates if value not in fitted]
        self._refuse(suspects, is_new=True)

    def _suspects(self, name: str, values: Array) -> list[float]:
        """List a column's values that look like missing codes and that `real_values` does not list."""
        real = set(map(written, _numbers(listed_for(name, self.real, "real_values"))))
        candidates = suspect_values(values, name in self.predictors)
        return [value for value in candidates if written(value) not in real]

    def _refuse(self, suspects: Mapping[str, list[float]], is_new: bool) -> None:
        """Raise an error if any column has suspect values, with advice for the first such column."""
        names = [name for name, values in suspects.items() if values]
        if not names:
            return
        name, *others = names
        codes = list(map(written, suspects[name]))
        fitted = self.fitted[name]
        rest = fitted[~np.isin(fitted, suspects[name])]
        option = f"{{{name!r}: [{', '.join(codes)}]}}"
        alike = [f"'{other}' ({', '.join(map(written, suspects[other]))})" for other in others]
        message = (
            f"Column '{name}' holds {listing(codes)}, which looks like a code for missing: "
            f"its {'fitted' if is_new else 'other'} values run from {rest.min():.7g} to {rest.max():.7g}. "
        )
        if is_new:
            message += (
                f"If it is one, replace it with NaN, or fit the model with missing_codes={option}. "
                f"If it is a real value, fit the model with real_values={option}."
            )
        else:
            message += f"If it is one, give missing_codes={option}. If it is real, give real_values={option}."
        raise SemError(f"{message} The same goes for {listing(alike)}." if alike else message)


def values_of(column: pd.Series) -> Array:
    """Return a column's finite numbers, also if they are held as text or as categories."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        numbers = pd.to_numeric(pd.Series(column.cat.categories, dtype=object), errors="coerce")
        values = np.append(numbers.to_numpy(float, na_value=np.nan), np.nan)[column.cat.codes]
    else:
        values = pd.to_numeric(column, errors="coerce").to_numpy(float, na_value=np.nan)
    return values[np.isfinite(values)]


def without_codes(frame: pd.DataFrame, codes: Any) -> pd.DataFrame:
    """Return the frame with NaN for the values that the option `missing_codes` lists."""
    if codes is None:
        return frame
    cleaned = frame.copy(deep=False)
    for position, (name, column) in enumerate(frame.items()):
        is_code = _is_listed(column, listed_for(str(name), codes, "missing_codes"))
        if is_code.any():
            cleaned.isetitem(position, column.mask(is_code))
    return cleaned


def _is_listed(column: pd.Series, listed: list[Any]) -> pd.Series:
    """Mark the cells that hold one of the listed codes, as a number, as text or by its label."""
    numbers = _numbers(listed)
    if column.dtype.kind == "f":  # Stata keeps -99.99 in single precision
        with np.errstate(over="ignore"):
            numbers += [float(np.float32(number)) for number in numbers if not number.is_integer()]
    is_code = column.isin(numbers if column.dtype.kind in "iuf" else [*numbers, *map(str, listed)])
    if numbers and pd.api.types.is_string_dtype(column.dtype):  # where 9 may be typed as 09 or 9.0
        texts = pd.Series(column.unique(), dtype="str")
        texts = texts[texts.str.fullmatch(NUMBER.pattern)]
        is_code |= column.isin(texts[pd.to_numeric(texts, errors="coerce").isin(numbers)])
    if measure_of(column):
        is_code |= column.isin([code for code, label in column.dtype.labels.items() if label in listed])
    return is_code


def listed_for(name: str, setting: Any, option: str) -> list[Any]:
    """Return what an option lists for one column.

    The option's `setting` may be one value, several, or a dict of either by column.
    """
    if setting is None:
        return []
    entry = setting.get(name, ()) if isinstance(setting, Mapping) else setting
    listed = list(entry) if isinstance(entry, list | tuple | set | range | np.ndarray) else [entry]
    if not all(isinstance(value, str | Real) for value in listed):
        raise SemError(f"{option} must be numbers or words, or a dict of them by column, not {setting!r}.")
    return listed


def as_lists(setting: Any, columns: Collection[str], option: str) -> Any:
    """Return an option's setting in a form that JSON can hold, for these columns only."""
    if isinstance(setting, Mapping):
        return {name: listed_for(name, setting, option) for name in setting if name in columns}
    return None if setting is None else listed_for("", setting, option)


def _numbers(listed: list[Any]) -> list[float]:
    """Return the listed values that are numbers, or text for numbers, as floats."""
    return pd.to_numeric(pd.Series(listed, dtype=object), errors="coerce").dropna().astype(float).tolist()
