"""What the specialized and the shared program have in common."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from semsyntax.arrays import Array
from semsyntax.plan.coordinates import Coordinates
from semsyntax.plan.parts import Block

FUNCTION_NAMES = {
    "max": "fmax",
    "min": "fmin",
    "plogis": "inv_logit",
    "qlogis": "logit",
    "pnorm": "Phi",
    "qnorm": "inv_Phi",
}
SAMPLE_STATS = {
    "lp__": "lp",
    "accept_stat__": "acceptance_rate",
    "stepsize__": "step_size",
    "treedepth__": "tree_depth",
    "n_leapfrog__": "n_steps",
    "divergent__": "diverging",
    "energy__": "energy",
}


@dataclass(frozen=True)
class Binding:
    """A program and its data. Its parameters are the sampled `coordinates`, in order."""

    source: str
    data: dict[str, Any]
    coordinates: Coordinates
    inits: Callable[[Array], dict[str, Any]]
    scores: dict[str, int] = field(default_factory=dict)  # the lengths of any further vectors of parameters
    whitened: bool = False  # its parameters are instead those of whitening.py


def moment_data(block: Block) -> dict[str, Any]:
    sample = block.data
    return {"N": sample.size, "sample_mean": sample.mean, "sample_cov": (sample.cov + sample.cov.T) / 2}


def prior_term(family: str, stretched: bool, variable: str, arguments: Sequence[str], count: str = "") -> str:
    """A Stan expression for a log prior density; `count` is the variable's length if it is a vector."""
    if stretched:
        return f"beta_lpdf(({variable} + 1) / 2 | {', '.join(arguments)}) - {count and f'{count} * '}log(2)"
    return f"{family}_lpdf({variable} | {', '.join(arguments)})"
