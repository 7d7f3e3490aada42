"""The normal log-likelihood of each case for the information criteria, marginal or given latent variables.

`draws` has the values of one draw in each row, and `centres` the plug-in points from `plug_in_values`.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from semsyntax.data.sample import dependent_columns
from semsyntax.families.normal.likelihood import NormalLikelihood
from semsyntax.families.normal.statistics import Replicates
from semsyntax.numeric.latent import Conditional
from semsyntax.numeric.missing import Missingness
from semsyntax.numeric.moments import MomentMap, Moments, submatrix
from semsyntax.plan.parts import Block
from semsyntax.posterior.batches import batch_means, batch_starts
from semsyntax.posterior.deviance import LogLikelihoodChunk, cases_at_once, nudged, pair_draws
from semsyntax.support.arrays import Array, Indices


def marginal_pieces(block: Block, draws: Array, centres: Array) -> Iterator[LogLikelihoodChunk]:
    """Yield the log-likelihoods of runs of a block's cases, with the latent variables integrated out."""
    likelihood = NormalLikelihood(block, draws.shape[1])
    plug_in = plug_in_moments(block, draws, centres)
    mean = plug_in.mean[:, block.observed]
    cov = submatrix(plug_in.cov, block.observed)
    for density in likelihood.case_densities(cases_at_once(draws)):
        yield LogLikelihoodChunk(likelihood.over_draws(density, draws), density(mean, cov))


def marginal_divergence(block: Block, draws: Array, pairs: int, rng: np.random.Generator) -> Array:
    """Estimate the Kullback-Leibler divergence between draws from different chains, shape (pairs,).

    It is averaged over both directions, each of which is estimated from one replicated data set. Both use the
    same noise, which cancels.
    """
    replicates = Replicates(block)
    likelihood = NormalLikelihood(block, draws.shape[1])

    def divergence(paired: Array) -> Array:
        first, second = map(likelihood.observed_moments, np.split(paired, 2, axis=1))
        noise = replicates.noise(len(paired), rng)
        total = np.zeros(len(paired))
        for true, other in ((first, second), (second, first)):
            cases = replicates.simulate(*true, noise)
            total += replicates.log_density(cases, *true) - replicates.log_density(cases, *other)
        return total / 2

    return likelihood.moments.map_draws(
        pair_draws(draws, pairs), divergence, replicates.missingness.numbers_per_draw
    )


def conditional_pieces(
    block: Block, draws: Array, centres: Array, rng: np.random.Generator
) -> Iterator[LogLikelihoodChunk]:
    """Yield the log-likelihoods of runs of a block's cases, given their latent variables and covariates.

    The latent variables, and any missing covariates, are drawn given the data. `draws` is of even length.
    """
    moments = MomentMap(block)
    plug_in = plug_in_moments(block, draws, centres)
    covariates = [block.observed[column] for column in block.exogenous]
    predictors = covariates + _free_latent(block, plug_in.cov[0])

    def draw_predictors(conditional: Conditional, values: Array) -> tuple[Moments, Array]:
        implied = moments(values)
        return implied, conditional.draw(implied, rng)[:, predictors]

    step = cases_at_once(draws)
    for start in range(0, block.data.size, step):
        cases = block.data.cases[start : start + step]
        conditional = Conditional(block, cases)
        known = Conditioning(
            predictors, [], partial(draw_predictors, conditional), conditional.numbers_per_draw
        )
        yield conditional_piece(block, cases, known, draws, plug_in)


@dataclass(frozen=True)
class Conditioning:
    """What a conditional likelihood is conditional on, and how to draw it."""

    variables: list[int]  # those that the outcomes are regressed on
    offset: list[int]  # the observed columns from which a known amount is taken
    # From draws of the values to their implied moments, and to those variables followed by those amounts,
    # shape (draws, variables + offsets, cases).
    draw: Callable[[Array], tuple[Moments, Array]]
    numbers_per_draw: int  # about how many numbers one draw takes


class _Regression(NamedTuple):
    """The outcomes of some cases, regressed on what is known of them."""

    residuals: Array  # shape (draws, outcomes, cases)
    cov: Array  # of the residuals, shape (draws, outcomes, outcomes)


