"""What the specialized and the shared program have in common."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from semsyntax.plan.coordinates import Coordinates
from semsyntax.support.arrays import Array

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
    latent_z_sizes: dict[str, int] = field(
        default_factory=dict
    )  # by name, of any further standard normal vectors
    whitened: bool = False  # its parameters are instead those of whitening.py


def prior_term(family: str, stretched: bool, variable: str, arguments: Sequence[str], count: str = "") -> str:
    """A Stan expression for a log prior density; `count` is the variable's length if it is a vector."""
    if stretched:
        return f"beta_lpdf(({variable} + 1) / 2 | {', '.join(arguments)}) - {count and f'{count} * '}log(2)"
    return f"{family}_lpdf({variable} | {', '.join(arguments)})"
