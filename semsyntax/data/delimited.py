"""Tables as people save them: any common separator and decimal mark, titles, padding and empty rows."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice

import pandas as pd

from semsyntax.errors import SemError

MISSING = ["", ".", "NA", "N/A", "n/a", "NaN", "nan", "NULL", "null", "<NA>", "#N/A", "#NULL!"]

_SEPARATORS = "\t;|, "
_SAMPLE = 200  # lines
_NUMBER = re.compile(r"\s*[-+−]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?\s*")
_WITH_MARK = r"[-+]?\d*[{}]\d+(?:[eE][-+]?\d+)?"
_LIKE_THOUSANDS = r"[-+]?[1-9]\d{0,2}[.,]\d{3}"


def read_delimited(text: str, separator: str | None, decimal: str | None) -> pd.DataFrame:
    if not text.strip():
        raise SemError("It is empty.")
    separator = separator or max(_SEPARATORS, key=lambda candidate: _agreement(text, candidate))
    if separator == " ":
        text = re.sub(r"(?m)^ +| +$", "", text)
    sample = list(islice(_rows(text, separator), _SAMPLE))
    line, names = sample[find_header([cells for _, cells in sample])]
    while not names[-1].strip():
        names.pop()
    width = max(len(cells) for _, cells in sample)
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
            float_precision="round_trip",
            dtype=str if separator == ";" or decimal == "," or _has_commas(sample) else None,
        )
    except pd.errors.ParserError:
        _check_widths(text, separator, line, len(names))
        raise
    if body.iloc[:, len(names) :].notna().any(axis=None) or body[len(names) - 1].isna().any():
        _check_widths(text, separator, line, len(names))
    return tidied(body.iloc[:, : len(names)], names, decimal, usual="," if separator == ";" else ".")


def find_header(rows: Sequence[Sequence[str]]) -> int:
    """The fullest row above the first full one that has a number. Titles are less full than that."""
    filled = [sum(bool(cell.strip()) for cell in row) for row in rows]
    most = max(filled)
    numeric = (
        at for at, row in enumerate(rows) if 2 * filled[at] > most and any(map(_NUMBER.fullmatch, row))
    )
    above = filled[: next(numeric, 0)]
    if above and 2 * max(above) >= most:
        return len(above) - 1 - above[::-1].index(max(above)) if most < 3 else above.index(max(above))
    return next(at for at, count in enumerate(filled) if count >= max(most - 1, min(most, 2)))


def tidied(body: pd.DataFrame, names: Sequence[str], decimal: str | None, usual: str) -> pd.DataFrame:
    """Text that is all numbers becomes numbers. `usual` is the decimal mark where the file does not show it.

    A column that could be read in two ways stays text, with the reason in `attrs`, in case it is used.
    """
    body = body.set_axis(range(len(names)), axis=1)
    texts = {}
    for at in body.select_dtypes(include=["object", "string"]):
        text = body[at].astype("string").str.strip()
        texts[at] = text.mask(text.isin(MISSING))
    distinct = {at: pd.Series(text.dropna().unique()).str.replace("−", "-") for at, text in texts.items()}
    marked = {
        (at, mark): found
        for at, own in distinct.items()
        for mark in ".,"
        if len(found := own[own.str.fullmatch(_WITH_MARK.format(mark))])
    }
    certain = {key for key, found in marked.items() if not found.str.fullmatch(_LIKE_THOUSANDS).all()}
    shown, unclear = {decimal} if decimal else {mark for _, mark in certain} or {usual}, {}
    for at, text in texts.items():
        marks = [mark for mark in ".," if (at, mark) in marked]
        doubtful = [
            m for m in marks if shown != {m} and (decimal or len(marks) > 1 or (at, m) not in certain)
        ]
        if doubtful:
            cell = min((marked[at, mark] for mark in doubtful), key=len).iloc[0]
            unclear[names[at].strip()] = (
                f"holds '{cell}', and it is unclear whether that mark is for decimals or for thousands. "
                "Save it without thousands marks, and name the decimal one in read_data() or --decimal."
            )
            body[at] = text
            continue
        plain = text.str.replace("−", "-").str.replace(",", ".")
        is_number = plain.str.fullmatch(_NUMBER.pattern).fillna(False).astype(bool)
        if (is_number | text.isna()).all():
            body[at] = plain.astype(float)
            body[at] = (
                body[at].astype(int) if plain.str.fullmatch(r"-?\d{1,15}").fillna(False).all() else body[at]
            )
        else:  # only the words are left to be named in an error
            body[at] = text.mask(is_number & (is_number.mean() > 0.5), plain)
    frame = body.set_axis([name.strip() for name in names], axis=1).dropna(how="all").reset_index(drop=True)
    frame.attrs = {"unclear": unclear} if unclear else {}
    return frame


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
    return any("," in cell and _NUMBER.fullmatch(cell) for _, cells in sample for cell in cells)


def _check_widths(text: str, separator: str, header: int, width: int) -> None:
    for line, cells in _rows(text, separator):
        if line > header and (len(cells) < width or any(map(str.strip, cells[width:]))):
            raise SemError(
                f"Line {line} has {len(cells)} field{'s' * (len(cells) > 1)} separated by {separator!r}, "
                f"but line {header} has {width} names."
            )
