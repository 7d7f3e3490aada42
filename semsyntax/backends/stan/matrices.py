"""A matrix of a Stan program, whose entries are a plan's cells or numbers."""

from dataclasses import dataclass

from semsyntax.plan.parts import Cell

type Entry = Cell | float


@dataclass(frozen=True)
class Matrix:
    """A sparse matrix of cells and numbers."""

    shape: tuple[int, int]
    entries: dict[tuple[int, int], Entry]  # by row and column, counted from 0; the rest are zero

    def by_column(self) -> list[Entry]:
        """List all entries column by column, as Stan's to_matrix reads them."""
        rows, columns = self.shape
        return [self.entries.get((row, column), 0.0) for column in range(columns) for row in range(rows)]
