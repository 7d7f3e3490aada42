"""Plots of residuals, predictive checks, priors beside posteriors, and comparisons."""

from collections.abc import Sequence
from dataclasses import replace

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
from semsyntax.output.plots.figures import literal, panels
from semsyntax.output.report.priors import quantity_of
from semsyntax.plan.parts import Plan
from semsyntax.posterior.estimates import Posterior
from semsyntax.posterior.results import Results

_BLUE, _REPLICATES = "#2166ac", 40
_PRIOR_DRAWS = 20_000


def residuals(table: pd.DataFrame, plan: Plan) -> Figure:
    size = max(len(block.observed) for block in plan.blocks)
    side, limit = 1.6 + min(0.42 * size, 13), max(table["mean"].abs().max(), 0.1)
    figure, every = panels(len(plan.blocks), (side + 0.5, side), 2)
    for number, (axes, block) in enumerate(zip(every, plan.blocks, strict=True), 1):
        names, own = list(block.structure.observed), table[table.block == number]
        cells = np.full((max(len(names) - 1, 1),) * 2, np.nan)
        for row in own.itertuples():
            y, x = names.index(row.rhs) - 1, names.index(row.lhs)
            cells[y, x], outside = row.mean, row.lower > 0 or row.upper < 0
            if size <= 32:
                colour = "white" if abs(row.mean) > 0.65 * limit else "black"
                text = f"{row.mean:.2f}".replace("0.", ".").replace("-", "−") + "*" * outside
                axes.text(x, y, text, ha="center", va="center", size=7.5, color=colour)
        image = axes.imshow(cells, cmap="RdBu_r", vmin=-limit, vmax=limit)
        axes.set_xticks(range(len(names) - 1), names[:-1], rotation=90)
        axes.set_yticks(range(len(names) - 1), names[1:])
        axes.set_title(
            literal(
                ", ".join(
                    [block.label] * bool(block.label)
                    + [f"level {block.structure.level}"] * (len(plan.blocks_by_group[0]) > 1)
                )
            )
        )
    figure.colorbar(image, ax=every, shrink=0.7, label="Observed minus implied correlation")
    figure.supxlabel("* The 95% interval leaves out zero", size=8)
    return figure


def predictive(results: Results, variables: Sequence[str], rng: np.random.Generator) -> Figure:
    posterior = results.posterior
    posterior.dataset.require_cases("Predictive plots")
    simulator, blocks = results.simulator(), posterior.plan.blocks
    modelled = [
        name
        for block in blocks
        for at, name in enumerate(block.structure.observed)
        if at not in block.exogenous
    ]
    names = _chosen(variables, list(dict.fromkeys(modelled)))
    figure, every = panels(len(names), (2.4, 1.8), 3 if len(names) <= 9 else 5)
    data, draws = simulator.observed(), posterior.choose(min(_REPLICATES, len(posterior.flat)), rng)
    replicates = [simulator.replicate(values, rng)[names] for values in draws]
    for axes, name in zip(every, names, strict=True):
        columns = [frame[name].dropna() for frame in (*replicates, data)]
        if categories := posterior.dataset.categories.get(name):
            x = np.arange(len(categories), dtype=float)
            heights = [[(column == category).mean() for category in categories] for column in columns]
            axes.set_xticks(x, [literal(label_of(category)) for category in categories])
        else:
            low, high = np.quantile(np.concatenate(columns), [0.001, 0.999])
            edges = np.linspace(low, high, int(np.clip(len(columns[0]) ** 0.45, 8, 40)))
            x, heights = (
                (edges[1:] + edges[:-1]) / 2,
                [np.histogram(column, edges)[0].tolist() for column in columns],
            )
        simulated = axes.plot(x, np.transpose(heights[:-1]), color=_BLUE, alpha=0.18, linewidth=0.8)
        observed = axes.plot(x, heights[-1], "o-", color="black", linewidth=1.4, markersize=2.5)
        axes.set_title(name, size=9)
        axes.set(yticks=[], ylim=(0, None))
    figure.legend(
        [observed[0], simulated[0]],
        ["Data", "Replicates"],
        loc="outside upper center",
        ncols=2,
        frameon=False,
    )
    return figure


