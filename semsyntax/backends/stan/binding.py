"""A shared program with one model's data, and the code that it has in common with the specialized ones."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from semsyntax.plan.coordinates import Coordinates

# Stan's names for the functions that lavaan's formulas spell otherwise.
FUNCTION_NAMES = {
    "max": "fmax",
    "min": "fmin",
    "plogis": "inv_logit",
    "qlogis": "logit",
    "pnorm": "Phi",
    "qnorm": "inv_Phi",
}
# ArviZ's names for the sampler's columns, which come first in CmdStan's output.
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
    """A shared program and its data. Its parameter `white` stands for the free `coordinates`."""

    source: str
    data: dict[str, Any]
    coordinates: Coordinates
    latent_z_count: int = 0  # the length of `scores`, the standard normal latent values that follow `white`


def prior_term(distribution: str, stretched: bool, variable: str, arguments: Sequence[str]) -> str:
    """Return the Stan code of a log prior density.

    A `stretched` prior is a beta distribution moved from (0, 1) to (-1, 1).
    """
    if stretched:
        return f"beta_lpdf(({variable} + 1) / 2 | {', '.join(arguments)}) - log(2)"
    return f"{distribution}_lpdf({variable} | {', '.join(arguments)})"
