"""The commands' arguments. A flag has the name of its option in Python, with - for _."""

import argparse
from collections.abc import Sequence
from importlib.metadata import version
from typing import Any

from semsyntax.backends import BACKENDS
from semsyntax.errors import listing
from semsyntax.families.registry import FAMILIES

type Options = dict[str, dict[str, Any]]  # the keywords of `add_argument`, by the option's name in Python

_EXIT_CODES = "exit codes: 0 done; 2 bad input, or another error; 3 a fit did not converge; 130 interrupted"
_TABLE_FORMATS = ("text", "csv", "json")
_SUMMARY_FORMATS = (*_TABLE_FORMATS, "markdown", "latex")


def _split_at_commas(text: str) -> list[str]:
    return [name.strip() for name in text.split(",") if name.strip()]


_SWITCH: dict[str, Any] = {"action": "store_true"}
_LIST: dict[str, Any] = {"type": _split_at_commas, "action": "extend", "metavar": "A,B"}
_SD: dict[str, Any] = {"type": float, "metavar": "SD"}
_COUNT: dict[str, Any] = {"type": int, "metavar": "N"}
_JAGS_FORM: dict[str, Any] = {"choices": ["overparameterized", "marginal"]}

# The options of `Model`.
MODEL: Options = {
    "kind": {"choices": ["cfa", "sem", "growth"], "help": "whose defaults, as in lavaan (sem)"},
    "std_lv": _SWITCH | {"help": "scale factors by their variances"},
    "orthogonal": _SWITCH | {"help": "uncorrelated factors"},
    "fixed_x": {"action": argparse.BooleanOptionalAction, "help": "condition on the covariates"},
    "group": {"metavar": "COLUMN", "help": "the column of the groups"},
    "groups": _LIST | {"help": "their labels, in the order wanted"},
    "group_equal": _LIST | {"help": "such as loadings,intercepts"},
    "group_partial": _LIST | {"help": "exceptions, such as 'x3~1'"},
    "wiggle": _LIST | {"help": "equalities that hold only approximately"},
    "wiggle_sd": _SD | {"help": "of those differences"},
    "ordered": _LIST
    | {
        "nargs": "?",
        "const": ["all"],
        "action": "store",
        "help": "ordinal columns; all or none; A=3,B=5 without data",
    },
    "method": {"help": "for ordinal data: propagation, table, quadrature, factors, responses or pairwise"},
    "cluster": {"metavar": "COLUMN", "help": "the column of a two-level model's clusters"},
    "priors": {
        "action": "append",
        "metavar": "PRIOR",
        "help": "blavaan, or once for each class, as in 'loading=normal(0,1)'",
    },
    "cross_loadings": _SD | {"help": "free them all, under a small-variance prior"},
    "residual_correlations": _SD | {"help": "the same"},
    "missing_codes": _LIST | {"help": "values that stand for missing, such as -999"},
    "real_values": _LIST | {"help": "values that look like such codes but are real"},
}
# The options of `read_data`.
READING: Options = {
    "sheet": {"help": "of a workbook that has several"},
    "separator": {"metavar": "CHARACTER", "help": "between fields"},
    "decimal": {"choices": [".", ","], "metavar": "MARK", "help": "the decimal mark"},
    "encoding": {"help": "if not UTF-8, such as cp1252"},
    "names": _LIST | {"help": "of the columns, for a file that has no row of names"},
}
# The options of `Model.fit`.
SAMPLING: Options = {
    "draws": _COUNT | {"help": "kept from each chain (1000)"},
    "tune": _COUNT | {"help": "warm-up iterations"},
    "chains": _COUNT | {"help": "(4)"},
    "cores": _COUNT | {"help": "(all)"},
    "max_iterations": _COUNT | {"help": "at which JAGS gives up"},
    "form": {
        "choices": [*_JAGS_FORM["choices"], "both"],
        "help": "of the JAGS program (the faster); both is for compare --backends",
    },
    "prior_only": _SWITCH | {"help": "sample the prior"},
    "specialize": _SWITCH | {"help": "compile and run the program that emit prints"},
}


