"""The ordinal family as the Stan back end sees it."""

from collections.abc import Sequence

from semsyntax.backends.stan.binding import Binding
from semsyntax.backends.stan.family import StanFamily
from semsyntax.backends.stan.specialized.statements import GroupWriter, Writing
from semsyntax.families.ordinal.stan import shared
from semsyntax.families.ordinal.stan.specialized import DATA_NAMES, ordinal_writer
from semsyntax.plan.coordinates import Coordinates
from semsyntax.plan.parts import Block, Plan


class OrdinalStan(StanFamily):
    """Conditions the latent responses on the continuous variables, and then integrates them out."""

    templates = shared.TEMPLATES
    data_names = DATA_NAMES

    @property
    def shared_source(self) -> str:
        return shared.source()

    def bind_shared(self, plan: Plan, coordinates: Coordinates) -> Binding:
        return shared.bind(plan, coordinates)

    def group_writer(self, writing: Writing, blocks: Sequence[Block]) -> GroupWriter:
        return ordinal_writer(writing, blocks)
