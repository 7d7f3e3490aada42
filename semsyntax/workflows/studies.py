"""Many fits, on any executor, as one table."""

import hashlib
import inspect
import io
import secrets
import warnings
from collections.abc import Callable, Generator, Iterable, Mapping
from concurrent.futures import Executor, as_completed
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from semsyntax.data.frames import read_frame
from semsyntax.errors import ConvergenceWarning, SemError
from semsyntax.fit import Fit
from semsyntax.fitting import WARNS
from semsyntax.model import Model, split_options
from semsyntax.support.counts import check_count
from semsyntax.support.progress import progress_bar
from semsyntax.support.resources import PACKAGE_FOLDER, resource
from semsyntax.support.writing import FilePath, as_path, write_file, write_folder

type Collect = Callable[[Fit, Any], Any]  # gives the rows to keep, from a fit and its data
type JobKey = tuple[Any, int]  # a task's name, and the number of a replication
# A job gives a fingerprint and its rows as Parquet, which is empty if the folder has them already. If it
# fails, it gives a message.
type Outcome = tuple[str, bytes] | str

_JOB_COLUMNS = ["task", "replication", "seed"]
_RESERVED_COLUMNS = [*_JOB_COLUMNS, "converged", "error"]


def _installation_digest() -> str:
    """Hash this package's code, templates and grammar, which can change under one version number."""
    digest = hashlib.sha256()
    sources = {PACKAGE_FOLDER: "*.py", resource("templates"): "*.*", resource("grammar"): "*.*"}
    for folder, pattern in sources.items():
        for path in sorted(filter(Path.is_file, folder.rglob(pattern))):
            digest.update(path.relative_to(folder).as_posix().encode() + path.read_bytes())
    return digest.hexdigest()


# This is taken on import, since a process that runs through an upgrade goes on with the old code.
_INSTALLATION = _installation_digest()


@dataclass(frozen=True)
class _Job:
    """One replication of one task, with all that a worker needs to run it."""

    arguments: dict[str, Any]  # the task's model or syntax, its data and its options
    collect: Collect | None
    data_seed: int
    fit_seed: int
    stored: frozenset[str]  # the fingerprints that the folder has results for


def fit_many(
    tasks: Mapping[Any, Any] | Iterable[Any],
    replications: int = 1,
    executor: Executor | None = None,
    *,
    collect: Collect | None = None,
    folder: FilePath | None = None,
    random_seed: int | None = None,
    progress: bool = True,
    **options: Any,
) -> pd.DataFrame:
    """Fit many models or data sets, as for a simulation study, and return the results as one table.

    A fit that fails has a single row, with the cause in the column `error`.

    Args:
        tasks: A dict of tasks by name, or a list of them. A task is a Model, or data, or a dict with
            `syntax`, `data`, `kind` and options. Its data may be a function of `random_seed`, such as
            partial(ss.simulate, text, 200).
        replications: The number of times that each task is run, each time with other seeds.
        executor: An executor from concurrent.futures, on which each fit takes one core. By default, the fits
            run in this process, one after another.
        collect: A function of a fit and its data that returns the rows to keep, as a DataFrame or a dict. By
            default the estimates are kept, with a column `term` and, for simulated data, a column `truth`.
        folder: A folder that keeps each result as it arrives, so that the same call goes on where it stopped.
        random_seed: A fit's seeds depend only on this seed, on its task's name and on its replication.
        progress: If True, progress is shown on stderr.
        options: Any of `syntax`, `kind` and the options of `Model` and `Model.fit`. They apply to every task
            that does not set them itself.
    """
    check_count("replications", replications, 1)
    if isinstance(tasks, str | pd.DataFrame) or not isinstance(tasks, Iterable):
        raise SemError(f"tasks must be a list or a dict of tasks, not {type(tasks).__name__}.")
    if not isinstance(executor, Executor | None):
        raise SemError("executor must be a concurrent.futures executor; for Dask, client.get_executor().")
    tasks_by_name = dict(tasks) if isinstance(tasks, Mapping) else dict(enumerate(tasks))
    if not tasks_by_name or len(set(map(str, tasks_by_name))) < len(tasks_by_name):
        raise SemError("There must be one or more tasks, with names that differ as text.")
    folder_path = None if folder is None else as_path(folder)
    study_seed = _study_seed(folder_path, random_seed)
    common_options = ({"cores": 1} if executor else {}) | options
    stored = _stored_fingerprints(folder_path)
    jobs = _make_jobs(tasks_by_name, replications, common_options, collect, study_seed, stored)

    finished: dict[JobKey, pd.DataFrame] = {}
    with (
        progress_bar("Fitting", progress, len(jobs), finished.__len__),
        closing(_run_jobs(jobs, executor)) as outcomes,
    ):
        for key, outcome in outcomes:
            finished[key] = _store_and_read(jobs[key], outcome, folder_path)
    tables = [finished[key] for key in jobs]
    _warn_of_failures(tables)
    return _join_tables(jobs, tables)


