"""How much of each predictor is its own, which says how steep its slope can be."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from semsyntax.data.sample import Sample, dependent_columns, variance_inflation
from semsyntax.frontend.priors.units import Units
from semsyntax.frontend.table.rows import Row
from semsyntax.support.arrays import Array

_EXACT = 1e4  # the weight of an equation that has no residual


def stand_ins(
    rows: Sequence[Row], sample: Sample, units: Units, only_exact: bool = False
) -> dict[str, Array]:
    """Give weights on the observed columns for each variable that those, through fixed paths, determine.

    A latent change score is then the difference of its waves, and a growth factor is each case's least
    squares estimate. With `only_exact`, equations that have a residual are not used.
    """
    identity = np.eye(len(sample.names))
    found = dict(zip(sample.names, identity, strict=True))
    latent = [name for name in units if name not in found]
    into: dict[str, list[Row]] = defaultdict(list)
    for row in rows:
        if row.is_path and not row.is_zero:
            into[row.target].append(row)
    exact = {row.lhs for row in rows if row.kind == "variance" and row.is_zero}
    column = {name: at for at, name in enumerate([*latent, *sample.names])}
    equations = []
    for target, paths in into.items():
        if all(path.value is not None for path in paths) and (target in exact or not only_exact):
            equation = np.zeros(len(column))
            equation[column[target]] = 1
            for path in paths:
                equation[column[path.source]] -= path.value or 0.0
            equations.append(equation * (_EXACT if target in exact else 1) / units[target])
    if not (latent and equations):
        return found
    sizes = np.array([units[name] for name in latent])
    of_latent, of_observed = np.split(np.array(equations), [len(latent)], axis=1)
    inverse = np.linalg.pinv(of_latent * sizes, rtol=1e-10)
    is_determined = np.diag(inverse @ (of_latent * sizes)) > 1 - 1e-6
    weights = -sizes[:, None] * (inverse @ of_observed)
    return found | {
        name: own for name, own, known in zip(latent, weights, is_determined, strict=True) if known
    }


def partial_sds(weights: Array, sample: Sample) -> Array:
    """Return the SD of each weighted sum of the columns given the others, unless they are collinear."""
    cov = weights @ sample.cov @ weights.T
    sds = np.sqrt(np.maximum(np.diag(cov), 0))
    return sds if dependent_columns(cov) else sds / np.sqrt(variance_inflation(cov))
