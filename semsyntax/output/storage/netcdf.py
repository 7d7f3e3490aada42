"""Writes and reads what a fit cannot compute again: the model as it was given, its data, priors and draws.

Beside the arrays are two JSON records: "model" for the specification, and "sampled" for the priors and the
sampler's run.
"""

import json
from dataclasses import asdict, dataclass, replace
from importlib.metadata import version
from typing import Any

import numpy as np
import pandas as pd

from semsyntax.backends.request import Draws
from semsyntax.data.dataset import Dataset, InputRecord
from semsyntax.errors import SemError
from semsyntax.frontend.priors.choice import PriorChoice
from semsyntax.frontend.priors.prior import Prior
from semsyntax.frontend.table.options import TableOptions
from semsyntax.output.storage.frames import Arrays, Description, decode_frame, encode_frame
from semsyntax.plan.coordinates import Coordinates
from semsyntax.plan.parts import Parameter, Plan
from semsyntax.posterior.estimates import Posterior
from semsyntax.posterior.results import Results
from semsyntax.posterior.tree import to_tree
from semsyntax.specification import DataOptions, Specification, specify
from semsyntax.support.arrays import Indices
from semsyntax.support.diagnostics import diagnose
from semsyntax.support.writing import FilePath, as_path, write_file

type Record = dict[str, Any]  # an object in JSON

FORMAT = 2  # the version of the file format that is written, and the newest that is read

_DATA_OPTIONS = ("group", "groups", "ordered", "cluster", "missing_codes", "real_values")


@dataclass(frozen=True)
class Run:
    """A record of how a fit's draws were made."""

    backend: str
    seed: int
    timing: dict[str, float]  # seconds by stage
    versions: dict[str, str]  # by package, and of Python
    program: str  # the user's edited program; empty if there is none
    same_likelihood: bool  # False if an edit changed more than the priors


def write(path: FilePath, specification: Specification, results: Results, draws: Draws, run: Run) -> None:
    """Save a fit as one NetCDF file: ArviZ's groups, and a group "semsyntax" for `read`."""
    import xarray  # slow to import

    columns: Arrays = {}
    descriptions = None
    if specification.source.data is not None:
        frame, positions = _fitted_rows(specification)
        columns, descriptions = encode_frame(frame)
        columns["position"] = positions
    records = {
        "model": _model_record(specification, results.posterior.dataset, descriptions),
        "sampled": _sampling_record(results.posterior.plan, draws, run),
    }
    tree = to_tree(results, replace(draws, added={}), with_likelihood=False)
    variables: dict[str, Any] = {"stated": (("chain", "draw", "parameter"), draws.stated)}
    variables |= {name: (("row",), array) for name, array in columns.items()}
    variables |= {f"stat_{name}": (("chain", "draw"), stat) for name, stat in draws.sample_stats.items()}
    for name, added in draws.added.items():
        variables[f"added_{name}"] = ("chain", "draw", f"element_of_{name}")[: added.ndim], added
    attributes = {name: json.dumps(record, default=_as_json) for name, record in records.items()}
    tree["semsyntax"] = xarray.Dataset(variables, attrs=attributes)
    tree.attrs |= {"semsyntax_format": FORMAT, "semsyntax_version": version("semsyntax")}
    checksums = {"/semsyntax": {name: {"fletcher32": True} for name in variables}}
    # The file is made in memory first, since HDF5 does not recover from a failed write.
    write_file(path, bytes(tree.to_netcdf(engine="netcdf4", encoding=checksums)))


