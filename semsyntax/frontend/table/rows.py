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
    lhs: str
    op: str
    rhs: str
    free: bool = True
    value: float | None = None  # None if free, or filled in later
    label: str = ""
    equal: bool = False  # the label names another row, from equal()
    tie: int | None = None  # free rows with the same number are one parameter
    prior: str = ""
    start: float | None = None
    lower: float = -math.inf
    upper: float = math.inf
    exo: bool = False
    place: Place | None = None  # None on the rows that defaults and options add
    block: int = 1
    group: int = 1
    level: int = 1
    near: str = ""  # under approximate invariance, the name of the row that this one stays near
    small_sd: float | None = None  # of a small-variance prior, around `near` or else around zero
    key: str = ""  # set by the analyzer where the value varies; rows with one key have one value

    @property
    def term(self) -> str:
        """The row in words."""
        term = f"{self.lhs} ~ 1" if self.op == "~1" else f"{self.lhs} {self.op} {self.rhs}"
        return term + f" in group {self.group}" * (self.group > 1) + " on level 2" * (self.level > 1)

    @property
    def name(self) -> str:
        """lavaan's name for the row, such as `visual=~x2`, or `visual=~x2.g2` after the first group."""
        return f"{self.lhs}{self.op}{self.rhs}{self.suffix}"

    @property
    def suffix(self) -> str:
        return f".g{self.group}" * (self.group > 1) + ".l2" * (self.level > 1)

    @property
    def kind(self) -> str:
        """The class of parameter, such as loading or variance."""
        if self.op == "~~":
            return "variance" if self.lhs == self.rhs else "covariance"
        return _KIND_OF[self.op]

    @property
    def is_path(self) -> bool:
        return self.op in {"=~", "~", "<~"}

    @property
    def is_zero(self) -> bool:
        return self.value == 0

    @property
    def is_filled_later(self) -> bool:
        """True for the moments of fixed covariates, of composites and of their components."""
        return not self.free and self.value is None and not self.key

    @property
    def target(self) -> str:
        """The variable whose equation holds this row."""
        return self.rhs if self.op == "=~" else self.lhs

    @property
    def source(self) -> str:
        return self.lhs if self.op in {"=~", "|"} else self.rhs

    def error(self, message: str) -> SemError:
        return ModelSyntaxError(message, self.place) if self.place else SemError(message)


@dataclass(frozen=True)
class ParameterTable:
    rows: tuple[Row, ...]
    definitions: tuple[Definition, ...]  # each comes after those that it uses
    constraints: tuple[Statement, ...]
    roles: tuple[Roles, ...]  # by block
    groups: tuple[str, ...]  # their labels; empty for a single group
    mentions: Mapping[str, Place]  # where each variable first appears

    @property
    def has_levels(self) -> bool:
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
        """The first row with each label. Every row also has lavaan's own, `.p1.` and so on."""
        own = {f".p{index + 1}.": index for index in range(len(self.rows))}
        written = [(index, row.label) for index, row in enumerate(self.rows) if row.label]
        return own | {label: index for index, label in reversed(written)}

    def to_frame(self) -> pd.DataFrame:
        frame = pd.DataFrame({column: [getattr(row, column) for row in self.rows] for column in _COLUMNS})
        frame["prior"] = frame["prior"].str.replace(" ", "")  # as lavaan lists it
        return frame.astype({"value": float, "tie": "Int64"})
