"""Fitting a plan, and the object that holds the result."""

import warnings
from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from semsyntax import backends
from semsyntax.analysis.integration import METHODS
from semsyntax.backends.request import Draws, Settings, Timer, check_count
from semsyntax.data.dataset import Dataset
from semsyntax.data.frames import Data
from semsyntax.errors import ConvergenceWarning, SemError
from semsyntax.plan.parts import Plan
from semsyntax.posterior import level_scores
from semsyntax.posterior.assessment import Assessment
from semsyntax.posterior.batches import Estimate
from semsyntax.posterior.effects import effects, intraclass_correlations, probability, reliability
from semsyntax.posterior.estimates import Posterior
from semsyntax.posterior.fit_indices import fit_indices, ordinal_fit_indices
from semsyntax.posterior.level_indices import level_fit_indices
from semsyntax.posterior.misfit import modification_indices, residual_correlations
from semsyntax.posterior.ordinal_checks import table_checks
from semsyntax.posterior.predictive import predictive_check, predictive_data
from semsyntax.posterior.scores import plausible_values, predict, scores
from semsyntax.posterior.sensitivity import prior_sensitivity
from semsyntax.posterior.tree import to_tree
from semsyntax.report.summary import Summary, summarize, verdict
from semsyntax.sampling import sample
from semsyntax.table.rows import ParameterTable


