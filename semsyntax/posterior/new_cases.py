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
    """The data with every modelled column, and for each outcome, the columns that are hidden from it."""
    frame, roles = read_frame(data, posterior.dataset.missing_codes), posterior.table.roles
    modelled = list(
        dict.fromkeys(name for own in roles for name in own.observed if name not in own.covariates)
    )
    absent = [name for name in modelled if name not in frame.columns.map(str) and ":" not in name]
    names = list(strings("outcomes", outcomes)) or absent or _final_outcomes(posterior)
    for name in names:
        if name not in modelled:
            raise SemError(f"'{name}' is not an observed outcome or indicator.{suggestion(name, modelled)}")
    hidden = dict.fromkeys(names, names) if names else {name: [name] for name in modelled}
    return frame.assign(**dict.fromkeys(absent, np.nan)), hidden


def _final_outcomes(posterior: Posterior) -> list[str]:
    """The observed variables that are predicted and predict nothing, or that measure such a factor."""
    rows = posterior.table.rows
    ends = {row.lhs for row in rows if row.op == "~"} - {row.rhs for row in rows if row.op == "~"}
    while more := {row.rhs for row in rows if row.op == "=~" and row.lhs in ends} - ends:
        ends |= more
    return list(dict.fromkeys(name for own in posterior.table.roles for name in own.observed if name in ends))


def group_numbers(posterior: Posterior, frame: pd.DataFrame) -> Indices:
    grouping = posterior.dataset.grouping
    if len(grouping.labels) > 1 and grouping.column is None:
        grouping = replace(grouping, column="group")
    numbers = grouping.numbers(frame)
    if grouping.column and len(unknown := frame[grouping.column][numbers < 0].dropna().unique()):
        raise SemError(
            f"The model was not fitted to the group {listing([repr(label) for label in unknown])}."
        )
    return numbers
