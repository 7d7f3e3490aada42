"""One group's cases and their sufficient statistics, pattern by pattern where values are missing."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from semsyntax.errors import SemError, listing
from semsyntax.support.arrays import Array, Indices, Mask


@dataclass(frozen=True, eq=False)
class Pattern:
    """The cases that lack the same values."""

    missing: Indices  # the columns that they lack
    members: Indices  # their rows in the sample


@dataclass(frozen=True, eq=False)
class Sample:
    """The data of one block: N cases of p variables, and their moments.

    `mean` and `cov` are those of the filled cases, which have their column's mean for each missing value.
    The likelihood takes the filling out again, exactly.
    """

    names: tuple[str, ...]
    size: int  # N
    mean: Array  # shape (p,)
    cov: Array  # the covariance matrix with divisor N, shape (p, p)
    sd: Array  # the SDs of the values that are not missing, shape (p,)
    raw: Array | None  # the data with NaN for missing, shape (rows, p); None if only the moments were given
    counts: Indices | None = None  # how many cases each raw row stands for, in a contingency table
    cluster_of_case: Indices | None = None  # each case's zero-based cluster, shape (N,), if there are any

    @classmethod
    def empty(cls, names: tuple[str, ...]) -> Sample:
        """Return a sample of no cases, with means of 0 and SDs of 1."""
        return cls(names, 0, np.zeros(len(names)), np.eye(len(names)), np.ones(len(names)), None)

    @cached_property
    def cases(self) -> Array:
        """The raw cases, or else stand-ins with exactly these moments, shape (N, p)."""
        if self.raw is not None:
            return self.raw if self.counts is None else np.repeat(self.raw, self.counts, axis=0)
        noise = np.random.default_rng(0).standard_normal((self.size, len(self.names)))
        orthogonal = np.linalg.qr(noise - noise.mean(axis=0)).Q
        return self.mean + np.sqrt(self.size) * orthogonal @ np.linalg.cholesky(self.cov).T

    @property
    def rows(self) -> Array:
        """The cases, with each cell of a contingency table only once."""
        return self.cases if self.raw is None else self.raw

    @cached_property
    def patterns(self) -> list[Pattern]:
        """The patterns of missing values among the raw rows, without that of the complete ones."""
        return [] if self.raw is None else find_patterns(np.isnan(self.raw))

    @cached_property
    def pseudo_cases(self) -> list[Array]:
        """The pseudo-cases of each pattern's filled cases, each of shape (1 + p, pseudo-cases)."""
        by_pattern = []
        for pattern in self.patterns:
            present = np.delete(np.arange(len(self.names)), pattern.missing)
            root = pseudo_cases(self.cases[np.ix_(pattern.members, present)])
            filled = np.outer([1, *self.mean], root[0])
            filled[1 + present] = root[1:]
            by_pattern.append(filled)
        return by_pattern

    @cached_property
    def incomplete(self) -> tuple[str, ...]:
        """The names of the variables that have missing values."""
        if self.raw is None:
            return ()
        return tuple(self.names[column] for column in np.flatnonzero(np.isnan(self.raw).any(axis=0)))

    @property
    def complete_pattern(self) -> Pattern:
        """The pattern of the cases that lack nothing."""
        incomplete_cases = np.concatenate([np.arange(0), *(pattern.members for pattern in self.patterns)])
        return Pattern(missing=np.arange(0), members=np.delete(np.arange(self.size), incomplete_cases))

    @property
    def complete_count(self) -> int:
        """The number of cases that lack nothing."""
        return self.size - sum(len(pattern.members) for pattern in self.patterns)

    @property
    def correlation(self) -> Array:
        """The correlation matrix of the filled cases, shape (p, p)."""
        spread = np.sqrt(np.diag(self.cov))
        return self.cov / np.outer(spread, spread)

    def moment_root(self) -> Array:
        """Return the lower triangular root of the mean squares and products of 1 and the variables."""
        root = np.eye(1 + len(self.mean))
        root[1:] = np.column_stack([self.mean, np.linalg.cholesky(self.cov)])
        return root

    def select(self, names: tuple[str, ...]) -> Sample:
        """Return the sample of these variables alone, in this order."""
        columns = [self.names.index(name) for name in names]
        return replace(
            self,
            names=names,
            mean=self.mean[columns],
            cov=self.cov[np.ix_(columns, columns)],
            sd=self.sd[columns],
            raw=None if self.raw is None else self.raw[:, columns],
        )


