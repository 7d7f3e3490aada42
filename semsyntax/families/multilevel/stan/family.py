"""The multilevel family as the Stan back end sees it."""

from collections.abc import Sequence

from semsyntax.backends.stan.binding import Binding
from semsyntax.backends.stan.family import StanFamily
from semsyntax.backends.stan.specialized.statements import GroupWriter, Writing
from semsyntax.families.multilevel.stan import shared
from semsyntax.families.multilevel.stan.specialized import DATA_NAMES, TwoLevelWriter
from semsyntax.plan.coordinates import Coordinates
from semsyntax.plan.parts import Block, Plan


class MultilevelStan(StanFamily):
    """Computes each level's moments as the normal family does, and integrates out the cluster effects."""

    templates = shared.TEMPLATES
    data_names = DATA_NAMES

    @property
    def shared_source(self) -> str:
        return shared.source()

    def bind_shared(self, plan: Plan, coordinates: Coordinates) -> Binding:
        return shared.bind(plan, coordinates)

    def group_writer(self, writing: Writing, blocks: Sequence[Block]) -> GroupWriter:
        return TwoLevelWriter(writing, blocks)
