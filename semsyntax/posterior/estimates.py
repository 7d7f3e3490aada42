"""A plan's draws, and the tables that summarize them."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from semsyntax.data.dataset import Dataset
from semsyntax.errors import SemError
from semsyntax.frontend.table.rows import ParameterTable
from semsyntax.plan.coordinates import Coordinates, cell_value
from semsyntax.plan.directions import marker_directions
from semsyntax.plan.parts import Cell, Plan
from semsyntax.posterior.standardize import rescaled, standardized_draws, with_definitions
from semsyntax.support.arrays import Array
from semsyntax.support.diagnostics import Diagnostics, diagnose

_SUMMARIES = ["mean", "sd", "lower", "upper", "median"]
_DIAGNOSTICS = ["rhat", "ess_bulk", "ess_tail"]


@dataclass(frozen=True, eq=False)
class Posterior:
    """The draws of a fit, with the model and the data that they belong to."""

    plan: Plan
    table: ParameterTable
    dataset: Dataset
    stated: Array  # the draws of the stated quantities, shape (chains, draws, parameters)
    diagnostics: Diagnostics

    @cached_property
    def values(self) -> Array:
        """The draws of the values, on lavaan's scale, shape (chains, draws, plan.size)."""
        return Coordinates(self.plan).values(self.stated)

    @property
    def flat(self) -> Array:
        """The draws of the values with one chain after another, shape (chains * draws, plan.size)."""
        return self.values.reshape(-1, self.plan.size)

    def random_draws(self, count: int, rng: np.random.Generator) -> Array:
        """Return a random sample of the rows of `flat`, without replacement, shape (count, plan.size)."""
        if count > len(self.flat):
            raise SemError(f"The fit has only {len(self.flat):,} draws, so it cannot give {count:,}.")
        return self.flat[rng.choice(len(self.flat), count, replace=False)]

    @cached_property
    def cells(self) -> list[Cell]:
        """The cell of each row of the parameter table."""
        return [cell for block in self.plan.blocks for cell in block.reported]

    def estimates(
        self, standardized: bool, prob: float, units: Mapping[str, Array] | None = None
    ) -> pd.DataFrame:
        """Summarize each table row and each `:=`.

        `units` has draws of the units in which to measure some variables.
        """
        is_rescaled = standardized or units is not None
        figures = self._figures(self.quantities(standardized, units), is_rescaled, prob)
        parameters = map(self.plan.parameter, self.cells)
        priors = [parameter.prior_text if parameter else "" for parameter in parameters]
        priors += [""] * len(self.table.definitions)
        frame = self._terms().join(figures.drop(columns="median"))
        return frame.assign(prior=priors, median=figures["median"])

    def quantities(self, standardized: bool, units: Mapping[str, Array] | None = None) -> list[Array]:
        """Return the draws of each table row and then of each `:=`.

        Each has shape (chains, draws), or is a single number if it is constant.
        """
        if standardized not in (True, False):
            raise SemError(f"standardized must be True or False, not {standardized!r}.")
        rows = self._standardized if standardized else self._raw()
        if units and not standardized:
            rows = [rescaled(cell.row, draws, units) for cell, draws in zip(self.cells, rows, strict=True)]
        draws_by_name = self.named(rows)
        return rows + [draws_by_name[definition.name] for definition in self.table.definitions]

    def named(self, rows: list[Array]) -> dict[str, Array]:
        """Return the draws of each label and each `:=`, given those of the table's rows.

        A shared label means the first row that has it.
        """
        labelled = {label: rows[index] for label, index in self.table.labelled.items()}
        return with_definitions(self.table.definitions, labelled)

    def r_squared(self) -> pd.Series:
        """Return the posterior mean of 1 - residual / total variance, for each variable with predictors."""
        rows = [cell.row for cell in self.cells]
        explained = {(row.block, row.target) for row in rows if row.op in {"=~", "~"} and not row.is_zero}
        shares = {
            (self.plan.blocks[row.block - 1].label, row.level, row.lhs): 1 - float(draws.mean())
            for row, draws in zip(rows, self._standardized, strict=True)
            if row.kind == "variance" and (row.block, row.lhs) in explained
        }
        index = pd.MultiIndex.from_tuples(list(shares), names=["group", "level", None])
        series = pd.Series(list(shares.values()), index, name="r_squared", dtype=float)
        unneeded = []
        if self.plan.blocks[-1].group == 1:
            unneeded.append("group")
        if not self.table.has_levels:
            unneeded.append("level")
        return series.droplevel(unneeded)

    @cached_property
    def sd(self) -> list[Array]:
        """The total SDs of each block's variables, shape (chains, draws, variables).

        A factor's is negative in the draws in which a weak marker turns it around.
        """
        by_block = [self.plan.family.implied_sd(block, self.values) for block in self.plan.blocks]
        for (number, name), direction in self.marker_directions.items():
            by_block[number - 1][..., self.plan.blocks[number - 1].names.index(name)] *= direction
        return by_block

    @cached_property
    def sd_given_covariates(self) -> list[Array]:
        """The SDs of each block's variables given its covariates, shape (chains, draws, variables)."""
        family = self.plan.family
        return [family.implied_sd(block, self.values, given_covariates=True) for block in self.plan.blocks]

    @cached_property
    def marker_directions(self) -> dict[tuple[int, str], Array]:
        """The direction, 1 or -1 in each draw, of each factor that a marker scales, by block and name."""
        return marker_directions(self.plan, self.values)

    def _terms(self) -> pd.DataFrame:
        """Return the columns that identify each table row and each `:=`."""
        rows = [cell.row for cell in self.cells]
        terms = [(row.lhs, row.op, row.rhs, row.block, row.label, row.free) for row in rows]
        for definition in self.table.definitions:
            terms.append((definition.name, ":=", definition.text, 0, definition.name, False))
        return pd.DataFrame(terms, columns=["lhs", "op", "rhs", "block", "label", "free"])

    def _figures(self, quantities: list[Array], is_rescaled: bool, prob: float) -> pd.DataFrame:
        """Return a row of summaries and diagnostics for each quantity. A constant has no diagnostics."""
        summaries = np.full((len(quantities), len(_SUMMARIES)), np.nan)
        diagnostics = np.full((len(quantities), len(_DIAGNOSTICS)), np.nan)
        varying = []
        for index, draws in enumerate(quantities):
            # Standardizing a fixed value can leave only rounding error as its spread.
            if draws.ndim and not (is_rescaled and np.ptp(draws) <= 1e-12 * np.abs(draws).max()):
                varying.append(index)
            else:
                value = draws.flat[0]
                summaries[index] = value, 0.0, value, value, value
        if varying:
            stacked = np.stack([quantities[index] for index in varying], axis=-1)
            summaries[varying] = _summaries(stacked.reshape(-1, len(varying)), prob)
            # The free parameters were diagnosed when they were sampled.
            diagnosed = {} if is_rescaled else self._parameter_of_row()
            diagnostics[list(diagnosed)] = _convergence(self.diagnostics)[list(diagnosed.values())]
            remaining = [position for position, index in enumerate(varying) if index not in diagnosed]
            remaining_rows = [varying[position] for position in remaining]
            diagnostics[remaining_rows] = _convergence(diagnose(stacked[..., remaining]))
        return pd.DataFrame(np.hstack([summaries, diagnostics]), columns=_SUMMARIES + _DIAGNOSTICS)

    def _parameter_of_row(self) -> dict[int, int]:
        """Map the position of each table row that is a parameter to that parameter's index."""
        return {
            index: cell.slot
            for index, cell in enumerate(self.cells)
            if cell.slot is not None and cell.slot < len(self.plan.parameters)
        }

    def _raw(self) -> list[Array]:
        """Return each table row's unstandardized draws.

        They are on lavaan's theta scale, where a scaling factor is one over the SD of its response given
        the covariates.
        """
        return [
            1 / self.sd_given_covariates[cell.row.block - 1][..., cell.target]
            if cell.row.op == "~*~"
            else cell_value(cell, self.values)
            for cell in self.cells
        ]

    @cached_property
    def _standardized(self) -> list[Array]:
        """The standardized draws of each table row."""
        return [
            standardized_draws(block, cell, self.values, sd)
            for block, sd in zip(self.plan.blocks, self.sd, strict=True)
            for cell in block.reported
        ]


