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


@dataclass(frozen=True)
class Settings:
    draws: int
    tune: int | None
    chains: int
    cores: int
    progress: bool
    specialize: bool
    max_iterations: int | None
    program: str = ""  # the user's edit of the specialized one
    form: str | None = None  # of the JAGS program

    def __post_init__(self) -> None:
        for name, least in (
            ("draws", 4),
            ("tune", 0),
            ("chains", 1),
            ("cores", 1),
            ("max_iterations", self.draws),
        ):
            value = getattr(self, name)
            if value is not None or name not in {"tune", "max_iterations"}:
                check_count(name, value, least)

    def lengthened(self, draws: int) -> Settings:
        return replace(
            self, draws=draws, max_iterations=self.max_iterations and max(self.max_iterations, draws)
        )

    @property
    def can_converge(self) -> bool:
        """With fewer draws than this, a longer run is unlikely to pass the checks."""
        return self.draws * self.chains >= 1.25 * MIN_ESS


class Timer:
    """Wall-clock seconds by stage."""

    def __init__(self) -> None:
        self.seconds = dict.fromkeys(("prepare", "compile", "warm-up", "sample", "collect"), 0.0)

    @contextmanager
    def stage(self, name: str) -> Iterator[None]:
        began = perf_counter()
        yield
        self.seconds[name] += perf_counter() - began

    def move(self, seconds: float, source: str, target: str) -> None:
        self.seconds[source] -= seconds
        self.seconds[target] += seconds


@dataclass(frozen=True)
class Request:
    plan: Plan  # what is sampled
    reported: Plan  # the same with the user's own anchors, in which the draws are given back
    coordinates: Coordinates
    settings: Settings
    mode: Array  # in free coordinates
    starts: Array  # chains by parameters, in free coordinates
    covariance: Array  # of the normal approximation at the mode, in free coordinates
    modes: Sequence[tuple[Array, float]]  # those with real mass: their stated quantities, and their shares
    values_at_mode: Array  # on lavaan's scale
    rng: np.random.Generator
    timer: Timer

    def report(self, stated: Array) -> Array:
        """Give draws of the sampled plan as draws of the reported one, with every factor facing one way."""
        stated = convert(stated, self.plan, self.reported)
        return Signs(self.reported, stated).align(stated)

    def diagnose(self, stated: Array, divergences: int = 0) -> Diagnostics:
        """Judge the reported plan's free parameters, on lavaan's scale."""
        return diagnose(Coordinates(self.reported).values(stated)[..., : stated.shape[-1]], divergences)


@dataclass(frozen=True)
class Draws:
    stated: Array  # chains by draws by parameters, all in one mode
    diagnostics: Diagnostics
    method: str  # how the sampler ran, in words
    sample_stats: dict[str, Array] = field(default_factory=dict)  # chains by draws, under ArviZ's names
    sampled: Array | None = None  # in the sampler's own coordinates, where it has them
    form: str | None = None  # of the program that ran, unless it is the usual one
