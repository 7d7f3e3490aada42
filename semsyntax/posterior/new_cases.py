"""Reads the rows that are to be scored or predicted: their groups, and which columns are unknown."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from semsyntax.data.frames import Data, read_frame
from semsyntax.errors import SemError, listing, suggestion
from semsyntax.frontend.table.options import strings
from semsyntax.posterior.estimates import Posterior
from semsyntax.support.arrays import Indices


def prediction_task(
    posterior: Posterior, data: Data, outcomes: str | Sequence[str] | None
) -> tuple[pd.DataFrame, dict[str, list[str]]]:
    """Return the data with every modelled column, and for each outcome the columns that are hidden from it.

    The outcomes are the named ones, or else the columns that the data lack, or else the model's final
    outcomes. If there are none of those either, each variable is predicted from all the others.
    """
    frame = read_frame(data, posterior.dataset.missing_codes)
    in_any_block: list[str] = []
    for roles in posterior.table.roles:
        in_any_block += [name for name in roles.observed if name not in roles.covariates]
    modelled = list(dict.fromkeys(in_any_block))
    absent = [name for name in modelled if name not in frame.columns.map(str) and ":" not in name]
    names = list(strings("outcomes", outcomes)) or absent or _final_outcomes(posterior)
    for name in names:
        if name not in modelled:
            raise SemError(f"'{name}' is not an observed outcome or indicator.{suggestion(name, modelled)}")
    hidden = dict.fromkeys(names, names) if names else {name: [name] for name in modelled}
    return frame.assign(**dict.fromkeys(absent, np.nan)), hidden


def _final_outcomes(posterior: Posterior) -> list[str]:
    """List the observed variables that are predicted and predict nothing, or that measure such a factor."""
    rows = posterior.table.rows
    final = {row.lhs for row in rows if row.op == "~"} - {row.rhs for row in rows if row.op == "~"}
    while indicators := {row.rhs for row in rows if row.op == "=~" and row.lhs in final} - final:
        final |= indicators
    observed = dict.fromkeys(name for roles in posterior.table.roles for name in roles.observed)
    return [name for name in observed if name in final]


def group_numbers(posterior: Posterior, frame: pd.DataFrame) -> Indices:
    """Return each new row's zero-based group, or -1 if its label is missing. An unknown label is an error."""
    grouping = posterior.dataset.grouping
    if len(grouping.labels) > 1 and grouping.column is None:  # the groups were given as moments
        grouping = replace(grouping, column="group")
    numbers = grouping.group_of_row(frame)
    if grouping.column:
        unknown = [repr(label) for label in frame[grouping.column][numbers < 0].dropna().unique()]
        if unknown:
            raise SemError(f"The model was not fitted to the group {listing(unknown)}.")
    return numbers
