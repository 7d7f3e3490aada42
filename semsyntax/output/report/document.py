"""A summary as headings, tables and notes, and its output as text, HTML, Markdown, LaTeX and CSV."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

import pandas as pd

from semsyntax.support.resources import render
from semsyntax.support.writing import FilePath, write_file

_INDENT = "   "  # before each term in plain text
_LATEX = {character: f"\\{character}" for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"$\sim$",
    "^": r"\textasciicircum{}",
    "[": "{[}",
    "]": "{]}",
    "*": "{*}",
    "×": r"$\times$",
    **{character: f"${character}$" for character in "<>|"},
}


@dataclass(frozen=True)
class TableRow:
    """One term's line in a table. Plain text splits the term into `heading` and `short`, as lavaan does."""

    term: str  # the term in full, such as `visual =~ x2`
    cells: tuple[str, ...]
    heading: str = ""  # the line above a run of rows, such as `visual =~`
    short: str = ""  # the rest of the term, such as `x2`


@dataclass(frozen=True)
class Table:
    """A titled table of one kind of term, such as the regressions."""

    title: str
    header: tuple[str, ...]  # the names of the cells, which are all numbers except the one named Prior
    lines: tuple[TableRow, ...]


@dataclass(frozen=True)
class Section:
    """The tables of one block, or of the defined parameters, under any titles of its group and level."""

    titles: tuple[str, ...]
    tables: tuple[Table, ...]


@dataclass(frozen=True, repr=False)
class Summary:
    """The summary of a fit, which prints like lavaan's.

    Each `to_` method returns the summary as text in one format, and also writes it to `path` if you give one.
    """

    notices: tuple[str, ...]  # shown at the top; the first is the verdict on convergence
    facts: dict[str, str]  # the lines on the sampler and the data, by name
    sections: tuple[Section, ...]
    notes: tuple[str, ...]  # shown at the bottom
    estimates: pd.DataFrame  # the table of `Fit.estimates`, with the standardized values as `std`

    def __repr__(self) -> str:
        lines = []
        for notice in self.notices:
            lines += [notice, ""]
        lines += [f"  {name:<16}  {fact}" for name, fact in self.facts.items()]
        for section in self.sections:
            for title in section.titles:
                lines += ["", "", f"{title}:"]
            lines += _text_lines(section.tables)
        for note in self.notes:
            lines += ["", note]
        return "\n".join(lines)

    def _repr_html_(self) -> str:
        return self.to_html()

    def to_html(self, path: FilePath | None = None) -> str:
        """Return the summary as HTML."""
        return _also_write(render("report/summary.html.j2", summary=self), path)

    def to_markdown(self, path: FilePath | None = None) -> str:
        """Return the summary as Markdown."""
        return _also_write(render("report/summary.md.j2", summary=self, text=_escape_markdown), path)

    def to_latex(self, path: FilePath | None = None) -> str:
        """Return the summary as LaTeX, which needs the packages booktabs and longtable."""
        return _also_write(render("report/summary.tex.j2", summary=self, text=_escape_latex), path)

    def to_csv(self, path: FilePath | None = None) -> str:
        """Return the estimates as CSV, unrounded and with their standardized means."""
        return _also_write(csv_text(self.estimates), path)


def csv_text(frame: pd.DataFrame) -> str:
    """Return a table as CSV, with an apostrophe before any text that a spreadsheet would run as a formula.

    The column `op` is left as it is, since its operators do not come from the user.
    """
    texts = {
        name: column.map(_escape_formula)
        for name, column in frame.select_dtypes(["object", "string"]).items()
        if name != "op"
    }
    return str(frame.assign(**texts).to_csv(index=False, lineterminator="\n"))


def _also_write(text: str, path: FilePath | None) -> str:
    """Write the text if there is a path, and return it in either case."""
    if path is not None:
        write_file(path, text)
    return text


def _escape_formula(cell: object) -> object:
    is_formula = isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{cell}" if is_formula else cell


def _escape_markdown(text: str) -> str:
    """Put a text on one line, and escape what Markdown would read as markup or as a link."""
    return re.sub(r"([\\`*_\[\]<>|~$&#!@]|:(?=//)|(?<=www)\.)", r"\\\1", " ".join(text.split()))


def _escape_latex(text: str) -> str:
    """Put a text on one line, and escape what LaTeX would read as markup."""
    return "".join(_LATEX.get(character, character) for character in " ".join(text.split()))


def _text_lines(tables: tuple[Table, ...]) -> Iterator[str]:
    """Yield the lines of the tables as plain text. Tables with one header share their columns' widths."""
    for table in tables:
        widths = _column_widths(table.header, tables)
        yield ""
        yield f"{table.title}:"
        yield _aligned_line("", table.header, table.header, widths)
        heading = ""
        for line in table.lines:
            if line.heading != heading:
                heading = line.heading
                yield f" {heading}"
            yield _aligned_line(_INDENT + line.short, line.cells, table.header, widths)


def _column_widths(header: tuple[str, ...], tables: tuple[Table, ...]) -> list[int]:
    """Return the width of the terms and then of each column, over all the tables with this header."""
    rows = [("", *header)]
    for table in tables:
        if table.header == header:
            rows += [(_INDENT + line.short, *line.cells) for line in table.lines]
    return [max(len(row[column]) for row in rows if column < len(row)) for column in range(1 + len(header))]


def _aligned_line(term: str, cells: tuple[str, ...], header: tuple[str, ...], widths: list[int]) -> str:
    """Return one line of a table, with the term and the prior to the left and the numbers to the right."""
    columns = zip(cells, widths[1:], header, strict=False)
    padded = (cell if name == "Prior" else cell.rjust(width) for cell, width, name in columns)
    return "  ".join([term.ljust(widths[0]), *padded]).rstrip()
