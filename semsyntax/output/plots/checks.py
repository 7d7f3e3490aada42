"""Plots that check one fit: residuals, predictive distributions, and priors beside posteriors."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from semsyntax.data.dataset import label_of
from semsyntax.errors import SemError, suggestion
from semsyntax.frontend.algebra.formula import evaluate
from semsyntax.frontend.priors.distributions import DISTRIBUTIONS
from semsyntax.frontend.priors.prior import UNBOUNDED, Prior
from semsyntax.numeric.prior_draws import draw_prior
from semsyntax.numeric.prior_mass import Marginal
from semsyntax.output.plots.figures import literal, panel_grid
from semsyntax.output.report.priors import quantity_of
from semsyntax.plan.parts import Parameter, Plan
from semsyntax.posterior.estimates import Posterior
from semsyntax.posterior.results import Results
from semsyntax.support.arrays import Array

_BLUE = "#2166ac"
_REPLICATES = 40  # simulated data sets in a predictive plot
_PRIOR_DRAWS = 20_000  # for a prior whose margin has no closed form
_MOST_LABELLED_VARIABLES = 32  # a larger map of residuals has no room for numbers


def residual_maps(table: pd.DataFrame, plan: Plan) -> Figure:
    """Draw a heat map of each block's residual correlations, from the table of `Fit.residuals`."""
    most_variables = max(len(block.observed) for block in plan.blocks)
    side = 1.6 + min(0.42 * most_variables, 13)
    colour_limit = max(table["mean"].abs().max(), 0.1)
    has_numbers = most_variables <= _MOST_LABELLED_VARIABLES
    figure, panels = panel_grid(len(plan.blocks), (side + 0.5, side), most_columns=2)
    for number, (axes, block) in enumerate(zip(panels, plan.blocks, strict=True), 1):
        names = list(block.structure.observed)
        image = _draw_residuals(axes, table[table.block == number], names, colour_limit, has_numbers)
        title = [block.label] if block.label else []
        if len(plan.blocks_by_group[0]) > 1:
            title.append(f"level {block.structure.level}")
        axes.set_title(literal(", ".join(title)))
    figure.colorbar(image, ax=panels, shrink=0.7, label="Observed minus implied correlation")
    figure.supxlabel("* The 95% interval leaves out zero", size=8)
    return figure


def _draw_residuals(
    axes: Any, residuals: pd.DataFrame, names: list[str], colour_limit: float, has_numbers: bool
) -> Any:
    """Draw one block's residuals as a lower triangle without its diagonal, and return the image."""
    size = max(len(names) - 1, 1)
    triangle = np.full((size, size), np.nan)
    for row in residuals.itertuples():
        x = names.index(row.lhs)
        y = names.index(row.rhs) - 1
        triangle[y, x] = row.mean
        if has_numbers:
            colour = "white" if abs(row.mean) > 0.65 * colour_limit else "black"
            text = f"{row.mean:.2f}".replace("0.", ".").replace("-", "−")
            if row.lower > 0 or row.upper < 0:
                text += "*"
            axes.text(x, y, text, ha="center", va="center", size=7.5, color=colour)
    image = axes.imshow(triangle, cmap="RdBu_r", vmin=-colour_limit, vmax=colour_limit)
    axes.set_xticks(range(len(names) - 1), names[:-1], rotation=90)
    axes.set_yticks(range(len(names) - 1), names[1:])
    return image


def predictive_distributions(results: Results, variables: Sequence[str], rng: np.random.Generator) -> Figure:
    """Draw the distribution of these outcomes, or of all, in the data and in simulated data sets."""
    posterior = results.posterior
    posterior.dataset.require_cases("Predictive plots")
    simulator = results.simulator()
    names = _names_to_plot(variables, _outcomes(posterior.plan))
    figure, panels = _small_panels(len(names))
    data = simulator.observed()
    draws = posterior.random_draws(min(_REPLICATES, len(posterior.flat)), rng)
    replicates = [simulator.replicate(values, rng)[names] for values in draws]
    for axes, name in zip(panels, names, strict=True):
        columns = [frame[name].dropna() for frame in (*replicates, data)]
        if categories := posterior.dataset.categories.get(name):
            x = np.arange(len(categories), dtype=float)
            heights = [[(column == category).mean() for category in categories] for column in columns]
            axes.set_xticks(x, [literal(label_of(category)) for category in categories])
        else:
            x, heights = _histograms(columns)
        simulated = axes.plot(x, np.transpose(heights[:-1]), color=_BLUE, alpha=0.18, linewidth=0.8)
        observed = axes.plot(x, heights[-1], "o-", color="black", linewidth=1.4, markersize=2.5)
        axes.set_title(name, size=9)
        axes.set(yticks=[], ylim=(0, None))
    _add_legend(figure, {"Data": observed[0], "Replicates": simulated[0]})
    return figure


def _outcomes(plan: Plan) -> list[str]:
    """List the observed variables that some block models and does not condition on."""
    names: list[str] = []
    for block in plan.blocks:
        names += [name for index, name in enumerate(block.structure.observed) if index not in block.exogenous]
    return list(dict.fromkeys(names))


def _histograms(columns: Sequence[pd.Series]) -> tuple[Array, list[list[Any]]]:
    """Return the midpoints of bins that all the columns share, and each column's counts in them."""
    low, high = np.quantile(np.concatenate(columns), [0.001, 0.999])
    edges = np.linspace(low, high, int(np.clip(len(columns[0]) ** 0.45, 8, 40)))
    midpoints = (edges[1:] + edges[:-1]) / 2
    return midpoints, [np.histogram(column, edges)[0].tolist() for column in columns]


