"""Refuses a model whose data cannot determine its parameters, before any sampling."""

from dataclasses import replace

import numpy as np

from semsyntax.arrays import Array
from semsyntax.data.sample import dependent_columns
from semsyntax.errors import SemError, listing
from semsyntax.numeric.density import Density
from semsyntax.numeric.likelihood import Likelihood
from semsyntax.numeric.moments import submatrix
from semsyntax.plan.coordinates import sd_product
from semsyntax.plan.parts import Block

_POINTS = 3


def check_identified(density: Density) -> None:
    """The information matrix has the same rank almost everywhere, so a few arbitrary points decide.

    Parameters with the user's own priors are taken as known: the priors may be what identifies them.
    """
    plan = density.plan
    tested = [k for k, parameter in enumerate(plan.parameters) if parameter.source != "user"]
    rng = np.random.default_rng(0)
    likelihood = Likelihood(_near_zero(plan.block, rng), len(plan.parameters))
    problem = None
    for _ in range(_POINTS):
        values = _arbitrary_values(density, rng)
        try:
            cov = submatrix(likelihood.moments(values).cov, plan.block.observed)
        except np.linalg.LinAlgError:
            raise SemError("The fixed paths of a feedback loop make I − B singular.") from None
        if np.linalg.eigvalsh(plan.block.data.sd**-1 * cov / plan.block.data.sd[:, None])[0] < -1e-8:
            continue  # large fixed covariances: this point is impossible, and says nothing
        if exact := [f"'{plan.block.structure.observed[index]}'" for index in dependent_columns(cov)]:
            problem = (
                f"The model leaves too little residual variance for {listing(exact)}: "
                "their implied covariance matrix is singular. Free a variance that is fixed at 0."
            )
            continue
        information = likelihood.information(values, np.eye(len(values))[:, tested])
        loose = [
            f"'{plan.parameters[tested[index]].cell.row.term}'" for index in dependent_columns(information)
        ]
        if not loose:
            return
        problem = (
            f"The model is not identified: the data cannot determine {listing(loose, 12)}. "
            "Fix one of them, tie some together, or give them informative priors."
        )
    if problem:
        raise SemError(problem)


def _near_zero(block: Block, rng: np.random.Generator) -> Block:
    """The block with its covariates' means moved near zero: distant ones would blur the rank."""
    cells = tuple(
        replace(cell, value=rng.uniform(0.5, 1) * block.units[cell.target])
        if cell.row.exo and cell.row.op == "~1"
        else cell
        for cell in block.cells
    )
    return replace(block, cells=cells)


def _arbitrary_values(density: Density, rng: np.random.Generator) -> Array:
    plan = density.plan
    values = rng.uniform(0.5, 1, len(plan.parameters)) * density.value_units
    into = np.bincount([path.target for path in plan.block.paths], minlength=len(plan.block.names))
    for k in plan.of_kind("loading", "regression"):
        values[k] /= into[plan.parameters[k].cell.target]
    stated = np.zeros(len(values))
    for found in plan.block.covariance_sets:
        stated[found.parameters] = rng.uniform(0.5, 1, len(found.parameters)) / len(found.members)
    for k in plan.of_kind("covariance"):
        values[k] = stated[k] * sd_product(plan.block, plan.parameters[k].cell, values)
    return values
