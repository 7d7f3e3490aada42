"""What each command does. Results go to stdout, and all else to stderr."""

import io
import json
import os
import re
import signal
import sys
import warnings
from argparse import Namespace
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from semsyntax.backends import BACKENDS
from semsyntax.backends.stan.backend import compile_shared
from semsyntax.cli.arguments import MODEL, READING, SAMPLING, parser
from semsyntax.data.files import read_data, read_text
from semsyntax.errors import ModelSyntaxError, SemError
from semsyntax.families.registry import FAMILIES, family_named
from semsyntax.fit import Fit
from semsyntax.model import Model
from semsyntax.output.report.document import csv_text
from semsyntax.support.progress import notice
from semsyntax.support.writing import write_file
from semsyntax.workflows.backend_comparison import compare_backends
from semsyntax.workflows.model_comparison import compare

BAD_INPUT, NOT_CONVERGED, INTERRUPTED = 2, 3, 130
_PICTURES = (".svg", ".pdf", ".png")


def main(arguments: Sequence[str] | None = None) -> int:
    given = parser().parse_args(_join_negative(sys.argv[1:] if arguments is None else arguments))
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")
    previous = signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that chains are stopped too
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: notice(str(message))
            _check_outputs(given)
            converged = _COMMANDS[given.command](given)
        sys.stdout.flush()
    except SemError as error:
        notice(f"error: {error}")
        return BAD_INPUT
    except KeyboardInterrupt:
        return INTERRUPTED
    except BrokenPipeError:  # such as `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    finally:
        signal.signal(signal.SIGTERM, previous)
    return 0 if converged else NOT_CONVERGED


def _table(given: Namespace) -> bool:
    model = _model(given, given.model, _data(given))
    if given.diagram:
        _save_picture(model.plot_paths(), given.diagram)
    _show(model.table, given.format)
    return True


def _emit(given: Namespace) -> bool:
    model = _model(given, given.model, _data(given))
    if given.export:
        model.export(given.export, given.backend, form=given.form)
    print(model.code(given.backend, given.form), end="")
    return True


def _fit(given: Namespace) -> bool:
    BACKENDS[given.backend].check_installed()
    program = given.program and _text(given.program)
    fit = _model(given, given.model, _data(given)).fit(given.backend, program=program, **_sampling(given))
    try:  # first, so that a closed pipe cannot lose them
        if given.out:
            fit.save(given.out)
        if given.report:
            fit.report(given.report)
        if given.diagram:
            _save_picture(fit.plot_paths(standardized=True), given.diagram)
    finally:
        print(_fit_text(fit, given.format).rstrip("\n"))
    return fit.converged


def _fit_text(fit: Fit, form: str) -> str:
    summary = fit.summary()
    if form != "json":
        return str(summary) if form == "text" else str(getattr(summary, f"to_{form}")())
    figures = {
        name: getattr(fit.diagnostics, name)
        for name in ("max_rhat", "min_ess_bulk", "min_ess_tail", "divergences")
    }
    about = {
        "converged": fit.converged,
        "backend": fit.backend,
        "seed": fit.random_seed,
        "notices": summary.notices[1:],
    }
    diagnostics = _records(pd.DataFrame([figures]))[0]
    return json.dumps(
        about | {"diagnostics": diagnostics, "estimates": _records(summary.estimates)}, indent=1
    )


def _compare(given: Namespace) -> bool:
    if (len(given.model) == 1) != given.backends or len(set(given.model)) < len(given.model):
        raise SemError("compare takes two or more different models, or one with --backends.")
    for backend in BACKENDS if given.backends else [given.backend]:
        BACKENDS[backend].check_installed()
    data = _data(given)
    models = {path: _model(given, path, data) for path in given.model}
    if given.backends:
        both = compare_backends(*models.values(), **_sampling(given))
        if given.format == "text":
            print(both)
        else:
            notice(both.verdict)
            _show(both.table, given.format)
        return all(fit.converged for fit in both.fits.values())
    fits = {path: model.fit(given.backend, **_sampling(given)) for path, model in models.items()}
    _show(compare(fits, given.criterion, given.likelihood).rename_axis("model").reset_index(), given.format)
    return all(fit.converged for fit in fits.values())


