"""The coordinates in which a plan is sampled, and the way from them to lavaan's scale.

free      unbounded reals: what the optimizer and Stan's sampler move
sampled   within their bounds: what a Stan program declares in its parameters block
stated    what each prior is about: an SD, a correlation, a loading, an intercept
values    lavaan's scale: variances and covariances in place of SDs and correlations, and then the
          derived values

Each array has the parameters along its last axis.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from semsyntax.frontend.algebra.formula import Leaf, evaluate
from semsyntax.plan.parts import Cell, CovarianceSet, Origin, Plan
from semsyntax.support.arrays import Array


@dataclass(frozen=True)
class Point:
    stated: Array
    values: Array
    origins: dict[Origin, Array]  # see plan/centring.py
    log_jacobian: Array  # of sampled -> stated


class _Leaves(dict[int | Origin, Array]):
    """Views of the stated quantities, and the derived values and steps of the priors once they are needed."""

    def __init__(self, plan: Plan, stated: Array) -> None:
        self._stated, self._later = stated, (*plan.derived, *plan.joint_prior.steps)

    def __missing__(self, key: int) -> Array:
        count = self._stated.shape[-1]
        self[key] = self._stated[..., key] if key < count else evaluate(self._later[key - count].value, self)
        return self[key]


class Coordinates:
    """`softplus_scales` changes how parameters with one bound are freed: as knee × softplus(x), in place of exp(x).

    The logarithm of an SD that may be near zero has a long tail on one side and a wall on the other.
    Softplus is linear above the knee, so with the knee near the posterior SD neither appears.
    """

    def __init__(self, plan: Plan, softplus_scales: Mapping[int, float] | None = None) -> None:
        self._plan = plan
        bounds = np.array([parameter.prior.bounds for parameter in plan.parameters]).reshape(-1, 2)
        for gap in plan.region.reparameterizations:
            bounds[gap.parameter] = gap.bounds
        bounds[list(plan.partial)] = -np.inf, np.inf
        finite = np.isfinite(bounds)
        self.bounded = finite.any(axis=1)
        self.edge = np.where(finite[:, 0], bounds[:, 0], bounds[:, 1])
        self.direction = np.where(finite[:, 0], 1.0, -1.0)

        self.soft = list(softplus_scales or ())
        self.soft_edges = self.edge[self.soft]
        self.softplus_scales = self.direction[self.soft] * list(
            (softplus_scales or {}).values()
        )  # negative under an upper bound
        bounds[self.soft], finite[self.soft] = (-np.inf, np.inf), False
        self.lower, self.upper = bounds.T
        self.one_sided = np.flatnonzero(finite.sum(axis=1) == 1)
        self.two_sided = np.flatnonzero(finite.all(axis=1))
        self.width = (self.upper - self.lower)[self.two_sided]
        self._transformed = [(k, p.value) for k, p in enumerate(plan.parameters) if p.value != Leaf(k)]

    def constrain(self, free: Array) -> tuple[Array, Array]:
        """free -> sampled by Stan's transforms, with the log Jacobian."""
        sampled, own = free.copy(), self.one_sided
        sampled[..., own] = self.edge[own] + self.direction[own] * np.exp(free[..., own])
        between = free[..., self.two_sided]
        log_share = -np.logaddexp(0, -between)
        sampled[..., self.two_sided] = self.lower[self.two_sided] + self.width * np.exp(log_share)
        return sampled, free[..., own].sum(axis=-1) + (np.log(self.width) + 2 * log_share - between).sum(
            axis=-1
        )

    def unconstrain(self, sampled: Array) -> Array:
        free, own = sampled.copy(), self.one_sided
        free[..., own] = np.log(self.direction[own] * (sampled[..., own] - self.edge[own]))
        share = (sampled[..., self.two_sided] - self.lower[self.two_sided]) / self.width
        free[..., self.two_sided] = np.log(share) - np.log1p(-share)
        return free

    def from_logarithms(self, free: Array) -> tuple[Array, Array]:
        """Free coordinates without softplus_scales to these ones, and the derivative of each."""
        converted, slope = free.copy(), np.ones(free.shape)
        ratio = np.exp(free[..., self.soft]) / np.abs(self.softplus_scales)
        converted[..., self.soft] = ratio + np.log(-np.expm1(-ratio))
        slope[..., self.soft] = ratio / -np.expm1(-ratio)
        return converted, slope

    def inside(self, sampled: Array, units: Array) -> Array:
        """Moves what lies outside its bounds a little way in."""
        margin = np.minimum((self.upper - self.lower) / 4, units / 2)
        moved = np.where(sampled >= self.upper, self.upper - margin, sampled)
        return np.where(sampled <= self.lower, self.lower + margin, moved)

    def uncentred(self, sampled: Array) -> tuple[Array, Array]:
        """sampled -> stated but for the intercepts' shifts, with the log Jacobian."""
        stated = sampled.copy()
        stated[..., self.soft] = self.soft_edges + self.softplus_scales * np.logaddexp(
            0, sampled[..., self.soft]
        )
        log_jacobian = (np.log(np.abs(self.softplus_scales)) - np.logaddexp(0, -sampled[..., self.soft])).sum(
            axis=-1
        )
        for covariances in self._plan.covariance_sets:
            if covariances.partial:
                own = covariances.parameters
                stated[..., own], part = _correlations(sampled[..., own], covariances)
                log_jacobian += part
        known = _Leaves(self._plan, stated)
        for gap in self._plan.region.reparameterizations:
            if gap.width is not None:
                log_jacobian += np.log(evaluate(gap.width, known))
            stated[..., gap.parameter] = evaluate(gap.stated, known)
        return stated, log_jacobian

    def expand(self, sampled: Array) -> Point:
        stated, log_jacobian = self.uncentred(sampled)
        values, known = self.values(stated), _Leaves(self._plan, stated)
        for block in self._plan.blocks:
            if block.shifts:
                means = np.zeros(len(block.observed)) if self._plan.prior_only else block.data.mean
                known.update(zip(block.observed_origins, means, strict=True))
            for shift in block.shifts:
                amount = np.asarray(evaluate(shift.amount, known))
                if shift.intercept is None:
                    known[Origin(block.key, shift.variable)] = amount
                else:
                    values[..., shift.intercept] -= amount
                    stated[..., shift.intercept] -= amount
        origins = {key: origin for key, origin in known.items() if isinstance(key, Origin)}
        return Point(stated, values, origins, log_jacobian)

    def centred(self, stated: Array) -> Array:
        """stated -> sampled, for a plan with plain coordinates, in which only the shifts lie between them."""
        return 2 * stated - self.expand(stated).stated

    def values(self, stated: Array) -> Array:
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
    return np.asarray(cell.value) if cell.slot is None else values[..., cell.slot]


