"""Correlations among ordinal columns."""

import re
from collections.abc import Mapping
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from semsyntax.data.frames import Data, read_frame
from semsyntax.errors import SemError
from semsyntax.fit import Fit
from semsyntax.model import Model, split_options
from semsyntax.support.arrays import Indices

MOST_CATEGORIES = 10  # a column of whole numbers with more values is ordinal only if `ordered` names it


def polychoric(data: Data | None = None, *, table: Any = None, **options: Any) -> Fit:
    """Fit the polychoric correlations among all the columns of `data`, or that of one contingency `table`.

    Ordered categoricals, booleans, and whole numbers with at most ten values are taken as ordinal, unless
    `ordered=` names the ordinal columns. The other columns are continuous, which gives polyserial
    correlations: see the fit's `estimates(standardized=True)`. This function takes the options of `Model`
    and of `Model.fit`.
    """
    if (data is None) == (table is None):
        raise SemError("polychoric takes either data or table=.")
    model_options, fit_options = split_options(options)
    counts = None
    if data is not None:
        frame = read_frame(data, model_options.pop("missing_codes", None))
    else:
        frame, counts = _occupied_cells(table)
        model_options["real_values"] = np.unique(
            frame
        )  # the numbers of rows and columns are no missing codes

    # A model can only name columns whose names are words.
    group = model_options.get("group")
    frame = frame.rename(columns=lambda name: name if name == group else _as_word(name))
    real_values = model_options.get("real_values")
    if isinstance(real_values, Mapping):
        model_options["real_values"] = {_as_word(name): values for name, values in real_values.items()}
    names = [name for name in frame.columns if name != group]
    if len(names) < 2:
        raise SemError("polychoric needs two or more columns.")

    ordered = model_options.get("ordered")
    if ordered is None and counts is not None:
        model_options["ordered"] = True
    elif ordered is None:
        model_options["ordered"] = [name for name, column in frame[names].items() if _is_ordinal(column)]
    elif isinstance(ordered, list | tuple):
        model_options["ordered"] = list(map(_as_word, ordered))

    syntax = "\n".join(f"{first} ~~ {second}" for first, second in combinations(names, 2))
    model = Model(syntax, frame, **model_options)
    if not model._specification.table.has_thresholds:
        raise SemError("No column looks ordinal. Name those that are in ordered=.")
    if counts is not None:
        model._specification = model._specification.with_counts(counts)
    return model.fit(**fit_options)


def _as_word(name: object) -> str:
    """Turn a column's name into one that the model syntax accepts."""
    word = re.sub(r"[^\w.]+", "_", str(name).strip())
    return word if re.match(r"[^\W\d]", word) and word != "NA" else f"v{word}"


def _is_ordinal(column: pd.Series) -> bool:
    """Say whether a column holds anything but numbers, or only a few whole ones."""
    if not pd.api.types.is_numeric_dtype(column):
        return True
    values = column.dropna().astype(float)
    return values.nunique() <= MOST_CATEGORIES and bool((values == values.round()).all())


def _occupied_cells(table: Any) -> tuple[pd.DataFrame, Indices]:
    """Return the row and column numbers of each occupied cell of a contingency table, and its count."""
    try:
        counts = np.array(table, dtype=float)
    except TypeError, ValueError:
        counts = np.array(np.nan)
    if counts.ndim != 2 or not (np.isfinite(counts) & (counts >= 0) & (counts == counts.round())).all():
        raise SemError("table must have rows and columns of whole numbers, none negative.")
    if counts.sum() > 1e8:
        raise SemError("The counts of a table may add up to 100,000,000 at most.")
    names = [table.index.name, table.columns.name] if isinstance(table, pd.DataFrame) else [None, None]
    names = names if all(names) and len(set(names)) == 2 else ["row", "column"]
    cells = np.argwhere(counts > 0)
    return pd.DataFrame(cells, columns=names), counts[*cells.T].astype(int)