def read(path: FilePath) -> tuple[Specification, Posterior, Draws, Run]:
    """Read a file that `write` made, in this format or an older one, into the arguments of `Fit`."""
    import xarray  # slow to import

    try:
        content = as_path(path).read_bytes()
    except OSError as error:
        raise SemError(f"Cannot read {str(path)!r}: {error.strerror}.") from error
    try:
        with xarray.open_datatree(content, engine="netcdf4") as tree:
            if tree.attrs["semsyntax_format"] > FORMAT:
                raise SemError(f"{str(path)!r} needs semsyntax {tree.attrs['semsyntax_version']} or later.")
            group = tree["semsyntax"]
            arrays = {str(name): variable.to_numpy() for name, variable in group.data_vars.items()}
            model = json.loads(group.attrs["model"])
            sampled = json.loads(group.attrs["sampled"])
        specification = _restore_specification(model, arrays)
        plan, dataset = specification.for_fitting(sampled["plan"]["prior_only"], sampled["plan"]["method"])
        plan = replace(plan, nodes=tuple(sampled["plan"]["nodes"]))
        plan = _with_saved_priors(plan, sampled["parameters"])
        stated = arrays["stated"]
        run = Run(**sampled["run"])
    except (OSError, AttributeError, KeyError, ValueError, TypeError, RuntimeError) as error:
        raise SemError(f"{str(path)!r} is not a fit that semsyntax saved, or it is damaged.") from error
    diagnostics = diagnose(Coordinates(plan).values(stated)[..., : stated.shape[-1]], sampled["divergences"])
    diagnostics = replace(diagnostics, missed_mode=sampled.get("missed_mode", ""))
    draws = Draws(
        stated,
        diagnostics,
        sampled["method"],
        _with_prefix("stat_", arrays),
        form=_program_form(sampled),
        what_ran=sampled.get("what_ran", ""),
        added=_with_prefix("added_", arrays),
    )
    return specification, Posterior(plan, specification.table, dataset, stated, diagnostics), draws, run


# Writing.


def _fitted_rows(specification: Specification) -> tuple[pd.DataFrame, Indices]:
    """Return the rows that gave the model a value, and their positions in the input.

    The frame keeps no label of any other row, not even as an unused category.
    """
    frame, dataset = specification.source.data, specification.dataset
    assert isinstance(frame, pd.DataFrame) and dataset is not None
    if specification.counts is not None:  # the rows are the cells of a contingency table
        return frame, np.arange(len(frame))
    is_fitted = np.zeros(len(frame), dtype=bool)
    is_fitted[dataset.fitted_rows] = True
    group_of_row = dataset.grouping.group_of_row(frame)
    # A row that is no case may still hold its cluster's values.
    for group, sample in enumerate(dataset.on_level(2)):
        names = [column for name in sample.names for column in (name, *name.split(":"))]
        has_value = frame[[name for name in names if name in frame]].notna().any(axis=1).to_numpy()
        is_fitted |= (group_of_row == group) & has_value
    frame = frame[is_fitted]
    for name, dtype in frame.dtypes.items():
        if isinstance(dtype, pd.CategoricalDtype) and name not in dataset.categories:
            frame[name] = frame[name].cat.remove_unused_categories()
    return frame, dataset.input_positions(np.flatnonzero(is_fitted))


def _model_record(
    specification: Specification, dataset: Dataset, descriptions: list[Description] | None
) -> Record:
    """Return what `specify` needs to make the specification again, besides the arrays of the cases."""
    options = specification.options
    return {
        "syntax": specification.text,
        "options": asdict(options) | {"group_equal": sorted(options.group_equal)},
        "priors": specification.priors.option,
        "method": specification.method,
        "data": {name: getattr(specification.source, name) for name in _DATA_OPTIONS},
        "ordinal": list(dataset.categories),
        "left_out": dataset.left_out_counts,
        "columns": descriptions,
        "moments": _moment_records(specification.dataset),
        "counts": None if specification.counts is None else specification.counts.tolist(),
    }


def _moment_records(dataset: Dataset | None) -> list[Record] | None:
    """Return each group's summary statistics, with unbiased covariances, if the model has only those."""
    if dataset is None or dataset.index is not None:
        return None
    return [
        {
            "names": sample.names,
            "cov": sample.cov * sample.size / (sample.size - 1),
            "mean": sample.mean if dataset.has_means else None,
            "size": sample.size,
        }
        for sample in dataset.case_samples
    ]


