"""The results of a two-level model."""

from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np
import pandas as pd

from semsyntax.data.frames import Data
from semsyntax.families.multilevel import scores
from semsyntax.families.multilevel.deviance import cluster_divergence, cluster_pieces, given_clusters
from semsyntax.families.multilevel.fit_indices import fit_indices
from semsyntax.families.multilevel.levels import Levels, levels_of
from semsyntax.families.multilevel.likelihood import TwoLevelLikelihood
from semsyntax.families.multilevel.predictive import MultilevelSimulator
from semsyntax.families.multilevel.saturated import SaturatedLevels
from semsyntax.families.normal.results import LinearResults
from semsyntax.numeric.likelihood import Likelihood
from semsyntax.plan.parts import Block
from semsyntax.posterior.deviance import Deviance, LogLikelihoodChunk, affordable_pairs
from semsyntax.posterior.estimates import summary_columns
from semsyntax.posterior.predictive import Simulator
from semsyntax.posterior.residuals import Correlations
from semsyntax.support.arrays import Array


class MultilevelResults(LinearResults):
    """The results of a two-level fit. Clusters are independent, and cases only given the cluster effects."""

    unit = "cluster"

    def marginal_deviance(self) -> Deviance:
        def pieces(draws: Array, centres: Array) -> Iterator[LogLikelihoodChunk]:
            for levels in self._levels:
                yield from cluster_pieces(TwoLevelLikelihood(levels, self.plan.size), draws, centres)

        return Deviance(pieces, self.unit, None, self._divergence)

    def conditional_deviance(self) -> Deviance:
        rng = self.rng("latent")

        def pieces(draws: Array, centres: Array) -> Iterator[LogLikelihoodChunk]:
            for levels in self._levels:
                yield from given_clusters(TwoLevelLikelihood(levels, self.plan.size), draws, centres, rng)

        by_group = zip(self.posterior.dataset.rows, self._levels, strict=True)
        positions = np.concatenate([rows[levels.case_order] for rows, levels in by_group])
        return Deviance(pieces, "case", positions)

    def fit_indices(self, prob: float) -> pd.DataFrame:
        return fit_indices(
            self.posterior, self.saturated, self._divergence.mean(), prob, self.rng("baseline")
        )

    def correlations(self) -> list[Correlations]:
        return [of_level for group in self.saturated for of_level in group.correlations()]

    def modification_indices(self) -> pd.DataFrame:
        raise self._unsupported("Modification indices", "See residuals().")

    def intraclass_correlations(self, prob: float) -> pd.DataFrame:
        sd_of = dict(zip(self.plan.blocks, self.posterior.sd, strict=True))
        shares = {}
        for levels in self._levels:
            within, between = (sd_of[block][..., block.split] ** 2 for block in levels.blocks)
            for position, name in enumerate(levels.within.structure.split):
                shares[name, levels.within.group] = (between / (within + between))[..., position].ravel()
        return summary_columns(shares, prob).rename_axis(["variable", "group"]).reset_index()

    def scores(self, data: Data | None, level: int) -> pd.DataFrame:
        return scores.scores(self.posterior, data, level, self.rng("scores"))

    def plausible_values(self, data: Data | None, count: int, rng: np.random.Generator) -> pd.DataFrame:
        return scores.plausible_values(self.posterior, data, count, rng)

    def predict(self, data: Data, outcomes: str | Sequence[str] | None) -> pd.DataFrame:
        return scores.predict(self.posterior, data, outcomes, self.rng("predict"))

    def simulator(self) -> Simulator:
        return MultilevelSimulator(self.posterior)

    def pointwise_log_likelihood(self) -> Array:
        by_group = [group.pointwise(self.posterior.values) for group in Likelihood.of(self.plan).groups]
        return np.concatenate(by_group, axis=-1)

    def unit_index(self, likelihood: str) -> pd.Index:
        if likelihood == "marginal":
            return self.posterior.dataset.cluster_index
        return super().unit_index(likelihood)

    def unit_coordinates(self) -> dict[str, list[str]]:
        labels = self.posterior.dataset.cluster_index
        return {self.unit: [": ".join(map(str, np.atleast_1d(label))) for label in labels]}

    @property
    def evidence_depends_on_units(self) -> bool:
        """Whether any outcome is on level 2 alone, and so has a density for each cluster."""
        return any(
            set(range(len(levels.between.observed))) - {*levels.split[1], *levels.exogenous[1]}
            for levels in self._levels
        )

    def data_facts(self) -> dict[str, str]:
        sizes = np.concatenate(
            [
                np.bincount(levels.cluster_of_case, minlength=levels.between.data.size)
                for levels in self._levels
            ]
        )
        clusters = f"{len(sizes):,}, of {min(sizes):,} to {max(sizes):,} cases"
        if len(set().union(*self.posterior.dataset.clusters)) < len(sizes):
            clusters += "; a label that is in several groups is a separate cluster in each"
        return {"Clusters": clusters}

    def summary_tables(self, block: Block, prob: float) -> dict[str, pd.DataFrame]:
        if block.key.level == 1:
            return {}
        table = self.intraclass_correlations(prob)
        of_group = table[table.group == block.group].set_index("variable").drop(columns="group")
        return {"Intraclass Correlations": of_group}

    @cached_property
    def saturated(self) -> list[SaturatedLevels]:
        """Each group's unrestricted fit."""
        self._require_unrestricted_fit()
        streams = self.rng("replicates").spawn(len(self._levels))
        return [
            SaturatedLevels(levels, self.posterior.flat, rng)
            for levels, rng in zip(self._levels, streams, strict=True)
        ]

    @property
    def _levels(self) -> list[Levels]:
        return levels_of(self.plan)

    @cached_property
    def _divergence(self) -> Array:
        """The marginal likelihood's divergence between pairs of draws, whose mean is Plummer's penalty."""
        draws = self.posterior.flat
        rng = self.rng("divergence")
        numbers_per_pair = sum(block.data.size * len(block.names) for block in self.plan.blocks)
        pairs = affordable_pairs(numbers_per_pair, len(draws))
        return np.sum([cluster_divergence(levels, draws, pairs, rng) for levels in self._levels], axis=0)
