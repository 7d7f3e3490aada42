"""What is written before a term's variable: values, labels, priors and bounds, for all groups or each."""

import math
import re
from collections.abc import Callable
from dataclasses import fields, replace

from semsyntax.errors import ModelSyntaxError, Place, suggestion
from semsyntax.frontend.syntax.expressions import FUNCTIONS, constant, limit
from semsyntax.frontend.syntax.tree import Call, Chain, Expression, Modifiers, Name, Number, Text

type ByGroup = tuple[Modifiers, ...]

MAX_GROUPS = 500
NONE: ByGroup = (Modifiers(),)

_UNSUPPORTED = {
    "efa": "Exploratory blocks (efa()) are not supported.",
    "rv": "Random slopes (rv()) are not supported.",
}


def split(product: Expression) -> tuple[ByGroup, Expression]:
    """`NA*a*y` as its modifiers and its last factor."""
    modifiers = NONE
    if not (isinstance(product, Chain) and product.operators[0] in "*/?"):
        return modifiers, product
    first = 0
    for last, operator in enumerate(product.operators):
        if operator == "/":
            continue
        run = product.operands[first : last + 1]
        factor = run[0] if len(run) == 1 else Chain(run, product.operators[first:last], run[0].place)
        found = _read(Call("start", (factor,), factor.place) if operator == "?" else factor)
        modifiers = merge(modifiers, found, factor.place)
        first = last + 1
    if product.operators[-1] == "/":
        raise ModelSyntaxError("A variable cannot be divided. Write 0.5*x for x/2.", product.place)
    return modifiers, product.operands[-1]


def merge(first: ByGroup, second: ByGroup, place: Place) -> ByGroup:
    """Both sets of modifiers as one. They may repeat each other, but not disagree."""
    if first is NONE:
        return second
    count = max(len(first), len(second))
    if {len(first), len(second)} - {1, count}:
        raise ModelSyntaxError(
            f"This term has modifiers for {len(first)} and for {len(second)} groups.", place
        )
    return tuple(_merge(first[g % len(first)], second[g % len(second)], place) for g in range(count))


def _merge(first: Modifiers, second: Modifiers, place: Place) -> Modifiers:
    for field in fields(Modifiers):
        old, new = getattr(first, field.name), getattr(second, field.name)
        if new is None:
            continue
        if old is not None and repr(old) != repr(new):
            shown = ["NA" if repr(value) == "nan" else repr(value) for value in (old, new)]
            raise ModelSyntaxError(f"This term is given two {field.name}s: {' and '.join(shown)}.", place)
        first = replace(first, **{field.name: new})
    return first


def _read(factor: Expression) -> ByGroup:
    match factor:
        case Call(function) if function in _UNSUPPORTED:
            raise ModelSyntaxError(_UNSUPPORTED[function], factor.place)
        case Call(function, arguments) if function in _NAMED:
            elements = _elements(Call("c", arguments, factor.place))
            return tuple(Modifiers() if _is_blank(e) else _NAMED[function](e) for e in elements)
        case Call(function) if function not in {*FUNCTIONS, "c", "rep"}:
            message = f"There is no modifier {function}().{suggestion(function, _NAMED)}"
            raise ModelSyntaxError(message, factor.place)
    elements = _elements(factor)
    # Among labels alone, NA stands for no label. Anywhere else it frees the parameter.
    only_labels = all(isinstance(e, Name | Text) for e in elements) and not all(map(_is_blank, elements))
    return tuple(_plain(element, only_labels) for element in elements)


def _plain(element: Expression, only_labels: bool) -> Modifiers:
    if _is_blank(element):
        return Modifiers() if only_labels or isinstance(element, Text) else Modifiers(value=math.nan)
    return _label(element) if isinstance(element, Name | Text) else Modifiers(value=constant(element))


def _elements(vector: Expression) -> list[Expression]:
    """One expression for each group, from R's c() and rep()."""
    elements = []
    match vector:
        case Call("c", parts) if parts:
            for part in parts:
                elements += _elements(part)
                if len(elements) > MAX_GROUPS:
                    break
        case Call("rep", (part, Number(times))) if times.is_integer() and times > 0:
            elements = _elements(part) * min(int(times), MAX_GROUPS + 1)
        case Call("c" | "rep"):
            raise ModelSyntaxError("Give a value for each group, as in c(1, NA) or rep(0, 2).", vector.place)
        case _:
            return [vector]
    if len(elements) > MAX_GROUPS:
        raise ModelSyntaxError(f"A model may have at most {MAX_GROUPS} groups.", vector.place)
    return elements


def _is_blank(element: Expression) -> bool:
    match element:
        case Name("NA") | Text(""):
            return True
    return False


def _label(element: Expression) -> Modifiers:
    label = element.name if isinstance(element, Name) else _string(element, "label")
    # Labels reach the comments of generated code.
    if not re.fullmatch(r"[\w.\u0300-\u036f]+", label):
        raise ModelSyntaxError("A label may hold only letters, digits, '.' and '_'.", element.place)
    return Modifiers(label=label)


def _string(element: Expression, function: str) -> str:
    if not isinstance(element, Text):
        raise ModelSyntaxError(f"{function}() takes a string in quotes.", element.place)
    return element.text


_NAMED: dict[str, Callable[[Expression], Modifiers]] = {
    "start": lambda element: Modifiers(start=constant(element)),
    "lower": lambda element: Modifiers(lower=limit(element)),
    "upper": lambda element: Modifiers(upper=limit(element)),
    "label": _label,
    "equal": lambda element: Modifiers(equal="".join(_string(element, "equal").split())),
    "prior": lambda element: Modifiers(prior=_string(element, "prior")),
}
