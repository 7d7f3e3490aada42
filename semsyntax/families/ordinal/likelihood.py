"""Chooses how each block of an ordinal plan has its likelihood computed in NumPy."""

from semsyntax.families.ordinal.closed_likelihood import ClosedLikelihood
from semsyntax.families.ordinal.methods import integration_of, is_one_table, method_for
from semsyntax.families.ordinal.propagated_likelihood import PropagatedLikelihood
from semsyntax.families.ordinal.row_likelihood import RowLikelihood
from semsyntax.plan.parts import Block, Plan


def block_likelihoods(plan: Plan, exact: bool = True) -> list[RowLikelihood]:
    """Return each block's likelihood.

    Unless `exact`, it is the one that is quickest to climb, or the pairwise one if that is to be sampled.
    """
    return [_likelihood(plan, block, exact) for block in plan.blocks]


def _likelihood(plan: Plan, block: Block, exact: bool) -> RowLikelihood:
    method = method_for(plan, block)
    covariates = conditioned_on(plan, block)
    has_table = "table" in integration_of(block).methods
    if method == "pairwise" and not (exact or has_table):
        return ClosedLikelihood(block, "pairwise", (), covariates)
    if method == "quadrature" and exact:
        return ClosedLikelihood(block, "quadrature", plan.nodes, covariates)
    if has_table and method != "propagation" and (exact or method == "pairwise" or is_one_table(block)):
        return ClosedLikelihood(block, "table", (), covariates)
    return PropagatedLikelihood(block, covariates, series="mean" if exact else "none")


def conditioned_on(plan: Plan, block: Block) -> list[int]:
    """List the observed columns that a case's likelihood is conditional on, in the criteria."""
    if plan.design.equations.rules_of_format_1:  # whose criteria counted the modelled covariates
        return list(range(len(block.structure.covariates)))
    return block.exogenous
