"""Two levels in JAGS. A split variable's node is the data on level 1, and its cluster's effect on level 2."""

from collections.abc import Mapping, Sequence

from semsyntax.backends.jags.block import CaseLoop, ProgramContext
from semsyntax.backends.jags.family import JagsFamily
from semsyntax.families.multilevel.levels import Levels
from semsyntax.plan.centring import carried_origins
from semsyntax.plan.coordinates import Point
from semsyntax.plan.parts import Block, Origin
from semsyntax.support.arrays import Array


class MultilevelJags(JagsFamily):
    """Samples the cluster effects, which hold the means."""

    marginal_obstacle = "two levels"

    def case_loops(self, writing: ProgramContext, blocks: Sequence[Block]) -> list[CaseLoop]:
        levels = Levels(*blocks)
        within = WithinLoop(writing, levels.within)
        between = BetweenLoop(writing, levels.between, within)
        within.add_cluster_effects([between.names[variable] for variable in levels.between.split])
        return [within, between]


class WithinLoop(CaseLoop):
    """The loop over cases, whose equations add the effects of each case's cluster."""

    def __init__(self, writing: ProgramContext, block: Block) -> None:
        super().__init__(writing, block)
        self._cluster = self._symbols.fresh("cluster", self._suffix)
        self._cluster_effects: dict[int, str] = {}

    def add_cluster_effects(self, nodes: Sequence[str]) -> None:
        """Take the names of the split variables' nodes on level 2."""
        for variable, node in zip(self.block.split, nodes, strict=True):
            self._cluster_effects[variable] = f"{node}[{self._cluster}[i]]"

    def _offset(self, variable: int) -> str | None:
        return self._cluster_effects.get(variable)

    def _index_names(self) -> list[str]:
        return [self._cluster]

    def _index_data(self) -> dict[str, Array]:
        assert self.block.data.cluster_of_case is not None
        return {self._cluster: self.block.data.cluster_of_case + 1.0}


class BetweenLoop(CaseLoop):
    """The loop over clusters. A cluster effect also holds any origin of the variable's part on level 1."""

    unit = "clusters"

    def __init__(self, writing: ProgramContext, block: Block, within: WithinLoop) -> None:
        self._within = within
        super().__init__(writing, block, "_l2", within.origin_names)

    def inits(self, point: Point, cases: Array, residuals: Array) -> dict[str, Array | float]:
        cases = cases.copy()
        for variable, origin in self.block.carried.items():
            cases[:, variable] += point.origins[origin]
        return super().inits(point, cases, residuals)

    @property
    def _data_nodes(self) -> list[int]:
        return [variable for variable in self.block.observed if variable not in self.block.split]

    @property
    def _incomplete(self) -> list[int]:
        return sorted({*super()._incomplete, *self.block.split})

    def _carried_origins(self) -> Mapping[int, Origin]:
        return carried_origins(self.block, self._within.block, self._within.shifts)
