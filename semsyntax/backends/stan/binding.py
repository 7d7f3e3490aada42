"""What the specialized and the shared program have in common."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from semsyntax.plan.coordinates import Coordinates
from semsyntax.support.arrays import Array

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
    """A Stan program and its data. Its parameters are the sampled `coordinates`, in order."""

    source: str
    data: dict[str, Any]
    coordinates: Coordinates
    inits: Callable[[Array], dict[str, Any]]  # turns a point in sampled coordinates into Stan's inits
    # By name, the length of each standard normal vector of latent values that follows the parameters.
    latent_z_sizes: dict[str, int] = field(default_factory=dict)
    whitened: bool = False  # True if its parameters are instead those of whitening.py

    @property
    def latent_z_count(self) -> int:
        """How many standard normal latent values the program samples besides the parameters."""
        return sum(self.latent_z_sizes.values())

    def latent_z_inits(self) -> dict[str, Array]:
        """Return the starting values of the latent vectors, which are zeros."""
        return {name: np.zeros(size) for name, size in self.latent_z_sizes.items()}


def prior_term(
    distribution: str, stretched: bool, variable: str, arguments: Sequence[str], count: str = ""
) -> str:
    """Return the Stan code of a log prior density. `count` is the variable's length if it is a vector.

    A `stretched` prior is a beta distribution moved from (0, 1) to (-1, 1).
    """
    if stretched:
        log_jacobian = f"{count} * log(2)" if count else "log(2)"
        return f"beta_lpdf(({variable} + 1) / 2 | {', '.join(arguments)}) - {log_jacobian}"
    return f"{distribution}_lpdf({variable} | {', '.join(arguments)})"
