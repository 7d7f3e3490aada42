"""The shared binding: one precompiled program for each family of likelihoods, with the model as its data.

This is the part that the families have in common: parameters, formulas and priors.
"""

from collections.abc import Iterable, Mapping, Sequence
from itertools import accumulate
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from semsyntax.backends.stan.binding import prior_term
from semsyntax.backends.stan.functions import function_templates
from semsyntax.backends.stan.matrices import Entry, Matrix
from semsyntax.backends.stan.tape import OPERATIONS, Tape
from semsyntax.backends.stan.whitening import Whitening
from semsyntax.frontend.priors.distributions import DISTRIBUTIONS, JOINT
from semsyntax.plan.coordinates import Coordinates
from semsyntax.plan.parts import CovarianceSet, Plan
from semsyntax.support.resources import render

type Arrays = dict[str, Sequence[float]]

# Vectorized prior statements run faster and compile slower, so only the common distributions have them.
_VECTORIZED = ("normal", "student_t")
# The program has one statement for each of these: by name, its distribution and whether that is stretched.
_PRIORS = {name: (name, False) for name in DISTRIBUTIONS if name not in JOINT} | {
    "stretched_beta": ("beta", True)
}
_PRIOR_ARGUMENTS = {
    name: [f"{name}_{argument}" for argument in DISTRIBUTIONS[distribution].arguments]
    for name, (distribution, _) in _PRIORS.items()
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
    *(argument for arguments in _PRIOR_ARGUMENTS.values() for argument in arguments),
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
        priors={name: (_prior_statement(name), name in _VECTORIZED) for name in _PRIORS},
        **context,
    )


def _prior_statement(name: str) -> str:
    """Return the log density of one of `_PRIORS`: of all its parameters if vectorized, else of the s-th."""
    index = "" if name in _VECTORIZED else "[s]"
    distribution, stretched = _PRIORS[name]
    arguments = [argument + index for argument in _PRIOR_ARGUMENTS[name]]
    return prior_term(distribution, stretched, f"value[{name}_at{index}]", arguments)


def shared_data(
    plan: Plan, coordinates: Coordinates, entries: Mapping[str, Sequence[Sequence[Entry]]], arrays: Arrays
) -> dict[str, Any]:
    """Return a shared program's flat arrays with their lengths, and a whitening that changes nothing.

    `entries` has the family's matrices, each as one run for each block, and `arrays` its other arrays.
    """
    tape = Tape(plan)
    joint_sets = [covariances for covariances in plan.covariance_sets if covariances.has_joint_prior]
    entries = {
        **entries,
        "joint": [_covariance_matrix(plan, covariances).by_column() for covariances in joint_sets],
    }
    # The tape grows with each entry, so its arrays and positions come after these.
    nodes = {name: [tape.entry(entry) for run in runs for entry in run] for name, runs in entries.items()}
    arrays = {
        **arrays,
        **tape.arrays(),
        **{f"{name}_at": tape.positions(matrix_nodes) for name, matrix_nodes in nodes.items()},
        **{f"{name}_end": run_ends(map(len, runs)) for name, runs in entries.items()},
        **_prior_arrays(plan, tape),
        "term_at": tape.positions(tape.terms),
        **_partial_correlation_arrays(plan),
        "joint_size": [len(covariances.members) for covariances in joint_sets],
        "joint_lkj": [covariances.lkj for covariances in joint_sets],
        **_bound_arrays(coordinates),
    }
    count = len(plan.parameters)
    sizes = {"K": count} | {f"n_{name}": len(array) for name, array in arrays.items()}
    return {**sizes, **arrays, **Whitening(np.zeros(count), np.eye(count)).data()}


def _covariance_matrix(plan: Plan, covariances: CovarianceSet) -> Matrix:
    """Return the lower triangle of a covariance set's matrix, with the variances on its diagonal."""
    variances = plan.block_of(covariances.cells[0]).variances
    cells: dict[tuple[int, int], Entry] = dict(zip(covariances.pairs, covariances.cells, strict=True))
    for position, member in enumerate(covariances.members):
        cells[position, position] = variances[member]
    size = len(covariances.members)
    return Matrix((size, size), cells)


def _partial_correlation_arrays(plan: Plan) -> Arrays:
    """Return the parameters that are sampled as partial correlations, with one run for each set."""
    sets = [covariances for covariances in plan.covariance_sets if covariances.partial]
    pairs = [pair for covariances in sets for pair in covariances.pairs]
    return {
        "partial_at": from_one(k for covariances in sets for k in covariances.parameters),
        "partial_row": from_one(row for row, _ in pairs),
        "partial_col": from_one(column for _, column in pairs),
        "partial_end": run_ends(len(covariances.cells) for covariances in sets),
    }


def _bound_arrays(coordinates: Coordinates) -> Arrays:
    """Return the bounded parameters and their bounds, by transform: softplus, exponential and logistic."""
    one_sided = coordinates.one_sided
    two_sided = coordinates.two_sided
    return {
        "soft_at": from_one(coordinates.softplus_parameters),
        "soft_edge": coordinates.softplus_bounds.tolist(),
        "knee": coordinates.softplus_scales.tolist(),
        "one_sided_at": from_one(one_sided),
        "edge": coordinates.bound[one_sided].tolist(),
        "direction": coordinates.direction[one_sided].tolist(),
        "two_sided_at": from_one(two_sided),
        "lower_bound": coordinates.lower[two_sided].tolist(),
        "range": coordinates.width.tolist(),
    }


def from_one(positions: Iterable[int]) -> list[int]:
    """Convert zero-based positions to Stan's, which count from 1."""
    return [position + 1 for position in positions]


def run_ends(lengths: Iterable[int]) -> list[int]:
    """Return a 0 and then the last position of each run of a ragged array, given the runs' lengths."""
    return list(accumulate(lengths, initial=0))


def _prior_arrays(plan: Plan, tape: Tape) -> Arrays:
    """Return, for each of `_PRIORS`, the positions that it is evaluated at and its arguments at each."""
    priors = [parameter.prior for parameter in plan.parameters]
    arrays: Arrays = {}
    for name, kind in _PRIORS.items():
        parameters = [k for k, prior in enumerate(priors) if (prior.distribution, prior.stretched) == kind]
        arrays[f"{name}_at"] = tape.positions([tape.under_prior[k] for k in parameters])
        for position, argument in enumerate(_PRIOR_ARGUMENTS[name]):
            arrays[argument] = [priors[k].arguments[position] for k in parameters]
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
