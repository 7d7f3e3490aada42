"""Arithmetic on syntax trees: for `:=`, fixed values and the arguments of priors."""

import math
from collections.abc import Callable, Iterator, Mapping
from statistics import NormalDist
from typing import Any

import numpy as np

from semsyntax.errors import ModelSyntaxError, suggestion
from semsyntax.frontend.syntax.tree import Call, Chain, Expression, Name, Number, Text

_normal_cdf = np.vectorize(lambda z: 0.5 * math.erfc(-z / math.sqrt(2)), otypes=[float])
_normal_quantile = np.vectorize(lambda p: NormalDist().inv_cdf(p) if 0 < p < 1 else math.nan, otypes=[float])

FUNCTIONS: dict[str, Callable[[Any], Any]] = {
    "-": np.negative,
    "abs": np.abs,
    "sign": np.sign,
    "sqrt": np.sqrt,
    "exp": np.exp,
    "log": np.log,
    "log2": np.log2,
    "log10": np.log10,
    "sin": np.sin,
    "cos": np.cos,
    "tan": np.tan,
    "asin": np.arcsin,
    "acos": np.arccos,
    "atan": np.arctan,
    "tanh": np.tanh,
    "atanh": np.arctanh,
    "plogis": lambda x: 0.5 + 0.5 * np.tanh(x / 2),
    "qlogis": lambda p: np.log(p) - np.log1p(-p),
    "pnorm": _normal_cdf,
    "qnorm": _normal_quantile,
}
OPERATORS = {"+": np.add, "-": np.subtract, "*": np.multiply, "/": np.divide, "^": np.power}


def evaluate(expression: Expression, values: Mapping[str, Any]) -> Any:
    """Return an expression's value, where `values` gives each name a number or an array of draws."""
    with np.errstate(all="ignore"):
        return _evaluate(expression, values)


def evaluate_constant(expression: Expression) -> float:
    """Return the value of an expression that must be finite and may hold no label."""
    value = float(evaluate(expression, {}))
    if not math.isfinite(value):
        raise ModelSyntaxError("This is not a finite number.", expression.place)
    return value


def evaluate_limit(expression: Expression) -> float:
    """Return the value of a bound, which is a constant that may also be `Inf` or `-Inf`."""
    value = float(evaluate(expression, {"Inf": math.inf}))
    return value if math.isinf(value) else evaluate_constant(expression)


def names_in(expression: Expression) -> Iterator[str]:
    """Yield the names in an expression from left to right, with repeats but without those of functions."""
    match expression:
        case Name(name):
            yield name
        case Call(_, operands) | Chain(operands):
            for operand in operands:
                yield from names_in(operand)


def _evaluate(expression: Expression, values: Mapping[str, Any]) -> Any:
    match expression:
        case Number(value):
            return value
        case Name(name) if name in values:
            return values[name]
        case Name("pi"):
            return math.pi
        case Name(name):
            message = f"'{name}' is not a number or the label of a parameter.{suggestion(name, values)}"
        case Text():
            message = "A number is needed here, not text in quotes."
        case Call(function, (argument,)) if function in FUNCTIONS:
            return FUNCTIONS[function](_evaluate(argument, values))
        case Call(function) if function in FUNCTIONS:
            message = f"{function}() takes one argument."
        case Call(function):
            message = f"There is no function {function}().{suggestion(function, FUNCTIONS)}"
        case Chain(operands, operators) if set(operators) <= OPERATORS.keys():
            result = _evaluate(operands[0], values)
            for operator, operand in zip(operators, operands[1:], strict=True):
                result = OPERATORS[operator](result, _evaluate(operand, values))
            return result
        case _:
            message = "Arithmetic may use only + - * / and ^."
    raise ModelSyntaxError(message, expression.place)
