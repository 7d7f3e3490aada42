"""The shared programs sample z, from which the free coordinates are centre + root z.

That does the work of a dense metric, which Stan would factor again in every iteration, and lets the root
be sparse.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from semsyntax.support.arrays import Array

_TOLERANCE = 0.1  # how far the entries that are dropped may move any one whitened coordinate, in its SDs


@dataclass(frozen=True)
class Whitening:
    """The map free = centre + root z, under which the posterior of z is nearly standard normal."""

    centre: Array  # shape (parameters,)
    root: Array  # a sparse lower triangular root of the covariance, shape (parameters, parameters)

    @classmethod
    def of(cls, centre: Array, covariance: Array) -> Whitening:
        """Return the whitening by a covariance's Cholesky factor, less each row's negligible entries."""
        root = np.linalg.cholesky(covariance)
        # An entry matters as it compares with its coordinate's SD given all the others.
        squares = np.square(root * np.linalg.norm(np.linalg.inv(root), axis=0)[:, None])
        order = np.argsort(squares, axis=1)
        cumulative = np.take_along_axis(squares, order, axis=1).cumsum(axis=1)
        dropped = np.empty(root.shape, dtype=bool)
        np.put_along_axis(dropped, order, cumulative < _TOLERANCE**2, axis=1)
        return cls(centre, np.where(dropped, 0, root))

    def data(self) -> dict[str, Any]:
        """Return the whitening as Stan data, with the root in compressed sparse rows."""
        rows, columns = np.nonzero(self.root)
        arrays = {
            "centre": self.centre,
            "root_entry": self.root[rows, columns],
            "root_column": columns + 1,
            "root_end": np.searchsorted(rows, np.arange(len(self.centre) + 1)),
        }
        return arrays | {f"n_{name}": len(array) for name, array in arrays.items()}

    def to_z(self, free: Array) -> Array:
        """Convert points of shape (points, parameters) from free coordinates to z."""
        return np.linalg.solve(self.root, (free - self.centre).T).T

    def to_free(self, z: Array) -> Array:
        """Convert points of shape (..., parameters) from z to free coordinates."""
        return self.centre + z @ self.root.T
