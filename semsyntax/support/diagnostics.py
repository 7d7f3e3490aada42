"""R-hat and effective sample sizes for all parameters at once, and the verdict on them.

The estimators are those of Vehtari, Gelman, Simpson, Carpenter and Bürkner (2021), and a test holds
them to ArviZ's. ArviZ itself takes longer to import than a small model takes to fit.
"""

from dataclasses import dataclass
from functools import lru_cache
from statistics import NormalDist

import numpy as np

from semsyntax.support.arrays import Array

MAX_RHAT = 1.01
MIN_ESS = 400

_CHUNK_ELEMENTS = 100_000  # about how many draws, over all quantities, are worked on at once


@dataclass(frozen=True)
class Diagnostics:
    """The convergence diagnostics of a run.

    Each array has one figure for each free parameter. `divergences` is the sampler's own count.
    """

    rhat: Array
    ess_bulk: Array
    ess_tail: Array
    divergences: int = 0
    missed_mode: str = ""  # in words: another mode that holds real mass, and that the draws leave out

    @property
    def max_rhat(self) -> float:
        """The largest R-hat of any parameter."""
        return float(self.rhat.max())

    @property
    def min_ess_bulk(self) -> float:
        """The smallest bulk effective sample size of any parameter."""
        return float(self.ess_bulk.min())

    @property
    def min_ess_tail(self) -> float:
        """The smallest tail effective sample size of any parameter."""
        return float(self.ess_tail.min())

    @property
    def problems(self) -> list[str]:
        """The checks that the draws fail, in words; empty if they pass all. A figure that is NaN fails."""
        problems = []
        if not self.max_rhat <= MAX_RHAT:
            problems.append(f"R-hat reaches {self.max_rhat:.3f} (limit {MAX_RHAT})")
        for name, ess in (("bulk", self.min_ess_bulk), ("tail", self.min_ess_tail)):
            if not ess >= MIN_ESS:
                problems.append(f"{name} ESS falls to {ess:.0f} (needed {MIN_ESS})")
        if self.divergences:
            noun = "transitions" if self.divergences > 1 else "transition"
            problems.append(f"{self.divergences} divergent {noun}")
        if self.missed_mode:
            problems.append(self.missed_mode)
        return problems

    def __repr__(self) -> str:
        return (
            f"Diagnostics(max_rhat={self.max_rhat:.3f}, min_ess_bulk={self.min_ess_bulk:.0f}, "
            f"min_ess_tail={self.min_ess_tail:.0f}, divergences={self.divergences})"
        )


