"""Writes and reads what a fit cannot compute again: the model as it was given, its data, priors and draws."""

import json
from dataclasses import asdict, dataclass, replace
from importlib.metadata import version
from typing import Any

import numpy as np
import pandas as pd

from semsyntax.backends.request import Draws
from semsyntax.data.dataset import InputRecord
from semsyntax.errors import SemError
from semsyntax.frontend.priors.choice import PriorChoice
from semsyntax.frontend.priors.prior import Prior
from semsyntax.frontend.table.options import TableOptions
from semsyntax.output.storage.frames import decode_frame, encode_frame
from semsyntax.plan.coordinates import Coordinates
from semsyntax.plan.parts import Plan
from semsyntax.posterior.estimates import Posterior
from semsyntax.posterior.results import Results
from semsyntax.posterior.tree import to_tree
from semsyntax.specification import DataOptions, Specification, specify
from semsyntax.support.arrays import Indices
from semsyntax.support.diagnostics import diagnose
from semsyntax.support.writing import FilePath, as_path, write_file

FORMAT = 2

_DATA_OPTIONS = ("group", "groups", "ordered", "cluster", "missing_codes", "real_values")


@dataclass(frozen=True)
class Run:
    """How the draws were made."""

    backend: str
    seed: int
    timing: dict[str, float]
    versions: dict[str, str]
    program: str  # if the user edited it
    same_likelihood: bool  # the edit changed only priors


def write(path: FilePath, given: Specification, results: Results, draws: Draws, run: Run) -> None:
    import xarray  # slow to import

    posterior = results.posterior
    plan, source = posterior.plan, given.source
    columns: dict[str, Any] = {}
    described = None
    if source.data is not None:
        frame, positions = _fitted_rows(given)
        columns, described = encode_frame(frame)
        columns["position"] = positions
    model = {
        "syntax": given.text,
        "options": asdict(given.options) | {"group_equal": sorted(given.options.group_equal)},
        "priors": given.priors.option,
        "method": given.method,
        "data": {name: getattr(source, name) for name in _DATA_OPTIONS},
        "ordinal": list(posterior.dataset.categories),
        "left_out": posterior.dataset.left_out_counts,
        "columns": described,
        "moments": _moments(given),
        "counts": None if given.counts is None else given.counts.tolist(),
    }
    sampled = {
        "parameters": [
            {"name": p.cell.row.name, "source": p.source, "prior": _stored_prior(p.prior)}
            for p in plan.parameters
        ],
        "plan": {"prior_only": bool(plan.prior_only), "method": plan.method, "nodes": plan.nodes},
        "method": draws.method,
        "form": draws.form,
        "divergences": draws.diagnostics.divergences,
        "missed_mode": draws.diagnostics.missed_mode,
        "run": asdict(run),
    }
    tree = to_tree(results, draws.sample_stats, with_likelihood=False)
    variables: dict[str, Any] = {"stated": (("chain", "draw", "parameter"), draws.stated)}
    variables |= {name: (("row",), array) for name, array in columns.items()}
    variables |= {f"stat_{name}": (("chain", "draw"), stat) for name, stat in draws.sample_stats.items()}
    texts = {
        name: json.dumps(part, default=_as_json) for name, part in (("model", model), ("sampled", sampled))
    }
    tree["semsyntax"] = xarray.Dataset(variables, attrs=texts)
    tree.attrs |= {"semsyntax_format": FORMAT, "semsyntax_version": version("semsyntax")}
    checked = {"/semsyntax": {name: {"fletcher32": True} for name in variables}}
    # In memory first, since HDF5 does not recover from a failed write.
    write_file(path, bytes(tree.to_netcdf(engine="netcdf4", encoding=checked)))


def read(path: FilePath) -> tuple[Specification, Posterior, Draws, Run]:
    import xarray

    try:
        content = as_path(path).read_bytes()
    except OSError as error:
        raise SemError(f"Cannot read {str(path)!r}: {error.strerror}.") from error
    try:
        with xarray.open_datatree(content, engine="netcdf4") as tree:
            if tree.attrs["semsyntax_format"] > FORMAT:
                raise SemError(f"{str(path)!r} needs semsyntax {tree.attrs['semsyntax_version']} or later.")
            arrays = {str(name): own.to_numpy() for name, own in tree["semsyntax"].data_vars.items()}
            model, sampled = (json.loads(tree["semsyntax"].attrs[name]) for name in ("model", "sampled"))
        given = _specification(model, arrays)
        plan, dataset = given.for_fitting(sampled["plan"]["prior_only"], sampled["plan"]["method"])
        plan = _with_priors(replace(plan, nodes=tuple(sampled["plan"]["nodes"])), sampled["parameters"])
        stated, run = arrays["stated"], Run(**sampled["run"])
    except (OSError, AttributeError, KeyError, ValueError, TypeError, RuntimeError) as error:
        raise SemError(f"{str(path)!r} is not a fit that semsyntax saved, or it is damaged.") from error
    diagnostics = diagnose(Coordinates(plan).values(stated)[..., : stated.shape[-1]], sampled["divergences"])
    diagnostics = replace(diagnostics, missed_mode=sampled.get("missed_mode", ""))
    stats = {name.removeprefix("stat_"): own for name, own in arrays.items() if name.startswith("stat_")}
    draws = Draws(stated, diagnostics, sampled["method"], stats, form=_program_form(sampled))
    return given, Posterior(plan, given.table, dataset, stated, diagnostics), draws, run


