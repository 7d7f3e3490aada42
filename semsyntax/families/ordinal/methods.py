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
    "propagation": "expectation propagation, with full information",
    "pairwise": "the APPROXIMATE likelihood of all two-way tables, with a sandwich adjustment",
}


@dataclass(frozen=True)
class Integration:
    """The facts about a block that decide how its latent responses can be integrated out."""

    items: Names  # the ordinal variables
    independent: Names  # the items that predict nothing, covary with nothing, and have a residual variance
    factors: Names  # the latent variables with a path to an item
    factor_of: tuple[int, ...]  # for each item, the position of the first factor that it loads on
    obstacles: dict[str, str]  # the reason against each exact method that does not apply

    @property
    def methods(self) -> list[str]:
        """The methods that apply, in the order of `METHODS`."""
        return [method for method in METHODS if method not in self.obstacles]

    def describe(self, method: str) -> list[str]:
        """Return sentences that name the method in use, and say why those before it do not apply."""
        lines = [f"The ordinal variables enter through {METHODS[method]}."]
        if method == "propagation":
            method = self.methods[0]
            lines.append(f"Unless that proves accurate, a default fit takes {METHODS[method]}.")
        earlier = list(METHODS)[: list(METHODS).index(method)]
        return lines + [
            f"Not by {name}: {self.obstacles[name]}." for name in earlier if name in self.obstacles
        ]


_INTEGRATIONS: WeakKeyDictionary[Block, Integration] = WeakKeyDictionary()


def integration_of(block: Block) -> Integration:
    """Return which methods apply to a block, and why the others do not. It is worked out once a block."""
    if block not in _INTEGRATIONS:
        rows = [cell.row for cell in block.cells]
        _INTEGRATIONS[block] = find_integration(rows, block.roles, block.structure.incomplete)
    return _INTEGRATIONS[block]


def method_for(plan: Plan, block: Block) -> str:
    """Return the method that was asked for, or else the first that applies and that Stan computes itself.

    A default fit tries "propagation" before those; see sampler.py.
    """
    return plan.method or integration_of(block).methods[0]


def is_one_table(block: Block) -> bool:
    """Say whether a block's data are one contingency table, of one or two ordinal variables."""
    return len(block.observed) == len(block.thresholds) <= 2


def find_integration(rows: Sequence[Row], roles: Roles, incomplete: bool) -> Integration:
    """Work out which methods apply to the rows that a block's likelihood uses."""
    rows = [row for row in rows if not row.is_filled_later]
    with_thresholds = {row.lhs for row in rows if row.op == "|"}
    items = tuple(name for name in roles.observed if name in with_thresholds)
    paths = [row for row in rows if row.is_path and not row.is_zero]
    covariances = [row for row in rows if row.kind == "covariance" and not row.is_zero]
    # The variables whose residuals reach some other variable.
    dependent = {row.source for row in paths} | {name for row in covariances for name in (row.lhs, row.rhs)}
    parents = {item: [row.source for row in paths if row.target == item] for item in items}
    factors = tuple(name for name in roles.latent if any(name in sources for sources in parents.values()))
    without_residual = [row.lhs for row in rows if row.kind == "variance" and row.is_zero]

    obstacles = {}
    if len(items) > 2:
        obstacles["table"] = "there are more than two ordinal variables"
    against_factors = _obstacle_to_factors(parents, factors, dependent, without_residual, incomplete)
    against_quadrature = against_factors or _obstacle_to_grid(parents, factors, roles)
    if against_quadrature:
        obstacles["quadrature"] = against_quadrature
    if against_factors:
        obstacles["factors"] = against_factors
    return Integration(
        items,
        independent=tuple(item for item in items if item not in dependent and item not in without_residual),
        factors=factors,
        factor_of=tuple(_first_factor(sources, factors) for sources in parents.values()),
        obstacles=obstacles,
    )


def _obstacle_to_factors(
    parents: dict[str, list[str]],
    factors: Names,
    dependent: set[str],
    without_residual: list[str],
    incomplete: bool,
) -> str:
    """Say why the answers cannot be taken one by one given the factors, or return nothing if they can.

    `parents` has each item's predictors.
    """
    if dependent_items := [item for item in parents if item in dependent]:
        return f"the residuals of {listing(dependent_items)} are not independent"
    if not factors:
        return "there are no factors"
    if without_residual:
        return f"the residual variance of {listing(without_residual)} is zero"
    with_observed_parent = [item for item, sources in parents.items() if set(sources) - set(factors)]
    if with_observed_parent and incomplete:
        return f"{listing(with_observed_parent)} may have an observed predictor that is missing"
    return ""


def _obstacle_to_grid(parents: dict[str, list[str]], factors: Names, roles: Roles) -> str:
    """Say why the factors cannot be summed over a grid, or return nothing if they can."""
    if len(parents) < len(roles.observed):
        return "continuous variables make every case different"
    if len(factors) > MAX_GRID_FACTORS:
        return f"there are more than {MAX_GRID_FACTORS} factors"
    if cross_loading := [item for item, sources in parents.items() if len(sources) > 1]:
        return f"there is more than one loading for {listing(cross_loading)}"
    return ""


def _first_factor(predictors: list[str], factors: Names) -> int:
    """Return the position among the factors of the first predictor that is one, or 0 if none is."""
    return next((factors.index(name) for name in predictors if name in factors), 0)
