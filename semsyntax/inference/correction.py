"""Samples a cheap stand-in for a costly likelihood, and corrects the draws by importance resampling."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from semsyntax.backends.request import Draws, Probes, Request
from semsyntax.errors import SemError
from semsyntax.inference.mode import Mode, scatter
from semsyntax.numeric import psis
from semsyntax.numeric.density import Density
from semsyntax.support.arrays import Array
from semsyntax.support.diagnostics import MIN_ESS
from semsyntax.support.progress import progress_bar

_LEAST_PAIRS = 60  # of probes
_MOST_LENGTHENING = 12  # how many times the draws that were asked for a run may take
_DRAWS_AT_ONCE = 500  # between two steps of the progress bar


class NotCorrectable(SemError):
    """The stand-in is too far from the posterior, or the true likelihood cannot be computed well enough."""


class TrueDensity(NamedTuple):
    """The log posterior that corrects some draws, in free coordinates, and its numerical error among them."""

    at: Callable[[Array], Array]
    error: float


def with_probes(request: Request) -> Request:
    """Probe the true posterior around its mode, and move the request's normal approximation to match."""
    density = Density(request.plan)
    size = len(request.mode)
    root = _symmetric_root(request.covariance)
    # Each set of rows is a random rotation, so every direction is probed equally.
    rotations = np.linalg.qr(request.rng.standard_normal((math.ceil(_LEAST_PAIRS / size), size, size))).Q
    probes = Probes(request.mode, root, math.sqrt(size) * rotations.reshape(-1, size), np.empty(0))
    for _ in range(20):
        gradients = density.gradients(probes.points)
        is_possible = np.isfinite(gradients).all(axis=1).reshape(2, -1).all(axis=0)
        if is_possible.all():
            break
        probes = replace(probes, offsets=probes.offsets * np.where(is_possible, 1, 0.5)[:, None])
    else:
        raise NotCorrectable("the mode lies at the edge of the possible values")
    probes = replace(probes, gradients=gradients)

    slope, hessian = probes.quadratic(gradients)
    precisions, axes = np.linalg.eigh(-hessian)
    spread = axes / np.sqrt(np.clip(precisions, 0.2, 5))
    centre = request.mode + root @ spread @ spread.T @ slope
    if not np.isfinite(height := float(density(centre))):
        return replace(request, probes=probes)
    covariance = root @ spread @ spread.T @ root.T
    starts = scatter(density, Mode(centre, height, covariance, True), request.settings.chains, request.rng)
    return replace(request, covariance=covariance, starts=starts, probes=probes)


def _symmetric_root(covariance: Array) -> Array:
    """Return the root that keeps each whitened coordinate closest to its own parameter."""
    sd = np.sqrt(np.diag(covariance))
    eigenvalues, vectors = np.linalg.eigh(covariance / np.outer(sd, sd))
    return sd[:, None] * (vectors * np.sqrt(np.maximum(eigenvalues, 1e-14))) @ vectors.T


def sample_corrected(
    sample: Callable[[Request], Draws],
    true_density: Callable[[Request, Draws], TrueDensity],
    request: Request,
) -> Draws:
    """Sample the stand-in, and resample each chain by the true density, for longer if too few draws count.

    A draw that is taken twice stays in its place, so the diagnostics count what the weights cost.
    """
    settings = request.settings
    length = settings.draws
    while True:
        draws = sample(replace(request, settings=settings.with_draws(length)))
        with request.timer.stage("collect"):
            density = true_density(request, draws)
            weights, pareto_k = _weights(request, draws, density)
            corrected = _resampled(request, draws, weights)
        share = weights.sum() ** 2 / np.square(weights).sum() / weights.size
        note = f"; corrected by weights that keep {share:.0%} of the draws (Pareto k {pareto_k:.2f})"
        corrected = replace(
            corrected, method=f"{draws.method}{note}; log-likelihood error {density.error:.1g}"
        )
        diagnostics = corrected.diagnostics
        is_reliable = pareto_k <= max(psis.good_k(weights.size), 0.5) or share > 0.8
        if is_reliable and not (diagnostics.problems and settings.can_converge):
            return corrected
        least_ess = min(diagnostics.min_ess_bulk, diagnostics.min_ess_tail)
        length = math.ceil(length * max(2, 2 * MIN_ESS / least_ess if settings.can_converge else 0))
        if diagnostics.divergences or pareto_k > 1 or not length <= _MOST_LENGTHENING * settings.draws:
            problem = "; ".join(diagnostics.problems) or "its weights are too uneven"
            raise NotCorrectable(f"the stand-in's draws could not be corrected ({problem}{note})")


def _weights(request: Request, draws: Draws, density: TrueDensity) -> tuple[Array, float]:
    """Return the draws' smoothed importance weights, shape (chains, draws), and their Pareto k."""
    assert draws.sampled is not None
    with np.errstate(all="ignore"):
        free = request.coordinates.unconstrain(draws.sampled).reshape(-1, len(request.mode))
    log_densities: list[float] = []
    with progress_bar(
        "Correcting the draws", request.settings.progress, len(free), lambda: len(log_densities)
    ):
        for points in np.array_split(free, math.ceil(len(free) / _DRAWS_AT_ONCE)):
            log_densities.extend(density.at(points))
    log_weights = np.array(log_densities) - draws.sample_stats["lp"].ravel()
    weights = np.exp(log_weights - log_weights.max())[None]
    (pareto_k,) = psis.smooth(weights, relative_ess=1.0)
    return weights.reshape(draws.stated.shape[:2]), float(pareto_k)


def _resampled(request: Request, draws: Draws, weights: Array) -> Draws:
    """Take as many draws from each chain as were asked for, at even steps along its cumulative weights."""
    count = request.settings.draws
    by_chain = [
        np.searchsorted(np.cumsum(chain), (np.arange(count) + request.rng.random()) / count * chain.sum())
        for chain in weights
    ]
    kept = np.arange(len(weights))[:, None], np.minimum(by_chain, weights.shape[1] - 1)
    return replace(
        draws,
        stated=draws.stated[kept],
        diagnostics=request.diagnose(draws.stated[kept], draws.diagnostics.divergences),
        sample_stats={name: statistic[kept] for name, statistic in draws.sample_stats.items()},
        sampled=None,
    )