def _setup(given: Namespace) -> bool:
    for family in [family_named(name) for name in given.families or FAMILIES]:
        compile_shared(family)
        print(f"The program for {family.name.replace('_', '-')} models is ready.", flush=True)
    return True


_COMMANDS = {"table": _table, "emit": _emit, "fit": _fit, "compare": _compare, "setup": _setup}


def _join_negative(arguments: Sequence[str]) -> list[str]:
    """argparse would take the value in `--missing-codes -9,-99` for a flag."""
    joined: list[str] = []
    for argument in arguments:
        if joined[-1:] in (["--missing-codes"], ["--real-values"]) and re.match(r"-[\d.]", argument):
            argument = f"{joined.pop()}={argument}"
        joined.append(argument)
    return joined


def _check_outputs(given: Namespace) -> None:
    """Before any sampling is spent."""
    found = vars(given)
    models = found.get("model", [])
    inputs = [*([models] if isinstance(models, str) else models), found.get("data"), found.get("program")]
    taken = [Path(path).resolve() for path in inputs if path]
    for flag in ("out", "report", "diagram"):
        if not found.get(flag):
            continue
        path = Path(found[flag]).resolve()
        if path in taken:
            raise SemError(f"--{flag} would overwrite {found[flag]!r}, which this command also uses.")
        if path.is_dir() or not os.access(path.parent, os.W_OK):
            raise SemError(
                f"--{flag} needs a file's name in a folder that exists and is writable, not {found[flag]!r}."
            )
        if flag == "diagram" and path.suffix.lower() not in _PICTURES:
            raise SemError(f"--diagram must end in {', '.join(_PICTURES)}.")
        taken.append(path)


def _text(path: str) -> str:
    try:
        return sys.stdin.read() if path == "-" else read_text(Path(path))
    except (SemError, UnicodeError) as error:
        raise SemError(f"Cannot read {path!r}: {error}") from None


def _data(given: Namespace) -> pd.DataFrame | None:
    return None if given.data is None else read_data(given.data, **_chosen(given, READING))


def _model(given: Namespace, path: str, data: pd.DataFrame | None) -> Model:
    options = _chosen(given, MODEL)
    if "ordered" in options:
        options["ordered"] = _ordered(options["ordered"])
    if priors := options.get("priors"):
        if priors != ["blavaan"] and not all("=" in text for text in priors):
            raise SemError("--priors takes blavaan, or a class and its prior, as in 'loading=normal(0, 1)'.")
        options["priors"] = (
            "blavaan"
            if priors == ["blavaan"]
            else dict(re.split(r"\s*=\s*", text, maxsplit=1) for text in priors)
        )
    try:
        return Model(_text(path), data, **options)
    except ModelSyntaxError as error:
        raise SemError(f"{path}: {error}") from None


def _ordered(names: list[str]) -> Any:
    if names in (["all"], ["none"]):
        return names == ["all"]
    counts = [re.fullmatch(r"(.+?)\s*=\s*([0-9]{1,9})", name) for name in names]
    return {found[1]: int(found[2]) for found in counts if found} if all(counts) else names


def _sampling(given: Namespace) -> dict[str, Any]:
    return _chosen(given, SAMPLING) | {"random_seed": given.seed, "progress": not given.quiet}


def _chosen(given: Namespace, options: Iterable[str]) -> dict[str, Any]:
    return {name: getattr(given, name) for name in options if name in given}


def _show(frame: pd.DataFrame, form: str) -> None:
    if form == "text":
        print(frame.round(3).astype(object).fillna("").to_string(index=False))
    else:
        print(csv_text(frame).rstrip("\n") if form == "csv" else json.dumps(_records(frame), indent=1))


def _records(frame: pd.DataFrame) -> list[dict[str, Any]]:
    usable = frame.notna() & ~frame.isin([float("inf"), float("-inf")])
    return frame.astype(object).where(usable, None).to_dict("records")


def _save_picture(figure: Any, path: str) -> None:
    picture = io.BytesIO()
    figure.savefig(
        picture, format=Path(path).suffix[1:].lower(), dpi=min(200, 10_000 / max(figure.get_size_inches()))
    )
    write_file(path, picture.getvalue())