def _make_jobs(
    tasks: Mapping[Any, Any],
    replications: int,
    common_options: dict[str, Any],
    collect: Collect | None,
    study_seed: int,
    stored: Mapping[str, list[str]],
) -> dict[JobKey, _Job]:
    """Return a job for each replication of each task, with seeds that no other task affects."""
    jobs = {}
    for name, task in tasks.items():
        arguments = _task_arguments(task, common_options)
        for replication in range(replications):
            rng = np.random.default_rng([study_seed, replication, *str(name).encode()])
            data_seed, fit_seed = map(int, rng.integers(2**31, size=2))
            fingerprints = frozenset(stored.get(str(fit_seed), ()))
            jobs[name, replication] = _Job(arguments, collect, data_seed, fit_seed, fingerprints)
    return jobs


def _task_arguments(task: Any, common_options: dict[str, Any]) -> dict[str, Any]:
    """Return a task as a checked dict of arguments, with the study's options wherever it sets none."""
    if isinstance(task, Mapping):
        task_options = dict(task)
    elif isinstance(task, Model):
        task_options = {"model": task}
    else:
        task_options = {"data": task}
    if "random_seed" in task_options or "progress" in task_options:
        raise SemError("random_seed and progress belong to the whole study, not to a task.")
    arguments = common_options | task_options
    model_options, _ = split_options(
        {name: value for name, value in arguments.items() if name not in {"model", "syntax", "kind"}}
    )
    if "model" in arguments and (model_options or arguments.keys() & {"syntax", "kind"}):
        raise SemError("A task that is a Model takes only the options of fit.")
    if not arguments.keys() & {"model", "syntax"}:
        raise SemError("Every task needs a model: give syntax=, for all of them or in the task.")
    return arguments


def _study_seed(folder: Path | None, user_seed: int | None) -> int:
    """Return the user's seed, or else the one that the folder began with, or else a random one."""
    seed = secrets.randbelow(2**31) if user_seed is None else user_seed
    check_count("random_seed", seed, 0)
    if folder is None:
        return seed
    with suppress(OSError, ValueError):
        folder_seed = int((folder / "seed.txt").read_text(encoding="utf-8"))
        return folder_seed if user_seed is None else user_seed
    write_folder(folder, {"seed.txt": f"{seed}\n"}, overwrite=False)
    return seed


def _stored_fingerprints(folder: Path | None) -> dict[str, list[str]]:
    """Return the fingerprints of a folder's results, by the fit's seed. Unreadable files count as absent."""
    import pyarrow.parquet  # slow to import

    by_seed: dict[str, list[str]] = {}
    if folder is None:
        return by_seed
    for path in folder.glob("*-*.parquet"):
        with suppress(OSError, ValueError):
            pyarrow.parquet.read_metadata(path)
            seed, _, fingerprint = path.stem.partition("-")
            by_seed.setdefault(seed, []).append(fingerprint)
    return by_seed


def _run_jobs(jobs: Mapping[JobKey, _Job], executor: Executor | None) -> Generator[tuple[JobKey, Outcome]]:
    """Yield each job's outcome as it arrives. Closing the generator cancels the jobs that have not begun."""
    if executor is None:
        for key, job in jobs.items():
            yield key, _run_job(job)
        return
    futures = {}
    try:
        for key, job in jobs.items():
            try:
                futures[executor.submit(_run_job, job)] = key
            except Exception as error:  # such as a pool whose worker has died
                yield key, _error_message(error)
        for future in as_completed(futures):
            try:
                outcome = future.result()
            except Exception as error:
                outcome = _error_message(error)
            yield futures[future], outcome
    finally:
        for future in futures:
            future.cancel()


def _run_job(job: _Job) -> Outcome:
    """Fit one job, unless the folder has its result already. Any error becomes the outcome."""
    token = WARNS.set(False)  # the study warns once, for all its fits
    try:
        model, data, fit_options = _prepare(job)
        fingerprint = _fingerprint(model, data, fit_options, job.collect)
        if fingerprint in job.stored:
            return fingerprint, b""
        fit = model.fit(**fit_options, random_seed=job.fit_seed, progress=False)
        return fingerprint, _collect_rows(fit, data, job.collect or _estimates_with_truth).to_parquet()
    except Exception as error:  # also in the user's functions
        return _error_message(error)
    finally:
        WARNS.reset(token)


def _prepare(job: _Job) -> tuple[Model, pd.DataFrame | None, dict[str, Any]]:
    """Return a job's model, its data, which may be simulated here, and the options of its fit."""
    options = dict(job.arguments)
    model = options.pop("model", None)
    syntax = options.pop("syntax", "")
    kind = options.pop("kind", "sem")
    data = options.pop("data", None)
    if callable(data):
        data = data(random_seed=job.data_seed)
    frame = None if data is None else read_frame(data)
    model_options, fit_options = split_options(options)
    return model or Model(syntax, frame, kind, **model_options), frame, fit_options


