"""How much the priors matter, and which of them the data contradict."""

from dataclasses import replace

import numpy as np
import pandas as pd

from semsyntax.frontend.priors.distributions import DISTRIBUTIONS
from semsyntax.frontend.priors.prior import Prior
from semsyntax.numeric.density import Density
from semsyntax.posterior.estimates import Posterior
from semsyntax.posterior.linearization import Linearization
from semsyntax.support.arrays import Array

CONFLICT = 0.002  # the two-sided p-value that marks a conflict; small, because every parameter is looked at
_POWER = 1.01  # the priors and the likelihood are raised to this power and to its inverse
_SENSITIVE = 0.05  # the threshold of Kallioinen, Paananen, Bürkner and Vehtari (2024)
# The points at which a prior is tabulated, in posterior SDs: fine near the mean, and reaching any prior.
_GRID = np.sinh(np.linspace(-22, 22, 1761))
# A standard normal error in bins: their edges, and the density at their midpoints up to a constant.
_NOISE_EDGES = np.linspace(-6, 6, 61)
_NOISE_WEIGHTS = np.exp(-0.125 * np.square(_NOISE_EDGES[1:] + _NOISE_EDGES[:-1]))


def prior_sensitivity(posterior: Posterior, linearization: Linearization) -> pd.DataFrame:
    """Return each parameter's power-scaling sensitivities, its p-value of conflict, and a diagnosis."""
    parameters = posterior.plan.parameters
    rows = [parameter.cell.row for parameter in parameters]
    terms = [(row.lhs, row.op, row.rhs, row.block) for row in rows]
    frame = pd.DataFrame(terms, columns=["lhs", "op", "rhs", "block"])
    frame["prior"] = [parameter.prior_text for parameter in parameters]

    log_prior, log_likelihood = _log_prior_and_likelihood(posterior)
    draws = np.moveaxis(posterior.values[..., : len(parameters)], -1, 0)
    frame["prior_sensitivity"] = _power_scaling_sensitivity(draws, log_prior)
    frame["likelihood_sensitivity"] = _power_scaling_sensitivity(draws, log_likelihood)
    frame["conflict_p"] = conflict_p_values(posterior, linearization, list(range(len(parameters))))
    frame["diagnosis"] = np.select(
        [
            frame.conflict_p < CONFLICT,
            (frame.prior_sensitivity > _SENSITIVE) & (frame.likelihood_sensitivity < _SENSITIVE),
            frame.prior_sensitivity > _SENSITIVE,
        ],
        ["prior-data conflict", "strong prior, weak likelihood", "sensitive to the priors"],
        "",
    )
    return frame


def _log_prior_and_likelihood(posterior: Posterior) -> tuple[Array, Array]:
    """Return the two log densities that are raised to a power, each of shape (chains, draws)."""
    density = Density(posterior.plan, exact=True)
    # The priors are scaled where they are stated, so the Jacobians of standardizing stay as they are.
    multipliers = density.multipliers(posterior.plan.prior_leaves(posterior.stated, posterior.values))
    log_prior = (density.log_priors(posterior.stated, multipliers) - np.log(multipliers)).sum(axis=-1)
    log_prior = log_prior + density.log_correlation_priors(posterior.values)
    return log_prior, density.likelihood.log_density(posterior.values)


def _power_scaling_sensitivity(draws: Array, log_density: Array) -> Array | float:
    """Return how much each parameter's posterior moves when one density is raised to a power near 1.

    `draws` has shape (parameters, chains, draws), and `log_density` has shape (chains, draws).
    """
    from arviz_stats.base import array_stats  # slow to import

    if np.ptp(log_density) == 0:
        return 0.0
    weights = []
    for power in (1 / _POWER, _POWER):
        log_weights = array_stats.power_scale_lw(log_density.ravel(), power)
        weights.append(np.broadcast_to(np.exp(log_weights).reshape(draws.shape[1:]), draws.shape))
    return array_stats.power_scale_sense(draws, *weights, 1 / _POWER, _POWER)


def conflict_p_values(posterior: Posterior, linearization: Linearization, chosen: list[int]) -> Array:
    """Return a p-value of conflict between each chosen parameter's prior and the data with the other priors.

    Taking one prior's slope and curvature out of the quadratic leaves a normal estimate, as in expectation
    propagation. The p-value is that of this estimate, where the truth comes from the prior.
    """
    stated = linearization.stated
    jacobian = linearization.stated_jacobian
    sds = linearization.posterior_sds
    inverse, gradient = linearization.inverse_curvature_and_gradient(np.ones(len(stated), dtype=bool))
    steps = jacobian @ inverse @ gradient
    variances = np.vecdot(jacobian @ inverse, jacobian)
    p_values = np.ones(len(chosen))
    for position, k in enumerate(chosen):
        prior = posterior.plan.parameters[k].prior
        multiplier = linearization.multipliers[k]
        if multiplier != 1:
            prior = replace(prior, arguments=(*prior.arguments[:-1], prior.arguments[-1] / multiplier))
        data_share = 1 - linearization.prior_curvatures[k] * variances[k]
        if prior.distribution != "spherical" and data_share > 1e-9 and variances[k] > 0 and sds[k] > 0:
            estimate = stated[k] + (steps[k] - variances[k] * linearization.prior_slopes[k]) / data_share
            standard_error = (variances[k] / data_share) ** 0.5
            p_values[position] = _box_p_value(prior, stated[k] + sds[k] * _GRID, estimate, standard_error)
    return p_values


def _box_p_value(prior: Prior, grid: Array, estimate: float, standard_error: float) -> float:
    """Return the prior predictive probability of an estimate no more probable than this one (Box 1980)."""
    # A negative variance is no fault of the prior's, nor a correlation past 1.
    estimate = float(np.clip(estimate, *Prior("normal", (0, 1), prior.quantity).bounds))
    edges = np.unique(np.clip(grid, *prior.bounds))
    cumulative = _prior_cdf(prior, edges)
    errors = standard_error * _NOISE_EDGES

    def predictive_density(estimates: Array) -> Array:
        """Return the density of a draw from the prior plus the estimate's error, up to a constant."""
        return np.diff(np.interp(estimates[:, None] + errors, edges, cumulative)) @ _NOISE_WEIGHTS

    landmarks = np.array([estimate, edges[0], edges[-1], np.median(grid)])
    points = np.unique(np.append(edges[::4], landmarks[:, None] + errors))
    heights = predictive_density((points[1:] + points[:-1]) / 2)
    mass = heights * np.diff(points)
    is_as_extreme = heights <= predictive_density(np.array([estimate]))[0] * (1 + 1e-6)
    return float(mass[is_as_extreme].sum() / mass.sum())


def _prior_cdf(prior: Prior, edges: Array) -> Array:
    """Return the prior's distribution function at these rising points, by the midpoint rule."""
    distribution = DISTRIBUTIONS[prior.distribution]
    with np.errstate(all="ignore"):
        log_density = distribution.log_density_at(
            (edges[1:] + edges[:-1]) / 2, prior.arguments, prior.stretched
        )
        log_mass = log_density + np.log(np.diff(edges))
    cumulative = np.append(0, np.cumsum(np.nan_to_num(np.exp(log_mass - np.nanmax(log_mass)))))
    return cumulative / cumulative[-1]
