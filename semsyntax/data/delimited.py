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
_SAMPLE = 200  # lines
# A leading zero, a long whole number, or a trailing zero in a short fraction: a number loses each.
_LOST_IN_A_NUMBER = r"(?:^|[^\d.])(?:0\d|\d{16})|\.\d{0,4}[1-9]0+(?:\D|$)"
_MEASUREMENT = re.compile(r"^\s*-|\.\d{7}")


def read_delimited(
    text: str, separator: str | None, decimal: str | None, given: Sequence[str] | None
) -> pd.DataFrame:
    """Reads a table from text. `given` has the columns' names, if the text has none."""
    separator = separator or max(_SEPARATORS, key=lambda candidate: _agreement(text, candidate))
    if separator == " ":
        text = re.sub(r"(?m)^ +| +$", "", text)
    sample = list(islice(_rows(text, separator), _SAMPLE))
    if not sample:
        raise SemError("It is empty.")
    names, start = names_and_start([cells for _, cells in sample], given)
    line = sample[start - 1][0] if start else 0  # the last one above the cases
    named_in = f"line {line}" if given is None else "names="
    while not names[-1].strip():
        names.pop()
    width = max(len(names), *(len(cells) for _, cells in sample))
    is_all_text = separator == ";" or decimal == "," or _has_commas(sample)
    try:
        body = pd.read_csv(
            io.StringIO(text.split("\n", line)[line] if text.count("\n") >= line else ""),
            sep=separator,
            names=range(width + 1),  # with one to spare, since pandas may drop surplus fields
            index_col=False,
            skipinitialspace=True,
            keep_default_na=False,
            na_values=MISSING,
            low_memory=False,
            dtype=str if is_all_text else dict.fromkeys(_possible_labels(text, sample[start:]), str),
        )
    except pd.errors.ParserError:
        _check_widths(text, separator, line, len(names), named_in)
        raise
    if body.iloc[:, len(names) :].notna().any(axis=None) or body[len(names) - 1].isna().any():
        _check_widths(text, separator, line, len(names), named_in)
    usual = "," if separator == ";" else "."
    return only_cases(tidied(body.iloc[:, : len(names)], names, decimal, usual))


def _possible_labels(text: str, sample: Sequence[tuple[int, list[str]]]) -> list[int]:
    """The columns that must be seen as typed. The rest are left to pandas, which is much faster."""
    if not pd.Series([text], dtype="str").str.contains(_LOST_IN_A_NUMBER).item():
        return []
    columns = zip_longest(*(cells for _, cells in sample), fillvalue="")
    return [at for at, cells in enumerate(columns) if not any(map(_MEASUREMENT.search, cells))]


def _rows(text: str, separator: str) -> Iterator[tuple[int, list[str]]]:
    """Those that are not empty, each with the number of its last line."""
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    return ((reader.line_num, cells) for cells in reader if any(map(str.strip, cells)))


def _agreement(text: str, separator: str) -> tuple[int, bool]:
    """How many of the first rows this separator cuts into equally many fields."""
    head = "\n".join(line.strip(" ") for line in text.split("\n", _SAMPLE)[:_SAMPLE])
    try:
        widths = Counter(len(cells) for _, cells in _rows(head, separator))
    except csv.Error:
        return 0, False
    width, count = max(widths.items(), key=lambda item: item[::-1], default=(1, 0))
    # Spaces are in much text, so they count only where nothing else does.
    return (
        count * (width > 1) // (1 + (separator == " ")),
        separator == "\t" or (width == 1 and separator == ";"),
    )


def _has_commas(sample: Sequence[tuple[int, list[str]]]) -> bool:
    return any("," in cell and NUMBER.fullmatch(cell) for _, cells in sample for cell in cells)


def _check_widths(text: str, separator: str, header: int, width: int, named_in: str) -> None:
    for line, cells in _rows(text, separator):
        if line > header and (len(cells) < width or any(map(str.strip, cells[width:]))):
            fields = "1 field" if len(cells) == 1 else f"{len(cells)} fields"
            raise SemError(
                f"Line {line} has {fields} separated by {separator!r}, but {named_in} has {width} names."
            )
