"""What ordinal data can reveal, for checking identification."""

import numpy as np

from semsyntax.families.ordinal.cuts import cut_values
from semsyntax.numeric.moments import MomentMap, diagonal, submatrix
from semsyntax.plan.parts import Block
from semsyntax.support.arrays import Array


class ScaleFreeMoments:
    """A block's thresholds and moments with each latent response standardized."""

    def __init__(self, block: Block) -> None:
        self._block, self._moments = block, MomentMap(block)
        self.slots = np.array(sorted({cell.slot for cell in block.cells if cell.slot is not None}), dtype=int)

    def covariances(self, values: Array) -> list[Array]:
        return [self.observed_moments(values)[1]]

    def observed_moments(self, values: Array) -> tuple[Array, Array]:
        implied = self._moments(values)
        return implied.mean[..., self._block.observed], submatrix(implied.cov, self._block.observed)

    def information(self, values: Array) -> Array:
        steps = np.eye(len(values))[self.slots] * 1e-5 * np.maximum(np.abs(values), 1e-9)
        slopes = (self._revealed(values + steps) - self._revealed(values - steps)) / steps.sum(
            axis=1, keepdims=True
        )
        return slopes @ slopes.T

    def _revealed(self, draws: Array) -> Array:
        block, (mean, cov) = self._block, self.observed_moments(draws)
        is_item = np.isin(block.observed, list(block.thresholds))
        scale = np.where(is_item, np.sqrt(np.abs(diagonal(cov))), block.data.sd)
        owner = [block.observed.index(item) for item, own in block.thresholds.items() for _ in own]
        present = ~np.isnan(block.data.rows)
        rows, columns = np.nonzero(np.tril(present.T @ present))
        return np.hstack(
            [
                (cut_values(block, draws)[:, 1:-1] - mean[:, owner]) / scale[:, owner],
                (mean / scale)[:, ~is_item],
                cov[:, rows, columns] / (scale[:, rows] * scale[:, columns]),
            ]
        )
