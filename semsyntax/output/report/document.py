"""A summary as headings, tables and notes, and its forms as text, HTML, Markdown, LaTeX and CSV."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

import pandas as pd

from semsyntax.support.resources import render
from semsyntax.support.writing import FilePath, write_file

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
    term: str  # in full, such as `visual =~ x2`
    cells: tuple[str, ...]
    heading: str = ""  # as lavaan prints it: `visual =~` above,
    short: str = ""  # and `x2` below


@dataclass(frozen=True)
class Table:
    title: str
    header: tuple[str, ...]  # of the cells, which are numbers but for one named Prior
    lines: tuple[TableRow, ...]


@dataclass(frozen=True)
class Section:
    titles: tuple[str, ...]
    tables: tuple[Table, ...]


@dataclass(frozen=True, repr=False)
class Summary:
    """Prints like lavaan's summary. Each `to_` method returns its text, and writes it if given a path."""

    notices: tuple[str, ...]  # first the verdict
    facts: dict[str, str]
    sections: tuple[Section, ...]
    notes: tuple[str, ...]
    estimates: pd.DataFrame

    def __repr__(self) -> str:
        lines = [line for notice in self.notices for line in (notice, "")]
        lines += [f"  {name:<16}  {fact}" for name, fact in self.facts.items()]
        for section in self.sections:
            lines += (line for title in section.titles for line in ("", "", f"{title}:"))
            lines += _aligned(section.tables)
        return "\n".join([*lines, *(line for note in self.notes for line in ("", note))])

    def _repr_html_(self) -> str:
        return self.to_html()

    def to_html(self, path: FilePath | None = None) -> str:
        return _written(render("report/summary.html.j2", summary=self), path)

    def to_markdown(self, path: FilePath | None = None) -> str:
        return _written(render("report/summary.md.j2", summary=self, text=_markdown), path)

    def to_latex(self, path: FilePath | None = None) -> str:
        """Needs the packages booktabs and longtable."""
        return _written(render("report/summary.tex.j2", summary=self, text=_latex), path)

    def to_csv(self, path: FilePath | None = None) -> str:
        """The estimates, unrounded, with their standardized means."""
        return _written(csv_text(self.estimates), path)


def csv_text(frame: pd.DataFrame) -> str:
    """Text that a spreadsheet would run as a formula gets an apostrophe. The operators are ours."""

    def guarded(cell: object) -> object:
        return (
            f"'{cell}" if isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@")) else cell
        )

    texts = {
        name: column.map(guarded)
        for name, column in frame.select_dtypes(["object", "string"]).items()
        if name != "op"
    }
    return str(frame.assign(**texts).to_csv(index=False, lineterminator="\n"))


def _written(text: str, path: FilePath | None) -> str:
    if path is not None:
        write_file(path, text)
    return text


def _markdown(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|~$&#!@]|:(?=//)|(?<=www)\.)", r"\\\1", " ".join(text.split()))


def _latex(text: str) -> str:
    return "".join(_LATEX.get(character, character) for character in " ".join(text.split()))


def _aligned(tables: tuple[Table, ...]) -> Iterator[str]:
    """Tables with one header share their columns' widths."""
    for table in tables:
        rows = [("", *table.header)]
        rows += [
            (f"   {line.short}", *line.cells)
            for other in tables
            if other.header == table.header
            for line in other.lines
        ]
        widths = [max(len(row[at]) for row in rows if at < len(row)) for at in range(len(rows[0]))]

        def laid_out(
            first: str, cells: tuple[str, ...], widths: list[int] = widths, table: Table = table
        ) -> str:
            columns = zip(cells, widths[1:], table.header, strict=False)
            figures = (cell if name == "Prior" else cell.rjust(width) for cell, width, name in columns)
            return "  ".join([first.ljust(widths[0]), *figures]).rstrip()

        yield from ("", f"{table.title}:", laid_out("", table.header))
        heading = ""
        for line in table.lines:
            if line.heading != heading:
                yield f" {(heading := line.heading)}"
            yield laid_out(f"   {line.short}", line.cells)
