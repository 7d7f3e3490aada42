"""The array types that every stage shares, and two general operations on arrays."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

type Array = NDArray[np.float64]
type Indices = NDArray[np.intp]
type Mask = NDArray[np.bool_]


def distinct_rows(rows: Any) -> tuple[Any, Indices]:
    """Return a matrix's distinct rows, sorted, and the index among them of each row, shape (rows,).

    This is much faster than np.unique along an axis.
    """
    order = np.lexsort(rows.T[::-1]) if rows.shape[1] else np.arange(len(rows))
    is_new = np.ones(len(rows), dtype=bool)
    is_new[1:] = (rows[order][1:] != rows[order][:-1]).any(axis=1)
    inverse = np.empty(len(rows), dtype=int)
    inverse[order] = np.cumsum(is_new) - 1
    return rows[order][is_new], inverse


def thinned[Element: np.generic](draws: NDArray[Element], most: int) -> NDArray[Element]:
    """Return at most `most` evenly spaced rows of `draws`, starting with the first."""
    return draws[:: math.ceil(len(draws) / most)]
