"""The overparameterized form on pseudo-cases, whose cost does not grow with the number of complete cases.

The equations are linear, and the cases independent and normal. So any rotation of the n complete cases,
with their column of ones and their latent values, leaves the density as it is. The QR decomposition is one
that leaves nothing below a triangle: a row for the ones and for each observed variable, and then one for
each latent node. In those last rows the data are zero.

The rows of zeros that are dropped still count by the normalizing constants of their densities. And the
rotation has the Jacobian of Bartlett's decomposition: the latent value on the diagonal in row j, to the
power n - j. Incomplete cases follow as rows of their own.
"""

from collections.abc import Iterator

import numpy as np

from semsyntax.backends.jags.block import CaseLoop, ProgramContext
from semsyntax.backends.symbols import Line, grouped, number
from semsyntax.plan.coordinates import Point
from semsyntax.plan.parts import Block
from semsyntax.support.arrays import Array, Mask

_TINY = 1e-100  # observed under dgamma(a, b), it multiplies the density by b^a, and keeps b conjugate


def is_worth_pooling(block: Block) -> bool:
    """Say whether a block has so many complete cases that pseudo-cases would be far fewer."""
    return block.data.complete_count > 2 * (1 + len(block.names))


class PooledLoop(CaseLoop):
    """A loop over the pseudo-cases of the complete cases, and then over the incomplete cases."""

    unit = "rows"

    def __init__(self, writing: ProgramContext, block: Block) -> None:
        super().__init__(writing, block)
        self._one = self._symbols.fresh("one", self._suffix)
        solved = set(self._equations.solved_for.values())
        self._latent_nodes = [
            *self._standardized.values(),
            *(self.names[variable] for variable in block.latent if variable not in solved),
        ]
        self._complete = block.data.complete_pattern.members
        self._first_latent_row = 1 + len(block.observed)
        self._pooled_count = self._first_latent_row + len(self._latent_nodes)
        self._tiny_nodes: list[str] = []

    def data(self) -> dict[str, Array | float]:
        rows = self._rows(np.zeros((self.block.data.size, len(self._latent_nodes))))
        observed = [self._one, *(self.names[variable] for variable in self.block.observed)]
        below_diagonal = np.where(self._is_below_diagonal(len(rows)), 0.0, np.nan)
        return {
            **super().data(),
            self._count: len(rows),
            **dict(zip(observed, rows.T, strict=False)),
            **dict(zip(self._latent_nodes, below_diagonal.T, strict=True)),
            **dict.fromkeys(self._tiny_nodes, _TINY),
        }

    def inits(self, point: Point, cases: Array, residuals: Array) -> dict[str, Array | float]:
        inits = super().inits(point, cases, residuals)
        by_case = np.reshape([inits[name] for name in self._latent_nodes], (-1, len(cases))).T
        latent = self._rows(by_case)[:, self._first_latent_row :]
        latent[self._is_below_diagonal(len(latent))] = np.nan
        inits |= zip(self._latent_nodes, latent.T, strict=True)
        for variable in self._incomplete:
            of_incomplete_cases = np.delete(inits[self.names[variable]], self._complete)
            inits[self.names[variable]] = np.append(np.full(self._pooled_count, np.nan), of_incomplete_cases)
        return inits

    def _rows(self, latent: Array) -> Array:
        """Return the loop's rows of the ones, the observed variables and these values of the latent nodes.

        `latent` has shape (cases, latent nodes). The other columns of the result do not depend on it.
        """
        cases = np.column_stack([np.ones(len(latent)), self.block.data.cases, latent])
        triangle = np.linalg.qr(cases[self._complete], mode="r")
        triangle *= np.where(np.diag(triangle) < 0, -1, 1)[:, None]
        return np.vstack([triangle, np.delete(cases, self._complete, axis=0)])

    def _is_below_diagonal(self, row_count: int) -> Mask:
        """Mark the latent values that the rotation has made zero, shape (rows, latent nodes)."""
        row = np.arange(row_count)[:, None]
        return (row > self._first_latent_row + np.arange(len(self._latent_nodes))) & (
            row < self._pooled_count
        )

    def _in_row(self, constant: str) -> str:
        return constant if constant == "0" else f"{grouped(constant)} * {self._one}[i]"

    @property
    def _case_count(self) -> str:
        return str(self.block.data.size)

    def _means_passed_as_data(self) -> list[int]:
        return self._at_sample_means

    def _index_names(self) -> list[str]:
        return [self._one]

    def _sections(self, jacobian: str) -> dict[str, list[Line]]:
        return {"What the rows that are left out contribute": list(self._left_out(jacobian))}

    def _left_out(self, jacobian: str) -> Iterator[Line]:
        """Yield the normalizing constants of the rows of zeros, and the Jacobian of the rotation."""
        complete_count = len(self._complete)
        dropped = complete_count - self._pooled_count
        for variable in self._equations.into:
            if variable not in self._equations.solved_for:
                yield self._power(self._precision(variable), dropped / 2)
        if jacobian:
            yield self._power(jacobian, dropped)
        for row, name in enumerate(self._latent_nodes, self._first_latent_row + 1):
            yield self._power(f"{name}[{row}]^2", (complete_count - row) / 2)

    def _power(self, base: str, exponent: float) -> Line:
        """Return a statement that multiplies the density by a positive quantity to a power."""
        self._tiny_nodes.append(self._symbols.fresh("tiny"))
        return f"{self._tiny_nodes[-1]} ~ dgamma({number(exponent)}, {base})", ""
