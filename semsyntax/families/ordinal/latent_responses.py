"""The latent responses behind ordinal answers, drawn by Gibbs sampling."""

import numpy as np

from semsyntax.families.ordinal.cuts import FAR, answer_cuts, cut_values
from semsyntax.families.ordinal.rectangles import truncated
from semsyntax.families.ordinal.subsets import item_columns
from semsyntax.numeric.moments import MomentMap, submatrix
from semsyntax.plan.parts import Block
from semsyntax.support.arrays import Array

_FIRST_SWEEPS, _SWEEPS = 30, 4


class Responses:
    """One chain for each case. The parameters' draws lie close, so each goes on from the last."""

    def __init__(self, block: Block, cases: Array, rng: np.random.Generator) -> None:
        self._block, self._moments, self._rng = block, MomentMap(block), rng
        self._absent, self._state, self._sweeps = np.isnan(cases), np.nan_to_num(cases), _FIRST_SWEEPS
        self._ends = answer_cuts(
            block,
            np.arange(len(item_columns(block))),
            np.nan_to_num(cases[:, item_columns(block)], nan=-1).astype(int),
        )
        self._unknown = self._absent.copy()
        self._unknown[:, item_columns(block)] = True

    def draw(self, values: Array) -> Array:
        """The cases with a response in place of each answer. What was missing stays so."""
        block, implied = self._block, self._moments(values)
        mean, precision = implied.mean[block.observed], np.linalg.inv(submatrix(implied.cov, block.observed))
        low, high = np.full(self._state.shape, -(FAR**2)), np.full(self._state.shape, FAR**2)
        low[:, item_columns(block)], high[:, item_columns(block)] = (
            cut_values(block, values)[end] for end in self._ends
        )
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
