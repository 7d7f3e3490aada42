"""The part of a user's frame that a model reads."""

from collections.abc import Collection, Iterable

import numpy as np
import pandas as pd

from semsyntax.data.categories import Categories, codes_of
from semsyntax.data.clusters import cluster_labels
from semsyntax.data.dataset import Dataset
from semsyntax.data.frames import column_among, column_named, labelled_column
from semsyntax.data.missing_codes import values_of
from semsyntax.support.arrays import Array, Mask


def columns_of(frame: pd.DataFrame, variables: Iterable[str]) -> list[str]:
    """List the columns from which these variables are read. A product that is no column is read from two."""
    present = set(map(str, frame.columns))
    columns = []
    for name in variables:
        columns += [name] if name in present else name.split(":")
    return list(dict.fromkeys(columns))


def blank_outside(frame: pd.DataFrame, names: Collection[str], is_kept: Mask) -> pd.DataFrame:
    """Return the frame with these columns missing in the rows that are not kept."""
    if is_kept.all():
        return frame
    blanked = frame.copy(deep=False)
    for position, (name, column) in enumerate(frame.items()):
        if str(name) in names:
            # Whole numbers would become floats, and with them the names of an item's categories.
            is_whole = isinstance(column.dtype, np.dtype) and column.dtype.kind in "iub"
            blanked.isetitem(position, (column.convert_dtypes() if is_whole else column).where(is_kept))
    return blanked


def as_read(
    frame: pd.DataFrame,
    modelled: Iterable[str],
    categories: Categories,
    group: str | None,
    cluster: str | None,
) -> pd.DataFrame:
    """Return a copy of the columns as the model reads them: floats, ordered categories, and labels."""
    columns = {}
    for name in modelled:
        if name in categories:
            codes = codes_of(name, column_among(frame, name, "", categories[name]), categories[name])
            columns[name] = pd.Categorical.from_codes(
                np.nan_to_num(codes, nan=-1).astype(int), pd.Index(list(categories[name])), ordered=True
            )
        else:
            columns[name] = pd.to_numeric(column_named(frame, name, "")).to_numpy(float, na_value=np.nan)
    if cluster:
        columns[cluster] = cluster_labels(frame, cluster).array
    if group:
        columns[group] = labelled_column(frame, group, "").array
    return pd.DataFrame(columns, frame.index, copy=True)


def fitted_values(frame: pd.DataFrame, modelled: Iterable[str], dataset: Dataset) -> dict[str, Array]:
    """Return each column's fitted numbers. Those of a variable on level 2 count once for each cluster."""
    level_1_columns: set[str] = set()
    for sample in dataset.case_samples:
        for name in sample.names:
            level_1_columns.update(name.split(":"))
    level_2 = dataset.on_level(2)
    values = {}
    for name in modelled:
        by_group = [sample.select((name,)).cases[:, 0] for sample in level_2 if name in sample.names]
        is_by_cluster = by_group and name not in level_1_columns
        column = pd.Series(np.concatenate(by_group)) if is_by_cluster else column_named(frame, name, "")
        values[name] = values_of(column)
    return values
