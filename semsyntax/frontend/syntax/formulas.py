"""Turns statements into terms: reads sums of products as variables and their modifiers, block by block."""

import re
from collections.abc import Iterator
from dataclasses import replace

from semsyntax.errors import ModelSyntaxError, Place, SemError
from semsyntax.frontend.syntax.modifiers import NO_MODIFIERS, ByGroup, merge_modifiers, split_modifiers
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

_CONSTRAINT_OPERATORS = {"==": "==", "<": "<", ">": ">", "<=": "<", ">=": ">"}
_FIXED_AT_ZERO = (Modifiers(0.0),)


def read_model(text: str) -> Syntax:
    """Read lavaan syntax as terms sorted by block, defined parameters and constraints."""
    if not isinstance(text, str):
        raise SemError(f"The model must be a string of lavaan syntax, not {type(text).__name__}.")
    sections = _Sections()
    definitions = []
    constraints = []
    term_count = 0
    for statement in parse_statements(text):
        if isinstance(statement, Header):
            sections.begin(statement)
        elif statement.operator == ":~":
            raise ModelSyntaxError("The operator :~ is not supported.", statement.place)
        elif statement.operator == ":=":
            definitions.append(_definition(statement))
        elif statement.operator in _CONSTRAINT_OPERATORS:
            constraints.append(replace(statement, operator=_CONSTRAINT_OPERATORS[statement.operator]))
        else:
            for term in _terms(statement):
                sections.add(term)
                term_count += 1
                if term_count > MAX_TERMS:
                    raise ModelSyntaxError(f"A model may have at most {MAX_TERMS:,} terms.", statement.place)
    if not term_count:
        first_line = Place(1, 1, text.partition("\n")[0])
        raise ModelSyntaxError("The model has no statement with =~, ~ or ~~.", first_line)
    return Syntax(sections.finish(), tuple(definitions), tuple(constraints))


class _Sections:
    """Sorts terms under their headers. A header that comes again goes on with its block."""

    def __init__(self) -> None:
        self._first_headers: dict[tuple[str, str], Header] = {}  # by keyword and label
        self._terms: dict[tuple[Header | None, Header | None], list[Term]] = {}  # by group and level
        self._group: Header | None = None
        self._level: Header | None = None
        self._empty_header: Header | None = None  # the latest header, until a term follows it

    def begin(self, header: Header) -> None:
        """Start or resume the block that a header names."""
        follows_group_line = self._empty_header is not None and self._empty_header.keyword == "group"
        if not (follows_group_line and header.keyword == "level"):
            self._refuse_empty()
        first = self._first_headers.setdefault((header.keyword, header.label), header)
        if header.keyword == "level":
            self._level = first
        elif self._level and not self._group:
            raise ModelSyntaxError(
                "'level:' blocks go inside 'group:' blocks, not around them.", header.place
            )
        else:
            self._group = first
            self._level = None
        self._empty_header = header

    def add(self, term: Term) -> None:
        """Add a term to the current block."""
        self._terms.setdefault((self._group, self._level), []).append(term)
        self._empty_header = None

    def finish(self) -> tuple[Section, ...]:
        """Return the sections, after checking that every one has the same kinds of header."""
        self._refuse_empty()
        sections = tuple(Section(*headers, tuple(terms)) for headers, terms in self._terms.items())
        for keyword, _ in self._first_headers:
            for section in sections:
                if getattr(section, keyword) is None:
                    message = f"This statement needs a '{keyword}:' line above it, as the others have."
                    raise ModelSyntaxError(message, section.terms[0].lhs_place)
        return sections

    def _refuse_empty(self) -> None:
        if self._empty_header:
            raise ModelSyntaxError("This block has no statement with =~, ~ or ~~.", self._empty_header.place)


def _definition(statement: Statement) -> Definition:
    if not isinstance(statement.left, Name):
        raise ModelSyntaxError("The left side of ':=' must be one name.", statement.left.place)
    return Definition(statement.left.name, statement.right, statement.right_text, statement.left.place)


def _terms(statement: Statement) -> Iterator[Term]:
    """Yield a term for each pair of a variable on the left and one on the right."""
    right = [split_modifiers(summand) for summand in _summands(statement.right)]
    for summand in _summands(statement.left):
        modifiers, left = split_modifiers(summand)
        if modifiers != NO_MODIFIERS:
            raise ModelSyntaxError("Modifiers belong on the right of the operator.", summand.place)
        lhs = _variable(left)
        for modifiers, target in right:
            yield _term(lhs, statement.operator, target, modifiers)


def _term(lhs: Name, op: str, target: Expression, modifiers: ByGroup) -> Term:
    """Make the term `lhs op target`, where the target is a variable, a threshold, 1 or 0."""
    place = target.place
    match op, target:
        case "~", Number(1):
            return Term(lhs.name, "~1", "", modifiers, lhs.place, place)
        case "~", Number(0):
            fixed = merge_modifiers(modifiers, _FIXED_AT_ZERO, place)
            return Term(lhs.name, "~1", "", fixed, lhs.place, place)
        case "=~", Number(0):  # a factor without indicators, which lavaan lists as loading on itself
            fixed = merge_modifiers(modifiers, _FIXED_AT_ZERO, place)
            return Term(lhs.name, op, lhs.name, fixed, lhs.place, place)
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
    """Read an expression as the name of a variable, which may be an interaction such as `x:z`."""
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
    """Split one side of a statement at its plus signs."""
    if not (isinstance(side, Chain) and side.operators[0] in "+-"):
        return (side,)
    if "-" in side.operators:
        place = side.operands[side.operators.index("-") + 1].place
        raise ModelSyntaxError("Terms are joined by '+'. For a negative value, write + -1*x.", place)
    return side.operands
