"""The log marginal likelihood, by bridge sampling (Meng and Wong 1996; Gronau and others 2017)."""

import math

import numpy as np

from semsyntax.arrays import Array
from semsyntax.errors import SemError
from semsyntax.numeric.density import Density
from semsyntax.numeric.likelihood import simulation_error
from semsyntax.numeric.prior_mass import log_prior_mass
from semsyntax.plan.signs import Signs
from semsyntax.posterior.batches import Estimate, batch_means, error_of_mean
from semsyntax.posterior.estimates import Posterior

_PROPOSALS = 8_000  # an ordinal likelihood is too dear for more than there are draws
_MAX_ITERATIONS = 1_000


def log_marginal_likelihood(posterior: Posterior, rng: np.random.Generator) -> Estimate:
    plan = posterior.plan.with_plain_coordinates()
    density, stated = Density(plan, exact=True), posterior.stated
    if stated[..., 0].size < 4 * len(plan.parameters):
        raise SemError(
            f"Bridge sampling needs four draws for each of the {len(plan.parameters):,} parameters."
        )
    # The draws are from one of several mirror images, so that one is integrated and counted as many times.
    signs = Signs(plan, stated.mean(axis=(0, 1)), 1 / stated.var(axis=(0, 1)))

    def log_density(free: Array) -> Array:
        with np.errstate(all="ignore"):
            point = density.prior(free)[0].stated
            inside = plan.region.within_walls(point) & (signs.align(point) == point).all(axis=-1)
        return np.where(inside, density(free), -np.inf)

    with np.errstate(all="ignore"):
        free = density.coordinates.unconstrain(density.coordinates.centred(signs.align(stated)))
    # The first half of each chain shapes the proposal; using the same draws again would bias the estimate.
    shaping, kept = (half.reshape(-1, free.shape[-1]) for half in np.array_split(free, 2, axis=1))
    shaping, kept = (half[np.isfinite(half).all(axis=1)] for half in (shaping, kept))
    centre, root = shaping.mean(axis=0), np.linalg.cholesky(np.atleast_2d(np.cov(shaping.T)))
    constant = np.log(np.diag(root)).sum() + len(centre) * math.log(2 * math.pi) / 2

    def log_ratio(z: Array) -> Array:
        """Of the posterior, averaged with its mirror image to remove its skew, to the normal proposal."""
        offsets = z @ root.T
        symmetric = np.logaddexp(log_density(centre + offsets), log_density(centre - offsets)) - math.log(2)
        return symmetric + 0.5 * np.square(z).sum(axis=1) + constant

    of_draws = log_ratio(np.linalg.solve(root, (kept - centre).T).T)
    of_proposals = log_ratio(rng.standard_normal((len(kept) if plan.is_ordinal else _PROPOSALS, len(centre))))
    bridge = _bridge(of_draws[np.isfinite(of_draws)], of_proposals)
    mass, mass_error = log_prior_mass(plan, rng)
    return Estimate(
        bridge.value + signs.count * math.log(2) - mass,
        math.hypot(bridge.mcse, mass_error, simulation_error(plan, posterior.flat)),
    )


def _bridge(of_draws: Array, of_proposals: Array) -> Estimate:
    """The fixed point of the optimal bridge, from log ratios of the two densities."""
    share = len(of_draws) / (len(of_draws) + len(of_proposals))
    value = float(np.median(of_draws))
    for _ in range(_MAX_ITERATIONS):
        above = 1 / (share + (1 - share) * np.exp(np.minimum(value - of_proposals, 700)))
        below = 1 / (share * np.exp(np.minimum(of_draws - value, 700)) + 1 - share)
        step = math.log(above.mean() / below.mean())
        value += step
        if abs(step) < 1e-8:
            break
    of_above = above.std() / math.sqrt(len(above)) / above.mean()
    return Estimate(value, math.hypot(of_above, error_of_mean(batch_means(below)) / below.mean()))
