"""The latent responses behind ordinal answers, drawn by Gibbs sampling."""

import numpy as np

from semsyntax.families.ordinal.cuts import FAR, answer_cuts, cut_values
from semsyntax.families.ordinal.rectangles import truncated
from semsyntax.families.ordinal.subsets import item_columns
from semsyntax.numeric.moments import MomentMap, submatrix
from semsyntax.plan.parts import Block
from semsyntax.support.arrays import Array

_BURN_IN_SWEEPS = 30  # before the first draw
_SWEEPS = 4  # before each later one


class ResponseSampler:
    """A Gibbs chain of the latent responses and missing values of each case.

    The parameters' draws lie close together, so at each one the chains go on from where they were.
    """

    def __init__(self, block: Block, cases: Array, rng: np.random.Generator) -> None:
        self._block = block
        self._moments = MomentMap(block)
        self._rng = rng
        self._item_columns = item_columns(block)
        answers = np.nan_to_num(cases[:, self._item_columns], nan=-1).astype(int)
        self._low_cuts, self._high_cuts = answer_cuts(block, np.arange(len(self._item_columns)), answers)
        self._is_missing = np.isnan(cases)
        self._is_unknown = self._is_missing.copy()
        self._is_unknown[:, self._item_columns] = True
        self._state = np.nan_to_num(cases)
        self._has_started = False

    def draw(self, values: Array) -> Array:
        """Return the cases with a drawn response in place of each answer. What was missing stays so."""
        implied = self._moments(values)
        mean = implied.mean[self._block.observed]
        precision = np.linalg.inv(submatrix(implied.cov, self._block.observed))
        low, high = self._bounds(values)
        residuals = self._state - mean
        if not self._has_started:
            residuals[self._is_unknown] = 0
        for _ in range(_SWEEPS if self._has_started else _BURN_IN_SWEEPS):
            for column in np.flatnonzero(self._is_unknown.any(axis=0)):
                # Given the other columns, this one's residual is a truncated normal.
                rows = self._is_unknown[:, column]
                sd = precision[column, column] ** -0.5
                centre = residuals[rows, column] - residuals[rows] @ precision[column] * sd**2
                z_low = (low[rows, column] - mean[column] - centre) / sd
                z_high = (high[rows, column] - mean[column] - centre) / sd
                z, _ = truncated(z_low, z_high, self._rng.random(len(centre)))
                residuals[rows, column] = centre + sd * z
        self._state = residuals + mean
        self._has_started = True
        return np.where(self._is_missing, np.nan, self._state)

    def _bounds(self, values: Array) -> tuple[Array, Array]:
        """Return the lower and upper bound of every value, each of shape (cases, observed variables)."""
        cuts = cut_values(self._block, values)
        low = np.full(self._state.shape, -(FAR**2))
        high = np.full(self._state.shape, FAR**2)
        low[:, self._item_columns] = cuts[self._low_cuts]
        high[:, self._item_columns] = cuts[self._high_cuts]
        return low, high
