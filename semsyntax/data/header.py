"""Where a table's names are, and where its cases begin."""

from collections.abc import Sequence

from semsyntax.data.cells import MISSING, NUMBER
from semsyntax.errors import SemError, listing

type Rows = Sequence[Sequence[str]]


def names_and_start(rows: Rows, given: Sequence[str] | None) -> tuple[list[str], int]:
    """The columns' names, and the position in `rows` of the first case.

    `rows` are a table's first ones. The names are the `given` ones, for a table that has none of its own.
    """
    if given is not None:
        start = next((at for at, row in enumerate(rows) if any(map(NUMBER.fullmatch, row))), 0)
        blank = [all(cell.strip() in MISSING for cell in row) for row in rows[:start]]
        for row, is_blank in zip(rows, blank, strict=False):
            if not is_blank and len(_filled(row)) >= len(given):
                raise SemError(
                    f"It has a row of names already ({listing(_filled(row), 3)}). Leave out names=."
                )
        return list(given), start
    header = _find_header(rows)
    cells = _filled(rows[header])
    if any(map(NUMBER.fullmatch, cells)) and all(_is_value(cell) for cell in cells):
        raise SemError(
            f"It has no row of names: it starts with {listing(cells, 3)}. Give the columns' names as "
            "names=[...] in read_data() or with --names, or write them, as words, above the first case."
        )
    return list(rows[header]), header + 1


def _filled(row: Sequence[str]) -> list[str]:
    return [cell.strip() for cell in row if cell.strip()]


def _is_value(cell: str) -> bool:
    return bool(NUMBER.fullmatch(cell)) or cell in MISSING or cell == "*"  # Mplus writes * for missing


def _find_header(rows: Rows) -> int:
    """The fullest row above the first full one that has a number. Titles are less full than that."""
    filled = [len(_filled(row)) for row in rows]
    most = max(filled)
    numeric = (at for at, row in enumerate(rows) if 2 * filled[at] > most and any(map(NUMBER.fullmatch, row)))
    above = filled[: next(numeric, 0)]
    if above and 2 * max(above) >= most:
        return len(above) - 1 - above[::-1].index(max(above)) if most < 3 else above.index(max(above))
    return next(at for at, count in enumerate(filled) if count >= max(most - 1, min(most, 2)))
