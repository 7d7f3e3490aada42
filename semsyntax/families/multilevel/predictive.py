"""Data sets that are simulated from a two-level model's draws, with new effects for the same clusters."""

from typing import Any

import numpy as np
import pandas as pd

from semsyntax.families.multilevel.levels import levels_of
from semsyntax.families.multilevel.likelihood import LevelMap, TwoLevelConditional
from semsyntax.families.normal.predictive import implied_moments
from semsyntax.plan.parts import Block
from semsyntax.posterior.estimates import Posterior
from semsyntax.posterior.predictive import Implied, Simulator
from semsyntax.support.arrays import Array


class MultilevelSimulator(Simulator):
    """Simulates both levels of each group, given their covariates."""

    def __init__(self, posterior: Posterior) -> None:
        super().__init__(posterior)
        self._levels = levels_of(posterior.plan)
        self._moments = [LevelMap(levels) for levels in self._levels]
        self._conditionals = [
            TwoLevelConditional.of_data(levels, only_covariates=True) for levels in self._levels
        ]

    def implied(self, values: Array) -> Implied | dict[Any, Implied]:
        return {
            (block.label, block.key.level) if block.label else block.key.level: implied_moments(block, values)
            for block in self._blocks
        }

    def _draw(self, values: Array, rng: np.random.Generator) -> list[Array]:
        by_block = []
        for levels, moments, conditional in zip(self._levels, self._moments, self._conditionals, strict=True):
            drawn = conditional.as_data(conditional.draw(moments(values[None]), rng))
            for block, variables, covariates in zip(levels.blocks, drawn, levels.exogenous, strict=True):
                cases = np.where(np.isnan(block.data.cases), np.nan, variables[0].T)
                cases[:, covariates] = block.data.cases[:, covariates]
                by_block.append(cases)
        return by_block

    def _by_case(self, block: Block, cases: Array) -> Array:
        levels = self._levels[block.group - 1]
        return cases[levels.cluster_of_case] if block is levels.between else cases

    def _frame(self, by_block: list[Array]) -> pd.DataFrame:
        clusters = np.empty(len(self._index), object)
        for levels, rows, labels in zip(self._levels, self._rows, self._dataset.clusters, strict=True):
            clusters[rows] = labels[levels.cluster_of_case]
        frame = super()._frame(by_block)
        frame[self._dataset.cluster] = clusters
        return frame
