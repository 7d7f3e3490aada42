"""Gives the parameters that two models share the same default priors, for a Bayes factor.

The default prior of an intercept widens with its predictors' distance from zero, and that of a slope with
their collinearity, so that neither pulls on the posterior. A marginal likelihood falls in proportion to each
width. Left alone, a model that adds a predictor or a product would also pay for widening the priors of the
parameters that both models have, by an amount that depends on the predictor's origin.
"""

import math
from typing import NamedTuple

import numpy as np

from semsyntax.frontend.algebra.formula import evaluate
from semsyntax.frontend.priors.prior import UNBOUNDED
from semsyntax.plan.parts import Plan
from semsyntax.posterior.covariate_evidence import covariate_parameters
from semsyntax.posterior.estimates import Posterior


class _Widened(NamedTuple):
    """A parameter with a default normal prior."""

    position: int  # among the parameters
    factor: float  # the prior's scale over what it would be with centred, uncorrelated predictors


def log_evidence_change(posterior: Posterior, other: Plan) -> float:
    """Return what a log marginal likelihood gains if each shared default prior is as wide as in `other`.

    It is the log of the posterior mean of the new priors over the old. Both are flat where the draws are,
    so that mean has no Monte Carlo error to speak of.
    """
    plan, in_other = posterior.plan, _widened(other)
    prior_leaves = plan.prior_leaves(posterior.stated, posterior.values)
    log_ratio = np.zeros(posterior.stated.shape[:-1])
    for name, (index, factor) in _widened(plan).items():
        if name in in_other and (ratio := in_other[name].factor / factor) > 1:
            parameter = plan.parameters[index]
            location, scale = parameter.prior.arguments
            z = (
                posterior.stated[..., index] * evaluate(parameter.multiplier, prior_leaves) - location
            ) / scale
            log_ratio += np.square(z) * (1 - ratio**-2) / 2 - math.log(ratio)
    return float(np.logaddexp.reduce(log_ratio.ravel()) - math.log(log_ratio.size))


def _widened(plan: Plan) -> dict[str, _Widened]:
    """Return, by name, the intercepts and slopes that have a default normal prior which nothing cuts."""
    excluded = {*plan.constrained, *covariate_parameters(plan)}
    widened = {}
    for index, parameter in enumerate(plan.parameters):
        prior, row = parameter.prior, parameter.cell.row
        is_default_normal = parameter.source == "default" and prior.distribution == "normal"
        is_cut = prior.bounds != UNBOUNDED or index in excluded
        if is_default_normal and not is_cut and row.key in plan.design.base_widths:
            widened[row.name] = _Widened(index, prior.arguments[1] / plan.design.base_widths[row.key])
    return widened
