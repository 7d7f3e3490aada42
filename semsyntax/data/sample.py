"""Complete cases and their sufficient statistics."""

from dataclasses import dataclass

import numpy as np

from semsyntax.arrays import Array
from semsyntax.errors import SemError, listing


@dataclass(frozen=True, eq=False)
class Sample:
    names: tuple[str, ...]
    cases: Array
    mean: Array
    cov: Array  # divided by N

    @property
    def size(self) -> int:
        return len(self.cases)

    @property
    def sd(self) -> Array:
        return np.sqrt(np.diag(self.cov))

    @property
    def correlation(self) -> Array:
        return self.cov / np.outer(self.sd, self.sd)

    def select(self, names: tuple[str, ...]) -> "Sample":
        columns = [self.names.index(name) for name in names]
        return Sample(names, self.cases[:, columns], self.mean[columns], self.cov[np.ix_(columns, columns)])


def summarize(names: tuple[str, ...], cases: Array) -> Sample:
    if len(cases) <= len(names):
        raise SemError(
            f"The model needs more cases than its {len(names)} variables; the data have {len(cases)}."
        )
    constant = [f"'{name}'" for name, spread in zip(names, np.ptp(cases, axis=0), strict=True) if spread == 0]
    if constant:
        raise SemError(f"There is no variation in {listing(constant)}: every case has the same value.")
    mean = cases.mean(axis=0)
    centred = cases - mean
    sample = Sample(names, cases, mean, centred.T @ centred / len(cases))
    if collinear := [f"'{names[index]}'" for index in dependent_columns(sample.cov)]:
        raise SemError(f"Columns {listing(collinear)} are collinear: one can be computed from the rest.")
    return sample


def dependent_columns(gram: Array) -> list[int]:
    """The columns involved in making a positive semidefinite matrix singular, whatever their units."""
    scale = np.sqrt(np.abs(np.diag(gram)))
    scale[scale == 0] = 1
    eigenvalues, vectors = np.linalg.eigh(gram / np.outer(scale, scale))
    share_in_null_space = np.square(vectors[:, eigenvalues < 1e-12]).sum(axis=1)
    return np.flatnonzero(share_in_null_space > 1e-6).tolist()


def variance_inflation(gram: Array) -> Array:
    """For each column of a positive definite matrix, 1 / (1 - R²) of its regression on the others."""
    scale = np.sqrt(np.diag(gram))
    return np.diag(np.linalg.inv(gram / np.outer(scale, scale)))
