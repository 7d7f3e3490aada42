"""The matrices of continuous blocks as data, for the shared program of any family that has such blocks."""

from collections.abc import Sequence
from typing import Any

from semsyntax.backends.stan.matrices import Entry
from semsyntax.backends.stan.shared import Arrays, ragged_positions, run_ends
from semsyntax.families.normal.stan.layout import Conditions, Layout

_MATRICES = ("Lambda", "B", "Nu", "Alpha", "Psi", "Theta", "psi", "theta")
INDEX_ARRAYS = ("varying", "latent", "observed")
MATRIX_ARRAYS = (
    *(f"{name}{ending}" for name in (*INDEX_ARRAYS, "psi_set") for ending in ("", "_end")),
    *(f"{name}_{ending}" for name in _MATRICES for ending in ("at", "end")),
    "psi_sets_end",
)


def matrix_data(layouts: Sequence[Layout]) -> tuple[dict[str, Any], dict[str, list[list[Entry]]], Arrays]:
    """Return the blocks' sizes and conditions, and the entries and arrays that `shared_data` takes."""
    arrays = ragged_positions("psi_set", [members for layout in layouts for members in layout.psi_blocks])
    arrays["psi_sets_end"] = run_ends(len(layout.psi_blocks) for layout in layouts)
    for name in INDEX_ARRAYS:
        arrays |= ragged_positions(name, [layout.index_arrays[name] for layout in layouts])
    data: dict[str, Any] = {"G": len(layouts)}
    data |= {f"{size}_of": [layout.sizes[size] for layout in layouts] for size in "mpch"}
    for condition in Conditions._fields:
        data[condition] = [int(getattr(layout.conditions, condition)) for layout in layouts]
    return data, {name: [_entries(layout, name) for layout in layouts] for name in _MATRICES}, arrays


def _entries(layout: Layout, name: str) -> list[Entry]:
    """List a matrix's entries by column, or none if it is not read. A name in lower case is a diagonal."""
    if name.islower():
        return layout.variances(name.capitalize())
    return layout.matrices[name].by_column() if layout.reads(name) else []
