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


def backend_differences(
    table: pd.DataFrame, limit: float, titles: Mapping[str, str], prefixes: Mapping[str, str], verdict: str
) -> Figure:
    """Draw each parameter's differences between the back ends, beside their effective draws a second.

    `table` is `BackendComparison.table`. The differences within ±`limit` are shaded as agreement, and
    `titles` has each fit's name for the legend. `prefixes` starts the z columns of each fit but Stan's.
    """
    positions = np.arange(len(table))
    figure = NotebookFigure(figsize=(9, min(1.8 + 0.19 * len(table), 60)), layout="constrained")
    left, right = figure.subplots(1, 2, sharey=True)
    left.axvspan(-limit, limit, color="0.93")
    colours = {name: f"C{number}" for number, name in enumerate(titles)}
    for name, prefix in prefixes.items():
        left.plot(table[f"{prefix}mean_z"], positions, "o", color=colours[name], markersize=4)
        left.plot(table[f"{prefix}sd_z"], positions, "x", color=colours[name], markersize=4)
    for marker, statistic in (("o", "mean"), ("x", "SD")):
        left.plot([], [], marker, color="0.3", markersize=4, label=statistic)
    left.set(xlabel="JAGS minus Stan, in Monte Carlo errors", ylim=(len(table) - 0.5, -0.5))
    left.set_yticks(positions, table.index, fontsize=8)
    for backend, title in titles.items():
        right.plot(
            table[f"{backend}_ess_per_second"],
            positions,
            "o",
            color=colours[backend],
            markersize=4,
            label=title,
        )
    right.set(xlabel="Effective draws a second", xscale="log")
    for axes in (left, right):
        axes.legend(
            loc="lower center",
            bbox_to_anchor=(0.5, 1),
            ncols=3,
            frameon=False,
            fontsize=8,
            columnspacing=0.6,
            handletextpad=0.1,
        )
    figure.suptitle(verdict, fontsize=10, wrap=True)
    return figure
