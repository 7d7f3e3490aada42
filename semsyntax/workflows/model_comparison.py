"""Compares fits with one another, by information criteria and by Bayes factors."""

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
from semsyntax.posterior.criteria import CRITERIA, Criteria
from semsyntax.posterior.results import Results
from semsyntax.posterior.shared_priors import log_evidence_change

# By fit, the positions of its cases or of its clusters, in an order that pairs them across the fits.
type Orders = Mapping[str, Sequence[int]]

_NEGLIGIBLE = 4.0  # on the deviance scale: below it, the standard error of a difference is itself unreliable


def compare(fits: Mapping[str, Fit], criterion: str = "looic", likelihood: str = "marginal") -> pd.DataFrame:
    """Rank fits of the same cases and outcomes by an information criterion, with the best first.

    The column `difference` is each fit's distance from the best, on the deviance scale. `within_noise` is
    True if that is under 4, or under two standard errors, which count sampling and Monte Carlo error
    together. For "looic" and "waic", `weight` comes from stacking. For "dic" and "dic_jags", it is
    proportional to exp(-difference / 2).
    """
    if not isinstance(fits, Mapping) or len(fits) < 2:
        raise SemError(
            "compare takes a dict of two or more fits by name, such as {'one': fit1, 'two': fit2}."
        )
    if criterion not in CRITERIA:
        raise SemError(
            f"criterion must be {listing([repr(name) for name in CRITERIA], last='or')}, not {criterion!r}."
        )
    case_orders = _match_cases(fits)
    cluster_orders = _match_clusters(fits, case_orders)
    unit_orders = cluster_orders if cluster_orders and likelihood == "marginal" else case_orders
    criteria = {name: results_of(fit).criteria(likelihood) for name, fit in fits.items()}

    table = _ranked(fits, criteria, criterion)
    best = table.index[0]
    table["difference"] = table.value - table.value[best]
    table["difference_se"] = np.nan
    table["weight"] = np.exp(-table.difference / 2) / np.exp(-table.difference / 2).sum()
    if unit_orders:
        by_unit = {name: criteria[name].pointwise[criterion].loc[unit_orders[name]] for name in fits}
        if not cluster_orders:
            by_unit = paired({name: results_of(fit).posterior.dataset for name, fit in fits.items()}, by_unit)
        pointwise = pd.DataFrame({name: values.to_numpy() for name, values in by_unit.items()})
        table["difference_se"] = pointwise.sub(pointwise[best], axis=0).std() * math.sqrt(len(pointwise))
        if criterion in {"looic", "waic"}:
            table["weight"] = _stacking_weights(pointwise / -2)

    noise = np.sqrt(table.difference_se.fillna(0) ** 2 + table.mcse**2 + table.mcse[best] ** 2)
    table["within_noise"] = table.difference < np.maximum(2 * noise, _NEGLIGIBLE)
    table["criterion"] = criterion
    table["note"] = [
        note if fits[name].converged else f"did NOT converge; {note}" for name, note in table.note.items()
    ]
    figures = ["value", "difference", "difference_se", "within_noise", "weight", "penalty", "se", "mcse"]
    return table[[*figures, "criterion", "likelihood", "note"]]


def plot_comparison(table: pd.DataFrame) -> Any:
    """Draw each model's difference from the best, with its error, from the table that `compare` returns.

    The result is a Matplotlib figure.
    """
    from semsyntax.output.plots.comparisons import model_differences  # slow to import

    return model_differences(table)


@dataclass(frozen=True, repr=False)
class BayesFactor(Estimate):
    """The Bayes factor for one model over another, which prints in words.

    `value` is the natural logarithm of the Bayes factor for the first model, and `mcse` is its Monte Carlo
    error.
    """

    note: str = ""  # a warning, if a fit did not converge

    def __repr__(self) -> str:
        lines = [
            self.note,
            f"Log Bayes factor, first model over second: {super().__repr__()}",
            self._verdict(),
        ]
        return "\n".join(filter(None, lines))

    def _verdict(self) -> str:
        """Say which model the data favour, and by how much."""
        if abs(self.value) < 2 * self.mcse:
            return "Within Monte Carlo error, the data favour neither model."
        favoured, other = ("first", "second") if self.value >= 0 else ("second", "first")
        log10 = abs(self.value) / math.log(10)
        decimals = 2 if log10 < 1 else 0
        times = f"{10**log10:,.{decimals}f}" if log10 < 6 else f"about 10^{log10:.0f}"
        return f"The data are {times} times as probable under the {favoured} model as under the {other}."


