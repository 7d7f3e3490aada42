"""The normal family as the Stan back end sees it."""

from collections.abc import Sequence
from typing import Any

from semsyntax.backends.stan.binding import Binding
from semsyntax.backends.stan.family import StanFamily
from semsyntax.backends.stan.specialized.statements import GroupWriter, Writing
from semsyntax.data.sample import Sample
from semsyntax.families.normal.stan import shared
from semsyntax.families.normal.stan.specialized import DATA_NAMES, NormalWriter
from semsyntax.plan.coordinates import Coordinates
from semsyntax.plan.parts import Block, Plan


class NormalStan(StanFamily):
    """The normal family in Stan, on sufficient statistics, with latent and missing values integrated out."""

    templates = shared.TEMPLATES
    data_names = DATA_NAMES

    @property
    def shared_source(self) -> str:
        return shared.source()

    def bind_shared(self, plan: Plan, coordinates: Coordinates) -> Binding:
        return shared.bind(plan, coordinates)

    def group_writer(self, writing: Writing, blocks: Sequence[Block]) -> GroupWriter:
        return NormalWriter(writing, blocks)

    def export_context(self, plan: Plan) -> dict[str, Any]:
        samples = [block.data for block in plan.blocks]
        return {
            "exposed": sum(map(_exposed_cases, samples)),
            "by_pattern": any(sample.patterns for sample in samples),
        }


def _exposed_cases(sample: Sample) -> int:
    """Count the cases in missing-data patterns too rare for sums of squares and products to hide them.

    The means of a pattern with one case are that case.
    """
    if sample.raw is None:
        return 0
    return sum(
        len(pattern.members)
        for pattern in (sample.complete_pattern, *sample.patterns)
        if len(pattern.members) <= 1 + len(sample.names) - len(pattern.missing)
    )
