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

from semsyntax.backends import BACKENDS, backend_named
from semsyntax.backends.protocol import Backend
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
        syntax: The model, written as for lavaan.
        data: A DataFrame, or the path of a data file. Missing values are handled by full information. A
            model with neither `data` nor `sample_cov` has a parameter table and code, but no posterior.
        kind: "cfa", "sem" or "growth". The model gets the defaults of lavaan's function of that name.
        std_lv: If True, each factor is scaled by fixing its (residual) variance to 1, not its first loading.
        orthogonal: If True, the covariances that are added automatically among factors are fixed to 0.
        fixed_x: If True, which is the default, the model is conditional on the observed covariates. If
            False, they are modelled too.
        group: The column that holds the groups. They are taken in order of appearance.
        groups: The groups' labels, in the order that you want. Without data, these alone define the groups.
        group_equal: The sets of parameters that are equal across groups, such as ["loadings", "intercepts"].
        group_partial: The exceptions to `group_equal`, such as ["visual =~ x2", "x3 ~ 1"].
        wiggle: The sets from `group_equal`, or the labels, whose equalities hold only approximately.
        wiggle_sd: The prior SD of each difference from the first of the approximately equal parameters, in
            the parameter's units. The default is 0.1.
        priors: None gives the default priors, which do not depend on the variables' units, and "blavaan"
            gives blavaan's. A dict sets them by class of parameter, as in {"loading": "normal(0, 1)"}.
            A prior() in the syntax takes precedence over all of these.
        cross_loadings: If given, every cross-loading that the model lacks is freed, under a prior with this
            SD on the standardized scale. True stands for 0.1.
        residual_correlations: This does the same for every correlation between indicators' residuals that
            the model lacks.
        sample_cov: A DataFrame of unbiased covariances, to fit in place of `data`. For several groups, give
            a list of them.
        sample_mean: The means that go with `sample_cov`.
        sample_nobs: The number of cases that goes with `sample_cov`.
        ordered: The ordinal variables. Give True, their names, or a dict {name: number of categories}.
        method: How the likelihood of ordinal variables is computed. "propagation", "table",
            "quadrature", "factors" and "responses" all give the full-information posterior, and by default
            the fastest that proves accurate is used. "pairwise" is approximate.
        cluster: The column that holds the clusters of a two-level model.
        missing_codes: The values that stand for missing, such as -999 or [-9, "refused"]. A dict gives them
            by column.
        real_values: The values that look like codes for missing but are real, in the same forms as
            `missing_codes`.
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
        **unknown: object,
    ) -> None:
        _refuse_unknown(unknown, _keywords(Model))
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
        data_options = DataOptions(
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
        prior_choice = PriorChoice.from_option(priors)
        self._specification = specify(syntax, data_options, options, prior_choice, method or "")

    @property
    def groups(self) -> list[str]:
        """The groups' labels, in the order of the table's `group` numbers. A single group has none."""
        return list(self._specification.table.groups)

    @property
    def table(self) -> pd.DataFrame:
        """The parameter table, as lavaan builds it."""
        return self._specification.table.to_frame()

    @cached_property
    def structure(self) -> ModelStructure:
        """The structure that was found in the model, and the shortcuts that it allows. It prints in words."""
        specification = self._specification
        structures = tuple(block.structure for block in specification.equations.blocks)
        description = specification.family.describe(specification.equations, specification.method)
        return ModelStructure(
            structures, specification.table.groups, description.likelihood, description.by_group
        )

    @property
    def priors(self) -> pd.DataFrame:
        """A table of every free parameter, its prior, and where that prior comes from."""
        return prior_table(self._plan)

    def code(self, backend: str = "stan", form: str | None = None, *, casewise: bool = False) -> str:
        """Return the Stan or JAGS program that is written for this model.

        This needs no data, and neither Stan nor JAGS has to be installed. The JAGS program is
        overparameterized, unless `form` is "marginal". With `casewise=True`, the Stan program takes the cases
        one by one and has their `log_lik`, so that you can change its likelihood.
        """
        engine = _writer(backend, form, casewise)
        return engine.program(self._specification.family, self._plan, form, casewise)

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
        **unknown: object,
    ) -> Fit:
        """Sample the posterior, and warn with a ConvergenceWarning if the sampler does not converge.

        Args:
            backend: The sampler, which is "stan" or "jags".
            draws: The number of draws that each chain keeps. A chain may run longer and be thinned.
            tune: The number of warm-up iterations of each chain. With None, the back end chooses.
            chains: The number of chains.
            cores: The number of chains that run at once. With None, every core is used.
            random_seed: The same seed gives the same draws, whatever `cores` is.
            progress: If True, work that takes more than two seconds shows its progress on stderr.
            prior_only: If True, the prior is sampled in place of the posterior.
            method: How the likelihood of ordinal variables is computed. It replaces the model's `method`.
            specialize: If True, exactly the text of `code(backend)` is run. Otherwise Stan runs its
                precompiled shared program, and JAGS runs a version of its program that is tuned to the data.
            max_iterations: The iteration at which each JAGS chain stops if it has not converged. The default
                is 200,000.
            form: The form of the JAGS program, which is "overparameterized" or "marginal". By default the
                faster one is used.
            program: An edited copy of `code("stan")` to run, as text or as the path of a .stan file.
        """
        _refuse_unknown(unknown, _keywords(Model.fit))
        engine = backend_named(backend, form)
        engine.check_installed()
        if prior_only not in (True, False):
            raise SemError(f"prior_only must be True or False, not {prior_only!r}.")
        edited = "" if program is None else _program_text(program)
        if edited and (not engine.runs_edited_programs or self._is_approximate(method)):
            raise SemError("program is for Stan, with an exact method.")
        if specialize and self._is_approximate(method):
            raise SemError("specialize needs an exact method, since the model's own program is always exact.")
        cores = _available_cores() if cores is None else cores
        settings = Settings(
            draws, tune, chains, cores, progress, specialize or bool(edited), max_iterations, edited, form
        )
        seed = secrets.randbelow(2**31) if random_seed is None else random_seed
        check_count("random_seed", seed, 0)
        return fit_model(self._specification, engine, settings, seed, prior_only, method)

    def export(
        self,
        folder: FilePath,
        backend: str = "stan",
        overwrite: bool = False,
        form: str | None = None,
        *,
        casewise: bool = False,
    ) -> None:
        """Write the program, its data and its starting values to a folder, for plain CmdStan or JAGS to run.

        If the folder already has one of the files with other contents, such as your edits, that file is
        replaced only if `overwrite` is True. `form` and `casewise` choose the program, as in `code`.
        """
        engine = _writer(backend, form, casewise)
        family = self._specification.family
        if self._specification.dataset is None or self._is_approximate(None):
            raise SemError("export needs data, and an exact method. code() gives the program alone.")
        for other in BACKENDS.values():  # the README says what the whole folder reveals of the cases
            if other is not engine and (as_path(folder) / other.data_file).exists():
                raise SemError(
                    f"{str(folder)!r} has {other.data_file} from an export for {other.title}, which may hold "
                    "your cases. Export to another folder."
                )
        settings = Settings(
            draws=1000,
            tune=None,
            chains=4,
            cores=1,
            progress=False,
            specialize=True,
            max_iterations=None,
            form=form,
        )
        sampler = family.sampler(engine, family, settings, np.random.default_rng(1), Timer())
        write_folder(folder, engine.files(family, sampler.prepare(self._plan), casewise), overwrite)

    def plot_paths(self) -> Figure:
        """Draw a path diagram that shows the labels and the fixed values."""
        from semsyntax.output.plots.paths import path_diagram

        return path_diagram(self._specification.table)

    def _repr_html_(self) -> str:
        title = self._title()
        priors = self._priors_or_error()
        body = html.escape(priors) if isinstance(priors, str) else priors.to_html(index=False, border=0)
        return (
            f"<p><strong>{html.escape(title)}</strong></p><pre>{html.escape(self.syntax.strip())}</pre>{body}"
        )

    def __repr__(self) -> str:
        title = self._title()
        priors = self._priors_or_error()
        return f"{title}\n{priors if isinstance(priors, str) else priors.to_string(index=False)}"

    def _title(self) -> str:
        """Return a line that counts the variables, the cases and the groups."""
        table, dataset = self._specification.table, self._specification.dataset
        observed = {name for roles in table.roles for name in roles.observed}
        latent = {name for roles in table.roles for name in roles.latent}
        cases = f"{sum(sample.size for sample in dataset.case_samples):,} cases" if dataset else "no data"
        title = f"Model({self.kind}): {len(observed)} observed and {len(latent)} latent variables, {cases}"
        if len(self.groups) > 1:
            title += f", {len(self.groups)} groups"
        return title

    def _priors_or_error(self) -> pd.DataFrame | str:
        """Return the main columns of `priors`, or the reason why the model has no plan."""
        columns = ["lhs", "op", "rhs", "block", "prior", "source"]
        if len(self._specification.table.roles) == 1:
            columns.remove("block")
        try:
            return self.priors[columns]
        except SemError as error:
            return str(error)

    def _is_approximate(self, method: str | None) -> bool:
        """Say whether this method, or else the model's, only approximates the posterior."""
        family = self._specification.family
        plan = family.with_method(self._plan, method) if method else self._plan
        return bool(family.approximation(plan))

    @property
    def _plan(self) -> Plan:
        return self._specification.plan


