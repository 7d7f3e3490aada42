"""Reads the cases of a model with ordinal variables."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from semsyntax.data.sample import Sample, guiding_sample
from semsyntax.support.arrays import Array


def summarize_ordinal(items: Collection[str], names: tuple[str, ...], cases: Array, where: str) -> Sample:
    """Summarize one group's cases, giving each ordinal variable a mean of 0 and an SD of 1."""
    sample = guiding_sample(names, cases, items, where)
    is_item = np.isin(names, list(items))
    scale = np.where(is_item, sample.sd, 1)
    return replace(
        sample, mean=sample.mean * ~is_item, cov=sample.cov / np.outer(scale, scale), sd=sample.sd / scale
    )
