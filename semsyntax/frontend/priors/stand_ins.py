"""Stand-ins for latent predictors, and how much a predictor varies apart from the others.

The default priors use these to tell how steep a slope can be.
"""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from semsyntax.data.sample import Sample, dependent_columns, variance_inflation
from semsyntax.frontend.priors.units import Units
from semsyntax.frontend.table.rows import Row
from semsyntax.support.arrays import Array

_EXACT_WEIGHT = 1e4  # the weight of an equation that has no residual


def stand_in_weights(
    rows: Sequence[Row], sample: Sample, units: Units, only_exact: bool = False
) -> dict[str, Array]:
    """Write each variable that fixed paths determine as a weighted sum of the observed columns.

    Each variable's weights have shape (observed,). A latent change score is then the difference of its
    waves, and a growth factor is each case's least squares estimate. With `only_exact`, equations that have
    a residual are not used.
    """
    weights = dict(zip(sample.names, np.eye(len(sample.names)), strict=True))
    latent = [name for name in units if name not in weights]
    equations = _fixed_equations(rows, [*latent, *sample.names], units, only_exact)
    if not (latent and equations):
        return weights
    latent_units = np.array([units[name] for name in latent])
    on_latent, on_observed = np.split(np.array(equations), [len(latent)], axis=1)
    inverse = np.linalg.pinv(on_latent * latent_units, rtol=1e-10)
    is_determined = np.diag(inverse @ (on_latent * latent_units)) > 1 - 1e-6
    latent_weights = -latent_units[:, None] * (inverse @ on_observed)
    for index, name in enumerate(latent):
        if is_determined[index]:
            weights[name] = latent_weights[index]
    return weights


def _fixed_equations(
    rows: Sequence[Row], names: Sequence[str], units: Units, only_exact: bool
) -> list[Array]:
    """List the equations whose paths are all fixed, weighted for least squares.

    Each holds the coefficients of target - Σ path × source on the variables `names`, shape (names,).
    """
    paths_into: dict[str, list[Row]] = defaultdict(list)
    for row in rows:
        if row.is_path and not row.is_zero:
            paths_into[row.target].append(row)
    exact = {row.lhs for row in rows if row.kind == "variance" and row.is_zero}
    column = {name: index for index, name in enumerate(names)}
    equations = []
    for target, paths in paths_into.items():
        if all(path.value is not None for path in paths) and (target in exact or not only_exact):
            equation = np.zeros(len(column))
            equation[column[target]] = 1
            for path in paths:
                equation[column[path.source]] -= path.value or 0.0
            equations.append(equation * (_EXACT_WEIGHT if target in exact else 1) / units[target])
    return equations


def partial_sds(weights: Array, sample: Sample) -> Array:
    """Return the SD of each weighted sum of the columns given the other sums, shape (sums,).

    `weights` has shape (sums, observed). If the sums are collinear, their marginal SDs are returned.
    """
    cov = weights @ sample.cov @ weights.T
    sds = np.sqrt(np.maximum(np.diag(cov), 0))
    return sds if dependent_columns(cov) else sds / np.sqrt(variance_inflation(cov))
