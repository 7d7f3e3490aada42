"""How the latent responses behind ordinal variables can be integrated out, fastest first."""

from collections.abc import Sequence
from dataclasses import dataclass
from weakref import WeakKeyDictionary

from semsyntax.errors import listing
from semsyntax.frontend.table.roles import Names, Roles
from semsyntax.frontend.table.rows import Row
from semsyntax.plan.parts import Block, Plan

MAX_GRID_FACTORS = 3
METHODS = {
    "table": "the multinomial likelihood of the contingency table",
    "quadrature": "quadrature over the distinct response patterns",
    "factors": "sampled factors",
    "responses": "a sampled latent response for each answer",
    "pairwise": "the APPROXIMATE likelihood of all two-way tables, with a sandwich adjustment",
}


@dataclass(frozen=True)
class Integration:
    items: Names  # the ordinal variables
    alone: Names  # those that predict nothing and covary with nothing
    factors: Names  # the latent variables with a path to an item
    factor_of: tuple[int, ...]  # for each item, the first of them that it loads on
    obstacles: dict[str, str]  # why each exact method that does not apply does not

    @property
    def methods(self) -> list[str]:
        return [method for method in METHODS if method not in self.obstacles]

    def describe(self, method: str) -> list[str]:
        passed = list(METHODS)[: list(METHODS).index(method)]
        reasons = (f"Not by {name}: {self.obstacles[name]}." for name in passed if name in self.obstacles)
        return [f"The ordinal variables enter through {METHODS[method]}.", *reasons]


_INTEGRATIONS: WeakKeyDictionary[Block, Integration] = WeakKeyDictionary()


def integration_of(block: Block) -> Integration:
    """Return which methods apply to a block, and why the others do not. It is worked out once a block."""
    if block not in _INTEGRATIONS:
        rows = [cell.row for cell in block.cells]
        _INTEGRATIONS[block] = find_integration(rows, block.roles, block.structure.incomplete)
    return _INTEGRATIONS[block]


def method_for(plan: Plan, block: Block) -> str:
    """Return the method that was asked for, or else the fastest that applies to this block."""
    return plan.method or integration_of(block).methods[0]


def has_closed_likelihood(plan: Plan, block: Block) -> bool:
    """Say whether a block's exact likelihood can be computed without simulation."""
    return method_for(plan, block) == "quadrature" or "table" in integration_of(block).methods


def needs_simulation(plan: Plan) -> bool:
    """Say whether any block's exact likelihood can be computed only by simulation."""
    return not all(has_closed_likelihood(plan, block) for block in plan.blocks)


def find_integration(rows: Sequence[Row], roles: Roles, incomplete: bool) -> Integration:
    """Work out which methods apply to the rows that a block's likelihood uses."""
    rows = [row for row in rows if not row.is_filled_later]
    with_thresholds = {row.lhs for row in rows if row.op == "|"}
    items = tuple(name for name in roles.observed if name in with_thresholds)
    paths = [row for row in rows if row.is_path and not row.is_zero]
    joined = {row.source for row in paths}
    joined |= {
        name for row in rows if row.kind == "covariance" and not row.is_zero for name in (row.lhs, row.rhs)
    }
    parents = {item: [row.source for row in paths if row.target == item] for item in items}
    factors = tuple(name for name in roles.latent if any(name in own for own in parents.values()))
    exact = [row.lhs for row in rows if row.kind == "variance" and row.is_zero]
    direct = [item for item, own in parents.items() if set(own) - set(factors)]
    shared = [item for item, own in parents.items() if len(own) > 1]

    of_factors = _first(
        (
            joined.intersection(items),
            f"the residuals of {listing([i for i in items if i in joined])} are not independent",
        ),
        (not factors, "there are no factors"),
        (exact, f"the residual variance of {listing(exact)} is zero"),
        (direct and incomplete, f"{listing(direct)} may have an observed predictor that is missing"),
    )
    of_quadrature = of_factors or _first(
        (len(items) < len(roles.observed), "continuous variables make every case different"),
        (len(factors) > MAX_GRID_FACTORS, f"there are more than {MAX_GRID_FACTORS} factors"),
        (shared, f"there is more than one loading for {listing(shared)}"),
    )
    obstacles = {
        "table": "there are more than two ordinal variables" * (len(items) > 2),
        "quadrature": of_quadrature,
        "factors": of_factors,
    }
    return Integration(
        items,
        alone=tuple(item for item in items if item not in joined and item not in exact),
        factors=factors,
        factor_of=tuple(next((factors.index(p) for p in own if p in factors), 0) for own in parents.values()),
        obstacles={method: reason for method, reason in obstacles.items() if reason},
    )


def _first(*reasons: tuple[object, str]) -> str:
    return next((reason for holds, reason in reasons if holds), "")
