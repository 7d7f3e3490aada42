"""The ordinal family."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from semsyntax.data.categories import Categories
from semsyntax.data.dataset import Dataset, Grouping, split_cases
from semsyntax.data.sample import Sample
from semsyntax.errors import SemError, listing
from semsyntax.families.normal.family import LinearFamily
from semsyntax.families.normal.latent import draw_variables
from semsyntax.families.ordinal.accuracy import likelihood_error
from semsyntax.families.ordinal.coordinates import loading_reparameterizations
from semsyntax.families.ordinal.data import summarize_ordinal
from semsyntax.families.ordinal.identification import ScaleFreeMoments
from semsyntax.families.ordinal.jags import OrdinalJags
from semsyntax.families.ordinal.latent_responses import ResponseSampler
from semsyntax.families.ordinal.likelihood import block_likelihoods
from semsyntax.families.ordinal.methods import METHODS, find_integration, integration_of
from semsyntax.families.ordinal.population import OrdinalPopulation
from semsyntax.families.ordinal.priors import response_scales, with_ordinal_defaults
from semsyntax.families.ordinal.results import OrdinalResults
from semsyntax.families.ordinal.sampler import OrdinalSampler
from semsyntax.families.ordinal.stan.family import OrdinalStan
from semsyntax.families.protocol import Description, Source
from semsyntax.frontend.analysis.equations import Equations
from semsyntax.frontend.priors.prior import Prior
from semsyntax.frontend.table.rows import ParameterTable, Row
from semsyntax.plan.family import GroupLikelihood, IdentifiedMoments, Strategy
from semsyntax.plan.parts import Block, Parameter, Plan, Reparameterization
from semsyntax.plan.scaling.scales import Scale, Variable
from semsyntax.support.arrays import Array


class OrdinalFamily(LinearFamily):
    """Ordinal variables by the probit link, beside any continuous ones, on a single level."""

    name = "ordinal"
    description = "ordinal"
    strategy = Strategy(has_cheap_likelihood=False, stretches_loadings=False, softplus_sds=False)
    stan = OrdinalStan()
    jags = OrdinalJags()
    sampler = OrdinalSampler
    results = OrdinalResults
    population = OrdinalPopulation()

    def applies(self, table: ParameterTable) -> bool:
        return table.has_thresholds and not table.has_levels

    def check_source(self, source: Source) -> None:
        super().check_source(source)
        if source.has_moments:
            raise SemError("Ordinal variables need the cases; sample_cov is not supported for them.")

    def read_cases(
        self,
        frame: pd.DataFrame,
        grouping: Grouping,
        table: ParameterTable,
        categories: Categories,
        cluster: Any,
    ) -> Dataset:
        observed = [roles.observed for roles in table.roles]
        return split_cases(
            frame, grouping, observed, table.mentions, categories, partial(summarize_ordinal, categories)
        )

    def equations(
        self, table: ParameterTable, samples: Sequence[Sample], rules_of_format_1: bool
    ) -> Equations:
        thresholds = [row for row in table.rows if row.op == "|"]
        if len({row.block for row in thresholds}) < len(table.roles):
            raise SemError("Ordinal variables in only some of the groups are not supported.")
        for row in thresholds:
            roles = table.roles[row.block - 1]
            if row.lhs in roles.covariates + roles.components:
                raise row.error(
                    f"Thresholds for a covariate or a component, such as '{row.lhs}', are not supported."
                )
        return super().equations(table, samples, rules_of_format_1)

    def describe(self, equations: Equations, method: str) -> Description:
        methods, texts = [], []
        are_tables = all(
            len(block.structure.observed) == len({row.lhs for row in block.working if row.op == "|"}) <= 2
            for block in equations.blocks
        )
        for block in equations.blocks:
            integration = find_integration(block.working, block.roles, block.structure.incomplete)
            methods.append(method or ("table" if are_tables else "propagation"))
            texts.append("\n".join([block.structure.describe(), *integration.describe(methods[-1])]))
        return Description(methods[0], tuple(texts))

    def with_method(self, plan: Plan, method: str) -> Plan:
        if method and method not in list(METHODS):
            raise SemError(
                f"method must be {listing([repr(name) for name in METHODS], last='or')}, not {method!r}."
            )
        for block in plan.blocks:
            if method and (obstacle := integration_of(block).obstacles.get(method)):
                raise SemError(f"method={method!r} does not apply: {obstacle}.")
        return replace(plan, method=method)

    def extra_scales(self, equations: Equations, by_default: Collection[str]) -> list[Scale]:
        return response_scales(equations, by_default)

    def default_priors(
        self,
        leads: Sequence[Row],
        chosen: Sequence[tuple[Prior, str]],
        rows: Sequence[Row],
        standardized: Collection[str],
        in_residual_units: Collection[Variable],
    ) -> list[tuple[Prior, str]]:
        return with_ordinal_defaults(leads, chosen, rows, standardized, in_residual_units)

    def reparameterizations(
        self, blocks: Sequence[Block], parameters: Sequence[Parameter], constrained: Collection[int]
    ) -> Iterable[Reparameterization]:
        return loading_reparameterizations(blocks, parameters, constrained)

    def likelihoods(self, plan: Plan, exact: bool = True) -> Sequence[GroupLikelihood]:
        return block_likelihoods(plan, exact)

    def likelihood_error(self, plan: Plan, values: Array) -> float:
        return likelihood_error(plan, values)

    def approximation(self, plan: Plan) -> str:
        return plan.method if plan.method == "pairwise" else ""

    def identified_moments(self, plan: Plan) -> Sequence[IdentifiedMoments]:
        return [ScaleFreeMoments(block) for block in plan.blocks]

    def draw_latent(self, plan: Plan, values: Array, rng: np.random.Generator) -> list[tuple[Array, Array]]:
        by_block = []
        for block in plan.blocks:
            responses = ResponseSampler(block, block.data.cases, rng).draw(values)
            by_block.append(draw_variables(block, responses, values, rng))
        return by_block