class _Outcomes:
    """The observed variables that a conditional likelihood is of, in some cases."""

    def __init__(self, block: Block, cases: Array, known: Conditioning) -> None:
        columns = [
            column for column, variable in enumerate(block.observed) if variable not in known.variables
        ]
        self._predictors = known.variables
        self._variables = [block.observed[column] for column in columns]
        self._offset_rows = [columns.index(column) for column in known.offset]
        self._values = np.nan_to_num(cases[:, columns].T)
        self.missingness = Missingness(np.isnan(cases[:, columns].T))

    def regression(self, implied: Moments, drawn: Array) -> _Regression:
        """Regress the outcomes on what `Conditioning.draw` gives."""
        predictors, outcomes = self._predictors, self._variables
        covariances = implied.cov[:, predictors][:, :, outcomes]
        slopes = np.linalg.solve(submatrix(implied.cov, predictors), covariances).mT
        deviations = drawn[:, : len(predictors)] - implied.mean[:, predictors, None]
        expected = implied.mean[:, outcomes, None] + slopes @ deviations
        expected[:, self._offset_rows] += drawn[:, len(predictors) :]
        return _Regression(self._values - expected, submatrix(implied.cov, outcomes) - slopes @ covariances)


def conditional_piece(
    block: Block, cases: Array, known: Conditioning, draws: Array, plug_in: Moments
) -> LogLikelihoodChunk:
    """Return the log-likelihoods of some cases given what is `known`, at the draws and the plug-in points.

    Each draw of the first half is paired with one of the second for the divergence.
    """
    outcomes = _Outcomes(block, cases, known)
    missingness = outcomes.missingness
    half = len(draws) // 2
    batch_of_draw, batch_weights = _batch_weights(len(draws))

    at_draws = np.empty((len(draws), len(cases)))
    divergence = np.empty(half)
    # What is drawn takes too much memory to keep, so its mean in each batch is summed on the way.
    drawn_means = np.zeros((len(batch_weights), len(known.variables) + len(known.offset), len(cases)))
    for first in MomentMap(block).chunks(half, known.numbers_per_draw):
        pair = []
        for rows in (first, first + half):
            implied, drawn = known.draw(draws[rows])
            batches = np.unique(batch_of_draw[rows])
            drawn_means[batches] += np.tensordot(batch_weights[np.ix_(batches, rows)], drawn, 1)
            regression = outcomes.regression(implied, drawn)
            at_draws[rows] = missingness.log_density(*regression)
            pair.append(regression)
        divergence[first] = _divergence(missingness, *pair)
    at_means = missingness.log_density(*outcomes.regression(plug_in, nudged(drawn_means)))
    return LogLikelihoodChunk(at_draws, at_means, divergence)


def _batch_weights(draws: int) -> tuple[Indices, Array]:
    """Return each draw's batch, and the weights that give each batch's mean, shape (batches, draws)."""
    batch_of_draw = np.searchsorted(batch_starts(draws), np.arange(draws), side="right") - 1
    is_member = np.equal.outer(np.arange(batch_of_draw[-1] + 1), batch_of_draw)
    return batch_of_draw, is_member / np.bincount(batch_of_draw)[:, None]


def _divergence(missingness: Missingness, first: _Regression, second: _Regression) -> Array:
    """Return the Kullback-Leibler divergence between two regressions, averaged over both directions.

    It is that of the values that are not missing, summed over the cases, shape (draws,).
    """
    total = np.zeros(len(first.residuals))
    for true, other in ((first, second), (second, first)):
        precision = np.linalg.inv(other.cov)
        completed = missingness.complete(first.residuals - second.residuals, precision)
        lost = precision @ missingness.uncertainty(completed) @ precision
        observed_precision = len(missingness.ones) * precision - lost
        scatter = completed.residuals @ completed.residuals.mT
        traces = (observed_precision * true.cov + precision * scatter).sum(axis=(1, 2))
        total += traces - (~missingness.absent).sum()
    return total / 4


def _free_latent(block: Block, cov: Array) -> list[int]:
    """List the latent variables but for those, such as composites, that the data and the rest determine."""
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
    means = batch_means(moments.map_draws(draws, moments.mean))
    return Moments(implied.residual, implied.total, nudged(means), implied.cov)
