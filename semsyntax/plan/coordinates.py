"""The coordinates in which a plan is sampled, and the way from them to lavaan's scale.

free      unbounded reals: what the optimizer and Stan's sampler move
sampled   within their bounds: what a Stan program declares in its parameters block
stated    what each prior is about: an SD, a correlation, a loading, an intercept
values    lavaan's scale: variances and covariances in place of SDs and correlations, and then the
          derived values

Each array has shape (..., parameters), or (..., plan.size) for values. A log Jacobian has shape (...).
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np

from semsyntax.frontend.algebra.formula import Leaf, evaluate
from semsyntax.plan.parts import Cell, CovarianceSet, Origin, Plan
from semsyntax.support.arrays import Array


@dataclass(frozen=True)
class Point:
    """All that follows from a point in sampled coordinates, or from an array of such points."""

    stated: Array
    values: Array
    origins: dict[Origin, Array]  # each variable's origin; see plan/centring.py
    log_jacobian: Array  # for the map from sampled to stated


class _Leaves(dict[int | Origin, Array]):
    """The leaves of a plan's formulas: views of the stated quantities, and the rest computed on demand."""

    def __init__(self, plan: Plan, stated: Array) -> None:
        self._stated = stated
        self._computed = (*plan.derived, *plan.joint_prior.steps)

    def __missing__(self, key: int) -> Array:
        count = self._stated.shape[-1]
        if key < count:
            self[key] = self._stated[..., key]
        else:
            self[key] = evaluate(self._computed[key - count].value, self)
        return self[key]


class Coordinates:
    """The maps between a plan's free, sampled and stated coordinates and its values.

    A parameter with one bound lies at a distance of exp(x) from it, where x is free. If it has a scale s in
    `softplus_scales`, the distance is s × softplus(x) instead, and x itself counts as what is sampled.

    The logarithm of an SD that may be near zero has a long tail on one side and a steep drop on the other.
    The softplus is linear at distances above s, so with s near the posterior SD neither appears.
    """

    def __init__(self, plan: Plan, softplus_scales: Mapping[int, float] | None = None) -> None:
        self._plan = plan
        bounds = np.array([parameter.prior.bounds for parameter in plan.parameters]).reshape(-1, 2)
        for change in plan.region.reparameterizations:
            bounds[change.parameter] = change.bounds
        bounds[list(plan.partial_correlations)] = -np.inf, np.inf
        is_finite = np.isfinite(bounds)
        # By parameter: whether it has a bound, that bound (the lower of two), and 1 if it lies above or -1.
        self.bounded = is_finite.any(axis=1)
        self.bound = np.where(is_finite[:, 0], bounds[:, 0], bounds[:, 1])
        self.direction = np.where(is_finite[:, 0], 1.0, -1.0)

        # The parameters under a softplus, their bounds, and their scales, negative under an upper bound.
        softplus_scales = softplus_scales or {}
        self.softplus_parameters = list(softplus_scales)
        self.softplus_bounds = self.bound[self.softplus_parameters]
        self.softplus_scales = self.direction[self.softplus_parameters] * list(softplus_scales.values())
        bounds[self.softplus_parameters] = -np.inf, np.inf
        is_finite[self.softplus_parameters] = False

        # The bounds of the sampled coordinates, which of those have one or two, and the distance between two.
        self.lower, self.upper = bounds.T
        self.one_sided = np.flatnonzero(is_finite.sum(axis=1) == 1)
        self.two_sided = np.flatnonzero(is_finite.all(axis=1))
        self.width = (self.upper - self.lower)[self.two_sided]
        # The parameters whose values are not their stated quantities, with the formulas of those values.
        self._transformed = [
            (k, parameter.value) for k, parameter in enumerate(plan.parameters) if parameter.value != Leaf(k)
        ]

    def constrain(self, free: Array) -> tuple[Array, Array]:
        """Map free coordinates to sampled ones by Stan's transforms, and return the log Jacobian too."""
        one_sided, two_sided = self.one_sided, self.two_sided
        sampled = free.copy()
        log_distance = free[..., one_sided]
        sampled[..., one_sided] = self.bound[one_sided] + self.direction[one_sided] * np.exp(log_distance)
        logit = free[..., two_sided]
        log_share = -np.logaddexp(0, -logit)
        sampled[..., two_sided] = self.lower[two_sided] + self.width * np.exp(log_share)
        log_jacobian = log_distance.sum(axis=-1) + (np.log(self.width) + 2 * log_share - logit).sum(axis=-1)
        return sampled, log_jacobian

    def unconstrain(self, sampled: Array) -> Array:
        """Map sampled coordinates to free ones, which undoes `constrain`."""
        one_sided, two_sided = self.one_sided, self.two_sided
        free = sampled.copy()
        distance = self.direction[one_sided] * (sampled[..., one_sided] - self.bound[one_sided])
        free[..., one_sided] = np.log(distance)
        share = (sampled[..., two_sided] - self.lower[two_sided]) / self.width
        free[..., two_sided] = np.log(share) - np.log1p(-share)
        return free

    def from_logarithms(self, free: Array) -> tuple[Array, Array]:
        """Convert free coordinates that use no softplus to these ones, and return each derivative too."""
        converted = free.copy()
        derivatives = np.ones(free.shape)
        softplus = np.exp(free[..., self.softplus_parameters]) / np.abs(self.softplus_scales)
        converted[..., self.softplus_parameters] = softplus + np.log(-np.expm1(-softplus))
        derivatives[..., self.softplus_parameters] = softplus / -np.expm1(-softplus)
        return converted, derivatives

    def inside(self, sampled: Array, units: Array) -> Array:
        """Move any coordinate that is not within its bounds half a unit inside, or less in a narrow range."""
        margin = np.minimum((self.upper - self.lower) / 4, units / 2)
        moved = np.where(sampled >= self.upper, self.upper - margin, sampled)
        return np.where(sampled <= self.lower, self.lower + margin, moved)

    def uncentred(self, sampled: Array) -> tuple[Array, Array]:
        """Map sampled coordinates to stated ones, but for the intercepts' shifts, with the log Jacobian."""
        stated = sampled.copy()
        soft = sampled[..., self.softplus_parameters]
        stated[..., self.softplus_parameters] = self.softplus_bounds + self.softplus_scales * np.logaddexp(
            0, soft
        )
        log_jacobian = (np.log(np.abs(self.softplus_scales)) - np.logaddexp(0, -soft)).sum(axis=-1)
        for covariances in self._plan.covariance_sets:
            if covariances.partial:
                z = sampled[..., covariances.parameters]
                stated[..., covariances.parameters], log_jacobian_of_set = _correlations(z, covariances)
                log_jacobian += log_jacobian_of_set
        # The leaves are views, so each reparameterization sees what those before it have stated.
        leaves = _Leaves(self._plan, stated)
        for change in self._plan.region.reparameterizations:
            if change.jacobian is not None:
                log_jacobian += np.log(evaluate(change.jacobian, leaves))
            stated[..., change.parameter] = evaluate(change.stated, leaves)
        return stated, log_jacobian

    def expand(self, sampled: Array) -> Point:
        """Map sampled coordinates to the stated quantities, the values and the variables' origins."""
        stated, log_jacobian = self.uncentred(sampled)
        values = self.values(stated)
        leaves = _Leaves(self._plan, stated)
        for block in self._plan.blocks:
            if block.shifts:
                means = np.zeros(len(block.observed)) if self._plan.prior_only else block.data.mean
                leaves.update(zip(block.observed_origins, means, strict=True))
            for shift in block.shifts:
                amount = np.asarray(evaluate(shift.amount, leaves))
                if shift.intercept is None:
                    leaves[Origin(block.key, shift.variable)] = amount
                else:
                    values[..., shift.intercept] -= amount
                    stated[..., shift.intercept] -= amount
        origins = {key: origin for key, origin in leaves.items() if isinstance(key, Origin)}
        return Point(stated, values, origins, log_jacobian)

    def centred(self, stated: Array) -> Array:
        """Map stated quantities to sampled ones by adding the intercepts' shifts.

        The plan must have plain coordinates, in which only the shifts lie between the two.
        """
        return 2 * stated - self.expand(stated).stated

    def values(self, stated: Array) -> Array:
        """Map stated quantities to the values on lavaan's scale, the derived ones included."""
        count = stated.shape[-1]
        leaves = np.empty((self._plan.size, *stated.shape[:-1]))
        leaves[:count] = np.moveaxis(stated, -1, 0)
        for slot, derived in enumerate(self._plan.derived, count):
            leaves[slot] = evaluate(derived.value, leaves)
        values = np.moveaxis(leaves, 0, -1).copy()
        for k, formula in self._transformed:
            values[..., k] = evaluate(formula, leaves)
        return values


