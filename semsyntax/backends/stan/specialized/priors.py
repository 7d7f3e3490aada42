"""The statements of a specialized program that add up `lprior`, the log density of the priors."""

import math
from collections.abc import Iterator, Sequence
from itertools import groupby

from semsyntax.backends.stan.binding import prior_term
from semsyntax.backends.stan.specialized.parameters import Parameters
from semsyntax.backends.symbols import Line, Symbols, number
from semsyntax.errors import listing
from semsyntax.frontend.algebra.formula import Formula, Leaf, divide, multiply, power
from semsyntax.frontend.priors.distributions import JOINT
from semsyntax.plan.parts import Block, Cell, CovarianceSet, Parameter, Plan

_HEADINGS = {
    "loading": "Loadings",
    "weight": "Weights of composites",
    "regression": "Slopes",
    "variance": "Variances",
    "covariance": "Correlations",
    "intercept": "Intercepts",
    "threshold": "Thresholds",
}


def prior_statements(plan: Plan, symbols: Symbols, parameters: Parameters) -> Iterator[Line]:
    """Yield a statement for each prior, under a heading for each class. Call this once for a program."""
    yield from _factor_priors(plan, symbols)
    named = zip(plan.parameters, symbols.stated, strict=True)
    for kind, of_kind in groupby(named, lambda pair: pair[0].kind):
        univariate = [pair for pair in of_kind if pair[0].prior.distribution not in JOINT]
        if univariate:
            yield "", _heading(kind, [parameter for parameter, _ in univariate])
        for parameter, name in univariate:
            yield _univariate_prior(parameter, name, symbols.prior_arguments(parameter))
    for block in plan.blocks:
        for covariances in block.covariance_sets:
            yield from _matrix_prior(plan, symbols, parameters, block, covariances)


def _heading(kind: str, parameters: Sequence[Parameter]) -> str:
    """Return the comment above the priors of one class of parameter."""
    heading = _HEADINGS[kind]
    if any(parameter.multiplier != 1 for parameter in parameters):
        heading += ", with priors that are set for factors of SD 1"
    if any(map(_is_half, parameters)):
        heading += ". A prior that is cut in half is doubled."
    return heading


def _factor_priors(plan: Plan, symbols: Symbols) -> Iterator[Line]:
    """Yield the steps and the terms of the part of the prior that is made of formulas."""
    if steps := symbols.prior_definitions():
        yield "", "The factors' total variances and covariances, by tracing paths"
        yield from ((f"real {name} = {code};", "") for name, code in steps)
    if plan.joint_prior.terms:
        yield (
            "",
            "A factor's standardized slopes and residual SD are uniform on a sphere. Any marker gets the "
            "prior of the other loadings, on its factor's SD.",
        )
    yield from ((f"lprior += {symbols.formula(term)};", "") for term in plan.joint_prior.terms)


def _univariate_prior(parameter: Parameter, name: str, arguments: Sequence[str]) -> Line:
    """Return the statement of one parameter's prior, normalized within its bounds."""
    prior = parameter.prior
    lower, upper = prior.bounds
    if prior.distribution == "uniform" or (prior.stretched and prior.arguments == (1, 1)):
        return f"lprior += uniform_lpdf({name} | {number(lower)}, {number(upper)});", ""
    term = prior_term(prior.distribution, prior.stretched, name, arguments)
    if _is_half(parameter):
        return f"lprior += {term} + log(2);", ""
    if parameter.multiplier != 1:  # the plan cuts the joint prior, and does not rescale this factor of it
        return f"lprior += {term};", ""

    def log_tail(function: str, bound: float) -> str:
        at = number((bound + 1) / 2 if prior.stretched else bound)
        return f"{prior.distribution}_{function}({at} | {', '.join(arguments)})"

    is_cut_below, is_cut_above = lower > prior.support[0], upper < prior.support[1]
    if is_cut_below and is_cut_above:
        term += f" - log_diff_exp({log_tail('lcdf', upper)}, {log_tail('lcdf', lower)})"
    elif is_cut_below:
        term += f" - {log_tail('lccdf', lower)}"
    elif is_cut_above:
        term += f" - {log_tail('lcdf', upper)}"
    return f"lprior += {term};", ""


def _is_half(parameter: Parameter) -> bool:
    """Say whether a prior is one half of a symmetric distribution."""
    centre = parameter.prior.location
    return centre is not None and parameter.prior.bounds in {(centre, math.inf), (-math.inf, centre)}


def _matrix_prior(
    plan: Plan, symbols: Symbols, parameters: Parameters, block: Block, covariances: CovarianceSet
) -> Iterator[Line]:
    """Yield the LKJ prior of a set of correlations, if it has one or must be kept positive definite."""
    eta = number(covariances.lkj)
    names = listing([block.names[member] for member in covariances.members])
    if block.group > 1:
        names += f" in group {block.group}"
    if block.key.level > 1:
        names += " on level 2"
    if factor := parameters.cholesky_factors.get((block, covariances.members)):
        yield "", f"The correlations of {names}"
        yield f"lprior += lkj_corr_cholesky_lpdf({factor} | {eta});", ""
    elif covariances.has_joint_prior:
        size = len(covariances.members)
        matrix = symbols.fresh("prior_Cor")
        yield "", f"The correlations of {names}, whose matrix this also keeps positive definite"
        yield f"matrix[{size}, {size}] {matrix} = identity_matrix({size});", ""
        for cell, (row, column) in zip(covariances.cells, covariances.pairs, strict=True):
            yield (
                f"{matrix}[{row + 1}, {column + 1}] = {symbols.formula(_correlation(plan, block, cell))};",
                "",
            )
        yield f"lprior += lkj_corr_lpdf(symmetrize_from_lower_tri({matrix}) | {eta});", ""
    elif any(plan.parameters[k].prior.distribution == "lkj" for k in covariances.parameters):
        yield "", f"The correlation of {names}"
        yield f"lprior += uniform_lpdf({symbols.stated[covariances.parameters[0]]} | -1, 1);", ""


def _correlation(plan: Plan, block: Block, cell: Cell) -> Formula:
    """Return the correlation that goes with a covariance."""
    parameter = plan.parameter(cell)
    if parameter and parameter.cell is cell:
        return Leaf(cell.slot)
    sds = (power(plan.formula(block.variances[member]), 0.5) for member in (cell.target, cell.source))
    return divide(plan.formula(cell), multiply(*sds))
