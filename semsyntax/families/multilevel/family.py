"""The multilevel family."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from semsyntax.data.categories import Categories
from semsyntax.data.dataset import Dataset, Grouping
from semsyntax.data.sample import Sample
from semsyntax.errors import ModelSyntaxError, SemError, listing
from semsyntax.families.multilevel.data import roles_by_group, split_levels
from semsyntax.families.multilevel.jags import MultilevelJags
from semsyntax.families.multilevel.levels import levels_of
from semsyntax.families.multilevel.likelihood import TwoLevelLikelihood, covariate_log_density, draw_levels
from semsyntax.families.multilevel.population import MultilevelPopulation
from semsyntax.families.multilevel.results import MultilevelResults
from semsyntax.families.multilevel.stan.family import MultilevelStan
from semsyntax.families.normal.family import LinearFamily
from semsyntax.families.normal.latent import residual_reliability
from semsyntax.families.protocol import Description, Source
from semsyntax.frontend.analysis.equations import Equations, build_equations
from semsyntax.frontend.table.roles import Names, Roles
from semsyntax.frontend.table.rows import ParameterTable
from semsyntax.numeric.moments import MomentMap, submatrix
from semsyntax.plan.family import IdentifiedMoments
from semsyntax.plan.parts import Block, Plan
from semsyntax.support.arrays import Array

_DATA_BY_LEVEL = {1: "the pooled scatter within clusters", 2: "statistics for each size of cluster"}


class MultilevelFamily(LinearFamily):
    """Continuous variables with random intercepts: each split variable is the sum of a part on each level."""

    name = "two_level"
    description = "two-level"
    stan = MultilevelStan()
    jags = MultilevelJags()
    results = MultilevelResults
    population = MultilevelPopulation()
    samples_prior_without_data = False

    def applies(self, table: ParameterTable) -> bool:
        return table.has_levels and not table.has_thresholds

    def check_source(self, source: Source) -> None:
        if source.has_moments or (source.has_cases and not source.cluster):
            raise SemError(
                "A two-level model needs the cases as data, and cluster=, the column of their clusters."
            )

    def read_cases(
        self,
        frame: pd.DataFrame,
        grouping: Grouping,
        table: ParameterTable,
        categories: Categories,
        cluster: Any,
    ) -> Dataset:
        return split_levels(frame, grouping, cluster, table)

    def equations(
        self, table: ParameterTable, samples: Sequence[Sample], rules_of_format_1: bool
    ) -> Equations:
        by_group = [_split_variables(within, between, table) for within, between in roles_by_group(table)]
        splits = [by_group[key.group - 1] for key in table.roles_by_block]
        return build_equations(table, samples, splits, rules_of_format_1)

    def describe(self, equations: Equations, method: str) -> Description:
        by_group: dict[int, list[str]] = {}
        for block in equations.blocks:
            structure = block.structure
            data = (
                f"The data enter as {_DATA_BY_LEVEL[structure.level]}, by pattern where values are missing."
            )
            paragraphs = by_group.setdefault(
                block.reported[0].group, [f"On both levels: {listing(structure.split, 30)}."]
            )
            text = structure.describe([*structure.matrix_shortcuts("covariance"), data])
            paragraphs.append(f"Level {structure.level}:\n{text}")
        return Description("normal", tuple("\n\n".join(paragraphs) for paragraphs in by_group.values()))

    def likelihoods(self, plan: Plan, exact: bool = True) -> list[TwoLevelLikelihood]:
        return [TwoLevelLikelihood(levels, plan.size) for levels in levels_of(plan)]

    def identified_moments(self, plan: Plan) -> Sequence[IdentifiedMoments]:
        return self.likelihoods(plan)

    def covariate_columns(self, plan: Plan) -> list[list[int]]:
        return [columns for levels in levels_of(plan) for columns in levels.exogenous]

    def covariate_log_density(self, plan: Plan, values: Array) -> Array:
        return np.sum([covariate_log_density(levels, values) for levels in levels_of(plan)], axis=0)

    def draw_latent(self, plan: Plan, values: Array, rng: np.random.Generator) -> list[tuple[Array, Array]]:
        return [of_level for levels in levels_of(plan) for of_level in draw_levels(levels, values, rng)]

    def residual_reliability(self, plan: Plan, block: Block, values: Array) -> Array:
        """Return what a complete case reveals on level 1, and a cluster of the median size on level 2."""
        levels = levels_of(plan)[block.group - 1]
        noise = np.zeros((len(block.observed), len(block.observed)))
        if block.key.level == 2:
            within_cov = submatrix(MomentMap(levels.within)(values).cov, levels.within.split)
            size = max(np.median(np.bincount(levels.cluster_of_case)), 1)
            _, split_between = levels.split
            noise[np.ix_(split_between, split_between)] = within_cov / size
        return residual_reliability(block, values, noise)


def _split_variables(within: Roles, between: Roles, table: ParameterTable) -> Names:
    """Return the observed variables that one group has on both levels."""
    mixed = [*set(within.latent) & set(between.observed), *set(within.observed) & set(between.latent)]
    if mixed:
        message = f"'{mixed[0]}' is latent on one level and observed on the other."
        raise ModelSyntaxError(message, table.mentions[mixed[0]])
    split = tuple(name for name in within.observed if name in between.observed)
    if not split:
        raise SemError("A two-level model needs an observed variable that is on both levels.")
    return split
