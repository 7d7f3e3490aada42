"""What a family writes of a specialized program, and the pieces of code that all families need for that."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from semsyntax.backends.symbols import Line, Symbols, group_suffix
from semsyntax.plan.parts import Block, Cell, Origin, Plan


def array(positions: Iterable[int]) -> str:
    """Return the code of a Stan integer array, counted from 1, of zero-based positions."""
    return "{" + ", ".join(str(position + 1) for position in positions) + "}"


def indices(positions: Sequence[int]) -> str:
    """Return the code that selects these zero-based positions: a range if they are one, or else an array."""
    is_range = list(positions) == list(range(positions[0], positions[-1] + 1))
    return f"{positions[0] + 1}:{positions[-1] + 1}" if is_range else array(positions)


def vector(elements: Iterable[str]) -> str:
    """Return the code of a Stan column vector."""
    return f"[{', '.join(elements)}]'"


@dataclass(frozen=True)
class Writing:
    """What the writers of one program share."""

    plan: Plan
    symbols: Symbols
    casewise: bool  # whether the likelihood goes unit by unit into `log_lik`
    # By block and members, the name of each correlation matrix that the program has as a whole.
    correlation_matrices: dict[tuple[Block, tuple[int, ...]], str]
    named_values: dict[
        int, str
    ]  # by parameter, any transformed parameter that has its value on lavaan's scale

    def value(self, cell: Cell) -> str:
        """Return the code of a cell's value on lavaan's scale."""
        if cell.slot in self.named_values:
            return self.named_values[cell.slot]
        return self.symbols.formula(self.plan.formula(cell))


class GroupWriter(ABC):
    """Writes the data, the matrices and the likelihood of one group.

    The family's specialized.stan.j2 is given the writer as `group`, and prints its attributes.

    Attributes:
        suffix: What ends the names of the group's data.
        units: The code of the number of its cases or clusters, each of which has an element of `log_lik`.
    """

    def __init__(self, writing: Writing, blocks: Sequence[Block]) -> None:
        self._writing = writing
        self.blocks = blocks
        self.suffix = group_suffix(writing.plan, blocks[0])
        self.units = f"N{self.suffix}"

    @abstractmethod
    def legend(self) -> list[str]:
        """Return the lines of the opening comment that say which variables each vector holds."""

    @abstractmethod
    def functions(self) -> list[str]:
        """List the Stan functions that the group calls, each of which has a file in templates/."""

    @abstractmethod
    def matrices(self) -> list[Line]:
        """Return the statements that build the model's matrices, and from them what the likelihood takes."""

    @abstractmethod
    def data(self) -> dict[str, Any]:
        """Return the group's Stan data by name."""

    def latent_z_shapes(self) -> dict[str, tuple[int, ...]]:
        """Return, by name, the shape of any standard normal parameter that holds cases' latent values."""
        return {}

    def means_name(self, block: Block) -> str:
        """Return the name of the data vector with the means of a block's observed variables."""
        return f"sample_mean{self.suffix}"

    def origins(self, block: Block) -> dict[Origin, str]:
        """Return the code of the observed variables' origins; see plan/centring.py."""
        name = self.means_name(block)
        return {key: f"{name}[{position}]" for position, key in enumerate(block.observed_origins, 1)}

    def _means(self) -> dict[str, Any]:
        """Return the data that `origins` refers to. The prior alone is sampled with nothing centred."""
        prior_only = self._writing.plan.prior_only
        return {
            self.means_name(block): 0 * block.data.mean if prior_only else block.data.mean
            for block in self.blocks
        }
