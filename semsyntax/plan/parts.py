"""The plan: free parameters, what follows from them, where each value sits, and the priors.

Parameters belong to the whole plan, so any cells can share one. Everything about variables belongs
to a block, of which there is one for each group and level.

Values are numbered: the parameters, then the derived values. In a formula, `Leaf(k)` is the quantity that
parameter k's prior is stated on, or, past the parameters, a derived value.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import groupby

import numpy as np

from semsyntax.data.sample import Sample
from semsyntax.frontend.algebra.formula import Formula, Leaf, evaluate
from semsyntax.frontend.analysis.constraints import Inequality
from semsyntax.frontend.analysis.structure import Structure
from semsyntax.frontend.priors.prior import Prior
from semsyntax.frontend.table.roles import Roles
from semsyntax.frontend.table.rows import Row
from semsyntax.plan.family import PlanFamily
from semsyntax.plan.scaling.design import Anchor, PriorDesign
from semsyntax.support.arrays import Array, Mask
from semsyntax.support.blocks import BlockKey


@dataclass(frozen=True, slots=True)
class Cell:
    """A table row's position in the model's matrices.

    Variables are numbered as in `Structure.variables`. A path runs from `source` to `target`. A covariance
    lies in the lower triangle. An intercept or a variance has the same variable on both sides.
    """

    row: Row
    target: int
    source: int
    slot: int | None  # the position of its value among the plan's values; None if it is fixed
    value: float  # the fixed value, which counts only if there is no slot


@dataclass(frozen=True)
class Parameter:
    """One free value, with its prior and the cells that share it."""

    cells: tuple[Cell, ...]
    prior: Prior
    source: str  # where the prior comes from: default, blavaan, user, wiggle or small variance
    value: Formula  # the value on lavaan's scale, as a formula of the stated quantities
    multiplier: Formula = 1.0  # the prior is on the value times this, which standardizes its factors

    @property
    def cell(self) -> Cell:
        """The leading cell, which gives the parameter its class and the meaning of its prior."""
        return self.cells[0]

    @property
    def kind(self) -> str:
        """The class of parameter, such as loading or variance."""
        return self.cell.row.kind

    @property
    def prior_text(self) -> str:
        """The prior as summaries print it."""
        near = self.cell.row.near
        if self.multiplier != 1:
            return f"{self.prior}[std.lv]"
        return f"{near} + {self.prior}" if near else str(self.prior)


@dataclass(frozen=True)
class Derived:
    """A value that follows from the parameters and from earlier derived values."""

    name: str
    value: Formula
    row: Row | None  # the table row that it is, if any


@dataclass(frozen=True)
class JointPrior:
    """The part of the default priors that is made of formulas; see plan/scaling/prior.py."""

    steps: tuple[Derived, ...]  # intermediate results, numbered after the values; NaN where data are needed
    terms: tuple[Formula, ...]  # log densities, to be added


@dataclass(frozen=True)
class Reparameterization:
    """A change of variable that gives one parameter's stated quantity as a formula of what is sampled.

    Where a parameter's bounds depend on others, what is sampled is its distance from a bound, or its share of
    the way between two (plan/region.py). Other changes have nothing to do with bounds, and only make the
    posterior easier to sample: see plan/stretching.py and `PlanFamily.reparameterizations`, which
    families/ordinal/coordinates.py supplies. The prior stays on the stated quantity in every case.

    The Jacobian is |d stated / d sampled|. Between two bounds that is the distance between them.
    """

    parameter: int
    stated: Formula  # in this formula, the parameter's leaf stands for what is sampled
    jacobian: Formula | None  # None where it is 1
    bounds: tuple[float, float]  # the range of what is sampled
    standardizes: bool = False  # what is sampled stands for the value times its multiplier


@dataclass(frozen=True)
class Region:
    """Where the parameters may lie under the inequalities that do more than truncate one prior."""

    # The inequalities that the samplers obey.
    inequalities: tuple[Inequality, ...] = ()
    # Changes of variable, each after those that it uses. Some restate `inequalities` for a sampler that must
    # not meet an edge; the others only ease sampling.
    reparameterizations: tuple[Reparameterization, ...] = ()
    # The inequalities that the samplers ignore. Draws that violate one are discarded.
    rejection_constraints: tuple[Inequality, ...] = ()

    def meets_rejection_constraints(self, stated: Array) -> Mask:
        """Say which points meet every rejection constraint: from shape (..., parameters), shape (...)."""
        is_met = np.ones(stated.shape[:-1], dtype=bool)
        by_parameter = np.moveaxis(stated, -1, 0)
        for constraint in self.rejection_constraints:
            is_met &= evaluate(constraint.formula, by_parameter) > 0
        return is_met


@dataclass(frozen=True)
class CovarianceSet:
    """Variables whose residuals covary: one block of Ψ or Θ."""

    members: tuple[int, ...]
    cells: tuple[Cell, ...]  # the covariances, row by row
    parameters: list[int]  # the parameters whose priors are on the correlations in these cells
    # True: sampled as partial correlations, which always give a positive definite matrix.
    # False: sampled as they are, and rejected where the matrix is not positive definite.
    partial: bool
    can_be_indefinite: bool
    lkj: float  # the shape of the LKJ prior on the correlation matrix; 1 is uniform

    @property
    def pairs(self) -> list[tuple[int, int]]:
        """Each cell's row and column within the set."""
        position = {member: index for index, member in enumerate(self.members)}
        return [(position[cell.target], position[cell.source]) for cell in self.cells]

    @property
    def is_complete(self) -> bool:
        """Whether every pair of members has a free correlation of its own, with no bounds but -1 and 1."""
        size = len(self.members)
        return len(self.cells) == size * (size - 1) // 2 and (self.partial or not self.can_be_indefinite)

    @property
    def has_joint_prior(self) -> bool:
        """Whether the prior has a factor, det^(lkj - 1) or positive definiteness, that needs the matrix."""
        return self.lkj != 1 or (self.can_be_indefinite and not self.partial)


