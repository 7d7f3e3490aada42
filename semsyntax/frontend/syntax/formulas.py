"""Statements to terms: reads sums of products as variables and their modifiers, block by block."""

import re
from collections.abc import Iterator
from dataclasses import replace

from semsyntax.errors import ModelSyntaxError, Place, SemError
from semsyntax.frontend.syntax.modifiers import NONE, ByGroup, merge, split
from semsyntax.frontend.syntax.parser import parse_statements
from semsyntax.frontend.syntax.tree import (
    Chain,
    Definition,
    Expression,
    Header,
    Modifiers,
    Name,
    Number,
    Section,
    Statement,
    Syntax,
    Term,
)

MAX_TERMS = 25_000

_CONSTRAINTS = {"==": "==", "<": "<", ">": ">", "<=": "<", ">=": ">"}
_ZERO = (Modifiers(0.0),)


def read_model(text: str) -> Syntax:
    if not isinstance(text, str):
        raise SemError(f"The model must be a string of lavaan syntax, not {type(text).__name__}.")
    sections, definitions, constraints, count = _Sections(), [], [], 0
    for statement in parse_statements(text):
        if isinstance(statement, Header):
            sections.begin(statement)
        elif statement.operator == ":~":
            raise ModelSyntaxError("The operator :~ is not supported.", statement.place)
        elif statement.operator == ":=":
            definitions.append(_definition(statement))
        elif statement.operator in _CONSTRAINTS:
            constraints.append(replace(statement, operator=_CONSTRAINTS[statement.operator]))
        else:
            for term in _terms(statement):
                sections.add(term)
                count += 1
                if count > MAX_TERMS:
                    raise ModelSyntaxError(f"A model may have at most {MAX_TERMS:,} terms.", statement.place)
    if not count:
        first_line = Place(1, 1, text.partition("\n")[0])
        raise ModelSyntaxError("The model has no statement with =~, ~ or ~~.", first_line)
    return Syntax(sections.finish(), tuple(definitions), tuple(constraints))


class _Sections:
    """Sorts terms under their headers. A header that comes again goes on with its block."""

    def __init__(self) -> None:
        self._first: dict[tuple[str, str], Header] = {}
        self._terms: dict[tuple[Header | None, Header | None], list[Term]] = {}
        self._group: Header | None = None
        self._level: Header | None = None
        self._empty: Header | None = None

    def begin(self, header: Header) -> None:
        if not (self._empty and (self._empty.keyword, header.keyword) == ("group", "level")):
            self._refuse_empty()
        first = self._first.setdefault((header.keyword, header.label), header)
        if header.keyword == "level":
            self._level = first
        elif self._level and not self._group:
            raise ModelSyntaxError(
                "'level:' blocks go inside 'group:' blocks, not around them.", header.place
            )
        else:
            self._group, self._level = first, None
        self._empty = header

    def add(self, term: Term) -> None:
        self._terms.setdefault((self._group, self._level), []).append(term)
        self._empty = None

    def finish(self) -> tuple[Section, ...]:
        self._refuse_empty()
        sections = tuple(Section(*headers, tuple(terms)) for headers, terms in self._terms.items())
        for keyword, _ in self._first:
            for section in sections:
                if getattr(section, keyword) is None:
                    message = f"This statement needs a '{keyword}:' line above it, as the others have."
                    raise ModelSyntaxError(message, section.terms[0].lhs_place)
        return sections

    def _refuse_empty(self) -> None:
        if self._empty:
            raise ModelSyntaxError("This block has no statement with =~, ~ or ~~.", self._empty.place)


def _definition(statement: Statement) -> Definition:
    if not isinstance(statement.left, Name):
        raise ModelSyntaxError("The left side of ':=' must be one name.", statement.left.place)
    return Definition(statement.left.name, statement.right, statement.right_text, statement.left.place)


def _terms(statement: Statement) -> Iterator[Term]:
    right = [split(summand) for summand in _summands(statement.right)]
    for summand in _summands(statement.left):
        modifiers, left = split(summand)
        if modifiers != NONE:
            raise ModelSyntaxError("Modifiers belong on the right of the operator.", summand.place)
        lhs = _variable(left)
        for modifiers, target in right:
            yield _term(lhs, statement.operator, target, modifiers)


def _term(lhs: Name, op: str, target: Expression, modifiers: ByGroup) -> Term:
    place = target.place
    match op, target:
        case "~", Number(1):
            return Term(lhs.name, "~1", "", modifiers, lhs.place, place)
        case "~", Number(0):
            return Term(lhs.name, "~1", "", merge(modifiers, _ZERO, place), lhs.place, place)
        case "=~", Number(0):  # a factor without indicators, which lavaan lists as loading on itself
            return Term(lhs.name, op, lhs.name, merge(modifiers, _ZERO, place), lhs.place, place)
    rhs = _variable(target).name
    if op == "|" and not re.fullmatch("t[1-9][0-9]{0,2}", rhs):
        raise ModelSyntaxError("Thresholds are named t1, t2 and so on.", place)
    if op == "~*~" and rhs != lhs.name:
        raise ModelSyntaxError("A scaling factor has the same variable on both sides.", place)
    if rhs == lhs.name and op in {"~", "=~", "<~"}:
        verb = "be regressed on" if op == "~" else "be an indicator of"
        raise ModelSyntaxError(f"'{rhs}' cannot {verb} itself.", place)
    return Term(lhs.name, op, rhs, modifiers, lhs.place, place)


def _variable(expression: Expression) -> Name:
    match expression:
        case Name(name) if name != "NA":
            return expression
        case Chain((Name(first), Name(second)), (":",)):
            return Name(f"{first}:{second}", expression.place)
        case Chain(_, (":", *_)):
            message = "An interaction joins two variables. Add any other product to the data as a column."
        case _:
            message = "A variable's name is needed here. Values and labels go before it, as in 0.5*x."
    raise ModelSyntaxError(message, expression.place)


def _summands(side: Expression) -> tuple[Expression, ...]:
    if not (isinstance(side, Chain) and side.operators[0] in "+-"):
        return (side,)
    if "-" in side.operators:
        place = side.operands[side.operators.index("-") + 1].place
        raise ModelSyntaxError("Terms are joined by '+'. For a negative value, write + -1*x.", place)
    return side.operands
