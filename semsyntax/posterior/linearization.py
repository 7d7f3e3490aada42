"""The posterior near its mean, as a quadratic in which the likelihood and each prior can be told apart."""

import numpy as np

from semsyntax.numeric.density import Density
from semsyntax.plan.parts import Plan
from semsyntax.posterior.centre import robust_sd, standardized_average
from semsyntax.posterior.estimates import Posterior
from semsyntax.support.arrays import Array, Mask

_STEP = 1e-3  # the step of the finite differences, in posterior SDs


class Linearization:
    """The slopes and curvatures of the log-likelihood and of each log prior at the posterior mean.

    Derivatives are with respect to the K stated quantities with the intercepts centred, except that each
    prior's are with respect to its own stated quantity.

    Attributes:
        stated: the stated quantities at the posterior mean, shape (K,).
        values: the values at that point, shape (plan.size,).
        jacobian: the derivatives of the values, shape (plan.size, K).
        stated_jacobian: the derivatives of the stated quantities, shape (K, K).
        posterior_sds: the robust SD of each stated quantity, shape (K,).
        multipliers: what each stated quantity is multiplied by under its prior, shape (K,).
        prior_slopes: the first derivative of each log prior, shape (K,).
        prior_curvatures: minus the second derivative of each log prior, but at least 0, shape (K,).
    """

    def __init__(self, posterior: Posterior) -> None:
        density = Density(posterior.plan.with_plain_coordinates())
        stated_draws = posterior.stated.reshape(len(posterior.flat), -1)
        sampled = density.coordinates.centred(stated_draws)
        centre = standardized_average(
            posterior.plan, sampled, posterior.flat, lambda draws: draws.mean(axis=0)
        )
        point = density.coordinates.expand(centre)
        self.stated = point.stated
        self.values = point.values

        steps = _STEP * np.maximum(robust_sd(sampled), 1e-9 * density.stated_units)
        above = density.coordinates.expand(centre + np.diag(steps))
        below = density.coordinates.expand(centre - np.diag(steps))
        self.jacobian = (above.values - below.values).T / (2 * steps)
        self.stated_jacobian = (above.stated - below.stated).T / (2 * steps)
        self._score = density.likelihood.score(self.values) @ self.jacobian
        self._information = density.likelihood.information(self.values, self.jacobian, exact=True)

        self.posterior_sds = robust_sd(stated_draws)
        self.multipliers = density.multipliers(posterior.plan.prior_leaves(self.stated, self.values))
        self.prior_slopes, self.prior_curvatures = self._prior_derivatives(posterior.plan, density)

    def inverse_curvature_and_gradient(self, with_prior: Mask) -> tuple[Array, Array]:
        """Return the inverse curvature, shape (K, K), and the gradient, shape (K,), for a Newton step.

        They are those of the log-likelihood plus the log priors of the parameters marked in `with_prior`.
        """
        jacobian = self.stated_jacobian
        curvature = self._information + jacobian.T * (self.prior_curvatures * with_prior) @ jacobian
        gradient = self._score + (self.prior_slopes * with_prior) @ jacobian
        # With a unit diagonal, the cutoff of the pseudo-inverse does not depend on the parameters' units.
        scale = np.maximum(np.diag(curvature), np.finfo(float).tiny) ** -0.5
        inverse = np.linalg.pinv(scale * curvature * scale[:, None], 1e-13, hermitian=True)
        return scale * inverse * scale[:, None], gradient

    def _prior_derivatives(self, plan: Plan, density: Density) -> tuple[Array, Array]:
        """Return each log prior's slope and curvature, by central differences.

        The step is a posterior SD, so that a prior with a kink or an edge is seen as the posterior sees it,
        but at most half of the way to a bound.
        """
        bounds = np.array([parameter.prior.bounds for parameter in plan.parameters]).T
        steps = np.minimum(self.posterior_sds, np.abs(bounds - self.stated).min(axis=0) / 2)
        with np.errstate(all="ignore"):
            points = self.stated + np.outer([-1, 0, 1], steps)
            low, middle, high = density.log_priors(points, self.multipliers)
            slopes = np.nan_to_num((high - low) / (2 * steps))
            curvatures = np.maximum(np.nan_to_num((2 * middle - high - low) / steps**2), 0)
        return slopes, curvatures