@dataclass(frozen=True, slots=True)
class Origin:
    """The key of a leaf in a centring formula: the point near its mean from which a variable is measured."""

    block: BlockKey
    variable: int


@dataclass(frozen=True)
class Shift:
    """What the origins of a variable's predictors add to its mean; see plan/centring.py."""

    variable: int
    paths: tuple[Cell, ...]  # the paths into the variable whose sources have an origin
    amount: Formula  # its leaves are parameters, observed variables' origins and earlier shifts' origins
    intercept: int | None  # the parameter sampled with this shift added; if None, the shift is an origin


@dataclass(frozen=True, eq=False)
class Block:
    """The variables of one group and level, with their cells, covariance sets and data."""

    label: str  # the group's label; empty if there is only one group
    structure: Structure
    roles: Roles
    reported: tuple[Cell, ...]  # a cell for each table row, in the table's order
    cells: tuple[Cell, ...]  # the cells that the likelihood uses: `reported`, unless there are composites
    sample: Sample | None  # its columns are `structure.observed`
    units: tuple[float, ...]  # a typical size for each variable; empty without data
    covariance_sets: tuple[CovarianceSet, ...] = ()
    centred: dict[int, int] = field(default_factory=dict)  # by variable, the intercepts that can be shifted
    shifts: tuple[Shift, ...] = ()
    # By split variable, the origin of its part on the level below; see plan/centring.py.
    carried: dict[int, Origin] = field(default_factory=dict)

    @property
    def key(self) -> BlockKey:
        """The block's group and level."""
        return BlockKey(self.group, self.structure.level)

    @property
    def group(self) -> int:
        """The number of the block's group, counted from 1."""
        return self.reported[0].row.group

    @property
    def data(self) -> Sample:
        """The block's sample, for callers that need a plan with data."""
        assert self.sample is not None, "only code is emitted without data"
        return self.sample

    @cached_property
    def names(self) -> tuple[str, ...]:
        """The variables' names. Elsewhere a variable is its position among these."""
        return self.structure.variables

    @cached_property
    def observed(self) -> list[int]:
        """The observed variables, in the order of the sample's columns."""
        return self.indices(self.structure.observed)

    @cached_property
    def latent(self) -> list[int]:
        """The latent variables."""
        return self.indices(self.structure.latent)

    @cached_property
    def split(self) -> list[int]:
        """The variables that have a part on each of two levels."""
        return self.indices(self.structure.split)

    @cached_property
    def unmeasured(self) -> list[int]:
        """The variables whose means the data do not show: the latent ones, and on level 1 the split ones."""
        return sorted(self.latent + self.split if self.structure.level == 1 else self.latent)

    @cached_property
    def exogenous(self) -> list[int]:
        """The positions among the observed variables of those that lavaan conditions on."""
        names = {cell.row.lhs for cell in self.reported if cell.row.exo and cell.row.op == "~1"}
        return [index for index, name in enumerate(self.structure.observed) if name in names]

    @cached_property
    def paths(self) -> list[Cell]:
        """The loadings, weights and regressions that are not fixed at zero."""
        return [cell for cell in self.cells if cell.row.is_path and not cell.row.is_zero]

    @cached_property
    def into(self) -> list[list[Cell]]:
        """The paths that lead to each variable."""
        into: list[list[Cell]] = [[] for _ in self.names]
        for path in self.paths:
            into[path.target].append(path)
        return into

    @cached_property
    def covariances(self) -> list[Cell]:
        """The residual variances and covariances that are not fixed at zero."""
        return [cell for cell in self.cells if cell.row.op == "~~" and not cell.row.is_zero]

    @cached_property
    def variances(self) -> dict[int, Cell]:
        """Each variable's residual variance, as the likelihood uses it."""
        return {cell.target: cell for cell in self.cells if cell.row.kind == "variance"}

    @cached_property
    def reported_variances(self) -> dict[int, Cell]:
        """Each variable's residual variance, as the parameter table has it."""
        return {cell.target: cell for cell in self.reported if cell.row.kind == "variance"}

    @cached_property
    def intercepts(self) -> dict[int, Cell]:
        """Each variable's intercept."""
        return {cell.target: cell for cell in self.cells if cell.row.op == "~1"}

    @cached_property
    def thresholds(self) -> dict[int, list[Cell]]:
        """The thresholds of each variable that has any, in increasing order."""
        by_name: dict[str, list[Cell]] = {}
        cuts = (cell for cell in self.cells if cell.row.op == "|")
        for cell in sorted(cuts, key=lambda cell: int(cell.row.rhs[1:])):
            by_name.setdefault(cell.row.lhs, []).append(cell)
        return {self.names.index(name): by_name[name] for name in self.roles.observed if name in by_name}

    @cached_property
    def observed_origins(self) -> list[Origin]:
        """The keys of the observed variables' origins, which are their sample means."""
        return [Origin(self.key, variable) for variable in self.observed]

    @cached_property
    def covarying(self) -> set[int]:
        """The variables whose residuals covary with another's."""
        return {member for covariances in self.covariance_sets for member in covariances.members}

    def indices(self, names: Sequence[str]) -> list[int]:
        """Return the positions of the variables with these names."""
        return [self.names.index(name) for name in names]