def priors_and_posteriors(posterior: Posterior, terms: Sequence[str]) -> Figure:
    """Draw the prior's density over a histogram of the draws, for these terms or labels, or for all."""
    plan = posterior.plan
    shown = _parameters_to_plot(plan, terms)
    restricted = _restricted_parameters(plan)
    figure, panels = _small_panels(len(shown))
    leaves = plan.prior_leaves(posterior.stated, posterior.values)
    jointly_drawn = [k for k in shown if plan.parameters[k].prior.distribution == "spherical"]
    prior_draws: Array = np.empty(0)
    if jointly_drawn:
        prior_draws = draw_prior(plan.with_plain_coordinates(), _PRIOR_DRAWS, np.random.default_rng(0))
    for axes, k in zip(panels, shown, strict=True):
        parameter = plan.parameters[k]
        draws = (posterior.stated[..., k] * evaluate(parameter.multiplier, leaves)).ravel()
        low, high = np.quantile(draws, [0.002, 0.998])
        *_, bars = axes.hist(
            draws, 40, range=(low, high), density=True, color=_BLUE, alpha=0.6, histtype="stepfilled"
        )
        prior = _marginal_prior(plan, k)
        x = _grid_around(low, high, prior.bounds)
        if k in jointly_drawn:  # its margin has no closed form
            density = _kernel_density(prior_draws[:, k], x, prior.bounds)
        else:
            density = _prior_density(parameter, prior, x)
        line = axes.plot(x, density, color="black", linewidth=1.2)
        term = parameter.cell.row.term
        axes.set_title(f"{term} †" if k in restricted else term, size=9)
        quantity = quantity_of(parameter)
        axes.set_xlabel("" if quantity == "value" else quantity, size=8)
        axes.set(yticks=[], ylim=(0, None))
    _add_legend(figure, {"Prior": line[0], "Posterior": bars[0]})
    if restricted.intersection(shown):
        figure.supxlabel("† The prior as stated, before constraints or positive definiteness cut it", size=8)
    return figure


def _parameters_to_plot(plan: Plan, terms: Sequence[str]) -> list[int]:
    """List the parameters that these terms or labels name, each once; all of them if there are no terms."""
    rows = [(k, cell.row) for k, parameter in enumerate(plan.parameters) for cell in parameter.cells]
    by_name = {row.name: k for k, row in rows} | {row.label: k for k, row in rows if row.label}
    names = _names_to_plot(["".join(term.split()) for term in terms], list(by_name))
    return list(dict.fromkeys(by_name[name] for name in names))


def _restricted_parameters(plan: Plan) -> set[int]:
    """Return the parameters whose stated priors may be cut by constraints or by positive definiteness."""
    restricted = set(plan.constrained)
    for covariance_set in plan.covariance_sets:
        if not covariance_set.is_complete:
            restricted.update(covariance_set.parameters)
    return restricted


def _marginal_prior(plan: Plan, k: int) -> Prior:
    """Return parameter k's prior, with an LKJ prior replaced by the margin of one correlation.

    Under LKJ(η) on d variables, that is a beta distribution on (-1, 1) with both shapes η - 1 + d/2
    (Lewandowski, Kurowicka and Joe 2009).
    """
    prior = plan.parameters[k].prior
    if prior.distribution != "lkj":
        return prior
    size = 2
    for covariance_set in plan.covariance_sets:
        if k in covariance_set.parameters:
            size = len(covariance_set.members)
    shape = prior.arguments[0] - 1 + size / 2
    return Prior("beta", (shape, shape), prior.quantity)


def _grid_around(low: float, high: float, bounds: tuple[float, float]) -> Array:
    """Return 200 points that reach 60% of an interval's width past each end, strictly within `bounds`."""
    start = max(1.6 * low - 0.6 * high, bounds[0])
    stop = min(1.6 * high - 0.6 * low, bounds[1])
    return np.linspace(start, stop, 202)[1:-1]


def _kernel_density(draws: Array, x: Array, bounds: tuple[float, float]) -> Array:
    """Estimate a density at the points `x` from draws, with a box kernel that is cut off at the bounds."""
    half_width = (x[-1] - x[0]) / 8
    share_in_window = (np.abs(draws[:, None] - x) < half_width).mean(axis=0)
    window = np.minimum(x + half_width, bounds[1]) - np.maximum(x - half_width, bounds[0])
    return share_in_window / window


def _prior_density(parameter: Parameter, prior: Prior, x: Array) -> Array:
    """Return the normalized density of a parameter's marginal prior at the points `x`."""
    if parameter.multiplier != 1:
        prior = replace(prior, truncation=UNBOUNDED)
    log_density = DISTRIBUTIONS[prior.distribution].log_density_at(x, prior.arguments, prior.stretched)
    return np.exp(log_density - Marginal(prior).log_mass)


def _small_panels(count: int) -> tuple[Figure, list[Any]]:
    """Return a figure with a small panel for each of `count` distributions, and their axes."""
    return panel_grid(count, (2.4, 1.8), most_columns=3 if count <= 9 else 5)


def _add_legend(figure: Figure, artists: dict[str, Any]) -> None:
    """Put a legend above the panels, with an entry for each artist under its key."""
    figure.legend(list(artists.values()), list(artists), loc="outside upper center", ncols=2, frameon=False)


def _names_to_plot(requested: Sequence[str], known: list[str]) -> list[str]:
    """Return the requested names, which must be known ones, or all the known ones if none is requested."""
    for name in requested:
        if name not in known:
            raise SemError(f"There is no '{name}' to plot.{suggestion(name, known)}")
    return list(requested) or known
