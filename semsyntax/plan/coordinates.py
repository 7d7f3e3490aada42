"""The coordinates in which a plan is sampled, and the way from them to lavaan's scale.

free      unbounded reals: what the optimizer and Stan's sampler move
sampled   within their bounds: what a Stan program declares in its parameters block
stated    what each prior is about: an SD, a correlation, a loading, an intercept
values    lavaan's scale: variances and covariances in place of SDs and correlations

Each array has the parameters along its last axis.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from semsyntax.arrays import Array
from semsyntax.plan.parts import Block, Cell, CovarianceSet, Plan
from semsyntax.priors.prior import POWERS


@dataclass(frozen=True)
class Point:
    stated: Array
    values: Array
    origins: dict[int, Array]  # by variable; see plan/centring.py
    log_jacobian: Array  # of sampled -> stated


class Coordinates:
    """`knees` changes how positive parameters are freed: as knee × softplus(x), in place of exp(x).

    The logarithm of an SD that may be near zero has a long tail on one side and a wall on the other.
    Softplus is linear above the knee, so with the knee near the posterior SD neither appears.
    """

    def __init__(self, plan: Plan, knees: Mapping[int, float] | None = None) -> None:
        self._plan = plan
        self.soft, self.knees = list(knees or ()), np.array(list((knees or {}).values()))
        bounds = np.array([parameter.prior.bounds for parameter in plan.parameters])
        bounds[[*plan.partial, *self.soft]] = -np.inf, np.inf
        self.lower, self.upper = bounds.T
        self._between = np.flatnonzero(np.isfinite(self.upper))
        self._above = np.flatnonzero(np.isfinite(self.lower) & ~np.isfinite(self.upper))
        self._width = (self.upper - self.lower)[self._between]
        self._variances = plan.of_kind("variance")
        self._powers = np.array([POWERS[plan.parameters[k].prior.quantity] for k in self._variances])
        self._covariances = plan.of_kind("covariance")

    def constrain(self, free: Array) -> tuple[Array, Array]:
        """free -> sampled by Stan's transforms, with the log Jacobian."""
        sampled = free.copy()
        above, between = free[..., self._above], free[..., self._between]
        sampled[..., self._above] = self.lower[self._above] + np.exp(above)
        log_share = -np.logaddexp(0, -between)
        sampled[..., self._between] = self.lower[self._between] + self._width * np.exp(log_share)
        return sampled, above.sum(axis=-1) + (np.log(self._width) + 2 * log_share - between).sum(axis=-1)

    def unconstrain(self, sampled: Array) -> Array:
        free = sampled.copy()
        free[..., self._above] = np.log(sampled[..., self._above] - self.lower[self._above])
        share = (sampled[..., self._between] - self.lower[self._between]) / self._width
        free[..., self._between] = np.log(share) - np.log1p(-share)
        return free

    def from_logarithms(self, free: Array) -> tuple[Array, Array]:
        """Free coordinates without knees to these ones, and the derivative of each."""
        converted, slope = free.copy(), np.ones(free.shape)
        ratio = np.exp(free[..., self.soft]) / self.knees
        converted[..., self.soft] = ratio + np.log(-np.expm1(-ratio))
        slope[..., self.soft] = ratio / -np.expm1(-ratio)
        return converted, slope

    def expand(self, sampled: Array) -> Point:
        block = self._plan.block
        stated = sampled.copy()
        stated[..., self.soft] = self.knees * np.logaddexp(0, sampled[..., self.soft])
        log_jacobian = (np.log(self.knees) - np.logaddexp(0, -sampled[..., self.soft])).sum(axis=-1)
        for covariances in block.covariance_sets:
            if covariances.partial:
                own = covariances.parameters
                stated[..., own], part = _correlations(sampled[..., own], covariances)
                log_jacobian += part
        values = self.values(stated)
        means = zip(block.observed, block.data.mean, strict=True)
        origins = {variable: np.asarray(mean) for variable, mean in means}
        for shift in block.shifts:
            amount = np.asarray(sum(cell_value(path, values) * origins[path.source] for path in shift.paths))
            if shift.intercept is None:
                origins[shift.variable] = amount
            else:
                values[..., shift.intercept] -= amount
                stated[..., shift.intercept] -= amount
        return Point(stated, values, origins, log_jacobian)

    def values(self, stated: Array) -> Array:
        values = stated.copy()
        values[..., self._variances] **= self._powers
        for k in self._covariances:
            values[..., k] *= sd_product(self._plan.block, self._plan.parameters[k].cell, values)
        return values


def cell_value(cell: Cell, values: Array) -> Array:
    return np.asarray(cell.value) if cell.parameter is None else values[..., cell.parameter]


def sd_product(block: Block, covariance: Cell, values: Array) -> Array:
    """What turns the cell's correlation into its covariance."""
    first, second = (
        cell_value(block.variances[end], values) for end in (covariance.target, covariance.source)
    )
    return np.sqrt(first * second)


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
