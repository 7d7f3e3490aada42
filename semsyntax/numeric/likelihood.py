"""A plan's likelihood: the product of those that its family gives each group."""

from collections.abc import Sequence

import numpy as np

from semsyntax.plan.family import GroupLikelihood
from semsyntax.plan.parts import Plan
from semsyntax.support.arrays import Array, Indices


class Likelihood:
    """The likelihood of all groups together. `values` has shape (..., plan.size), on lavaan's scale."""

    def __init__(self, groups: Sequence[GroupLikelihood]) -> None:
        self.groups = groups

    @classmethod
    def of(cls, plan: Plan, exact: bool = True) -> Likelihood:
        """Return a plan's likelihood. Unless `exact`, its family may give a cheap stand-in."""
        return cls(plan.family.likelihoods(plan, exact))

    def log_density(self, values: Array) -> Array:
        """Return the log-likelihood, shape (...); NaN where an implied covariance matrix is singular."""
        return sum((group.log_density(values) for group in self.groups), np.zeros(values.shape[:-1]))

    def score(self, values: Array) -> Array:
        """Return the gradient of the log-likelihood, in the shape of `values`."""
        return sum((group.score(values) for group in self.groups), np.zeros(values.shape))

    def information(self, values: Array, jacobian: Array, exact: bool = False) -> Array:
        """Return the expected information at one point, in coordinates that move the values by `jacobian`."""
        return total_information(
            [(group.slots, group.information(values, exact)) for group in self.groups], jacobian
        )


def total_information(by_block: Sequence[tuple[Indices, Array]], jacobian: Array) -> Array:
    """Sum the blocks' information in other coordinates, shape (coordinates, coordinates).

    `by_block` has each block's slots and its information among them. `jacobian` has the derivatives of the
    values, shape (values, coordinates).
    """
    total = np.zeros((jacobian.shape[1], jacobian.shape[1]))
    for slots, information in by_block:
        moving = np.flatnonzero(jacobian[slots].any(axis=0))
        by_cell = jacobian[np.ix_(slots, moving)]
        total[np.ix_(moving, moving)] += by_cell.T @ information @ by_cell
    return total
