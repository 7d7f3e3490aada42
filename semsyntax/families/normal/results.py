"""The results of a normal model, and those that every linear model shares."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import ClassVar

import numpy as np
import pandas as pd

from semsyntax.data.frames import Data
from semsyntax.data.sample import check_size
from semsyntax.families.normal.deviance import conditional_pieces, marginal_divergence, marginal_pieces
from semsyntax.families.normal.effects import effects
from semsyntax.families.normal.fit_indices import fit_indices
from semsyntax.families.normal.modification_indices import Widening, modification_indices
from semsyntax.families.normal.predictive import NormalSimulator
from semsyntax.families.normal.reliability import reliability
from semsyntax.families.normal.saturated import Saturated, saturate
from semsyntax.families.normal.scores import Scorer
from semsyntax.posterior.deviance import Deviance, LogLikelihoodChunk, affordable_pairs
from semsyntax.posterior.predictive import Simulator
from semsyntax.posterior.residuals import Correlations
from semsyntax.posterior.results import Results
from semsyntax.support.arrays import Array, Indices


class LinearResults(Results):
    """The results that hold wherever a draw implies one mean vector and one covariance matrix a block."""

    def effects(self, standardized: bool, prob: float) -> pd.DataFrame:
        return effects(self.posterior, standardized, prob)

    def reliability(self, prob: float) -> pd.DataFrame:
        return reliability(self.posterior, prob)

    def _require_unrestricted_fit(self) -> None:
        """Refuse a group with too few cases to estimate unrestricted moments."""
        for block in (blocks[0] for blocks in self.plan.blocks_by_group):
            where = self.posterior.dataset.grouping.where(block.group - 1)
            check_size(block.data.size, len(block.observed), where, "Comparing with an unrestricted model")


class SingleLevelResults(LinearResults):
    """The results of linear models of independent cases, which add scores and predictions."""

    scorer: ClassVar[type[Scorer]] = Scorer

    def scores(self, data: Data | None, level: int) -> pd.DataFrame:
        return self.scorer(self.posterior, self.rng("scores")).scores(data)

    def plausible_values(self, data: Data | None, count: int, rng: np.random.Generator) -> pd.DataFrame:
        return self.scorer(self.posterior, rng).plausible_values(data, count)

    def predict(self, data: Data, outcomes: str | Sequence[str] | None) -> pd.DataFrame:
        return self.scorer(self.posterior, self.rng("predict")).predict(data, outcomes)

    def _case_positions(self) -> Indices | None:
        """Return where each case is in the input, group by group, unless only moments were given."""
        rows = self.posterior.dataset.rows
        return np.concatenate(rows) if rows else None


class NormalResults(SingleLevelResults):
    """The results of a normal model: every one that a single level has, since all have closed forms."""

    def marginal_deviance(self) -> Deviance:
        def pieces(draws: Array, centres: Array) -> Iterator[LogLikelihoodChunk]:
            for block in self.plan.blocks:
                yield from marginal_pieces(block, draws, centres)

        return Deviance(pieces, self.unit, self._case_positions(), self._divergence)

    def conditional_deviance(self) -> Deviance:
        self.posterior.dataset.require_cases("Conditional criteria")
        rng = self.rng("latent")

        def pieces(draws: Array, centres: Array) -> Iterator[LogLikelihoodChunk]:
            for block in self.plan.blocks:
                yield from conditional_pieces(block, draws, centres, rng)

        return Deviance(pieces, self.unit, self._case_positions())

    def fit_indices(self, prob: float) -> pd.DataFrame:
        return fit_indices(
            self.posterior, self.saturated, self._divergence.mean(), prob, self.rng("baseline")
        )

    def correlations(self) -> list[Correlations]:
        return [group.correlations(self.posterior.flat) for group in self.saturated]

    def modification_indices(self) -> pd.DataFrame:
        return modification_indices(self.posterior, self.linearization, Widening())

    def simulator(self) -> Simulator:
        return NormalSimulator(self.posterior)

    @cached_property
    def saturated(self) -> list[Saturated]:
        """Each group's unrestricted fit."""
        self._require_unrestricted_fit()
        return saturate(self.plan.blocks, self.posterior.flat, self.rng("replicates"))

    @cached_property
    def _divergence(self) -> Array:
        """The marginal likelihood's divergence between pairs of draws, whose mean is Plummer's penalty."""
        blocks = self.plan.blocks
        draws = self.posterior.flat
        rng = self.rng("divergence")
        per_pair = sum((1 + len(block.data.patterns)) * len(block.observed) ** 2 for block in blocks)
        pairs = affordable_pairs(per_pair, len(draws))
        return np.sum([marginal_divergence(block, draws, pairs, rng) for block in blocks], axis=0)
