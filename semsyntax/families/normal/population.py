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
            covariates = _covariates(block, frame, unit, count, table, rng)
            drawn = draw_block(block, truth, count, covariates, rng)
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
    """Return the covariates that a block does not draw itself, each of shape (count,).

    `unit` says which of the block's `count` independent units each row of `frame` belongs to. Covariates that
    the frame lacks are standard normal.
    """
    structure = block.structure
    exogenous = [structure.observed[column] for column in block.exogenous]
    products = {name: name.split(":") for name in structure.observed if ":" in name}
    for name, factors in products.items():
        if not {name, *factors} <= set(exogenous) - set(structure.split):
            raise SemError(
                f"Simulating {name} is not supported unless both of its factors are fixed covariates."
            )
    covariates = {}
    for name in exogenous:
        if name in products:
            continue
        if name in frame:
            covariates[name] = _read_covariate(block, frame, name, unit, count, table)
        elif name in structure.covariates or any(name in factors for factors in products.values()):
            covariates[name] = rng.standard_normal(count)
    for name, factors in products.items():
        covariates[name] = np.multiply(*(covariates[factor] for factor in factors))
    return covariates


def _read_covariate(
    block: Block, frame: pd.DataFrame, name: str, unit: Indices, count: int, table: ParameterTable
) -> Array:
    """Return a column of the frame with one value for each unit, within which it must not vary."""
    if name in block.structure.split:
        raise SemError(f"'{name}' is on both levels, so its parts are drawn. Leave it out of the data.")
    by_row = numeric_columns(frame, {name: table.mentions[name]}, {})[:, 0]
    if missing := int(np.isnan(by_row).sum()):
        raise SemError(f"The covariate '{name}' is missing in {missing:,} of the rows to simulate.")
    by_unit = np.empty(count)
    by_unit[unit] = by_row
    if (by_unit[unit] != by_row).any():
        unit_name = "case" if block.structure.level == 1 else "cluster"
        raise SemError(f"'{name}' needs one value for each {unit_name}.")
    return by_unit


def draw_block(
    block: Block, values: Array, count: int, covariates: Mapping[str, Array], rng: np.random.Generator
) -> dict[str, Array]:
    """Draw `count` values of each observed variable, or of its latent response, given the covariates."""
    moments = MomentMap(block)
    try:
        total = moments.total(values)
    except np.linalg.LinAlgError:
        raise SemError("The paths of a feedback loop make I − B singular.") from None
    fixed = block.indices(list(covariates))
    drawn = [variable for variable in range(len(block.names)) if variable not in fixed]
    # What enters each variable apart from paths: its intercept and residual, or a covariate's own value.
    inputs = np.empty((len(block.names), count))
    root = _residual_root(block, moments.residual(values), drawn)
    inputs[drawn] = root @ rng.standard_normal((len(drawn), count))
    for variable in drawn:
        inputs[variable] += cell_value(block.intercepts[variable], values)
    inputs[fixed] = np.reshape(list(covariates.values()), (len(fixed), count))
    return dict(zip(block.structure.observed, total[block.observed] @ inputs, strict=True)) | dict(covariates)


def _residual_root(block: Block, residual: Array, drawn: list[int]) -> Array:
    """Return a square root of the residual covariance matrix of the variables `drawn`, even if singular."""
    sd = np.sqrt(np.abs(np.diag(residual)))
    sd[~(sd > 0)] = 1
    eigenvalues, vectors = np.linalg.eigh((residual / np.outer(sd, sd))[np.ix_(drawn, drawn)])
    if eigenvalues[0] < -1e-10:
        involved = np.flatnonzero(np.abs(vectors[:, 0]) > 1e-6)
        names = [f"'{block.names[drawn[position]]}'" for position in involved]
        raise SemError(
            f"The residual variances and covariances of {listing(names)} are not positive definite."
        )
    # The symmetric root is unique, so a seed gives the same cases on any machine.
    return sd[drawn, None] * (vectors * np.sqrt(np.maximum(eigenvalues, 0))) @ vectors.T
