"""The parameter table and its rows."""

from collections.abc import Mapping
from dataclasses import dataclass

import pandas as pd

from semsyntax.errors import ModelSyntaxError, Place, SemError
from semsyntax.syntax.tree import Definition
from semsyntax.table.roles import Roles

KINDS = ("loading", "regression", "variance", "covariance", "intercept")
_COLUMNS = ("lhs", "op", "rhs", "block", "group", "level", "free", "value", "label", "tie", "prior", "exo")


@dataclass(frozen=True, slots=True)
class Row:
    lhs: str
    op: str
    rhs: str
    free: bool = True
    value: float | None = None  # None if free, or taken from the sample (`exo`)
    label: str = ""
    tie: int | None = None  # free rows with the same number are one parameter
    prior: str = ""
    start: float | None = None
    exo: bool = False
    place: Place | None = None  # None on the rows that lavaan's defaults add
    block: int = 1
    group: int = 1
    level: int = 1

    @property
    def term(self) -> str:
        return f"{self.lhs} ~ 1" if self.op == "~1" else f"{self.lhs} {self.op} {self.rhs}"

    @property
    def name(self) -> str:
        """lavaan's name for the row, such as `visual=~x2`."""
        return f"{self.lhs}{self.op}{self.rhs}"

    @property
    def kind(self) -> str:
        """The class of parameter: loading, regression, variance, covariance or intercept."""
        if self.op == "~~":
            return "variance" if self.lhs == self.rhs else "covariance"
        return {"=~": "loading", "~": "regression", "~1": "intercept"}[self.op]

    @property
    def is_path(self) -> bool:
        return self.op in {"=~", "~"}

    @property
    def is_zero(self) -> bool:
        return self.value == 0

    @property
    def target(self) -> str:
        """The variable whose equation holds this row."""
        return self.rhs if self.op == "=~" else self.lhs

    @property
    def source(self) -> str:
        return self.lhs if self.op == "=~" else self.rhs

    def error(self, message: str) -> SemError:
        return ModelSyntaxError(message, self.place) if self.place else SemError(message)


@dataclass(frozen=True)
class ParameterTable:
    rows: tuple[Row, ...]
    definitions: tuple[Definition, ...]  # each comes after those that it uses
    roles: Roles
    mentions: Mapping[str, Place]  # where each variable first appears

    def to_frame(self) -> pd.DataFrame:
        frame = pd.DataFrame({column: [getattr(row, column) for row in self.rows] for column in _COLUMNS})
        frame["prior"] = frame["prior"].str.replace(" ", "")  # as lavaan lists it
        return frame.astype({"value": float, "tie": "Int64"})
