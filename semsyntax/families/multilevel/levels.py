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
    """One group of a two-level model."""

    within: Block
    between: Block

    @property
    def blocks(self) -> tuple[Block, Block]:
        return self.within, self.between

    @cached_property
    def split(self) -> tuple[list[int], list[int]]:
        """The split variables' positions among each level's observed ones."""
        return self._columns(self.within.structure.split)

    @cached_property
    def exogenous(self) -> tuple[list[int], list[int]]:
        """The same for the variables that are covariates on every level that has them."""
        names = [
            (name, at in b.exogenous) for b in self.blocks for at, name in enumerate(b.structure.observed)
        ]
        return self._columns([name for name in dict(names) if (name, False) not in names])

    @property
    def cluster_of_case(self) -> Indices:
        """The zero-based cluster of each level-1 row, shape (N,)."""
        assert self.within.data.cluster_of_case is not None
        return self.within.data.cluster_of_case

    @cached_property
    def case_order(self) -> Indices:
        return np.argsort(self.cluster_of_case, kind="stable")

    @cached_property
    def design(self) -> Design:
        return Design(self.within.data.cases, self.cluster_of_case, self.between.data.cases)

    @cached_property
    def statistics(self) -> tuple[Array, Array]:
        return self.design.statistics(self.within.data.cases.T, self.between.data.cases.T)

    def _columns(self, names: Sequence[str]) -> tuple[list[int], list[int]]:
        lower, upper = (block.structure.observed for block in self.blocks)
        return [lower.index(n) for n in names if n in lower], [upper.index(n) for n in names if n in upper]


_LEVELS: WeakKeyDictionary[Plan, list[Levels]] = WeakKeyDictionary()


def levels_of(plan: Plan) -> list[Levels]:
    """Return each group's pair of blocks. They are made once a plan, so their statistics are too."""
    if plan not in _LEVELS:
        _LEVELS[plan] = [Levels(*blocks) for blocks in plan.blocks_by_group]
    return _LEVELS[plan]
