"""Where a table's names are, and where its cases begin."""

from collections.abc import Sequence

from semsyntax.data.cells import MISSING, NUMBER
from semsyntax.errors import SemError, listing

type Rows = Sequence[Sequence[str]]


def names_and_start(rows: Rows, supplied_names: Sequence[str] | None) -> tuple[list[str], int]:
    """Return the columns' names, and the position of the first case among a table's first `rows`.

    `supplied_names` are the user's, for a table that has no names of its own.
    """
    if supplied_names is not None:
        start = next((position for position, row in enumerate(rows) if _has_number(row)), 0)
        for row in rows[:start]:
            is_blank = all(cell.strip() in MISSING for cell in row)
            if not is_blank and len(_filled(row)) >= len(supplied_names):
                raise SemError(
                    f"It has a row of names already ({listing(_filled(row), 3)}). Leave out names=."
                )
        return list(supplied_names), start
    header = _find_header(rows)
    cells = _filled(rows[header])
    if _has_number(cells) and all(_is_value(cell) for cell in cells):
        raise SemError(
            f"It has no row of names: it starts with {listing(cells, 3)}. Give the columns' names as "
            "names=[...] in read_data() or with --names, or write them, as words, above the first case."
        )
    return list(rows[header]), header + 1


def _has_number(row: Sequence[str]) -> bool:
    return any(map(NUMBER.fullmatch, row))


def _filled(row: Sequence[str]) -> list[str]:
    """Return a row's cells that are not blank, without their padding."""
    return [cell.strip() for cell in row if cell.strip()]


def _is_value(cell: str) -> bool:
    """Say whether a cell holds a number or a mark for a missing one."""
    return bool(NUMBER.fullmatch(cell)) or cell in MISSING or cell == "*"  # Mplus writes * for missing


def _find_header(rows: Rows) -> int:
    """Return the position of the row of names: the fullest above the first full row that has a number.

    Titles are less full than that. If no row qualifies, it is the first that is about as full as any.
    """
    counts = [len(_filled(row)) for row in rows]
    most = max(counts)
    cases = (
        position for position, row in enumerate(rows) if 2 * counts[position] > most and _has_number(row)
    )
    counts_above = counts[: next(cases, 0)]
    if counts_above and 2 * max(counts_above) >= most:
        most_above = max(counts_above)
        fullest = [position for position, count in enumerate(counts_above) if count == most_above]
        # With one or two columns a title can be as full as the names, which come after it.
        return fullest[-1] if most < 3 else fullest[0]
    enough = max(most - 1, min(most, 2))
    return next(position for position, count in enumerate(counts) if count >= enough)
