"""A covariance matrix, means and N in place of cases."""

from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from semsyntax.data.dataset import Dataset, Grouping, label_of
from semsyntax.data.sample import Sample, check_size, dependent_columns
from semsyntax.errors import SemError, listing, suggestion
from semsyntax.support.arrays import Array
from semsyntax.support.blocks import BlockKey


def moment_groups(sample_cov: Any, wanted: tuple[str, ...]) -> Grouping:
    """Return the groups of summary statistics. A dict of matrices gives their labels, a list their number."""
    if isinstance(sample_cov, Mapping):
        labels = wanted or tuple(map(label_of, sample_cov))
    elif isinstance(sample_cov, list | tuple) and len(sample_cov) > 1:
        labels = wanted or tuple(str(number) for number in range(1, len(sample_cov) + 1))
    else:
        labels = wanted
    return Grouping(None, labels, labels)


def read_moments(
    cov: Any, mean: Any, nobs: Any, grouping: Grouping, observed: Sequence[tuple[str, ...]]
) -> Dataset:
    """Read the options `sample_cov`, `sample_mean` and `sample_nobs`, given each group's variables."""
    if cov is None or nobs is None:
        raise SemError("Summary statistics need both sample_cov and sample_nobs.")
    covs = _by_group("sample_cov", cov, grouping)
    sizes = _by_group("sample_nobs", nobs, grouping)
    means = [None] * len(covs) if mean is None else _by_group("sample_mean", mean, grouping)
    samples = {
        BlockKey(group + 1): _sample(observed[group], *statistics, grouping.where(group))
        for group, statistics in enumerate(zip(covs, means, sizes, strict=True))
    }
    return Dataset(samples, grouping, has_means=mean is not None)


def _by_group(option: str, value: Any, grouping: Grouping) -> list[Any]:
    """Return an option's value as a list with an entry for each group."""
    if len(grouping.labels) < 2 and not (grouping.labels and isinstance(value, Mapping)):
        return list(value) if isinstance(value, list | tuple) and len(value) == 1 else [value]
    if isinstance(value, Mapping | pd.Series):
        named = {label_of(key): item for key, item in value.items()}
        if named.keys() >= set(grouping.labels):
            return [named[label] for label in grouping.labels]
    elif isinstance(value, list | tuple | np.ndarray) and len(value) == len(grouping.labels):
        return list(value)
    raise SemError(
        f"{option} must be a list or a dict with one entry for each of {listing(grouping.labels)}."
    )


def _sample(names: tuple[str, ...], cov: Any, mean: Any, size: Any, where: str) -> Sample:
    """Check one group's summary statistics, and return the sample of the variables in `names`."""
    if isinstance(size, bool) or not isinstance(size, Real) or not float(size).is_integer():
        raise SemError(f"sample_nobs must be a whole number{where}, not {size!r}.")
    count = int(float(size))
    check_size(count, len(names), where, "A covariance matrix of these variables")
    if not isinstance(cov, pd.DataFrame) or cov.shape[0] != cov.shape[1]:
        raise SemError(
            f"sample_cov must be a square DataFrame{where}, with the variables' names as its columns."
        )
    column_names = [str(column) for column in cov.columns]
    row_names = [str(row) for row in cov.index]
    if set(row_names) != set(column_names):
        row_names = column_names
    columns = _positions("sample_cov", column_names, names)
    rows = _positions("sample_cov", row_names, names)
    matrix = _covariances(cov.iloc[rows, columns], names, where)
    means = _means(mean, column_names, names, where)
    matrix *= (count - 1) / count  # as in lavaan, the matrix given is the unbiased one
    return Sample(names, count, means, matrix, np.sqrt(np.diag(matrix)), None)


def _means(mean: Any, column_names: list[str], names: tuple[str, ...], where: str) -> Array:
    """Return the means of the variables in `names`. Unnamed means follow the matrix's columns."""
    if mean is None:
        return np.zeros(len(names))
    if isinstance(mean, Mapping | pd.Series):
        named = pd.Series(mean)
        selected = named.iloc[_positions("sample_mean", list(map(str, named.index)), names)]
    elif np.shape(mean) == (len(column_names),):
        selected = np.asarray(mean)[[column_names.index(name) for name in names]]
    else:
        raise SemError(f"sample_mean must have one number for each column of sample_cov{where}.")
    means = _numbers("sample_mean", selected)
    if not np.isfinite(means).all():
        raise SemError(f"sample_mean has a value that is not a finite number{where}.")
    return means


def _covariances(frame: pd.DataFrame, names: tuple[str, ...], where: str) -> Array:
    """Return a checked covariance matrix, of which either triangle may be blank, as in a published table."""
    matrix = _numbers("sample_cov", frame)
    matrix = np.where(np.isnan(matrix), matrix.T, matrix)
    variances = np.diag(matrix)
    with np.errstate(all="ignore"):
        unusable = ~(np.abs(matrix - matrix.T) < 1e-6 * np.sqrt(np.outer(variances, variances)))
    if unusable.any():
        # A bad variance is named first, since it makes its covariances unusable too.
        row, column = min(np.argwhere(unusable).tolist(), key=lambda cell: cell[0] != cell[1])
        problem = "a positive variance for" if row == column else f"one covariance of '{names[row]}' with"
        raise SemError(f"sample_cov needs {problem} '{names[column]}'{where}.")
    if involved := [f"'{names[index]}'" for index in dependent_columns(matrix)]:
        raise SemError(f"sample_cov is not positive definite{where}; look at {listing(involved)}.")
    return (matrix + matrix.T) / 2


def _positions(option: str, available: list[str], names: tuple[str, ...]) -> list[int]:
    """Return the position of each name among those that an option has, where it must occur just once."""
    for name in names:
        if available.count(name) != 1:
            hint = "" if name in available else suggestion(name, available)
            raise SemError(f"{option} must have '{name}' once.{hint}")
    return [available.index(name) for name in names]


def _numbers(option: str, values: Any) -> Array:
    """Return an option's values as floats, or refuse them."""
    try:
        return np.array(values, dtype=float)
    except (TypeError, ValueError) as error:
        raise SemError(f"{option} must hold numbers: {error}.") from None