def find_patterns(absent: Mask) -> list[Pattern]:
    """List the patterns of missing values, those that lack least first.

    `absent` has shape (cases, variables). The complete cases are in none of the patterns.
    """
    incomplete = np.flatnonzero(absent.any(axis=1))
    if not len(incomplete):
        return []
    keys = np.packbits(absent[incomplete], axis=1)
    order = np.lexsort([*keys.T, absent[incomplete].sum(axis=1)])
    starts = np.flatnonzero((keys[order][1:] != keys[order][:-1]).any(axis=1)) + 1
    members_by_pattern = np.split(incomplete[order], starts)
    return [Pattern(np.flatnonzero(absent[members[0]]), members) for members in members_by_pattern]


def pseudo_cases(cases: Array) -> Array:
    """Return a few columns that have the sums of squares and products of these cases and an intercept.

    `cases` has shape (N, p). The result has shape (1 + p, min(N, 1 + p)). Its first row is the intercept.
    """
    rows = np.column_stack([np.ones(len(cases)), cases])
    return (np.linalg.qr(rows, mode="r") if len(rows) > rows.shape[1] else rows).T


def summarize(names: tuple[str, ...], cases: Array, where: str = "") -> Sample:
    """Return the sample of some cases of shape (N, p), unless a column is empty, constant or collinear.

    `where` names the group in messages.
    """
    check_size(len(cases), min(len(names), 2), where)
    absent = np.isnan(cases)
    counts = len(cases) - absent.sum(axis=0)
    if empty := [f"'{names[column]}'" for column in np.flatnonzero(counts == 0)]:
        raise SemError(f"There are no values of {listing(empty)}{where}: every one is missing.")
    ranges = np.nanmax(cases, axis=0) - np.nanmin(cases, axis=0)
    if constant := [f"'{names[column]}'" for column in np.flatnonzero(ranges == 0)]:
        raise SemError(f"There is no variation in {listing(constant)}{where}: every case has the same value.")

    mean = np.nansum(cases, axis=0) / counts
    centred = cases - mean
    centred[absent] = 0
    scatter = centred.T @ centred
    dependent = dependent_columns(scatter)
    if len(cases) <= len(names):  # so few cases are always collinear, and only copies are a mistake
        norms = np.sqrt(np.diag(scatter))
        is_copy = np.abs(scatter) > (1 - 1e-12) * np.outer(norms, norms)
        dependent = np.flatnonzero(is_copy.sum(axis=0) > 1).tolist()
        # This ridge is as small as rounding error, and gives the matrix a triangular root.
        scatter += np.diag(1e-12 * norms**2)
    if collinear := [f"'{names[column]}'" for column in dependent]:
        raise SemError(
            f"Columns {listing(collinear)} are collinear{where}: one can be computed from the rest."
        )
    return Sample(names, len(cases), mean, scatter / len(cases), np.sqrt(np.diag(scatter) / counts), cases)


def guiding_sample(names: tuple[str, ...], cases: Array, hidden: Collection[str], where: str) -> Sample:
    """Return a sample in which the `hidden` columns only stand in for variables that are not observed.

    Their moments only guide a first guess, so they are shrunk to be positive definite, not checked.
    """
    is_hidden = np.isin(names, list(hidden))
    check_size(len(cases), 0, where)
    for name, column in zip(names, cases.T, strict=True):
        if np.isnan(column).all():
            raise SemError(f"There are no values of '{name}'{where}: every one is missing.")
    mean = np.nanmean(cases, axis=0)
    sd = np.nanstd(cases, axis=0)
    sd[sd == 0] = 1
    z = np.nan_to_num((cases - mean) / sd)
    cov = (0.99 * z.T @ z / len(z) + 0.01 * np.eye(len(names))) * np.outer(sd, sd)
    if not is_hidden.all():
        seen = tuple(name for name in names if name not in hidden)
        cov[np.ix_(~is_hidden, ~is_hidden)] = summarize(seen, cases[:, ~is_hidden], where).cov
    return Sample(names, len(cases), mean, cov, sd, cases)


def check_size(size: int, too_few: int, where: str, purpose: str = "The model") -> None:
    """Refuse a sample of `too_few` cases or fewer. The message says that `purpose` needs more."""
    if size <= too_few:
        raise SemError(f"{purpose} needs more cases than {size}{where}: at least {too_few + 1}.")


def dependent_columns(gram: Array) -> list[int]:
    """List the columns involved in making a positive semidefinite matrix singular, whatever their units."""
    scale = np.sqrt(np.abs(np.diag(gram)))
    scale[scale == 0] = 1
    eigenvalues, vectors = np.linalg.eigh(gram / np.outer(scale, scale))
    share_in_null_space = np.square(vectors[:, eigenvalues < 1e-12]).sum(axis=1)
    return np.flatnonzero(share_in_null_space > 1e-6).tolist()


def variance_inflation(gram: Array) -> Array:
    """Return 1 / (1 - R²) of each column's regression on the others, from a positive definite Gram matrix."""
    scale = np.sqrt(np.diag(gram))
    return np.diag(np.linalg.inv(gram / np.outer(scale, scale)))
