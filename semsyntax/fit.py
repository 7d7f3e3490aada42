"""The Fit: one model's draws, and every result that a user can ask of them."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from semsyntax.backends import BACKENDS
from semsyntax.backends.request import Draws
from semsyntax.data.frames import Data
from semsyntax.errors import SemError
from semsyntax.frontend.table.options import strings
from semsyntax.output.report.document import Summary
from semsyntax.output.report.page import page
from semsyntax.output.report.priors import prior_table
from semsyntax.output.report.summary import summarize
from semsyntax.output.storage import netcdf
from semsyntax.output.storage.netcdf import Run
from semsyntax.posterior.batches import Estimate
from semsyntax.posterior.centre import typical
from semsyntax.posterior.estimates import Posterior
from semsyntax.posterior.hypotheses import probability
from semsyntax.posterior.predictive import predictive_check, predictive_data
from semsyntax.posterior.residuals import residual_table
from semsyntax.posterior.results import Results
from semsyntax.posterior.sensitivity import prior_sensitivity
from semsyntax.posterior.tree import to_tree
from semsyntax.specification import Specification
from semsyntax.support.counts import check_count
from semsyntax.support.writing import FilePath, write_file

if TYPE_CHECKING:
    from matplotlib.figure import Figure  # slow to import


class Fit:
    """A fitted model.

    Attributes:
        backend: "stan" or "jags".
        random_seed: the seed that gives these draws again, also when none was asked for.
        converged: whether R-hat, the effective sample sizes and the divergences all pass.
        diagnostics: the figures behind `converged`.
        timing: seconds by stage: prepare, compile, warm-up, sample, collect.
    """

    def __init__(self, given: Specification, posterior: Posterior, draws: Draws, run: Run) -> None:
        self._given, self._posterior, self._draws, self._run = given, posterior, draws, run
        self._results = given.family.results(posterior, run.seed)
        self._backend = BACKENDS[run.backend]
        self.backend = run.backend
        self.random_seed = run.seed
        self.diagnostics = draws.diagnostics
        self.converged = not draws.diagnostics.problems
        self.timing = run.timing

    def estimates(
        self, standardized: bool = False, prob: float = 0.95, parameterization: str = "theta"
    ) -> pd.DataFrame:
        """A row for each row of the parameter table and each `:=`.

        `median`, `lower` and `upper` are quantiles of the draws, with `prob` between the last two.
        `standardized` gives
        lavaan's std.all, computed in each draw. Ordinal variables are on lavaan's "theta" or "delta" scale.
        """
        if parameterization not in ("theta", "delta"):
            raise SemError(f"parameterization must be 'theta' or 'delta', not {parameterization!r}.")
        units = self._results.delta_units() if parameterization == "delta" else None
        table = self._posterior.estimates(standardized, prob, units)
        return table.assign(prior="") if self._run.program else table

    def r_squared(self) -> pd.Series:
        """The share of each outcome's and indicator's variance that its predictors explain."""
        return self._posterior.r_squared()

    def summary(self, prob: float = 0.95) -> Summary:
        """The estimates, standardized values, R² and diagnostics, laid out like lavaan's summary."""
        chains, draws, _ = self._posterior.values.shape
        facts = {
            "Back end": f"{self._backend.title}: {self._draws.method}",
            "Draws": f"{chains} chain{'s' * (chains > 1)} of {draws:,}, seed {self.random_seed}",
        }
        if self._backend.uses_family_likelihood and not self._posterior.plan.prior_only:
            facts |= self._results.likelihood_facts()
        return summarize(self._results, facts, prob, edited=bool(self._run.program))

    def left_out(self) -> pd.Series:
        """Why each row that was not fitted was left out, on the input's index. Summaries only count them."""
        dataset = self._posterior.dataset
        if sum(map(len, dataset.left_out.values())) < sum(dataset.left_out_counts.values()):
            raise SemError(
                "A saved fit holds no labels of the rows that were left out. Its summary counts them."
            )
        index = pd.RangeIndex(0) if dataset.index is None else dataset.index
        reasons = {int(row): reason for reason, rows in dataset.left_out.items() for row in rows}
        rows = sorted(reasons)
        return pd.Series([reasons[row] for row in rows], index.take(rows), dtype=str, name="reason")

    def criteria(self, likelihood: str = "marginal") -> pd.DataFrame:
        """DIC with Spiegelhalter's and with Plummer's penalty, WAIC and PSIS-LOO, on the deviance scale.

        The "marginal" likelihood has the latent variables integrated out, and speaks of new people. The
        "conditional" one is given them, and speaks of new data from the same people. `penalty` is the
        effective number of parameters, `se` the sampling error, and `mcse` the Monte Carlo error.
        """
        return results_of(self).criteria(likelihood).table.copy()

    def casewise_criteria(self, likelihood: str = "marginal") -> pd.DataFrame:
        """Each case's share of each criterion, and its Pareto k, on the input's index.

        The marginal ones of a two-level model are by cluster.
        """
        index = self._results.unit_index(likelihood)
        pointwise = results_of(self).criteria(likelihood).pointwise
        return pointwise.set_axis(index[pointwise.index]).assign(likelihood=likelihood)

    def log_marginal_likelihood(self) -> Estimate:
        """By bridge sampling, with `value` and `mcse`. It depends on the priors' widths."""
        self._require_priors()
        return results_of(self).evidence

    def fit_indices(self, prob: float = 0.95) -> pd.DataFrame:
        """The predictive p-value of the likelihood-ratio statistic, BRMSEA, BCFI and the like, and SRMR.

        `ppp` and `srmr` are single values, with no interval. An index that the model leaves undefined is NaN,
        and `note` says why.
        """
        return results_of(self).fit_indices(prob)

    def residuals(self, prob: float = 0.95) -> pd.DataFrame:
        """Observed minus implied correlations. The intervals are of observed minus replicated ones."""
        return residual_table(results_of(self).correlations(), prob)

    def table_checks(self) -> pd.DataFrame:
        """For each ordinal variable and each pair: Pearson's statistic in the data and in replicates."""
        return results_of(self).table_checks()

    def modification_indices(self) -> pd.DataFrame:
        """For each fixed, tied or absent term: how the deviance and the term would change if freed."""
        return results_of(self).modification_indices()

    def prior_sensitivity(self) -> pd.DataFrame:
        """By parameter: sensitivity to power-scaling the priors and the likelihood, and any conflict."""
        self._require_priors()
        self._results.require_exact("Sensitivities")
        return prior_sensitivity(self._posterior, results_of(self).linearization)

    def effects(self, standardized: bool = False, prob: float = 0.95) -> pd.DataFrame:
        """The direct, indirect and total effect of each predictor on each outcome that it leads to."""
        return self._results.effects(standardized, prob)

    def reliability(self, prob: float = 0.95) -> pd.DataFrame:
        """Omega for each factor: its share of the variance of its items' sum, with reversed items turned.

        Ordinal items enter the sum as their category numbers. `ordinal_omega` is the figure for their latent
        responses instead, each with unit variance.
        """
        return self._results.reliability(prob)

    def icc(self, prob: float = 0.95) -> pd.DataFrame:
        """For each variable on both levels, the share of its implied variance that is on level 2."""
        return self._results.intraclass_correlations(prob)

    def probability(self, hypothesis: str, standardized: bool = False) -> float:
        """The share of draws in which a comparison of labels holds, such as "a*b > 0" or "a > 0 & b > a".

        It is an error if the answer is undefined in any draw, as for the root of a negative number.
        """
        return probability(self._posterior, hypothesis, standardized)

    def scores(self, data: Data | None = None, level: int = 1) -> pd.DataFrame:
        """Each latent variable's posterior mean, and its SD as `name_sd`, for these cases or new ones.

        A two-level model also has cluster effects, as `name.l2`; `level=2` gives a row for each cluster.
        """
        self._require_likelihood()
        if level not in [block.key.level for block in self._posterior.plan.blocks]:
            raise SemError(f"The model has no level {level!r}.")
        return self._results.scores(data, level)

    def plausible_values(
        self, data: Data | None = None, draws: int = 20, random_seed: int | None = None
    ) -> pd.DataFrame:
        """Draws of the latent variables, indexed by draw and by the input's index."""
        return self._results.plausible_values(data, draws, self._rng("plausible", draws, random_seed))

    def predict(self, data: Data, outcomes: str | Sequence[str] | None = None) -> pd.DataFrame:
        """The predictive mean of each outcome given the rest of each row, and its SD as `name_sd`.

        The default outcomes are the modelled columns that `data` lacks; if none, those at the end of the
        regressions; if there are no regressions, each variable in turn. An ordinal outcome has a
        probability for each category, as `name=category`.
        """
        self._require_likelihood()
        return self._results.predict(data, outcomes)

    def predictive(self, draws: int = 100, random_seed: int | None = None) -> pd.DataFrame:
        """Simulated data sets, one for each of `draws` draws, indexed by draw and by the input's index.

        They have the fitted data's groups, covariates and missing cells. After `prior_only=True` they are
        prior predictive.
        """
        rng = self._rng("predictive", draws, random_seed)
        return predictive_data(self._results.simulator(), self._posterior, draws, rng)

    def predictive_check(
        self,
        discrepancy: Callable[..., Any],
        draws: int = 500,
        prob: float = 0.95,
        random_seed: int | None = None,
    ) -> pd.DataFrame:
        """Compares `discrepancy(data)` between the data and simulated data sets. It may give several numbers.

        A function of two arguments also gets the draw's implied `.mean` and `.cov`, or a dict of them by
        group. `ppp` is the share of simulated data sets whose value exceeds the data's.
        """
        rng = self._rng("check", draws, random_seed)
        self._posterior.dataset.require_cases("Predictive checks")
        return predictive_check(self._results.simulator(), self._posterior, discrepancy, draws, prob, rng)

    def plot_paths(self, standardized: bool = False) -> Figure:
        """A path diagram with the summary's estimates. Its `savefig` writes SVG, PDF or PNG."""
        from semsyntax.output.plots.paths import path_diagram

        estimates = list(map(typical, self._posterior.quantities(standardized)))
        return path_diagram(self._posterior.table, estimates, "NOT converged" * (not self.converged))

    def plot_residuals(self) -> Figure:
        """`residuals()` as a map for each group and level."""
        from semsyntax.output.plots import checks

        return checks.residuals(self.residuals(), self._posterior.plan)

    def plot_predictive(self, variables: str | Sequence[str] | None = None) -> Figure:
        """Each outcome's distribution in the data and in simulated data sets."""
        from semsyntax.output.plots import checks

        return checks.predictive(self._results, strings("variables", variables), self._rng("plot", 1, None))

    def plot_priors(self, terms: str | Sequence[str] | None = None) -> Figure:
        """The prior beside the posterior of every parameter, or of these terms or labels."""
        from semsyntax.output.plots import checks

        self._require_priors()
        return checks.priors(self._posterior, strings("terms", terms))

    def save(self, path: FilePath) -> None:
        """Writes one NetCDF file, whole or not at all, for `load`. It holds the model's data too."""
        netcdf.write(path, self._given, self._results, self._draws, self._run)

    def report(self, path: FilePath) -> None:
        """Writes one self-contained page: diagram, estimates, diagnostics, fit, priors, code and seed."""
        plan = self._posterior.plan

        def priors() -> pd.DataFrame:
            self._require_priors()
            return prior_table(plan)

        text = page(
            {"Fit indices": self.fit_indices, "Information criteria": self.criteria, "Priors": priors},
            lambda: self.plot_paths(standardized=True),
            summary=self.summary(),
            converged=self.converged,
            syntax=self._given.text.strip("\n"),
            code=self._run.program or self._backend.program(self._given.family, plan, self._draws.form),
            provenance={"Seed": self.random_seed, **self._run.versions},
        )
        write_file(path, text)

    @cached_property
    def idata(self) -> Any:
        """An ArviZ DataTree: posterior, sample_stats, the marginal log_likelihood and observed_data."""
        return to_tree(self._results, self._draws.sample_stats, self._run.same_likelihood)

    def __repr__(self) -> str:
        state = "converged" if self.converged else "NOT converged"
        return f"<Fit on {self._backend.title}, {state}: see .summary() and .estimates()>"

    def _require_priors(self) -> None:
        if self._run.program:
            raise SemError("This needs the priors, and those of an edited program are not known.")

    def _require_likelihood(self) -> None:
        if not self._run.same_likelihood:
            raise SemError("This needs the likelihood, and the edited program changes more than the priors.")

    def _rng(self, purpose: str, draws: int, seed: int | None) -> np.random.Generator:
        """By default from the fit's seed."""
        self._require_likelihood()
        check_count("draws", draws, 1)
        check_count("random_seed", 0 if seed is None else seed, 0)
        return self._results.rng(purpose, seed)


def load(path: FilePath) -> Fit:
    """A fit that `Fit.save` wrote, with every method. Needs no Stan or JAGS."""
    return Fit(*netcdf.read(path))


def results_of(fit: Fit) -> Results:
    if fit._posterior.plan.prior_only:
        raise SemError("This needs a posterior, and the fit was made with prior_only=True.")
    fit._require_likelihood()
    return fit._results
