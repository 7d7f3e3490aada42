"""The normal family as the JAGS back end sees it."""

from collections.abc import Sequence

from semsyntax.backends.jags.block import CaseLoop, ProgramContext
from semsyntax.backends.jags.family import JagsFamily, JagsProgram
from semsyntax.families.normal.jags.marginal import MarginalProgram, is_faster
from semsyntax.families.normal.jags.pooled import PooledLoop, is_worth_pooling
from semsyntax.plan.parts import Block, Plan


class NormalJags(JagsFamily):
    """The normal family in JAGS, which has the marginal form beside the overparameterized one."""

    def case_loops(self, writing: ProgramContext, blocks: Sequence[Block]) -> list[CaseLoop]:
        (block,) = blocks
        pools = writing.tuning.pools_cases and is_worth_pooling(block)
        return [PooledLoop(writing, block) if pools else CaseLoop(writing, block)]

    def marginal_program(self, plan: Plan, is_printed: bool) -> JagsProgram:
        return MarginalProgram(plan, is_printed)

    def prefers_marginal(self, plan: Plan) -> bool:
        return is_faster(plan)