def _correlations(z: Array, covariances: CovarianceSet) -> tuple[Array, Array]:
    """Any reals to a positive definite correlation matrix with a given pattern of zeros, one to one.

    Builds the Cholesky factor row by row. tanh(z) are canonical partial correlations; an entry
    without a parameter takes the value that makes its correlation zero, and the row is then rescaled
    to length one. That keeps the zeros, so no pattern, chordal or not, ever leads to a rejection.
    """
    size = len(covariances.members)
    slot = {pair: index for index, pair in enumerate(covariances.pairs)}
    root = np.zeros((*z.shape[:-1], size, size))
    root[..., 0, 0] = 1
    log_jacobian = np.zeros(z.shape[:-1])
    for i in range(1, size):
        left, count = np.ones(z.shape[:-1]), 0
        for j in range(i):
            if (i, j) in slot:
                log_jacobian += np.log(left * root[..., j, j])
                root[..., i, j] = left * np.tanh(z[..., slot[i, j]])
                left = left / np.cosh(z[..., slot[i, j]])
                count += 1
            elif count:
                root[..., i, j] = -np.vecdot(root[..., i, :j], root[..., j, :j]) / root[..., j, j]
        root[..., i, i] = left
        length = np.linalg.norm(root[..., i, :], axis=-1)
        root[..., i, :] /= np.expand_dims(length, -1)
        log_jacobian += 2 * np.log(left) - (count + 2) * np.log(length)
    rows, columns = zip(*slot, strict=True)
    return (root @ root.mT)[..., rows, columns], log_jacobian
