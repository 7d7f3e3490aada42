"""Every variable given some of the data, from its exact conditional distribution."""

from collections.abc import Sequence

import numpy as np

from semsyntax.numeric.missing import Columns
from semsyntax.numeric.moments import Moments, diagonal, submatrix
from semsyntax.plan.parts import Block
from semsyntax.support.arrays import Array


class Conditional:
    """Given what `cases` has in the columns `given`; by default, in all.

    Results are draws by variables by cases.
    """

    def __init__(self, block: Block, cases: Array, given: Sequence[int] | None = None) -> None:
        at = list(range(len(block.observed)) if given is None else given)
        self._variables, self._cases = [block.observed[column] for column in at], cases[:, at].T
        self._columns = Columns(np.isnan(self._cases))
        self._block = block
        self.work = self._columns.work + len(block.names) * len(cases)

    def moments(self, implied: Moments, targets: list[int]) -> tuple[Array, Array]:
        """The means and the variances of these variables."""
        precision = np.linalg.inv(submatrix(implied.cov, self._variables))
        covariances = implied.cov[:, targets][:, :, self._variables]
        slopes = covariances @ precision
        completed = self._columns.complete(self._cases - implied.mean[:, self._variables, None], precision)
        variances = diagonal(implied.cov)[:, targets] - np.vecdot(slopes, covariances)
        return (
            implied.mean[:, targets, None] + slopes @ completed.residuals,
            np.maximum(variances[:, :, None] + self._columns.added_variance(completed, slopes), 0),
        )

    def draw_residuals(self, implied: Moments, rng: np.random.Generator) -> Array:
        """Simulates them, and corrects them by their regression on the data.

        That also works where zero variances make the conditional covariance matrix singular.
        """
        residuals = simulate_residuals(self._block, implied, self._cases.shape[1], rng)
        total = implied.total[:, self._variables]
        precision = np.linalg.inv(submatrix(implied.cov, self._variables))
        surprise = self._cases - implied.mean[:, self._variables, None] - total @ residuals
        slopes = implied.residual @ total.mT @ precision
        return residuals + slopes @ self._columns.complete(surprise, precision).residuals

    def draw(self, implied: Moments, rng: np.random.Generator) -> Array:
        return implied.mean[:, :, None] + implied.total @ self.draw_residuals(implied, rng)


def simulate_residuals(block: Block, implied: Moments, count: int, rng: np.random.Generator) -> Array:
    varying = [variable for variable, cell in sorted(block.variances.items()) if not cell.row.is_zero]
    root = np.zeros((*implied.mean.shape, len(varying)))
    root[:, varying] = np.linalg.cholesky(submatrix(implied.residual, varying))
    return root @ rng.standard_normal((len(root), len(varying), count))
