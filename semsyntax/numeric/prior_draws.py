"""One exact draw from the joint prior, with no sampler."""

import numpy as np

from semsyntax.arrays import Array
from semsyntax.errors import SemError, listing
from semsyntax.numeric.prior_mass import Marginal, clusters_of, joint_factors, stated_at
from semsyntax.plan.parts import Plan

_BATCHES = (20, *[5_000] * 100)


def draw_prior(plan: Plan, rng: np.random.Generator) -> Array:
    """The stated quantities. The plan has plain coordinates."""
    marginals = [Marginal(parameter.prior) for parameter in plan.parameters]
    stated = np.array([marginal.quantile(np.array(rng.random())) for marginal in marginals])
    cuts, whole = joint_factors(plan)
    for found in whole:
        rows, columns = zip(*found.pairs, strict=True)
        stated[found.parameters] = _lkj(len(found.members), found.lkj, rng)[rows, columns]
    if any(found.lkj < 1 and found not in whole for found in plan.covariance_sets):
        raise SemError(
            "Drawing from lkj below 1 is not supported with zeros, ties or other priors in its block."
        )
    for members, own in clusters_of(cuts, len(stated)):
        for size in _BATCHES:
            points = stated_at(rng.random((size, len(members))), members, marginals, stated)
            with np.errstate(all="ignore"):
                margins, log_weights = zip(*(cut.at(points) for cut in own), strict=True)
                kept = (np.min(margins, axis=0) > 0) & (
                    np.log(rng.random(size)) < np.sum(log_weights, axis=0)
                )
            if kept.any():
                stated = points[kept.argmax()]
                break
        else:
            terms = listing([f"'{plan.parameters[k].cell.row.term}'" for k in members])
            raise SemError(
                f"The constraints on {terms} leave too little of their priors to draw from. "
                "fit(prior_only=True) can sample them."
            )
    return stated


def _lkj(size: int, eta: float, rng: np.random.Generator) -> Array:
    """From independent partial correlations (Lewandowski, Kurowicka and Joe 2009)."""
    root = np.eye(size)
    for row in range(1, size):
        shapes = eta + (size - 2 - np.arange(row)) / 2
        partial = 2 * rng.beta(shapes, shapes) - 1
        root[row, : row + 1] = np.append(partial, 1) * np.sqrt(np.cumprod([1, *(1 - partial**2)]))
    return root @ root.T
