"""Reads the column that says which cluster each case is in."""

import pandas as pd

from semsyntax.data.dataset import label_of
from semsyntax.data.frames import column_named
from semsyntax.data.labelled import measure_of
from semsyntax.errors import SemError, listing
from semsyntax.support.arrays import Indices


def cluster_labels(frame: pd.DataFrame, name: str | None) -> pd.Index:
    """Return the label of each row's cluster. Numbers stay numbers, and sort as such."""
    column = column_named(frame, name, "cluster")
    if measure_of(column):
        column = column.astype(float)
    if pd.api.types.is_numeric_dtype(column):
        return pd.Index(column.convert_dtypes())
    codes, distinct = pd.factorize(column)
    labels = [label_of(value) or None for value in distinct]
    return pd.Index([*labels, None])[codes]  # a missing value has the code -1


def number_clusters(
    labels: pd.Index, index: pd.Index, name: str | None, sort: bool
) -> tuple[Indices, pd.Index]:
    """Return each row's zero-based cluster, and the clusters' labels. `index` names the rows in a message."""
    if labels.hasnans:
        raise SemError(f"The cluster column '{name}' is missing at index {listing(index[labels.isna()])}.")
    return pd.factorize(labels, sort=sort)
