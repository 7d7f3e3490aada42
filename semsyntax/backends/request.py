"""What a back end is given, and what it gives back."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from time import perf_counter

import numpy as np

from semsyntax.plan.coordinates import Coordinates
from semsyntax.plan.parts import Plan
from semsyntax.plan.scaling.rescaling import convert
from semsyntax.plan.signs import Signs
from semsyntax.support.arrays import Array
from semsyntax.support.counts import check_count
from semsyntax.support.diagnostics import MIN_ESS, Diagnostics, diagnose

_ROUGH_DRAWS = 1_000
RAN_AS_PRINTED = "This is the program that ran."


@dataclass(frozen=True)
class Settings:
    """The user's options for sampling, checked on creation."""

    draws: int  # the number kept from each chain
    tune: int | None  # the number of warm-up iterations; None leaves it to the back end
    chains: int
    cores: int
    progress: bool
    specialize: bool  # whether to run the program that `Model.code` prints
    max_iterations: int | None  # the cap on a JAGS chain's iterations after warm-up
    program: str = ""  # the user's edit of the specialized program
    form: str | None = None  # the form of the program, among its back end's `forms`

    def __post_init__(self) -> None:
        check_count("draws", self.draws, 4)
        if self.tune is not None:
            check_count("tune", self.tune, 0)
        check_count("chains", self.chains, 1)
        check_count("cores", self.cores, 1)
        if self.max_iterations is not None:
            check_count("max_iterations", self.max_iterations, self.draws)

    def with_draws(self, draws: int) -> Settings:
        """Return these settings with another number of draws, and any cap raised to allow that many."""
        cap = None if self.max_iterations is None else max(self.max_iterations, draws)
        return replace(self, draws=draws, max_iterations=cap)

    @property
    def can_converge(self) -> bool:
        """Whether enough draws are kept that a longer run is likely to pass the checks."""
        return self.draws * self.chains >= 1.25 * MIN_ESS


class Timer:
    """The wall-clock seconds that each stage of a fit has taken."""

    def __init__(self) -> None:
        self.seconds = dict.fromkeys(("prepare", "compile", "warm-up", "sample", "collect"), 0.0)

    @contextmanager
    def stage(self, name: str) -> Iterator[None]:
        """Add the time that the `with` block takes to a stage."""
        began = perf_counter()
        yield
        self.seconds[name] += perf_counter() - began

    def move(self, seconds: float, source: str, target: str) -> None:
        """Count some seconds under the stage `target` that were counted under `source`."""
        self.seconds[source] -= seconds
        self.seconds[target] += seconds


@dataclass(frozen=True)
class Probes:
    """The true log posterior's gradient at pairs of opposite points around a centre, in free coordinates.

    The points are as far out as draws are, so what they show is an average over the posterior.
    """

    centre: Array  # shape (K,)
    root: Array  # of a covariance matrix near the posterior's, shape (K, K)
    offsets: Array  # of each pair's first point, in units of `root`, shape (pairs, K)
    gradients: Array  # at `points`

    @property
    def points(self) -> Array:
        """Each pair's first point, and then each pair's second, shape (2 × pairs, K)."""
        return self.centre + np.vstack([self.offsets, -self.offsets]) @ self.root.T

    def quadratic(self, gradients: Array) -> tuple[Array, Array]:
        """Return the slope and the Hessian, in units of `root`, that best give some gradients at the points.

        The difference within a pair is free of the cubic terms, which would be most of the noise.
        """
        first, second = np.split(gradients @ self.root, 2)
        hessian = np.linalg.lstsq(self.offsets, (first - second) / 2)[0]
        return (first + second).mean(axis=0) / 2, (hessian + hessian.T) / 2


@dataclass(frozen=True)
class Request:
    """Everything that a back end needs to sample a plan. K is the number of parameters."""

    plan: Plan  # the plan that is sampled
    reported: Plan  # the same model with the user's own anchors, in which the draws are given back
    coordinates: Coordinates
    settings: Settings
    mode: Array  # the posterior mode in free coordinates, shape (K,)
    starts: Array  # the starting points in free coordinates, shape (chains, K)
    covariance: Array  # the normal approximation's covariance at the mode in free coordinates, shape (K, K)
    modes: Sequence[tuple[Array, float]]  # the stated quantities and the share of each mode with real mass
    values_at_mode: Array  # the mode on lavaan's scale, shape (plan.size,)
    rng: np.random.Generator
    timer: Timer
    # Given where the back end is to sample its stand-in for the likelihood, whose draws are then corrected.
    probes: Probes | None = None

    def stated_at(self, free: Array) -> Array:
        """Convert points in free coordinates, shape (..., K), to the sampled plan's stated quantities."""
        sampled, _ = self.coordinates.constrain(free)
        return self.coordinates.expand(sampled).stated

    def rough_draws(self) -> Array:
        """Return the same reported draws from the normal approximation on every call, shape (draws, K)."""
        noise = np.random.default_rng(0).standard_normal((_ROUGH_DRAWS, len(self.mode)))
        with np.errstate(all="ignore"):
            return self.to_reported(self.stated_at(self.mode + noise @ np.linalg.cholesky(self.covariance).T))

    def aligned_starts(self) -> Array:
        """Return the starting points in sampled coordinates, with each factor facing as it is reported.

        The sampled plan must have the reported one's anchors.
        """
        sampled, _ = self.coordinates.constrain(self.starts)
        stated = self.stated_at(self.starts)
        aligned = Signs(self.reported, self.rough_draws()).align(stated)
        return np.where(aligned * stated < 0, -sampled, sampled)

    def to_reported(self, stated: Array) -> Array:
        """Convert draws of the sampled plan to the reported one, with every factor facing one way."""
        stated = convert(stated, self.plan, self.reported)
        return Signs(self.reported, stated).align(stated)

    def diagnose(self, stated: Array, divergences: int = 0) -> Diagnostics:
        """Diagnose the reported plan's parameters on lavaan's scale, from draws (chains, draws, K)."""
        return diagnose(Coordinates(self.reported).values(stated)[..., : stated.shape[-1]], divergences)


@dataclass(frozen=True)
class Draws:
    """The posterior draws that a back end gives back, and how it got them."""

    stated: Array  # the stated quantities, all in one mode, shape (chains, draws, parameters)
    diagnostics: Diagnostics
    method: str  # how the sampler ran, in words
    # The sampler's statistics under ArviZ's names, each of shape (chains, draws).
    sample_stats: dict[str, Array] = field(default_factory=dict)
    sampled: Array | None = None  # the draws in the sampler's own coordinates, where it has them
    form: str | None = None  # the form of the program that ran, unless it is the usual one
    what_ran: str = ""  # how the program that ran relates to the printed one, in sentences for the report
    # By name, the draws of what an edit added to the program, shape (chains, draws) or (chains, draws, n).
    added: dict[str, Array] = field(default_factory=dict)
