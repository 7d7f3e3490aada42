"""Scores and predictions given ordinal answers, whose latent responses are drawn by Gibbs sampling."""

from collections.abc import Iterator, Sequence

import numpy as np

from semsyntax.data.dataset import label_of
from semsyntax.families.normal.scores import Mixture, Scorer, columns_with_values
from semsyntax.families.ordinal.latent_responses import ResponseSampler
from semsyntax.numeric.latent import Conditional
from semsyntax.numeric.moments import MomentMap, Moments
from semsyntax.plan.coordinates import cell_value
from semsyntax.plan.parts import Block, Cell
from semsyntax.support.arrays import Array, Indices


class CategoryMixture(Mixture):
    """The probability of each of an item's categories in each case, averaged over the draws."""

    def __init__(self, draws: Array, thresholds: Sequence[Cell]) -> None:
        super().__init__(draws)
        self._thresholds = thresholds
        self._below = np.zeros(1)  # the probability of a response under each threshold

    def add(self, run: Indices, mean: Array, variance: Array) -> None:
        from scipy import special  # slow to import

        for values, centre, sd in zip(self._draws[run], mean, np.sqrt(variance), strict=True):
            cuts = np.array([cell_value(cell, values) for cell in self._thresholds])
            below = special.ndtr((cuts - centre[:, None]) / sd[:, None])
            self._below = self._below + below / len(self._draws)

    def figures(self) -> Array:
        """Return the probabilities, shape (cases, categories)."""
        return np.diff(self._below, prepend=0, append=1)


class OrdinalScorer(Scorer):
    """Conditions on a drawn response in place of each answer, one draw of the parameters at a time."""

    most_draws = 400

    def _special_columns(self) -> dict[str, list[str]]:
        return {
            name: [f"{name}={label_of(category)}" for category in categories]
            for name, categories in self._posterior.dataset.categories.items()
        }

    def _mixture(self, block: Block, variable: int, draws: Array) -> Mixture:
        if variable in block.thresholds:
            return CategoryMixture(draws, block.thresholds[variable])
        return Mixture(draws)

    def _conditionals(
        self, block: Block, cases: Array, draws: Array
    ) -> Iterator[tuple[Indices, Conditional, Moments]]:
        moments = MomentMap(block)
        known_columns = columns_with_values(cases)
        responses = ResponseSampler(block, cases, self._rng)
        for index, values in enumerate(draws):
            conditional = Conditional(block, responses.draw(values), known_columns)
            yield np.array([index]), conditional, moments(values[None])
