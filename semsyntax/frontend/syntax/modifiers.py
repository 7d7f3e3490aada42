"""What is written before a term's variable: values, labels, priors and bounds, for all groups or each."""

import math
import re
from collections.abc import Callable
from dataclasses import fields, replace

from semsyntax.errors import ModelSyntaxError, Place, suggestion
from semsyntax.frontend.syntax.expressions import FUNCTIONS, evaluate_constant, evaluate_limit
from semsyntax.frontend.syntax.tree import Call, Chain, Expression, Modifiers, Name, Number, Text

type ByGroup = tuple[Modifiers, ...]  # one entry for all groups, or one for each

MAX_GROUPS = 500
NO_MODIFIERS: ByGroup = (Modifiers(),)

_UNSUPPORTED = {
    "efa": "Exploratory blocks (efa()) are not supported.",
    "rv": "Random slopes (rv()) are not supported.",
}


def split_modifiers(product: Expression) -> tuple[ByGroup, Expression]:
    """Split a product such as `NA*a*y` into its modifiers and its last operand, the variable."""
    modifiers = NO_MODIFIERS
    if not (isinstance(product, Chain) and product.operators[0] in "*/?"):
        return modifiers, product
    first = 0
    for last, operator in enumerate(product.operators):
        if operator == "/":  # a fraction, as in 1/3*y, is one modifier
            continue
        operands = product.operands[first : last + 1]
        if len(operands) == 1:
            written = operands[0]
        else:
            written = Chain(operands, product.operators[first:last], operands[0].place)
        if operator == "?":  # 0.5?y is short for start(0.5)*y
            written = Call("start", (written,), written.place)
        modifiers = merge_modifiers(modifiers, _read_modifier(written), written.place)
        first = last + 1
    if product.operators[-1] == "/":
        raise ModelSyntaxError("A variable cannot be divided. Write 0.5*x for x/2.", product.place)
    return modifiers, product.operands[-1]


def merge_modifiers(first: ByGroup, second: ByGroup, place: Place) -> ByGroup:
    """Combine two sets of modifiers, group by group. They may repeat each other, but not disagree."""
    if first is NO_MODIFIERS:
        return second
    count = max(len(first), len(second))
    if {len(first), len(second)} - {1, count}:
        raise ModelSyntaxError(
            f"This term has modifiers for {len(first)} and for {len(second)} groups.", place
        )
    return tuple(
        _merge_in_group(first[group % len(first)], second[group % len(second)], place)
        for group in range(count)
    )


def _merge_in_group(first: Modifiers, second: Modifiers, place: Place) -> Modifiers:
    for field in fields(Modifiers):
        old, new = getattr(first, field.name), getattr(second, field.name)
        if new is None:
            continue
        if old is not None and repr(old) != repr(new):
            shown = ["NA" if repr(value) == "nan" else repr(value) for value in (old, new)]
            raise ModelSyntaxError(f"This term is given two {field.name}s: {' and '.join(shown)}.", place)
        first = replace(first, **{field.name: new})
    return first


def _read_modifier(written: Expression) -> ByGroup:
    """Read one modifier, such as `0.5`, `c(a, b)` or `prior("normal(0, 1)")`."""
    match written:
        case Call(function) if function in _UNSUPPORTED:
            raise ModelSyntaxError(_UNSUPPORTED[function], written.place)
        case Call(function, arguments) if function in _NAMED_MODIFIERS:
            read = _NAMED_MODIFIERS[function]
            elements = _elements(Call("c", arguments, written.place))
            return tuple(Modifiers() if _is_blank(element) else read(element) for element in elements)
        case Call(function) if function not in {*FUNCTIONS, "c", "rep"}:
            message = f"There is no modifier {function}().{suggestion(function, _NAMED_MODIFIERS)}"
            raise ModelSyntaxError(message, written.place)
    elements = _elements(written)
    # Among labels alone, NA stands for no label. Anywhere else it frees the parameter.
    only_words = all(isinstance(element, Name | Text) for element in elements)
    only_labels = only_words and not all(map(_is_blank, elements))
    return tuple(_value_or_label(element, only_labels) for element in elements)


def _value_or_label(element: Expression, only_labels: bool) -> Modifiers:
    """Read one group's element of a modifier that has no name such as start()."""
    if _is_blank(element):
        return Modifiers() if only_labels or isinstance(element, Text) else Modifiers(value=math.nan)
    if isinstance(element, Name | Text):
        return _label(element)
    return Modifiers(value=evaluate_constant(element))


def _elements(vector: Expression) -> list[Expression]:
    """Expand R's c() and rep() into one expression for each group."""
    elements = []
    match vector:
        case Call("c", arguments) if arguments:
            for argument in arguments:
                elements += _elements(argument)
                if len(elements) > MAX_GROUPS:
                    break
        case Call("rep", (repeated, Number(times))) if times.is_integer() and times > 0:
            elements = _elements(repeated) * min(int(times), MAX_GROUPS + 1)
        case Call("c" | "rep"):
            raise ModelSyntaxError("Give a value for each group, as in c(1, NA) or rep(0, 2).", vector.place)
        case _:
            return [vector]
    if len(elements) > MAX_GROUPS:
        raise ModelSyntaxError(f"A model may have at most {MAX_GROUPS} groups.", vector.place)
    return elements


def _is_blank(element: Expression) -> bool:
    """Say whether an element is `NA` or the empty string."""
    match element:
        case Name("NA") | Text(""):
            return True
    return False


def _label(element: Expression) -> Modifiers:
    """Read a label, which may be bare or in quotes."""
    label = element.name if isinstance(element, Name) else _string(element, "label")
    # Labels reach the comments of generated code.
    if not re.fullmatch(r"[\w.\u0300-\u036f]+", label):
        raise ModelSyntaxError("A label may hold only letters, digits, '.' and '_'.", element.place)
    return Modifiers(label=label)


def _string(element: Expression, function: str) -> str:
    """Return the text of an argument of the modifier `function`, which must be in quotes."""
    if not isinstance(element, Text):
        raise ModelSyntaxError(f"{function}() takes a string in quotes.", element.place)
    return element.text


_NAMED_MODIFIERS: dict[str, Callable[[Expression], Modifiers]] = {
    "start": lambda element: Modifiers(start=evaluate_constant(element)),
    "lower": lambda element: Modifiers(lower=evaluate_limit(element)),
    "upper": lambda element: Modifiers(upper=evaluate_limit(element)),
    "label": _label,
    "equal": lambda element: Modifiers(equal="".join(_string(element, "equal").split())),
    "prior": lambda element: Modifiers(prior=_string(element, "prior")),
}
