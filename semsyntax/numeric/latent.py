"""Every variable and residual given some of the data, from their exact conditional distribution."""

import numpy as np

from semsyntax.arrays import Array
from semsyntax.numeric.missing import Gaps
from semsyntax.numeric.moments import MomentMap, Moments, submatrix
from semsyntax.plan.parts import Block


def draw_cases(
    block: Block, values: Array, rng: np.random.Generator, given: list[int] | None = None
) -> tuple[Array, Array]:
    """One draw of every variable and of its residual, each cases by variables, at these parameter values.

    It is given what the data have in the columns `given`; by default, in all. Simulates the residuals and
    corrects them by their regression on those columns, which also works where zero variances make the
    conditional covariance matrix singular.
    """
    columns = list(range(len(block.observed))) if given is None else given
    variables, cases = [block.observed[column] for column in columns], block.data.cases[:, columns]
    implied = MomentMap(block)(values)
    varying = np.flatnonzero(np.diag(implied.residual)).tolist()
    residuals = np.zeros((block.data.size, len(block.names)))
    root = np.linalg.cholesky(submatrix(implied.residual, varying))
    residuals[:, varying] = rng.standard_normal((block.data.size, len(varying))) @ root.T
    surprise = np.nan_to_num(cases - (implied.mean + residuals @ implied.total.T)[:, variables])
    precision = np.linalg.inv(submatrix(implied.cov, variables))
    Gaps.of_cases(cases).complete(precision[None], surprise.T[None])
    residuals += surprise @ precision @ _with_residuals(implied, variables)
    return implied.mean + residuals @ implied.total.T, residuals


def residual_reliability(block: Block, values: Array) -> Array:
    """By variable, the share of its residual variance that a complete case reveals; NaN if it has none."""
    implied = MomentMap(block)(values)
    covariances = _with_residuals(implied, block.observed)
    slopes = np.linalg.solve(submatrix(implied.cov, block.observed), covariances)
    with np.errstate(invalid="ignore"):
        return (slopes * covariances).sum(axis=0) / np.diag(implied.residual)


def _with_residuals(implied: Moments, variables: list[int]) -> Array:
    """The covariances of these variables with every residual."""
    return implied.total[variables] @ implied.residual
