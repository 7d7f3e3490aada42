"""Monte Carlo errors from the means of consecutive batches of draws."""

from dataclasses import dataclass

import numpy as np

from semsyntax.support.arrays import Array, Indices

_BATCHES = 40  # with 4,000 draws, each is ten times the autocorrelation time at which a fit still converges


@dataclass(frozen=True)
class Estimate:
    """A value and its Monte Carlo standard error."""

    value: float
    mcse: float

    def __float__(self) -> float:
        return self.value

    def __repr__(self) -> str:
        return f"{self.value:.3f} (Monte Carlo error {self.mcse:.3f})"


def batch_starts(draws: int) -> Indices:
    """Return the index of the first draw of each batch, for a run of this many draws."""
    return np.linspace(0, draws, min(_BATCHES, draws), endpoint=False).astype(int)


def batch_means(series: Array) -> Array:
    """Return the mean of each batch of a series of shape (draws, ...), in the shape (batches, ...)."""
    starts = batch_starts(len(series))
    return (np.add.reduceat(series, starts).T / np.diff(starts, append=len(series))).T


def error_of_mean(means: Array) -> float:
    """Return the Monte Carlo standard error of a series' mean, given its `batch_means`."""
    return float(np.std(means, ddof=1) / np.sqrt(len(means)))
