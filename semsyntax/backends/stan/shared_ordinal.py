"""The shared program for models with ordinal variables."""

from functools import cache

import numpy as np

from semsyntax.backends.stan import ordinal
from semsyntax.backends.stan.binding import Binding
from semsyntax.backends.stan.shared import Arrays, ends, shared_binding, shared_data, shared_source
from semsyntax.plan.coordinates import Coordinates
from semsyntax.plan.parts import Plan

_MATRICES = ("Paths", "Residual", "intercepts", "cuts")
_ARGUMENTS = dict.fromkeys(name for own in ordinal.SIGNATURES.values() for name in own if name != "scores")
_ARRAYS = ("given", "targets", "W", "weights", *_ARGUMENTS)


@cache
def source() -> str:
    integers = [name for name in _ARRAYS if name not in ordinal.REAL]
    slices = {name: f"{name}[{name}_end[g] + 1:{name}_end[g + 1]]" for name in (*ordinal.REAL, "scores")}
    helpers = dict.fromkeys(name for own in ordinal.HELPERS.values() for name in own)
    return shared_source(
        "ordinal",
        ["given_continuous", *helpers, *ordinal.SIGNATURES],
        [
            *integers,
            *(f"{name}_at" for name in _MATRICES),
            *(f"{name}_end" for name in (*_MATRICES, *_ARRAYS, "scores")),
        ],
        ordinal.REAL,
        methods=ordinal.SIGNATURES,
        passed={name: f"run({name}, {name}_end, g)" for name in integers}
        | slices
        | {"scores": "own_scores", "part_of_scores": slices["scores"]},
    )


def bind(plan: Plan, coordinates: Coordinates) -> Binding:
    parts = [
        (block, part, plan.method_for(block))
        for block in plan.blocks
        for part in block.parts
        if not plan.prior_only
    ]
    by_part = [ordinal.part_data(*found, plan.nodes, shared=True) for found in parts]
    scores = ends(ordinal.score_count(*found) for found in parts)
    arrays: Arrays = {"scores_end": scores}
    for name in _ARRAYS:
        runs = [own.get(name, np.arange(0)) for own in by_part]
        spare = np.zeros(int(name in ordinal.REAL), dtype=int)  # so that an empty slice is in range
        arrays |= {name: np.concatenate([*runs, spare]).tolist(), f"{name}_end": ends(map(len, runs))}
    entries = {
        name: [ordinal.matrices(block)[name].by_column() for block, _, _ in parts] for name in _MATRICES
    }
    data = shared_data(plan, coordinates, entries, arrays) | {
        "G": len(parts),
        "method": [
            list(ordinal.SIGNATURES).index(ordinal.function_for(method)) + 1 for _, _, method in parts
        ],
        "variables": [len(block.names) for block, _, _ in parts],
        "fixed": [len(block.structure.covariates) for block, _, _ in parts],
    }
    return shared_binding(source(), data, coordinates, scores=scores[-1])
