"""What the JAGS back end asks of a model family."""

from collections.abc import Sequence
from typing import Any, ClassVar, Protocol

from semsyntax.backends.jags.block import CaseLoop, ProgramContext
from semsyntax.backends.request import Request
from semsyntax.errors import SemError
from semsyntax.plan.parts import Block, Plan


class JagsProgram(Protocol):
    """A JAGS program with its data. `monitors` hold the stated quantities, in the order of the parameters."""

    plan: Plan  # may have other anchors than the request's
    source: str
    monitors: list[str]
    # The other nodes that an export monitors: whether each rejection constraint holds, and what is reported.
    outputs: list[str]
    is_marginal: bool  # it takes sufficient statistics, and has no node for any case

    def jobs(self, request: Request) -> list[dict[str, Any]]:
        """Return each chain's `data` and `inits`, with NaN for NA."""


class JagsFamily:
    """Writes a family's equations, one variable at a time. This base class gives every one a normal node."""

    marginal_obstacle: ClassVar[str]  # as in "form='marginal' is not supported with ..."

    def case_loops(self, writing: ProgramContext, blocks: Sequence[Block]) -> list[CaseLoop]:
        """Return the writers of one group's blocks."""
        return [CaseLoop(writing, block) for block in blocks]

    def marginal_program(self, plan: Plan, is_printed: bool) -> JagsProgram:
        """Return a program with the latent variables integrated out, or refuse by name.

        A printed program also computes what is reported, such as each `:=`.
        """
        raise SemError(f"form='marginal' is not supported with {self.marginal_obstacle}.")

    def prefers_marginal(self, plan: Plan) -> bool:
        """Say whether the marginal program applies, and is the faster."""
        return False
