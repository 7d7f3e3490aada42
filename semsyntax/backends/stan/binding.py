"""What the specialized and the shared program have in common."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from semsyntax.arrays import Array
from semsyntax.plan.coordinates import Coordinates
from semsyntax.plan.parts import Block


@dataclass(frozen=True)
class Binding:
    """A program and its data. Its parameters are the sampled `coordinates`, in order."""

    source: str
    data: dict[str, Any]
    coordinates: Coordinates
    inits: Callable[[Array], dict[str, Any]]


def sample_data(block: Block) -> dict[str, Any]:
    cov = block.data.cov
    return {"N": block.data.size, "sample_mean": block.data.mean, "sample_cov": (cov + cov.T) / 2}


def prior_term(family: str, stretched: bool, variable: str, arguments: Sequence[str], count: str = "") -> str:
    """A Stan expression for a log prior density; `count` is the variable's length if it is a vector."""
    if stretched:
        return f"beta_lpdf(({variable} + 1) / 2 | {', '.join(arguments)}) - {count and f'{count} * '}log(2)"
    return f"{family}_lpdf({variable} | {', '.join(arguments)})"