def interval(draws: Array, prob: float) -> Array:
    """Return the equal-tailed interval of probability `prob`, shape (2, n), of draws of shape (draws, n)."""
    return _interval_and_median(draws, prob)[:2]


def _interval_and_median(draws: Array, prob: float) -> Array:
    if not (isinstance(prob, float) and 0 < prob < 1):
        raise SemError(f"prob must be between 0 and 1, not {prob!r}.")
    probabilities = [(1 - prob) / 2, (1 + prob) / 2, 0.5]
    return np.quantile(np.sort(draws.T), probabilities, axis=-1)  # sorting first is faster


def summary_columns(draws: Mapping[Any, Array], prob: float) -> pd.DataFrame:
    """Return the mean, SD and interval of each key's draws, which have shape (draws,), in a row for each."""
    figures = _summaries(np.column_stack(list(draws.values())), prob)
    return pd.DataFrame(figures[:, :4], pd.Index(list(draws)), _SUMMARIES[:4])


def _summaries(draws: Array, prob: float) -> Array:
    """Return the `_SUMMARIES` of draws of shape (draws, quantities), in a row for each quantity."""
    with np.errstate(invalid="ignore"):
        return np.transpose(
            [draws.mean(axis=0), draws.std(axis=0, ddof=1), *_interval_and_median(draws, prob)]
        )


def _convergence(diagnostics: Diagnostics) -> Array:
    """Return the `_DIAGNOSTICS`, in a row for each quantity."""
    return np.transpose([diagnostics.rhat, diagnostics.ess_bulk, diagnostics.ess_tail])
