"""What several results have in common, computed once."""

from functools import cached_property

import numpy as np

from semsyntax.arrays import Array
from semsyntax.data.sample import check_size
from semsyntax.errors import SemError
from semsyntax.posterior.batches import Estimate
from semsyntax.posterior.cluster_deviance import cluster_divergence
from semsyntax.posterior.criteria import Criteria, check_likelihood, compute_criteria
from semsyntax.posterior.deviance import affordable_pairs, marginal_divergence
from semsyntax.posterior.estimates import Posterior
from semsyntax.posterior.evidence import log_marginal_likelihood
from semsyntax.posterior.linearization import Linearization
from semsyntax.posterior.ordinal_checks import Checks, run_checks
from semsyntax.posterior.saturated import Saturated, saturate
from semsyntax.posterior.saturated_levels import SaturatedLevels
from semsyntax.posterior.sensitivity import CONFLICT, conflict_p_values


class Assessment:
    def __init__(self, posterior: Posterior, seed: int) -> None:
        self.posterior, self._seed = posterior, seed
        self._criteria: dict[str, Criteria] = {}

    def rng(self, purpose: str, seed: int | None = None) -> np.random.Generator:
        """A stream for each purpose, so that no result depends on what was asked for before."""
        return np.random.default_rng([self._seed if seed is None else seed, *purpose.encode()])

    def criteria(self, likelihood: str) -> Criteria:
        check_likelihood(likelihood)
        if likelihood not in self._criteria:
            self.require_exact("Information criteria")
            if likelihood == "conditional":
                self.require_continuous("Conditional criteria")
                self.posterior.dataset.require_cases("Conditional criteria")
            divergence = (
                self.divergence if likelihood == "marginal" and not self.posterior.plan.is_ordinal else None
            )
            self._criteria[likelihood] = compute_criteria(
                self.posterior, likelihood, divergence, self.rng("latent")
            )
        return self._criteria[likelihood]

    def require_exact(self, purpose: str) -> None:
        if self.posterior.plan.method == "pairwise":
            raise SemError(f"{purpose} need the exact posterior, and method='pairwise' only approximates it.")

    def require_continuous(self, purpose: str) -> None:
        if self.posterior.plan.is_ordinal:
            raise SemError(f"{purpose} are not supported for ordinal models.")

    def _require_saturated(self) -> None:
        for block in self.posterior.plan.blocks:
            if block.structure.level == 1:
                where = self.posterior.dataset.grouping.where(block.group - 1)
                check_size(
                    block.data.size, len(block.observed), where, "Comparing with an unrestricted model"
                )

    @cached_property
    def checks(self) -> list[Checks]:
        if not self.posterior.plan.is_ordinal:
            raise SemError("Checks of tables are for ordinal models.")
        return run_checks(self.posterior.plan.blocks, self.posterior.flat, self.rng("tables"))

    @cached_property
    def divergence(self) -> Array:
        """Between pairs of draws, under the marginal likelihood. Its mean is Plummer's penalty."""
        blocks, draws, rng = self.posterior.plan.blocks, self.posterior.flat, self.rng("divergence")
        pairs = affordable_pairs(blocks, len(draws))
        if levels := self.posterior.plan.levels:
            return np.sum([cluster_divergence(own, draws, pairs, rng) for own in levels], axis=0)
        return np.sum([marginal_divergence(block, draws, pairs, rng) for block in blocks], axis=0)

    @cached_property
    def saturated(self) -> list[Saturated]:
        self._require_saturated()
        return saturate(self.posterior.plan.blocks, self.posterior.flat, self.rng("replicates"))

    @cached_property
    def saturated_levels(self) -> list[SaturatedLevels]:
        self._require_saturated()
        groups = self.posterior.plan.levels
        streams = self.rng("replicates").spawn(len(groups))
        return [
            SaturatedLevels(own, self.posterior.flat, rng) for own, rng in zip(groups, streams, strict=True)
        ]

    @cached_property
    def linearization(self) -> Linearization:
        return Linearization(self.posterior)

    @cached_property
    def evidence(self) -> Estimate:
        self.require_exact("Marginal likelihoods")
        return log_marginal_likelihood(self.posterior, self.rng("bridge"))

    @cached_property
    def conflicts(self) -> list[str]:
        """The priors that the data contradict, in words. The defaults follow the data, so are left out."""
        plan = self.posterior.plan
        chosen = [
            k for k, p in enumerate(plan.parameters) if p.source != "default" and p.prior.family != "lkj"
        ]
        if not chosen or plan.prior_only:
            return []
        try:
            found = conflict_p_values(self.posterior, self.linearization, chosen)
        except np.linalg.LinAlgError:  # the mean of draws that did not converge need not be a possible model
            return []
        conflicting = (plan.parameters[k] for k, p in zip(chosen, found, strict=True) if p < CONFLICT)
        return [f"{parameter.prior_text} on {parameter.cell.row.term}" for parameter in conflicting]
