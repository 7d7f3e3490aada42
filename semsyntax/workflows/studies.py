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
from semsyntax.support.progress import watch
from semsyntax.support.resources import PACKAGE_FOLDER, resource
from semsyntax.support.writing import FilePath, as_path, write_file, write_folder

type Collect = Callable[[Fit, Any], Any]
# A fingerprint and the rows as Parquet, which are empty if the folder has them; or what went wrong.
type Outcome = tuple[str, bytes] | str

_ABOUT = ["task", "replication", "seed", "converged", "error"]


def _installation_digest() -> str:
    """A hash of this package's code, templates and grammar, which can change under one version number."""
    digest = hashlib.sha256()
    sources = {PACKAGE_FOLDER: "*.py", resource("templates"): "*.*", resource("grammar"): "*.*"}
    for folder, pattern in sources.items():
        for path in sorted(filter(Path.is_file, folder.rglob(pattern))):
            digest.update(path.relative_to(folder).as_posix().encode() + path.read_bytes())
    return digest.hexdigest()


# Taken on import: after an upgrade, a process that is still running goes on with the old code.
_INSTALLATION = _installation_digest()


@dataclass(frozen=True)
class _Job:
    arguments: dict[str, Any]
    collect: Collect | None
    data_seed: int
    seed: int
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
    """Fits every task so many times. A fit that fails has one row, with the cause in `error`.

    Args:
        tasks: a dict by name, or a list. A task is a Model, or data, or a dict of `syntax`, `data`, `kind`
            and options. Data may be a function of `random_seed`, such as partial(ss.simulate, text, 200).
        replications: how many times each task is run, each time with other seeds.
        executor: a concurrent.futures executor, on which each fit takes one core. By default the fits run
            here, one after another.
        collect: a function of the fit and its data, which gives the rows to keep, as a DataFrame or a dict.
            By default they are the estimates, with `term` and, for simulated data, `truth`.
        folder: keeps each result as it arrives, so that the same call goes on where it stopped.
        random_seed: a fit's seeds follow from this, its task's name and its replication alone.
        progress: show progress on stderr.
        options: `syntax`, `kind`, and options of Model and of fit, for every task that lacks its own.
    """
    check_count("replications", replications, 1)
    if isinstance(tasks, str | pd.DataFrame) or not isinstance(tasks, Iterable):
        raise SemError(f"tasks must be a list or a dict of tasks, not {type(tasks).__name__}.")
    if not isinstance(executor, Executor | None):
        raise SemError("executor must be a concurrent.futures executor; for Dask, client.get_executor().")
    named = dict(tasks) if isinstance(tasks, Mapping) else dict(enumerate(tasks))
    if not named or len(set(map(str, named))) < len(named):
        raise SemError("There must be one or more tasks, with names that differ as text.")
    place = None if folder is None else as_path(folder)
    seed, stored = _study_seed(place, random_seed), _stored(place)
    jobs: dict[tuple[Any, int], _Job] = {}
    for name, task in named.items():
        arguments = _arguments(task, ({"cores": 1} if executor else {}) | options)
        for replication in range(replications):
            seeds = np.random.default_rng([seed, replication, *str(name).encode()]).integers(2**31, size=2)
            known = frozenset(stored.get(str(seeds[1]), ()))
            jobs[name, replication] = _Job(arguments, collect, int(seeds[0]), int(seeds[1]), known)

    tables: dict[tuple[Any, int], pd.DataFrame] = {}
    with watch("Fitting", progress, len(jobs), tables.__len__), closing(_results(jobs, executor)) as results:
        for key, result in results:
            tables[key] = _keep(jobs[key], result, place)
    about = pd.DataFrame([(*key, job.seed) for key, job in jobs.items()], columns=_ABOUT[:3])
    ordered = [tables[key] for key in jobs]
    _warn(ordered)
    rows = about.loc[about.index.repeat(list(map(len, ordered)))].reset_index(drop=True)
    table = rows.join(pd.concat(ordered, ignore_index=True))
    return table[[*_ABOUT, *table.columns.drop(_ABOUT)]]


def _arguments(task: Any, common: dict[str, Any]) -> dict[str, Any]:
    own = dict(task) if isinstance(task, Mapping) else {"model" if isinstance(task, Model) else "data": task}
    arguments = common | own
    if "random_seed" in own or "progress" in own:
        raise SemError("random_seed and progress belong to the whole study, not to a task.")
    of_model, _ = split_options({k: v for k, v in arguments.items() if k not in {"model", "syntax", "kind"}})
    if "model" in arguments and (of_model or arguments.keys() & {"syntax", "kind"}):
        raise SemError("A task that is a Model takes only the options of fit.")
    if not arguments.keys() & {"model", "syntax"}:
        raise SemError("Every task needs a model: give syntax=, for all of them or in the task.")
    return arguments


def _study_seed(folder: Path | None, seed: int | None) -> int:
    """Without one from the user, a folder keeps the one that it began with."""
    chosen = secrets.randbelow(2**31) if seed is None else seed
    check_count("random_seed", chosen, 0)
    if folder is None:
        return chosen
    with suppress(OSError, ValueError):
        kept = int((folder / "seed.txt").read_text(encoding="utf-8"))
        return kept if seed is None else seed
    write_folder(folder, {"seed.txt": f"{chosen}\n"}, overwrite=False)
    return chosen


