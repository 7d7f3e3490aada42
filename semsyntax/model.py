"""The entry points: Model, and cfa(), sem() and growth()."""

import html
import inspect
import os
import secrets
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from semsyntax.backends import backend_named
from semsyntax.backends.request import Settings, Timer
from semsyntax.data.files import read_text
from semsyntax.data.frames import Data
from semsyntax.errors import SemError, suggestion
from semsyntax.fit import Fit
from semsyntax.fitting import fit_model
from semsyntax.frontend.analysis.structure import ModelStructure
from semsyntax.frontend.priors.choice import PriorChoice, PriorOption
from semsyntax.frontend.table.options import TableOptions, equal_sets, small_sd, strings, wiggle_sds
from semsyntax.output.report.priors import prior_table
from semsyntax.plan.parts import Plan
from semsyntax.specification import DataOptions, specify
from semsyntax.support.counts import check_count
from semsyntax.support.writing import FilePath, as_path, write_folder

if TYPE_CHECKING:
    from matplotlib.figure import Figure  # slow to import

type Strings = str | Sequence[str] | None


class Model:
    """A structural equation model in lavaan's syntax, always with a mean structure.

    Args:
        syntax: the model.
        data: a DataFrame or a file's path. Missing values are handled by full information. Without
            data or sample_cov there is a table and code, but no posterior.
        kind: "cfa", "sem" or "growth": the defaults of lavaan's function of that name.
        std_lv: scale each factor by fixing its (residual) variance to 1, not its first loading.
        orthogonal: fix the automatic covariances among factors to 0.
        fixed_x: condition on the observed covariates, rather than model them. The default is True.
        group: the column that holds the groups, which come in order of appearance.
        groups: the groups' labels in the order wanted; enough by itself where there are no data.
        group_equal: the sets of parameters that are equal across groups, such as ["loadings", "intercepts"].
        group_partial: exceptions to group_equal, such as ["visual =~ x2", "x3 ~ 1"].
        wiggle: sets from group_equal, or labels, whose equalities hold only approximately.
        wiggle_sd: the prior SD of each difference from the first, in the parameter's units; 0.1 by default.
        priors: None for the unit-free defaults, "blavaan" for blavaan's, or a dict by class of
            parameter, such as {"loading": "normal(0, 1)"}. prior() in the syntax wins over all.
        cross_loadings: free every absent cross-loading, under a prior with this standardized SD (True: 0.1).
        residual_correlations: the same for every absent correlation between indicators' residuals.
        sample_cov: in place of data, a DataFrame of unbiased covariances; a list of them for groups.
        sample_mean: the means that go with sample_cov.
        sample_nobs: the number of cases that goes with sample_cov.
        ordered: ordinal variables: True, their names, or {name: number of categories}.
        method: for ordinal variables: "table", "quadrature", "factors" or "responses", all exact, of
            which the analyzer picks the first that applies; or "pairwise", which is approximate.
        cluster: the cluster column of a two-level model.
        missing_codes: values that stand for missing, such as -999 or [-9, "refused"]; or a dict by column.
        real_values: values that look like codes for missing but are real, in the same forms.
    """

    def __init__(
        self,
        syntax: str,
        data: Data | None = None,
        kind: str = "sem",
        *,
        std_lv: bool = False,
        orthogonal: bool = False,
        fixed_x: bool | None = None,
        group: str | None = None,
        groups: Sequence[object] | None = None,
        group_equal: Strings = None,
        group_partial: Strings = None,
        wiggle: Strings = None,
        wiggle_sd: float | Sequence[float] | None = None,
        priors: PriorOption = None,
        cross_loadings: float | None = None,
        residual_correlations: float | None = None,
        sample_cov: Any = None,
        sample_mean: Any = None,
        sample_nobs: Any = None,
        ordered: bool | Strings | Mapping[str, int] = None,
        method: str | None = None,
        cluster: str | None = None,
        missing_codes: Any = None,
        real_values: Any = None,
        **others: object,
    ) -> None:
        _refuse(others, _keywords(Model))
        self.syntax = syntax
        self.kind = kind
        options = TableOptions(
            kind,
            std_lv,
            orthogonal,
            fixed_x,
            group_equal=equal_sets(group_equal),
            group_partial=strings("group_partial", group_partial),
            wiggle=wiggle_sds(wiggle, wiggle_sd),
            cross_loadings=small_sd("cross_loadings", cross_loadings),
            residual_correlations=small_sd("residual_correlations", residual_correlations),
        )
        given = DataOptions(
            data,
            group,
            groups,
            ordered,
            cluster,
            missing_codes,
            sample_cov,
            sample_mean,
            sample_nobs,
            real_values,
        )
        self._specification = specify(syntax, given, options, PriorChoice.from_option(priors), method or "")

    @property
    def groups(self) -> list[str]:
        """The groups' labels, in the order of the table's `group` numbers; empty for a single group."""
        return list(self._specification.table.groups)

    @property
    def table(self) -> pd.DataFrame:
        """The parameter table, as lavaan builds it."""
        return self._specification.table.to_frame()

    @cached_property
    def structure(self) -> ModelStructure:
        """What the analyzer found, and the shortcuts that follow. Prints in words."""
        given = self._specification
        structures = tuple(block.structure for block in given.equations.blocks)
        description = given.family.describe(given.equations, given.method)
        return ModelStructure(structures, given.table.groups, description.likelihood, description.by_group)

    @property
    def priors(self) -> pd.DataFrame:
        """Every free parameter, its prior, and where the prior comes from."""
        return prior_table(self._plan)

    def code(self, backend: str = "stan", form: str | None = None) -> str:
        """This model's own Stan or JAGS program. Needs no data and no toolchain.

        The JAGS one is overparameterized, unless `form` is "marginal".
        """
        return backend_named(backend, form).program(self._specification.family, self._plan, form)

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
        prior_only: bool = False,
        method: str | None = None,
        specialize: bool = False,
        max_iterations: int | None = None,
        form: str | None = None,
        program: str | os.PathLike[str] | None = None,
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
            prior_only: sample the prior.
            method: for ordinal variables, in place of the model's.
            specialize: run exactly the text of code(backend). Otherwise Stan runs its precompiled shared
                program, and JAGS may sample small residuals in a form that mixes faster.
            max_iterations: where each JAGS chain stops if it has not converged; 200,000 by default.
            form: of the JAGS program, "overparameterized" or "marginal"; by default, the faster.
            program: an edited copy of code("stan") to run, as text or as the path of a .stan file.
        """
        _refuse(others, _keywords(Model.fit))
        engine = backend_named(backend, form)
        engine.check_installed()
        if prior_only not in (True, False):
            raise SemError(f"prior_only must be True or False, not {prior_only!r}.")
        edited = "" if program is None else _program_text(program)
        if edited and (not engine.runs_edited_programs or self._is_approximate(method)):
            raise SemError("program is for Stan, with an exact method.")
        cores = _available_cores() if cores is None else cores
        settings = Settings(
            draws, tune, chains, cores, progress, specialize or bool(edited), max_iterations, edited, form
        )
        seed = secrets.randbelow(2**31) if random_seed is None else random_seed
        check_count("random_seed", seed, 0)
        return fit_model(self._specification, engine, settings, seed, prior_only, method)

    def export(
        self, folder: FilePath, backend: str = "stan", overwrite: bool = False, form: str | None = None
    ) -> None:
        """Writes the program, its data and starting values, to be run by plain CmdStan or JAGS.

        A file that is there with other contents, such as an edit, is replaced only under `overwrite`.
        """
        engine, family = backend_named(backend, form), self._specification.family
        if self._specification.dataset is None or self._is_approximate(None):
            raise SemError("export needs data, and an exact method. code() gives the program alone.")
        settings = Settings(1000, None, 4, 1, progress=False, specialize=True, max_iterations=None, form=form)
        request = family.sampler(engine, family, settings, np.random.default_rng(1), Timer()).prepare(
            self._plan
        )
        write_folder(folder, engine.files(family, request), overwrite)

    def plot_paths(self) -> Figure:
        """A path diagram with the labels and the fixed values."""
        from semsyntax.output.plots.paths import path_diagram

        return path_diagram(self._specification.table)

    def _repr_html_(self) -> str:
        title, priors = self._described()
        body = html.escape(priors) if isinstance(priors, str) else priors.to_html(index=False, border=0)
        return (
            f"<p><strong>{html.escape(title)}</strong></p><pre>{html.escape(self.syntax.strip())}</pre>{body}"
        )

    def __repr__(self) -> str:
        title, priors = self._described()
        return f"{title}\n{priors if isinstance(priors, str) else priors.to_string(index=False)}"

    def _described(self) -> tuple[str, pd.DataFrame | str]:
        roles, dataset = self._specification.table.roles, self._specification.dataset
        observed, latent = (
            {name for own in roles for name in getattr(own, kind)} for kind in ("observed", "latent")
        )
        cases = f"{sum(sample.size for sample in dataset.case_samples):,} cases" if dataset else "no data"
        variables = f"{len(observed)} observed and {len(latent)} latent variables"
        title = f"Model({self.kind}): {variables}, {cases}" + f", {len(self.groups)} groups" * (
            len(self.groups) > 1
        )
        columns = [
            "lhs",
            "op",
            "rhs",
            *["block"] * (len(self._specification.table.roles) > 1),
            "prior",
            "source",
        ]
        try:
            return title, self.priors[columns]
        except SemError as error:
            return title, str(error)

    def _is_approximate(self, method: str | None) -> bool:
        family = self._specification.family
        return bool(family.approximation(family.with_method(self._plan, method) if method else self._plan))

    @property
    def _plan(self) -> Plan:
        return self._specification.plan


def cfa(syntax: str, data: Data | None = None, **options: Any) -> Fit:
    """Model(syntax, data, "cfa").fit() in one call, with the options of both."""
    return _fit_at_once(syntax, data, "cfa", options)


def sem(syntax: str, data: Data | None = None, **options: Any) -> Fit:
    """Model(syntax, data, "sem").fit() in one call, with the options of both."""
    return _fit_at_once(syntax, data, "sem", options)


def growth(syntax: str, data: Data | None = None, **options: Any) -> Fit:
    """Model(syntax, data, "growth").fit() in one call, with the options of both."""
    return _fit_at_once(syntax, data, "growth", options)


def _fit_at_once(syntax: str, data: Data | None, kind: str, options: Mapping[str, Any]) -> Fit:
    of_model, of_fit = split_options(options)
    return Model(syntax, data, kind, **of_model).fit(**of_fit)


def split_options(options: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Those of Model, and those of its fit()."""
    left = dict(options)
    of_model = {name: left.pop(name) for name in _keywords(Model) if name in left and name != "kind"}
    of_fit = {name: left.pop(name) for name in _keywords(Model.fit) if name in left}
    _refuse(left, {*_keywords(Model), *_keywords(Model.fit)} - {"kind"})
    return of_model, of_fit


def _program_text(program: object) -> str:
    if isinstance(program, str) and "{" in program:
        return program
    try:
        return read_text(as_path(program)) or "// empty"
    except SemError as error:
        raise SemError(f"Cannot read the program {program!r}: {error}") from None


def _keywords(function: Any) -> list[str]:
    return [
        name
        for name, found in inspect.signature(function).parameters.items()
        if found.default is not found.empty
    ]


def _refuse(options: Mapping[str, object], known: Iterable[str]) -> None:
    for name in options:
        raise SemError(f"There is no option '{name}'.{suggestion(name, known)}")


def _available_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
