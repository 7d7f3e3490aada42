"""The residuals of a normal block given its data, from which JAGS starts and chooses its form."""

import numpy as np

from semsyntax.numeric.latent import Conditional
from semsyntax.numeric.moments import MomentMap, submatrix
from semsyntax.plan.parts import Block
from semsyntax.support.arrays import Array


def draw_variables(
    block: Block, cases: Array, values: Array, rng: np.random.Generator
) -> tuple[Array, Array]:
    """Draw every variable and its residual given these cases, each of shape (cases, variables)."""
    implied = MomentMap(block)(values[None])
    residuals = Conditional(block, cases).draw_residuals(implied, rng)[0].T
    return implied.mean[0] + residuals @ implied.total[0].T, residuals


def residual_reliability(block: Block, values: Array, noise: Array | float = 0.0) -> Array:
    """Return the share of each variable's residual variance that a complete case reveals; NaN if it has none.

    `noise` is the covariance matrix of any error with which the observed variables are seen.
    """
    implied = MomentMap(block)(values)
    with_residuals = implied.total[block.observed] @ implied.residual
    slopes = np.linalg.solve(submatrix(implied.cov, block.observed) + noise, with_residuals)
    with np.errstate(invalid="ignore"):
        return (slopes * with_residuals).sum(axis=0) / np.diag(implied.residual)
