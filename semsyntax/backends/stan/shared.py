"""The shared binding: one precompiled program, with the model as its data."""

from collections.abc import Iterable, Sequence
from functools import cache
from itertools import accumulate
from typing import Any

import numpy as np

from semsyntax.analysis.structure import Form
from semsyntax.backends.stan.binding import Binding, prior_term, sample_data
from semsyntax.backends.stan.layout import ARGUMENTS, Conditions, Entry, Layout, Matrix
from semsyntax.backends.stan.tape import OPERATIONS, Node, Tape
from semsyntax.plan.coordinates import Coordinates
from semsyntax.plan.parts import Block, Plan
from semsyntax.priors.families import FAMILIES
from semsyntax.resources import render

_FUNCTIONS = (
    *("pseudo_cases", "lower_cholesky", "correlations", "lkj_kernel"),
    *("normal_cases", "integrate_factors", "woodbury_precision", "integrate_missing"),
)
# The program has one vectorized statement for each (family, stretched).
_PRIORS = {name: (name, False) for name in FAMILIES if name != "lkj"} | {"stretched_beta": ("beta", True)}
_PRIOR_ARGUMENTS = {
    name: [f"{name}_{a}" for a in FAMILIES[family].arguments] for name, (family, _) in _PRIORS.items()
}
_MATRICES = ("Lambda", "B", "Nu", "Alpha", "Psi", "Theta", "psi", "theta")
_INDEX_ARRAYS = ("varying", "latent", "observed")
_INTEGER_ARRAYS = (
    *(f"{name}{ending}" for name in (*_INDEX_ARRAYS, "psi_set") for ending in ("", "_end")),
    *(f"{name}_{ending}" for name in (*_MATRICES, "partial", "joint") for ending in ("at", "end")),
    *("psi_sets_end", "patterns_end", "incomplete_end", "partial_row", "partial_col", "joint_size"),
    *("soft_at", "operation", "first_at", "second_at", "width_at"),
    *(f"{name}_at" for name in _PRIORS),
)
_REAL_ARRAYS = (
    "known",
    "soft_edge",
    "knee",
    "joint_lkj",
    *(a for own in _PRIOR_ARGUMENTS.values() for a in own),
)
_PASSED = {
    "X": "root[g, :c, :h]",
    "W": "root[g, c + 1:h, :h]",
    "Y": "root[g, h + 1:h + p, :h]",
    "R": "root[g, h + 1:h + p, h + 1:h + p]",
    "N": "N[g]",
    "incomplete": "incomplete[:h + p, incomplete_end[g] + 1:incomplete_end[g + 1]]",
    "patterns": "patterns[patterns_end[g] + 1:patterns_end[g + 1]]",
    **{name: f"run({name}, {name}_end, g)" for name in _INDEX_ARRAYS},
}


@cache
def source() -> str:
    return render(
        "stan/shared.stan.j2",
        functions=_FUNCTIONS,
        conditions=Conditions._fields,
        declarations=[f"{kind} {name}" for name, kind in ARGUMENTS.items()]
        + [f"int {c}" for c in Conditions._fields],
        arguments=[_PASSED.get(name, name) for name in ARGUMENTS] + [f"{c}[g]" for c in Conditions._fields],
        arrays=dict.fromkeys(_INTEGER_ARRAYS, "int") | dict.fromkeys(_REAL_ARRAYS, "real"),
        operations=OPERATIONS.values(),
        priors={
            name: prior_term(family, stretched, f"value[{name}_at]", _PRIOR_ARGUMENTS[name], f"n_{name}_at")
            for name, (family, stretched) in _PRIORS.items()
        },
    )