def cell_value(cell: Cell, values: Array) -> Array:
    """Return a cell's value at each point, shape (...), or a scalar if the cell is fixed."""
    return np.asarray(cell.value) if cell.slot is None else values[..., cell.slot]


def stacked_by_point(columns: Iterable[Array | float], values: Array) -> Array:
    """Stack quantities, of which some may be scalars, to shape (..., columns) for the points of `values`."""
    return np.stack(np.broadcast_arrays(values[..., 0], *columns)[1:], axis=-1)


def _correlations(z: Array, covariances: CovarianceSet) -> tuple[Array, Array]:
    """Map any reals, one to one, to the correlations of a positive definite matrix with the set's zeros.

    `z` and the correlations have shape (..., cells). The log Jacobian is returned too.

    The Cholesky factor is built row by row. tanh(z) are canonical partial correlations (Lewandowski,
    Kurowicka and Joe, 2009). An entry without a parameter takes the value that makes its correlation zero,
    and the row is then rescaled to length one. That keeps the zeros, so no pattern, chordal or not, ever
    leads to a rejection.
    """
    size = len(covariances.members)
    position = {pair: index for index, pair in enumerate(covariances.pairs)}
    root = np.zeros((*z.shape[:-1], size, size))
    root[..., 0, 0] = 1
    log_jacobian = np.zeros(z.shape[:-1])
    for i in range(1, size):
        remaining = np.ones(z.shape[:-1])  # the length that the row's free entries have not yet used
        free_entries = 0
        for j in range(i):
            if (i, j) in position:
                log_jacobian += np.log(remaining * root[..., j, j])
                root[..., i, j] = remaining * np.tanh(z[..., position[i, j]])
                remaining = remaining / np.cosh(z[..., position[i, j]])
                free_entries += 1
            elif free_entries:
                root[..., i, j] = -np.vecdot(root[..., i, :j], root[..., j, :j]) / root[..., j, j]
        root[..., i, i] = remaining
        length = np.linalg.norm(root[..., i, :], axis=-1)
        root[..., i, :] /= np.expand_dims(length, -1)
        log_jacobian += 2 * np.log(remaining) - (free_entries + 2) * np.log(length)
    rows, columns = zip(*position, strict=True)
    return (root @ root.mT)[..., rows, columns], log_jacobian
