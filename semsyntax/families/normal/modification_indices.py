"""Modification indices: how much freeing each fixed, tied or absent term would improve a normal model."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import batched, combinations, product

import numpy as np
import pandas as pd

from semsyntax.families.normal.likelihood import NormalLikelihood
from semsyntax.frontend.table.rows import Row
from semsyntax.numeric.moments import implied_sd
from semsyntax.plan.parts import Block, Cell, Plan
from semsyntax.posterior.estimates import Posterior
from semsyntax.posterior.linearization import Linearization
from semsyntax.support.arrays import Array

_CANDIDATES_AT_ONCE = 400
_UNIDENTIFIED = 1e-10  # the share of a candidate's information that the other parameters leave


def modification_indices(posterior: Posterior, linear: Linearization) -> pd.DataFrame:
    """Score tests at the posterior mean, in which only priors that the user chose count as information."""
    plan = posterior.plan
    chosen = np.array([parameter.source not in {"default", "blavaan"} for parameter in plan.parameters])
    inverse, gradient = linear.newton(chosen)
    records = []
    for block in plan.blocks:
        sd = implied_sd(block, linear.values)
        for cells in batched(_candidates(plan, block), _CANDIDATES_AT_ONCE, strict=False):
            score, information, cross = _derivatives(block, cells, linear)
            left = information - np.vecdot(cross @ inverse, cross)
            score = score - cross @ inverse @ gradient
            for cell, s, own, whole in zip(cells, score, left, information, strict=True):
                if own > _UNIDENTIFIED * whole:
                    row, change = cell.row, s / own
                    term = row.lhs, row.op, row.rhs, row.block
                    records.append(
                        (*term, s * change, change, own**-0.5, change * _scale(block, cell, sd, linear))
                    )
    frame = pd.DataFrame(records, columns=["lhs", "op", "rhs", "block", "mi", "epc", "epc_sd", "std_epc"])
    return frame.sort_values("mi", ascending=False, kind="stable").reset_index(drop=True)


def _candidates(plan: Plan, block: Block) -> Iterator[Cell]:
    """Fixed and tied cells, and the loadings, covariances and regressions that lavaan would add."""
    rows = [cell.row for cell in block.reported]
    exact = {*block.structure.zero_variances, *(row.rhs for row in rows if row.op == "<~")}
    exact |= {row.lhs for row in rows if row.exo}
    for cell in block.cells:
        parameter = plan.parameter(cell)
        held = len(parameter.cells) > 1 if parameter else cell.slot is None
        if held and not exact.intersection([cell.row.target, *[cell.row.source] * (cell.row.op == "~~")]):
            yield cell

    def names(op: str, side: str) -> list[str]:
        return list(dict.fromkeys(getattr(row, side) for row in rows if row.op == op and row.lhs != row.rhs))

    latent = block.structure.latent
    observed = [name for name in block.structure.observed if name not in exact]
    items = [name for name in names("=~", "rhs") if name not in latent]
    regressed = list(dict.fromkeys(names("~", "lhs") + names("~", "rhs")))
    added = (
        *(Row(factor, "=~", item) for factor, item in product(names("=~", "lhs"), items)),
        *(
            Row(a, "~~", b)
            for own in (observed, latent)
            for a, b in combinations(own, 2)
            if not exact & {a, b}
        ),
        *(Row(a, "~", b) for a, b in product(regressed, regressed) if a != b),
    )
    taken = {(cell.row.is_path, cell.target, cell.source) for cell in block.cells}
    position = {name: index for index, name in enumerate(block.names)}
    for row in added:
        ends = position[row.target], position[row.source]
        target, source = ends if row.is_path else sorted(ends, reverse=True)
        if row.target not in exact and (row.is_path, target, source) not in taken:
            taken.add((row.is_path, target, source))
            yield Cell(replace(row, block=rows[0].block), target, source, None, 0.0)


def _derivatives(block: Block, cells: Sequence[Cell], linear: Linearization) -> tuple[Array, Array, Array]:
    """For a change in each cell alone: its score, its information, and what it shares with the rest."""
    size, freed = len(linear.values), {id(cell) for cell in cells}
    own = [replace(c, row=replace(c.row, value=None), slot=slot) for slot, c in enumerate(cells, size)]
    widened = replace(block, cells=(*(cell for cell in block.cells if id(cell) not in freed), *own))
    values = np.append(linear.values, [c.value if c.slot is None else linear.values[c.slot] for c in cells])
    still = np.zeros(linear.jacobian.shape[1])
    jacobian = np.vstack(
        [linear.jacobian, *(still if c.slot is None else linear.jacobian[c.slot] for c in cells)]
    )
    likelihood = NormalLikelihood(widened, len(values))
    information = likelihood.information(values, exact=True)[-len(cells) :]
    return (
        likelihood.score(values)[size:],
        np.diag(information[:, -len(cells) :]),
        information @ jacobian[likelihood.slots],
    )


def _scale(block: Block, cell: Cell, sd: Array, linear: Linearization) -> float:
    """What standardizes a change in this cell. A covariance becomes a correlation of the residuals."""
    if cell.row.is_path:
        return float(sd[cell.source] / sd[cell.target])
    if cell.row.kind != "covariance":
        return float(sd[cell.target] ** (-2 if cell.row.op == "~~" else -1))
    ends = (block.variances[variable] for variable in (cell.target, cell.source))
    return float(
        np.prod([end.value if end.slot is None else linear.values[end.slot] for end in ends]) ** -0.5
    )
