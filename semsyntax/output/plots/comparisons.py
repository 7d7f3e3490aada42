"""Plots that compare several models, or one model on several back ends."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from semsyntax.errors import SemError
from semsyntax.output.plots.figures import NotebookFigure, literal, panel_grid


def model_differences(table: pd.DataFrame) -> Figure:
    """Draw each model's difference from the best, ± 2 SE, from the table that `compare` returns."""
    if not isinstance(table, pd.DataFrame) or not {"difference", "difference_se", "criterion"} <= set(table):
        raise SemError("plot_comparison takes the table that compare() returns.")
    figure, (axes,) = panel_grid(1, (6, 0.7 + 0.35 * len(table)), most_columns=1)
    positions = np.arange(len(table))
    errors = 2 * table.difference_se.fillna(0)
    axes.axvline(0, color="0.7", linewidth=0.8)
    axes.errorbar(table.difference, positions, xerr=errors, fmt="o", color="black", capsize=3)
    axes.set_yticks(positions, list(map(literal, table.index)), size=10)
    measure = f"{table.likelihood.iloc[0]} {table.criterion.iloc[0].upper()}"
    axes.set(xlabel=f"Difference in {measure} from the best, ± 2 SE", ylim=(len(table) - 0.5, -0.5))
    return figure


def backend_differences(table: pd.DataFrame, limit: float, titles: Mapping[str, str], verdict: str) -> Figure:
    """Draw each parameter's differences between the back ends, beside their effective draws a second.

    `table` is `BackendComparison.table`. The differences within ±`limit` are shaded as agreement, and
    `titles` has each back end's name for the legend.
    """
    positions = np.arange(len(table))
    figure = NotebookFigure(figsize=(9, min(1.8 + 0.19 * len(table), 60)), layout="constrained")
    left, right = figure.subplots(1, 2, sharey=True)
    left.axvspan(-limit, limit, color="0.93")
    left.plot(table.mean_z, positions, "o", color="black", markersize=4, label="mean")
    left.plot(table.sd_z, positions, "x", color="0.45", markersize=4, label="SD")
    left.set(xlabel="JAGS minus Stan, in Monte Carlo errors", ylim=(len(table) - 0.5, -0.5))
    left.set_yticks(positions, table.index, fontsize=8)
    for backend, title in titles.items():
        right.plot(table[f"{backend}_ess_per_second"], positions, "o", markersize=4, label=title)
    right.set(xlabel="Effective draws a second", xscale="log")
    for axes in (left, right):
        axes.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2, frameon=False)
    figure.suptitle(verdict, fontsize=10, wrap=True)
    return figure
