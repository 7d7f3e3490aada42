"""What a model family defines. docs/architecture.md says how to add one."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np
import pandas as pd

from semsyntax.backends.jags.family import JagsFamily
from semsyntax.backends.stan.family import StanFamily
from semsyntax.data.categories import Categories
from semsyntax.data.dataset import Dataset, Grouping
from semsyntax.data.sample import Sample
from semsyntax.errors import SemError
from semsyntax.frontend.analysis.equations import Equations, build_equations
from semsyntax.frontend.table.rows import ParameterTable
from semsyntax.inference.sampler import Sampler
from semsyntax.plan.family import PlanFamily
from semsyntax.plan.parts import Block, Plan
from semsyntax.posterior.results import Results
from semsyntax.support.arrays import Array


@dataclass(frozen=True)
class Source:
    """Which kinds of data the user gave."""

    has_cases: bool  # raw data
    has_moments: bool  # sample moments in place of raw data
    cluster: Any  # the value of the option cluster=


class Description(NamedTuple):
    """How a family computes a model's likelihood, for `Model.structure`."""

    likelihood: str  # the method's name
    by_group: tuple[str, ...]  # what the analyzer found and the shortcuts that follow, in words


class Population(ABC):
    """Draws new data from a plan that has none, for `simulate`."""

    def cluster_column(self, cluster: str | None, clusters: int | None) -> str | None:
        """Return the name of the column of clusters, given the user's options, or None if there is none."""
        if cluster or clusters:
            raise SemError("cluster= and clusters= need a model with 'level: 1' and 'level: 2' blocks.")
        return None

    @abstractmethod
    def draw_group(
        self,
        blocks: Sequence[Block],
        truth: Array,
        frame: pd.DataFrame,
        cluster: str | None,
        table: ParameterTable,
        rng: np.random.Generator,
    ) -> dict[str, Array]:
        """Return a value of each of one group's variables for each row of `frame`, which has its design."""

    def typed_columns(self, plan: Plan, columns: Mapping[str, Array]) -> dict[str, Any]:
        """Return the columns of all groups with the types that `Model` would read them by."""
        return dict(columns)


class Family(PlanFamily):
    """One kind of likelihood: when it applies, its data, its programs, how it is sampled, and its results."""

    name: ClassVar[str]  # the name that `semsyntax setup` takes
    stan: ClassVar[StanFamily]
    jags: ClassVar[JagsFamily]
    sampler: ClassVar[type[Sampler]] = Sampler
    results: ClassVar[type[Results]]
    population: ClassVar[Population]
    samples_prior_without_data: ClassVar[bool] = True

    @abstractmethod
    def applies(self, table: ParameterTable) -> bool:
        """Say whether this is the family of a parameter table. Exactly one family is."""

    def check_source(self, source: Source) -> None:
        """Refuse the kinds of data that the family cannot fit."""
        if source.cluster not in (None, False):
            raise SemError("cluster= needs a model with 'level: 1' and 'level: 2' blocks.")

    @abstractmethod
    def read_cases(
        self,
        frame: pd.DataFrame,
        grouping: Grouping,
        table: ParameterTable,
        categories: Categories,
        cluster: Any,
    ) -> Dataset:
        """Split the user's cases into a sample for each block."""

    def equations(
        self, table: ParameterTable, samples: Sequence[Sample], rules_of_format_1: bool
    ) -> Equations:
        """Return the equations of a table, or refuse what the family cannot fit in it."""
        return build_equations(table, samples, [()] * len(table.roles), rules_of_format_1)

    @abstractmethod
    def describe(self, equations: Equations, method: str) -> Description:
        """Say how the likelihood is computed, under the method that was asked for, if any."""

    def with_method(self, plan: Plan, method: str) -> Plan:
        """Return the plan with the method that the user asked for, or with none if it is empty."""
        if method:
            raise SemError("method applies to models with ordinal variables only.")
        return plan
