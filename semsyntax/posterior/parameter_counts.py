"""How much of each parameter the data decide, where a prior may decide the rest."""

import numpy as np

from semsyntax.frontend.priors.distributions import DISTRIBUTIONS
from semsyntax.posterior.estimates import Posterior
from semsyntax.support.arrays import Array

_WIDE_SOURCES = {"default", "blavaan"}


def data_shares(posterior: Posterior) -> Array:
    """Return the share of each parameter that the data decide, shape (parameters,).

    It is 1 under a wide prior, and near 0 under one that all but fixes the parameter. A share is one less
    the prior's curvature times the posterior variance, which for a normal prior is 1 - posterior variance /
    prior variance. Where the posterior is normal, the shares add up to the effective number of parameters.
    """
    shares = np.ones(len(posterior.plan.parameters))
    for k, parameter in enumerate(posterior.plan.parameters):
        prior = parameter.prior
        if parameter.source in _WIDE_SOURCES or prior.distribution == "lkj":
            continue
        draws = posterior.stated[..., k]
        points = np.median(draws) + draws.std() * np.array([-1, 0, 1])
        distribution = DISTRIBUTIONS[prior.distribution]
        with np.errstate(all="ignore"):
            below, centre, above = distribution.log_density_at(points, prior.arguments, prior.stretched)
            prior_share = 2 * centre - below - above
        if np.isfinite(prior_share):  # a point can lie outside the prior's support
            shares[k] = 1 - np.clip(prior_share, 0, 1)
    return shares
