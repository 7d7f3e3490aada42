"""Predictive checks of an ordinal model: on its one- and two-way tables, and on its correlations.

No unrestricted likelihood is at hand, so everything is measured against data simulated from each draw.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from semsyntax.families.ordinal.methods import integration_of
from semsyntax.families.ordinal.predictive import AnswerSimulator
from semsyntax.families.ordinal.subsets import item_columns, threshold_counts
from semsyntax.numeric.moments import correlations
from semsyntax.plan.parts import Block
from semsyntax.posterior.residuals import Correlations
from semsyntax.support.arrays import Array

_DRAWS = 200
# Each draw's expected values come from about this many simulated cases, in at least this many data sets.
_SIMULATED_CASES = 5_000
_FEWEST_DATA_SETS = 3


@dataclass(frozen=True)
class Checks:
    """One block's statistics in the data and in replicates, with p observed variables.

    The correlations are those of the items' category numbers and of any continuous variables.
    """

    block: Block
    observed: Array  # the correlations in the data, shape (p, p)
    expected: Array  # those that each draw implies, shape (draws, p, p)
    replicated: Array  # those in one replicate for each draw, shape (draws, p, p)
    # Pearson's statistic of each two-way table, with the one-way tables on the diagonal. Its shape is
    # (draws, items, items, 2), and the last axis has the data's value and then a replicate's.
    tables: Array

    def correlations(self) -> Correlations:
        """Return the observed, implied and replicated correlations. Pairs of covariates are not modelled."""
        is_covariate = np.isin(np.arange(len(self.observed)), self.block.exogenous)
        modelled = ~np.outer(is_covariate, is_covariate)
        return Correlations(self.block, self.observed, self.expected.mean(axis=0), self.replicated, modelled)

    def chi_square(self, sample_correlations: Array) -> Array:
        """Return the normal-theory discrepancy from each draw's expected correlations, shape (draws,).

        It serves only as a measure of distance.
        """
        ratio = np.linalg.solve(self.expected, sample_correlations)
        return self.block.data.size * (
            np.linalg.trace(ratio) - np.linalg.slogdet(ratio).logabsdet - len(self.observed)
        )


def run_checks(blocks: tuple[Block, ...], draws: Array, rng: np.random.Generator) -> list[Checks]:
    """Simulate data at evenly spaced draws, and return each block's statistics."""
    chosen = draws[np.linspace(0, len(draws), min(_DRAWS, len(draws)), endpoint=False).astype(int)]
    return [_check_block(block, chosen, rng) for block in blocks]


def table_checks(by_block: list[Checks]) -> pd.DataFrame:
    """Return a row for each table, one-way tables first, with Pearson's statistic and its p-value."""
    records = []
    for number, checks in enumerate(by_block, 1):
        names = integration_of(checks.block).items
        for first, second in zip(*np.triu_indices(len(names)), strict=True):
            observed, replicated = checks.tables[:, first, second].T
            rhs = "" if first == second else names[second]
            ppp = (replicated >= observed).mean()
            records.append((names[first], rhs, number, observed.mean(), replicated.mean(), ppp))
    frame = pd.DataFrame(records, columns=["lhs", "rhs", "block", "observed", "replicated", "ppp"])
    return frame.sort_values("rhs", key=lambda rhs: rhs != "", kind="stable").reset_index(drop=True)


def _check_block(block: Block, draws: Array, rng: np.random.Generator) -> Checks:
    """Simulate one replicate at each draw, and further data sets that give the draw's expected values."""
    simulator = AnswerSimulator(block)
    data_sets = max(_FEWEST_DATA_SETS, _SIMULATED_CASES // block.data.size)
    observed_counts = _burt_table(block, block.data.cases)
    expected, replicated, tables = [], [], []
    for values in draws:
        simulated = simulator.replicates(values, 1 + data_sets, rng)
        replicate = simulated[0]
        population = simulated[1:].reshape(-1, simulated.shape[-1])
        expected.append(_sample_correlations(population))
        replicated.append(_sample_correlations(replicate))
        counts = np.array([observed_counts, _burt_table(block, replicate)])
        tables.append(_pearson_statistics(block, counts, _burt_table(block, population) / data_sets))
    observed = _sample_correlations(block.data.cases)
    return Checks(block, observed, np.array(expected), np.array(replicated), np.array(tables, dtype=float))


def _sample_correlations(cases: Array) -> Array:
    """Return the correlations of the columns, with each missing value taken as its column's mean."""
    centred = np.nan_to_num(cases - np.nanmean(cases, axis=0))
    # A replicate can leave an item constant.
    return correlations(centred.T @ centred + 1e-6 * np.eye(cases.shape[1]))


def _burt_table(block: Block, cases: Array) -> Array:
    """Count the cases in each pair of categories of all the items, shape (categories, categories)."""
    category_counts = threshold_counts(block) + 1
    categories = np.concatenate([np.arange(count) for count in category_counts])
    answers = np.repeat(cases[:, item_columns(block)], category_counts, axis=1)
    indicators = (answers == categories).astype(np.float32)
    return indicators.T @ indicators


def _pearson_statistics(block: Block, counts: Array, expected_counts: Array) -> Array:
    """Sum Pearson's terms in two stacked Burt tables for each pair of items, shape (items, items, 2)."""
    category_counts = threshold_counts(block) + 1
    starts = np.cumsum(category_counts) - category_counts
    by_cell = np.square(counts - expected_counts) / (expected_counts + 1)
    by_pair = np.add.reduceat(np.add.reduceat(by_cell, starts, axis=1), starts, axis=2)
    return np.moveaxis(by_pair, 0, -1)