def parser() -> argparse.ArgumentParser:
    """Build the parser of the whole command line, with a subparser for each command."""
    root = argparse.ArgumentParser(
        "semsyntax", description="Bayesian SEM: lavaan's syntax on Stan and JAGS.", epilog=_EXIT_CODES
    )
    root.add_argument("--version", action="version", version=version("semsyntax"))
    commands = root.add_subparsers(dest="command", required=True)

    table = _add_model_command(commands, "table", "print the parameter table", _TABLE_FORMATS)
    table.add_argument("--diagram", metavar="FILE", help="also draw it: .svg, .pdf or .png")

    emit = _add_model_command(commands, "emit", "print the Stan or JAGS program", output_formats=())
    emit.add_argument("--form", **_JAGS_FORM, help="of the JAGS program (overparameterized)")
    emit.add_argument("--casewise", action="store_true", help="give the Stan program a log_lik for each case")
    emit.add_argument(
        "--export", metavar="FOLDER", help="also write it there, with its data and starting values"
    )

    fit = _add_model_command(commands, "fit", "fit a model and print its summary", _SUMMARY_FORMATS)
    fit.add_argument("--out", metavar="FILE.nc", help="save the fit, for semsyntax.load")
    fit.add_argument("--report", metavar="FILE.html", help="write one page with everything")
    fit.add_argument("--diagram", metavar="FILE", help="draw the standardized estimates: .svg, .pdf or .png")
    fit.add_argument("--program", metavar="FILE.stan", help="run this edited program")

    compare = _add_model_command(
        commands, "compare", "rank models, or with --backends, set JAGS beside Stan", _TABLE_FORMATS
    )
    compare.add_argument("--backends", **_SWITCH, help="for one model")
    compare.add_argument("--criterion", choices=["looic", "waic", "dic", "dic_jags"], default="looic")
    compare.add_argument("--likelihood", choices=["marginal", "conditional"], default="marginal")

    setup = commands.add_parser("setup", help="get the Stan toolchain and build the shared programs")
    setup.add_argument(
        "families", nargs="*", metavar="FAMILY", help=f"{listing(list(FAMILIES), last='or')}; all by default"
    )
    return root


def _add_model_command(
    commands: argparse._SubParsersAction[argparse.ArgumentParser],
    name: str,
    purpose: str,
    output_formats: Sequence[str],
) -> argparse.ArgumentParser:
    """Add a command that reads a model and its data, with the arguments that such commands share."""
    command = commands.add_parser(
        name, help=purpose, description=purpose, epilog=_EXIT_CODES, allow_abbrev=False
    )
    runs_sampler = name in {"fit", "compare"}
    command.add_argument(
        "model",
        nargs="+" if name == "compare" else None,
        metavar="MODEL",
        help="a file of lavaan syntax; - for standard input",
    )
    command.add_argument(
        "data",
        nargs=None if runs_sampler else "?",
        metavar="DATA",
        help="CSV, TSV, Excel, SPSS, Stata or Parquet",
    )
    if name != "table":
        command.add_argument("--backend", choices=list(BACKENDS), default="stan")
    if output_formats:
        command.add_argument("--format", choices=output_formats, default="text")
    if runs_sampler:
        command.add_argument("--seed", **_COUNT, help="the same seed gives the same draws")
        command.add_argument("--quiet", **_SWITCH, help="show no progress")
    _add_options(command, "model", MODEL)
    _add_options(command, "data", READING)
    if runs_sampler:
        _add_options(command, "sampling", SAMPLING)
    return command


def _add_options(command: argparse.ArgumentParser, title: str, options: Options) -> None:
    """Add a group of flags. One that is not given stays unset, so that the default in Python applies."""
    group = command.add_argument_group(title)
    for option, settings in options.items():
        group.add_argument(f"--{option.replace('_', '-')}", default=argparse.SUPPRESS, **settings)
