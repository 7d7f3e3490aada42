"""For the criteria of a two-level model: each cluster's likelihood, or each case's given its cluster."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from semsyntax.families.multilevel.levels import Levels
from semsyntax.families.multilevel.likelihood import (
    Pair,
    TwoLevelConditional,
    TwoLevelLikelihood,
    cluster_runs,
)
from semsyntax.families.normal.deviance import Conditioning, conditional_piece, plug_in_moments
from semsyntax.numeric.moments import Moments
from semsyntax.posterior.deviance import LogLikelihoodChunk, cases_at_once, pair_draws
from semsyntax.support.arrays import Array


def cluster_pieces(
    likelihood: TwoLevelLikelihood, draws: Array, centres: Array
) -> Iterator[LogLikelihoodChunk]:
    """Yield the clusters' marginal log-likelihoods at the draws and at the `centres`, a run at a time."""
    within, between = (plug_in_moments(block, draws, centres) for block in likelihood.levels.blocks)
    plug_in = likelihood.level_map.observed((within, between))
    for run in cluster_runs(likelihood.levels, cases_at_once(draws)):
        yield LogLikelihoodChunk(
            likelihood.over_draws(run, draws), likelihood.given_covariates(run.nesting, run.columns, plug_in)
        )


def given_clusters(
    likelihood: TwoLevelLikelihood, draws: Array, centres: Array, rng: np.random.Generator
) -> Iterator[LogLikelihoodChunk]:
    """Yield the cases' log-likelihoods given their clusters' drawn effects, in order of cluster.

    The factors of level 1 are integrated out.
    """
    levels = likelihood.levels
    block = levels.within
    covariate_columns, _ = levels.exogenous
    covariates = [block.observed[column] for column in covariate_columns]
    plug_in = plug_in_moments(block, draws, centres)
    # By the level-1 column of each split outcome, the variable on level 2 that is its cluster effect.
    effects = {
        column: variable
        for column, variable in zip(levels.split[0], levels.between.split, strict=True)
        if column not in covariate_columns
    }

    def draw_known(run: TwoLevelConditional, values: Array) -> tuple[Moments, Array]:
        """Return level 1's moments, and draws of each case's covariates and then of its cluster's effects."""
        implied = likelihood.level_map(values)
        within, between = run.draw(implied, rng)
        effects_by_case = between[:, list(effects.values())][:, :, run.cluster_of_case]
        return implied[0], np.hstack([within[:, covariates], effects_by_case])

    for run in cluster_runs(levels, cases_at_once(draws)):
        known = Conditioning(covariates, list(effects), partial(draw_known, run), run.numbers_per_draw)
        yield conditional_piece(block, run.cases, known, draws, plug_in)


def cluster_divergence(levels: Levels, draws: Array, pairs: int, rng: np.random.Generator) -> Array:
    """Return the Kullback-Leibler divergence between pairs of draws, averaged over both directions.

    It is simulated, with the same random numbers in both directions. The result has shape (pairs,).
    """
    likelihood = TwoLevelLikelihood(levels, draws.shape[1])
    given_covariates = TwoLevelConditional.of_data(levels, only_covariates=True)

    def log_density(columns: Pair[Array], implied: Pair[Moments]) -> Array:
        moments = likelihood.level_map.observed(implied)
        return likelihood.given_covariates(likelihood.nesting, columns, moments).sum(axis=1)

    def divergence(paired: Array) -> Array:
        first, second = map(likelihood.level_map, np.split(paired, 2, axis=1))
        seed = rng.integers(2**62)
        total = np.zeros(len(paired))
        for true, other in ((first, second), (second, first)):
            drawn = given_covariates.draw(true, np.random.default_rng(seed))
            columns = levels.design.statistics(*given_covariates.as_data(drawn))
            total += log_density(columns, true)
            total -= log_density(columns, other)
        return total / 2

    return likelihood.level_map.within.map_draws(
        pair_draws(draws, pairs), divergence, given_covariates.numbers_per_draw
    )
