"""One group of a two-level plan: its two blocks, and the statistics of its clusters."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from weakref import WeakKeyDictionary

import numpy as np

from semsyntax.families.multilevel.nesting import Design
from semsyntax.plan.parts import Block, Plan
from semsyntax.support.arrays import Array, Indices


@dataclass(frozen=True, eq=False)
class Levels:
    """The two blocks of one group of a two-level model."""

    within: Block
    between: Block

    @property
    def blocks(self) -> tuple[Block, Block]:
        """The blocks of level 1 and of level 2."""
        return self.within, self.between

    @cached_property
    def split(self) -> tuple[list[int], list[int]]:
        """The split variables' positions among each level's observed ones."""
        return self._columns(self.within.structure.split)

    @cached_property
    def exogenous(self) -> tuple[list[int], list[int]]:
        """Each level's observed columns of the variables that are covariates on every level that has them."""
        is_covariate: dict[str, bool] = {}
        for block in self.blocks:
            for column, name in enumerate(block.structure.observed):
                is_covariate[name] = is_covariate.get(name, True) and column in block.exogenous
        return self._columns([name for name in is_covariate if is_covariate[name]])

    @property
    def cluster_of_case(self) -> Indices:
        """The zero-based cluster of each level-1 row, shape (N,)."""
        assert self.within.data.cluster_of_case is not None
        return self.within.data.cluster_of_case

    @cached_property
    def case_order(self) -> Indices:
        """The positions of the cases in order of cluster, shape (N,)."""
        return np.argsort(self.cluster_of_case, kind="stable")

    @cached_property
    def design(self) -> Design:
        """The clusters and missing values of the data, by which any data like them are pooled."""
        return Design(self.within.data.cases, self.cluster_of_case, self.between.data.cases)

    @cached_property
    def statistics(self) -> tuple[Array, Array]:
        """The data as each level's columns of `design.pooled`, shape (variables, columns)."""
        return self.design.statistics(self.within.data.cases.T, self.between.data.cases.T)

    def _columns(self, names: Sequence[str]) -> tuple[list[int], list[int]]:
        """Return each level's observed columns of those of these variables that it has."""
        within, between = (block.structure.observed for block in self.blocks)
        return (
            [within.index(name) for name in names if name in within],
            [between.index(name) for name in names if name in between],
        )


_LEVELS: WeakKeyDictionary[Plan, list[Levels]] = WeakKeyDictionary()


def levels_of(plan: Plan) -> list[Levels]:
    """Return each group's pair of blocks. They are made once a plan, so their statistics are too."""
    if plan not in _LEVELS:
        _LEVELS[plan] = [Levels(*blocks) for blocks in plan.blocks_by_group]
    return _LEVELS[plan]
