"""Statements to terms: reads sums of products as variables and their modifiers."""

import math
import re
from collections.abc import Iterator
from dataclasses import fields, replace

from semsyntax.errors import ModelSyntaxError, Place, SemError, suggestion
from semsyntax.syntax.expressions import FUNCTIONS, constant
from semsyntax.syntax.parser import parse_statements
from semsyntax.syntax.tree import (
    Call,
    Chain,
    Definition,
    Expression,
    Modifiers,
    Name,
    Number,
    Statement,
    Syntax,
    Term,
    Text,
)

MAX_TERMS = 50_000

_UNSUPPORTED_OPERATORS = {
    "==": "Equality constraints (==) are not supported yet. To make parameters equal, give them one label.",
    **{op: f"Inequality constraints ({op}) are not supported yet." for op in ("<", ">", "<=", ">=")},
    "<~": "Composites (<~) are not supported yet.",
    "|": "Thresholds (|) are not supported yet.",
    "~*~": "Scaling factors (~*~) are not supported yet.",
    ":~": "The operator :~ is not supported.",
}
_UNSUPPORTED_MODIFIERS = {
    "c": "c() gives a value for each group, and several groups are not supported yet.",
    "lower": "Bounds (lower()) are not supported yet.",
    "upper": "Bounds (upper()) are not supported yet.",
    "efa": "Exploratory blocks (efa()) are not supported.",
    "rv": "Random slopes (rv()) are not supported.",
}
_MODIFIERS = ("start", "prior", "label", "equal")


def read_model(text: str) -> Syntax:
    if not isinstance(text, str):
        raise SemError(f"The model must be a string of lavaan syntax, not {type(text).__name__}.")
    terms: list[Term] = []
    definitions = []
    for statement in parse_statements(text):
        if statement.operator in _UNSUPPORTED_OPERATORS:
            raise ModelSyntaxError(_UNSUPPORTED_OPERATORS[statement.operator], statement.place)
        if statement.operator == ":=":
            definitions.append(_definition(statement))
            continue
        for term in _terms(statement):
            terms.append(term)
            if len(terms) > MAX_TERMS:
                raise ModelSyntaxError(f"A model may have at most {MAX_TERMS:,} terms.", statement.place)
    if not terms:
        first_line = Place(1, 1, text.partition("\n")[0])
        raise ModelSyntaxError("The model has no statement with =~, ~ or ~~.", first_line)
    return Syntax(tuple(terms), tuple(definitions))


def merge(first: Modifiers, second: Modifiers, place: Place) -> Modifiers:
    """Both sets of modifiers as one. They may repeat each other, but not disagree."""
    for field in fields(Modifiers):
        old, new = getattr(first, field.name), getattr(second, field.name)
        if new is None:
            continue
        if old is not None and repr(old) != repr(new):
            shown = ["NA" if repr(value) == "nan" else repr(value) for value in (old, new)]
            raise ModelSyntaxError(f"This term is given two {field.name}s: {' and '.join(shown)}.", place)
        first = replace(first, **{field.name: new})
    return first


def _definition(statement: Statement) -> Definition:
    if not isinstance(statement.left, Name):
        raise ModelSyntaxError("The left side of ':=' must be one name.", statement.left.place)
    return Definition(statement.left.name, statement.right, statement.right_text, statement.left.place)


def _terms(statement: Statement) -> Iterator[Term]:
    right = [_split(summand) for summand in _summands(statement.right)]
    for summand in _summands(statement.left):
        modifiers, left = _split(summand)
        if modifiers != Modifiers():
            raise ModelSyntaxError("Modifiers belong on the right of the operator.", summand.place)
        lhs = _variable(left)
        for modifiers, target in right:
            yield _term(lhs, statement.operator, target, modifiers)


def _term(lhs: Name, op: str, target: Expression, modifiers: Modifiers) -> Term:
    place = target.place
    match op, target:
        case "~", Number(1):
            return Term(lhs.name, "~1", "", modifiers, lhs.place, place)
        case "~", Number(0):
            return Term(lhs.name, "~1", "", merge(modifiers, Modifiers(0.0), place), lhs.place, place)
        case "=~", Number(0):  # a factor without indicators, which lavaan lists as loading on itself
            return Term(lhs.name, op, lhs.name, merge(modifiers, Modifiers(0.0), place), lhs.place, place)
    rhs = _variable(target).name
    if rhs == lhs.name and op != "~~":
        verb = "be regressed on" if op == "~" else "be an indicator of"
        raise ModelSyntaxError(f"'{rhs}' cannot {verb} itself.", place)
    return Term(lhs.name, op, rhs, modifiers, lhs.place, place)


def _variable(expression: Expression) -> Name:
    match expression:
        case Name(name) if name != "NA":
            return expression
        case Chain(_, (":", *_)):
            message = "Interactions (x:z) are not supported yet. Add the product to the data as a column."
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


def _split(product: Expression) -> tuple[Modifiers, Expression]:
    """`NA*a*y` as its modifiers and its last factor."""
    modifiers = Modifiers()
    if not (isinstance(product, Chain) and product.operators[0] in "*/?"):
        return modifiers, product
    first = 0
    for last, operator in enumerate(product.operators):
        if operator == "/":
            continue
        run = product.operands[first : last + 1]
        factor = run[0] if len(run) == 1 else Chain(run, product.operators[first:last], run[0].place)
        found = Modifiers(start=constant(factor)) if operator == "?" else _modifier(factor)
        modifiers = merge(modifiers, found, factor.place)
        first = last + 1
    if product.operators[-1] == "/":
        raise ModelSyntaxError("A variable cannot be divided. Write 0.5*x for x/2.", product.place)
    return modifiers, product.operands[-1]


def _modifier(factor: Expression) -> Modifiers:
    match factor:
        case Name("NA"):
            return Modifiers(value=math.nan)
        case Name(label) | Text(label) | Call("label", (Text(label),)):
            # Labels reach the comments of generated code.
            if not re.fullmatch(r"[\w.\u0300-\u036f]+", label):
                raise ModelSyntaxError("A label may hold only letters, digits, '.' and '_'.", factor.place)
            return Modifiers(label=label)
        case Call("equal", (Text(other),)):
            return Modifiers(equal="".join(other.split()))
        case Call("prior", (Text(prior),)):
            return Modifiers(prior=prior)
        case Call("start", (start,)):
            return Modifiers(start=constant(start))
        case Call("c", (only,)):
            return _modifier(only)
        case Call(function) if function in _UNSUPPORTED_MODIFIERS:
            raise ModelSyntaxError(_UNSUPPORTED_MODIFIERS[function], factor.place)
        case Call(function) if function in _MODIFIERS:
            wanted = "one number" if function == "start" else "one string in quotes"
            raise ModelSyntaxError(f"{function}() takes {wanted}.", factor.place)
        case Call(function) if function not in FUNCTIONS:
            message = f"There is no modifier {function}().{suggestion(function, _MODIFIERS)}"
            raise ModelSyntaxError(message, factor.place)
    return Modifiers(value=constant(factor))
