"""What the writers of one block of a specialized program have in common, whatever their family."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from typing import Any

from semsyntax.backends.stan.matrices import Entry
from semsyntax.backends.symbols import Line, Symbols, number
from semsyntax.errors import listing
from semsyntax.plan.parts import Block, Cell, Origin, Plan


def array(positions: Iterable[int]) -> str:
    """Return the code of a Stan integer array, counted from 1, of zero-based positions."""
    listed = ", ".join(str(position + 1) for position in positions)
    return f"{{{listed}}}" if listed else "rep_array(0, 0)"


def vector(elements: Iterable[str]) -> str:
    """Return the code of a Stan column vector."""
    return f"[{', '.join(elements)}]'"


class BlockWriter(ABC):
    """Writes one block of a specialized program. `suffix` ends the names of the block's data."""

    samples_latent_z = False  # True if the block declares a standard normal vector of latent values

    def __init__(self, plan: Plan, block: Block, symbols: Symbols, suffix: str) -> None:
        self._plan = plan
        self._symbols = symbols
        self.block = block
        self.suffix = suffix

    @abstractmethod
    def legend(self) -> list[str]:
        """Return the lines of the opening comment that say which variables each vector holds."""

    @abstractmethod
    def functions(self) -> list[str]:
        """List the Stan functions that the block calls, each of which has a file in templates/."""

    @abstractmethod
    def data(self) -> dict[str, Any]:
        """Return the block's Stan data by name."""

    @abstractmethod
    def context(self) -> dict[str, Any]:
        """Return the block's title, data declarations and statements, for the template."""

    @abstractmethod
    def position(self, variable: int) -> tuple[str, int]:
        """Return the name of the matrix that has a variable's residual variance, and its zero-based row."""

    @abstractmethod
    def origins(self) -> dict[Origin, str]:
        """Return the code of the observed variables' origins; see plan/centring.py.

        The result is empty if another writer gives this block's origins.
        """

    def latent_z_size(self) -> int:
        """Return how many standard normal latent values the block samples."""
        return 0

    def joint_priors(self) -> Iterator[Line]:
        """Yield the LKJ prior of each covariance set that has one, or only a comment where it is flat."""
        for covariances in self.block.covariance_sets:
            if covariances.has_joint_prior:
                matrix = self.position(covariances.members[0])[0]
                rows = array(self.position(member)[1] for member in covariances.members)
                yield f"target += lkj_kernel({matrix}[{rows}, {rows}], {number(covariances.lkj)});", ""
            elif any(self._plan.parameters[k].prior.distribution == "lkj" for k in covariances.parameters):
                names = [self.block.names[member] for member in covariances.members]
                yield "", f"lkj(1), which is flat, on the correlations of {listing(names)}"

    def assignments(self, matrix: str, entries: dict[tuple[int, int], Entry]) -> Iterator[Line]:
        """Yield a statement that assigns each entry of a matrix, given by zero-based row and column."""
        for (row, column), entry in entries.items():
            # A parameter's name says which term it is, unless several terms share it.
            comment = (
                entry.row.term if isinstance(entry, Cell) and (entry.row.tie or not entry.row.free) else ""
            )
            yield f"{matrix}[{row + 1}, {column + 1}] = {self.value(entry)};", comment

    def value(self, entry: Entry) -> str:
        """Return the code of an entry's value on lavaan's scale."""
        return self._symbols.formula(self._plan.formula(entry) if isinstance(entry, Cell) else entry)
