"""The shared program for single-level continuous models."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np

from semsyntax.analysis.structure import Form
from semsyntax.backends.stan.binding import Binding, sample_data
from semsyntax.backends.stan.layout import ARGUMENTS, Conditions, Layout
from semsyntax.backends.stan.shared import Arrays, ends, shared_binding, shared_data, shared_source
from semsyntax.backends.stan.shared_matrices import INDEX_ARRAYS, MATRIX_ARRAYS, matrix_data
from semsyntax.plan.coordinates import Coordinates
from semsyntax.plan.parts import Block, Plan

_FUNCTIONS = (
    "eliminated",
    "pseudo_cases",
    "normal_cases",
    "integrate_factors",
    "woodbury_precision",
    "integrate_missing",
)
_PASSED = {
    "X": "root[g, :c, :h]",
    "W": "root[g, c + 1:h, :h]",
    "Y": "root[g, h + 1:h + p, :h]",
    "R": "root[g, h + 1:h + p, h + 1:h + p]",
    "N": "N[g]",
    "incomplete": "incomplete[:h + p, incomplete_end[g] + 1:incomplete_end[g + 1]]",
    "patterns": "patterns[patterns_end[g] + 1:patterns_end[g + 1]]",
    **{name: f"run({name}, {name}_end, g)" for name in INDEX_ARRAYS},
}


@cache
def source() -> str:
    return shared_source(
        "continuous",
        _FUNCTIONS,
        (*MATRIX_ARRAYS, "patterns_end", "incomplete_end"),
        (),
        conditions=Conditions._fields,
        declarations=[f"{kind} {name}" for name, kind in ARGUMENTS.items()]
        + [f"int {c}" for c in Conditions._fields],
        arguments=[_PASSED.get(name, name) for name in ARGUMENTS] + [f"{c}[g]" for c in Conditions._fields],
    )


def bind(plan: Plan, coordinates: Coordinates, form: Form | None = None) -> Binding:
    """Without a `form`, each block has its fastest."""
    blocks = () if plan.prior_only else plan.blocks
    data, entries, arrays = matrix_data([Layout(block, form) for block in blocks])
    samples, sample_ends = _samples(blocks)
    data |= samples | shared_data(plan, coordinates, entries, arrays | sample_ends)
    return shared_binding(source(), data, coordinates)


def _samples(blocks: Sequence[Block]) -> tuple[dict[str, Any], Arrays]:
    """Every block's data, padded to one size, and where each block's patterns and pseudo-cases end."""
    size = max((len(block.observed) for block in blocks), default=1)
    samples = [sample_data(block) for block in blocks]
    pattern_ends = ends(len(sample.get("patterns", ())) for sample in samples)
    case_ends = ends(sum(cases.shape[1] for cases in block.data.pseudo_cases) for block in blocks)
    means, covs = np.zeros((len(blocks), size)), np.tile(np.eye(size), (len(blocks), 1, 1))
    patterns, incomplete = (
        np.zeros((pattern_ends[-1] + 1, size + 3), int),
        np.zeros((size + 1, case_ends[-1] + 1)),
    )
    for g, sample in enumerate(samples):
        own = len(sample["sample_mean"])
        means[g, :own], covs[g, :own, :own] = sample["sample_mean"], sample["sample_cov"]
        if "patterns" in sample:
            rows = slice(pattern_ends[g], pattern_ends[g + 1])
            patterns[rows, : sample["patterns"].shape[1]] = sample["patterns"]
            incomplete[: own + 1, case_ends[g] : case_ends[g + 1]] = sample["incomplete"]
    data = {"V": size, "N": [sample["N"] for sample in samples]}
    data |= {"sample_mean": means, "sample_cov": covs, "patterns": patterns, "incomplete": incomplete}
    return data, {"patterns_end": pattern_ends, "incomplete_end": case_ends}