def _sampling_record(plan: Plan, draws: Draws, run: Run) -> Record:
    """Return the priors that were used, and how the sampler ran."""
    return {
        "parameters": list(map(_parameter_record, plan.parameters)),
        "plan": {"prior_only": bool(plan.prior_only), "method": plan.method, "nodes": plan.nodes},
        "method": draws.method,
        "form": draws.form,
        "what_ran": draws.what_ran,
        "divergences": draws.diagnostics.divergences,
        "missed_mode": draws.diagnostics.missed_mode,
        "run": asdict(run),
    }


def _parameter_record(parameter: Parameter) -> Record:
    prior = parameter.prior
    return {
        "name": parameter.cell.row.name,
        "source": parameter.source,
        "prior": {
            "family": prior.distribution,
            "arguments": prior.arguments,
            "quantity": prior.quantity,
            "truncation": prior.truncation,
        },
    }


def _as_json(value: Any) -> Any:
    """Convert what the json module cannot write: NumPy's numbers and arrays, and mappings."""
    return value.tolist() if isinstance(value, np.generic | np.ndarray) else dict(value)


# Reading.


def _with_prefix(prefix: str, arrays: Arrays) -> Arrays:
    """Return the arrays whose names start with a prefix, by the rest of their names."""
    return {name.removeprefix(prefix): array for name, array in arrays.items() if name.startswith(prefix)}


def _restore_specification(model: Record, arrays: Arrays) -> Specification:
    """Make the specification again from the record "model" and the arrays of the cases."""
    data_options = _restore_data_options(model, arrays)
    options = _restore_table_options(model["options"])
    priors = PriorChoice.from_option(model["priors"])
    specification = specify(model["syntax"], data_options, options, priors, model["method"])
    if model["counts"] is not None:
        return specification.with_counts(np.array(model["counts"]))
    if specification.dataset is None or "position" not in arrays:  # format 1 has every row
        return specification
    input_record = InputRecord(arrays["position"], model["left_out"])
    return replace(specification, dataset=replace(specification.dataset, input_record=input_record))


def _restore_data_options(model: Record, arrays: Arrays) -> DataOptions:
    frame = None if model["columns"] is None else decode_frame(arrays, model["columns"])
    data_options = DataOptions(frame, **model["data"], is_saved=True)
    if frame is not None and "ordinal" in model:  # since format 2
        categories = {name: tuple(frame[name].cat.categories) for name in model["ordinal"]}
        data_options = replace(data_options, categories=categories)
    if groups := model["moments"]:
        data_options = replace(
            data_options,
            sample_cov=[pd.DataFrame(group["cov"], group["names"], group["names"]) for group in groups],
            sample_mean=[group["mean"] for group in groups] if groups[0]["mean"] else None,
            sample_nobs=[group["size"] for group in groups],
        )
    return data_options


def _restore_table_options(saved: Record) -> TableOptions:
    options = dict(saved)
    options.setdefault("rules_of_format_1", True)  # only files in format 1 lack this option
    options["group_equal"] = frozenset(saved["group_equal"])
    options["group_partial"] = tuple(saved["group_partial"])
    return TableOptions(**options)


def _with_saved_priors(plan: Plan, records: list[Record]) -> Plan:
    """Return the plan with the priors that the fit had, whatever the defaults are now."""
    parameters = []
    for parameter, record in zip(plan.parameters, records, strict=True):
        saved = record["prior"]
        prior = Prior(
            saved["family"], tuple(saved["arguments"]), saved["quantity"], tuple(saved["truncation"])
        )
        if record["name"] != parameter.cell.row.name or prior.quantity != parameter.prior.quantity:
            raise ValueError(f"the draws are of {record['name']}, not of {parameter.cell.row.name}")
        parameters.append(replace(parameter, prior=prior, source=record["source"]))
    return replace(plan, parameters=tuple(parameters))


def _program_form(sampled: Record) -> str | None:
    """Return the form of the program that ran. Older files have it only in the method's text."""
    return sampled.get("form", "marginal" if " on the marginal form" in sampled["method"] else None)
