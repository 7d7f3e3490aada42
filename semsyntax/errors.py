"""Errors and warnings, and the helpers that word them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from difflib import get_close_matches

_EXCERPT_WIDTH = 100


@dataclass(frozen=True, slots=True)
class Place:
    """A position in the model text, counted from 1, with the text of its line."""

    line: int
    column: int
    text: str

    def point_at(self, message: str) -> str:
        """Return the message with this position, an excerpt of the line, and a caret under the column."""
        start = max(0, self.column - 1 - _EXCERPT_WIDTH * 3 // 4)
        shown = self.text[start : start + _EXCERPT_WIDTH]
        excerpt = "".join(character if character.isprintable() else " " for character in shown)
        caret = " " * (self.column - 1 - start) + "^"
        return f"Line {self.line}, column {self.column}: {message}\n\n    {excerpt.rstrip()}\n    {caret}"


class SemError(Exception):
    """Any error that a user's model, data, options or machine can cause."""


class ModelSyntaxError(SemError):
    """A mistake at a known `line` and `column` of the model text."""

    def __init__(self, message: str, place: Place) -> None:
        super().__init__(message, place)
        self.message = message
        self.place = place
        self.line = place.line
        self.column = place.column

    def __str__(self) -> str:
        return self.place.point_at(self.message)


class ConvergenceWarning(UserWarning):
    """The sampler's draws failed the convergence checks."""


def listing(items: Sequence[object], most: int = 6, last: str = "and") -> str:
    """Join items as "a, b and c", cut short after `most` of them. `last` is the conjunction."""
    words = [str(item) for item in items[:most]]
    if len(items) > most:
        words.append(f"{len(items) - most:,} more")
    return f" {last} ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def suggestion(name: str, known: Iterable[str]) -> str:
    """Return a sentence that offers the nearest known names, with a leading space; empty if none is near."""
    by_folded = {candidate.casefold(): candidate for candidate in known}
    nearest = get_close_matches(name.casefold(), by_folded, n=3, cutoff=0.5)
    quoted = [repr(by_folded[match]) for match in nearest]
    return f" Did you mean {listing(quoted, last='or')}?" if nearest else ""
