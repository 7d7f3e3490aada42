"""The ordinal family as the Stan back end sees it."""

from collections.abc import Sequence

from semsyntax.backends.stan.binding import Binding
from semsyntax.backends.stan.family import StanFamily
from semsyntax.backends.stan.statements import BlockWriter
from semsyntax.backends.symbols import Symbols, group_suffix
from semsyntax.families.ordinal.stan import shared
from semsyntax.families.ordinal.stan.specialized import SubsetWriter
from semsyntax.families.ordinal.subsets import subsets_of
from semsyntax.plan.coordinates import Coordinates
from semsyntax.plan.parts import Plan


class OrdinalStan(StanFamily):
    """Conditions the latent responses on the continuous variables, and then integrates them out."""

    templates = shared.TEMPLATES

    @property
    def shared_source(self) -> str:
        return shared.source()

    def bind_shared(self, plan: Plan, coordinates: Coordinates) -> Binding:
        return shared.bind(plan, coordinates)

    def writers(self, plan: Plan, symbols: Symbols) -> Sequence[BlockWriter]:
        return [
            SubsetWriter(plan, block, symbols, group_suffix(plan, block), number)
            for block in plan.blocks
            for number in range(len(subsets_of(block)) if block.sample else 1)
        ]
