"""Tables as people save them: any common separator and decimal mark, titles, padding and empty rows."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice, zip_longest

import pandas as pd

from semsyntax.data.cells import MISSING, NUMBER, only_cases, tidied
from semsyntax.data.header import names_and_start
from semsyntax.errors import SemError

_SEPARATORS = "\t;|, "
_HEAD_LINES = 200  # the number of lines from which the table's layout is judged
# A leading zero, a long whole number, or a trailing zero in a short fraction: a number loses each.
_LOST_IN_A_NUMBER = r"(?:^|[^\d.])(?:0\d|\d{16})|\.\d{0,4}[1-9]0+(?:\D|$)"
_MEASUREMENT = re.compile(r"^\s*-|\.\d{7}")  # a label has no minus sign, and no long fraction

type _Row = tuple[int, list[str]]  # the number of a row's last line, counted from 1, and its cells


def read_delimited(
    text: str, separator: str | None, decimal: str | None, supplied_names: Sequence[str] | None
) -> pd.DataFrame:
    """Read a table from text. `supplied_names` has the columns' names, if the text has none."""
    separator = separator or max(_SEPARATORS, key=lambda candidate: _separator_score(text, candidate))
    if separator == " ":
        text = re.sub(r"(?m)^ +| +$", "", text)
    head = list(islice(_rows(text, separator), _HEAD_LINES))
    if not head:
        raise SemError("It is empty.")
    names, start = names_and_start([cells for _, cells in head], supplied_names)
    header_line = head[start - 1][0] if start else 0  # the last line above the cases
    named_in = f"line {header_line}" if supplied_names is None else "names="
    while not names[-1].strip():
        names.pop()

    width = max(len(names), *(len(cells) for _, cells in head))
    is_all_text = separator == ";" or decimal == "," or _has_number_with_comma(head)
    body_text = text.split("\n", header_line)[header_line] if text.count("\n") >= header_line else ""
    try:
        body = pd.read_csv(
            io.StringIO(body_text),
            sep=separator,
            names=range(width + 1),  # with one to spare, since pandas may drop surplus fields
            index_col=False,
            skipinitialspace=True,
            keep_default_na=False,
            na_values=MISSING,
            low_memory=False,
            dtype=str if is_all_text else dict.fromkeys(_possible_labels(text, head[start:]), str),
        )
    except pd.errors.ParserError:
        _check_widths(text, separator, header_line, len(names), named_in)
        raise
    if body.iloc[:, len(names) :].notna().any(axis=None) or body[len(names) - 1].isna().any():
        _check_widths(text, separator, header_line, len(names), named_in)
    default_decimal = "," if separator == ";" else "."
    return only_cases(tidied(body.iloc[:, : len(names)], names, decimal, default_decimal))


def _possible_labels(text: str, rows: Sequence[_Row]) -> list[int]:
    """List the columns that must be read as typed. The rest are left to pandas, which is much faster."""
    if not pd.Series([text], dtype="str").str.contains(_LOST_IN_A_NUMBER).item():
        return []
    columns = zip_longest(*(cells for _, cells in rows), fillvalue="")
    return [column for column, cells in enumerate(columns) if not any(map(_MEASUREMENT.search, cells))]


def _rows(text: str, separator: str) -> Iterator[_Row]:
    """Yield the rows that are not empty, each with the number of its last line."""
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    return ((reader.line_num, cells) for cells in reader if any(map(str.strip, cells)))


def _separator_score(text: str, separator: str) -> tuple[int, bool]:
    """Return how many of the first rows a separator cuts into equally many fields, and if it wins a tie."""
    head = "\n".join(line.strip(" ") for line in text.split("\n", _HEAD_LINES)[:_HEAD_LINES])
    try:
        rows_by_width = Counter(len(cells) for _, cells in _rows(head, separator))
    except csv.Error:
        return 0, False
    # Of equally common widths, the largest counts.
    count, width = max(((count, width) for width, count in rows_by_width.items()), default=(0, 1))
    score = count if width > 1 else 0
    if separator == " ":  # spaces are in much text, so they count only where nothing else does
        score //= 2
    wins_ties = separator == "\t" or (width == 1 and separator == ";")
    return score, wins_ties


def _has_number_with_comma(rows: Sequence[_Row]) -> bool:
    return any("," in cell and NUMBER.fullmatch(cell) for _, cells in rows for cell in cells)


def _check_widths(text: str, separator: str, header_line: int, width: int, named_in: str) -> None:
    """Refuse the first row below the header that has fewer fields than `width`, or values beyond those."""
    for line, cells in _rows(text, separator):
        if line > header_line and (len(cells) < width or any(map(str.strip, cells[width:]))):
            fields = "1 field" if len(cells) == 1 else f"{len(cells)} fields"
            raise SemError(
                f"Line {line} has {fields} separated by {separator!r}, but {named_in} has {width} names."
            )