def priors(posterior: Posterior, terms: Sequence[str]) -> Figure:
    plan = posterior.plan
    known = {cell.row.name: k for k, parameter in enumerate(plan.parameters) for cell in parameter.cells}
    known |= {
        c.row.label: k for k, parameter in enumerate(plan.parameters) for c in parameter.cells if c.row.label
    }
    chosen = list(
        dict.fromkeys(known[name] for name in _chosen(["".join(term.split()) for term in terms], list(known)))
    )
    sizes = {k: len(found.members) for found in plan.covariance_sets for k in found.parameters}
    cut = {
        k for found in plan.covariance_sets if not found.is_complete for k in found.parameters
    } | plan.constrained
    figure, every = panels(len(chosen), (2.4, 1.8), 3 if len(chosen) <= 9 else 5)
    known_leaves = plan.prior_leaves(posterior.stated, posterior.values)
    joint = [k for k in chosen if plan.parameters[k].prior.distribution == "spherical"]
    drawn = (
        draw_prior(plan.with_plain_coordinates(), _PRIOR_DRAWS, np.random.default_rng(0))
        if joint
        else np.empty(0)
    )
    for axes, k in zip(every, chosen, strict=True):
        parameter = plan.parameters[k]
        draws = (posterior.stated[..., k] * evaluate(parameter.multiplier, known_leaves)).ravel()
        prior, (low, high) = parameter.prior, np.quantile(draws, [0.002, 0.998])
        if prior.distribution == "lkj":  # the margin of each correlation
            prior = Prior("beta", (prior.arguments[0] - 1 + sizes.get(k, 2) / 2,) * 2, prior.quantity)
        x = np.linspace(
            max(1.6 * low - 0.6 * high, prior.bounds[0]), min(1.6 * high - 0.6 * low, prior.bounds[1]), 202
        )[1:-1]
        *_, bars = axes.hist(
            draws, 40, range=(low, high), density=True, color=_BLUE, alpha=0.6, histtype="stepfilled"
        )
        if k in joint:  # its margin has no closed form
            width = (x[-1] - x[0]) / 8
            density = (np.abs(drawn[:, k, None] - x) < width).mean(axis=0) / (
                np.minimum(x + width, prior.bounds[1]) - np.maximum(x - width, prior.bounds[0])
            )
        else:
            prior = replace(prior, truncation=UNBOUNDED) if parameter.multiplier != 1 else prior
            density = np.exp(
                DISTRIBUTIONS[prior.distribution].at(x, prior.arguments, prior.stretched)
                - Marginal(prior).log_mass
            )
        line = axes.plot(x, density, color="black", linewidth=1.2)
        axes.set_title(parameter.cell.row.term + " †" * (k in cut), size=9)
        axes.set_xlabel("" if (on := quantity_of(parameter)) == "value" else on, size=8)
        axes.set(yticks=[], ylim=(0, None))
    figure.legend(
        [line[0], bars[0]], ["Prior", "Posterior"], loc="outside upper center", ncols=2, frameon=False
    )
    if cut.intersection(chosen):
        figure.supxlabel("† The prior as stated, before constraints or positive definiteness cut it", size=8)
    return figure


def comparison(table: pd.DataFrame) -> Figure:
    if not isinstance(table, pd.DataFrame) or not {"difference", "difference_se", "criterion"} <= set(table):
        raise SemError("plot_comparison takes the table that compare() returns.")
    figure, (axes,) = panels(1, (6, 0.7 + 0.35 * len(table)), 1)
    at = np.arange(len(table))
    axes.axvline(0, color="0.7", linewidth=0.8)
    axes.errorbar(
        table.difference, at, xerr=2 * table.difference_se.fillna(0), fmt="o", color="black", capsize=3
    )
    axes.set_yticks(at, list(map(literal, table.index)), size=10)
    measure = f"{table.likelihood.iloc[0]} {table.criterion.iloc[0].upper()}"
    axes.set(xlabel=f"Difference in {measure} from the best, ± 2 SE", ylim=(len(table) - 0.5, -0.5))
    return figure


def _chosen(asked: Sequence[str], known: list[str]) -> list[str]:
    for name in asked:
        if name not in known:
            raise SemError(f"There is no '{name}' to plot.{suggestion(name, known)}")
    return list(asked) or known
