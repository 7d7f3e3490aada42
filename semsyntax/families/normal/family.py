"""The normal family, and the base that the other linear families share with it."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from semsyntax.data.categories import Categories
from semsyntax.data.dataset import Dataset, Grouping, split_cases
from semsyntax.data.sample import summarize
from semsyntax.families.normal.jags.family import NormalJags
from semsyntax.families.normal.latent import draw_variables, residual_reliability
from semsyntax.families.normal.likelihood import NormalLikelihood, covariate_log_density
from semsyntax.families.normal.population import LinearPopulation
from semsyntax.families.normal.results import NormalResults
from semsyntax.families.normal.stan.family import NormalStan
from semsyntax.families.protocol import Description, Family
from semsyntax.frontend.analysis.equations import Equations
from semsyntax.frontend.analysis.structure import Structure
from semsyntax.frontend.table.rows import ParameterTable
from semsyntax.numeric.moments import implied_sd
from semsyntax.plan.family import IdentifiedMoments
from semsyntax.plan.parts import Block, Plan
from semsyntax.support.arrays import Array


class LinearFamily(Family):
    """A family in which a draw implies one mean vector and one covariance matrix for each block."""

    def implied_sd(self, block: Block, values: Array, given_covariates: bool = False) -> Array:
        return implied_sd(block, values, given_covariates)

    def residual_reliability(self, plan: Plan, block: Block, values: Array) -> Array:
        return residual_reliability(block, values)

    def covariate_columns(self, plan: Plan) -> list[list[int]]:
        return [block.exogenous for block in plan.blocks]

    def covariate_log_density(self, plan: Plan, values: Array) -> Array:
        return np.sum([covariate_log_density(block, values) for block in plan.blocks], axis=0)


class NormalFamily(LinearFamily):
    """The family of models with continuous variables on a single level."""

    name = "continuous"
    description = "single-level continuous"
    stan = NormalStan()
    jags = NormalJags()
    results = NormalResults
    population = LinearPopulation()

    def applies(self, table: ParameterTable) -> bool:
        return not table.has_thresholds and not table.has_levels

    def read_cases(
        self,
        frame: pd.DataFrame,
        grouping: Grouping,
        table: ParameterTable,
        categories: Categories,
        cluster: Any,
    ) -> Dataset:
        observed = [roles.observed for roles in table.roles]
        return split_cases(frame, grouping, observed, table.mentions, categories, summarize)

    def describe(self, equations: Equations, method: str) -> Description:
        structures = [block.structure for block in equations.blocks]
        return Description(
            "normal", tuple(structure.describe(_shortcuts(structure)) for structure in structures)
        )

    def likelihoods(self, plan: Plan, exact: bool = True) -> list[NormalLikelihood]:
        return [NormalLikelihood(block, plan.size) for block in plan.blocks]

    def identified_moments(self, plan: Plan) -> Sequence[IdentifiedMoments]:
        return self.likelihoods(plan)

    def draw_latent(self, plan: Plan, values: Array, rng: np.random.Generator) -> list[tuple[Array, Array]]:
        return [draw_variables(block, block.data.cases, values, rng) for block in plan.blocks]


def _shortcuts(structure: Structure) -> list[str]:
    """Say in words what the fastest algebraic form of a block's likelihood saves."""
    form = structure.forms[0]
    shortcuts = structure.matrix_shortcuts(form)
    if structure.incomplete:
        shortcuts.append(
            "Each pattern of missing values factors only its missing part of the full precision."
        )
    if form == "precision":
        shortcuts.append("The precision of η is (I − B)ᵀ Ψ⁻¹ (I − B), so I − B is never inverted.")
    if form == "covariance":
        shortcuts.append("The likelihood factors the implied covariance matrix once.")
    elif not structure.latent:
        shortcuts.append("There are no latent variables to integrate out, so nothing else is factored.")
    else:
        factors = len(structure.latent) - len(structure.zero_variances)
        outcomes = len(structure.observed) - len(structure.covariates)
        shortcuts.append(
            f"Woodbury identity: a {factors} × {factors} matrix is factored, not the {outcomes} × {outcomes}."
        )
    return shortcuts
