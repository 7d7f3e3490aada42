"""The latent responses behind ordinal answers, drawn by Gibbs sampling."""

import numpy as np

from semsyntax.arrays import Array
from semsyntax.numeric.moments import MomentMap, submatrix
from semsyntax.numeric.rectangles import truncated
from semsyntax.plan.parts import Block
from semsyntax.plan.tables import FAR, answer_cuts, cut_values

_FIRST_SWEEPS, _SWEEPS = 30, 4


class Responses:
    """One chain for each case. The parameters' draws lie close, so each goes on from the last."""

    def __init__(self, block: Block, cases: Array, rng: np.random.Generator) -> None:
        self._block, self._moments, self._rng = block, MomentMap(block), rng
        self._absent, self._state, self._sweeps = np.isnan(cases), np.nan_to_num(cases), _FIRST_SWEEPS
        self._ends = answer_cuts(
            block, np.arange(len(block.items)), np.nan_to_num(cases[:, block.items], nan=-1).astype(int)
        )
        self._unknown = self._absent.copy()
        self._unknown[:, block.items] = True

    def draw(self, values: Array) -> Array:
        """The cases with a response in place of each answer. What was missing stays so."""
        block, implied = self._block, self._moments(values)
        mean, precision = implied.mean[block.observed], np.linalg.inv(submatrix(implied.cov, block.observed))
        low, high = np.full(self._state.shape, -(FAR**2)), np.full(self._state.shape, FAR**2)
        low[:, block.items], high[:, block.items] = (cut_values(block, values)[end] for end in self._ends)
        residuals = self._state - mean
        if self._sweeps == _FIRST_SWEEPS:
            residuals[self._unknown] = 0
        for _ in range(self._sweeps):
            for column in np.flatnonzero(self._unknown.any(axis=0)):
                rows, sd = self._unknown[:, column], precision[column, column] ** -0.5
                centre = residuals[rows, column] - residuals[rows] @ precision[column] * sd**2
                start, stop = ((end[rows, column] - mean[column] - centre) / sd for end in (low, high))
                residuals[rows, column] = (
                    centre + sd * truncated(start, stop, self._rng.random(len(centre)))[0]
                )
        self._state, self._sweeps = residuals + mean, _SWEEPS
        return np.where(self._absent, np.nan, self._state)
