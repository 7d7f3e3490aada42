"""Refuses data that could be fitted, but only to a wrong answer."""

from collections.abc import Collection

import pandas as pd

from semsyntax.data.cells import LONG_NUMBER, SPREADSHEET_ERRORS
from semsyntax.data.dataset import Dataset
from semsyntax.data.labelled import labels_in_use, measure_of
from semsyntax.errors import SemError, listing


def refuse_error_labels(dataset: Dataset) -> None:
    """Refuse a group or a cluster whose label is a spreadsheet's error that was saved as text."""
    labels_by_column = [(dataset.grouping.column, dataset.grouping.labels)]
    labels_by_column += [(dataset.cluster, labels) for labels in dataset.clusters]
    for column, labels in labels_by_column:
        if errors := SPREADSHEET_ERRORS.intersection(labels):
            raise SemError(
                f"Column '{column}' holds '{min(errors)}', a spreadsheet's error. "
                "Mend it, or list it in missing_codes."
            )


def refuse_rounded_labels(name: str, column: pd.Series) -> None:
    """Refuse labels of groups or clusters that are long floats, since rounding may have merged some."""
    if column.dtype.kind == "f" and (column >= LONG_NUMBER).any():
        raise SemError(
            f"Column '{name}' holds labels such as {column.max():.0f} as numbers, which keep only 15 digits, "
            "so different labels may have become one. Store them as text, starting from the original labels."
        )


def refuse_nominal(name: str, column: pd.Series, is_predictor: bool) -> None:
    """Refuse a column of three or more unordered categories: a regression on, or of, its codes means nothing.

    Stata gives no level of measurement, so a predictor whose every value has a label may be such a variable.
    """
    measure = measure_of(column)
    if measure != "nominal" and not (measure == "unknown" and is_predictor):
        return
    in_use = labels_in_use(column)
    labels = [repr(label) for label in in_use if label is not None]
    if column.dtype.labels and (len(labels) < 3 or (measure == "unknown" and None in in_use)):
        return
    if len(in_use) < 3:
        return
    kind = "is nominal" if measure == "nominal" else "may be nominal"
    categories = f"the categories {listing(labels, 4)}" if labels else f"{len(in_use)} categories"
    as_dummies = (
        f"Give it as dummy columns, from pd.get_dummies(data, columns=['{name}'], drop_first=True), "
        "or use it in group=."
    )
    raise SemError(
        f"Column '{name}' {kind}, with {categories}, and one slope cannot describe categories that have no "
        f"order. {as_dummies if is_predictor else 'Nominal outcomes are not supported.'} If its codes are in "
        f"order, name it in ordered=, or use them as numbers with data['{name}'].astype(float)."
    )


def refuse_incomplete_products(dataset: Dataset, columns: Collection[str]) -> None:
    """Refuse a product that is computed here, not one of `columns`, if a fitted row lacks one of its factors.

    Taking it as one more normal variable with missing values biases its slope.
    """
    for key, sample in dataset.samples.items():
        # On level 2, a variable that is on both levels has no values of its own.
        seen_below = dataset.samples[key.below].names if key.level > 1 else ()
        for name in sample.incomplete:
            if ":" in name and name not in columns and name not in seen_below:
                factors = list(dict.fromkeys(name.split(":")))
                either = listing(list(map(repr, factors)), last="or")
                where = dataset.grouping.where(key.group - 1)
                raise SemError(
                    f"The product {name} is not supported where {either} is missing, as in some rows{where}: "
                    f"its slope would be biased. Leave those rows out with data.dropna(subset={factors}), "
                    "which is right unless their being missing depends on the outcome. Or impute the values "
                    "by a method that allows for the interaction."
                )
