"""Fitting a plan, and the object that holds the result."""

import warnings
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from semsyntax import backends
from semsyntax.backends.request import Draws, Settings, Timer, check_count
from semsyntax.data.dataset import Dataset
from semsyntax.errors import ConvergenceWarning
from semsyntax.plan.parts import Plan
from semsyntax.posterior.estimates import Posterior
from semsyntax.posterior.predictive import predictive_data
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
        self.backend = backend
        self.random_seed = seed
        self.diagnostics = draws.diagnostics
        self.converged = not draws.diagnostics.problems
        self.timing = timing

    def estimates(self, standardized: bool = False, prob: float = 0.95) -> pd.DataFrame:
        """A row for each row of the parameter table and each `:=`.

        `lower` and `upper` are quantiles of the draws with `prob` between them. `standardized` gives
        lavaan's std.all, computed in each draw.
        """
        return self._posterior.estimates(standardized, prob)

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
        return summarize(self._posterior, facts, prob)

    def predictive(self, draws: int = 100, random_seed: int | None = None) -> pd.DataFrame:
        """Simulated data sets, one for each of `draws` draws, indexed by draw and by the input's index.

        They have the fitted data's groups, covariates and missing cells. After `prior_only=True` they are
        prior predictive. By default the seed is the fit's.
        """
        check_count("draws", draws, 1)
        return predictive_data(self._posterior, draws, self._rng(random_seed))

    @cached_property
    def idata(self) -> Any:
        """An ArviZ DataTree: posterior, sample_stats, the marginal log_likelihood and observed_data."""
        return to_tree(self._posterior, self._draws.sample_stats)

    def __repr__(self) -> str:
        state = "converged" if self.converged else "NOT converged"
        return f"<Fit on {backends.BACKENDS[self.backend]}, {state}: see .summary() and .estimates()>"

    def _rng(self, seed: int | None = None) -> np.random.Generator:
        """A stream of its own for each call, so that no result depends on what was asked for before."""
        check_count("random_seed", seed or 0, 0)
        return np.random.default_rng([self.random_seed if seed is None else seed, 1])


def fit_plan(
    plan: Plan,
    table: ParameterTable,
    dataset: Dataset,
    backend: str,
    settings: Settings,
    seed: int,
    timer: Timer,
) -> Fit:
    draws = sample(plan, backend, settings, np.random.default_rng(seed), timer)
    if draws.diagnostics.problems:
        package = str(Path(__file__).parent)
        warnings.warn(verdict(draws.diagnostics), ConvergenceWarning, skip_file_prefixes=(package,))
    posterior = Posterior(plan, table, dataset, draws.stated, draws.diagnostics)
    return Fit(posterior, draws, backend, seed, timer.seconds)