@dataclass(frozen=True, eq=False)
class Plan:
    """A model as the samplers and the results see it, with nothing in it that belongs to one back end."""

    family: PlanFamily
    parameters: tuple[Parameter, ...]
    derived: tuple[Derived, ...]
    region: Region
    constrained: frozenset[int]  # the parameters that a written constraint involves
    blocks: tuple[Block, ...]
    joint_prior: JointPrior
    design: PriorDesign  # all that is needed to plan the same model with other anchors
    anchors: tuple[Anchor, ...]
    prior_only: bool = False
    method: str = ""  # how the family is to compute its likelihood; empty to leave it the choice
    nodes: tuple[int, ...] = ()  # counts of quadrature nodes: for any block's first factor, second, and so on

    @cached_property
    def blocks_by_group(self) -> list[list[Block]]:
        """Each group's blocks, from level 1 upwards."""
        return [list(blocks) for _, blocks in groupby(self.blocks, lambda block: block.group)]

    @property
    def size(self) -> int:
        """The number of values: the parameters and the derived values."""
        return len(self.parameters) + len(self.derived)

    def of_kind(self, *kinds: str) -> list[int]:
        """Return the indices of the parameters of these classes."""
        return [index for index, parameter in enumerate(self.parameters) if parameter.kind in kinds]

    def parameter(self, cell: Cell) -> Parameter | None:
        """Return the parameter in a cell, or None if the cell's value is fixed or derived."""
        if cell.slot is None or cell.slot >= len(self.parameters):
            return None
        return self.parameters[cell.slot]

    def formula(self, cell: Cell) -> Formula:
        """Return a cell's value on lavaan's scale, as a formula."""
        return cell_formula(self.parameters, cell)

    @property
    def has_standardized_priors(self) -> bool:
        """Whether any prior depends on other parameters, through the size of a factor."""
        return bool(self.joint_prior.terms) or any(parameter.multiplier != 1 for parameter in self.parameters)

    def prior_leaves(self, stated: Array, values: Array) -> list[Array]:
        """Return the stated quantities, derived values and steps that the priors' formulas refer to.

        `stated` has shape (..., parameters) and `values` (..., size). Entry k is `Leaf(k)` at those points.
        """
        derived_values = np.moveaxis(values, -1, 0)[len(self.parameters) :]
        leaf_values = [*np.moveaxis(stated, -1, 0), *derived_values]
        for step in self.joint_prior.steps:
            leaf_values.append(evaluate(step.value, leaf_values))
        return leaf_values

    def with_plain_coordinates(self) -> Plan:
        """Return the same posterior without partial correlations or reparameterizations, so with edges."""
        blocks = []
        for block in self.blocks:
            plain_sets = tuple(replace(covariances, partial=False) for covariances in block.covariance_sets)
            blocks.append(replace(block, covariance_sets=plain_sets))
        region = Region(rejection_constraints=self.region.inequalities + self.region.rejection_constraints)
        return replace(self, blocks=tuple(blocks), region=region)

    def block_of(self, cell: Cell) -> Block:
        """Return the block that holds a cell."""
        return self.blocks[cell.row.block - 1]

    @cached_property
    def covariance_sets(self) -> list[CovarianceSet]:
        """The covariance sets of all blocks."""
        return [covariances for block in self.blocks for covariances in block.covariance_sets]

    @cached_property
    def partial_correlations(self) -> set[int]:
        """The parameters that are sampled as Fisher's z of a partial correlation."""
        partial_sets = (covariances for covariances in self.covariance_sets if covariances.partial)
        return {k for covariances in partial_sets for k in covariances.parameters}


def cell_formula(parameters: Sequence[Parameter], cell: Cell) -> Formula:
    """Return a cell's value on lavaan's scale, as a formula of the parameters and the derived values."""
    if cell.slot is None:
        return cell.value
    return parameters[cell.slot].value if cell.slot < len(parameters) else Leaf(cell.slot)
