"""The parameter table and its rows."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import pandas as pd

from semsyntax.errors import ModelSyntaxError, Place, SemError
from semsyntax.frontend.syntax.tree import Definition, Statement
from semsyntax.frontend.table.roles import Roles
from semsyntax.support.blocks import BlockKey

KINDS = ("loading", "weight", "regression", "variance", "covariance", "intercept", "threshold")
PATH_KINDS = KINDS[:3]
_KIND_OF = {
    "=~": "loading",
    "<~": "weight",
    "~": "regression",
    "~1": "intercept",
    "|": "threshold",
    "~*~": "scale",
}
_COLUMNS = ("lhs", "op", "rhs", "block", "group", "level", "free", "value", "label", "tie", "prior", "exo")


@dataclass(frozen=True, slots=True)
class Row:
    """One row of lavaan's parameter table: a free or fixed `lhs op rhs` in one group and level."""

    lhs: str
    op: str
    rhs: str
    free: bool = True
    value: float | None = None  # the fixed value; None if the row is free or is filled in later
    label: str = ""
    equal: bool = False  # whether the label came from equal(), and so names another row
    tie: int | None = None  # free rows with the same number are one parameter
    prior: str = ""
    start: float | None = None
    lower: float = -math.inf
    upper: float = math.inf
    exo: bool = False  # whether it describes only the covariates' distribution, as in lavaan
    place: Place | None = None  # where it was written; None on the rows that defaults and options add
    block: int = 1  # block, group and level count from 1
    group: int = 1
    level: int = 1
    near: str = ""  # under approximate invariance, the name of the row that this one stays near
    small_sd: float | None = None  # the SD of a small-variance prior, around `near` or else around zero
    key: str = ""  # set by the analyzer where the value varies; rows with one key have one value

    @property
    def term(self) -> str:
        """The row as messages show it, such as `visual =~ x2 in group 2`."""
        term = f"{self.lhs} ~ 1" if self.op == "~1" else f"{self.lhs} {self.op} {self.rhs}"
        if self.group > 1:
            term += f" in group {self.group}"
        if self.level > 1:
            term += " on level 2"
        return term

    @property
    def name(self) -> str:
        """lavaan's name for the row, such as `visual=~x2`, or `visual=~x2.g2` after the first group."""
        return f"{self.lhs}{self.op}{self.rhs}{self.suffix}"

    @property
    def suffix(self) -> str:
        """The ending of lavaan's names in this row's block, such as `.g2` or `.l2`; empty in the first."""
        group = f".g{self.group}" if self.group > 1 else ""
        level = ".l2" if self.level > 1 else ""
        return group + level

    @property
    def kind(self) -> str:
        """The class of parameter, such as loading or variance."""
        if self.op == "~~":
            return "variance" if self.lhs == self.rhs else "covariance"
        return _KIND_OF[self.op]

    @property
    def is_path(self) -> bool:
        """Whether the row is a loading, a regression slope or the weight of a composite."""
        return self.op in {"=~", "~", "<~"}

    @property
    def is_zero(self) -> bool:
        """Whether the row is fixed at zero."""
        return self.value == 0

    @property
    def is_filled_later(self) -> bool:
        """Whether the row is neither free nor fixed to a number, but follows from the data or other rows.

        The moments of fixed covariates, of composites and of their components are such rows.
        """
        return not self.free and self.value is None and not self.key

    @property
    def target(self) -> str:
        """The variable whose equation holds this row."""
        return self.rhs if self.op == "=~" else self.lhs

    @property
    def source(self) -> str:
        """The variable that a path starts from, or that a threshold belongs to."""
        return self.lhs if self.op in {"=~", "|"} else self.rhs

    def error(self, message: str) -> SemError:
        """Return an error that points to this row in the syntax, if it was written there."""
        return ModelSyntaxError(message, self.place) if self.place else SemError(message)


@dataclass(frozen=True)
class ParameterTable:
    """A model's rows in the order of its blocks, with its defined parameters and constraints."""

    rows: tuple[Row, ...]
    definitions: tuple[Definition, ...]  # each comes after those that it uses
    constraints: tuple[Statement, ...]
    roles: tuple[Roles, ...]  # one for each block
    groups: tuple[str, ...]  # the groups' labels; empty for a single group
    mentions: Mapping[str, Place]  # where each variable first appears

    @property
    def has_levels(self) -> bool:
        """Whether the model has more than one level."""
        return self.rows[-1].level > 1

    @cached_property
    def has_thresholds(self) -> bool:
        """Whether any variable is ordered, and so has thresholds."""
        return any(row.op == "|" for row in self.rows)

    @cached_property
    def roles_by_block(self) -> dict[BlockKey, Roles]:
        """The roles of the variables in each group and level, in the order of the blocks."""
        return {BlockKey(row.group, row.level): self.roles[row.block - 1] for row in self.rows}

    @cached_property
    def labelled(self) -> dict[str, int]:
        """The index of the first row with each label. Every row also has lavaan's own, `.p1.` and so on."""
        automatic = {f".p{index + 1}.": index for index in range(len(self.rows))}
        written = [(index, row.label) for index, row in enumerate(self.rows) if row.label]
        return automatic | {label: index for index, label in reversed(written)}

    def to_frame(self) -> pd.DataFrame:
        """Return the rows as a data frame like that of lavaan's parTable()."""
        frame = pd.DataFrame({column: [getattr(row, column) for row in self.rows] for column in _COLUMNS})
        frame["prior"] = frame["prior"].str.replace(" ", "")  # as lavaan lists it
        return frame.astype({"value": float, "tie": "Int64"})
