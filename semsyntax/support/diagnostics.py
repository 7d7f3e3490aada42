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

_CHUNK_ELEMENTS = 100_000


@dataclass(frozen=True)
class Diagnostics:
    """One figure for each free parameter, and the sampler's own counts."""

    rhat: Array
    ess_bulk: Array
    ess_tail: Array
    divergences: int = 0
    missed_mode: str = ""  # in words: another mode that holds real mass, and that the draws leave out

    @property
    def max_rhat(self) -> float:
        return float(self.rhat.max())

    @property
    def min_ess_bulk(self) -> float:
        return float(self.ess_bulk.min())

    @property
    def min_ess_tail(self) -> float:
        return float(self.ess_tail.min())

    @property
    def problems(self) -> list[str]:
        """Empty if the draws pass every check. A figure that is NaN fails."""
        found = []
        if not self.max_rhat <= MAX_RHAT:
            found.append(f"R-hat reaches {self.max_rhat:.3f} (limit {MAX_RHAT})")
        for name, ess in (("bulk", self.min_ess_bulk), ("tail", self.min_ess_tail)):
            if not ess >= MIN_ESS:
                found.append(f"{name} ESS falls to {ess:.0f} (needed {MIN_ESS})")
        if self.divergences:
            found.append(f"{self.divergences} divergent transition{'s' * (self.divergences > 1)}")
        if self.missed_mode:
            found.append(self.missed_mode)
        return found

    def __repr__(self) -> str:
        return (
            f"Diagnostics(max_rhat={self.max_rhat:.3f}, min_ess_bulk={self.min_ess_bulk:.0f}, "
            f"min_ess_tail={self.min_ess_tail:.0f}, divergences={self.divergences})"
        )


def diagnose(draws: Array, divergences: int = 0) -> Diagnostics:
    """`draws` is chains by draws by quantities. A quantity that never moves gets NaN."""
    series = np.moveaxis(draws, -1, 0)
    step = max(1, _CHUNK_ELEMENTS // (draws.shape[0] * draws.shape[1]))
    figures = np.full((3, len(series)), np.nan)
    moving = np.flatnonzero(
        np.isfinite(series).all(axis=(1, 2)) & (series != series[:, :1, :1]).any(axis=(1, 2))
    )
    with np.errstate(all="ignore"):
        for first in range(0, len(moving), step):
            chunk = moving[first : first + step]
            figures[:, chunk] = _figures(series[chunk])
    return Diagnostics(figures[0], figures[1], figures[2], divergences)


def _figures(series: Array) -> tuple[Array, Array, Array]:
    half = series.shape[-1] // 2
    split = np.concatenate([series[..., :half], series[..., -half:]], axis=1)
    scores = _normal_scores(split)
    folded = _normal_scores(np.abs(split - np.median(split, axis=(1, 2), keepdims=True)))
    low, high = np.quantile(np.sort(series.reshape(len(series), -1)), [0.05, 0.95], axis=1)[..., None, None]
    tail = np.minimum(_ess((split <= low).astype(float)), _ess((split <= high).astype(float)))
    return np.maximum(_rhat(scores), _rhat(folded)), _ess(scores), tail


@lru_cache(maxsize=4)
def _score_of_doubled_rank(count: int) -> Array:
    quantile = NormalDist().inv_cdf
    return np.array([quantile((twice / 2 + 0.625) / (count + 0.25)) for twice in range(2 * count - 1)])


def _normal_scores(series: Array) -> Array:
    flat = series.reshape(len(series), -1)
    count = flat.shape[1]
    order = np.argsort(flat, axis=1)
    tied = np.diff(np.take_along_axis(flat, order, axis=1), axis=1) == 0
    # Equal draws share the mean of their first and last rank.
    first = np.tile(np.arange(count), (len(flat), 1))
    last = first.copy()
    first[:, 1:][tied], last[:, :-1][tied] = 0, count
    twice = np.maximum.accumulate(first, axis=1) + np.minimum.accumulate(last[:, ::-1], axis=1)[:, ::-1]
    scores = np.empty_like(flat)
    np.put_along_axis(scores, order, _score_of_doubled_rank(count)[twice], axis=1)
    return scores.reshape(series.shape)


def _rhat(series: Array) -> Array:
    length = series.shape[-1]
    within = series.var(axis=-1, ddof=1).mean(axis=-1)
    return np.sqrt(series.mean(axis=-1).var(axis=-1, ddof=1) / within + (length - 1) / length)


def _ess(series: Array) -> Array:
    _, chains, length = series.shape
    means = series.mean(axis=-1)
    padded = 1 << (2 * length - 1).bit_length()
    spectrum = np.fft.rfft(series - means[..., None], padded)
    power = (np.square(spectrum.real) + np.square(spectrum.imag)).mean(axis=1)
    autocovariance = np.fft.irfft(power, padded)[:, :length] / length
    within = autocovariance[:, :1] * length / (length - 1)
    rho = 1 - (within - autocovariance) / (autocovariance[:, :1] + means.var(axis=-1, ddof=1, keepdims=True))
    rho[:, 0] = 1

    # Geyer's initial monotone sequence: sums of adjacent lags, up to the first that is not positive.
    count = max(1, (length - 1) // 2)
    even = rho[:, 0 : 2 * count : 2]
    pairs = even + rho[:, 1 : 2 * count : 2]
    kept = np.logical_and.accumulate(pairs > 0, axis=1)
    kept[:, -1] = False
    stop = np.arange(len(series)), kept.sum(axis=1)
    next_even = np.where(pairs[stop] >= 0, even[stop], np.maximum(even[stop], 0))
    time = 2 * (np.minimum.accumulate(pairs, axis=1) * kept).sum(axis=1) - 1 + next_even
    return chains * length / np.maximum(time, 1 / np.log10(chains * length))
