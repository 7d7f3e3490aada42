"""What the Stan back end asks of a model family."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar

from semsyntax.backends.stan.binding import Binding
from semsyntax.backends.stan.specialized.statements import GroupWriter, Writing
from semsyntax.plan.coordinates import Coordinates
from semsyntax.plan.parts import Block, Plan


class StanFamily(ABC):
    """Writes a family's likelihood into the shared program, and again into each specialized one."""

    templates: ClassVar[str]  # the folder with its shared.stan.j2, specialized.stan.j2 and export.txt.j2
    data_names: ClassVar[tuple[str, ...]]  # of a specialized program's data and latent values, in each group

    @property
    @abstractmethod
    def shared_source(self) -> str:
        """The text of the one program that fits every model of the family."""

    @abstractmethod
    def bind_shared(self, plan: Plan, coordinates: Coordinates) -> Binding:
        """Write a plan as the data of the shared program."""

    @abstractmethod
    def group_writer(self, writing: Writing, blocks: Sequence[Block]) -> GroupWriter:
        """Return the writer of one group's blocks in a specialized program."""

    def export_context(self, plan: Plan) -> dict[str, Any]:
        """Return what export.txt.j2 needs in order to say what the exported data reveal of single cases."""
        return {}
