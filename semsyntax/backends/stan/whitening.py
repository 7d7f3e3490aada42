"""The shared programs sample z, from which the free coordinates are centre + root z.

That does the work of a dense metric, which Stan would factor again in every iteration, and lets the root
be sparse.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from semsyntax.support.arrays import Array

_LOST = 0.1  # how far the entries that are dropped may move any one whitened coordinate, in its SDs


@dataclass(frozen=True)
class Whitening:
    centre: Array
    root: Array  # lower triangular

    @classmethod
    def of(cls, centre: Array, covariance: Array) -> Whitening:
        root = np.linalg.cholesky(covariance)
        # An entry matters as it compares with its coordinate's SD given all the others.
        squares = np.square(root * np.linalg.norm(np.linalg.inv(root), axis=0)[:, None])
        order = np.argsort(squares, axis=1)
        dropped = np.empty(root.shape, dtype=bool)
        np.put_along_axis(dropped, order, np.take_along_axis(squares, order, 1).cumsum(axis=1) < _LOST**2, 1)
        return cls(centre, np.where(dropped, 0, root))

    def data(self) -> dict[str, Any]:
        rows, columns = np.nonzero(self.root)
        arrays = {
            "centre": self.centre,
            "root_entry": self.root[rows, columns],
            "root_column": columns + 1,
            "root_end": np.searchsorted(rows, np.arange(len(self.centre) + 1)),
        }
        return arrays | {f"n_{name}": len(array) for name, array in arrays.items()}

    def to_z(self, free: Array) -> Array:
        return np.linalg.solve(self.root, (free - self.centre).T).T

    def to_free(self, z: Array) -> Array:
        return self.centre + z @ self.root.T
