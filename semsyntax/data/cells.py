"""The text in a file's cells as numbers, where that loses nothing and can be done in only one way."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from semsyntax.errors import SemError
from semsyntax.support.arrays import Indices

MISSING = ["", ".", "NA", "N/A", "n/a", "NaN", "nan", "NULL", "null", "<NA>", "#N/A", "#NULL!"]
NUMBER = re.compile(r"\s*[-+−]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?\s*")
LONG_NUMBER = 1e15  # from here on, a spreadsheet or a float may have rounded away the last digits
SPREADSHEET_ERRORS = {"#DIV/0!", "#REF!", "#VALUE!", "#NAME?", "#NUM!", "#SPILL!", "#CALC!"}

_WITH_MARK = r"[-+]?\d*[{}]\d+(?:[eE][-+]?\d+)?"
_LIKE_THOUSANDS = r"[-+]?[1-9]\d{0,2}[.,]\d{3}"
_IDENTIFIER = r"0\d+|\d{16,}"  # a float has no leading zeros, and only 15 sure digits
_TOTAL = re.compile(r"(grand )?(totals?|sum|mean|average):?", re.IGNORECASE)
_UNCLEAR_MARK = (
    "and it is unclear whether that mark is for decimals or for thousands. "
    "Save it without thousands marks, and name the decimal one in read_data() or --decimal."
)


class Unreadable(str):
    """A cell's text that must not be fitted, with the `reason`, worded to follow the quoted text.

    It is an error only if a model uses its column, and it is gone once the user has replaced the cell.
    """

    reason: str


def unreadable(text: str, reason: str) -> Unreadable:
    cell = Unreadable(text)
    cell.reason = reason
    return cell


def tidied(body: pd.DataFrame, names: Sequence[str], decimal: str | None, usual: str) -> pd.DataFrame:
    """Gives the columns their names, and turns text that is all numbers into numbers.

    `usual` is the decimal mark where the file does not show it. Empty rows are kept.
    """
    body = body.set_axis(range(len(names)), axis=1)
    # All the work is done on a column's distinct texts, which are usually few.
    positions, texts = {}, {}
    for at in body.select_dtypes(include=["object", "string"]):
        positions[at], distinct = pd.factorize(body[at].astype("str"))
        stripped = pd.Series(distinct).str.strip()
        texts[at] = stripped.mask(stripped.isin(MISSING))
    doubtful = _doubtful_marks(texts, decimal, usual)
    for at, text in texts.items():
        values = _flagged(text, doubtful[at]) if at in doubtful else _as_numbers(text, positions[at])
        cells = pd.api.extensions.take(values.array, positions[at], allow_fill=True)
        body[at] = pd.Series(cells, body.index, dtype=object if at in doubtful else None)
    return body.set_axis([name.strip() for name in names], axis=1)


def only_cases(frame: pd.DataFrame) -> pd.DataFrame:
    """The table without its empty rows. A last row of totals is an error, or it would be fitted as a case."""
    frame = frame.dropna(how="all").reset_index(drop=True)
    last = frame.iloc[-1] if len(frame) > 2 else ()
    if titles := [cell for cell in last if isinstance(cell, str) and _TOTAL.fullmatch(cell)]:
        for _, column in frame.select_dtypes("number").items():
            above = column.iloc[:-1]
            if above.nunique() > 1 and np.isclose([above.sum(), above.mean()], column.iloc[-1], 1e-3).any():
                raise SemError(f"Its last row, '{titles[0]}', sums up the others and is no case. Delete it.")
    return frame


def _doubtful_marks(texts: dict[int, pd.Series], decimal: str | None, usual: str) -> dict[int, set[str]]:
    """By column, the texts whose point or comma may be for thousands."""
    marked = {
        (at, mark): found
        for at, text in texts.items()
        for mark in ".,"
        if len(found := text[text.str.replace("−", "-").str.fullmatch(_WITH_MARK.format(mark))])
    }
    certain = {
        key
        for key, found in marked.items()
        if not found.str.replace("−", "-").str.fullmatch(_LIKE_THOUSANDS).all()
    }
    shown = {decimal} if decimal else {mark for _, mark in certain} or {usual}
    doubtful = {}
    for at in texts:
        marks = [mark for mark in ".," if (at, mark) in marked]
        unsure = [m for m in marks if shown != {m} and (decimal or len(marks) > 1 or (at, m) not in certain)]
        if unsure:
            doubtful[at] = {text for mark in unsure for text in marked[at, mark]}
    return doubtful


def _flagged(text: pd.Series, doubtful: set[str]) -> pd.Series:
    cells = [unreadable(cell, _UNCLEAR_MARK) if cell in doubtful else cell for cell in text]
    return pd.Series(cells, dtype=object)


def _as_numbers(text: pd.Series, positions: Indices) -> pd.Series:
    """`text` has a column's distinct texts, and `positions` each cell's place in it, or -1 for a blank."""
    plain = text.str.replace("−", "-").str.replace(",", ".")
    is_number = plain.str.fullmatch(NUMBER.pattern)
    if not (is_number | text.isna()).all():
        # Among mostly numbers, only the words are left to be named in an error, or in missing_codes.
        is_mostly_numbers = is_number.to_numpy()[positions[positions >= 0]].mean() > 0.5
        return text.mask(is_number, plain) if is_mostly_numbers else text
    numbers = plain.astype(float)
    if _are_labels(plain.dropna(), numbers.dropna()):
        return plain
    return numbers.astype(np.int64) if plain.str.fullmatch(r"-?\d{1,15}").all() else numbers


def _are_labels(texts: pd.Series, numbers: pd.Series) -> bool:
    """Whether numbers would lose what was typed: as 007, or 1.10 beside 1.1, but not 2.0 beside 2."""
    if not texts.str.fullmatch(r"\d+(\.\d*)?").all():
        return False
    if texts.str.fullmatch(_IDENTIFIER).any():
        return True
    is_fraction = numbers % 1 != 0
    return numbers[is_fraction].nunique() < texts[is_fraction].nunique()
