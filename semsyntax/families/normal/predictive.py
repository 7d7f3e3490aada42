"""Data sets that are simulated from a normal model's draws."""

from collections.abc import Collection
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from semsyntax.numeric.latent import Conditional
from semsyntax.numeric.moments import MomentMap, submatrix
from semsyntax.plan.parts import Block
from semsyntax.posterior.estimates import Posterior
from semsyntax.posterior.predictive import Implied, Simulator
from semsyntax.support.arrays import Array


class BlockSimulator:
    """Simulates one block's cases anew, with the same covariates and the same missing cells."""

    def __init__(self, block: Block) -> None:
        self._block = block
        self._moments = MomentMap(block)
        self._given_covariates = Conditional(block, block.data.cases, block.exogenous)
        self._products = products_of_outcomes(block)

    def replicates(self, values: Array, count: int, rng: np.random.Generator) -> Array:
        """Simulate `count` data sets from one draw, shape (count, cases, observed variables)."""
        block = self._block
        implied = self._moments(np.tile(values, (count, 1)))
        drawn = self._given_covariates.draw(implied, rng)
        # The likelihood takes a product as one more normal variable. Put in the true one, with its effects.
        for product, factors in self._products.items():
            correction = drawn[:, factors].prod(axis=1) - drawn[:, product]
            drawn += implied.total[:, :, [product]] * correction[:, None]
        cases = drawn[:, block.observed].mT
        cases[:, :, block.exogenous] = block.data.cases[:, block.exogenous]
        return np.where(np.isnan(block.data.cases), np.nan, self._as_recorded(cases, values))

    def _as_recorded(self, cases: Array, values: Array) -> Array:
        """Return normal variables as the data record them."""
        return cases


def products_of_outcomes(block: Block) -> dict[int, list[int]]:
    """Map each product that is not conditioned on to its factors, in causal order.

    A product is left out unless both of its factors are continuous observed variables of the block.
    """
    continuous = {block.names[variable] for variable in block.observed if variable not in block.thresholds}
    return {
        variable: block.indices(name.split(":"))
        for column, (variable, name) in enumerate(zip(block.observed, block.structure.observed, strict=True))
        if ":" in name and column not in block.exogenous and continuous.issuperset(name.split(":"))
    }


class NormalSimulator(Simulator):
    """Simulates each group's cases independently, given their covariates."""

    block_simulator: ClassVar[type[BlockSimulator]] = BlockSimulator

    def __init__(self, posterior: Posterior) -> None:
        super().__init__(posterior)
        self._simulators = [self.block_simulator(block) for block in self._blocks]

    def implied(self, values: Array) -> Implied | dict[Any, Implied]:
        by_group = {block.label: implied_moments(block, values) for block in self._blocks}
        return by_group.get("", by_group)

    def _draw(self, values: Array, rng: np.random.Generator) -> list[Array]:
        return [simulator.replicates(values, 1, rng)[0] for simulator in self._simulators]

    def _computed_products(self, block: Block) -> Collection[int]:
        return products_of_outcomes(block)


def implied_moments(block: Block, values: Array) -> Implied:
    """Return the means and covariances of a block's observed variables at one draw, by name."""
    implied = MomentMap(block)(values)
    names = list(block.structure.observed)
    return Implied(
        pd.Series(implied.mean[block.observed], names),
        pd.DataFrame(submatrix(implied.cov, block.observed), names, names),
    )
