"""The entry points: Model, and cfa(), sem() and growth()."""

import inspect
import os
import secrets
from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Any

import pandas as pd

from semsyntax import backends
from semsyntax.analysis.structure import Structure, analyze
from semsyntax.backends.request import Settings, Timer, check_count
from semsyntax.data.frames import Data, numeric_columns, read_frame
from semsyntax.data.sample import Sample, summarize
from semsyntax.errors import SemError, suggestion
from semsyntax.fit import Fit, fit_plan
from semsyntax.plan.build import build_plan
from semsyntax.plan.parts import Plan
from semsyntax.priors.choice import PriorChoice, PriorOption
from semsyntax.report.priors import prior_table
from semsyntax.syntax.formulas import read_model
from semsyntax.table.build import TableOptions, build_table

_NOT_YET = {
    **dict.fromkeys(
        ("group", "groups", "group_equal", "group_partial", "wiggle", "wiggle_sd"), "Several groups are"
    ),
    **dict.fromkeys(("sample_cov", "sample_mean", "sample_nobs"), "Summary statistics in place of data are"),
    "ordered": "Ordinal variables are",
    "cluster": "Two-level models are",
    "prior_only": "Sampling from the prior is",
}


class Model:
    """A structural equation model in lavaan's syntax, always with a mean structure.

    Args:
        syntax: the model.
        data: a DataFrame or a CSV file's path. Without it there is a table and code, but no fit.
        kind: "cfa", "sem" or "growth": the defaults of lavaan's function of that name.
        std_lv: scale each factor by fixing its (residual) variance to 1, not its first loading.
        orthogonal: fix the automatic covariances among factors to 0.
        fixed_x: condition on the observed covariates, rather than model them.
        priors: None for the unit-free defaults, "blavaan" for blavaan's, or a dict by class of
            parameter, such as {"loading": "normal(0, 1)"}. prior() in the syntax wins over all.
    """

    def __init__(
        self,
        syntax: str,
        data: Data | None = None,
        kind: str = "sem",
        *,
        std_lv: bool = False,
        orthogonal: bool = False,
        fixed_x: bool = True,
        priors: PriorOption = None,
        **others: object,
    ) -> None:
        _refuse(others, _keywords(Model))
        self.syntax = syntax
        self.kind = kind
        self._table = build_table(read_model(syntax), TableOptions(kind, std_lv, orthogonal, fixed_x))
        self._prior_choice = PriorChoice.from_option(priors)
        self._sample = None if data is None else self._read(read_frame(data))

    @property
    def table(self) -> pd.DataFrame:
        """The parameter table, as lavaan builds it."""
        return self._table.to_frame()

    @cached_property
    def structure(self) -> Structure:
        """What the analyzer found, and the shortcuts that follow. Prints in words."""
        return analyze(self._table)

    @property
    def priors(self) -> pd.DataFrame:
        """Every free parameter, its prior, and where the prior comes from."""
        return prior_table(self._plan)

    def code(self, backend: str = "stan") -> str:
        """This model's own Stan or JAGS program. Needs no data and no toolchain."""
        backends.check_backend(backend)
        return backends.program(backend, self._plan)

    def fit(
        self,
        backend: str = "stan",
        draws: int = 1000,
        tune: int | None = None,
        chains: int = 4,
        cores: int | None = None,
        random_seed: int | None = None,
        progress: bool = True,
        *,
        specialize: bool = False,
        max_iterations: int | None = None,
        **others: object,
    ) -> Fit:
        """Samples the posterior, and warns with ConvergenceWarning if that fails.

        Args:
            backend: "stan" or "jags".
            draws: how many draws each chain keeps. A chain may run longer and be thinned.
            tune: warm-up iterations for each chain; None lets the back end choose.
            chains: how many chains.
            cores: how many chains run at once; None uses every core.
            random_seed: the same seed gives the same draws, whatever `cores` is.
            progress: show progress on stderr for work that takes more than two seconds.
            specialize: run exactly the text of code(backend). Otherwise Stan runs its precompiled shared
                program, and JAGS may sample small residuals in a form that mixes faster.
            max_iterations: where each JAGS chain stops if it has not converged; 200,000 by default.
        """
        _refuse(others, _keywords(Model.fit))
        backends.check_backend(backend)
        if self._sample is None:
            raise SemError("This model has no data to fit. Use Model(syntax, data).")
        cores = _available_cores() if cores is None else cores
        settings = Settings(draws, tune, chains, cores, progress, specialize, max_iterations)
        seed = secrets.randbelow(2**31) if random_seed is None else random_seed
        check_count("random_seed", seed, 0)
        timer = Timer()
        with timer.stage("prepare"):
            plan = self._plan
        return fit_plan(plan, self._table.definitions, backend, settings, seed, timer)

    def __repr__(self) -> str:
        roles = self._table.roles
        cases = f"{self._sample.size:,} cases" if self._sample else "no data"
        variables = f"{len(roles.observed)} observed and {len(roles.latent)} latent variables"
        title = f"Model({self.kind}): {variables}, {cases}"
        try:
            return f"{title}\n{self.priors[['lhs', 'op', 'rhs', 'prior', 'source']].to_string(index=False)}"
        except SemError as error:
            return f"{title}\n{error}"

    @cached_property
    def _plan(self) -> Plan:
        return build_plan(self._table, self.structure, self._sample, self._prior_choice)

    def _read(self, frame: pd.DataFrame) -> Sample:
        roles, mentions = self._table.roles, self._table.mentions
        return summarize(
            roles.observed, numeric_columns(frame, {name: mentions[name] for name in roles.observed})
        )


def cfa(syntax: str, data: Data, **options: Any) -> Fit:
    """Model(syntax, data, "cfa").fit() in one call, with the options of both."""
    return _fit_at_once(syntax, data, "cfa", options)


def sem(syntax: str, data: Data, **options: Any) -> Fit:
    """Model(syntax, data, "sem").fit() in one call, with the options of both."""
    return _fit_at_once(syntax, data, "sem", options)


def growth(syntax: str, data: Data, **options: Any) -> Fit:
    """Model(syntax, data, "growth").fit() in one call, with the options of both."""
    return _fit_at_once(syntax, data, "growth", options)


def _fit_at_once(syntax: str, data: Data, kind: str, options: dict[str, Any]) -> Fit:
    of_model = {name: options.pop(name) for name in _keywords(Model) if name in options and name != "kind"}
    of_fit = {name: options.pop(name) for name in _keywords(Model.fit) if name in options}
    _refuse(options, {*_keywords(Model), *_keywords(Model.fit)} - {"kind"})
    return Model(syntax, data, kind, **of_model).fit(**of_fit)


def _keywords(function: Any) -> list[str]:
    return [
        name
        for name, found in inspect.signature(function).parameters.items()
        if found.default is not found.empty
    ]


def _refuse(options: Mapping[str, object], known: Iterable[str]) -> None:
    for name, value in options.items():
        if name not in _NOT_YET:
            raise SemError(f"There is no option '{name}'.{suggestion(name, known)}")
        if value is not None and value is not False:
            raise SemError(f"{_NOT_YET[name]} not supported yet, so the option '{name}' cannot be used.")


def _available_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
