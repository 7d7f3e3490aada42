"""The log posterior density in free coordinates, with its gradient and curvature."""

import math
from collections import defaultdict
from typing import NamedTuple

import numpy as np

from semsyntax.frontend.algebra.formula import Formula, evaluate
from semsyntax.frontend.priors.distributions import DISTRIBUTIONS, Distribution
from semsyntax.frontend.priors.prior import POWERS
from semsyntax.frontend.priors.units import row_unit
from semsyntax.numeric.likelihood import Likelihood
from semsyntax.numeric.moments import MomentMap, log_det_correlation, submatrix
from semsyntax.plan.coordinates import Coordinates, Point
from semsyntax.plan.parts import Plan
from semsyntax.support.arrays import Array

_STEP = 1e-3  # for finite differences, in units of each coordinate
_SMALL_STEP = 1e-6  # for forward differences
_NUMBERS_AT_ONCE = 2_000_000


class _PriorBatch(NamedTuple):
    """The parameters whose priors have the same distribution, so that one call evaluates them all."""

    distribution: Distribution
    stretched: bool  # see `Prior.stretched`
    parameters: list[int]
    arguments: Array  # shape (the distribution's arguments, these parameters)


class Density:
    """A plan's log posterior density, as a function of free coordinates of shape (..., parameters).

    It leaves out the constants of truncated priors and of priors on correlation matrices. Unless `exact`, the
    likelihood may be the stand-in that `Likelihood.of` describes.

    `for_climbing` gives the density of the standardized values where priors are on those. That of the raw
    values grows without bound as a factor's residual SD falls to nothing and squeezes its loadings together.
    """

    def __init__(self, plan: Plan, exact: bool = False, for_climbing: bool = False) -> None:
        self.plan = plan
        self.coordinates = Coordinates(plan)
        self.likelihood = Likelihood([]) if plan.prior_only else Likelihood.of(plan, exact)
        self._moments = [MomentMap(block) for block in plan.blocks]

        # Each parameter's typical size: as a value, as a stated quantity, and as a free coordinate.
        self.value_units = _value_units(plan)
        powers = [
            0.0 if parameter.kind == "covariance" else 1 / POWERS.get(parameter.prior.quantity, 1)
            for parameter in plan.parameters
        ]
        self.stated_units = self.value_units**powers
        self.units = np.where(self.coordinates.bounded, 1.0, self.value_units)
        self.units[list(plan.partial_correlations)] = 1.0

        self._prior_batches = _prior_batches(plan)
        self._parameters_by_multiplier: dict[Formula, list[int]] = defaultdict(list)
        for k, parameter in enumerate(plan.parameters):
            if parameter.multiplier != 1:
                self._parameters_by_multiplier[parameter.multiplier].append(k)
        self._squeezed = self._squeezed_parameters() if for_climbing else []
        shifted = (
            shift.intercept for block in plan.blocks for shift in block.shifts if shift.intercept is not None
        )
        self._centred_intercepts = [k for k in shifted if plan.parameters[k].prior.arguments]

    def __call__(self, free: Array) -> Array:
        """Return the log posterior density, shape (...); -inf outside the support."""
        with np.errstate(all="ignore"):
            point, log_prior = self.prior(free)
            usable = np.isfinite(log_prior) & np.isfinite(point.values).all(axis=-1)
            total = np.full(log_prior.shape, -np.inf)
            total[usable] = log_prior[usable] + self.likelihood.log_density(point.values[usable])
        return np.where(np.isfinite(total), total, -np.inf)

    def prior(self, free: Array) -> tuple[Point, Array]:
        """Return the point, and its log prior density with every Jacobian, which is NaN off the support."""
        sampled, log_jacobian = self.coordinates.constrain(free)
        point = self.coordinates.expand(sampled)
        leaves = self.plan.prior_leaves(point.stated, point.values)
        multipliers = self.multipliers(leaves)
        separate = self.log_priors(point.stated, multipliers).sum(axis=-1)
        separate = separate - np.log(multipliers[..., self._squeezed]).sum(axis=-1)
        joint = sum(evaluate(term, leaves) for term in self.plan.joint_prior.terms)
        of_correlations = self.log_correlation_priors(point.values)
        return point, log_jacobian + point.log_jacobian + separate + joint + of_correlations

    def log_squeeze(self, point: Point) -> Array:
        """Return what `for_climbing` takes off the log density."""
        multipliers = self.multipliers(self.plan.prior_leaves(point.stated, point.values))
        return np.log(multipliers[..., self._squeezed]).sum(axis=-1)

    def multipliers(self, leaves: list[Array]) -> Array:
        """Return what each stated quantity is multiplied by under its prior, from `Plan.prior_leaves`."""
        multipliers = np.ones((*np.shape(leaves[0]), len(self.plan.parameters)))
        for formula, parameters in self._parameters_by_multiplier.items():
            multipliers[..., parameters] = np.asarray(evaluate(formula, leaves))[..., None]
        return multipliers

    def log_priors(self, stated: Array, multipliers: Array) -> Array:
        """Return each parameter's own log prior density, in the shape of `stated`."""
        terms = np.empty(stated.shape)
        standardized = stated * multipliers
        for distribution, stretched, parameters, arguments in self._prior_batches:
            terms[..., parameters] = distribution.log_density_at(
                standardized[..., parameters], arguments, stretched
            )
        return terms + np.log(multipliers)

    def log_correlation_priors(self, values: Array) -> Array:
        """Return the log priors of whole correlation matrices; NaN unless they are positive definite."""
        total = np.zeros(values.shape[:-1])
        for block, moments in zip(self.plan.blocks, self._moments, strict=True):
            for covariances in block.covariance_sets:
                if covariances.has_joint_prior:
                    total += (covariances.lkj - 1) * _log_det(moments, values, list(covariances.members))
        return total

    def gradients(self, free: Array) -> Array:
        """Return the gradient at each of many points, in their shape (points, parameters)."""
        size = free.shape[-1]
        steps = np.vstack([np.diag(_SMALL_STEP * self.units), np.zeros(size)])
        gradients = np.empty(free.shape)
        with np.errstate(all="ignore"):
            scores = self.likelihood.score(self.prior(free)[0].values)
            for rows in np.array_split(
                np.arange(len(free)), math.ceil(len(free) * size**2 / _NUMBERS_AT_ONCE)
            ):
                point, log_prior = self.prior(free[rows, None] + steps)
                change = log_prior[:, :-1] - log_prior[:, -1:]
                change += np.matvec(point.values[:, :-1] - point.values[:, -1:], scores[rows])
                gradients[rows] = change / (_SMALL_STEP * self.units)
        return gradients

    def gradient_and_curvature(self, free: Array) -> tuple[Array, Array]:
        """Return the gradient and the curvature at one point, the latter of shape (parameters, parameters).

        The curvature is minus the Hessian, with the likelihood's part in expectation.
        """
        size = len(free)
        step = _STEP * self.units
        with np.errstate(all="ignore"):
            # The rows are a step up in each coordinate, a step down in each, and the point itself.
            point, log_prior = self.prior(free + np.vstack([np.diag(step), -np.diag(step), np.zeros(size)]))
        # At the edge of the positive definite region, a step outside says nothing about the slope.
        prior_change = np.nan_to_num(log_prior[:-1] - log_prior[-1], nan=0.0, posinf=0.0, neginf=0.0)
        value_change = np.nan_to_num(point.values[:-1] - point.values[-1])
        jacobian = (value_change[:size] - value_change[size:]).T / (2 * step)
        curvature = self.likelihood.information(point.values[-1], jacobian)

        change = prior_change + value_change @ self.likelihood.score(point.values[-1])
        gradient = (change[:size] - change[size:]) / (2 * step)
        diagonal_curvature = -(change[:size] + change[size:]) / step**2

        # The prior of a centred intercept bears on several coordinates at once.
        intercepts = self._centred_intercepts
        scales = np.array([self.plan.parameters[k].prior.arguments[-1] for k in intercepts])
        multipliers = self.multipliers(self.plan.prior_leaves(point.stated[-1], point.values[-1]))
        intercept_root = jacobian[intercepts] * (multipliers[intercepts] / scales)[:, None]
        diagonal_curvature = np.maximum(diagonal_curvature - np.square(intercept_root).sum(axis=0), 0)
        curvature += intercept_root.T @ intercept_root + np.diag(diagonal_curvature)
        ridge = 1e-13 * np.diag(curvature) + 1e-8 / self.units**2
        return gradient, curvature + np.diag(ridge)

    def inverse_hessian(self, free: Array, expected: Array) -> Array:
        """Return the inverse of the observed curvature at one point, given that of the `expected` one.

        They differ where the model does not fit; on the Holzinger data the correction doubles the ESS.
        """
        if not self.plan.family.strategy.has_cheap_likelihood:
            return expected
        root = np.linalg.cholesky(expected)
        with np.errstate(all="ignore"):
            values = self.prior(free + _STEP * np.vstack([root.T, np.zeros(len(free))]))[0].values
        if not np.isfinite(values).all():
            return expected
        try:
            scores = self.likelihood.score(values)
        except np.linalg.LinAlgError:  # the mode is on the edge of the positive definite matrices
            return expected
        jacobian = (values[:-1] - values[-1]).T / _STEP
        observed = (scores[-1] - scores[:-1]) @ jacobian / _STEP
        whitened = (
            np.eye(len(free))
            + (observed + observed.T) / 2
            - self.likelihood.information(values[-1], jacobian)
        )
        eigenvalues, vectors = np.linalg.eigh(whitened)
        corrected = root @ vectors / np.sqrt(np.clip(eigenvalues, 0.2, 5))
        return corrected @ corrected.T

    def _squeezed_parameters(self) -> list[int]:
        """List the parameters whose multiplier's Jacobian `for_climbing` has to take out.

        A logarithm, or a reparameterization that standardizes, takes it out by itself.
        """
        standardized = {
            reparameterization.parameter
            for reparameterization in self.plan.region.reparameterizations
            if reparameterization.standardizes
        }
        multiplied = [k for parameters in self._parameters_by_multiplier.values() for k in parameters]
        return [k for k in multiplied if k not in standardized and not self.coordinates.bounded[k]]


def _value_units(plan: Plan) -> Array:
    """Return each parameter's typical size on lavaan's scale, from those of its variables."""
    units = [dict(zip(block.names, block.units, strict=True)) for block in plan.blocks]
    rows = [parameter.cell.row for parameter in plan.parameters]
    return np.array([row_unit(row, units[row.block - 1]) for row in rows])


def _prior_batches(plan: Plan) -> list[_PriorBatch]:
    """Group the parameters by the distribution of their priors."""
    by_distribution = defaultdict(list)
    for k, parameter in enumerate(plan.parameters):
        by_distribution[parameter.prior.distribution, parameter.prior.stretched].append(k)
    batches = []
    for (name, stretched), parameters in by_distribution.items():
        arguments = np.array([plan.parameters[k].prior.arguments for k in parameters]).T
        batches.append(_PriorBatch(DISTRIBUTIONS[name], stretched, parameters, arguments))
    return batches


def _log_det(moments: MomentMap, values: Array, members: list[int]) -> Array:
    """Return the log determinant of the residual correlation matrix of these variables, shape (...)."""
    return moments.map_draws(
        values, lambda draws: log_det_correlation(submatrix(moments.residual(draws), members))
    )