def bayes_factor(first: Fit, second: Fit) -> BayesFactor:
    """Return the logarithm of the Bayes factor for `first` over `second`, with its Monte Carlo error.

    An intercept or a slope that both models have, under default priors, gets the wider of the two in both.
    """
    fits = {"the first": first, "the second": second}
    case_orders = _match_cases(fits)
    if any(results_of(fit).evidence_depends_on_units for fit in fits.values()):
        _match_clusters(fits, case_orders)
    numerator = first.log_marginal_likelihood()
    denominator = second.log_marginal_likelihood()
    failed = [name for name, fit in fits.items() if not fit.converged]
    note = f"Do not rely on this: {listing(failed)} fit did NOT converge." if failed else ""
    mcse = math.hypot(numerator.mcse, denominator.mcse)
    of_first, of_second = results_of(first).posterior, results_of(second).posterior
    change = log_evidence_change(of_first, of_second.plan) - log_evidence_change(of_second, of_first.plan)
    return BayesFactor(numerator.value - denominator.value + change, mcse, note)


def _ranked(fits: Mapping[str, Fit], criteria: Mapping[str, Criteria], criterion: str) -> pd.DataFrame:
    """Return each fit's row for one criterion, from the best to the worst. Refuse a fit that has none."""
    for name, fit in fits.items():
        if criterion not in criteria[name].table.index:
            raise SemError(
                f"{results_of(fit).plan.family.description.capitalize()} models have no {criterion}."
            )
    table = pd.DataFrame({name: criteria[name].table.loc[criterion] for name in fits}).T.infer_objects()
    if table.value.isna().any():
        raise SemError(f"{criterion} needs the cases. For summary statistics, use criterion='dic'.")
    return table.sort_values("value", kind="stable").drop(columns="penalty_mcse")


def _stacking_weights(elpd: pd.DataFrame) -> pd.Series:
    """Return each model's stacking weight (Yao, Vehtari, Simpson and Gelman 2018).

    `elpd` has the expected log predictive densities, with a row for each unit and a column for each model.
    """
    import arviz  # slow to import
    from arviz_stats.utils import ELPDData
    from xarray import DataArray

    # Only differences within a case matter, and without them the optimizer's exponentials could underflow.
    relative = elpd.sub(elpd.max(axis=1), axis=0).clip(lower=-30)
    required_fields = {
        "se": 0.0,
        "p": 0.0,
        "n_samples": 0,
        "n_data_points": len(elpd),
        "scale": "log",
        "warning": False,
    }
    models = {
        str(position): ELPDData(
            elpd=column.sum(), elpd_i=DataArray(column.to_numpy()), good_k=None, **required_fields
        )
        for position, (_, column) in enumerate(relative.items())
    }
    weights = arviz.compare(models, round_to="none").weight[list(models)].clip(lower=0)
    return (weights / weights.sum()).set_axis(elpd.columns)


def _match_cases(fits: Mapping[str, Fit]) -> Orders:
    """Check that the likelihoods are of the same cells of the data, and put the cases in a common order.

    The result is empty if any fit has only moments.
    """
    for name, fit in fits.items():
        if not isinstance(fit, Fit):
            raise SemError(f"{name!r} must be a fit, not {type(fit).__name__}.")
    by_fit = {name: results_of(fit) for name, fit in fits.items()}
    variables = _common_variables(by_fit)
    if any(results.posterior.dataset.index is None for results in by_fit.values()):
        _check_same_moments(by_fit, variables)
        return {}
    # Sorting the values pairs the cases whatever their order and index. Equal ones keep their order.
    cases_by_fit = {
        name: _modelled_cells(results, variables).dropna(how="all").sort_values(variables, kind="stable")
        for name, results in by_fit.items()
    }
    first = next(iter(fits))
    for name, cases in cases_by_fit.items():
        if not np.array_equal(cases, cases_by_fit[first], equal_nan=True):
            detail = _how_cases_differ(cases_by_fit[first], cases)
            raise SemError(f"{first!r} and {name!r} were not fitted to the same cases: {detail}.")
    return {name: cases.index for name, cases in cases_by_fit.items()}


