"""For the criteria of a two-level model: each cluster's likelihood, or each case's given its cluster."""

from collections.abc import Iterator

import numpy as np

from semsyntax.families.multilevel.levels import Levels
from semsyntax.families.multilevel.likelihood import TwoLevelConditional, TwoLevelLikelihood, cluster_runs
from semsyntax.families.normal.deviance import Known, given_piece, plug_in_moments
from semsyntax.numeric.moments import Moments
from semsyntax.posterior.deviance import Piece, cases_at_once, pair_draws
from semsyntax.support.arrays import Array


def cluster_pieces(likelihood: TwoLevelLikelihood, draws: Array, centres: Array) -> Iterator[Piece]:
    within, between = (plug_in_moments(block, draws, centres) for block in likelihood.levels.blocks)
    plug_in = likelihood.map.observed((within, between))
    for run in cluster_runs(likelihood.levels, cases_at_once(draws)):
        yield Piece(
            likelihood.over_draws(run, draws), likelihood.given_covariates(run.nesting, run.columns, plug_in)
        )


def given_clusters(
    likelihood: TwoLevelLikelihood, draws: Array, centres: Array, rng: np.random.Generator
) -> Iterator[Piece]:
    """The cases in order of cluster, with the factors of level 1 integrated out."""
    levels, block = likelihood.levels, likelihood.levels.within
    given, plug_in = (
        [block.observed[column] for column in levels.exogenous[0]],
        plug_in_moments(block, draws, centres),
    )
    parts = zip(levels.split[0], levels.between.split, strict=True)
    effects = {column: variable for column, variable in parts if column not in levels.exogenous[0]}
    for run in cluster_runs(levels, cases_at_once(draws)):

        def draw(values: Array, run: TwoLevelConditional = run) -> tuple[Moments, Array]:
            implied = likelihood.map(values)
            within, between = run.draw(implied, rng)
            return implied[0], np.hstack(
                [within[:, given], between[:, list(effects.values())][:, :, run.cluster_of_case]]
            )

        yield given_piece(block, run.cases, Known(given, list(effects), draw, run.work), draws, plug_in)


def cluster_divergence(levels: Levels, draws: Array, pairs: int, rng: np.random.Generator) -> Array:
    """As `deviance.marginal_divergence`."""
    likelihood, design = TwoLevelLikelihood(levels, draws.shape[1]), TwoLevelConditional.of_data(levels, True)

    def work(paired: Array) -> Array:
        one, two = map(likelihood.map, np.split(paired, 2, axis=1))
        seed, total = rng.integers(2**62), np.zeros(len(paired))
        for true, other in ((one, two), (two, one)):
            columns = levels.design.statistics(
                *design.as_data(design.draw(true, np.random.default_rng(seed)))
            )
            for sign, implied in ((1, true), (-1, other)):
                at = likelihood.map.observed(implied)
                total += sign * likelihood.given_covariates(likelihood.nesting, columns, at).sum(axis=1)
        return total / 2

    return likelihood.map.within.over(pair_draws(draws, pairs), work, design.work)
