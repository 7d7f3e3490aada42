"""The multilevel family as the Stan back end sees it."""

from collections.abc import Sequence
from typing import Any

from semsyntax.backends.stan.binding import Binding
from semsyntax.backends.stan.family import StanFamily
from semsyntax.backends.stan.statements import BlockWriter
from semsyntax.backends.symbols import Symbols, group_suffix
from semsyntax.families.multilevel.levels import levels_of
from semsyntax.families.multilevel.stan import shared
from semsyntax.families.multilevel.stan.specialized import LevelWriter
from semsyntax.families.normal.stan.specialized import linear_context
from semsyntax.plan.coordinates import Coordinates
from semsyntax.plan.parts import Plan


class MultilevelStan(StanFamily):
    """Computes each level's moments as the normal family does, and integrates out the cluster effects."""

    templates = shared.TEMPLATES

    @property
    def shared_source(self) -> str:
        return shared.source()

    def bind_shared(self, plan: Plan, coordinates: Coordinates) -> Binding:
        return shared.bind(plan, coordinates)

    def writers(self, plan: Plan, symbols: Symbols) -> Sequence[BlockWriter]:
        return [
            LevelWriter(plan, levels, block, symbols, group_suffix(plan, block))
            for levels in levels_of(plan)
            for block in levels.blocks
        ]

    def specialized_context(self, writers: Sequence[BlockWriter]) -> dict[str, Any]:
        return linear_context(writers, "implied_moments")
