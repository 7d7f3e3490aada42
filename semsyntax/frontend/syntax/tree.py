"""The values that the parser produces. Each knows its place in the text."""

from dataclasses import dataclass

from semsyntax.errors import Place


@dataclass(frozen=True, slots=True)
class Number:
    """A number as it was written, without a sign."""

    value: float
    place: Place


@dataclass(frozen=True, slots=True)
class Name:
    """A bare word, such as a variable, a label or `NA`."""

    name: str
    place: Place


@dataclass(frozen=True, slots=True)
class Text:
    """A string that was written in quotes, without the quotes."""

    text: str
    place: Place


@dataclass(frozen=True, slots=True)
class Call:
    """A function with its arguments. A minus sign before an operand is a call of the function `-`."""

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
    """Two expressions joined by one of lavaan's operators, such as `=~`, `:=` or `==`."""

    left: Expression
    operator: str
    right: Expression
    left_text: str  # each side as it was written, without spaces, for messages
    right_text: str
    place: Place  # where the operator stands


@dataclass(frozen=True, slots=True)
class Header:
    """A line that starts a block, such as `group: north` or `level: 1`."""

    keyword: str
    label: str
    place: Place


@dataclass(frozen=True, slots=True)
class Truncation:
    """The limits that follow a prior, such as `T(0,)`. A side that is left empty is None."""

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
    place: Place  # where the right side stands


@dataclass(frozen=True, slots=True)
class Definition:
    """A defined parameter, written `name := expression`."""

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
    """A whole model as it was written, before lavaan's defaults are added."""

    sections: tuple[Section, ...]
    definitions: tuple[Definition, ...]
    constraints: tuple[Statement, ...]  # each has the operator ==, < or >
