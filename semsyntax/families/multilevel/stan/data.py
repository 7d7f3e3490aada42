"""A group's two levels as the data of templates/families/multilevel/functions/two_levels.stan."""

from typing import Any

import numpy as np

from semsyntax.backends.stan.functions import Argument, arguments_of
from semsyntax.families.multilevel.levels import Levels
from semsyntax.families.normal.stan.layout import Layout
from semsyntax.plan.parts import Block
from semsyntax.support.arrays import Array, Indices, Mask

SPLITS = ("split_w", "split_b")


def data_arguments() -> list[Argument]:
    """Return the arguments of two_levels that hold the data: all but the levels' moments and the splits."""
    others = ("Mean_w", "Sigma_w", "Mean_b", "Sigma_b", *SPLITS)
    return [argument for argument in arguments_of("two_levels") if argument.name not in others]


def level_layout(block: Block) -> Layout:
    """Lay out one level's matrices. Each size of cluster needs the full covariance matrix of both levels."""
    return Layout(block, "covariance", moments_only=True)


def split_positions(levels: Levels) -> dict[str, list[int]]:
    """Return the split variables' positions among each level's outcomes, from 0, by their names in Stan."""
    return {
        name: [column - len(block.structure.covariates) for column in columns]
        for name, columns, block in zip(SPLITS, levels.split, levels.blocks, strict=True)
    }


def group_data(levels: Levels) -> dict[str, Any]:
    """Return a group's pooled data as the `data_arguments`, by name. Positions count from 1."""
    nesting = levels.design.pooled
    cases, clusters = levels.statistics
    fixed_within, fixed_between = (len(block.structure.covariates) for block in levels.blocks)
    cell_types, cell_patterns, cell_sizes = nesting.cells.T
    profile_of = nesting.profile_of
    clusters_by_profile = np.bincount(profile_of, nesting.clusters_by_type)
    return {
        "cases": np.vstack([nesting.weight * nesting.ones[nesting.owner], cases]),
        "clusters": np.vstack([nesting.ones, clusters]),
        "weight": nesting.weight,
        "owner": np.where(nesting.weight > 0, nesting.owner, len(nesting.ones)) + 1,
        "patterns": _pattern_table(
            nesting.cases_by_pattern, nesting.pattern, nesting.patterns[:, fixed_within:]
        ),
        "profiles": _pattern_table(
            clusters_by_profile, profile_of[nesting.type_of], nesting.profiles[:, fixed_between:]
        ),
        "types": np.column_stack(
            [
                nesting.clusters_by_type.astype(int),
                np.bincount(nesting.type_of),
                profile_of + 1,
                np.bincount(cell_types, minlength=len(profile_of)),
            ]
        ),
        "cells": cell_patterns + 1,
        "cell_size": cell_sizes.astype(float),
    }


def _pattern_table(counts: Array, pattern_of_column: Indices, absent: Mask) -> Indices:
    """Describe each pattern or profile in a row, shape (patterns, 3 + outcomes).

    A row has the numbers of units, of columns and of outcomes present, and then the outcomes, those first.
    """
    present_first = np.argsort(absent, axis=1, kind="stable") + 1
    return np.column_stack(
        [counts.round(), np.bincount(pattern_of_column), (~absent).sum(axis=1), present_first]
    ).astype(int)
