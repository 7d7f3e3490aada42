"""Fits against one another: by information criteria, and by Bayes factors."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from semsyntax.data.pairing import paired
from semsyntax.errors import SemError, listing
from semsyntax.fit import Fit, results_of
from semsyntax.posterior.batches import Estimate
from semsyntax.posterior.criteria import CRITERIA
from semsyntax.posterior.results import Results

_NEGLIGIBLE = 4.0  # on the deviance scale: below it, the standard error of a difference is itself unreliable


def compare(fits: Mapping[str, Fit], criterion: str = "looic", likelihood: str = "marginal") -> pd.DataFrame:
    """Ranks fits of the same cases and outcomes, best first.

    `difference` is from the best, on the deviance scale. It is `within_noise` if it is under two standard
    errors, sampling and Monte Carlo together, or under 4. `weight` is by stacking for "looic" and "waic",
    and proportional to exp(-difference / 2) for "dic" and "dic_jags".
    """
    if not isinstance(fits, Mapping) or len(fits) < 2:
        raise SemError(
            "compare takes a dict of two or more fits by name, such as {'one': fit1, 'two': fit2}."
        )
    if criterion not in CRITERIA:
        raise SemError(
            f"criterion must be {listing([repr(name) for name in CRITERIA], last='or')}, not {criterion!r}."
        )
    orders = _same_cases(fits)
    clusters = _same_clusters(fits, orders)
    orders = clusters if clusters and likelihood == "marginal" else orders
    found = {name: results_of(fit).criteria(likelihood) for name, fit in fits.items()}
    for name, fit in fits.items():
        if criterion not in found[name].table.index:
            raise SemError(
                f"{results_of(fit).plan.family.description.capitalize()} models have no {criterion}."
            )
    table = pd.DataFrame({name: own.table.loc[criterion] for name, own in found.items()}).T.infer_objects()
    if table.value.isna().any():
        raise SemError(f"{criterion} needs the cases. For summary statistics, use criterion='dic'.")
    table = table.sort_values("value", kind="stable").drop(columns="penalty_mcse")
    best = table.index[0]
    table["difference"] = table.value - table.value[best]
    table["difference_se"] = np.nan
    table["weight"] = np.exp(-table.difference / 2) / np.exp(-table.difference / 2).sum()
    if orders:
        values = {name: found[name].pointwise[criterion].loc[orders[name]] for name in fits}
        if not clusters:
            values = paired({name: results_of(fit).posterior.dataset for name, fit in fits.items()}, values)
        pointwise = pd.DataFrame({name: own.to_numpy() for name, own in values.items()})
        table["difference_se"] = pointwise.sub(pointwise[best], axis=0).std() * math.sqrt(len(pointwise))
        if criterion in {"looic", "waic"}:
            table["weight"] = _stacking(pointwise / -2)
    noise = np.sqrt(table.difference_se.fillna(0) ** 2 + table.mcse**2 + table.mcse[best] ** 2)
    table["within_noise"] = table.difference < np.maximum(2 * noise, _NEGLIGIBLE)
    table["criterion"] = criterion
    table["note"] = [
        "did NOT converge; " * (not fits[name].converged) + table.note[name] for name in table.index
    ]
    first = ["value", "difference", "difference_se", "within_noise", "weight", "penalty", "se", "mcse"]
    return table[[*first, "criterion", "likelihood", "note"]]


def plot_comparison(table: pd.DataFrame) -> Any:
    """A Matplotlib figure of what `compare` returns: each difference from the best, with its error."""
    from semsyntax.output.plots.checks import comparison  # slow to import

    return comparison(table)


@dataclass(frozen=True, repr=False)
class BayesFactor(Estimate):
    """`value` is the natural logarithm of the Bayes factor for the first model, and `mcse` is its error."""

    note: str = ""  # says if a fit did not converge

    def __repr__(self) -> str:
        favoured, other = ("first", "second") if self.value >= 0 else ("second", "first")
        digits = abs(self.value) / math.log(10)
        times = f"{10**digits:,.{2 if digits < 1 else 0}f}" if digits < 6 else f"about 10^{digits:.0f}"
        verdict = f"The data are {times} times as probable under the {favoured} model as under the {other}."
        if abs(self.value) < 2 * self.mcse:
            verdict = "Within Monte Carlo error, the data favour neither model."
        lines = [self.note, f"Log Bayes factor, first model over second: {super().__repr__()}", verdict]
        return "\n".join(filter(None, lines))


def bayes_factor(first: Fit, second: Fit) -> BayesFactor:
    """Return the logarithm of the Bayes factor for `first` over `second`, with its Monte Carlo error."""
    fits = {"the first": first, "the second": second}
    orders = _same_cases(fits)
    if any(results_of(fit).evidence_depends_on_units for fit in fits.values()):
        _same_clusters(fits, orders)
    one, two = first.log_marginal_likelihood(), second.log_marginal_likelihood()
    failed = [name for name, fit in fits.items() if not fit.converged]
    note = f"Do not rely on this: {listing(failed)} fit did NOT converge." if failed else ""
    return BayesFactor(one.value - two.value, math.hypot(one.mcse, two.mcse), note)


def _stacking(elpd: pd.DataFrame) -> pd.Series:
    import arviz  # slow to import
    from arviz_stats.utils import ELPDData
    from xarray import DataArray

    # Only differences within a case matter, and without them the optimizer's exponentials could underflow.
    relative = elpd.sub(elpd.max(axis=1), axis=0).clip(lower=-30)
    constants = {
        "se": 0.0,
        "p": 0.0,
        "n_samples": 0,
        "n_data_points": len(elpd),
        "scale": "log",
        "warning": False,
    }
    models = {
        str(position): ELPDData(elpd=own.sum(), elpd_i=DataArray(own.to_numpy()), good_k=None, **constants)
        for position, (_, own) in enumerate(relative.items())
    }
    weights = arviz.compare(models, round_to="none").weight[list(models)].clip(lower=0)
    return (weights / weights.sum()).set_axis(elpd.columns)


def _same_clusters(fits: Mapping[str, Fit], orders: Mapping[str, Sequence[int]]) -> dict[str, Sequence[int]]:
    """For each two-level fit, its clusters in one common order. `orders` are those of the cases."""
    datasets = {name: results_of(fit).posterior.dataset for name, fit in fits.items()}
    single = [repr(name) for name, fit in fits.items() if results_of(fit).unit == "case"]
    if len(single) == len(fits):
        return {}
    if single:
        raise SemError(f"{listing(single)} must have two levels too. Fix the variances on level 2 at 0.")
    found = {
        name: pd.factorize(dataset.cluster_numbers().loc[orders[name]]) for name, dataset in datasets.items()
    }
    (first, (partition, _)), *_ = found.items()
    for name, (own, _) in found.items():
        if not np.array_equal(own, partition) or len(datasets[name].cluster_index) != len(
            datasets[first].cluster_index
        ):
            raise SemError(f"{first!r} and {name!r} do not have the same clusters.")
    every = np.arange(len(datasets[first].cluster_index))  # some may have no case
    return {name: [*seen, *np.setdiff1d(every, seen)] for name, (_, seen) in found.items()}


def _modelled(results: Results) -> list[set[str]]:
    """By group, the variables whose values the likelihood is of."""
    plan = results.plan
    found = [set[str]() for _ in range(plan.blocks[-1].group)]
    for block in plan.blocks:
        given = results.conditioned_on(block)
        found[block.group - 1].update(
            name for at, name in enumerate(block.structure.observed) if at not in given
        )
    return found


def _modelled_cells(results: Results, names: list[str]) -> pd.DataFrame:
    """Return the cases, cluster by cluster, with NaN where their group conditions on a variable."""
    dataset = results.posterior.dataset
    cases = dataset.cases()[names]
    for rows, modelled in zip(dataset.rows, _modelled(results), strict=True):
        cases.loc[rows, [name for name in names if name not in modelled]] = np.nan
    return (
        cases.loc[dataset.cluster_numbers().sort_values(kind="stable").index] if dataset.clusters else cases
    )


def _same_cases(fits: Mapping[str, Fit]) -> dict[str, Sequence[int]]:
    """Check that the likelihoods are of the same cells of the data.

    Return each fit's cases by position, in one common order; nothing if there are only moments.
    """
    for name, fit in fits.items():
        if not isinstance(fit, Fit):
            raise SemError(f"{name!r} must be a fit, not {type(fit).__name__}.")
    by_fit = {name: results_of(fit) for name, fit in fits.items()}
    variables = {name: sorted(set().union(*_modelled(results))) for name, results in by_fit.items()}
    (first, names), *_ = variables.items()
    for name, own in variables.items():
        if own != names:
            differing = [f"'{variable}'" for variable in sorted(set(own) ^ set(names))]
            raise SemError(
                f"{first!r} and {name!r} do not model the same variables: only one has {listing(differing)}. "
                "Put those in both models, with their paths fixed at 0 where they should have none."
            )
    kinds = {name: sorted(results.posterior.dataset.categories) for name, results in by_fit.items()}
    for name, own in kinds.items():
        if own != kinds[first]:
            raise SemError(f"{first!r} and {name!r} do not treat the same variables as ordinal.")
    datasets = {name: results.posterior.dataset for name, results in by_fit.items()}
    if any(dataset.index is None for dataset in datasets.values()):
        for name, results in by_fit.items():
            if set(map(frozenset, _modelled(results))) != set(map(frozenset, _modelled(by_fit[first]))):
                raise SemError(f"{first!r} and {name!r} do not model the same variables in every group.")
        moments = {name: dataset.pooled_moments(names) for name, dataset in datasets.items()}
        for name, own_moments in moments.items():
            if not np.allclose(own_moments, moments[first], rtol=1e-9):
                raise SemError(
                    f"{first!r} and {name!r} were not fitted to the same data: their moments differ."
                )
        return {}
    # Sorting the values pairs the cases whatever their order and index. Equal ones keep their order.
    cases = {
        name: _modelled_cells(results, names).dropna(how="all").sort_values(names, kind="stable")
        for name, results in by_fit.items()
    }
    for name, own_cases in cases.items():
        if not np.array_equal(own_cases, cases[first], equal_nan=True):
            counts = len(cases[first]), len(own_cases)
            detail = "they have {:,} and {:,}".format(*counts)
            if counts[0] == counts[1]:
                uneven = [
                    repr(column)
                    for column in names
                    if own_cases[column].count() != cases[first][column].count()
                ]
                detail = (
                    f"they model different cells of {listing(uneven)}" if uneven else "their values differ"
                )
            raise SemError(f"{first!r} and {name!r} were not fitted to the same cases: {detail}.")
    return {name: own_cases.index for name, own_cases in cases.items()}