def cfa(syntax: str, data: Data | None = None, **options: Any) -> Fit:
    """Fit a confirmatory factor analysis, with the defaults of lavaan's cfa().

    This is `Model(syntax, data, "cfa").fit()` in one call, and it takes the options of both.
    """
    return _fit_at_once(syntax, data, "cfa", options)


def sem(syntax: str, data: Data | None = None, **options: Any) -> Fit:
    """Fit a structural equation model, with the defaults of lavaan's sem().

    This is `Model(syntax, data, "sem").fit()` in one call, and it takes the options of both.
    """
    return _fit_at_once(syntax, data, "sem", options)


def growth(syntax: str, data: Data | None = None, **options: Any) -> Fit:
    """Fit a latent growth curve model, with the defaults of lavaan's growth().

    This is `Model(syntax, data, "growth").fit()` in one call, and it takes the options of both.
    """
    return _fit_at_once(syntax, data, "growth", options)


def _writer(backend: str, form: str | None, casewise: bool) -> Backend:
    """Return the back end of this name, unless it cannot write such a program."""
    engine = backend_named(backend, form)
    if casewise not in (True, False):
        raise SemError(f"casewise must be True or False, not {casewise!r}.")
    if casewise and not engine.has_casewise_program:
        raise SemError(
            f"casewise is for Stan. The usual {engine.title} program has a loop over the cases already."
        )
    return engine


