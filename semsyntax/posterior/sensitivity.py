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

CONFLICT = 0.002  # two-sided; small, because every parameter is looked at
_POWER = 1.01
_SENSITIVE = 0.05  # the threshold of Kallioinen, Paananen, Bürkner and Vehtari (2024)
_GRID = np.sinh(np.linspace(-22, 22, 1761))  # in posterior SDs: fine near the mean, and reaching any prior
_NOISE_EDGES = np.linspace(-6, 6, 61)
_NOISE_WEIGHTS = np.exp(-0.125 * np.square(_NOISE_EDGES[1:] + _NOISE_EDGES[:-1]))


def prior_sensitivity(posterior: Posterior, linear: Linearization) -> pd.DataFrame:
    from arviz_stats.base import array_stats  # slow to import

    plan, shape = posterior.plan, posterior.stated.shape[:2]
    density, values = (
        Density(plan, exact=True),
        np.moveaxis(posterior.values[..., : len(plan.parameters)], -1, 0),
    )
    # The priors are scaled where they are stated, so the Jacobians of standardizing stay as they are.
    multipliers = density.multipliers(plan.prior_leaves(posterior.stated, posterior.values))
    of_priors = (density.log_priors(posterior.stated, multipliers) - np.log(multipliers)).sum(axis=-1)
    parts = {
        "prior_sensitivity": of_priors + density.log_correlation_priors(posterior.values),
        "likelihood_sensitivity": density.likelihood.log_density(posterior.values),
    }
    rows = [parameter.cell.row for parameter in plan.parameters]
    frame = pd.DataFrame([(r.lhs, r.op, r.rhs, r.block) for r in rows], columns=["lhs", "op", "rhs", "block"])
    frame["prior"] = [parameter.prior_text for parameter in plan.parameters]
    for name, log_density in parts.items():
        if np.ptp(log_density) == 0:
            frame[name] = 0.0
            continue
        weights = [
            np.broadcast_to(
                np.exp(array_stats.power_scale_lw(log_density.ravel(), power)).reshape(shape), values.shape
            )
            for power in (1 / _POWER, _POWER)
        ]
        frame[name] = array_stats.power_scale_sense(values, *weights, 1 / _POWER, _POWER)
    frame["conflict_p"] = conflict_p_values(posterior, linear, list(range(len(rows))))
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


def conflict_p_values(posterior: Posterior, linear: Linearization, chosen: list[int]) -> Array:
    """How far in its prior's tail lies what the data and the other priors say of each chosen parameter.

    Taking one prior's slope and curvature out of the quadratic leaves a normal estimate, as in expectation
    propagation. The p-value is that of this estimate, where the truth comes from the prior.
    """
    inverse, gradient = linear.newton(np.ones(len(linear.stated), dtype=bool))
    steps = linear.to_stated @ inverse @ gradient
    variances = np.vecdot(linear.to_stated @ inverse, linear.to_stated)
    spread, found = linear.spread, np.ones(len(chosen))
    for position, k in enumerate(chosen):
        prior = posterior.plan.parameters[k].prior
        if linear.multipliers[k] != 1:
            prior = replace(
                prior, arguments=(*prior.arguments[:-1], prior.arguments[-1] / linear.multipliers[k])
            )
        from_data = 1 - linear.prior_curvatures[k] * variances[k]
        if prior.distribution != "spherical" and from_data > 1e-9 and variances[k] > 0 and spread[k] > 0:
            estimate = linear.stated[k] + (steps[k] - variances[k] * linear.prior_slopes[k]) / from_data
            grid = linear.stated[k] + spread[k] * _GRID
            found[position] = _tail(prior, grid, estimate, (variances[k] / from_data) ** 0.5)
    return found


def _tail(prior: Prior, grid: Array, estimate: float, error: float) -> float:
    """The prior predictive probability of an estimate that is no more probable than this one (Box 1980)."""
    # A negative variance is no fault of the prior's, nor a correlation past 1.
    estimate = float(np.clip(estimate, *Prior("normal", (0, 1), prior.quantity).bounds))
    edges = np.unique(np.clip(grid, *prior.bounds))
    with np.errstate(all="ignore"):
        log_density = DISTRIBUTIONS[prior.distribution].at(
            (edges[1:] + edges[:-1]) / 2, prior.arguments, prior.stretched
        )
        log_mass = log_density + np.log(np.diff(edges))
    cumulative = np.append(0, np.cumsum(np.nan_to_num(np.exp(log_mass - np.nanmax(log_mass)))))
    cumulative /= cumulative[-1]

    def density(at: Array) -> Array:
        """Of the prior plus the estimate's error, up to a constant."""
        return np.diff(np.interp(at[:, None] + error * _NOISE_EDGES, edges, cumulative)) @ _NOISE_WEIGHTS

    landmarks = np.array([estimate, edges[0], edges[-1], np.median(grid)])
    points = np.unique(np.append(edges[::4], landmarks[:, None] + error * _NOISE_EDGES))
    heights = density((points[1:] + points[:-1]) / 2)
    mass = heights * np.diff(points)
    return float(mass[heights <= density(np.array([estimate]))[0] * (1 + 1e-6)].sum() / mass.sum())
