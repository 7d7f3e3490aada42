"""New cases from a linear model that has no data, at given values."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from semsyntax.data.frames import numeric_columns
from semsyntax.errors import SemError, listing
from semsyntax.families.protocol import Population
from semsyntax.frontend.table.rows import ParameterTable
from semsyntax.numeric.moments import MomentMap
from semsyntax.plan.coordinates import cell_value
from semsyntax.plan.parts import Block
from semsyntax.support.arrays import Array, Indices


class LinearPopulation(Population):
    """Draws each block's variables from their normal distribution, given the covariates."""

    def draw_group(
        self,
        blocks: Sequence[Block],
        truth: Array,
        frame: pd.DataFrame,
        cluster: str | None,
        table: ParameterTable,
        rng: np.random.Generator,
    ) -> dict[str, Array]:
        columns: dict[str, Array] = {}
        for block in blocks:
            unit = self._unit_of_row(block, frame, cluster)
            count = int(unit.max(initial=-1)) + 1
            drawn = draw_block(block, truth, count, _covariates(block, frame, unit, count, table, rng), rng)
            for name, values in self._as_recorded(block, drawn, truth).items():
                if ":" not in name:
                    columns[name] = columns.get(name, 0) + values[unit]  # a variable is the sum of its parts
        return columns

    def _unit_of_row(self, block: Block, frame: pd.DataFrame, cluster: str | None) -> Indices:
        """Return which of a block's independent draws each row takes, counted from 0."""
        return np.arange(len(frame))

    def _as_recorded(self, block: Block, drawn: dict[str, Array], truth: Array) -> dict[str, Array]:
        """Return a block's normal variables as the data record them."""
        return drawn


def _covariates(
    block: Block,
    frame: pd.DataFrame,
    unit: Indices,
    count: int,
    table: ParameterTable,
    rng: np.random.Generator,
) -> dict[str, Array]:
    """Those that the block does not draw itself, for each of its cases or clusters."""
    names = [block.structure.observed[at] for at in block.exogenous]
    products = [name for name in block.structure.observed if ":" in name]
    for name in products:
        if not {name, *name.split(":")} <= set(names) - set(block.structure.split):
            raise SemError(
                f"Simulating {name} is not supported unless both of its factors are fixed covariates."
            )
    found = {}
    for name in (name for name in names if name not in products):
        if name in frame:
            if name in block.structure.split:
                raise SemError(
                    f"'{name}' is on both levels, so its parts are drawn. Leave it out of the data."
                )
            column = numeric_columns(frame, {name: table.mentions[name]}, {})[:, 0]
            found[name] = np.empty(count)
            found[name][unit] = column
            if (found[name][unit] != column).any():
                raise SemError(
                    f"'{name}' needs one value for each {('case', 'cluster')[block.structure.level - 1]}."
                )
        elif name in block.structure.covariates or any(name in own.split(":") for own in products):
            found[name] = rng.standard_normal(count)
    return found | {name: np.multiply(*(found[part] for part in name.split(":"))) for name in products}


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
