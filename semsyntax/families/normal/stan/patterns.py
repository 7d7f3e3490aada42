"""Missing-data patterns, as templates/families/normal/functions/integrate_missing.stan reads them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from semsyntax.plan.parts import Block
from semsyntax.support.arrays import Array, Indices

_MOST_WORK = 1_500  # k² (k + 3 n), for n pseudo-cases that lack k values, above which matrix calls win


@dataclass(frozen=True)
class MissingPattern:
    """The cases that lack the same outcomes."""

    outcomes: list[int]  # the outcomes that they lack, counted from 0
    count: int  # the number of cases
    columns: Array  # their pseudo-cases, shape (1 + observed variables, pseudo-cases)

    @property
    def is_small(self) -> bool:
        """Whether the scalar steps of elimination.py are faster for this pattern than matrix calls."""
        return len(self.outcomes) ** 2 * (len(self.outcomes) + 3 * self.columns.shape[1]) <= _MOST_WORK


def missing_patterns(block: Block) -> list[MissingPattern]:
    """List the patterns of a block's incomplete cases."""
    sample = block.data
    covariate_count = len(block.structure.covariates)
    return [
        MissingPattern((pattern.missing - covariate_count).tolist(), len(pattern.members), columns)
        for pattern, columns in zip(sample.patterns, sample.pseudo_cases, strict=True)
    ]


def pattern_table(patterns: Sequence[MissingPattern], most_missing: int) -> Indices:
    """Return a row for each pattern, shape (patterns, 3 + most_missing), padded with zeros.

    It has the numbers of cases, of pseudo-cases and of missing outcomes, and those outcomes counted from 1.
    """
    table = np.zeros((len(patterns), 3 + most_missing), dtype=int)
    for row, pattern in zip(table, patterns, strict=True):
        count = len(pattern.outcomes)
        row[: 3 + count] = pattern.count, pattern.columns.shape[1], count, *np.add(pattern.outcomes, 1)
    return table


def column_count(patterns: Sequence[MissingPattern]) -> int:
    """Count the pseudo-cases of these patterns."""
    return sum(pattern.columns.shape[1] for pattern in patterns)


def side_by_side(patterns: Sequence[MissingPattern], rows: int, spare: int = 0) -> Array:
    """Join the patterns' pseudo-cases, padded with zeros to shape (rows, pseudo-cases + spare)."""
    joined = np.zeros((rows, column_count(patterns) + spare))
    done = 0
    for pattern in patterns:
        height, width = pattern.columns.shape
        joined[:height, done : done + width] = pattern.columns
        done += width
    return joined


def moment_data(block: Block) -> dict[str, Any]:
    """Return a block's sample size, means and covariances as Stan data, the last exactly symmetric."""
    sample = block.data
    return {"N": sample.size, "sample_mean": sample.mean, "sample_cov": (sample.cov + sample.cov.T) / 2}
