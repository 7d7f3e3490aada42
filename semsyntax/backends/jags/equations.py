"""Turns a block's equations into a directed acyclic graph, which is what JAGS needs.

Each variable has one equation. One with no residual variance is solved for a latent variable:
normally its own, but a single indicator's is solved for its factor. One with a residual variance
becomes its variable's distribution, unless that variable is solved for or the arrow would close a
cycle. Then it is implicit: the residual itself is given the normal density.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from semsyntax.errors import SemError, listing
from semsyntax.plan.parts import Block, Cell


@dataclass(frozen=True)
class DirectedEquations:
    """A block's equations, each with the node that it defines. An equation has its variable's index."""

    into: dict[int, list[Cell]]  # each variable's paths
    solved_for: dict[int, int]  # by exact equation, the latent variable that it gives
    explicit: set[int]  # the equations that are their variable's distribution

    @cached_property
    def inverted(self) -> dict[int, Cell]:
        """The path that each solved equation follows backwards, if any. Its slope enters the Jacobian."""
        return {
            equation: path
            for equation, unknown in self.solved_for.items()
            for path in self.into[equation]
            if path.source == unknown
        }


def arrange(block: Block, noncentred: Sequence[int] = ()) -> DirectedEquations:
    """Decide which of a block's equations are solved, which are explicit, and which are implicit.

    The residuals of the `noncentred` variables become nodes, where their equations can then be solved.
    """
    covariate_count = len(block.structure.covariates)  # covariates come first, and have no equations
    into = {variable: paths for variable, paths in enumerate(block.into) if variable >= covariate_count}
    members = {variable: {variable, *(path.source for path in paths)} for variable, paths in into.items()}
    exact = block.indices(block.structure.zero_variances)
    solved_for = _solve(block, members, exact)
    if unsolved := [f"'{block.names[equation]}'" for equation in exact if equation not in solved_for]:
        raise SemError(
            f"JAGS cannot sample this model: the zero residual variances of {listing(unsolved)} would "
            'have to be solved as simultaneous equations. Use backend="stan".'
        )
    for variable in noncentred:
        extended = _solve(block, members, [*solved_for, variable])
        if len(extended) > len(solved_for):
            solved_for = extended
    return DirectedEquations(into, solved_for, _explicit_equations(block, members, solved_for))


def _explicit_equations(block: Block, members: dict[int, set[int]], solved_for: dict[int, int]) -> set[int]:
    """Return the equations that can be their variable's distribution without closing a cycle."""
    parents: dict[int, set[int]] = defaultdict(set)
    parents |= {unknown: members[equation] - {unknown} for equation, unknown in solved_for.items()}
    # A variable may load on the phantom of any earlier member of its covariance set.
    earlier_members = {
        member: covariances.members[:position]
        for covariances in block.covariance_sets
        for position, member in enumerate(covariances.members)
    }
    explicit = set()
    for variable in members:
        if variable in solved_for or variable in solved_for.values():
            continue
        needed = members[variable] - {variable}
        for earlier in earlier_members.get(variable, ()):
            needed |= members[earlier]
        if variable not in _with_ancestors(needed, parents):
            parents[variable] = needed
            explicit.add(variable)
    return explicit


def _solve(block: Block, members: dict[int, set[int]], equations: list[int]) -> dict[int, int]:
    """Return the latent variable that each equation is solved for, leaving out those that cannot be solved.

    `members` has the variables in each equation. Each step takes an equation with a latent variable that no
    other remaining equation has.
    """
    latent = set(block.latent)
    if block.structure.level > 1:
        latent.update(block.split)
    remaining = {variable: members[variable] & latent for variable in equations}
    solved_for = {}
    while remaining:
        uses = Counter(unknown for unknowns in remaining.values() for unknown in unknowns)
        options = []
        for equation, unknowns in remaining.items():
            options += [(equation, unknown) for unknown in unknowns if uses[unknown] == 1]
        if not options:
            break
        # An equation's own variable if possible; otherwise the one latest in the causal order.
        equation, unknown = max(options, key=lambda option: (option[0] == option[1], option[1]))
        solved_for[equation] = unknown
        del remaining[equation]
    return solved_for


def _with_ancestors(variables: set[int], parents: dict[int, set[int]]) -> set[int]:
    reached = set(variables)
    waiting = list(variables)
    while waiting:
        new = parents[waiting.pop()] - reached
        reached |= new
        waiting += new
    return reached
