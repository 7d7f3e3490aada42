"""The results of an ordinal model."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cached_property

import pandas as pd

from semsyntax.families.normal.modification_indices import Widening, modification_indices
from semsyntax.families.normal.results import SingleLevelResults
from semsyntax.families.ordinal.checks import Checks, run_checks, table_checks
from semsyntax.families.ordinal.fit_indices import fit_indices
from semsyntax.families.ordinal.likelihood import block_likelihoods, conditioned_on
from semsyntax.families.ordinal.methods import METHODS, method_for
from semsyntax.families.ordinal.predictive import OrdinalSimulator
from semsyntax.families.ordinal.propagated_likelihood import PropagatedLikelihood
from semsyntax.families.ordinal.reliability import reliability
from semsyntax.families.ordinal.row_likelihood import RowLikelihood
from semsyntax.families.ordinal.scores import OrdinalScorer
from semsyntax.plan.parts import Block
from semsyntax.posterior.deviance import Deviance, LogLikelihoodChunk, cases_at_once
from semsyntax.posterior.linearization import Linearization
from semsyntax.posterior.predictive import Simulator
from semsyntax.posterior.residuals import Correlations
from semsyntax.support.arrays import Array


class OrdinalResults(SingleLevelResults):
    """The results of an ordinal fit. With no unrestricted likelihood, fit is judged by simulated data."""

    scorer = OrdinalScorer

    def marginal_deviance(self) -> Deviance:
        def pieces(draws: Array, centres: Array) -> Iterator[LogLikelihoodChunk]:
            for likelihood in block_likelihoods(self.plan):
                yield from _pieces(likelihood, draws, centres)

        return Deviance(
            pieces,
            self.unit,
            self._case_positions(),
            without_divergence="its divergence has no form for ordinal data",
        )

    def fit_indices(self, prob: float) -> pd.DataFrame:
        return fit_indices(self.posterior, self._checks, prob)

    def correlations(self) -> list[Correlations]:
        return [checks.correlations() for checks in self._checks]

    def modification_indices(self) -> pd.DataFrame:
        self.require_exact("Modification indices")
        # The fitted and the new terms must have their information from the same simulated cases.
        propagated = replace(self.posterior, plan=replace(self.plan, method="propagation"))
        widening = Widening(lambda widened, fitted, _: PropagatedLikelihood(widened, (), like=fitted), 1e-6)
        return modification_indices(propagated, Linearization(propagated), widening)

    def table_checks(self) -> pd.DataFrame:
        return table_checks(self._checks)

    def reliability(self, prob: float) -> pd.DataFrame:
        return reliability(self.posterior, prob)

    def simulator(self) -> Simulator:
        return OrdinalSimulator(self.posterior)

    def conditioned_on(self, block: Block) -> list[int]:
        return conditioned_on(self.plan, block)

    def delta_units(self) -> Mapping[str, Array]:
        return _delta_units(self.plan.blocks[0], self.posterior.sd_given_covariates[0])

    def likelihood_facts(self) -> dict[str, str]:
        methods = dict.fromkeys(method_for(self.plan, block) for block in self.plan.blocks)
        return {"Likelihood": "; ".join(METHODS[method] for method in methods)}

    @cached_property
    def _checks(self) -> list[Checks]:
        """Each block's statistics in the data and in replicates, which several results share."""
        return run_checks(self.plan.blocks, self.posterior.flat, self.rng("tables"))


def _pieces(likelihood: RowLikelihood, draws: Array, centres: Array) -> Iterator[LogLikelihoodChunk]:
    """Yield the cases' log-likelihoods a run at a time, though each distinct row is computed only once."""
    at_draws = likelihood.rowwise(draws)
    at_means = likelihood.rowwise(centres)
    step = cases_at_once(draws)
    for start in range(0, len(likelihood.row_of_case), step):
        cases = slice(start, start + step)
        rows = likelihood.row_of_case[cases]
        yield LogLikelihoodChunk(
            at_draws[:, rows] - likelihood.of_modelled_covariates(draws, cases),
            at_means[:, rows] - likelihood.of_modelled_covariates(centres, cases),
        )


def _delta_units(block: Block, sd: Array) -> dict[str, Array]:
    """Return draws of the unit of each response and factor on the delta scale, by name.

    On that scale the first group's responses have unit variance given the covariates, and a marker keeps
    its loading.
    """
    units = {item: sd[..., item] for item in block.thresholds}
    for factor in reversed(block.latent):
        markers = [
            path.target
            for path in block.paths
            if path.source == factor and path.row.op == "=~" and path.slot is None
        ]
        if markers and markers[0] in units and block.variances[factor].slot is not None:
            units[factor] = units[markers[0]]
    return {block.names[variable]: unit for variable, unit in units.items()}