class Fit:
    """A fitted model.

    Attributes:
        backend: "stan" or "jags".
        random_seed: the seed that gives these draws again, also when none was asked for.
        converged: whether R-hat, the effective sample sizes and the divergences all pass.
        diagnostics: the figures behind `converged`.
        timing: seconds by stage: prepare, compile, warm-up, sample, collect.
    """

    def __init__(
        self, posterior: Posterior, draws: Draws, backend: str, seed: int, timing: dict[str, float]
    ) -> None:
        self._posterior, self._draws = posterior, draws
        self._assessment = Assessment(posterior, seed)
        self.backend = backend
        self.random_seed = seed
        self.diagnostics = draws.diagnostics
        self.converged = not draws.diagnostics.problems
        self.timing = timing

    def estimates(
        self, standardized: bool = False, prob: float = 0.95, parameterization: str = "theta"
    ) -> pd.DataFrame:
        """A row for each row of the parameter table and each `:=`.

        `lower` and `upper` are quantiles of the draws with `prob` between them. `standardized` gives
        lavaan's std.all, computed in each draw. Ordinal variables are on lavaan's "theta" or "delta" scale.
        """
        if parameterization not in ("theta", "delta"):
            raise SemError(f"parameterization must be 'theta' or 'delta', not {parameterization!r}.")
        return self._posterior.estimates(standardized, prob, parameterization == "delta")

    def r_squared(self) -> pd.Series:
        """The share of each outcome's and indicator's variance that its predictors explain."""
        return self._posterior.r_squared()

    def summary(self, prob: float = 0.95) -> Summary:
        """The estimates, standardized values, R² and diagnostics, laid out like lavaan's summary."""
        chains, draws, _ = self._posterior.values.shape
        facts = {
            "Back end": f"{backends.BACKENDS[self.backend]}: {self._draws.method}",
            "Draws": f"{chains} chain{'s' * (chains > 1)} of {draws:,}, seed {self.random_seed}",
        }
        plan = self._posterior.plan
        if plan.is_ordinal and self.backend == "stan" and not plan.prior_only:
            facts["Likelihood"] = "; ".join(
                dict.fromkeys(METHODS[plan.method_for(block)] for block in plan.blocks)
            )
        return summarize(self._posterior, facts, self._assessment.conflicts, prob)

    def criteria(self, likelihood: str = "marginal") -> pd.DataFrame:
        """DIC with Spiegelhalter's and with Plummer's penalty, WAIC and PSIS-LOO, on the deviance scale.

        The "marginal" likelihood has the latent variables integrated out, and speaks of new people. The
        "conditional" one is given them, and speaks of new data from the same people. `penalty` is the
        effective number of parameters, `se` the sampling error, and `mcse` the Monte Carlo error.
        """
        return assessment_of(self).criteria(likelihood).table.copy()

    def casewise_criteria(self, likelihood: str = "marginal") -> pd.DataFrame:
        """Each case's share of each criterion, and its Pareto k, on the input's index.

        The marginal ones of a two-level model are by cluster.
        """
        index = self._posterior.dataset.require_cases("Criteria for single cases")
        pointwise = assessment_of(self).criteria(likelihood).pointwise
        if self._posterior.plan.levels and likelihood == "marginal":
            index = self._posterior.dataset.cluster_index
        return pointwise.set_axis(index[pointwise.index]).assign(likelihood=likelihood)

    def log_marginal_likelihood(self) -> Estimate:
        """By bridge sampling, with `value` and `mcse`. It depends on the priors' widths."""
        return assessment_of(self).evidence

    def fit_indices(self, prob: float = 0.95) -> pd.DataFrame:
        """The predictive p-value of the likelihood-ratio statistic, BRMSEA, BCFI and the like, and SRMR."""
        found = assessment_of(self)
        if self._posterior.plan.is_ordinal:
            return ordinal_fit_indices(self._posterior, found.checks, prob)
        if self._posterior.plan.levels:
            return level_fit_indices(self._posterior, found.saturated_levels, found.divergence.mean(), prob)
        return fit_indices(
            self._posterior, found.saturated, found.divergence.mean(), prob, found.rng("baseline")
        )

    def residuals(self, prob: float = 0.95) -> pd.DataFrame:
        """Observed minus implied correlations. The intervals are of observed minus replicated ones."""
        found = assessment_of(self)
        if self._posterior.plan.levels:
            levels = [own for group in found.saturated_levels for own in group.correlations()]
            return residual_correlations(self._posterior, levels, prob)
        groups = found.checks if self._posterior.plan.is_ordinal else found.saturated
        return residual_correlations(self._posterior, groups, prob)

    def table_checks(self) -> pd.DataFrame:
        """For each ordinal variable and each pair: Pearson's statistic in the data and in replicates."""
        return table_checks(assessment_of(self).checks)

    def modification_indices(self) -> pd.DataFrame:
        """For each fixed, tied or absent term: how the deviance and the term would change if freed."""
        self._assessment.require_continuous("Modification indices")
        if self._posterior.plan.levels:
            raise SemError("Modification indices are not supported for two-level models. See residuals().")
        return modification_indices(self._posterior, assessment_of(self).linearization)

    def prior_sensitivity(self) -> pd.DataFrame:
        """By parameter: sensitivity to power-scaling the priors and the likelihood, and any conflict."""
        self._assessment.require_exact("Sensitivities")
        return prior_sensitivity(self._posterior, assessment_of(self).linearization)

    def effects(self, standardized: bool = False, prob: float = 0.95) -> pd.DataFrame:
        """The direct, indirect and total effect of each predictor on each outcome that it leads to."""
        return effects(self._posterior, standardized, prob)

    def reliability(self, prob: float = 0.95) -> pd.DataFrame:
        """Omega for each factor: its share of the variance of its items' sum, with reversed items turned."""
        return reliability(self._posterior, prob)

    def icc(self, prob: float = 0.95) -> pd.DataFrame:
        """For each variable on both levels, the share of its implied variance that is on level 2."""
        return intraclass_correlations(self._posterior, prob)

    def probability(self, hypothesis: str, standardized: bool = False) -> float:
        """The share of draws in which a comparison of labels holds, such as "a*b > 0" or "a > 0 & b > a"."""
        return probability(self._posterior, hypothesis, standardized)

    def scores(self, data: Data | None = None, level: int = 1) -> pd.DataFrame:
        """Each latent variable's posterior mean, and its SD as `name_sd`, for these cases or new ones.

        A two-level model also has cluster effects, as `name.l2`; `level=2` gives a row for each cluster.
        """
        if level not in ((1, 2) if self._posterior.plan.levels else (1,)):
            raise SemError(f"The model has no level {level!r}.")
        if self._posterior.plan.levels:
            return level_scores.scores(self._posterior, data, level, self._assessment.rng("scores"))
        return scores(self._posterior, data, self._assessment.rng("scores"))

    def plausible_values(
        self, data: Data | None = None, draws: int = 20, random_seed: int | None = None
    ) -> pd.DataFrame:
        """Draws of the latent variables, indexed by draw and by the input's index."""
        draw = level_scores.plausible_values if self._posterior.plan.levels else plausible_values
        return draw(self._posterior, data, draws, self._rng("plausible", draws, random_seed))

    def predict(self, data: Data, outcomes: str | Sequence[str] | None = None) -> pd.DataFrame:
        """The predictive mean of each outcome given the rest of each row, and its SD as `name_sd`.

        The default outcomes are the modelled columns that `data` lacks; if none, those at the end of the
        regressions; if there are no regressions, each variable in turn. An ordinal outcome has a
        probability for each category, as `name=category`.
        """
        work = level_scores.predict if self._posterior.plan.levels else predict
        return work(self._posterior, data, outcomes, self._assessment.rng("predict"))

    def predictive(self, draws: int = 100, random_seed: int | None = None) -> pd.DataFrame:
        """Simulated data sets, one for each of `draws` draws, indexed by draw and by the input's index.

        They have the fitted data's groups, covariates and missing cells. After `prior_only=True` they are
        prior predictive.
        """
        return predictive_data(self._posterior, draws, self._rng("predictive", draws, random_seed))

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
        return predictive_check(
            self._posterior, discrepancy, draws, prob, self._rng("check", draws, random_seed)
        )

    @cached_property
    def idata(self) -> Any:
        """An ArviZ DataTree: posterior, sample_stats, the marginal log_likelihood and observed_data."""
        return to_tree(self._posterior, self._draws.sample_stats)

    def __repr__(self) -> str:
        state = "converged" if self.converged else "NOT converged"
        return f"<Fit on {backends.BACKENDS[self.backend]}, {state}: see .summary() and .estimates()>"

    def _rng(self, purpose: str, draws: int, seed: int | None) -> np.random.Generator:
        """By default from the fit's seed."""
        check_count("draws", draws, 1)
        check_count("random_seed", 0 if seed is None else seed, 0)
        return self._assessment.rng(purpose, seed)


def assessment_of(fit: Fit) -> Assessment:
    if fit._posterior.plan.prior_only:
        raise SemError("This needs a posterior, and the fit was made with prior_only=True.")
    return fit._assessment


def fit_plan(
    plan: Plan,
    table: ParameterTable,
    dataset: Dataset,
    backend: str,
    settings: Settings,
    seed: int,
    timer: Timer,
) -> Fit:
    plan, draws = sample(plan, backend, settings, np.random.default_rng(seed), timer)
    if draws.diagnostics.problems:
        package = str(Path(__file__).parent)
        warnings.warn(verdict(draws.diagnostics), ConvergenceWarning, skip_file_prefixes=(package,))
    posterior = Posterior(plan, table, dataset, draws.stated, draws.diagnostics)
    return Fit(posterior, draws, backend, seed, timer.seconds)
