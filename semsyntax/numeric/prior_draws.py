"""Exact draws from the joint prior, with no sampler."""

import numpy as np

from semsyntax.errors import SemError, listing
from semsyntax.numeric.prior_mass import Independent, clusters_of, joint_factors, stated_at
from semsyntax.plan.parts import Plan
from semsyntax.support.arrays import Array

_BATCHES = (20, *[5_000] * 100)


def draw_prior(plan: Plan, count: int, rng: np.random.Generator) -> Array:
    """Return the stated quantities, with a row for each draw. The plan has plain coordinates."""
    independent = Independent(plan)
    marginals = independent.marginals
    drawn = np.column_stack([marginal.quantile(rng.random(count)) for marginal in marginals])
    cuts, whole = joint_factors(plan, independent)
    for found in whole:
        rows, columns = zip(*found.pairs, strict=True)
        drawn[:, found.parameters] = _lkj(count, len(found.members), found.lkj, rng)[:, rows, columns]
    if any(found.lkj < 1 and found not in whole for found in plan.covariance_sets):
        raise SemError(
            "Drawing from lkj below 1 is not supported with zeros, ties or other priors in its block."
        )
    for members, own in clusters_of(cuts, len(marginals)):
        done = 0
        for size in _BATCHES:
            points = stated_at(rng.random((size, len(members))), members, marginals, drawn[0])
            with np.errstate(all="ignore"):
                margins, log_weights = zip(*(cut.at(points) for cut in own), strict=True)
                kept = (np.min(margins, axis=0) > 0) & (
                    np.log(rng.random(size)) < np.sum(log_weights, axis=0)
                )
            new = points[kept][: count - done]
            drawn[done : done + len(new), members] = new[:, members]
            if (done := done + len(new)) == count:
                break
        else:
            terms = listing(
                [f"'{plan.parameters[k].cell.row.term}'" for k in members if k < len(plan.parameters)]
            )
            raise SemError(
                f"The constraints on {terms} leave too little of their priors to draw from. "
                "fit(prior_only=True) can sample them."
            )
    return independent.stated(drawn)


def _lkj(count: int, size: int, eta: float, rng: np.random.Generator) -> Array:
    """Draw matrices from independent partial correlations (Lewandowski, Kurowicka and Joe 2009)."""
    root, ones = np.tile(np.eye(size), (count, 1, 1)), np.ones((count, 1))
    for row in range(1, size):
        shapes = eta + (size - 2 - np.arange(row)) / 2
        partial = 2 * rng.beta(shapes, shapes, (count, row)) - 1
        left = np.cumprod(np.hstack([ones, 1 - partial**2]), axis=1)
        root[:, row, : row + 1] = np.hstack([partial, ones]) * np.sqrt(left)
    return root @ root.mT
