"""Turns text into statements: runs the Lark grammar, and explains what it rejects."""

from collections.abc import Callable, Iterator
from functools import cache
from itertools import groupby, islice
from typing import Any

from lark import Lark, Token, Transformer, UnexpectedCharacters, UnexpectedToken

from semsyntax.errors import ModelSyntaxError, Place, SemError
from semsyntax.frontend.syntax.tree import (
    Call,
    Chain,
    Expression,
    Header,
    Name,
    Number,
    Statement,
    Text,
    Truncation,
)
from semsyntax.support.resources import resource

MAX_CHARACTERS = 1_000_000
MAX_TOKENS = 30_000
MAX_NESTING = 25

# The tokens that need an operand on each side, and so continue a statement across a line break.
_JOINERS = {"OPERATOR", "PLUS", "MINUS", "STAR", "SLASH", "QUESTION", "CARET", "COLON", "_COMMA"}
_OPERATORS = "=~, ~, ~~ or :="

# What word processors and PDFs make of each character.
_LOOK_ALIKES = {
    '"': "“”„‟″«»",
    "'": "‘’‚′",
    "-": "−–—‐‑‒",
    "~": "∼˜～⁓∽",
    "*": "∗×＊⁎",
    "^": "ˆ",
    "=": "＝",
    "+": "＋",
    "<": "≤",
    ">": "≥",
    "|": "∣",
    ":": "∶",
    " ": "\u200b\u200c\u200d\u200e\u200f\u2060\u00ad",
}
_AS_TYPED = {ord(variant): typed for typed, variants in _LOOK_ALIKES.items() for variant in variants}


@cache
def _parser() -> Lark:
    grammar = (resource("grammar") / "lavaan.lark").read_text(encoding="utf-8")
    return Lark(grammar, parser="lalr", lexer="basic", start=["statement", "prior"])


def parse_statements(text: str) -> list[Statement | Header]:
    """Parse a model's text into its statements and its `group:` and `level:` lines, in order."""
    source = _Source(text)
    return [source.statement(tokens) for tokens in _join_lines(source.tokens())]


def parse_prior(text: str) -> tuple[Call, list[str | Truncation]]:
    """Parse a prior such as `gamma(1, .5) T(0, 2) [sd]` into its call and the suffixes that follow it.

    A suffix is a truncation, or the name of a scale such as `sd`.
    """
    source = _Source(text)
    tokens = source.tokens()
    if not tokens:
        raise ModelSyntaxError("It is empty.", Place(1, 1, ""))
    call, *suffixes = source.parse(tokens, "prior")
    return call, suffixes


def _join_lines(tokens: list[Token]) -> Iterator[list[Token]]:
    """Yield the tokens of each statement.

    A line continues a statement if a joiner such as `+` is at the break and it adds no second operator.
    """
    statement: list[Token] = []
    statement_has_operator = False
    for after_semicolon, line in _lines(tokens):
        line_has_operator = any(token.type == "OPERATOR" for token in line)
        if statement:
            joined = statement[-1].type in {*_JOINERS, "_OPEN"} or line[0].type in {*_JOINERS, "_CLOSE"}
            if after_semicolon or not joined or (statement_has_operator and line_has_operator):
                yield statement
                statement = []
                statement_has_operator = False
        statement += line
        statement_has_operator |= line_has_operator
    if statement:
        yield statement


def _lines(tokens: list[Token]) -> Iterator[tuple[bool, list[Token]]]:
    """Split tokens at line breaks and semicolons, and say of each run whether a semicolon precedes it."""
    after_semicolon = False
    for (_, is_semicolon), run in groupby(tokens, lambda token: (token.line, token.type == "SEMICOLON")):
        if not is_semicolon:
            yield after_semicolon, list(run)
        after_semicolon = is_semicolon