def _collect_rows(fit: Fit, data: pd.DataFrame | None, collect: Collect) -> pd.DataFrame:
    """Return the rows to keep of a fit, with the columns `converged` and `error`."""
    collected = collect(fit, data)
    rows = collected if isinstance(collected, pd.DataFrame) else pd.DataFrame([dict(collected)])
    if rows.empty or set(rows).intersection(_RESERVED_COLUMNS):
        raise SemError(
            f"collect must give one or more rows, with no column named {', '.join(_RESERVED_COLUMNS)}."
        )
    # An index that says more than the rows' numbers is kept as columns.
    is_row_numbers = not any(rows.index.names) and rows.index.dtype.kind == "i"
    return rows.reset_index(drop=is_row_numbers).assign(converged=fit.converged, error="")


def _estimates_with_truth(fit: Fit, data: pd.DataFrame | None) -> pd.DataFrame:
    """Return the estimates with each term's name and, if the data were simulated, its true value."""
    table = fit._posterior.table
    terms = pd.Series([row.name for row in table.rows] + [defined.name for defined in table.definitions])
    truth = {} if data is None else data.attrs.get("truth", {})
    estimates = fit.estimates().assign(term=terms)
    return estimates.assign(truth=terms.map(truth)) if truth else estimates


def _fingerprint(model: Model, data: pd.DataFrame | None, fit_options: dict[str, Any], collect: Any) -> str:
    """Hash what a result depends on, so that a changed study does not reuse a stale result."""
    specification = model._specification
    ingredients = [
        _INSTALLATION,
        specification.text,
        model.table.to_csv(),
        specification.table.groups,
        specification.priors.option,
        specification.method,
        sorted((name, value) for name, value in fit_options.items() if name != "cores"),
        specification.options.wiggle,
        specification.options.cross_loadings,
        specification.options.residual_correlations,
        None if data is None else data.attrs.get("truth"),
        _code_of(collect),
    ]
    program = fit_options.get("program")
    if isinstance(program, Path | str) and "{" not in str(program):  # a path, whose file may have changed
        ingredients.append(as_path(program).read_bytes())
    digest = hashlib.sha256(repr(ingredients).encode())
    if specification.dataset:
        for sample in specification.dataset.samples.values():
            contents = [sample.mean, sample.cov] if sample.raw is None else [sample.raw]
            for array in (sample.size, sample.cluster_of_case, *contents):
                digest.update(np.ascontiguousarray(array, dtype=float).tobytes())
    return digest.hexdigest()[:24]


def _code_of(function: Any) -> Any:
    """Return a function's bytecode, constants and bound arguments, whose repr is what gets hashed."""
    if isinstance(function, partial):
        return _code_of(function.func), function.args, function.keywords
    if inspect.isfunction(function):
        return _code_of(function.__code__), function.__defaults__
    if inspect.iscode(function):
        return function.co_code, function.co_names, list(map(_code_of, function.co_consts))
    return sorted(map(repr, function)) if isinstance(function, frozenset) else function


def _error_message(error: Exception) -> str:
    return str(error) if isinstance(error, SemError) else f"{type(error).__name__}: {error}"


def _store_and_read(job: _Job, outcome: Outcome, folder: Path | None) -> pd.DataFrame:
    """Return an outcome's rows, and keep new ones in the folder if there is one. A failure is not kept."""
    if isinstance(outcome, str):
        return pd.DataFrame({"converged": [False], "error": [outcome]})
    fingerprint, content = outcome
    if folder is None:
        return pd.read_parquet(io.BytesIO(content))
    path = folder / f"{job.fit_seed}-{fingerprint}.parquet"
    if content:
        write_file(path, content)
    return pd.read_parquet(path)


def _warn_of_failures(tables: list[pd.DataFrame]) -> None:
    """Warn the caller of `fit_many` once of the fits that failed, and once of those that did not converge."""
    failed = sum(bool(table.error[0]) for table in tables)
    if failed:
        # The causes stay out of logs, since an error about the data may name a case.
        message = f"{failed:,} of {len(tables):,} fits failed. The column 'error' has the causes."
        warnings.warn(message, stacklevel=3)
    unconverged = sum(not table.converged[0] for table in tables) - failed
    if unconverged:
        message = f"{unconverged:,} of {len(tables):,} fits did not converge."
        warnings.warn(message, ConvergenceWarning, stacklevel=3)


def _join_tables(jobs: Mapping[JobKey, _Job], tables: list[pd.DataFrame]) -> pd.DataFrame:
    """Stack the jobs' tables, which are in the order of `jobs`, and say in each row which job it is from."""
    by_job = pd.DataFrame([(*key, job.fit_seed) for key, job in jobs.items()], columns=_JOB_COLUMNS)
    by_row = by_job.loc[by_job.index.repeat(list(map(len, tables)))].reset_index(drop=True)
    table = by_row.join(pd.concat(tables, ignore_index=True))
    return table[[*_RESERVED_COLUMNS, *table.columns.drop(_RESERVED_COLUMNS)]]
