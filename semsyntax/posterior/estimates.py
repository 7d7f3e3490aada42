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

_FIGURES = ["mean", "sd", "lower", "upper", "median", "rhat", "ess_bulk", "ess_tail"]


@dataclass(frozen=True, eq=False)
class Posterior:
    plan: Plan
    table: ParameterTable
    dataset: Dataset
    stated: Array  # chains by draws by parameters
    diagnostics: Diagnostics

    @cached_property
    def values(self) -> Array:
        """Chains by draws by values, on lavaan's scale."""
        return Coordinates(self.plan).values(self.stated)

    @property
    def flat(self) -> Array:
        """Draws by values, one chain after another."""
        return self.values.reshape(-1, self.plan.size)

    def choose(self, count: int, rng: np.random.Generator) -> Array:
        if count > len(self.flat):
            raise SemError(f"The fit has only {len(self.flat):,} draws, so it cannot give {count:,}.")
        return self.flat[rng.choice(len(self.flat), count, replace=False)]

    @cached_property
    def cells(self) -> list[Cell]:
        """One for each table row."""
        return [cell for block in self.plan.blocks for cell in block.reported]

    def estimates(
        self, standardized: bool, prob: float, units: Mapping[str, Array] | None = None
    ) -> pd.DataFrame:
        """Summarize each table row and `:=`. `units` has draws of the units in which to measure some variables."""
        is_rescaled = standardized or units is not None
        cells, quantities = self.cells, self.quantities(standardized, units)
        figures = np.full((len(quantities), len(_FIGURES)), np.nan)
        moving = []
        for index, draws in enumerate(quantities):
            # Standardizing a fixed value can leave only rounding error as its spread.
            if draws.ndim and not (is_rescaled and np.ptp(draws) <= 1e-12 * np.abs(draws).max()):
                moving.append(index)
            else:
                value = draws.flat[0]
                figures[index, :5] = value, 0.0, value, value, value
        if moving:
            stacked = np.stack([quantities[index] for index in moving], axis=-1)
            figures[moving, :5] = _summaries(stacked.reshape(-1, len(moving)), prob)
            # The free parameters were diagnosed when they were sampled.
            count = 0 if is_rescaled else len(self.plan.parameters)
            known = {i: c.slot for i, c in enumerate(cells) if c.slot is not None and c.slot < count}
            fresh = [position for position, index in enumerate(moving) if index not in known]
            figures[list(known), 5:] = _convergence(self.diagnostics)[list(known.values())]
            figures[[moving[position] for position in fresh], 5:] = _convergence(
                diagnose(stacked[..., fresh])
            )

        definitions = self.table.definitions
        terms = [(row.lhs, row.op, row.rhs, row.block, row.label, row.free) for row in (c.row for c in cells)]
        terms += [
            (definition.name, ":=", definition.text, 0, definition.name, False) for definition in definitions
        ]
        priors = [found.prior_text if (found := self.plan.parameter(cell)) else "" for cell in cells]
        frame = pd.DataFrame(terms, columns=["lhs", "op", "rhs", "block", "label", "free"])
        frame = frame.join(pd.DataFrame(figures, columns=_FIGURES).drop(columns="median"))
        return frame.assign(
            prior=priors + [""] * len(definitions), median=figures[:, _FIGURES.index("median")]
        )

    def quantities(self, standardized: bool, units: Mapping[str, Array] | None = None) -> list[Array]:
        """For each table row and then each `:=`: its draws, or a single number if it is constant."""
        if standardized not in (True, False):
            raise SemError(f"standardized must be True or False, not {standardized!r}.")
        rows = self._standardized if standardized else self._raw()
        if units and not standardized:
            rows = [rescaled(cell.row, draws, units) for cell, draws in zip(self.cells, rows, strict=True)]
        known = self.named(rows)
        return rows + [known[definition.name] for definition in self.table.definitions]

    def named(self, rows: list[Array]) -> dict[str, Array]:
        """The draws of each label and each `:=`. A shared label means the first row that has it."""
        labelled = {label: rows[index] for label, index in self.table.labelled.items()}
        return with_definitions(self.table.definitions, labelled)

    def r_squared(self) -> pd.Series:
        """The posterior mean of 1 - residual variance / total variance, for each variable with predictors."""
        rows = [cell.row for cell in self.cells]
        explained = {(row.block, row.target) for row in rows if row.op in {"=~", "~"} and not row.is_zero}
        shares = {
            (self.plan.blocks[row.block - 1].label, row.level, row.lhs): 1 - float(draws.mean())
            for row, draws in zip(rows, self._standardized, strict=True)
            if row.kind == "variance" and (row.block, row.lhs) in explained
        }
        index = pd.MultiIndex.from_tuples(list(shares), names=["group", "level", None])
        series = pd.Series(list(shares.values()), index, name="r_squared", dtype=float)
        return series.droplevel(
            ["group"] * (self.plan.blocks[-1].group == 1) + ["level"] * (not self.table.has_levels)
        )

    @cached_property
    def sd(self) -> list[Array]:
        """By block, each variable's total SD in each draw; negative where a weak marker turns it around."""
        found = [self.plan.family.implied_sd(block, self.values) for block in self.plan.blocks]
        for (number, name), direction in self.marker_directions.items():
            found[number - 1][..., self.plan.blocks[number - 1].names.index(name)] *= direction
        return found

    @cached_property
    def marker_directions(self) -> dict[tuple[int, str], Array]:
        return marker_directions(self.plan, self.values)

    def _raw(self) -> list[Array]:
        """On lavaan's theta scale, where a scaling factor is one over the SD of its response."""
        return [
            1 / self.sd[c.row.block - 1][..., c.target] if c.row.op == "~*~" else cell_value(c, self.values)
            for c in self.cells
        ]

    @cached_property
    def _standardized(self) -> list[Array]:
        return [
            standardized_draws(block, cell, self.values, sd)
            for block, sd in zip(self.plan.blocks, self.sd, strict=True)
            for cell in block.reported
        ]


def interval(draws: Array, prob: float) -> Array:
    """The quantiles with `prob` between them, along the first axis."""
    return _interval_and_median(draws, prob)[:2]


def _interval_and_median(draws: Array, prob: float) -> Array:
    if not (isinstance(prob, float) and 0 < prob < 1):
        raise SemError(f"prob must be between 0 and 1, not {prob!r}.")
    levels = [(1 - prob) / 2, (1 + prob) / 2, 0.5]
    return np.quantile(np.sort(draws.T), levels, axis=-1)  # sorting first is faster


def summary_columns(draws: Mapping[Any, Array], prob: float) -> pd.DataFrame:
    """A row for each key."""
    figures = _summaries(np.column_stack(list(draws.values())), prob)
    return pd.DataFrame(figures[:, :4], pd.Index(list(draws)), _FIGURES[:4])


def _summaries(draws: Array, prob: float) -> Array:
    with np.errstate(invalid="ignore"):
        return np.transpose(
            [draws.mean(axis=0), draws.std(axis=0, ddof=1), *_interval_and_median(draws, prob)]
        )


def _convergence(diagnostics: Diagnostics) -> Array:
    return np.transpose([diagnostics.rhat, diagnostics.ess_bulk, diagnostics.ess_tail])
