"""An ordinal block as the data of ordinal_stand_in.stan, which needs only counts and moments."""

from statistics import NormalDist
from typing import Any

import numpy as np

from semsyntax.families.ordinal.cuts import answer_cuts
from semsyntax.families.ordinal.subsets import item_columns, threshold_counts
from semsyntax.plan.parts import Block
from semsyntax.support.arrays import Array

_LEAST_EIGENVALUE = 0.02  # of the correlations, which need not be positive definite if they are pairwise


def stand_in_data(block: Block) -> dict[str, Any]:
    """Return a block's data for given_continuous, which here conditions on nothing, and for the stand-in."""
    columns = item_columns(block)
    cut_counts = threshold_counts(block)
    cut_item = np.repeat(np.arange(len(columns)), cut_counts)
    scored = block.data.cases.copy()
    counts, lowest = [], []
    steps, square_steps = np.zeros((2, len(columns), len(cut_item)))
    for item, column in enumerate(columns):
        is_answered = ~np.isnan(scored[:, column])
        answers = scored[is_answered, column].astype(int)
        counts.append(np.bincount(answers, minlength=cut_counts[item] + 1).astype(float))
        scores = _normal_scores(counts[-1])
        scored[is_answered, column] = scores[answers]
        lowest.append(scores[0])
        steps[item, cut_item == item] = np.diff(scores)
        square_steps[item, cut_item == item] = np.diff(np.square(scores))
    category_item = np.repeat(np.arange(len(columns)), cut_counts + 1)
    below, above = answer_cuts(block, category_item, np.concatenate([np.arange(len(one)) for one in counts]))
    return {
        "given": np.arange(0),
        "targets": np.add(block.observed, 1),
        "weights": np.ones(1),
        "items": np.add(columns, 1),
        "cut_item": np.add(columns, 1)[cut_item],
        "from_cut": below + 1,
        "to_cut": above + 1,
        "counts": np.concatenate(counts),
        "steps": steps.ravel(order="F"),
        "square_steps": square_steps.ravel(order="F"),
        "lowest": np.array(lowest),
        "sample": _sample_moments(scored),
    }


def _normal_scores(counts: Array) -> Array:
    """Return the mean of a standard normal response within each category, given the categories' counts."""
    shares = (counts + 0.5) / (counts + 0.5).sum()
    normal = NormalDist()
    densities = [normal.pdf(normal.inv_cdf(below)) for below in np.cumsum(shares)[:-1]]
    return -np.diff([0, *densities, 0]) / shares


def _sample_moments(cases: Array) -> Array:
    """Return the mean number of cases for a pair of columns, the means, and a root of the covariances."""
    present = (~np.isnan(cases)).astype(float)
    pair_counts = present.T @ present
    mean = np.nanmean(cases, axis=0)
    centred = np.nan_to_num(cases - mean)
    cov = centred.T @ centred / np.maximum(pair_counts, 1)
    sd = np.sqrt(np.diag(cov))
    sd[sd == 0] = 1e-3  # an item to which all of a group gave one answer
    eigenvalues, vectors = np.linalg.eigh(cov / np.outer(sd, sd))
    floor = _LEAST_EIGENVALUE if pair_counts.min() < len(cases) else 0
    root = sd[:, None] * vectors * np.sqrt(np.maximum(eigenvalues, floor))
    return np.concatenate([[pair_counts.mean()], mean, root.ravel(order="F")])
