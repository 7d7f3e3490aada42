"""One sheet of a workbook as a data frame, with its error cells kept apart from its blank ones."""

import re
import zipfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import pandas as pd

from semsyntax.data.cells import LONG_NUMBER, MISSING, Unreadable, only_cases, tidied, unreadable
from semsyntax.data.header import names_and_start
from semsyntax.errors import SemError, listing, suggestion

_HEAD_ROWS = 200  # the number of rows among which the header is looked for
_FORMULA = re.compile(rb"<(\w+:)?f[ >/]")


def read_workbook(
    path: Path, sheet: str | None, decimal: str | None, supplied_names: Sequence[str] | None
) -> pd.DataFrame:
    """Read the named sheet, or else the only one that has cells."""
    sheet, rows = _chosen_sheet(path, sheet)
    if path.suffix.lower() in (".xlsx", ".xlsm"):
        for address in _formulas_without_values(path, sheet):
            reason = (
                f"a formula in cell {address} whose value is not stored in the file. "
                "Open the workbook in a spreadsheet program, and save it again."
            )
            _put(rows, *_position(address), unreadable("=...", reason))
    cells = pd.DataFrame(rows, dtype=object).fillna("")
    # Left margins and the rows above the first cell are kept until here, for the cells' addresses.
    is_filled = cells != ""
    cells = cells.loc[is_filled.any(axis=1), is_filled.any().cummax()]
    names, start = names_and_start(cells[:_HEAD_ROWS].astype(str).to_numpy().tolist(), supplied_names)
    if len(names) != cells.shape[1]:
        raise SemError(f"It has {cells.shape[1]} columns, but names= has {len(names)}.")
    body = cells[start:]
    is_unreadable = body.map(lambda cell: isinstance(cell, Unreadable)).to_numpy(bool)
    readable = body.mask(is_unreadable | (body == "")).infer_objects()
    frame = tidied(readable, names, decimal, default_decimal=".")
    # The unreadable cells are put back, to be refused if a model uses their column.
    for column in is_unreadable.any(axis=0).nonzero()[0]:
        values = frame.iloc[:, column].astype(object)
        frame.isetitem(column, values.mask(is_unreadable[:, column], body.iloc[:, column]))
    return only_cases(frame)


def _chosen_sheet(path: Path, wanted: str | None) -> tuple[str, list[list[Any]]]:
    """Return the name of the sheet to read, and its rows of cells from A1 on."""
    import python_calamine as calamine

    sheets = {}
    with calamine.CalamineWorkbook.from_path(path) as book:
        for metadata in book.sheets_metadata:
            # Add-ins keep their settings in sheets that the user cannot see.
            is_eligible = metadata.visible != calamine.SheetVisibleEnum.VeryHidden or metadata.name == wanted
            if metadata.typ == calamine.SheetTypeEnum.WorkSheet and is_eligible:
                sheet = book.get_sheet_by_name(metadata.name, load_merged_cells=False)
                if sheet.height:
                    sheets[metadata.name] = sheet
    if not sheets:
        raise SemError("It is empty.")
    name = next(iter(sheets)) if wanted is None and len(sheets) == 1 else wanted
    if name is None or name not in sheets:
        hint = "" if wanted is None else suggestion(str(wanted), sheets)
        raise SemError(
            f"It has the sheets {listing(list(map(repr, sheets)))}. "
            f"Name one as sheet in read_data() or --sheet.{hint}"
        )

    def value(cell: Any, row: int, column: int) -> Any:
        if isinstance(cell, calamine.CellError):
            if cell.value in MISSING:
                return ""
            reason = f"an error in cell {_address(row, column)}. Mend it, or list it in missing_codes."
            return unreadable(cell.value, reason)
        is_whole = isinstance(cell, bool) or (
            isinstance(cell, float) and cell.is_integer() and cell < LONG_NUMBER
        )
        return int(cell) if is_whole else cell

    rows: list[list[Any]] = sheets[name].to_python(skip_empty_area=False, preserve_errors=True)
    return name, [
        [value(cell, row, column) for column, cell in enumerate(cells)] for row, cells in enumerate(rows)
    ]


def _formulas_without_values(path: Path, sheet: str) -> Iterator[str]:
    """Yield the addresses of formulas that a program wrote and no spreadsheet computed.

    Calamine reads those cells as blank, so they are looked for in the sheet's XML.
    """
    with zipfile.ZipFile(path) as package:
        sheet_file = _sheet_file(package, sheet)
        if not _FORMULA.search(package.read(sheet_file)):
            return
        with package.open(sheet_file) as xml:
            for _, row in ElementTree.iterparse(xml):
                if not row.tag.endswith("}row"):
                    continue
                for cell in row.iterfind("{*}c[@r]"):
                    stored = cell.findtext("{*}v")
                    is_empty_text = stored == "" and cell.get("t") == "str"  # as from IF(..., "")
                    if cell.find("{*}f") is not None and not stored and not is_empty_text:
                        yield cell.attrib["r"]
                row.clear()


def _sheet_file(package: zipfile.ZipFile, sheet: str) -> str:
    """Return the path of a sheet's XML within an .xlsx package."""
    sheets = ElementTree.fromstring(package.read("xl/workbook.xml")).iterfind(".//{*}sheet")
    entry = next(element for element in sheets if element.get("name") == sheet)
    link = next(value for key, value in entry.items() if key.endswith("}id"))
    links = ElementTree.fromstring(package.read("xl/_rels/workbook.xml.rels"))
    target = next(element.attrib["Target"] for element in links if element.get("Id") == link)
    return target[1:] if target.startswith("/") else f"xl/{target}"


def _put(rows: list[list[Any]], row: int, column: int, cell: Any) -> None:
    """Set a cell, which may lie beyond the last one that has a value."""
    rows.extend([] for _ in range(row + 1 - len(rows)))
    rows[row].extend([""] * (column + 1 - len(rows[row])))
    rows[row][column] = cell


def _address(row: int, column: int) -> str:
    """Return the address, such as AB7, of a zero-based row and column."""
    letters = ""
    while column >= 0:
        letters = chr(ord("A") + column % 26) + letters
        column = column // 26 - 1
    return f"{letters}{row + 1}"


def _position(address: str) -> tuple[int, int]:
    """Return the zero-based row and column of an address such as AB7."""
    letters = address.rstrip("0123456789")
    column = 0
    for letter in letters:
        column = 26 * column + ord(letter) - ord("A") + 1
    return int(address.removeprefix(letters)) - 1, column - 1
