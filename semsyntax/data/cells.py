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

_WITH_MARK = r"[-+]?\d*[{}]\d+(?:[eE][-+]?\d+)?"  # to be formatted with a point or a comma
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
    """Return a cell's text marked as `Unreadable` for this reason."""
    cell = Unreadable(text)
    cell.reason = reason
    return cell


def tidied(
    body: pd.DataFrame, names: Sequence[str], decimal: str | None, default_decimal: str
) -> pd.DataFrame:
    """Give the columns their names, and turn text that is all numbers into numbers. Empty rows are kept.

    `decimal` is the user's decimal mark. `default_decimal` holds if neither they nor the file show one.
    """
    body = body.set_axis(range(len(names)), axis=1)
    # All the work is done on a column's distinct texts, which are usually few.
    positions = {}
    texts_by_column = {}
    for column in body.select_dtypes(include=["object", "string"]):
        positions[column], distinct = pd.factorize(body[column].astype("str"))
        stripped = pd.Series(distinct).str.strip()
        texts_by_column[column] = stripped.mask(stripped.isin(MISSING))
    doubtful = _doubtful_marks(texts_by_column, decimal, default_decimal)
    for column, texts in texts_by_column.items():
        is_doubtful = column in doubtful
        values = _flagged(texts, doubtful[column]) if is_doubtful else _as_numbers(texts, positions[column])
        cells = pd.api.extensions.take(values.array, positions[column], allow_fill=True)
        body[column] = pd.Series(cells, body.index, dtype=object if is_doubtful else None)
    return body.set_axis([name.strip() for name in names], axis=1)


def only_cases(frame: pd.DataFrame) -> pd.DataFrame:
    """Return the table without its empty rows. Refuse a last row of totals, which would pass for a case."""
    frame = frame.dropna(how="all").reset_index(drop=True)
    last = frame.iloc[-1] if len(frame) > 2 else ()
    if titles := [cell for cell in last if isinstance(cell, str) and _TOTAL.fullmatch(cell)]:
        for _, column in frame.select_dtypes("number").items():
            above = column.iloc[:-1]
            if above.nunique() > 1 and np.isclose([above.sum(), above.mean()], column.iloc[-1], 1e-3).any():
                raise SemError(f"Its last row, '{titles[0]}', sums up the others and is no case. Delete it.")
    return frame


def _doubtful_marks(
    texts_by_column: dict[int, pd.Series], decimal: str | None, default_decimal: str
) -> dict[int, set[str]]:
    """Return, by column, the texts whose point or comma may be for thousands."""
    marked: dict[int, dict[str, pd.Series]] = {}  # by column and mark, the numbers that have that mark
    certain: set[tuple[int, str]] = set()  # the columns and marks with a number that rules out thousands
    for column, texts in texts_by_column.items():
        marked[column] = {}
        for mark in ".,":
            numbers = texts[_matches(texts, _WITH_MARK.format(mark))]
            if len(numbers):
                marked[column][mark] = numbers
                if not _matches(numbers, _LIKE_THOUSANDS).all():
                    certain.add((column, mark))
    decimal_marks = {decimal} if decimal else {mark for _, mark in certain} or {default_decimal}

    doubtful: dict[int, set[str]] = {}
    for column, by_mark in marked.items():
        for mark, numbers in by_mark.items():
            is_settled_by_column = not decimal and len(by_mark) == 1 and (column, mark) in certain
            if decimal_marks != {mark} and not is_settled_by_column:
                doubtful.setdefault(column, set()).update(numbers)
    return doubtful


def _matches(texts: pd.Series, pattern: str) -> pd.Series:
    """Mark the texts that match a pattern in full, with a typographic minus sign read as a plain one."""
    return texts.str.replace("−", "-").str.fullmatch(pattern)


def _flagged(texts: pd.Series, doubtful: set[str]) -> pd.Series:
    """Return the texts with the doubtful ones marked as `Unreadable`."""
    cells = [unreadable(text, _UNCLEAR_MARK) if text in doubtful else text for text in texts]
    return pd.Series(cells, dtype=object)


def _as_numbers(texts: pd.Series, positions: Indices) -> pd.Series:
    """Return a column's distinct texts as numbers, or as text if some are words or labels.

    `positions` has each cell's place among the texts, or -1 for a blank.
    """
    plain = texts.str.replace("−", "-").str.replace(",", ".")
    is_number = plain.str.fullmatch(NUMBER.pattern)
    if not (is_number | texts.isna()).all():
        # Among mostly numbers, only the words are left to be named in an error, or in missing_codes.
        is_mostly_numbers = is_number.to_numpy()[positions[positions >= 0]].mean() > 0.5
        return texts.mask(is_number, plain) if is_mostly_numbers else texts
    numbers = plain.astype(float)
    if _are_labels(plain.dropna(), numbers.dropna()):
        return plain
    return numbers.astype(np.int64) if plain.str.fullmatch(r"-?\d{1,15}").all() else numbers


def _are_labels(texts: pd.Series, numbers: pd.Series) -> bool:
    """Say whether numbers would lose what was typed: as 007, or 1.10 beside 1.1, but not 2.0 beside 2."""
    if not texts.str.fullmatch(r"\d+(\.\d*)?").all():
        return False
    if texts.str.fullmatch(_IDENTIFIER).any():
        return True
    is_fraction = numbers % 1 != 0
    return numbers[is_fraction].nunique() < texts[is_fraction].nunique()
