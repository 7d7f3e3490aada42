"""The Fit: one model's draws, and every result that a user can ask of them."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from semsyntax.backends import BACKENDS
from semsyntax.backends.request import RAN_AS_PRINTED, Draws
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
    """A fitted model, as `Model.fit`, `cfa`, `sem`, `growth` and `load` return it.

    Attributes:
        backend: The sampler that was used, which is "stan" or "jags".
        random_seed: The seed that gives these draws again. There is one even if you did not set it.
        converged: True if R-hat, the effective sample sizes and the divergences all pass their checks.
        diagnostics: The figures on which `converged` is based.
        timing: The seconds that each stage took: prepare, compile, warm-up, sample and collect.
    """

    def __init__(self, specification: Specification, posterior: Posterior, draws: Draws, run: Run) -> None:
        self._specification = specification
        self._posterior = posterior
        self._draws = draws
        self._run = run
        self._results = specification.family.results(posterior, run.seed)
        self._backend = BACKENDS[run.backend]
        self.backend = run.backend
        self.random_seed = run.seed
        self.diagnostics = draws.diagnostics
        self.converged = not draws.diagnostics.problems
        self.timing = run.timing

    def estimates(
        self, standardized: bool = False, prob: float = 0.95, parameterization: str = "theta"
    ) -> pd.DataFrame:
        """Return the estimates, with a row for each row of the parameter table and for each `:=`.

        The columns `median`, `lower` and `upper` are quantiles of the draws, and the share `prob` of the
        draws lies between the last two. With `standardized=True` the values are lavaan's std.all, computed
        in each draw. `parameterization` puts ordinal variables on lavaan's "theta" or "delta" scale.
        """
        if parameterization not in ("theta", "delta"):
            raise SemError(f"parameterization must be 'theta' or 'delta', not {parameterization!r}.")
        units = self._results.delta_units() if parameterization == "delta" else None
        table = self._posterior.estimates(standardized, prob, units)
        return table.assign(prior="") if self._run.program else table

    def r_squared(self) -> pd.Series:
        """Return the share of each outcome's and each indicator's variance that its predictors explain."""
        return self._posterior.r_squared()

    def summary(self, prob: float = 0.95) -> Summary:
        """Return the estimates, standardized values, R² and diagnostics, laid out like lavaan's summary."""
        chains, draws, _ = self._posterior.values.shape
        facts = {
            "Back end": f"{self._backend.title}: {self._draws.method}",
            "Draws": f"{chains} {'chains' if chains > 1 else 'chain'} of {draws:,}, seed {self.random_seed}",
        }
        is_own_program = self._run.program or self._draws.what_ran == RAN_AS_PRINTED
        if self._backend.uses_family_likelihood and not (is_own_program or self._posterior.plan.prior_only):
            facts |= self._results.likelihood_facts()
        return summarize(self._results, facts, prob, bool(self._run.program), self._draws.added)

    def left_out(self) -> pd.Series:
        """Return the reason why each row that was not fitted was left out, on the index of your data.

        A summary only counts these rows.
        """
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
        """Return the information criteria, on the deviance scale.

        They are DIC with Spiegelhalter's penalty, DIC with Plummer's penalty, WAIC and PSIS-LOO. The
        "marginal" likelihood has the latent variables integrated out, so its criteria are about predicting
        new people. The "conditional" likelihood takes the latent variables as given, so its criteria are
        about predicting new data from the same people. The column `penalty` is the effective number of
        parameters, `se` is the sampling error, and `mcse` is the Monte Carlo error.
        """
        return results_of(self).criteria(likelihood).table.copy()

    def casewise_criteria(self, likelihood: str = "marginal") -> pd.DataFrame:
        """Return each case's share of each criterion, and its Pareto k, on the index of your data.

        Under the marginal likelihood, a two-level model has a row for each cluster instead.
        """
        index = self._results.unit_index(likelihood)
        pointwise = results_of(self).criteria(likelihood).pointwise
        return pointwise.set_axis(index[pointwise.index]).assign(likelihood=likelihood)

    def log_marginal_likelihood(self) -> Estimate:
        """Estimate the log marginal likelihood by bridge sampling.

        The result has the estimate as `value` and its Monte Carlo error as `mcse`. A marginal likelihood
        depends on how wide the priors are.
        """
        self._require_priors()
        return results_of(self).evidence

    def fit_indices(self, prob: float = 0.95) -> pd.DataFrame:
        """Return the posterior predictive p-value and the indices of fit, such as BRMSEA, BCFI and SRMR.

        The p-value, `ppp`, is that of the likelihood-ratio statistic. It and `srmr` are single values, with
        no interval. An index that the model leaves undefined is NaN, and the column `note` says why.
        """
        return results_of(self).fit_indices(prob)

    def residuals(self, prob: float = 0.95) -> pd.DataFrame:
        """Return the residual correlations, which are the observed minus the implied ones.

        The intervals are those of the observed minus the replicated correlations.
        """
        return residual_table(results_of(self).correlations(), prob)

    def table_checks(self) -> pd.DataFrame:
        """Compare Pearson's statistic in the data and in replicates, for each ordinal variable and pair."""
        return results_of(self).table_checks()

    def modification_indices(self) -> pd.DataFrame:
        """Estimate what would happen if each fixed, tied or absent term were freed.

        The table says how the deviance would change, and how the term itself would.
        """
        return results_of(self).modification_indices()

    def prior_sensitivity(self) -> pd.DataFrame:
        """Return each parameter's sensitivity to power-scaling the priors and the likelihood.

        The table also shows any conflict between a prior and the data.
        """
        self._require_priors()
        self._results.require_exact("Sensitivities")
        return prior_sensitivity(self._posterior, results_of(self).linearization)

    def effects(self, standardized: bool = False, prob: float = 0.95) -> pd.DataFrame:
        """Return the direct, indirect and total effect of each predictor on each outcome it leads to."""
        return self._results.effects(standardized, prob)

    def reliability(self, prob: float = 0.95) -> pd.DataFrame:
        """Return each factor's omega, which is the factor's share of the variance of its items' sum.

        Reversed items are turned around first. Ordinal items enter the sum as their category numbers.
        `ordinal_omega` is the same figure for their latent responses instead, each with unit variance.
        """
        return self._results.reliability(prob)

    def icc(self, prob: float = 0.95) -> pd.DataFrame:
        """Return the intraclass correlation of each variable that is on both levels.

        This is the share of the variable's implied variance that is on level 2.
        """
        return self._results.intraclass_correlations(prob)

    def probability(self, hypothesis: str, standardized: bool = False) -> float:
        """Return the posterior probability of a hypothesis, as the share of draws in which it holds.

        The hypothesis compares labels, as in "a*b > 0" or "a > 0 & b > a". It is an error if the answer is
        undefined in any draw, as it is for the root of a negative number.
        """
        return probability(self._posterior, hypothesis, standardized)

    def scores(self, data: Data | None = None, level: int = 1) -> pd.DataFrame:
        """Return factor scores, for the fitted cases or for the new ones in `data`.

        Each latent variable has a column with its posterior mean, and a column `name_sd` with its posterior
        SD. A two-level model also has cluster effects, as `name.l2`, and `level=2` gives a row for each
        cluster.
        """
        self._require_likelihood()
        if level not in [block.key.level for block in self._posterior.plan.blocks]:
            raise SemError(f"The model has no level {level!r}.")
        return self._results.scores(data, level)

    def plausible_values(
        self, data: Data | None = None, draws: int = 20, random_seed: int | None = None
    ) -> pd.DataFrame:
        """Return draws of the latent variables, indexed by draw and by the index of your data."""
        return self._results.plausible_values(data, draws, self._rng("plausible", draws, random_seed))

    def predict(self, data: Data, outcomes: str | Sequence[str] | None = None) -> pd.DataFrame:
        """Predict each outcome from the rest of its row in `data`.

        Each outcome has a column with its predictive mean, and a column `name_sd` with its predictive SD. An
        ordinal outcome has a probability for each category, as `name=category`.

        By default, the outcomes are the modelled columns that `data` lacks. If it lacks none, they are the
        variables at the end of the regressions. If there are no regressions, each variable is predicted in
        turn.
        """
        self._require_likelihood()
        return self._results.predict(data, outcomes)

    def predictive(self, draws: int = 100, random_seed: int | None = None) -> pd.DataFrame:
        """Simulate a data set from each of `draws` draws, indexed by draw and by the index of your data.

        The data sets have the groups, covariates and missing cells of the fitted data. If the fit was made
        with `prior_only=True`, they are prior predictive.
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
        """Compare a statistic of your choice between the data and simulated data sets.

        `discrepancy(data)` computes the statistic, and may return several numbers. If it takes two
        arguments, the second has the draw's implied `.mean` and `.cov`, or is a dict of those by group. In
        the result, `ppp` is the share of simulated data sets whose value exceeds that of the data.
        """
        rng = self._rng("check", draws, random_seed)
        self._posterior.dataset.require_cases("Predictive checks")
        return predictive_check(self._results.simulator(), self._posterior, discrepancy, draws, prob, rng)

    def plot_paths(self, standardized: bool = False) -> Figure:
        """Draw a path diagram with the summary's estimates.

        The figure's `savefig` method writes SVG, PDF or PNG.
        """
        from semsyntax.output.plots.paths import path_diagram

        estimates = list(map(typical, self._posterior.quantities(standardized)))
        warning = "" if self.converged else "NOT converged"
        return path_diagram(self._posterior.table, estimates, warning)

    def plot_residuals(self) -> Figure:
        """Draw the residual correlations of `residuals()` as a heat map for each group and level."""
        from semsyntax.output.plots import checks

        return checks.residual_maps(self.residuals(), self._posterior.plan)

    def plot_predictive(self, variables: str | Sequence[str] | None = None) -> Figure:
        """Draw each outcome's distribution in the data and in simulated data sets."""
        from semsyntax.output.plots import checks

        names = strings("variables", variables)
        return checks.predictive_distributions(self._results, names, self._rng("plot", draws=1, seed=None))

    def plot_priors(self, terms: str | Sequence[str] | None = None) -> Figure:
        """Draw the prior beside the posterior, for every parameter or for the terms or labels in `terms`."""
        from semsyntax.output.plots import checks

        self._require_priors()
        return checks.priors_and_posteriors(self._posterior, strings("terms", terms))

    def save(self, path: FilePath) -> None:
        """Save the fit as one NetCDF file, which `load` reads.

        The file holds the model's data too. It is written whole or not at all.
        """
        netcdf.write(path, self._specification, self._results, self._draws, self._run)

    def report(self, path: FilePath) -> None:
        """Write a report on the fit as one self-contained HTML page.

        It has the diagram, the estimates, the diagnostics, the model's fit, the priors, the code and the
        seed.
        """
        plan = self._posterior.plan

        def priors() -> pd.DataFrame:
            self._require_priors()
            return prior_table(plan)

        text = page(
            {"Fit indices": self.fit_indices, "Information criteria": self.criteria, "Priors": priors},
            lambda: self.plot_paths(standardized=True),
            summary=self.summary(),
            converged=self.converged,
            syntax=self._specification.text.strip("\n"),
            code=self._run.program
            or self._backend.program(self._specification.family, plan, self._draws.form),
            what_ran=self._draws.what_ran
            or "The saved fit does not record whether this is the text that ran.",
            provenance={"Seed": self.random_seed, **self._run.versions},
        )
        write_file(path, text)

    @cached_property
    def idata(self) -> Any:
        """The fit as an ArviZ DataTree.

        Its groups are posterior, sample_stats, observed_data and log_likelihood, which is the marginal one.
        The posterior also has whatever an edited program added. If the edit changed the likelihood,
        log_likelihood is the program's own `log_lik`, if it has one.
        """
        return to_tree(self._results, self._draws, self._run.same_likelihood)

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
        """Return the generator of `draws` draws for one purpose, by default from the fit's seed."""
        self._require_likelihood()
        check_count("draws", draws, 1)
        check_count("random_seed", 0 if seed is None else seed, 0)
        return self._results.rng(purpose, seed)


def load(path: FilePath) -> Fit:
    """Load a fit that `Fit.save` wrote.

    The loaded fit has every method, and it needs neither Stan nor JAGS.
    """
    return Fit(*netcdf.read(path))


def results_of(fit: Fit) -> Results:
    """Return a fit's results, or refuse if it has no posterior or an edit has changed its likelihood."""
    if fit._posterior.plan.prior_only:
        raise SemError("This needs a posterior, and the fit was made with prior_only=True.")
    fit._require_likelihood()
    return fit._results
