"""For the criteria: the normal likelihood of each case, marginal or given its latent variables."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from semsyntax.data.sample import dependent_columns
from semsyntax.families.normal.likelihood import NormalLikelihood
from semsyntax.families.normal.statistics import Replicates
from semsyntax.numeric.latent import Conditional
from semsyntax.numeric.missing import Columns
from semsyntax.numeric.moments import MomentMap, Moments, submatrix
from semsyntax.plan.parts import Block
from semsyntax.posterior.batches import batch_means, batch_starts
from semsyntax.posterior.deviance import Piece, cases_at_once, nudged, pair_draws
from semsyntax.support.arrays import Array


def marginal_pieces(block: Block, draws: Array, centres: Array) -> Iterator[Piece]:
    likelihood = NormalLikelihood(block, draws.shape[1])
    plug_in = plug_in_moments(block, draws, centres)
    mean, cov = plug_in.mean[:, block.observed], submatrix(plug_in.cov, block.observed)
    for density in likelihood.case_densities(cases_at_once(draws)):
        yield Piece(likelihood.over_draws(density, draws), density(mean, cov))


def marginal_divergence(block: Block, draws: Array, pairs: int, rng: np.random.Generator) -> Array:
    """The Kullback-Leibler divergence, averaged over both directions, between draws from different chains.

    Each direction is estimated from one replicated data set. Both use the same noise, which cancels.
    """
    replicates, likelihood = Replicates(block), NormalLikelihood(block, draws.shape[1])

    def work(paired: Array) -> Array:
        one, two = map(likelihood.observed_moments, np.split(paired, 2, axis=1))
        noise, total = replicates.noise(len(paired), rng), np.zeros(len(paired))
        for true, other in ((one, two), (two, one)):
            cases = replicates.simulate(*true, noise)
            total += replicates.log_density(cases, *true) - replicates.log_density(cases, *other)
        return total / 2

    return likelihood.moments.over(pair_draws(draws, pairs), work, replicates.columns.work)


def conditional_pieces(
    block: Block, draws: Array, centres: Array, rng: np.random.Generator
) -> Iterator[Piece]:
    """Latent variables, and any missing covariates, are drawn given the data. `draws` is of even length."""
    moments, plug_in = MomentMap(block), plug_in_moments(block, draws, centres)
    given = [block.observed[column] for column in block.exogenous] + _free_latent(block, plug_in.cov[0])
    step = cases_at_once(draws)
    for start in range(0, block.data.size, step):
        cases = block.data.cases[start : start + step]
        conditional = Conditional(block, cases)

        def draw(values: Array, conditional: Conditional = conditional) -> tuple[Moments, Array]:
            implied = moments(values)
            return implied, conditional.draw(implied, rng)[:, given]

        yield given_piece(block, cases, Known(given, [], draw, conditional.work), draws, plug_in)


@dataclass(frozen=True)
class Known:
    """What a conditional likelihood is given."""

    variables: list[int]
    offset: list[int]  # the observed columns from which a known amount is taken
    draw: Callable[[Array], tuple[Moments, Array]]  # the moments at some draws; those variables and amounts
    work: int


def given_piece(block: Block, cases: Array, known: Known, draws: Array, plug_in: Moments) -> Piece:
    given, half = known.variables, len(draws) // 2
    at = [column for column, variable in enumerate(block.observed) if variable not in given]
    outcomes, offset = (
        [block.observed[column] for column in at],
        [at.index(column) for column in known.offset],
    )
    values, columns = np.nan_to_num(cases[:, at].T), Columns(np.isnan(cases[:, at].T))
    batch_of = np.searchsorted(batch_starts(len(draws)), np.arange(len(draws)), side="right") - 1
    shares = np.equal.outer(np.arange(batch_of[-1] + 1), batch_of) / np.bincount(batch_of)[:, None]

    def regression(implied: Moments, drawn: Array) -> tuple[Array, Array]:
        """The outcomes' residuals, and their covariance matrix."""
        covariances = implied.cov[:, given][:, :, outcomes]
        slopes = np.linalg.solve(submatrix(implied.cov, given), covariances).mT
        expected = implied.mean[:, outcomes, None] + slopes @ (
            drawn[:, : len(given)] - implied.mean[:, given, None]
        )
        expected[:, offset] += drawn[:, len(given) :]
        return values - expected, submatrix(implied.cov, outcomes) - slopes @ covariances

    at_draws, divergence = np.empty((len(draws), len(cases))), np.empty(half)
    means = np.zeros((len(shares), len(given) + len(offset), len(cases)))
    for first in MomentMap(block).chunks(half, known.work):
        pair = []
        for rows in (first, first + half):
            implied, drawn = known.draw(draws[rows])
            own = np.unique(batch_of[rows])
            means[own] += np.tensordot(shares[np.ix_(own, rows)], drawn, 1)
            pair.append(regression(implied, drawn))
            at_draws[rows] = columns.log_density(*pair[-1])
        divergence[first] = _divergence(columns, *pair)
    return Piece(at_draws, columns.log_density(*regression(plug_in, nudged(means))), divergence)


def _divergence(columns: Columns, one: tuple[Array, Array], two: tuple[Array, Array]) -> Array:
    """Between two normal models of the values that are there, averaged over both directions."""
    total = np.zeros(len(one[0]))
    for (_, cov), (_, other) in ((one, two), (two, one)):
        precision = np.linalg.inv(other)
        completed = columns.complete(one[0] - two[0], precision)
        known = len(columns.ones) * precision - precision @ columns.uncertainty(completed) @ precision
        scatter = completed.residuals @ completed.residuals.mT
        total += (known * cov + precision * scatter).sum(axis=(1, 2)) - (~columns.absent).sum()
    return total / 4


def _free_latent(block: Block, cov: Array) -> list[int]:
    """Those that are not exact functions of the data and of one another, as a composite is."""
    chosen: list[int] = []
    for variable in block.latent:
        if not dependent_columns(submatrix(cov, [*block.observed, *chosen, variable])):
            chosen.append(variable)
    return chosen


def plug_in_moments(block: Block, draws: Array, centres: Array) -> Moments:
    """Return the moments at the `centres` that `plug_in_values` gives.

    The means are averaged themselves: a product of averaged slopes and a distant covariate would be far off.
    """
    moments = MomentMap(block)
    implied = moments(centres)
    means = batch_means(moments.over(draws, moments.mean))
    return Moments(implied.residual, implied.total, nudged(means), implied.cov)
