"""How much of each parameter the data decide, where a prior may decide the rest."""

import numpy as np

from semsyntax.frontend.priors.distributions import DISTRIBUTIONS
from semsyntax.posterior.estimates import Posterior
from semsyntax.support.arrays import Array

_WIDE_SOURCES = {"default", "blavaan"}


def data_shares(posterior: Posterior) -> Array:
    """For each parameter: 1 under a wide prior, and near 0 under one that all but fixes it.

    A share is one less the prior's curvature times the posterior variance, which for a normal prior is
    1 - posterior variance / prior variance. Where the posterior is normal, the shares add up to the
    effective number of parameters.
    """
    shares = np.ones(len(posterior.plan.parameters))
    for index, parameter in enumerate(posterior.plan.parameters):
        prior, draws = parameter.prior, posterior.stated[..., index]
        if parameter.source in _WIDE_SOURCES or prior.distribution == "lkj":
            continue
        points = np.median(draws) + draws.std() * np.array([-1, 0, 1])
        with np.errstate(all="ignore"):
            below, centre, above = DISTRIBUTIONS[prior.distribution].at(
                points, prior.arguments, prior.stretched
            )
            from_prior = 2 * centre - below - above
        if np.isfinite(from_prior):  # a point can lie outside the prior's support
            shares[index] = 1 - np.clip(from_prior, 0, 1)
    return shares