def _fit_at_once(syntax: str, data: Data | None, kind: str, options: Mapping[str, Any]) -> Fit:
    model_options, fit_options = split_options(options)
    return Model(syntax, data, kind, **model_options).fit(**fit_options)


def split_options(options: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Split options into those of `Model` and those of `Model.fit`, and refuse `kind` and any others.

    An option that both take goes to `Model`.
    """
    rest = dict(options)
    model_options = {name: rest.pop(name) for name in _keywords(Model) if name in rest and name != "kind"}
    fit_options = {name: rest.pop(name) for name in _keywords(Model.fit) if name in rest}
    _refuse_unknown(rest, {*_keywords(Model), *_keywords(Model.fit)} - {"kind"})
    return model_options, fit_options


def _program_text(program: object) -> str:
    """Return the text of an edited program, which is given as text if it has a brace, or else as a path."""
    if isinstance(program, str) and "{" in program:
        return program
    try:
        return read_text(as_path(program)) or "// empty"  # no text at all would mean no edited program
    except SemError as error:
        raise SemError(f"Cannot read the program {program!r}: {error}") from None


def _keywords(function: Any) -> list[str]:
    """List the names of a function's arguments that have defaults."""
    arguments = inspect.signature(function).parameters
    return [name for name, argument in arguments.items() if argument.default is not argument.empty]


def _refuse_unknown(unknown: Mapping[str, object], known: Iterable[str]) -> None:
    """Refuse the first of the unknown options, if there are any, and suggest a known one."""
    if unknown:
        name = next(iter(unknown))
        raise SemError(f"There is no option '{name}'.{suggestion(name, known)}")


def _available_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
