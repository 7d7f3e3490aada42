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


def splits(levels: Levels) -> dict[str, list[int]]:
    """Positions among each level's outcomes, counted from 0."""
    return {
        name: [column - len(block.structure.covariates) for column in own]
        for name, own, block in zip(SPLITS, levels.split, levels.blocks, strict=True)
    }


def level_data(levels: Levels) -> dict[str, Any]:
    """Positions count from 1."""
    nesting, (cases, clusters) = levels.design.pooled, levels.statistics
    fixed = [len(block.structure.covariates) for block in levels.blocks]
    types, profile_of = len(nesting.profile_of), nesting.profile_of
    by_profile = np.bincount(profile_of, nesting.clusters_by_type)
    return {
        "cases": np.vstack([nesting.weight * nesting.ones[nesting.owner], cases]),
        "clusters": np.vstack([nesting.ones, clusters]),
        "weight": nesting.weight,
        "owner": np.where(nesting.weight > 0, nesting.owner, len(nesting.ones)) + 1,
        "patterns": _patterns(nesting.cases_by_pattern, nesting.pattern, nesting.patterns[:, fixed[0] :]),
        "profiles": _patterns(by_profile, profile_of[nesting.type_of], nesting.profiles[:, fixed[1] :]),
        "types": np.column_stack(
            [
                nesting.clusters_by_type.astype(int),
                np.bincount(nesting.type_of),
                profile_of + 1,
                np.bincount(nesting.cells[:, 0], minlength=types),
            ]
        ),
        "cells": nesting.cells[:, 1] + 1,
        "cell_size": nesting.cells[:, 2].astype(float),
    }


def _patterns(counts: Array, of_columns: Indices, absent: Mask) -> Indices:
    present_first = np.argsort(absent, axis=1, kind="stable") + 1
    return np.column_stack(
        [counts.round(), np.bincount(of_columns), (~absent).sum(axis=1), present_first]
    ).astype(int)
