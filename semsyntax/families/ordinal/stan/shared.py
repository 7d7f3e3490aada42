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
    shared_binding,
    shared_data,
)
from semsyntax.families.ordinal.methods import method_for
from semsyntax.families.ordinal.stan import data as ordinal
from semsyntax.families.ordinal.subsets import subsets_of
from semsyntax.plan.coordinates import Coordinates
from semsyntax.plan.parts import Plan

_MATRICES = ("Paths", "Residual", "intercepts", "cuts")
TEMPLATES = "families/ordinal"


@cache
def _ragged_arrays() -> list[Argument]:
    """Return the data of which the program has one run for each subset of cases."""
    of_methods = (
        argument for function in ordinal.FUNCTIONS for argument in ordinal.method_arguments(function)
    )
    arrays = [*ordinal.conditioning_arguments("given", "targets", "W", "weights"), *of_methods]
    return [argument for argument in dict.fromkeys(arrays) if argument.name != "scores"]


@cache
def source() -> str:
    integers = [array.name for array in _ragged_arrays() if array.is_integer]
    reals = [array.name for array in _ragged_arrays() if not array.is_integer]
    ragged = [*_MATRICES, *(array.name for array in _ragged_arrays()), "scores"]
    slices = {name: f"{name}[{name}_end[g] + 1:{name}_end[g + 1]]" for name in (*reals, "scores")}
    helpers = [helper for function in ordinal.FUNCTIONS for helper in called_by(function)]
    return render_shared(
        TEMPLATES,
        ["given_continuous", *helpers, *ordinal.FUNCTIONS],
        [*integers, *(f"{name}_at" for name in _MATRICES), *(f"{name}_end" for name in ragged)],
        reals,
        methods={
            function: [argument.name for argument in ordinal.method_arguments(function)]
            for function in ordinal.FUNCTIONS
        },
        passed={name: f"run({name}, {name}_end, g)" for name in integers}
        | slices
        | {"scores": "own_scores", "part_of_scores": slices["scores"]},
    )


def bind(plan: Plan, coordinates: Coordinates) -> Binding:
    parts = [
        (block, part, method_for(plan, block))
        for block in plan.blocks
        for part in subsets_of(block)
        if not plan.prior_only
    ]
    by_part = [ordinal.part_data(*found, plan.nodes, shared=True) for found in parts]
    scores = run_ends(ordinal.latent_z_count(*found) for found in parts)
    arrays: Arrays = {"scores_end": scores}
    for array in _ragged_arrays():
        runs = [subset_data.get(array.name, np.arange(0)) for subset_data in by_part]
        # A vector has a spare element, so that an empty slice is in range.
        arrays |= ragged_values(array.name, runs, spare=0 if array.is_integer else 1)
    entries = {
        name: [ordinal.matrices(block)[name].by_column() for block, _, _ in parts] for name in _MATRICES
    }
    data = shared_data(plan, coordinates, entries, arrays) | {
        "G": len(parts),
        "method": [ordinal.FUNCTIONS.index(ordinal.function_for(method)) + 1 for _, _, method in parts],
        "variables": [len(block.names) for block, _, _ in parts],
        "fixed": [len(block.structure.covariates) for block, _, _ in parts],
    }
    return shared_binding(source(), data, coordinates, scores=scores[-1])
