"""Missing-data patterns, as templates/stan/functions/integrate_missing.stan reads them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from semsyntax.plan.parts import Block
from semsyntax.support.arrays import Array, Indices

_MOST_WORK = 1_500  # k² (k + 3 n), for n pseudo-cases that lack k values, above which matrix calls win


@dataclass(frozen=True)
class MissingPattern:
    """The cases of one pattern."""

    outcomes: list[int]  # those that they lack, counted from 0
    count: int
    columns: Array  # their pseudo-cases

    @property
    def is_small(self) -> bool:
        return len(self.outcomes) ** 2 * (len(self.outcomes) + 3 * self.columns.shape[1]) <= _MOST_WORK


def lacking(block: Block) -> list[MissingPattern]:
    sample, covariates = block.data, len(block.structure.covariates)
    return [
        MissingPattern((pattern.missing - covariates).tolist(), len(pattern.members), columns)
        for pattern, columns in zip(sample.patterns, sample.pseudo_cases, strict=True)
    ]


def pattern_data(block: Block) -> dict[str, Array | Indices]:
    """For a specialized program."""
    if not (patterns := lacking(block)):
        return {}
    return {
        "patterns": pattern_table(patterns, max(len(pattern.outcomes) for pattern in patterns)),
        "incomplete": side_by_side(patterns, 1 + len(block.observed)),
    }


def pattern_table(patterns: Sequence[MissingPattern], most_missing: int) -> Indices:
    table = np.zeros((len(patterns), 3 + most_missing), dtype=int)
    for row, pattern in zip(table, patterns, strict=True):
        count = len(pattern.outcomes)
        row[: 3 + count] = pattern.count, pattern.columns.shape[1], count, *np.add(pattern.outcomes, 1)
    return table


def column_count(patterns: Sequence[MissingPattern]) -> int:
    return sum(pattern.columns.shape[1] for pattern in patterns)


def side_by_side(patterns: Sequence[MissingPattern], rows: int, spare: int = 0) -> Array:
    """Their pseudo-cases, padded with zeros."""
    joined, done = np.zeros((rows, column_count(patterns) + spare)), 0
    for pattern in patterns:
        height, width = pattern.columns.shape
        joined[:height, done : done + width] = pattern.columns
        done += width
    return joined


def moment_data(block: Block) -> dict[str, Any]:
    sample = block.data
    return {"N": sample.size, "sample_mean": sample.mean, "sample_cov": (sample.cov + sample.cov.T) / 2}