def _common_variables(by_fit: Mapping[str, Results]) -> list[str]:
    """Return the modelled variables, sorted. Refuse fits that differ in them or in which have categories."""
    first = next(iter(by_fit))
    modelled = {name: set[str]().union(*_modelled_variables(results)) for name, results in by_fit.items()}
    for name, variables in modelled.items():
        if variables != modelled[first]:
            differing = [f"'{variable}'" for variable in sorted(variables ^ modelled[first])]
            raise SemError(
                f"{first!r} and {name!r} do not model the same variables: only one has {listing(differing)}. "
                "Put those in both models, with their paths fixed at 0 where they should have none."
            )
    categorical = {name: set(results.posterior.dataset.categories) for name, results in by_fit.items()}
    for name, variables in categorical.items():
        if variables != categorical[first]:
            raise SemError(f"{first!r} and {name!r} do not treat the same variables as ordinal.")
    return sorted(modelled[first])


def _check_same_moments(by_fit: Mapping[str, Results], variables: list[str]) -> None:
    """Refuse fits whose data differ, as far as the groups' variables and the pooled moments can show."""
    first = next(iter(by_fit))
    variable_sets = {name: set(map(frozenset, _modelled_variables(by_fit[name]))) for name in by_fit}
    for name in by_fit:
        if variable_sets[name] != variable_sets[first]:
            raise SemError(f"{first!r} and {name!r} do not model the same variables in every group.")
    moments = {name: results.posterior.dataset.pooled_moments(variables) for name, results in by_fit.items()}
    for name in by_fit:
        if not np.allclose(moments[name], moments[first], rtol=1e-9):
            raise SemError(f"{first!r} and {name!r} were not fitted to the same data: their moments differ.")


def _how_cases_differ(first: pd.DataFrame, other: pd.DataFrame) -> str:
    """Say in words how two unequal tables of the same variables differ."""
    if len(first) != len(other):
        return f"they have {len(first):,} and {len(other):,}"
    uneven = [repr(column) for column in first if other[column].count() != first[column].count()]
    return f"they model different cells of {listing(uneven)}" if uneven else "their values differ"


def _match_clusters(fits: Mapping[str, Fit], case_orders: Orders) -> Orders:
    """Check that the fits divide the cases into the same clusters, and put those in a common order.

    The result is empty if no fit has clusters.
    """
    datasets = {name: results_of(fit).posterior.dataset for name, fit in fits.items()}
    unclustered = [repr(name) for name, fit in fits.items() if results_of(fit).unit == "case"]
    if len(unclustered) == len(fits):
        return {}
    if unclustered:
        raise SemError(f"{listing(unclustered)} must have two levels too. Fix the variances on level 2 at 0.")
    # Numbered by first appearance among the paired cases, equal partitions have equal numbers.
    partitions = {}
    appearing = {}
    for name, dataset in datasets.items():
        partitions[name], appearing[name] = pd.factorize(dataset.cluster_numbers().loc[case_orders[name]])
    first = next(iter(fits))
    count = len(datasets[first].cluster_index)  # some clusters may have no case
    for name, dataset in datasets.items():
        if not np.array_equal(partitions[name], partitions[first]) or len(dataset.cluster_index) != count:
            raise SemError(f"{first!r} and {name!r} do not have the same clusters.")
    return {name: [*appearing[name], *np.setdiff1d(np.arange(count), appearing[name])] for name in fits}


def _modelled_variables(results: Results) -> list[set[str]]:
    """List, by group, the variables that the likelihood is of and is not conditional on."""
    plan = results.plan
    by_group = [set[str]() for _ in range(plan.blocks[-1].group)]
    for block in plan.blocks:
        conditioned_on = results.conditioned_on(block)
        by_group[block.group - 1].update(
            name for column, name in enumerate(block.structure.observed) if column not in conditioned_on
        )
    return by_group


def _modelled_cells(results: Results, names: list[str]) -> pd.DataFrame:
    """Return the cases, cluster by cluster, with NaN where their group conditions on a variable."""
    dataset = results.posterior.dataset
    cases = dataset.cases()[names]
    for rows, modelled in zip(dataset.rows, _modelled_variables(results), strict=True):
        cases.loc[rows, [name for name in names if name not in modelled]] = np.nan
    if dataset.clusters:
        return cases.loc[dataset.cluster_numbers().sort_values(kind="stable").index]
    return cases
