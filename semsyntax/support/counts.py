"""Checks the options that are whole numbers."""

from numbers import Integral

from semsyntax.errors import SemError


def check_count(name: str, value: object, least: int) -> None:
    """Refuse an option, by its name, unless it is a whole number of at least `least`."""
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise SemError(f"{name} must be a whole number of at least {least}, not {value!r}.")
