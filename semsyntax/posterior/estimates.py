"""A plan's draws, and the tables that summarize them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from semsyntax.arrays import Array
from semsyntax.diagnostics import Diagnostics, diagnose
from semsyntax.errors import SemError
from semsyntax.plan.parts import Plan
from semsyntax.posterior.standardize import cell_draws, defined_draws, implied_sd
from semsyntax.syntax.tree import Definition

_FIGURES = ["mean", "sd", "lower", "upper", "rhat", "ess_bulk", "ess_tail"]


@dataclass(frozen=True, eq=False)
class Posterior:
    plan: Plan
    definitions: tuple[Definition, ...]
    values: Array  # chains by draws by parameters
    diagnostics: Diagnostics

    def estimates(self, standardized: bool, prob: float) -> pd.DataFrame:
        if not (isinstance(prob, float) and 0 < prob < 1):
            raise SemError(f"prob must be between 0 and 1, not {prob!r}.")
        if standardized not in (True, False):
            raise SemError(f"standardized must be True or False, not {standardized!r}.")
        cells, quantities = self.plan.block.cells, self.quantities(standardized)
        figures = np.full((len(quantities), len(_FIGURES)), np.nan)
        moving = []
        for index, draws in enumerate(quantities):
            # Standardizing a fixed value can leave only rounding error as its spread.
            if draws.ndim and not (standardized and np.ptp(draws) <= 1e-12 * np.abs(draws).max()):
                moving.append(index)
            else:
                value = draws.flat[0]
                figures[index, :4] = value, 0.0, value, value
        if moving:
            stacked = np.stack([quantities[index] for index in moving], axis=-1)
            flat = np.sort(stacked.reshape(-1, len(moving)).T)
            with np.errstate(invalid="ignore"):
                interval = np.quantile(flat, [(1 - prob) / 2, (1 + prob) / 2], axis=1)
                figures[moving, :4] = np.transpose([flat.mean(axis=1), flat.std(axis=1, ddof=1), *interval])
            # The free parameters were diagnosed when they were sampled.
            known = (
                {}
                if standardized
                else {i: c.parameter for i, c in enumerate(cells) if c.parameter is not None}
            )
            fresh = [position for position, index in enumerate(moving) if index not in known]
            figures[list(known), 4:] = _convergence(self.diagnostics)[list(known.values())]
            figures[[moving[position] for position in fresh], 4:] = _convergence(
                diagnose(stacked[..., fresh])
            )

        rows = [cell.row for cell in cells]
        terms = [(row.lhs, row.op, row.rhs, row.block, row.label, row.free) for row in rows]
        terms += [
            (definition.name, ":=", definition.text, 0, definition.name, False)
            for definition in self.definitions
        ]
        priors = [
            "" if cell.parameter is None else str(self.plan.parameters[cell.parameter].prior)
            for cell in cells
        ]
        frame = pd.DataFrame(terms, columns=["lhs", "op", "rhs", "block", "label", "free"])
        frame = frame.join(pd.DataFrame(figures, columns=_FIGURES))
        return frame.assign(prior=priors + [""] * len(self.definitions))

    def quantities(self, standardized: bool) -> list[Array]:
        """For each table row and then each `:=`: its draws, or a single number if it is constant."""
        block, sd = self.plan.block, self._sd if standardized else None
        rows = [cell_draws(block, cell, self.values, sd) for cell in block.cells]
        return rows + defined_draws(block, self.definitions, self.values, sd)

    def r_squared(self) -> pd.Series:
        """The posterior mean of 1 - residual variance / total variance, for each variable with predictors."""
        block = self.plan.block
        explained = {path.target for path in block.paths}
        shares = {
            cell.row.lhs: 1 - float(cell_draws(block, cell, self.values, self._sd).mean())
            for variable, cell in block.variances.items()
            if variable in explained
        }
        return pd.Series(shares, name="r_squared", dtype=float)

    @cached_property
    def _sd(self) -> Array:
        return implied_sd(self.plan.block, self.values)


def _convergence(diagnostics: Diagnostics) -> Array:
    return np.transpose([diagnostics.rhat, diagnostics.ess_bulk, diagnostics.ess_tail])