def bind(plan: Plan, coordinates: Coordinates, form: Form | None = None) -> Binding:
    """Without a `form`, each block has its fastest."""
    blocks = () if plan.prior_only else plan.blocks
    layouts, tape = [Layout(block, form) for block in blocks], Tape(plan)
    partial = [found for found in plan.covariance_sets if found.partial]
    joint = [
        (block, found) for block in plan.blocks for found in block.covariance_sets if found.has_joint_prior
    ]
    joint_entries = []
    for block, found in joint:
        entries: dict[tuple[int, int], Entry] = dict(zip(found.pairs, found.cells, strict=True))
        entries |= {(i, i): block.variances[member] for i, member in enumerate(found.members)}
        joint_entries.append(_by_column(Matrix((len(found.members), len(found.members)), entries)))
    ragged = {name: [_entries(layout, name) for layout in layouts] for name in _MATRICES} | {
        "joint": joint_entries
    }
    nodes: dict[str, list[Node]] = {
        **{name: [tape.entry(entry) for run in runs for entry in run] for name, runs in ragged.items()},
        "width": tape.widths,
    }
    psi_sets = [members for layout in layouts for members in layout.psi_blocks]
    arrays: dict[str, Sequence[float]] = {
        **tape.arrays(),
        **{f"{name}_at": tape.positions(own) for name, own in nodes.items()},
        **{f"{name}_end": _ends(map(len, runs)) for name, runs in ragged.items()},
        **_prior_arrays(plan, tape),
        **_runs("psi_set", psi_sets),
        "psi_sets_end": _ends(len(layout.psi_blocks) for layout in layouts),
        "partial_at": _from_one(k for found in partial for k in found.parameters),
        "partial_row": _from_one(row for found in partial for row, _ in found.pairs),
        "partial_col": _from_one(column for found in partial for _, column in found.pairs),
        "partial_end": _ends(len(found.cells) for found in partial),
        "joint_size": [len(found.members) for _, found in joint],
        "joint_lkj": [found.lkj for _, found in joint],
        "soft_at": _from_one(coordinates.soft),
        "soft_edge": coordinates.soft_edges.tolist(),
        "knee": coordinates.knees.tolist(),
    }
    for name in _INDEX_ARRAYS:
        arrays |= _runs(name, [layout.index_arrays[name] for layout in layouts])
    padded, ends = _samples(blocks)
    arrays |= ends
    data: dict[str, Any] = {
        "K": len(plan.parameters),
        "lower_bound": coordinates.lower,
        "upper_bound": coordinates.upper,
        **padded,
        **{f"{size}_of": [layout.sizes[size] for layout in layouts] for size in "mpch"},
        **{
            name: [int(getattr(layout.conditions, name)) for layout in layouts] for name in Conditions._fields
        },
        **arrays,
        **{f"n_{name}": len(array) for name, array in arrays.items()},
    }
    return Binding(source(), data, coordinates, lambda sampled: {"sampled": sampled})


def _samples(blocks: Sequence[Block]) -> tuple[dict[str, Any], dict[str, Sequence[float]]]:
    """Every block's data, padded to one size, and where each block's patterns and pseudo-cases end."""
    size = max((len(block.observed) for block in blocks), default=1)
    samples = [sample_data(block) for block in blocks]
    pattern_ends = _ends(len(sample.get("patterns", ())) for sample in samples)
    case_ends = _ends(sum(cases.shape[1] for cases in block.data.pseudo_cases) for block in blocks)
    means, covs = np.zeros((len(blocks), size)), np.tile(np.eye(size), (len(blocks), 1, 1))
    patterns, incomplete = (
        np.zeros((pattern_ends[-1] + 1, size + 3), int),
        np.zeros((size + 1, case_ends[-1] + 1)),
    )
    for g, sample in enumerate(samples):
        own = len(sample["sample_mean"])
        means[g, :own], covs[g, :own, :own] = sample["sample_mean"], sample["sample_cov"]
        if "patterns" in sample:
            patterns[pattern_ends[g] : pattern_ends[g + 1], : sample["patterns"].shape[1]] = sample[
                "patterns"
            ]
            incomplete[: own + 1, case_ends[g] : case_ends[g + 1]] = sample["incomplete"]
    data = {"G": len(blocks), "V": size, "N": [sample["N"] for sample in samples]}
    data |= {"sample_mean": means, "sample_cov": covs, "patterns": patterns, "incomplete": incomplete}
    return data, {"patterns_end": pattern_ends, "incomplete_end": case_ends}


def _entries(layout: Layout, name: str) -> list[Entry]:
    if name.islower():
        return layout.variances(name.capitalize())
    return _by_column(layout.matrices[name]) if layout.present(name) else []


def _by_column(matrix: Matrix) -> list[Entry]:
    """As Stan's to_matrix reads them."""
    rows, columns = matrix.shape
    return [matrix.entries.get((row, column), 0.0) for column in range(columns) for row in range(rows)]


def _prior_arrays(plan: Plan, tape: Tape) -> dict[str, Sequence[float]]:
    arrays: dict[str, Sequence[float]] = {}
    for name, key in _PRIORS.items():
        own = [k for k, p in enumerate(plan.parameters) if (p.prior.family, p.prior.stretched) == key]
        arrays[f"{name}_at"] = tape.positions([tape.stated[k] for k in own])
        for position, argument in enumerate(_PRIOR_ARGUMENTS[name]):
            arrays[argument] = [plan.parameters[k].prior.arguments[position] for k in own]
    return arrays


def _runs(name: str, runs: Sequence[Sequence[int]]) -> dict[str, Sequence[float]]:
    return {
        name: _from_one(position for run in runs for position in run),
        f"{name}_end": _ends(map(len, runs)),
    }


def _from_one(positions: Iterable[int]) -> list[int]:
    return [position + 1 for position in positions]


def _ends(lengths: Iterable[int]) -> list[int]:
    return list(accumulate(lengths, initial=0))
