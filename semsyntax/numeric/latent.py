"""Latent variables and residuals given the data, from their exact conditional distribution."""

import numpy as np

from semsyntax.arrays import Array
from semsyntax.numeric.moments import MomentMap, Moments, submatrix
from semsyntax.plan.parts import Block


def draw_cases(block: Block, values: Array, rng: np.random.Generator) -> tuple[Array, Array]:
    """One draw of every variable and of its residual, each cases by variables, at these parameter values.

    Simulates the residuals and corrects them by their regression on the observed variables, which also
    works where zero variances make the conditional covariance matrix singular.
    """
    implied = MomentMap(block)(values)
    varying = np.flatnonzero(np.diag(implied.residual)).tolist()
    residuals = np.zeros((block.data.size, len(block.names)))
    root = np.linalg.cholesky(submatrix(implied.residual, varying))
    residuals[:, varying] = rng.standard_normal((block.data.size, len(varying))) @ root.T
    simulated = implied.mean + residuals @ implied.total.T
    residuals += (block.data.cases - simulated[:, block.observed]) @ _regression(block, implied)[0]
    return implied.mean + residuals @ implied.total.T, residuals


def residual_reliability(block: Block, values: Array) -> Array:
    """By variable, the share of its residual variance that a case's data reveal; NaN if it has none."""
    implied = MomentMap(block)(values)
    slopes, covariances = _regression(block, implied)
    with np.errstate(invalid="ignore"):
        return (slopes * covariances).sum(axis=0) / np.diag(implied.residual)


def _regression(block: Block, implied: Moments) -> tuple[Array, Array]:
    """The residuals' slopes on the observed variables, and their covariances with them."""
    covariances = implied.total[block.observed] @ implied.residual
    return np.linalg.solve(submatrix(implied.cov, block.observed), covariances), covariances
