"""The shared program for models with ordinal variables."""

from functools import cache

import numpy as np

from semsyntax.backends.stan.binding import Binding
from semsyntax.backends.stan.functions import Argument, called_by
from semsyntax.backends.stan.shared import (
    Arrays,
    ragged_values,
    render_shared,
    run_ends,
    shared_data,
)
from semsyntax.backends.stan.tilt import NO_TILT
from semsyntax.families.ordinal.methods import method_for
from semsyntax.families.ordinal.stan.data import (
    FUNCTIONS,
    block_matrices,
    conditioning_arguments,
    function_for,
    latent_z_count,
    method_arguments,
    subset_data,
)
from semsyntax.families.ordinal.stan.stand_in import stand_in_data
from semsyntax.families.ordinal.subsets import subsets_of
from semsyntax.plan.coordinates import Coordinates
from semsyntax.plan.parts import Plan

_MATRICES = ("Paths", "Residual", "intercepts", "cuts")
TEMPLATES = "families/ordinal"


@cache
def _ragged_arrays() -> list[Argument]:
    """Return the data of which the program has one run for each subset of cases."""
    of_methods = (argument for function in FUNCTIONS for argument in method_arguments(function))
    arrays = [*conditioning_arguments("given", "targets", "W", "weights"), *of_methods]
    return [argument for argument in dict.fromkeys(arrays) if argument.name != "scores"]


@cache
def source() -> str:
    """Return the text of the shared program."""
    integers = [array.name for array in _ragged_arrays() if array.is_integer]
    reals = [array.name for array in _ragged_arrays() if not array.is_integer]
    ragged = [*_MATRICES, *(array.name for array in _ragged_arrays()), "scores"]
    slices = {name: f"{name}[{name}_end[g] + 1:{name}_end[g + 1]]" for name in (*reals, "scores")}
    helpers = [helper for function in FUNCTIONS for helper in called_by(function)]
    passed = {name: f"run({name}, {name}_end, g)" for name in integers} | slices
    passed |= {"scores": "own_scores", "part_of_scores": slices["scores"]}
    return render_shared(
        TEMPLATES,
        ["given_continuous", *helpers, *FUNCTIONS],
        [*integers, *(f"{name}_at" for name in _MATRICES), *(f"{name}_end" for name in ragged)],
        reals,
        methods={
            function: [argument.name for argument in method_arguments(function)] for function in FUNCTIONS
        },
        passed=passed,
    )


def bind(plan: Plan, coordinates: Coordinates) -> Binding:
    """Write a plan as the data of the shared program, which takes each subset of cases as a group."""
    blocks, methods, data_by_subset, z_counts = [], [], [], []  # each with an entry for every subset
    for block in () if plan.prior_only else plan.blocks:
        method = method_for(plan, block)
        if method == "propagation":
            parts = [(stand_in_data(block), 0)]
        else:
            parts = [
                (subset_data(block, subset, method, plan.nodes), latent_z_count(block, subset, method))
                for subset in subsets_of(block)
            ]
        for by_name, z_count in parts:
            blocks.append(block)
            methods.append(method)
            data_by_subset.append(by_name)
            z_counts.append(z_count)

    z_ends = run_ends(z_counts)
    arrays: Arrays = {"scores_end": z_ends}
    for array in _ragged_arrays():
        runs = [by_name.get(array.name, np.arange(0)) for by_name in data_by_subset]
        # A vector has a spare element, so that an empty slice is in range.
        arrays |= ragged_values(array.name, runs, spare=0 if array.is_integer else 1)
    entries = {name: [block_matrices(block)[name].by_column() for block in blocks] for name in _MATRICES}
    data = shared_data(plan, coordinates, entries, arrays) | {
        "G": len(blocks),
        "method": [FUNCTIONS.index(function_for(method)) + 1 for method in methods],
        "variables": [len(block.names) for block in blocks],
        "fixed": [len(block.structure.covariates) for block in blocks],
    }
    return Binding(source(), data | NO_TILT, coordinates, z_ends[-1])
