"""The marginal likelihood of the covariates that a fit had to model, by which the whole one is divided."""

import numpy as np

from semsyntax.arrays import Array
from semsyntax.numeric.density import Density
from semsyntax.numeric.integrals import log_integral
from semsyntax.numeric.moments import MomentMap, log_det_correlation, submatrix
from semsyntax.numeric.nested import Solved
from semsyntax.numeric.statistics import Statistics, covariate_constant
from semsyntax.numeric.two_level import TwoLevelLikelihood
from semsyntax.plan.parts import Block, Levels, Plan
from semsyntax.posterior.batches import Estimate


def covariate_parameters(plan: Plan) -> list[int]:
    """List the parameters of the covariates' own distribution."""
    exogenous = [own for levels in plan.levels for own in levels.exogenous] or [
        b.exogenous for b in plan.blocks
    ]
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
        by_group = [_of_levels(levels, values[possible]) for levels in plan.levels]
        total[possible] += sum(by_group or [_of_block(block, values[possible]) for block in plan.blocks])
        return np.where(possible, total, -np.inf)

    draws = stated[:, own]
    return Estimate(*log_integral(log_density, draws.mean(axis=0), np.atleast_2d(np.cov(draws.T)), rng))


def _of_block(block: Block, values: Array) -> Array:
    moments, statistics, given = MomentMap(block), Statistics.observed(block), block.exogenous
    variables, columns = [block.observed[at] for at in given], statistics.given_columns

    def work(draws: Array) -> Array:
        implied = moments(draws)
        residuals = columns.centre(statistics.cases[given], implied.mean[:, variables])
        return columns.log_density(residuals, submatrix(implied.cov, variables)).sum(axis=1)

    return (
        moments.over(values, work, columns.work) - covariate_constant(block)
        if given
        else np.zeros(len(values))
    )


def _of_levels(levels: Levels, values: Array) -> Array:
    likelihood = TwoLevelLikelihood(levels, values.shape[1])
    nesting = likelihood.nesting.only(*levels.exogenous)

    def work(draws: Array) -> Array:
        return Solved(
            nesting, levels.split, *levels.statistics, likelihood.observed_moments(draws)
        ).log_density.sum(axis=1)

    return likelihood.map.within.over(values, work, likelihood.work) - sum(
        map(covariate_constant, levels.blocks)
    )
