"""Exact draws from the joint prior, with no sampler."""

import numpy as np

from semsyntax.errors import SemError, listing
from semsyntax.numeric.prior_mass import (
    IndependentQuantities,
    Marginal,
    Restriction,
    dependent_sets,
    joint_restrictions,
    points_at_quantiles,
)
from semsyntax.plan.parts import Plan
from semsyntax.support.arrays import Array

_BATCH_SIZES = (20, *[5_000] * 100)  # the proposals in each round of rejection sampling


def draw_prior(plan: Plan, count: int, rng: np.random.Generator) -> Array:
    """Draw the stated quantities of a plan with plain coordinates, shape (count, parameters)."""
    independent = IndependentQuantities(plan)
    marginals = independent.marginals
    drawn = np.column_stack([marginal.quantile(rng.random(count)) for marginal in marginals])
    restrictions, plain_lkj = joint_restrictions(plan, independent)
    for covariances in plain_lkj:
        rows, columns = zip(*covariances.pairs, strict=True)
        matrices = _draw_lkj(count, len(covariances.members), covariances.lkj, rng)
        drawn[:, covariances.parameters] = matrices[:, rows, columns]
    if any(covariances.lkj < 1 and covariances not in plain_lkj for covariances in plan.covariance_sets):
        raise SemError(
            "Drawing from lkj below 1 is not supported with zeros, ties or other priors in its block."
        )
    for members, on_members in dependent_sets(restrictions, len(marginals)):
        if not _redraw_by_rejection(drawn, members, on_members, marginals, rng):
            terms = listing(
                [f"'{plan.parameters[k].cell.row.term}'" for k in members if k < len(plan.parameters)]
            )
            raise SemError(
                f"The constraints on {terms} leave too little of their priors to draw from. "
                "fit(prior_only=True) can sample them."
            )
    return independent.stated(drawn)


def _redraw_by_rejection(
    drawn: Array,
    members: tuple[int, ...],
    restrictions: list[Restriction],
    marginals: list[Marginal],
    rng: np.random.Generator,
) -> bool:
    """Replace the columns `members` of `drawn` by draws under the restrictions, and say if enough passed."""
    done = 0
    for size in _BATCH_SIZES:
        points = points_at_quantiles(rng.random((size, len(members))), members, marginals, drawn[0])
        with np.errstate(all="ignore"):
            margins, log_weights = zip(
                *(restriction.assess(points) for restriction in restrictions), strict=True
            )
            is_inside = np.min(margins, axis=0) > 0
            is_accepted = np.log(rng.random(size)) < np.sum(log_weights, axis=0)
        kept = points[is_inside & is_accepted][: len(drawn) - done]
        drawn[done : done + len(kept), members] = kept[:, members]
        done += len(kept)
        if done == len(drawn):
            return True
    return False


def _draw_lkj(count: int, size: int, eta: float, rng: np.random.Generator) -> Array:
    """Draw correlation matrices from LKJ(eta), shape (count, size, size).

    They are built from independent partial correlations (Lewandowski, Kurowicka and Joe 2009).
    """
    root = np.tile(np.eye(size), (count, 1, 1))
    ones = np.ones((count, 1))
    for row in range(1, size):
        shapes = eta + (size - 2 - np.arange(row)) / 2
        partial = 2 * rng.beta(shapes, shapes, (count, row)) - 1
        unexplained = np.cumprod(np.hstack([ones, 1 - partial**2]), axis=1)
        root[:, row, : row + 1] = np.hstack([partial, ones]) * np.sqrt(unexplained)
    return root @ root.mT
