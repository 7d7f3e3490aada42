"""What the Stan back end asks of a model family."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar

from semsyntax.backends.stan.binding import Binding
from semsyntax.backends.stan.statements import BlockWriter
from semsyntax.backends.symbols import Symbols
from semsyntax.plan.coordinates import Coordinates
from semsyntax.plan.parts import Plan


class StanFamily(ABC):
    """Writes a family's likelihood into the shared program, and into each specialized one."""

    templates: ClassVar[str]  # the folder with its shared.stan.j2, specialized.stan.j2 and export.txt.j2

    @property
    @abstractmethod
    def shared_source(self) -> str:
        """The text of the one program that fits every model of the family."""

    @abstractmethod
    def bind_shared(self, plan: Plan, coordinates: Coordinates) -> Binding:
        """Write a plan as the data of the shared program."""

    @abstractmethod
    def writers(self, plan: Plan, symbols: Symbols) -> Sequence[BlockWriter]:
        """Return the writers of a plan's specialized program: one or more for each block, in order."""

    def specialized_context(self, writers: Sequence[BlockWriter]) -> dict[str, Any]:
        """Return what specialized.stan.j2 needs of the writers, which is at least their `blocks`."""
        return {"blocks": [writer.context() for writer in writers]}

    def export_context(self, plan: Plan) -> dict[str, Any]:
        """Return what export.txt.j2 needs in order to say what the exported data reveal of single cases."""
        return {}
