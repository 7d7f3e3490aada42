"""The posterior near its mean, as a quadratic in which the likelihood and each prior can be told apart."""

import numpy as np

from semsyntax.numeric.density import Density
from semsyntax.posterior.centre import robust_sd, standardized_average
from semsyntax.posterior.estimates import Posterior
from semsyntax.support.arrays import Array, Mask

_STEP = 1e-3  # in posterior SDs


class Linearization:
    """Derivatives are with respect to the stated quantities, with the intercepts centred."""

    def __init__(self, posterior: Posterior) -> None:
        density = Density(posterior.plan.with_plain_coordinates())
        sampled = density.coordinates.centred(posterior.stated.reshape(len(posterior.flat), -1))
        centre = standardized_average(
            posterior.plan, sampled, posterior.flat, lambda draws: draws.mean(axis=0)
        )
        steps = _STEP * np.maximum(robust_sd(sampled), 1e-9 * density.stated_units)
        point, above, below = map(
            density.coordinates.expand, (centre, centre + np.diag(steps), centre - np.diag(steps))
        )
        self.stated, self.values = point.stated, point.values
        self.jacobian = (above.values - below.values).T / (2 * steps)
        self.to_stated = (above.stated - below.stated).T / (2 * steps)
        self._score = density.likelihood.score(self.values) @ self.jacobian
        self._information = density.likelihood.information(self.values, self.jacobian, exact=True)

        # Over a posterior SD, so that a prior with a kink or an edge is seen as the posterior sees it.
        bounds = np.array([parameter.prior.bounds for parameter in posterior.plan.parameters]).T
        self.spread = robust_sd(posterior.stated.reshape(len(sampled), -1))
        self.multipliers = density.multipliers(posterior.plan.prior_leaves(self.stated, self.values))
        reach = np.minimum(self.spread, np.abs(bounds - self.stated).min(axis=0) / 2)
        with np.errstate(all="ignore"):
            low, middle, high = density.log_priors(
                self.stated + np.outer([-1, 0, 1], reach), self.multipliers
            )
            self.prior_slopes = np.nan_to_num((high - low) / (2 * reach))
            self.prior_curvatures = np.maximum(np.nan_to_num((2 * middle - high - low) / reach**2), 0)

    def newton(self, with_prior: Mask) -> tuple[Array, Array]:
        """The inverse curvature and the gradient of the likelihood times these parameters' priors."""
        curvature = (
            self._information + self.to_stated.T * (self.prior_curvatures * with_prior) @ self.to_stated
        )
        scale = np.maximum(np.diag(curvature), np.finfo(float).tiny) ** -0.5
        inverse = np.linalg.pinv(scale * curvature * scale[:, None], 1e-13, hermitian=True)
        return scale * inverse * scale[:, None], self._score + (
            self.prior_slopes * with_prior
        ) @ self.to_stated
