"""Latent variables given the data, from their exact conditional distribution."""

import numpy as np

from semsyntax.arrays import Array
from semsyntax.numeric.moments import MomentMap, submatrix
from semsyntax.plan.parts import Block


def draw_latent(block: Block, values: Array, rng: np.random.Generator) -> Array:
    """One draw, cases by latent variables, for one vector of parameter values.

    Simulates every variable and corrects by the regression on the observed ones, which also works
    where zero variances make the conditional covariance matrix singular.
    """
    implied = MomentMap(block)(values)
    varying = np.flatnonzero(np.diag(implied.residual)).tolist()
    root = implied.total[:, varying] @ np.linalg.cholesky(submatrix(implied.residual, varying))
    simulated = implied.mean + rng.standard_normal((block.data.size, len(varying))) @ root.T
    slopes = np.linalg.solve(submatrix(implied.cov, block.observed), implied.cov[block.observed][:, block.latent])
    return simulated[:, block.latent] + (block.data.cases - simulated[:, block.observed]) @ slopes
