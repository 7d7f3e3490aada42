"""Fitting a plan, and the object that holds the result."""

import warnings
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from semsyntax import backends
from semsyntax.backends.request import Draws, Request, Settings, Timer
from semsyntax.errors import ConvergenceWarning
from semsyntax.numeric.density import Density
from semsyntax.numeric.guess import first_guess
from semsyntax.numeric.identification import check_identified
from semsyntax.numeric.latent import draw_cases, residual_reliability
from semsyntax.numeric.mode import find_mode, scatter
from semsyntax.plan.parts import Plan
from semsyntax.plan.signs import Signs
from semsyntax.posterior.estimates import Posterior
from semsyntax.posterior.tree import to_tree
from semsyntax.progress import watch
from semsyntax.report.summary import Summary, summarize, verdict
from semsyntax.syntax.tree import Definition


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

    @cached_property
    def idata(self) -> Any:
        """An ArviZ DataTree: posterior, sample_stats, the marginal log_likelihood and observed_data."""
        return to_tree(self._posterior, self._draws.sample_stats)

    def __repr__(self) -> str:
        state = "converged" if self.converged else "NOT converged"
        return f"<Fit on {backends.BACKENDS[self.backend]}, {state}: see .summary() and .estimates()>"


def fit_plan(
    plan: Plan, definitions: Sequence[Definition], backend: str, settings: Settings, seed: int, timer: Timer
) -> Fit:
    rng = np.random.default_rng(seed)
    with timer.stage("prepare"), watch("Finding the mode", settings.progress):
        density = Density(plan)
        check_identified(density)
        mode = find_mode(density, first_guess(density), rng)
        at_mode = density.prior(mode.free)[0].values
        request = Request(
            plan,
            density.coordinates,
            settings,
            mode=mode.free,
            starts=scatter(density, mode, settings.chains, rng),
            covariance=mode.covariance,
            signs=Signs(plan, at_mode, 1 / np.diag(mode.covariance)),
            draw_cases=lambda values: draw_cases(plan.block, values, rng),
            reliability=residual_reliability(plan.block, at_mode),
            rng=rng,
            timer=timer,
        )
    draws = backends.sample(backend, request)
    if draws.diagnostics.problems:
        package = str(Path(__file__).parent)
        warnings.warn(verdict(draws.diagnostics), ConvergenceWarning, skip_file_prefixes=(package,))
    posterior = Posterior(plan, tuple(definitions), draws.values, draws.diagnostics)
    return Fit(posterior, draws, backend, seed, timer.seconds)