class _Source:
    """One text to be parsed, kept by line so that errors can point into it."""

    def __init__(self, text: str) -> None:
        if len(text) > MAX_CHARACTERS:
            raise SemError(f"The text has {len(text):,} characters; the limit is {MAX_CHARACTERS:,}.")
        self._lines = text.splitlines() or [""]

    def tokens(self) -> list[Token]:
        """Return the tokens without spaces and comments, reading look-alike characters as the typed ones."""
        try:
            lexed = _parser().lex("\n".join(self._lines).translate(_AS_TYPED), dont_ignore=True)
            meaningful = (token for token in lexed if token.type not in {"SPACE", "COMMENT"})
            tokens = list(islice(meaningful, MAX_TOKENS + 1))
        except UnexpectedCharacters as error:
            place = Place(error.line, error.column, self._lines[error.line - 1])
            raise ModelSyntaxError(_stray_character(error.char), place) from None
        if len(tokens) > MAX_TOKENS:
            message = f"A model may have at most {MAX_TOKENS:,} names, numbers and signs."
            raise ModelSyntaxError(message, self._place(tokens[-1]))
        return tokens

    def statement(self, tokens: list[Token]) -> Statement | Header:
        """Parse one statement's tokens, which are a header if they hold no operator."""
        if not any(token.type == "OPERATOR" for token in tokens):
            return self._header(tokens)
        left, operator, right = self.parse(tokens, "statement")
        position = tokens.index(operator)
        left_text = "".join(tokens[:position])
        right_text = "".join(tokens[position + 1 :])
        return Statement(left, "".join(operator.split()), right, left_text, right_text, self._place(operator))

    def _header(self, tokens: list[Token]) -> Header:
        place = self._place(tokens[0])
        if tokens[1:2] != [":"]:
            message = f"This statement has no operator. Use {_OPERATORS}, or '+' to continue the line above."
            raise ModelSyntaxError(message, place)
        keyword = tokens[0].lower()
        if keyword not in {"group", "level"}:
            raise ModelSyntaxError(f"'{tokens[0]}' is not a kind of block. Use 'group:' or 'level:'.", place)
        if len(tokens) == 2 or tokens[-1].line != place.line:
            raise ModelSyntaxError(f"'{keyword}:' needs a number or a label after it.", place)
        label = place.text[tokens[1].column : (tokens[-1].end_column or 1) - 1]
        return Header(keyword, label.strip().strip("\"'“”„‘’"), place)

    def parse(self, tokens: list[Token], start: str) -> list[Any]:
        """Parse tokens by the grammar's rule `start`, and return its children as syntax trees and tokens."""
        parser = _parser().parse_interactive(start=start)
        unclosed: list[Token] = []
        previous = None
        for token in tokens:
            try:
                parser.feed_token(token)
            except UnexpectedToken:
                raise ModelSyntaxError(_out_of_place(token, previous), self._place(token)) from None
            if token.type == "_OPEN":
                unclosed.append(token)
            elif token.type == "_CLOSE":
                unclosed.pop()
            if len(unclosed) > MAX_NESTING:
                message = f"Parentheses may nest at most {MAX_NESTING} deep."
                raise ModelSyntaxError(message, self._place(token))
            previous = token
        try:
            return _Builder(self._place).transform(parser.feed_eof(tokens[-1])).children
        except UnexpectedToken:
            if unclosed:
                raise ModelSyntaxError("This '(' is never closed.", self._place(unclosed[-1])) from None
            message = f"Something is missing after '{tokens[-1]}'."
            raise ModelSyntaxError(message, self._place(tokens[-1])) from None

    def _place(self, token: Token) -> Place:
        line = token.line or 1
        return Place(line, token.column or 1, self._lines[line - 1])


class _Builder(Transformer[Token, Any]):
    """Turns Lark's parse tree into syntax trees. Lark calls one method for each rule of the grammar."""

    def __init__(self, place: Callable[[Token], Place]) -> None:
        super().__init__(visit_tokens=False)
        self._place = place

    def name(self, children: list[Token]) -> Name:
        return Name(str(children[0]), self._place(children[0]))

    def number(self, children: list[Token]) -> Number:
        return Number(float(children[0]), self._place(children[0]))

    def text(self, children: list[Token]) -> Text:
        return Text(children[0][1:-1], self._place(children[0]))

    def call(self, children: list[Any]) -> Call:
        return Call(str(children[0]), tuple(children[1:]), self._place(children[0]))

    def scale(self, children: list[Token]) -> str:
        return str(children[0])

    def truncation(self, children: list[Any]) -> Truncation:
        return Truncation(str(children[0]), *children[1:])

    def limit(self, children: list[Expression]) -> Expression | None:
        return children[0] if children else None

    def sign(self, children: list[Any]) -> Expression:
        sign, operand = children
        return Call("-", (operand,), self._place(sign)) if sign == "-" else operand

    def chain(self, children: list[Any]) -> Expression:
        if len(children) == 1:
            return children[0]
        return Chain(tuple(children[::2]), tuple(map(str, children[1::2])), children[0].place)


def _stray_character(character: str) -> str:
    """Return the message for a character that starts no token."""
    if character == "=":
        return f"'=' alone is not an operator. Use {_OPERATORS}."
    if character in "\"'":
        return "This quotation mark is never closed."
    return f"The character {character!r} has no meaning in a model."


def _out_of_place(token: Token, previous: Token | None) -> str:
    """Return the message for a token that the grammar does not allow after `previous`."""
    if previous is None:
        return f"A name must come before '{token}'."
    if token.type == "_COMMA":
        return "Terms are separated by '+', not by commas."
    if token.type == "_CLOSE" and previous.type not in _JOINERS:
        return "This ')' closes nothing."
    if previous.type in _JOINERS or previous.type == "_OPEN":
        return f"A name or a number must follow '{previous}'."
    if token.type == "OPERATOR":
        return f"'{token}' cannot come here: a statement has one operator, outside any parentheses."
    if token.type in {"NAME", "NUMBER", "STRING"}:
        return f"'+' or '*' is missing between '{previous}' and '{token}'."
    return f"'{token}' cannot follow '{previous}'."
