"""Predictive checks of an ordinal model: on its one- and two-way tables, and on its correlations.

No unrestricted likelihood is at hand, so everything is measured against data simulated from each draw.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from semsyntax.families.ordinal.methods import integration_of
from semsyntax.families.ordinal.predictive import AnswerSimulator
from semsyntax.families.ordinal.subsets import item_columns
from semsyntax.numeric.moments import correlations
from semsyntax.plan.parts import Block
from semsyntax.posterior.residuals import Correlations
from semsyntax.support.arrays import Array

_DRAWS = 200
_CASES, _LEAST_COPIES = 5_000, 3  # simulated for each draw's expected values


@dataclass(frozen=True)
class Checks:
    """For one block. The last axis of each statistic has the data's value and then a replicate's."""

    block: Block
    observed: Array  # the correlations of the category numbers and of any continuous variables
    expected: Array  # the same for each draw
    replicated: Array  # in one replicate for each draw
    tables: Array  # draws by items by items by 2: Pearson's statistic; on the diagonal, of one-way tables

    def correlations(self) -> Correlations:
        """Return the observed, the implied and the replicated correlations of every pair."""
        every_pair = np.ones(self.observed.shape, dtype=bool)
        return Correlations(
            self.block, self.observed, self.expected.mean(axis=0), self.replicated, every_pair
        )

    def chi_square(self, found: Array) -> Array:
        """The normal-theory discrepancy between correlation matrices, as a measure of distance."""
        ratio = np.linalg.solve(self.expected, found)
        return self.block.data.size * (
            np.linalg.trace(ratio) - np.linalg.slogdet(ratio).logabsdet - len(self.observed)
        )


def run_checks(blocks: tuple[Block, ...], draws: Array, rng: np.random.Generator) -> list[Checks]:
    chosen = draws[np.linspace(0, len(draws), min(_DRAWS, len(draws)), endpoint=False).astype(int)]
    return [_check(block, chosen, rng) for block in blocks]


def table_checks(every: list[Checks]) -> pd.DataFrame:
    records = []
    for number, checks in enumerate(every, 1):
        names, (of_data, of_replicates) = (
            integration_of(checks.block).items,
            np.moveaxis(checks.tables, -1, 0),
        )
        for first, second in zip(*np.triu_indices(len(names)), strict=True):
            one, two = of_data[:, first, second], of_replicates[:, first, second]
            records.append(
                (
                    names[first],
                    "" if first == second else names[second],
                    number,
                    one.mean(),
                    two.mean(),
                    (two >= one).mean(),
                )
            )
    frame = pd.DataFrame(records, columns=["lhs", "rhs", "block", "observed", "replicated", "ppp"])
    return frame.sort_values("rhs", key=lambda rhs: rhs != "", kind="stable").reset_index(drop=True)


def _check(block: Block, draws: Array, rng: np.random.Generator) -> Checks:
    simulator, sizes = AnswerSimulator(block), np.array([len(own) + 1 for own in block.thresholds.values()])
    copies, starts = max(_LEAST_COPIES, _CASES // block.data.size), np.cumsum(sizes) - sizes

    def summaries(cases: Array) -> tuple[Array, Array]:
        centred = np.nan_to_num(cases - np.nanmean(cases, axis=0))
        chosen = np.repeat(cases[:, item_columns(block)], sizes, axis=1) == np.concatenate(
            [np.arange(size) for size in sizes]
        )
        indicators = chosen.astype(np.float32)
        # A replicate can leave an item constant.
        return correlations(centred.T @ centred + 1e-6 * np.eye(cases.shape[1])), indicators.T @ indicators

    observed, counts = summaries(block.data.cases)
    expected, replicated, tables = [], [], []
    for values in draws:
        many = simulator.replicates(values, 1 + copies, rng)
        (own, own_counts), (mean, totals) = (
            summaries(many[0]),
            summaries(many[1:].reshape(-1, many.shape[-1])),
        )
        pearson = np.square(np.array([counts, own_counts]) - totals / copies) / (totals / copies + 1)
        tables.append(
            np.moveaxis(np.add.reduceat(np.add.reduceat(pearson, starts, axis=1), starts, axis=2), 0, -1)
        )
        expected.append(mean)
        replicated.append(own)
    return Checks(block, observed, np.array(expected), np.array(replicated), np.array(tables, dtype=float))