def _stored(folder: Path | None) -> dict[str, list[str]]:
    """By the fit's seed. A file that cannot be read counts as absent."""
    import pyarrow.parquet

    found: dict[str, list[str]] = {}
    for path in folder.glob("*-*.parquet") if folder else ():
        with suppress(OSError, ValueError):
            pyarrow.parquet.read_metadata(path)
            seed, _, fingerprint = path.stem.partition("-")
            found.setdefault(seed, []).append(fingerprint)
    return found


def _results[Key](jobs: Mapping[Key, _Job], executor: Executor | None) -> Generator[tuple[Key, Outcome]]:
    """As they arrive. Closing it cancels the jobs that have not begun."""
    if executor is None:
        yield from ((key, _attempt(job)) for key, job in jobs.items())
        return
    futures = {}
    try:
        for key, job in jobs.items():
            try:
                futures[executor.submit(_attempt, job)] = key
            except Exception as error:  # such as a pool whose worker has died
                yield key, _describe(error)
        for future in as_completed(futures):
            try:
                result = future.result()
            except Exception as error:
                result = _describe(error)
            yield futures[future], result
    finally:
        for future in futures:
            future.cancel()


def _attempt(job: _Job) -> Outcome:
    token = WARNS.set(False)
    try:
        arguments = dict(job.arguments)
        model, syntax, kind, data = map(
            arguments.pop, ("model", "syntax", "kind", "data"), (None, "", "sem", None), strict=True
        )
        data = data(random_seed=job.data_seed) if callable(data) else data
        data = None if data is None else read_frame(data)
        of_model, of_fit = split_options(arguments)
        model = model or Model(syntax, data, kind, **of_model)
        fingerprint = _fingerprint(model, data, of_fit, job.collect)
        if fingerprint in job.stored:
            return fingerprint, b""
        fit = model.fit(**of_fit, random_seed=job.seed, progress=False)
        rows = (job.collect or _estimates)(fit, data)
        rows = rows if isinstance(rows, pd.DataFrame) else pd.DataFrame([dict(rows)])
        if rows.empty or set(rows).intersection(_ABOUT):
            raise SemError(f"collect must give one or more rows, with no column named {', '.join(_ABOUT)}.")
        rows = rows.reset_index(drop=not any(rows.index.names) and rows.index.dtype.kind == "i")
        return fingerprint, rows.assign(converged=fit.converged, error="").to_parquet()
    except Exception as error:  # also in the user's own functions
        return _describe(error)
    finally:
        WARNS.reset(token)


def _estimates(fit: Fit, data: pd.DataFrame | None) -> pd.DataFrame:
    table = fit._posterior.table
    terms = pd.Series([row.name for row in table.rows] + [defined.name for defined in table.definitions])
    truth = {} if data is None else data.attrs.get("truth", {})
    return fit.estimates().assign(term=terms, **({"truth": terms.map(truth)} if truth else {}))


def _fingerprint(model: Model, data: pd.DataFrame | None, of_fit: dict[str, Any], collect: Any) -> str:
    """Of all that a result depends on, so that a changed study never meets a stale one."""
    given = model._specification
    settings = sorted((name, value) for name, value in of_fit.items() if name != "cores")
    parts = [
        _INSTALLATION,
        given.text,
        model.table.to_csv(),
        given.table.groups,
        given.priors.option,
        given.method,
        settings,
    ]
    parts += [given.options.wiggle, given.options.cross_loadings, given.options.residual_correlations]
    parts += [None if data is None else data.attrs.get("truth"), _source(collect)]
    if isinstance(program := of_fit.get("program"), Path | str) and "{" not in str(program):
        parts.append(as_path(program).read_bytes())
    digest = hashlib.sha256(repr(parts).encode())
    for sample in given.dataset.samples.values() if given.dataset else ():
        for array in (
            sample.size,
            sample.cluster_of_case,
            *((sample.mean, sample.cov) if sample.raw is None else [sample.raw]),
        ):
            digest.update(np.ascontiguousarray(array, dtype=float).tobytes())
    return digest.hexdigest()[:24]


def _source(function: Any) -> Any:
    if isinstance(function, partial):
        return _source(function.func), function.args, function.keywords
    if inspect.isfunction(function):
        return _source(function.__code__), function.__defaults__
    if inspect.iscode(function):
        return function.co_code, function.co_names, list(map(_source, function.co_consts))
    return sorted(map(repr, function)) if isinstance(function, frozenset) else function


def _describe(error: Exception) -> str:
    return str(error) if isinstance(error, SemError) else f"{type(error).__name__}: {error}"


def _keep(job: _Job, result: Outcome, folder: Path | None) -> pd.DataFrame:
    if isinstance(result, str):
        return pd.DataFrame({"converged": [False], "error": [result]})
    fingerprint, content = result
    if folder is None:
        return pd.read_parquet(io.BytesIO(content))
    path = folder / f"{job.seed}-{fingerprint}.parquet"
    if content:
        write_file(path, content)
    return pd.read_parquet(path)


def _warn(tables: list[pd.DataFrame]) -> None:
    errors = [table.error[0] for table in tables if table.error[0]]
    if errors:
        # The causes stay out of logs, since an error about the data may name a case.
        message = f"{len(errors):,} of {len(tables):,} fits failed. The column 'error' has the causes."
        warnings.warn(message, stacklevel=3)
    if count := sum(not table.converged[0] for table in tables) - len(errors):
        warnings.warn(
            f"{count:,} of {len(tables):,} fits did not converge.", ConvergenceWarning, stacklevel=3
        )