def diagnose(draws: Array, divergences: int = 0) -> Diagnostics:
    """Compute R-hat and the effective sample sizes of draws of shape (chains, draws, quantities).

    A quantity that never moves, or that is not always finite, gets NaN.
    """
    series = np.moveaxis(draws, -1, 0)
    chunk_size = max(1, _CHUNK_ELEMENTS // (draws.shape[0] * draws.shape[1]))
    figures = np.full((3, len(series)), np.nan)
    moving = np.flatnonzero(
        np.isfinite(series).all(axis=(1, 2)) & (series != series[:, :1, :1]).any(axis=(1, 2))
    )
    with np.errstate(all="ignore"):
        for first in range(0, len(moving), chunk_size):
            chunk = moving[first : first + chunk_size]
            figures[:, chunk] = _figures(series[chunk])
    rhat, ess_bulk, ess_tail = figures
    return Diagnostics(rhat, ess_bulk, ess_tail, divergences)


def _figures(series: Array) -> tuple[Array, Array, Array]:
    """Return the split R-hat, bulk ESS and tail ESS of series of shape (quantities, chains, draws)."""
    half = series.shape[-1] // 2
    split = np.concatenate([series[..., :half], series[..., -half:]], axis=1)
    scores = _normal_scores(split)
    folded = _normal_scores(np.abs(split - np.median(split, axis=(1, 2), keepdims=True)))
    low, high = np.quantile(np.sort(series.reshape(len(series), -1)), [0.05, 0.95], axis=1)[..., None, None]
    tail = np.minimum(_ess((split <= low).astype(float)), _ess((split <= high).astype(float)))
    return np.maximum(_rhat(scores), _rhat(folded)), _ess(scores), tail


@lru_cache(maxsize=4)
def _score_of_doubled_rank(count: int) -> Array:
    """Tabulate the normal score Φ⁻¹((r - 3/8) / (count + 1/4)) of each rank r, at the index 2 (r - 1).

    Doubling makes whole numbers of the mean ranks of ties.
    """
    quantile = NormalDist().inv_cdf
    return np.array([quantile((doubled / 2 + 0.625) / (count + 0.25)) for doubled in range(2 * count - 1)])


def _normal_scores(series: Array) -> Array:
    """Replace each draw by the normal score of its rank among all of its quantity's draws."""
    flat = series.reshape(len(series), -1)
    count = flat.shape[1]
    order = np.argsort(flat, axis=1)
    tied = np.diff(np.take_along_axis(flat, order, axis=1), axis=1) == 0
    # Equal draws share the mean of their first and last rank.
    first = np.tile(np.arange(count), (len(flat), 1))
    last = first.copy()
    first[:, 1:][tied] = 0
    last[:, :-1][tied] = count
    doubled = np.maximum.accumulate(first, axis=1) + np.minimum.accumulate(last[:, ::-1], axis=1)[:, ::-1]
    scores = np.empty_like(flat)
    np.put_along_axis(scores, order, _score_of_doubled_rank(count)[doubled], axis=1)
    return scores.reshape(series.shape)


def _rhat(series: Array) -> Array:
    """Return each quantity's potential scale reduction, from series of shape (quantities, chains, draws)."""
    length = series.shape[-1]
    within = series.var(axis=-1, ddof=1).mean(axis=-1)
    return np.sqrt(series.mean(axis=-1).var(axis=-1, ddof=1) / within + (length - 1) / length)


def _ess(series: Array) -> Array:
    """Return each quantity's effective sample size, from series of shape (quantities, chains, draws)."""
    _, chains, length = series.shape
    time = _autocorrelation_time(_autocorrelations(series))
    return chains * length / np.maximum(time, 1 / np.log10(chains * length))


def _autocorrelations(series: Array) -> Array:
    """Return the autocorrelations pooled over chains, shape (quantities, lags), by Fourier transform."""
    length = series.shape[-1]
    means = series.mean(axis=-1)
    padded_length = 1 << (2 * length - 1).bit_length()
    spectrum = np.fft.rfft(series - means[..., None], padded_length)
    power = (np.square(spectrum.real) + np.square(spectrum.imag)).mean(axis=1)
    autocovariance = np.fft.irfft(power, padded_length)[:, :length] / length
    within = autocovariance[:, :1] * length / (length - 1)
    rho = 1 - (within - autocovariance) / (autocovariance[:, :1] + means.var(axis=-1, ddof=1, keepdims=True))
    rho[:, 0] = 1
    return rho


def _autocorrelation_time(rho: Array) -> Array:
    """Return the integrated autocorrelation time, from autocorrelations of shape (quantities, lags).

    This is Geyer's initial monotone sequence: sums of adjacent lags, up to the first that is not positive.
    """
    pair_count = max(1, (rho.shape[1] - 1) // 2)
    even = rho[:, 0 : 2 * pair_count : 2]
    pairs = even + rho[:, 1 : 2 * pair_count : 2]
    kept = np.logical_and.accumulate(pairs > 0, axis=1)
    kept[:, -1] = False
    first_dropped = np.arange(len(rho)), kept.sum(axis=1)
    next_even = np.where(pairs[first_dropped] >= 0, even[first_dropped], np.maximum(even[first_dropped], 0))
    return 2 * (np.minimum.accumulate(pairs, axis=1) * kept).sum(axis=1) - 1 + next_even
