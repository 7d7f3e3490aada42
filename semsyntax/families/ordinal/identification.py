"""What ordinal data can reveal, for checking identification."""

import numpy as np

from semsyntax.families.ordinal.cuts import cut_values
from semsyntax.families.ordinal.subsets import item_columns, threshold_counts
from semsyntax.numeric.moments import MomentMap, diagonal, submatrix
from semsyntax.plan.parts import Block
from semsyntax.support.arrays import Array


class ScaleFreeMoments:
    """A block's thresholds and moments with each latent response standardized."""

    def __init__(self, block: Block) -> None:
        self._block = block
        self._moments = MomentMap(block)
        self.slots = np.array(sorted({cell.slot for cell in block.cells if cell.slot is not None}), dtype=int)

    def covariances(self, values: Array) -> list[Array]:
        """Return the implied covariance matrix of the responses and continuous variables, alone in a list."""
        _, cov = self.observed_moments(values)
        return [cov]

    def observed_moments(self, values: Array) -> tuple[Array, Array]:
        """Return the implied means and covariances before standardizing, shapes (..., p) and (..., p, p)."""
        implied = self._moments(values)
        return implied.mean[..., self._block.observed], submatrix(implied.cov, self._block.observed)

    def information(self, values: Array) -> Array:
        """Return J Jᵀ, shape (slots, slots), where J has the standardized moments' central differences."""
        steps = np.eye(len(values))[self.slots] * 1e-5 * np.maximum(np.abs(values), 1e-9)
        changes = self._standardized_moments(values + steps) - self._standardized_moments(values - steps)
        jacobian = changes / steps.sum(axis=1, keepdims=True)
        return jacobian @ jacobian.T

    def _standardized_moments(self, draws: Array) -> Array:
        """Return the thresholds, continuous means and covariances that data show, shape (draws, moments)."""
        block = self._block
        mean, cov = self.observed_moments(draws)
        is_item = np.isin(block.observed, list(block.thresholds))
        scale = np.where(is_item, np.sqrt(np.abs(diagonal(cov))), block.data.sd)
        column_of_threshold = np.repeat(item_columns(block), threshold_counts(block))
        thresholds = cut_values(block, draws)[:, 1:-1]
        present = ~np.isnan(block.data.rows)
        rows, columns = np.nonzero(np.tril(present.T @ present))  # the pairs that some case has
        return np.hstack(
            [
                (thresholds - mean[:, column_of_threshold]) / scale[:, column_of_threshold],
                (mean / scale)[:, ~is_item],
                cov[:, rows, columns] / (scale[:, rows] * scale[:, columns]),
            ]
        )
