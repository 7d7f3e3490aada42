"""One group of continuous variables in a specialized program."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from semsyntax.backends.stan.specialized.statements import GroupWriter, Writing
from semsyntax.backends.symbols import Line
from semsyntax.errors import SemError
from semsyntax.families.normal.stan.matrices import Matrices
from semsyntax.families.normal.stan.patterns import moment_data
from semsyntax.plan.parts import Block
from semsyntax.support.arrays import Array, Indices, Mask, distinct_rows

DATA_NAMES = (
    *("N", "sample_mean", "sample_cov", "x", "y"),
    *("n_patterns", "n_present", "present", "pattern", "pattern_size", "pattern_mean", "pattern_cov"),
)


class NormalWriter(GroupWriter):
    """Writes a multivariate normal likelihood: of the sample's moments, of each pattern's, or of each case.

    Attributes:
        p, q: The numbers of outcomes and of fixed covariates.
        incomplete: Whether any values are missing.
    """

    def __init__(self, writing: Writing, blocks: Sequence[Block]) -> None:
        super().__init__(writing, blocks)
        (self._block,) = blocks
        self.q = len(self._block.structure.covariates)
        self.p = len(self._block.observed) - self.q
        self.incomplete = self._block.structure.incomplete
        self._matrices = Matrices(writing, self._block, self._block.observed[self.q :])

    def legend(self) -> list[str]:
        return self._matrices.legend()

    def functions(self) -> list[str]:
        return [] if self._writing.casewise else ["multi_normal_sample_lpdf"]

    def matrices(self) -> list[Line]:
        return self._matrices.moments()

    def data(self) -> dict[str, Any]:
        if self._writing.casewise:
            data = self._by_case()
        elif self.incomplete:
            data = self._by_pattern()
        else:
            data = moment_data(self._block)
        return {name + self.suffix: value for name, value in data.items()} | self._means()

    def _by_case(self) -> dict[str, Any]:
        sample = self._block.data
        if sample.raw is None and sample.size:
            raise SemError("A casewise program needs the cases, and the model has only their moments.")
        cases = sample.cases if sample.size else np.empty((0, self.q + self.p))
        data = {"N": sample.size, "y": np.nan_to_num(cases[:, self.q :])}
        if self.q:
            data["x"] = cases[:, : self.q]
        if self.incomplete:
            patterns, pattern_of_case = pattern_table(np.isnan(cases[:, self.q :]))
            data |= patterns | {"pattern": pattern_of_case + 1}
        return data

    def _by_pattern(self) -> dict[str, Any]:
        cases = self._block.data.cases
        cases = cases[~np.isnan(cases[:, self.q :]).all(axis=1)]
        patterns, pattern_of_case = pattern_table(np.isnan(cases[:, self.q :]))
        sizes, means, covs = moments_by(pattern_of_case, np.nan_to_num(cases))
        return patterns | {"pattern_size": sizes, "pattern_mean": means, "pattern_cov": covs}


def pattern_table(absent: Mask) -> tuple[dict[str, Any], Indices]:
    """Return the data that describe the distinct rows of `absent`, and the zero-based pattern of each row.

    A row of "present" starts with the positions, counted from 1, of its "n_present" values.
    """
    patterns, pattern_of_row = distinct_rows(absent.astype(int))
    counts = (patterns == 0).sum(axis=1)
    positions = np.argsort(patterns, axis=1, kind="stable") + 1
    present = np.where(np.arange(absent.shape[1]) < counts[:, None], positions, 0)
    return {"n_patterns": len(patterns), "n_present": counts, "present": present}, pattern_of_row


def moments_by(set_of_row: Indices, rows: Array) -> tuple[Indices, Array, Array]:
    """Return the size, the means and the covariance matrix with divisor n of each set of rows.

    The sets count from 0, and none is empty. The first axis of each result is the set.
    """
    sizes = np.bincount(set_of_row)
    sets = np.split(rows[np.argsort(set_of_row, kind="stable")], np.cumsum(sizes)[:-1])
    means = np.array([members.mean(axis=0) for members in sets])
    deviations = (members - mean for members, mean in zip(sets, means, strict=True))
    return sizes, means, np.array([part.T @ part / len(part) for part in deviations])
