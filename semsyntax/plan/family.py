"""What a plan, and the numerical work on it, asks of a model family.

This is the lower half of the protocol. families/protocol.py adds the data, the programs and the results.
"""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar, Protocol

import numpy as np

from semsyntax.errors import SemError
from semsyntax.frontend.analysis.equations import Equations
from semsyntax.frontend.priors.prior import Prior
from semsyntax.frontend.table.rows import Row
from semsyntax.support.arrays import Array, Indices

if TYPE_CHECKING:  # a plan holds its family, so these modules import this one
    from semsyntax.plan.parts import Block, Parameter, Plan, Reparameterization
    from semsyntax.plan.scaling.scales import Scale, Variable


class GroupLikelihood(Protocol):
    """The likelihood of one group's data. `values` has shape (..., plan.size), on lavaan's scale."""

    slots: Indices  # the positions among the values that `information` is about

    def log_density(self, values: Array) -> Array:
        """Return the log-likelihood given the fixed covariates, shape (...); NaN where it is undefined."""

    def pointwise(self, values: Array) -> Array:
        """Return each independent unit's log-likelihood given its covariates, shape (..., units)."""

    def score(self, values: Array) -> Array:
        """Return the gradient of `log_density`, in the shape of `values`."""

    def information(self, values: Array, exact: bool = False) -> Array:
        """Return the Fisher information at one point, shape (slots, slots); roughly, unless `exact`."""


class IdentifiedMoments(Protocol):
    """What one group's data can reveal at one point of values, for the check of identification."""

    slots: Indices

    def covariances(self, values: Array) -> list[Array]:
        """Return the implied covariance matrix of the observed variables in each of the group's blocks."""

    def information(self, values: Array) -> Array:
        """Return a matrix of shape (slots, slots) that has the rank of the Fisher information."""


@dataclass(frozen=True)
class Strategy:
    """How the search for the mode and the samplers should treat a family's posterior."""

    has_cheap_likelihood: bool = True  # False where it takes a pass over all the cases
    stretches_loadings: bool = True  # see plan/stretching.py
    softplus_sds: bool = True  # False where SDs have heavy tails, which only a logarithm tames


class PlanFamily(ABC):
    """A family's part in a plan: its priors, its coordinates and its likelihood in NumPy."""

    description: ClassVar[str]  # as in "not supported for ... models"
    strategy: ClassVar[Strategy] = Strategy()

    def unsupported(self, results: str, advice: str = "") -> SemError:
        """Return the error that refuses some results, named in the plural, for this family."""
        return SemError(f"{results} are not supported for {self.description} models. {advice}".strip())

    def extra_scales(self, equations: Equations, by_default: Collection[str]) -> list[Scale]:
        """Find the scales that the family has besides those of factors; see plan/scaling/scales.py."""
        return []

    def default_priors(
        self,
        leads: Sequence[Row],
        chosen: Sequence[tuple[Prior, str]],
        rows: Sequence[Row],
        standardized: Collection[str],
        in_residual_units: Collection[Variable],
    ) -> list[tuple[Prior, str]]:
        """Return each parameter's prior and its source, with the family's defaults for the general ones.

        `leads` and `chosen` have an entry for each parameter, and `rows` are the whole table's. The priors of
        the keys in `standardized` are on values with their factors standardized, and with the variables
        `in_residual_units` divided by their residual SDs.
        """
        return list(chosen)

    def reparameterizations(
        self, blocks: Sequence[Block], parameters: Sequence[Parameter], constrained: Collection[int]
    ) -> Iterable[Reparameterization]:
        """List the parameters that the family samples in coordinates of its own."""
        return ()

    @abstractmethod
    def likelihoods(self, plan: Plan, exact: bool = True) -> Sequence[GroupLikelihood]:
        """Return each group's likelihood. Unless `exact`, a cheap stand-in may serve to find the mode."""

    def likelihood_error(self, plan: Plan, values: Array) -> float:
        """Return the size of the log-likelihood's numerical error, from a few draws' values."""
        return 0.0

    def approximation(self, plan: Plan) -> str:
        """Name the plan's method if it only approximates the posterior, and otherwise return nothing."""
        return ""

    @abstractmethod
    def identified_moments(self, plan: Plan) -> Sequence[IdentifiedMoments]:
        """Return what each group's data can reveal."""

    @abstractmethod
    def covariate_columns(self, plan: Plan) -> list[list[int]]:
        """List, by block, the observed columns that a marginal likelihood is conditional on."""

    @abstractmethod
    def covariate_log_density(self, plan: Plan, values: Array) -> Array:
        """Return the log density of the covariates that had to be modelled, for each row of `values`."""

    @abstractmethod
    def draw_latent(self, plan: Plan, values: Array, rng: np.random.Generator) -> list[tuple[Array, Array]]:
        """Draw every variable and its residual given the data: by block, two of shape (units, variables)."""

    @abstractmethod
    def residual_reliability(self, plan: Plan, block: Block, values: Array) -> Array:
        """Return the share of each variable's residual variance that a typical unit's data reveal."""

    def implied_sd(self, block: Block, values: Array, given_covariates: bool = False) -> Array:
        """Return each variable's SD, shape (..., variables). The total one standardizes the estimates."""
        raise self.unsupported("Standardized values")
