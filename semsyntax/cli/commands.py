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

# Exit codes.
BAD_INPUT = 2
NOT_CONVERGED = 3
INTERRUPTED = 130

_PICTURE_SUFFIXES = (".svg", ".pdf", ".png")


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command in `arguments`, or else in `sys.argv`, and return its exit code."""
    args = parser().parse_args(_join_negative_values(sys.argv[1:] if arguments is None else arguments))
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")
    # SIGTERM is handled like Ctrl-C, so that the chains are stopped too.
    previous_handler = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: notice(str(message))
            _check_outputs(args)
            converged = _COMMANDS[args.command](args)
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
        signal.signal(signal.SIGTERM, previous_handler)
    return 0 if converged else NOT_CONVERGED


def _run_table(args: Namespace) -> bool:
    """Print the parameter table, and draw the diagram if one is asked for."""
    model = _read_model(args, args.model, _read_data(args))
    if args.diagram:
        _save_picture(model.plot_paths(), args.diagram)
    _print_table(model.table, args.format)
    return True


def _run_emit(args: Namespace) -> bool:
    """Print the model's program, and export it if that is asked for."""
    model = _read_model(args, args.model, _read_data(args))
    if args.export:
        model.export(args.export, args.backend, form=args.form, casewise=args.casewise)
    print(model.code(args.backend, args.form, casewise=args.casewise), end="")
    return True


def _run_fit(args: Namespace) -> bool:
    """Fit the model, write the files that are asked for, and print the summary."""
    BACKENDS[args.backend].check_installed()
    program = args.program and _read_input(args.program)
    model = _read_model(args, args.model, _read_data(args))
    fit = model.fit(args.backend, program=program, **_sampling_options(args))
    try:  # the files come first, so that a closed pipe cannot lose them
        if args.out:
            fit.save(args.out)
        if args.report:
            fit.report(args.report)
        if args.diagram:
            _save_picture(fit.plot_paths(standardized=True), args.diagram)
    finally:
        print(_summary_text(fit, args.format).rstrip("\n"))
    return fit.converged


def _run_compare(args: Namespace) -> bool:
    """Fit several models and rank them, or fit one model on both back ends."""
    if (len(args.model) == 1) != args.backends or len(set(args.model)) < len(args.model):
        raise SemError("compare takes two or more different models, or one with --backends.")
    for backend in BACKENDS if args.backends else [args.backend]:
        BACKENDS[backend].check_installed()
    data = _read_data(args)
    models = {path: _read_model(args, path, data) for path in args.model}
    if args.backends:
        comparison = compare_backends(*models.values(), **_sampling_options(args))
        if args.format == "text":
            print(comparison)
        else:
            notice(comparison.verdict)
            _print_table(comparison.table, args.format)
        return all(fit.converged for fit in comparison.fits.values())
    fits = {path: model.fit(args.backend, **_sampling_options(args)) for path, model in models.items()}
    ranking = compare(fits, args.criterion, args.likelihood)
    _print_table(ranking.rename_axis("model").reset_index(), args.format)
    return all(fit.converged for fit in fits.values())


def _run_setup(args: Namespace) -> bool:
    """Build the shared Stan programs of the named families, or of all."""
    families = [family_named(name) for name in args.families or FAMILIES]
    for family in families:
        compile_shared(family)
        print(f"The program for {family.name.replace('_', '-')} models is ready.", flush=True)
    return True


# Each command returns whether all the fits that it made converged.
_COMMANDS = {
    "table": _run_table,
    "emit": _run_emit,
    "fit": _run_fit,
    "compare": _run_compare,
    "setup": _run_setup,
}


def _join_negative_values(arguments: Sequence[str]) -> list[str]:
    """Rewrite `--missing-codes -9,-99` with an equals sign, since argparse would take -9,-99 for a flag."""
    joined: list[str] = []
    for argument in arguments:
        if joined and joined[-1] in ("--missing-codes", "--real-values") and re.match(r"-[\d.]", argument):
            joined[-1] += f"={argument}"
        else:
            joined.append(argument)
    return joined


def _check_outputs(args: Namespace) -> None:
    """Refuse output files that cannot or must not be written, before any time is spent on sampling."""
    by_name = vars(args)  # not every command has every argument
    models = by_name.get("model", [])
    if isinstance(models, str):
        models = [models]
    inputs = [*models, by_name.get("data"), by_name.get("program")]
    in_use = [Path(path).resolve() for path in inputs if path]
    for flag in ("out", "report", "diagram"):
        output = by_name.get(flag)
        if not output:
            continue
        path = Path(output).resolve()
        if path in in_use:
            raise SemError(f"--{flag} would overwrite {output!r}, which this command also uses.")
        if path.is_dir() or not os.access(path.parent, os.W_OK):
            raise SemError(
                f"--{flag} needs a file's name in a folder that exists and is writable, not {output!r}."
            )
        if flag == "diagram" and path.suffix.lower() not in _PICTURE_SUFFIXES:
            raise SemError(f"--diagram must end in {', '.join(_PICTURE_SUFFIXES)}.")
        in_use.append(path)


