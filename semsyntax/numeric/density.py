"""The log posterior density in free coordinates, with its gradient and curvature."""

from collections import defaultdict

import numpy as np

from semsyntax.frontend.algebra.formula import evaluate
from semsyntax.frontend.priors.distributions import DISTRIBUTIONS
from semsyntax.frontend.priors.prior import POWERS
from semsyntax.frontend.priors.units import row_unit
from semsyntax.numeric.likelihood import Likelihood
from semsyntax.numeric.moments import MomentMap, log_det_correlation, submatrix
from semsyntax.plan.coordinates import Coordinates, Point
from semsyntax.plan.parts import Plan
from semsyntax.support.arrays import Array

_STEP = 1e-3  # for finite differences, in units of each coordinate


class Density:
    """Leaves out the constants of truncated priors and of priors on correlation matrices.

    Unless `exact`, it may have the stand-in that `Likelihood.of` describes.

    `for_climbing` gives the density of the standardized values where priors are on those. That of the raw
    values grows without bound as a factor's residual SD falls to nothing and squeezes its loadings together.
    """

    def __init__(self, plan: Plan, exact: bool = False, for_climbing: bool = False) -> None:
        self.plan = plan
        self.coordinates = Coordinates(plan)
        self.likelihood = Likelihood([]) if plan.prior_only else Likelihood.of(plan, exact)
        self._moments = [MomentMap(block) for block in plan.blocks]
        units = [dict(zip(block.names, block.units, strict=True)) for block in plan.blocks]
        self.value_units = np.array(
            [row_unit(p.cell.row, units[p.cell.row.block - 1]) for p in plan.parameters]
        )
        powers = [1 / POWERS.get(p.prior.quantity, 1) * (p.kind != "covariance") for p in plan.parameters]
        self.stated_units = self.value_units**powers
        self.units = np.where(self.coordinates.bounded, 1.0, self.value_units)
        self.units[list(plan.partial)] = 1.0

        members = defaultdict(list)
        for index, parameter in enumerate(plan.parameters):
            members[parameter.prior.distribution, parameter.prior.stretched].append(index)
        self._families = [
            (
                DISTRIBUTIONS[distribution],
                stretched,
                own,
                np.array([plan.parameters[k].prior.arguments for k in own]).T,
            )
            for (distribution, stretched), own in members.items()
        ]
        self._multipliers = defaultdict(list)
        for index, parameter in enumerate(plan.parameters):
            if parameter.multiplier != 1:
                self._multipliers[parameter.multiplier].append(index)
        # A logarithm, or a gap that standardizes, takes the multiplier's Jacobian out by itself.
        by_gaps = {gap.parameter for gap in plan.region.reparameterizations if gap.standardizes}
        self._squeezed = [
            k
            for own in self._multipliers.values()
            for k in own
            if for_climbing and k not in by_gaps and not self.coordinates.bounded[k]
        ]
        shifted = (s.intercept for block in plan.blocks for s in block.shifts if s.intercept is not None)
        self._centred = [k for k in shifted if plan.parameters[k].prior.arguments]

    def __call__(self, free: Array) -> Array:
        """-inf outside the support."""
        with np.errstate(all="ignore"):
            point, log_prior = self.prior(free)
            usable = np.isfinite(log_prior) & np.isfinite(point.values).all(axis=-1)
            total = np.full(log_prior.shape, -np.inf)
            total[usable] = log_prior[usable] + self.likelihood.log_density(point.values[usable])
        return np.where(np.isfinite(total), total, -np.inf)

    def prior(self, free: Array) -> tuple[Point, Array]:
        """The point, and its log prior density with every Jacobian; NaN outside the support."""
        sampled, total = self.coordinates.constrain(free)
        point = self.coordinates.expand(sampled)
        known = self.plan.prior_leaves(point.stated, point.values)
        multipliers = self.multipliers(known)
        own = self.log_priors(point.stated, multipliers).sum(axis=-1)
        own = own - np.log(multipliers[..., self._squeezed]).sum(axis=-1)
        joint = sum(evaluate(term, known) for term in self.plan.joint_prior.terms)
        return point, total + point.log_jacobian + own + joint + self.log_correlation_priors(point.values)

    def log_squeeze(self, point: Point) -> Array:
        """Return what `for_climbing` takes off the log density."""
        multipliers = self.multipliers(self.plan.prior_leaves(point.stated, point.values))
        return np.log(multipliers[..., self._squeezed]).sum(axis=-1)

    def multipliers(self, known: list[Array]) -> Array:
        """Return what each stated quantity is multiplied by under its prior, from `Plan.prior_leaves`."""
        found = np.ones((*np.shape(known[0]), len(self.plan.parameters)))
        for formula, own in self._multipliers.items():
            found[..., own] = np.asarray(evaluate(formula, known))[..., None]
        return found

    def log_priors(self, stated: Array, multipliers: Array) -> Array:
        """Return each parameter's own log prior density."""
        terms, standardized = np.empty(stated.shape), stated * multipliers
        for distribution, stretched, own, arguments in self._families:
            terms[..., own] = distribution.at(standardized[..., own], arguments, stretched)
        return terms + np.log(multipliers)

    def log_correlation_priors(self, values: Array) -> Array:
        """Return the log priors of whole correlation matrices; NaN unless they are positive definite."""
        total = np.zeros(values.shape[:-1])
        for block, moments in zip(self.plan.blocks, self._moments, strict=True):
            for found in block.covariance_sets:
                if found.has_joint_prior:
                    total += (found.lkj - 1) * _log_det(moments, values, list(found.members))
        return total

    def gradient_and_curvature(self, free: Array) -> tuple[Array, Array]:
        """The curvature is minus the Hessian, with the likelihood's part in expectation."""
        size, step = len(free), _STEP * self.units
        with np.errstate(all="ignore"):
            point, log_prior = self.prior(free + np.vstack([np.diag(step), -np.diag(step), np.zeros(size)]))
        # At the edge of the positive definite region, a step outside says nothing about the slope.
        prior_change = np.nan_to_num(log_prior[:-1] - log_prior[-1], nan=0.0, posinf=0.0, neginf=0.0)
        moves = np.nan_to_num(point.values[:-1] - point.values[-1])
        jacobian = (moves[:size] - moves[size:]).T / (2 * step)
        curvature = self.likelihood.information(point.values[-1], jacobian)

        change = prior_change + moves @ self.likelihood.score(point.values[-1])
        gradient = (change[:size] - change[size:]) / (2 * step)
        bend = -(change[:size] + change[size:]) / step**2
        # The prior of a centred intercept bears on several coordinates at once.
        scales = np.array([self.plan.parameters[k].prior.arguments[-1] for k in self._centred])
        multipliers = self.multipliers(self.plan.prior_leaves(point.stated[-1], point.values[-1]))
        spread = jacobian[self._centred] * (multipliers[self._centred] / scales)[:, None]
        bend = np.maximum(bend - np.square(spread).sum(axis=0), 0)
        curvature += spread.T @ spread + np.diag(bend)
        return gradient, curvature + np.diag(1e-13 * np.diag(curvature) + 1e-8 / self.units**2)

    def inverse_hessian(self, free: Array, expected: Array) -> Array:
        """Corrects the inverse of the expected curvature to that of the observed one.

        They differ where the model does not fit; on the Holzinger data the correction doubles the ESS.
        """
        if not self.plan.family.strategy.has_analytic_score:  # each score is itself a round of differences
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


def _log_det(moments: MomentMap, values: Array, members: list[int]) -> Array:
    return moments.over(values, lambda part: log_det_correlation(submatrix(moments.residual(part), members)))
