"""What can be computed from a fit's draws. Each family says which results it defines, and how."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import ClassVar

import numpy as np
import pandas as pd

from semsyntax.data.frames import Data
from semsyntax.errors import SemError
from semsyntax.numeric.likelihood import Likelihood
from semsyntax.plan.parts import Block
from semsyntax.posterior.batches import Estimate
from semsyntax.posterior.criteria import Criteria, check_likelihood, compute_criteria
from semsyntax.posterior.deviance import Deviance
from semsyntax.posterior.estimates import Posterior
from semsyntax.posterior.evidence import log_marginal_likelihood
from semsyntax.posterior.linearization import Linearization
from semsyntax.posterior.predictive import Simulator
from semsyntax.posterior.residuals import Correlations
from semsyntax.posterior.sensitivity import CONFLICT, conflict_p_values
from semsyntax.support.arrays import Array


class Results:
    """The results of one fit. Whatever a family's subclass does not define is refused by name.

    What is the same for every family is computed here, once: the criteria from the family's deviance, and
    the marginal likelihood and the priors' influence from its likelihood.
    """

    unit: ClassVar[str] = "case"  # what has a term of its own in the marginal likelihood

    def __init__(self, posterior: Posterior, seed: int) -> None:
        self.posterior = posterior
        self.plan = posterior.plan
        self._seed = seed
        self._criteria: dict[str, Criteria] = {}
        self._unsupported = posterior.plan.family.unsupported

    # The same for every family.

    def rng(self, purpose: str, seed: int | None = None) -> np.random.Generator:
        """Return a stream for one purpose, so that no result depends on what was asked for before."""
        return np.random.default_rng([self._seed if seed is None else seed, *purpose.encode()])

    def require_exact(self, results: str) -> None:
        """Refuse some results, named in the plural, if the posterior is only an approximation."""
        if method := self.plan.family.approximation(self.plan):
            raise SemError(f"{results} need the exact posterior, and method={method!r} only approximates it.")

    def criteria(self, likelihood: str) -> Criteria:
        """Return the information criteria under the "marginal" or the "conditional" likelihood."""
        check_likelihood(likelihood)
        if likelihood not in self._criteria:
            self.require_exact("Information criteria")
            deviance = self.marginal_deviance() if likelihood == "marginal" else self.conditional_deviance()
            self._criteria[likelihood] = compute_criteria(self.posterior, likelihood, deviance)
        return self._criteria[likelihood]

    @cached_property
    def linearization(self) -> Linearization:
        """The posterior near its mean, as a quadratic."""
        return Linearization(self.posterior)

    @cached_property
    def evidence(self) -> Estimate:
        """The log marginal likelihood."""
        self.require_exact("Marginal likelihoods")
        return log_marginal_likelihood(self.posterior, self.rng("bridge"))

    @cached_property
    def conflicts(self) -> list[str]:
        """The priors that the data contradict, in words. The defaults follow the data, so are left out."""
        plan = self.posterior.plan
        chosen = [
            k
            for k, parameter in enumerate(plan.parameters)
            if parameter.source != "default" and parameter.prior.distribution != "lkj"
        ]
        if not chosen or plan.prior_only:
            return []
        try:
            p_values = conflict_p_values(self.posterior, self.linearization, chosen)
        except np.linalg.LinAlgError:  # the mean of draws that did not converge need not be a possible model
            return []
        conflicting = (plan.parameters[k] for k, p in zip(chosen, p_values, strict=True) if p < CONFLICT)
        return [f"{parameter.prior_text} on {parameter.cell.row.term}" for parameter in conflicting]

    # Refused unless the family defines them. `Fit` documents each for users.

    def marginal_deviance(self) -> Deviance:
        """Return the likelihood with the latent variables integrated out, for the criteria."""
        raise self._unsupported("Information criteria")

    def conditional_deviance(self) -> Deviance:
        """Return the likelihood given the latent variables, for the criteria."""
        raise self._unsupported("Conditional criteria")

    def fit_indices(self, prob: float) -> pd.DataFrame:
        """Return a row for each predictive check and each index of fit."""
        raise self._unsupported("Fit indices")

    def correlations(self) -> list[Correlations]:
        """Return each block's observed, implied and replicated correlations."""
        raise self._unsupported("Residual correlations")

    def modification_indices(self) -> pd.DataFrame:
        """Return a score test for each fixed, tied or absent term."""
        raise self._unsupported("Modification indices")

    def table_checks(self) -> pd.DataFrame:
        """Return a predictive check of each one-way and two-way table."""
        raise SemError("Checks of tables are for ordinal models.")

    def intraclass_correlations(self, prob: float) -> pd.DataFrame:
        """Return the share of each variable's variance that lies between clusters."""
        raise SemError("Intraclass correlations are for two-level models.")

    def effects(self, standardized: bool, prob: float) -> pd.DataFrame:
        """Return the direct, indirect and total effects."""
        raise self._unsupported("Effects")

    def reliability(self, prob: float) -> pd.DataFrame:
        """Return omega for each factor."""
        raise self._unsupported("Reliabilities")

    def scores(self, data: Data | None, level: int) -> pd.DataFrame:
        """Return each latent variable's posterior mean and SD, with a row for each unit of this level."""
        raise self._unsupported("Scores")

    def plausible_values(self, data: Data | None, count: int, rng: np.random.Generator) -> pd.DataFrame:
        """Return draws of the latent variables."""
        raise self._unsupported("Plausible values")

    def predict(self, data: Data, outcomes: str | Sequence[str] | None) -> pd.DataFrame:
        """Return each outcome's predictive distribution, given the rest of its row."""
        raise self._unsupported("Predictions")

    def simulator(self) -> Simulator:
        """Return what simulates data sets with the design of the fitted one."""
        raise self._unsupported("Simulated data sets")

    # With defaults that suit independent cases.

    def pointwise_log_likelihood(self) -> Array:
        """Return each unit's marginal log-likelihood, shape (chains, draws, units)."""
        by_group = [group.pointwise(self.posterior.values) for group in Likelihood.of(self.plan).groups]
        return self.posterior.dataset.in_input_order(by_group, axis=-1)

    def unit_index(self, likelihood: str) -> pd.Index:
        """Return the labels of the units to which `Criteria.pointwise` refers by position."""
        return self.posterior.dataset.require_cases("Criteria for single cases")

    def unit_coordinates(self) -> dict[str, list[str]]:
        """Return ArviZ's coordinates of `unit`, unless that is the case."""
        return {}

    def conditioned_on(self, block: Block) -> list[int]:
        """List the observed columns that a unit's likelihood is conditional on, in the criteria."""
        return block.exogenous

    @property
    def evidence_depends_on_units(self) -> bool:
        """Whether some variable has one density for each `unit`, so that Bayes factors need equal units."""
        return False

    def delta_units(self) -> Mapping[str, Array]:
        """Return draws of the units in which variables are measured on lavaan's delta scale."""
        return {}

    def likelihood_facts(self) -> dict[str, str]:
        """Return the summary's lines on how the likelihood was computed."""
        return {}

    def data_facts(self) -> dict[str, str]:
        """Return the summary's lines on the data, besides the numbers of cases."""
        return {}

    def summary_tables(self, block: Block, prob: float) -> dict[str, pd.DataFrame]:
        """Return further tables for a block's summary, by title. Each has a mean, SD and interval by name."""
        return {}
