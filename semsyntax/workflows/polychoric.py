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

MOST_CATEGORIES = 10  # of a column of whole numbers that is taken as ordinal without being named


def polychoric(data: Data | None = None, *, table: Any = None, **options: Any) -> Fit:
    """A fit of the correlations among all columns of `data`, or of one contingency `table`.

    Ordered categoricals, booleans, and whole numbers with at most ten values are ordinal, unless `ordered=`
    names the ordinal columns. The rest are continuous, which gives polyserial correlations: see
    `estimates(standardized=True)`. Takes the options of `Model` and of `Model.fit`.
    """
    if (data is None) == (table is None):
        raise SemError("polychoric takes either data or table=.")
    of_model, of_fit = split_options(options)
    frame, counts = (
        (read_frame(data, of_model.pop("missing_codes", None)), None) if data is not None else _cells(table)
    )
    if isinstance(real := of_model.get("real_values"), Mapping):
        of_model["real_values"] = {_word(name): values for name, values in real.items()}
    if counts is not None:  # the numbers of a table's rows and columns
        of_model["real_values"] = np.unique(frame)
    # A model can only name columns whose names are words.
    frame = frame.rename(columns=lambda name: name if name == of_model.get("group") else _word(name))
    names = [name for name in frame.columns if name != of_model.get("group")]
    if len(names) < 2:
        raise SemError("polychoric needs two or more columns.")
    given = of_model.get("ordered")
    if given is None:
        of_model["ordered"] = counts is not None or [
            name for name, own in frame[names].items() if _is_ordinal(own)
        ]
    elif isinstance(given, list | tuple):
        of_model["ordered"] = list(map(_word, given))
    model = Model(
        "\n".join(f"{first} ~~ {second}" for first, second in combinations(names, 2)), frame, **of_model
    )
    if not model._specification.table.has_thresholds:
        raise SemError("No column looks ordinal. Name those that are in ordered=.")
    if counts is not None:
        model._specification = model._specification.with_counts(counts)
    return model.fit(**of_fit)


def _word(name: object) -> str:
    word = re.sub(r"[^\w.]+", "_", str(name).strip())
    return word if re.match(r"[^\W\d]", word) and word != "NA" else f"v{word}"


def _is_ordinal(column: pd.Series) -> bool:
    if not pd.api.types.is_numeric_dtype(column):
        return True
    values = column.dropna().astype(float)
    return values.nunique() <= MOST_CATEGORIES and bool((values == values.round()).all())


def _cells(table: Any) -> tuple[pd.DataFrame, Indices]:
    """One row for each occupied cell, and its count."""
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
