"""Reads the Stan functions in templates/, whose signatures are the one declaration of the data they take."""

import re
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import NamedTuple

from semsyntax.backends.stan.text import without_comments
from semsyntax.support.resources import resource

_ARGUMENT = re.compile(r"(?:data )?(array\[,*\] \w+|\w+) (\w+)")


class Argument(NamedTuple):
    """One argument of a Stan function."""

    type: str  # such as "vector" or "array[,] int"
    name: str

    @property
    def is_integer(self) -> bool:
        """Whether it holds integers, not reals."""
        return self.type.endswith("int")


def arguments_of(function: str) -> list[Argument]:
    """Return a function's arguments, as its file declares them."""
    signature = _code(function).partition(f"{function}(")[2].partition(")")[0]
    return [Argument(*match) for match in _ARGUMENT.findall(signature)]


@cache
def called_by(function: str) -> tuple[str, ...]:
    """List the functions in other files that this one needs, each after those that it needs in turn."""
    calls = set(re.findall(r"(\w+)\(", _code(function))) - {function}
    return tuple(with_callees(sorted(calls & _files().keys())))


def with_callees(functions: Iterable[str]) -> list[str]:
    """List these functions once each, after whatever they call, which is the order that Stan reads."""
    return list(dict.fromkeys(name for function in functions for name in (*called_by(function), function)))


def function_templates(functions: Iterable[str]) -> list[str]:
    """Return the names under which a template includes these functions and whatever they call."""
    return [_files()[name].relative_to(resource("templates")).as_posix() for name in with_callees(functions)]


def function_names() -> list[str]:
    """List all the functions that have a file."""
    return list(_files())


@cache
def _files() -> dict[str, Path]:
    """Return the file of each Stan function, by the function's name."""
    return {path.stem: path for path in resource("templates").glob("**/functions/*.stan")}


@cache
def _code(function: str) -> str:
    """Return the text of a function's file, without its comments."""
    return without_comments(_files()[function].read_text(encoding="utf-8"))