def _fitted_rows(given: Specification) -> tuple[pd.DataFrame, Indices]:
    """The rows that gave the model a value, with no label of any other row, and their input positions."""
    frame, dataset = given.source.data, given.dataset
    assert isinstance(frame, pd.DataFrame) and dataset is not None
    if given.counts is not None:  # the cells of a table
        return frame, np.arange(len(frame))
    is_fitted = np.zeros(len(frame), dtype=bool)
    is_fitted[dataset.used] = True
    groups = dataset.grouping.numbers(frame)
    for group, level_2 in enumerate(
        dataset.on_level(2)
    ):  # a row that is no case may hold its cluster's values
        names = [part for name in level_2.names for part in (name, *name.split(":")) if part in frame]
        is_fitted |= (groups == group) & frame[names].notna().any(axis=1).to_numpy()
    frame = frame[is_fitted]
    for name, dtype in frame.dtypes.items():
        if isinstance(dtype, pd.CategoricalDtype) and name not in dataset.categories:
            frame[name] = frame[name].cat.remove_unused_categories()
    return frame, dataset.input_positions(np.flatnonzero(is_fitted))


def _stored_prior(prior: Prior) -> dict[str, Any]:
    return {
        "family": prior.distribution,
        "arguments": prior.arguments,
        "quantity": prior.quantity,
        "truncation": prior.truncation,
    }


def _program_form(sampled: dict[str, Any]) -> str | None:
    """Return the form of the program that ran. Older files have it only in the method's text."""
    return sampled.get("form", "marginal" if " on the marginal form" in sampled["method"] else None)


def _as_json(value: Any) -> Any:
    return value.tolist() if isinstance(value, np.generic | np.ndarray) else dict(value)


def _moments(given: Specification) -> list[dict[str, Any]] | None:
    dataset = given.dataset
    if dataset is None or dataset.index is not None:
        return None
    return [
        {
            "names": s.names,
            "cov": s.cov * s.size / (s.size - 1),
            "mean": s.mean if dataset.has_means else None,
            "size": s.size,
        }
        for s in dataset.case_samples
    ]


def _specification(model: dict[str, Any], arrays: dict[str, Any]) -> Specification:
    frame = None if model["columns"] is None else decode_frame(arrays, model["columns"])
    data = DataOptions(frame, **model["data"], is_saved=True)
    if frame is not None and "ordinal" in model:  # since format 2
        data = replace(
            data, categories={name: tuple(frame[name].cat.categories) for name in model["ordinal"]}
        )
    if moments := model["moments"]:
        data = replace(
            data,
            sample_cov=[pd.DataFrame(own["cov"], own["names"], own["names"]) for own in moments],
            sample_mean=moments[0]["mean"] and [own["mean"] for own in moments],
            sample_nobs=[own["size"] for own in moments],
        )
    sets = {
        "group_equal": frozenset(model["options"]["group_equal"]),
        "group_partial": tuple(model["options"]["group_partial"]),
    }
    options, priors = (
        TableOptions(**{"rules_of_format_1": True} | model["options"] | sets),
        PriorChoice.from_option(model["priors"]),
    )
    given = specify(model["syntax"], data, options, priors, model["method"])
    if model["counts"] is not None:
        return given.with_counts(np.array(model["counts"]))
    if given.dataset is None or "position" not in arrays:  # format 1 has every row
        return given
    return replace(
        given, dataset=replace(given.dataset, origin=InputRecord(arrays["position"], model["left_out"]))
    )


def _with_priors(plan: Plan, stored: list[dict[str, Any]]) -> Plan:
    """As they were, whatever the defaults are now."""
    parameters = []
    for parameter, own in zip(plan.parameters, stored, strict=True):
        found = own["prior"]
        prior = Prior(
            found["family"], tuple(found["arguments"]), found["quantity"], tuple(found["truncation"])
        )
        if (own["name"], prior.quantity) != (parameter.cell.row.name, parameter.prior.quantity):
            raise ValueError(f"the draws are of {own['name']}, not of {parameter.cell.row.name}")
        parameters.append(replace(parameter, prior=prior, source=own["source"]))
    return replace(plan, parameters=tuple(parameters))
