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
    covariates = [
        {block.observed[column] for column in columns}
        for block, columns in zip(plan.blocks, plan.family.covariate_columns(plan), strict=True)
    ]
    return [
        k
        for k, parameter in enumerate(plan.parameters)
        if {parameter.cell.target, parameter.cell.source} <= covariates[parameter.cell.row.block - 1]
    ]


def log_covariate_evidence(density: Density, stated: Array, rng: np.random.Generator) -> Estimate:
    """Integrate the covariates' density over their priors, whose constants are left out as in `Density`.

    `stated` has the fit's draws, one in each row. They lie near the posterior given the covariates alone.
    """
    plan = density.plan
    parameters = covariate_parameters(plan)
    if not parameters:
        return Estimate(0.0, 0.0)
    lower, upper = np.transpose([plan.parameters[k].prior.bounds for k in parameters])

    def log_density(points: Array) -> Array:
        """Return the log of prior times likelihood at points of the covariates' parameters, one in a row."""
        # The other parameters have no bearing on it, so any draw of them will do.
        completed = np.tile(stated[0], (len(points), 1))
        completed[:, parameters] = points
        is_possible = ((lower < points) & (points < upper)).all(axis=1)
        completed[~is_possible] = stated[0]
        values = density.coordinates.values(completed)
        total = density.log_priors(completed, np.ones(completed.shape))[:, parameters].sum(axis=1)
        for covariance_set in plan.covariance_sets:
            if set(covariance_set.parameters).intersection(parameters):
                residual_cov = MomentMap(plan.block_of(covariance_set.cells[0])).residual(values)
                log_det = log_det_correlation(submatrix(residual_cov, list(covariance_set.members)))
                is_possible &= np.isfinite(log_det)
        total[is_possible] += plan.family.covariate_log_density(plan, values[is_possible])
        return np.where(is_possible, total, -np.inf)

    draws = stated[:, parameters]
    return Estimate(*log_integral(log_density, draws.mean(axis=0), np.atleast_2d(np.cov(draws.T)), rng))
