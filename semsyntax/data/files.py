"""Reads data files into data frames, each format by its own reader."""

import os
import re
from collections.abc import Iterable
from numbers import Real
from pathlib import Path
from typing import Any

import pandas as pd

from semsyntax.data.delimited import read_delimited
from semsyntax.data.labelled import LabelledArray, LabelledDtype
from semsyntax.data.workbooks import read_workbook
from semsyntax.errors import SemError
from semsyntax.support.writing import as_path

_SHEETS = {".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"}
_LABELLED = {".sav": "read_sav", ".zsav": "read_sav", ".por": "read_por", ".dta": "read_dta"}
_WHOLE_NUMBER = re.compile(r"0|-?[1-9]\d{0,14}")
_PARQUET = {".parquet", ".pq"}
_NOT_READ = {".rds", ".rda", ".rdata", ".pkl", ".pickle", ".sas7bdat", ".mat", ".numbers", ".nc"}


def read_data(
    path: str | os.PathLike[str],
    *,
    sheet: str | None = None,
    separator: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    names: str | Iterable[str] | None = None,
) -> pd.DataFrame:
    """Read delimited text, Excel, SPSS, Stata or Parquet, by the file's extension.

    `Model` does this itself when given a path. The options settle what a file leaves open.

    Args:
        path: the file.
        sheet: the sheet of a workbook that has several.
        separator: the character between the fields of a text file.
        decimal: the decimal mark, "." or ",".
        encoding: that of a text file that is not UTF-8, or of an SPSS or Stata file that misstates its own.
        names: the columns' names, for a text file or workbook that has no row of names; a list, or one
            string with spaces or commas between them.
    """
    path = as_path(path)
    suffix = path.suffix.lower()
    supplied_names = None if names is None else _checked_names(names)
    if supplied_names and (suffix in _LABELLED or suffix in _PARQUET):
        raise SemError(f"names= is for text files and workbooks. A {suffix} file has its own names.")
    is_valid_separator = separator is None or (isinstance(separator, str) and len(separator) == 1)
    if decimal not in (None, ".", ",") or not is_valid_separator:
        raise SemError("decimal must be '.' or ',', and separator one character.")
    if suffix in _NOT_READ:
        raise SemError(
            f"{suffix} files are not read. Save {str(path)!r} as CSV, Excel, SPSS, Stata or Parquet."
        )
    try:
        if suffix in _SHEETS:
            return read_workbook(path, sheet, decimal, supplied_names)
        if suffix in _LABELLED:
            return _read_labelled(path, _LABELLED[suffix], encoding)
        if suffix in _PARQUET:
            return pd.read_parquet(path)
        return read_delimited(read_text(path, encoding or "utf-8-sig"), separator, decimal, supplied_names)
    except Exception as error:  # the readers' errors share no other base class
        raise SemError(f"Cannot read {str(path)!r}: {error}") from error


def read_text(path: Path, encoding: str = "utf-8-sig") -> str:
    """Return a file's text. An error's message leaves it to the caller to name the file."""
    try:
        return path.read_text(encoding=encoding)
    except UnicodeError as error:
        raise SemError(
            f"It is not {encoding.removesuffix('-sig')} text ({error}). Save it as UTF-8, or for data, "
            "name its encoding, such as 'cp1252' or 'utf-16', in read_data() or --encoding."
        ) from None
    except OSError as error:
        raise SemError(f"{error.strerror}.") from None


def _checked_names(names: Any) -> list[str]:
    """Return the option `names` as a list of names, or refuse it."""
    if isinstance(names, str):
        names = names.replace(",", " ").split()
    listed = list(names) if isinstance(names, Iterable) else []
    if not listed or not all(isinstance(name, str) and name.strip() for name in listed):
        raise SemError(f"names must be a list with a name for each column, not {names!r}.")
    return listed


def _read_labelled(path: Path, reader: str, encoding: str | None) -> pd.DataFrame:
    """Read an SPSS or Stata file. Its missing codes become NaN, and its value labels go in the dtypes."""
    import pyreadstat

    if encoding and reader == "read_por":
        raise SemError("A portable file has its own character set. Leave out encoding.")
    options = {"encoding": encoding.removesuffix("-sig")} if encoding else {}
    frame, metadata = getattr(pyreadstat, reader)(path, **options)
    frame = frame.replace("", None)
    for name, labels in metadata.variable_value_labels.items():
        frame[name] = _labelled(frame[name], labels, metadata.variable_measure[name])
    return frame


def _labelled(column: pd.Series, labels: dict[Any, str], measure: str) -> Any:
    """Attach a file's value labels to a column: in its dtype if the codes are numbers, else as categories."""
    values = column.dropna().unique()
    if column.dtype.kind in "iuf" or all(map(_is_number, values)):
        # Stata also labels its missing codes .a to .z, which no cell holds any more.
        by_code = {float(code): label.strip() for code, label in labels.items() if _is_number(code)}
        if by_code:
            return LabelledArray(column.astype(float).to_numpy(copy=True), LabelledDtype(by_code, measure))
    elif set(values) <= labels.keys() and len(set(labels.values())) == len(labels):
        # Codes that are letters are of no use as numbers, so the labels can take their place.
        in_order = [labels[code] for code in sorted(labels)]
        return pd.Categorical(column.map(labels), in_order, ordered=measure == "ordinal")
    return column


def _is_number(value: Any) -> bool:
    """Say whether a code is a number.

    Text counts if it is a whole number as Python would write it, so that 01 and 1 stay apart.
    """
    return isinstance(value, Real) or (isinstance(value, str) and bool(_WHOLE_NUMBER.fullmatch(value)))
