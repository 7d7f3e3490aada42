"""Data sets simulated from the draws, with the design of the one that was fitted."""

import numpy as np
import pandas as pd

from semsyntax.arrays import Array
from semsyntax.errors import SemError
from semsyntax.numeric.latent import draw_cases
from semsyntax.plan.parts import Block
from semsyntax.posterior.estimates import Posterior

MAX_VALUES = 250_000_000  # 2 GB


def predictive_data(posterior: Posterior, count: int, rng: np.random.Generator) -> pd.DataFrame:
    dataset, blocks = posterior.dataset, posterior.plan.blocks
    draws = posterior.values.reshape(-1, posterior.plan.size)
    if not blocks[0].data.size:
        raise SemError("Simulated data sets take their size from the model's data, and it has none.")
    if count > len(draws):
        raise SemError(f"There are only {len(draws):,} draws to simulate {count:,} data sets from.")
    if count * sum(block.data.size * len(block.observed) for block in blocks) > MAX_VALUES:
        raise SemError(f"{count:,} data sets of this size would exceed 2 GB. Ask for fewer.")
    chosen = draws[rng.choice(len(draws), count, replace=False)]
    sizes = [block.data.size for block in blocks]
    rows = dataset.rows or np.split(np.arange(sum(sizes)), np.cumsum(sizes)[:-1])
    frames = []
    for group, (block, at) in enumerate(zip(blocks, rows, strict=True)):
        cases = np.concatenate([replicate(block, values, rng) for values in chosen])
        frame = pd.DataFrame(
            cases, pd.MultiIndex.from_product([range(count), at]), list(block.structure.observed)
        )
        if dataset.grouping.labels:
            frame[dataset.grouping.column or "group"] = dataset.grouping.values[group]
        frames.append(frame)
    result = pd.concat(frames).sort_index()
    if dataset.index is not None:
        positions = result.index.get_level_values(1)
        labels = dataset.index.to_flat_index()[positions]
        result.index = pd.MultiIndex.from_arrays([result.index.get_level_values(0), labels])
    return result.rename_axis(["draw", None if dataset.index is None else dataset.index.name])


def replicate(block: Block, values: Array, rng: np.random.Generator) -> Array:
    """New cases with the same covariates and the same missing values."""
    cases = draw_cases(block, values, rng, given=block.exogenous)[0][:, block.observed]
    cases[:, block.exogenous] = block.data.cases[:, block.exogenous]
    cases[np.isnan(block.data.cases)] = np.nan
    return cases
