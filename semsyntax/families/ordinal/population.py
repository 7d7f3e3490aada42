"""New ordinal answers from a model that has no data, at given values."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from semsyntax.errors import SemError, listing
from semsyntax.families.normal.population import LinearPopulation
from semsyntax.plan.coordinates import cell_value
from semsyntax.plan.parts import Block, Plan
from semsyntax.support.arrays import Array


class OrdinalPopulation(LinearPopulation):
    """Cuts each item's normal response at its thresholds."""

    def typed_columns(self, plan: Plan, columns: Mapping[str, Array]) -> dict[str, Any]:
        typed: dict[str, Any] = dict(columns)
        for block in plan.blocks:
            for item, cuts in block.thresholds.items():
                codes = np.nan_to_num(columns[block.names[item]], nan=-1).astype(int)
                typed[block.names[item]] = pd.Categorical.from_codes(
                    codes, range(1, len(cuts) + 2), ordered=True
                )
        return typed

    def _as_recorded(self, block: Block, drawn: dict[str, Array], truth: Array) -> dict[str, Array]:
        items = {block.names[item]: item for item in block.thresholds}
        return drawn | {name: _categories(block, item, drawn[name], truth) for name, item in items.items()}


def _categories(block: Block, item: int, responses: Array, values: Array) -> Array:
    """Return the category of each response, counted from 0."""
    cuts = [float(cell_value(cell, values)) for cell in block.thresholds[item]]
    if (np.diff(cuts) <= 0).any():
        raise SemError(f"The thresholds of '{block.names[item]}' must increase; they are {listing(cuts)}.")
    return np.searchsorted(cuts, responses).astype(float)
