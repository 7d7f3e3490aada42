"""The marginal likelihood of the covariates that a fit had to model, by which the whole one is divided."""

import numpy as np

from semsyntax.numeric.density import Density
from semsyntax.numeric.integrals import log_integral
from semsyntax.numeric.moments import MomentMap, log_det_correlation, submatrix
from semsyntax.plan.parts import Plan
from semsyntax.posterior.batches import Estimate
from semsyntax.support.arrays import Array


def covariate_parameters(plan: Plan) -> list[int]:
    """List the parameters of the covariates' own distribution."""
    exogenous = plan.family.covariate_columns(plan)
    given = [{block.observed[at] for at in own} for block, own in zip(plan.blocks, exogenous, strict=True)]
    return [
        k
        for k, parameter in enumerate(plan.parameters)
        if {parameter.cell.target, parameter.cell.source} <= given[parameter.cell.row.block - 1]
    ]


def log_covariate_evidence(density: Density, stated: Array, rng: np.random.Generator) -> Estimate:
    """Integrate the covariates' density over their priors, whose constants are left out as in `Density`.

    `stated` has the fit's draws, one in each row. They lie near the posterior given the covariates alone.
    """
    plan = density.plan
    if not (own := covariate_parameters(plan)):
        return Estimate(0.0, 0.0)

    def log_density(points: Array) -> Array:
        moved = np.tile(stated[0], (len(points), 1))
        moved[:, own] = points
        lower, upper = np.transpose([plan.parameters[k].prior.bounds for k in own])
        possible = ((lower < points) & (points < upper)).all(axis=1)
        moved[~possible] = stated[0]
        values = density.coordinates.values(moved)
        total = density.log_priors(moved, np.ones(moved.shape))[:, own].sum(axis=1)
        for found in plan.covariance_sets:
            if set(found.parameters).intersection(own):
                moments = MomentMap(plan.block_of(found.cells[0]))
                possible &= np.isfinite(
                    log_det_correlation(submatrix(moments.residual(values), list(found.members)))
                )
        total[possible] += plan.family.covariate_log_density(plan, values[possible])
        return np.where(possible, total, -np.inf)

    draws = stated[:, own]
    return Estimate(*log_integral(log_density, draws.mean(axis=0), np.atleast_2d(np.cov(draws.T)), rng))
