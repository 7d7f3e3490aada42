"""New cases from a plan that has no data, at given values."""

from collections.abc import Mapping

import numpy as np

from semsyntax.algebra.formula import evaluate
from semsyntax.arrays import Array
from semsyntax.errors import SemError, listing
from semsyntax.numeric.moments import MomentMap
from semsyntax.plan.coordinates import Coordinates, cell_value
from semsyntax.plan.parts import Block, Plan
from semsyntax.priors.prior import POWERS

_PASSES = 10


def completed(plan: Plan, wanted: Array) -> Array:
    """The parameters' values on lavaan's scale, followed by the derived ones."""
    if not plan.derived:
        return wanted
    coordinates, stated, count = Coordinates(plan), wanted.copy(), len(wanted)
    variances = plan.of_kind("variance")
    stated[variances] **= [1 / POWERS[plan.parameters[k].prior.quantity] for k in variances]
    with np.errstate(all="ignore"):
        for _ in range(_PASSES):
            values = coordinates.values(stated)
            leaves = np.append(stated, values[count:])
            # Any other value is linear in its own stated quantity.
            for k in np.flatnonzero(~np.isclose(values[:count], wanted, rtol=1e-12, atol=0)):
                if k not in variances:
                    low, high = (
                        evaluate(plan.parameters[k].value, np.where(np.arange(plan.size) == k, at, leaves))
                        for at in (0.0, 1.0)
                    )
                    stated[k] = leaves[k] = np.nan_to_num((wanted[k] - low) / (high - low))
        values = coordinates.values(stated)
    if not np.isfinite(values).all():
        raise SemError("The model's equalities have no solution at these values.")
    return values


def draw_block(
    block: Block, values: Array, count: int, given: Mapping[str, Array], rng: np.random.Generator
) -> dict[str, Array]:
    """Each observed variable's values, or its latent responses. `given` has those of covariates."""
    moments, size = MomentMap(block), len(block.names)
    try:
        total = moments.total(values)
    except np.linalg.LinAlgError:
        raise SemError("The paths of a feedback loop make I − B singular.") from None
    known = block.indices(list(given))
    drawn = [variable for variable in range(size) if variable not in known]
    own = np.empty((size, count))
    own[drawn] = _root(block, moments.residual(values), drawn) @ rng.standard_normal((len(drawn), count))
    for variable in drawn:
        own[variable] += cell_value(block.intercepts[variable], values)
    own[known] = np.reshape(list(given.values()), (len(known), count))
    return dict(zip(block.structure.observed, total[block.observed] @ own, strict=True)) | dict(given)


def categories(block: Block, item: int, responses: Array, values: Array) -> Array:
    """Counted from 0."""
    cuts = [float(cell_value(cell, values)) for cell in block.thresholds[item]]
    if (np.diff(cuts) <= 0).any():
        raise SemError(f"The thresholds of '{block.names[item]}' must increase; they are {listing(cuts)}.")
    return np.searchsorted(cuts, responses).astype(float)


def _root(block: Block, residual: Array, drawn: list[int]) -> Array:
    sd = np.sqrt(np.abs(np.diag(residual)))
    sd[~(sd > 0)] = 1
    eigenvalues, vectors = np.linalg.eigh((residual / np.outer(sd, sd))[np.ix_(drawn, drawn)])
    if eigenvalues[0] < -1e-10:
        names = [f"'{block.names[drawn[at]]}'" for at in np.flatnonzero(np.abs(vectors[:, 0]) > 1e-6)]
        raise SemError(
            f"The residual variances and covariances of {listing(names)} are not positive definite."
        )
    # The symmetric root is unique, so a seed gives the same cases on any machine.
    return sd[drawn, None] * (vectors * np.sqrt(np.maximum(eigenvalues, 0))) @ vectors.T
