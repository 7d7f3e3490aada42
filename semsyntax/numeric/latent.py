"""The exact conditional distribution of a block's variables, given some of the data."""

from collections.abc import Sequence

import numpy as np

from semsyntax.numeric.missing import Missingness
from semsyntax.numeric.moments import Moments, diagonal, submatrix
from semsyntax.plan.parts import Block
from semsyntax.support.arrays import Array


class Conditional:
    """The normal distribution of every variable in each case, given the values that the case has.

    `cases` has shape (cases, observed variables), with NaN where a value is missing. Only the columns
    `conditioned_on` are used; by default, all. Results have shape (draws, variables, cases).
    """

    def __init__(self, block: Block, cases: Array, conditioned_on: Sequence[int] | None = None) -> None:
        columns = list(range(len(block.observed)) if conditioned_on is None else conditioned_on)
        self._block = block
        self._variables = [block.observed[column] for column in columns]
        self._cases = cases[:, columns].T
        self._missingness = Missingness(np.isnan(self._cases))
        self.numbers_per_draw = self._missingness.numbers_per_draw + len(block.names) * len(
            cases
        )  # the numbers that one draw takes

    def moments(self, implied: Moments, targets: list[int]) -> tuple[Array, Array]:
        """Return the conditional means and variances of the variables `targets`."""
        precision = np.linalg.inv(submatrix(implied.cov, self._variables))
        covariances = implied.cov[:, targets][:, :, self._variables]
        slopes = covariances @ precision
        deviations = self._cases - implied.mean[:, self._variables, None]
        completed = self._missingness.complete(deviations, precision)
        variances = diagonal(implied.cov)[:, targets] - np.vecdot(slopes, covariances)
        return (
            implied.mean[:, targets, None] + slopes @ completed.residuals,
            np.maximum(variances[:, :, None] + self._missingness.added_variance(completed, slopes), 0),
        )

    def draw_residuals(self, implied: Moments, rng: np.random.Generator) -> Array:
        """Draw every variable's residual given the data.

        They are simulated without the data, and corrected by their regression on it. That also works where
        zero variances make the conditional covariance matrix singular.
        """
        residuals = simulate_residuals(self._block, implied, self._cases.shape[1], rng)
        total = implied.total[:, self._variables]
        precision = np.linalg.inv(submatrix(implied.cov, self._variables))
        discrepancy = self._cases - implied.mean[:, self._variables, None] - total @ residuals
        slopes = implied.residual @ total.mT @ precision
        return residuals + slopes @ self._missingness.complete(discrepancy, precision).residuals

    def draw(self, implied: Moments, rng: np.random.Generator) -> Array:
        """Draw every variable given the data."""
        return implied.mean[:, :, None] + implied.total @ self.draw_residuals(implied, rng)


def simulate_residuals(block: Block, implied: Moments, count: int, rng: np.random.Generator) -> Array:
    """Draw the residuals of `count` new cases at each draw, shape (draws, variables, count)."""
    varying = [variable for variable, cell in sorted(block.variances.items()) if not cell.row.is_zero]
    root = np.zeros((*implied.mean.shape, len(varying)))
    root[:, varying] = np.linalg.cholesky(submatrix(implied.residual, varying))
    return root @ rng.standard_normal((len(root), len(varying), count))