def _read_input(path: str) -> str:
    """Return the text of a file, or of standard input if the path is "-"."""
    try:
        return sys.stdin.read() if path == "-" else read_text(Path(path))
    except (SemError, UnicodeError) as error:
        raise SemError(f"Cannot read {path!r}: {error}") from None


def _read_data(args: Namespace) -> pd.DataFrame | None:
    return None if args.data is None else read_data(args.data, **_options_set(args, READING))


def _read_model(args: Namespace, path: str, data: pd.DataFrame | None) -> Model:
    """Make a Model of the syntax in a file, with the command's options. A syntax error names the file."""
    options = _options_set(args, MODEL)
    if "ordered" in options:
        options["ordered"] = _ordered_option(options["ordered"])
    if options.get("priors"):
        options["priors"] = _priors_option(options["priors"])
    try:
        return Model(_read_input(path), data, **options)
    except ModelSyntaxError as error:
        raise SemError(f"{path}: {error}") from None


def _ordered_option(names: list[str]) -> bool | list[str] | dict[str, int]:
    """Convert the value of --ordered: all, none, names, or numbers of categories as in A=3,B=5."""
    if names == ["all"]:
        return True
    if names == ["none"]:
        return False
    matches = [re.fullmatch(r"(.+?)\s*=\s*([0-9]{1,9})", name) for name in names]
    return {match[1]: int(match[2]) for match in matches if match} if all(matches) else names


def _priors_option(texts: list[str]) -> str | dict[str, str]:
    """Convert the values of --priors: blavaan, or a text such as loading=normal(0,1) for each class."""
    if texts == ["blavaan"]:
        return "blavaan"
    if not all("=" in text for text in texts):
        raise SemError("--priors takes blavaan, or a class and its prior, as in 'loading=normal(0, 1)'.")
    return dict(re.split(r"\s*=\s*", text, maxsplit=1) for text in texts)


def _sampling_options(args: Namespace) -> dict[str, Any]:
    return _options_set(args, SAMPLING) | {"random_seed": args.seed, "progress": not args.quiet}


def _options_set(args: Namespace, options: Iterable[str]) -> dict[str, Any]:
    """Return the values of those of the options that the user set."""
    return {name: getattr(args, name) for name in options if name in args}


def _summary_text(fit: Fit, output_format: str) -> str:
    """Return a fit's summary as text, csv, json, markdown or latex."""
    summary = fit.summary()
    if output_format == "text":
        return str(summary)
    if output_format != "json":
        return str(getattr(summary, f"to_{output_format}")())
    diagnostics = {
        name: getattr(fit.diagnostics, name)
        for name in ("max_rhat", "min_ess_bulk", "min_ess_tail", "divergences")
    }
    document = {
        "converged": fit.converged,
        "backend": fit.backend,
        "seed": fit.random_seed,
        "notices": summary.notices[1:],  # the first is the verdict on convergence
        "diagnostics": _json_records(pd.DataFrame([diagnostics]))[0],
        "estimates": _json_records(summary.estimates),
    }
    return json.dumps(document, indent=1)


def _print_table(frame: pd.DataFrame, output_format: str) -> None:
    if output_format == "text":
        print(frame.round(3).astype(object).fillna("").to_string(index=False))
    elif output_format == "csv":
        print(csv_text(frame).rstrip("\n"))
    else:
        print(json.dumps(_json_records(frame), indent=1))


def _json_records(frame: pd.DataFrame) -> list[dict[str, Any]]:
    """Return a dict for each row, with None for the missing and infinite values that JSON cannot hold."""
    usable = frame.notna() & ~frame.isin([float("inf"), float("-inf")])
    return frame.astype(object).where(usable, None).to_dict("records")


def _save_picture(figure: Any, path: str) -> None:
    """Write a figure in the format of the path's suffix, with at most 10,000 pixels on a side."""
    picture = io.BytesIO()
    dpi = min(200, 10_000 / max(figure.get_size_inches()))
    figure.savefig(picture, format=Path(path).suffix[1:].lower(), dpi=dpi)
    write_file(path, picture.getvalue())
