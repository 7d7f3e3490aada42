"""Data files to data frames. Each format has its own library; delimited text is in delimited.py."""

import os
from pathlib import Path

import pandas as pd

from semsyntax.data.delimited import find_header, read_delimited, tidied
from semsyntax.errors import SemError, listing, suggestion

_SHEETS = {".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"}
_LABELLED = {".sav": "read_sav", ".zsav": "read_sav", ".por": "read_por", ".dta": "read_dta"}
_NOT_READ = {".rds", ".rda", ".rdata", ".pkl", ".pickle", ".sas7bdat", ".mat", ".numbers", ".nc"}


def read_data(
    path: str | os.PathLike[str],
    *,
    sheet: str | None = None,
    separator: str | None = None,
    decimal: str | None = None,
    encoding: str = "utf-8-sig",
) -> pd.DataFrame:
    """Reads delimited text, Excel, SPSS, Stata or Parquet, by the file's extension.

    `Model` does this itself when given a path. The options settle what a file leaves open.
    """
    path, kind = Path(path), Path(path).suffix.lower()
    if decimal not in (None, ".", ",") or not (
        separator is None or (isinstance(separator, str) and len(separator) == 1)
    ):
        raise SemError("decimal must be '.' or ',', and separator one character.")
    if kind in _NOT_READ:
        raise SemError(
            f"{kind} files are not read. Save {str(path)!r} as CSV, Excel, SPSS, Stata or Parquet."
        )
    try:
        if kind in _SHEETS:
            return _read_sheet(path, sheet, decimal)
        if kind in _LABELLED:
            return _read_labelled(path, _LABELLED[kind])
        if kind in {".parquet", ".pq"}:
            return pd.read_parquet(path)
        return read_delimited(read_text(path, encoding), separator, decimal)
    except Exception as error:  # the readers' errors share no other base class
        raise SemError(f"Cannot read {str(path)!r}: {error}") from error


def read_text(path: Path, encoding: str = "utf-8-sig") -> str:
    try:
        return path.read_text(encoding=encoding)
    except UnicodeError as error:
        raise SemError(
            f"It is not {encoding.removesuffix('-sig')} text ({error}). Save it as UTF-8, or for data, "
            "name its encoding, such as 'cp1252' or 'utf-16', in read_data() or --encoding."
        ) from None
    except OSError as error:
        raise SemError(f"{error.strerror}.") from None


def _read_sheet(path: Path, sheet: str | None, decimal: str | None) -> pd.DataFrame:
    options = {"header": None, "dtype": object, "na_filter": False, "engine": "calamine"}
    sheets = {name: cells for name, cells in pd.read_excel(path, None, **options).items() if cells.size}
    if not sheets:
        raise SemError("It is empty.")
    if sheet not in sheets and (sheet is not None or len(sheets) > 1):
        hint = suggestion(str(sheet), sheets) * (sheet is not None)
        raise SemError(
            f"It has the sheets {listing(list(map(repr, sheets)))}. "
            f"Name one as sheet in read_data() or --sheet.{hint}"
        )
    cells = sheets[sheet] if sheet in sheets else next(iter(sheets.values()))
    header = find_header(cells[:200].astype(str).to_numpy().tolist())
    body = cells[header + 1 :].map(lambda cell: int(cell) if isinstance(cell, bool) else cell)
    body = body.where(body != "").infer_objects()
    return tidied(body, cells.iloc[header].astype(str).tolist(), decimal, usual=".")


def _read_labelled(path: Path, reader: str) -> pd.DataFrame:
    """Its missing codes become NaN. Labels wait in `attrs` until a column is used by category."""
    import pyreadstat

    frame, about = getattr(pyreadstat, reader)(path)
    frame = frame.replace("", None)
    labels = {
        name: own
        for name, own in about.variable_value_labels.items()
        if frame[name].dropna().isin(list(own)).all() and len(set(own.values())) == len(own)
    }
    frame.attrs = {
        "labels": labels,
        "ordinal": [name for name in labels if about.variable_measure[name] == "ordinal"],
    }
    return frame
