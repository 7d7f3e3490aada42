"""What the writers of one block of a model's own program have in common, whatever their family."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from typing import Any

from semsyntax.backends.stan.matrices import Entry
from semsyntax.backends.symbols import Line, Symbols, number
from semsyntax.errors import listing
from semsyntax.plan.parts import Block, Cell, Origin, Plan


def array(positions: Iterable[int]) -> str:
    listed = ", ".join(str(position + 1) for position in positions)
    return f"{{{listed}}}" if listed else "rep_array(0, 0)"


def vector(elements: Iterable[str]) -> str:
    return f"[{', '.join(elements)}]'"


class Statements(ABC):
    """What the blocks of every family have in common. `suffix` ends the names of the block's data."""

    samples_latent_z = False

    def __init__(self, plan: Plan, block: Block, symbols: Symbols, suffix: str) -> None:
        self._plan, self._symbols, self.block, self.suffix = plan, symbols, block, suffix

    @abstractmethod
    def legend(self) -> list[str]: ...

    @abstractmethod
    def functions(self) -> list[str]:
        """The files of the Stan functions that it calls."""

    @abstractmethod
    def data(self) -> dict[str, Any]: ...

    @abstractmethod
    def context(self) -> dict[str, Any]:
        """Return the block's title, data declarations and statements, for the template."""

    @abstractmethod
    def position(self, variable: int) -> tuple[str, int]:
        """The matrix that has this variable's residual variance, and its row."""

    @abstractmethod
    def origins(self) -> dict[Origin, str]:
        """Those of the observed variables, for plan/centring.py; empty if another writer has this block's."""

    def latent_z_size(self) -> int:
        return 0

    def joint_priors(self) -> Iterator[Line]:
        for found in self.block.covariance_sets:
            if found.has_joint_prior:
                matrix = self.position(found.members[0])[0]
                members = array(self.position(member)[1] for member in found.members)
                yield f"target += lkj_kernel({matrix}[{members}, {members}], {number(found.lkj)});", ""
            elif any(self._plan.parameters[k].prior.distribution == "lkj" for k in found.parameters):
                names = [self.block.names[member] for member in found.members]
                yield "", f"lkj(1), which is flat, on the correlations of {listing(names)}"

    def assignments(self, matrix: str, entries: dict[tuple[int, int], Entry]) -> Iterator[Line]:
        for (row, column), entry in entries.items():
            # A parameter's name says which term it is, unless several terms share it.
            comment = (
                entry.row.term if isinstance(entry, Cell) and (entry.row.tie or not entry.row.free) else ""
            )
            yield f"{matrix}[{row + 1}, {column + 1}] = {self.value(entry)};", comment

    def value(self, entry: Entry) -> str:
        return self._symbols.formula(self._plan.formula(entry) if isinstance(entry, Cell) else entry)
