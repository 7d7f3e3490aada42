"""The values that the parser produces. Each knows its place in the text."""

from dataclasses import dataclass

from semsyntax.errors import Place


@dataclass(frozen=True, slots=True)
class Number:
    value: float
    place: Place


@dataclass(frozen=True, slots=True)
class Name:
    name: str
    place: Place


@dataclass(frozen=True, slots=True)
class Text:
    text: str
    place: Place


@dataclass(frozen=True, slots=True)
class Call:
    function: str
    arguments: tuple[Expression, ...]
    place: Place


@dataclass(frozen=True, slots=True)
class Chain:
    """Operands joined from the left by operators of one precedence; flat, so long sums don't nest."""

    operands: tuple[Expression, ...]
    operators: tuple[str, ...]
    place: Place


type Expression = Number | Name | Text | Call | Chain


@dataclass(frozen=True, slots=True)
class Statement:
    left: Expression
    operator: str
    right: Expression
    left_text: str
    right_text: str
    place: Place  # of the operator


@dataclass(frozen=True, slots=True)
class Header:
    """`group: north` or `level: 1`."""

    keyword: str
    label: str
    place: Place


@dataclass(frozen=True, slots=True)
class Truncation:
    """`T(0,)` after a prior."""

    name: str
    lower: Expression | None
    upper: Expression | None


@dataclass(frozen=True, slots=True)
class Modifiers:
    """What was written before a term's `*`, for one group. `value` is NaN for `NA*`."""

    value: float | None = None
    label: str | None = None
    equal: str | None = None
    start: float | None = None
    prior: str | None = None
    lower: float | None = None
    upper: float | None = None


@dataclass(frozen=True, slots=True)
class Term:
    """One written `lhs op rhs`. An intercept has op `~1` and an empty rhs."""

    lhs: str
    op: str
    rhs: str
    modifiers: tuple[Modifiers, ...]  # one for all groups, or one for each
    lhs_place: Place
    place: Place


@dataclass(frozen=True, slots=True)
class Definition:
    """`name := expression`."""

    name: str
    expression: Expression
    text: str
    place: Place


@dataclass(frozen=True, slots=True)
class Section:
    """The terms under one `group:` and one `level:` line, or all terms where there are no such lines."""

    group: Header | None
    level: Header | None
    terms: tuple[Term, ...]


@dataclass(frozen=True, slots=True)
class Syntax:
    sections: tuple[Section, ...]
    definitions: tuple[Definition, ...]
    constraints: tuple[Statement, ...]  # with the operator ==, < or >
