"""The table of observed minus implied correlations."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from semsyntax.plan.parts import Block
from semsyntax.posterior.estimates import interval
from semsyntax.support.arrays import Array, Mask


@dataclass(frozen=True)
class Correlations:
    """The correlations among one block's p observed variables."""

    block: Block
    observed: Array  # shape (p, p)
    implied: Array  # the posterior mean of those that the model implies, shape (p, p)
    replicated: Array  # those of data sets that are simulated from the draws, shape (replicates, p, p)
    modelled: Mask  # the pairs that the model says something of, shape (p, p)


def residual_table(by_block: Sequence[Correlations], prob: float) -> pd.DataFrame:
    """Return a row for each modelled pair, with an interval of observed minus replicated correlations."""
    frames = [_residuals(number, correlations, prob) for number, correlations in enumerate(by_block, 1)]
    return pd.concat(frames, ignore_index=True)


def _residuals(number: int, correlations: Correlations, prob: float) -> pd.DataFrame:
    """Return the rows of one block, whose `number` is counted from 1."""
    rows, columns = np.nonzero(np.triu(correlations.modelled, 1))
    observed = correlations.observed[rows, columns]
    implied = correlations.implied[rows, columns]
    replicated = correlations.replicated[:, rows, columns]
    names = np.array(correlations.block.structure.observed)
    lower, upper = interval(observed - replicated, prob)
    terms = {"lhs": names[rows], "op": "~~", "rhs": names[columns], "block": number}
    figures = {
        "observed": observed,
        "implied": implied,
        "mean": observed - implied,
        "lower": lower,
        "upper": upper,
    }
    return pd.DataFrame(terms | figures | {"ppp": (replicated > observed).mean(axis=0)})
