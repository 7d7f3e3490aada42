"""The shared binding: one precompiled program for each family of likelihoods, with the model as its data.

This is the part that the families have in common: parameters, formulas and priors.
"""

from collections.abc import Iterable, Mapping, Sequence
from itertools import accumulate
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from semsyntax.backends.stan.binding import Binding, prior_term
from semsyntax.backends.stan.functions import function_templates
from semsyntax.backends.stan.matrices import Entry, Matrix
from semsyntax.backends.stan.tape import OPERATIONS, Tape
from semsyntax.backends.stan.whitening import Whitening
from semsyntax.frontend.priors.distributions import DISTRIBUTIONS, JOINT
from semsyntax.plan.coordinates import Coordinates
from semsyntax.plan.parts import Plan
from semsyntax.support.arrays import Array
from semsyntax.support.resources import render

type Arrays = dict[str, Sequence[float]]

# The program has one statement for each (family, stretched). Vectorized ones run faster and compile slower.
_COMMON = ("normal", "student_t")
_PRIORS = {name: (name, False) for name in DISTRIBUTIONS if name not in JOINT} | {
    "stretched_beta": ("beta", True)
}
_PRIOR_ARGUMENTS = {
    name: [f"{name}_{a}" for a in DISTRIBUTIONS[family].arguments] for name, (family, _) in _PRIORS.items()
}
_INTEGER_ARRAYS = (
    *("partial_at", "partial_end", "partial_row", "partial_col", "joint_at", "joint_end", "joint_size"),
    *("soft_at", "operation", "first_at", "second_at", "term_at"),
    *("root_column", "root_end", "one_sided_at", "two_sided_at"),
    *(f"{name}_at" for name in _PRIORS),
)
_REAL_ARRAYS = (
    *("centre", "root_entry", "edge", "direction", "lower_bound", "range"),
    "known",
    "soft_edge",
    "knee",
    "joint_lkj",
    *(a for own in _PRIOR_ARGUMENTS.values() for a in own),
)


def render_shared(
    templates: str, functions: Sequence[str], integers: Iterable[str], reals: Iterable[str], **context: object
) -> str:
    """Render the shared program in a folder of templates, with a family's functions and its flat arrays."""
    return render(
        f"{templates}/shared.stan.j2",
        functions=function_templates(["lower_cholesky", "correlations", "lkj_kernel", *functions]),
        arrays=dict.fromkeys([*integers, *_INTEGER_ARRAYS], "int")
        | dict.fromkeys([*reals, *_REAL_ARRAYS], "real"),
        operations=OPERATIONS.values(),
        priors={name: (_prior_statement(name), name in _COMMON) for name in _PRIORS},
        **context,
    )


def _prior_statement(name: str) -> str:
    index = "" if name in _COMMON else "[s]"
    family, stretched = _PRIORS[name]
    return prior_term(
        family, stretched, f"value[{name}_at{index}]", [a + index for a in _PRIOR_ARGUMENTS[name]]
    )


def shared_data(
    plan: Plan, coordinates: Coordinates, entries: Mapping[str, Sequence[Sequence[Entry]]], arrays: Arrays
) -> dict[str, Any]:
    """`entries` has the family's matrices, each as one run for each block, and `arrays` its other arrays."""
    tape, partial = Tape(plan), [found for found in plan.covariance_sets if found.partial]
    joint = [found for found in plan.covariance_sets if found.has_joint_prior]
    matrices = []
    for found in joint:
        cells: dict[tuple[int, int], Entry] = dict(zip(found.pairs, found.cells, strict=True))
        cells |= {
            (i, i): plan.block_of(found.cells[0]).variances[member] for i, member in enumerate(found.members)
        }
        matrices.append(Matrix((len(found.members), len(found.members)), cells).by_column())
    entries = {**entries, "joint": matrices}
    nodes = {name: [tape.entry(entry) for run in runs for entry in run] for name, runs in entries.items()}
    one_sided, two_sided, count = coordinates.one_sided, coordinates.two_sided, len(plan.parameters)
    arrays = {
        **arrays,
        **tape.arrays(),
        **{f"{name}_at": tape.positions(own) for name, own in nodes.items()},
        **{f"{name}_end": run_ends(map(len, runs)) for name, runs in entries.items()},
        **_prior_arrays(plan, tape),
        "term_at": tape.positions(tape.terms),
        "partial_at": from_one(k for found in partial for k in found.parameters),
        "partial_row": from_one(row for found in partial for row, _ in found.pairs),
        "partial_col": from_one(column for found in partial for _, column in found.pairs),
        "partial_end": run_ends(len(found.cells) for found in partial),
        "joint_size": [len(found.members) for found in joint],
        "joint_lkj": [found.lkj for found in joint],
        "soft_at": from_one(coordinates.soft),
        "soft_edge": coordinates.soft_edges.tolist(),
        "knee": coordinates.softplus_scales.tolist(),
        "one_sided_at": from_one(one_sided),
        "edge": coordinates.edge[one_sided].tolist(),
        "direction": coordinates.direction[one_sided].tolist(),
        "two_sided_at": from_one(two_sided),
        "lower_bound": coordinates.lower[two_sided].tolist(),
        "range": coordinates.width.tolist(),
    }
    sizes = {"K": count} | {f"n_{name}": len(array) for name, array in arrays.items()}
    return {**sizes, **arrays, **Whitening(np.zeros(count), np.eye(count)).data()}


def shared_binding(source: str, data: dict[str, Any], coordinates: Coordinates, **scores: int) -> Binding:
    def inits(sampled: Array) -> dict[str, Any]:
        return {"white": coordinates.unconstrain(sampled)}

    return Binding(source, data, coordinates, inits, scores, whitened=True)


def from_one(positions: Iterable[int]) -> list[int]:
    return [position + 1 for position in positions]


def run_ends(lengths: Iterable[int]) -> list[int]:
    return list(accumulate(lengths, initial=0))


def _prior_arrays(plan: Plan, tape: Tape) -> Arrays:
    arrays: Arrays = {}
    for name, key in _PRIORS.items():
        own = [k for k, p in enumerate(plan.parameters) if (p.prior.distribution, p.prior.stretched) == key]
        arrays[f"{name}_at"] = tape.positions([tape.under_prior[k] for k in own])
        for position, argument in enumerate(_PRIOR_ARGUMENTS[name]):
            arrays[argument] = [plan.parameters[k].prior.arguments[position] for k in own]
    return arrays


def ragged_positions(name: str, positions: Sequence[Sequence[int]]) -> Arrays:
    """Return runs of zero-based positions as one array that counts from 1, and the end of each run."""
    return {
        name: from_one(position for run in positions for position in run),
        f"{name}_end": run_ends(map(len, positions)),
    }


def ragged_values(name: str, runs: Sequence[ArrayLike], spare: int = 0) -> Arrays:
    """Return runs of numbers as one flat array with `spare` zeros after them, and the end of each run."""
    flat = [np.ravel(run) for run in runs]
    return {
        name: np.concatenate([*flat, np.zeros(spare, dtype=int)]).tolist(),
        f"{name}_end": run_ends(map(len, flat)),
    }
