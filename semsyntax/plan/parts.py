"""The plan: free parameters, where each one sits, and its prior.

Parameters belong to the whole plan, so any cells can share one. Everything about variables belongs
to a block, of which there is one for each group and level.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from semsyntax.analysis.structure import Structure
from semsyntax.data.sample import Sample
from semsyntax.priors.prior import Prior
from semsyntax.table.rows import Row


@dataclass(frozen=True, slots=True)
class Cell:
    """A table row's position. Variables are numbered as in `Structure.variables`.

    A path runs from `source` to `target`. A covariance lies in the lower triangle. An intercept or
    a variance has the same variable on both sides.
    """

    row: Row
    target: int
    source: int
    parameter: int | None
    value: float  # if there is no parameter


@dataclass(frozen=True)
class Parameter:
    """One free value. The first of its cells gives its class and the meaning of its prior."""

    cells: tuple[Cell, ...]
    prior: Prior
    source: str  # of the prior: default, blavaan or user

    @property
    def cell(self) -> Cell:
        return self.cells[0]

    @property
    def kind(self) -> str:
        return self.cell.row.kind


@dataclass(frozen=True)
class CovarianceSet:
    """Variables whose residuals covary: one block of Ψ or Θ."""

    members: tuple[int, ...]
    cells: tuple[Cell, ...]  # the covariances, row by row
    # True: sampled as partial correlations, which always give a positive definite matrix.
    # False: sampled as they are, and rejected where the matrix is not positive definite.
    partial: bool
    can_be_indefinite: bool
    lkj: float

    @property
    def pairs(self) -> list[tuple[int, int]]:
        """Each cell's row and column within the set."""
        position = {member: index for index, member in enumerate(self.members)}
        return [(position[cell.target], position[cell.source]) for cell in self.cells]

    @property
    def parameters(self) -> list[int]:
        return [cell.parameter for cell in self.cells if cell.parameter is not None]

    @property
    def is_complete(self) -> bool:
        """Whether every pair of members has a free correlation of its own, with no bounds but -1 and 1."""
        size = len(self.members)
        return len(self.cells) == size * (size - 1) // 2 and (self.partial or not self.can_be_indefinite)

    @property
    def has_joint_prior(self) -> bool:
        """Whether the prior has a factor, det^(lkj - 1) or positive definiteness, that needs the matrix."""
        return self.lkj != 1 or (self.can_be_indefinite and not self.partial)


@dataclass(frozen=True)
class Shift:
    """What the origins of a variable's predictors add to its mean; see plan/centring.py."""

    variable: int
    paths: tuple[Cell, ...]
    intercept: int | None  # the parameter sampled with this shift added; if None, the shift is an origin


@dataclass(frozen=True, eq=False)
class Block:
    structure: Structure
    cells: tuple[Cell, ...]  # one for each table row, in the table's order
    covariance_sets: tuple[CovarianceSet, ...]
    shifts: tuple[Shift, ...]
    sample: Sample | None  # its columns are `structure.observed`
    units: tuple[float, ...]  # a typical size for each variable; empty without data

    @property
    def data(self) -> Sample:
        assert self.sample is not None, "only code is emitted without data"
        return self.sample

    @cached_property
    def names(self) -> tuple[str, ...]:
        return self.structure.variables

    @cached_property
    def observed(self) -> list[int]:
        return self.indices(self.structure.observed)

    @cached_property
    def latent(self) -> list[int]:
        return self.indices(self.structure.latent)

    @cached_property
    def paths(self) -> list[Cell]:
        return [cell for cell in self.cells if cell.row.is_path and not cell.row.is_zero]

    @cached_property
    def covariances(self) -> list[Cell]:
        """Variances too."""
        return [cell for cell in self.cells if cell.row.op == "~~" and not cell.row.is_zero]

    @cached_property
    def variances(self) -> dict[int, Cell]:
        return {cell.target: cell for cell in self.cells if cell.row.kind == "variance"}

    @cached_property
    def intercepts(self) -> dict[int, Cell]:
        return {cell.target: cell for cell in self.cells if cell.row.op == "~1"}

    @cached_property
    def covarying(self) -> set[int]:
        return {member for found in self.covariance_sets for member in found.members}

    def indices(self, names: Sequence[str]) -> list[int]:
        return [self.names.index(name) for name in names]


@dataclass(frozen=True, eq=False)
class Plan:
    parameters: tuple[Parameter, ...]
    blocks: tuple[Block, ...]

    @property
    def block(self) -> Block:
        """The block of a single-group, single-level model. Code that assumes one block reads this."""
        (only,) = self.blocks
        return only

    def of_kind(self, *kinds: str) -> list[int]:
        return [index for index, parameter in enumerate(self.parameters) if parameter.kind in kinds]

    @cached_property
    def partial(self) -> set[int]:
        """The parameters that are sampled as Fisher's z of a partial correlation."""
        return {k for block in self.blocks for s in block.covariance_sets if s.partial for k in s.parameters}
