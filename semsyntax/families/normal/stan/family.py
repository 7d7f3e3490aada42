"""The normal family as the Stan back end sees it."""

from collections.abc import Sequence
from typing import Any

from semsyntax.backends.stan.binding import Binding
from semsyntax.backends.stan.family import StanFamily
from semsyntax.backends.stan.statements import BlockWriter
from semsyntax.backends.symbols import Symbols, group_suffix
from semsyntax.data.sample import Sample
from semsyntax.families.normal.stan import shared
from semsyntax.families.normal.stan.layout import Layout
from semsyntax.families.normal.stan.specialized import LinearWriter, linear_context
from semsyntax.plan.coordinates import Coordinates
from semsyntax.plan.parts import Plan


class NormalStan(StanFamily):
    """The normal family in Stan, on sufficient statistics, with latent and missing values integrated out."""

    templates = shared.TEMPLATES

    @property
    def shared_source(self) -> str:
        return shared.source()

    def bind_shared(self, plan: Plan, coordinates: Coordinates) -> Binding:
        return shared.bind(plan, coordinates)

    def writers(self, plan: Plan, symbols: Symbols) -> Sequence[BlockWriter]:
        return [
            LinearWriter(plan, block, symbols, group_suffix(plan, block), Layout(block))
            for block in plan.blocks
        ]

    def specialized_context(self, writers: Sequence[BlockWriter]) -> dict[str, Any]:
        return linear_context(writers, "log_likelihood")

    def export_context(self, plan: Plan) -> dict[str, Any]:
        samples = [block.data for block in plan.blocks]
        return {
            "exposed": sum(map(_exposed_cases, samples)),
            "by_pattern": any(sample.patterns for sample in samples),
        }


def _exposed_cases(sample: Sample) -> int:
    """Count the cases in missing-data patterns too rare for sums of squares and products to hide them.

    Incomplete ones are written out as they are. Complete ones follow by subtraction from the moments.
    """
    if sample.raw is None:
        return 0
    return sum(
        len(pattern.members)
        for pattern in (sample.complete_pattern, *sample.patterns)
        if len(pattern.members) <= 1 + len(sample.names) - len(pattern.missing)
    )
