"""Modification indices: how much freeing each fixed, tied or absent term would improve a model."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import batched, combinations, permutations, product

import numpy as np
import pandas as pd

from semsyntax.families.normal.likelihood import NormalLikelihood
from semsyntax.frontend.table.rows import Row
from semsyntax.numeric.moments import implied_sd
from semsyntax.plan.family import GroupLikelihood
from semsyntax.plan.parts import Block, Cell, Plan
from semsyntax.posterior.estimates import Posterior
from semsyntax.posterior.linearization import Linearization
from semsyntax.support.arrays import Array

_CANDIDATES_AT_ONCE = 400


@dataclass(frozen=True)
class Widening:
    """How a family computes the likelihood of a block in which further terms are free."""

    # Takes the widened block, the block as it was fitted, and the number of values with the new ones.
    likelihood: Callable[[Block, Block, int], GroupLikelihood] = lambda widened, _, size: NormalLikelihood(
        widened, size
    )
    unidentified: float = (
        1e-10  # drops a candidate if the other parameters leave only this share of its information
    )


def modification_indices(posterior: Posterior, linear: Linearization, widening: Widening) -> pd.DataFrame:
    """Return each candidate's modification index and expected parameter change, the largest index first.

    They are score tests at the posterior mean, in which only priors that the user chose count as information.
    """
    plan = posterior.plan
    has_user_prior = np.array(
        [parameter.source not in {"default", "blavaan"} for parameter in plan.parameters]
    )
    inverse, gradient = linear.inverse_curvature_and_gradient(has_user_prior)
    records = []
    for block in plan.blocks:
        sd = implied_sd(block, linear.values)
        for cells in batched(_candidates(plan, block), _CANDIDATES_AT_ONCE, strict=False):
            scores, information, cross = _derivatives(block, cells, linear, widening)
            # Partial out the model's parameters, which move too once a candidate is freed.
            partial_information = information - np.vecdot(cross @ inverse, cross)
            scores = scores - cross @ inverse @ gradient
            for cell, score, precision, unadjusted in zip(
                cells, scores, partial_information, information, strict=True
            ):
                if precision > widening.unidentified * unadjusted:
                    change = score / precision
                    standardized = change * _standardizer(block, cell, sd, linear)
                    term = cell.row.lhs, cell.row.op, cell.row.rhs, cell.row.block
                    records.append((*term, score * change, change, precision**-0.5, standardized))
    frame = pd.DataFrame(records, columns=["lhs", "op", "rhs", "block", "mi", "epc", "epc_sd", "std_epc"])
    return frame.sort_values("mi", ascending=False, kind="stable").reset_index(drop=True)


def _candidates(plan: Plan, block: Block) -> Iterator[Cell]:
    """Yield the fixed and tied cells, and then a cell for each term that lavaan would add."""
    rows = [cell.row for cell in block.reported]
    # Variables with no residual, parts of composites and covariates get no new predictor or covariance.
    excluded = set(block.structure.zero_variances)
    excluded |= {row.rhs for row in rows if row.op == "<~"}
    excluded |= {row.lhs for row in rows if row.exo}
    for cell in block.cells:
        parameter = plan.parameter(cell)
        is_held = len(parameter.cells) > 1 if parameter else cell.slot is None
        affected = [cell.row.target, cell.row.source] if cell.row.op == "~~" else [cell.row.target]
        if is_held and excluded.isdisjoint(affected):
            yield cell

    taken = {(cell.row.is_path, cell.target, cell.source) for cell in block.cells}
    position = {name: index for index, name in enumerate(block.names)}
    for row in _possible_terms(block, rows, excluded):
        ends = position[row.target], position[row.source]
        target, source = ends if row.is_path else sorted(ends, reverse=True)
        if row.target not in excluded and (row.is_path, target, source) not in taken:
            taken.add((row.is_path, target, source))
            yield Cell(replace(row, block=rows[0].block), target, source, None, 0.0)


def _possible_terms(block: Block, rows: Sequence[Row], excluded: set[str]) -> Iterator[Row]:
    """Yield the loadings, covariances and regressions that lavaan considers, with those of the model."""

    def names(op: str, side: str) -> list[str]:
        return list(dict.fromkeys(getattr(row, side) for row in rows if row.op == op and row.lhs != row.rhs))

    latent = block.structure.latent
    items = [name for name in names("=~", "rhs") if name not in latent]
    for factor, item in product(names("=~", "lhs"), items):
        yield Row(factor, "=~", item)
    for variables in (block.structure.observed, latent):
        for lhs, rhs in combinations([name for name in variables if name not in excluded], 2):
            yield Row(lhs, "~~", rhs)
    in_regressions = dict.fromkeys(names("~", "lhs") + names("~", "rhs"))
    for outcome, predictor in permutations(in_regressions, 2):
        yield Row(outcome, "~", predictor)


def _derivatives(
    block: Block, cells: Sequence[Cell], linear: Linearization, widening: Widening
) -> tuple[Array, Array, Array]:
    """Return the score and the information for a change in each cell alone, and the cross-information.

    The first two have shape (cells,). The last is with the model's parameters, shape (cells, parameters).
    """
    size = len(linear.values)
    # Each candidate gets a new slot, after the model's values.
    freed = [
        replace(cell, row=replace(cell.row, value=None), slot=slot) for slot, cell in enumerate(cells, size)
    ]
    candidate_ids = {id(cell) for cell in cells}
    kept = [cell for cell in block.cells if id(cell) not in candidate_ids]
    values = np.append(linear.values, [_value(cell, linear) for cell in cells])
    constant = np.zeros(linear.jacobian.shape[1])
    jacobian = np.vstack(
        [linear.jacobian, *(constant if cell.slot is None else linear.jacobian[cell.slot] for cell in cells)]
    )
    likelihood = widening.likelihood(replace(block, cells=(*kept, *freed)), block, len(values))
    information = likelihood.information(values, exact=True)[-len(cells) :]
    return (
        likelihood.score(values)[size:],
        np.diag(information[:, -len(cells) :]),
        information @ jacobian[likelihood.slots],
    )


def _standardizer(block: Block, cell: Cell, sd: Array, linear: Linearization) -> float:
    """Return the multiplier that standardizes a change in a cell, given each variable's total SD.

    A covariance becomes a correlation of the residuals.
    """
    if cell.row.is_path:
        return float(sd[cell.source] / sd[cell.target])
    if cell.row.kind != "covariance":
        return float(sd[cell.target] ** (-2 if cell.row.op == "~~" else -1))
    variances = [_value(block.variances[variable], linear) for variable in (cell.target, cell.source)]
    return float(np.prod(variances) ** -0.5)


def _value(cell: Cell, linear: Linearization) -> float:
    """Return a cell's value at the point of the linearization."""
    return cell.value if cell.slot is None else linear.values[cell.slot]
