"""Looks for the posterior's other modes, and chooses the one to sample around."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import reduce
from itertools import combinations, islice
from operator import xor

import numpy as np

from semsyntax.frontend.priors.prior import UNBOUNDED
from semsyntax.inference.guess import guesses
from semsyntax.inference.mode import Mode, climb, rough_draws
from semsyntax.numeric.density import Density
from semsyntax.plan.directions import Patterns
from semsyntax.plan.scaling.scales import Variable, ends
from semsyntax.plan.signs import Factors, Signs, flipped_by, inexact_reflections, turned_around
from semsyntax.support.arrays import Array

REAL_SHARE = 0.02  # of the posterior, from which a mode must be among the draws
_BACKWARDS = math.log(1e-3)  # the weight of a mode that meets a constraint by turning a factor around
_CLOSE_CALL = 0.2  # of the best weighted mass; far wider than its error, so that no seed decides
_FAR_BELOW = 15.0  # in log density: no width makes up for more
_WELL_DETERMINED = 5.0  # a loading over its posterior SD
_VALLEY = 1.0  # in log density: a sampler crosses a shallower one at will
_WEIGHING_DRAWS = 400


@dataclass(frozen=True)
class _Effort:
    nearby: int  # starts around the first guess
    wide: int  # starts anywhere, for a model of a kind that has several modes
    all_reflections: int  # up to so many independent reflections, every combination is tried


_THOROUGH = _Effort(nearby=1, wide=24, all_reflections=4)
_THRIFTY = _Effort(nearby=0, wide=4, all_reflections=2)  # for gradients by finite differences


def search(density: Density, guess: Array, first: Mode, rng: np.random.Generator) -> list[tuple[Mode, float]]:
    """Return the modes that hold real mass with their shares, the one to sample around first.

    `first` was reached from the `guess`.
    """
    found = _Search(density, guess, first, rng)
    found.try_reflections()
    before = found.best
    found.try_other_starts()
    if found.best is not before:
        found.try_reflections()
    return _with_shares(density, found.modes, rng)


class _Search:
    def __init__(self, density: Density, guess: Array, first: Mode, rng: np.random.Generator) -> None:
        self._density, self._plan, self._guess, self._rng = density, density.plan, guess, rng
        self._effort = _THOROUGH if density.plan.family.strategy.has_analytic_score else _THRIFTY
        self._patterns = Patterns(density.plan)
        self.modes = [first]
        sharing: dict[tuple[int, ...], set[Variable]] = {}
        for copies in self._patterns.copies.values():
            cells = [
                cell for factor in copies for cell in self._patterns.cells[factor] if not cell.row.small_sd
            ]
            if own := sorted({c.slot for c in cells if c.slot is not None and self._plan.parameter(c)}):
                sharing.setdefault(tuple(own), set()).update(copies)  # and waves with the same loadings
        # By factor, with its copies in other groups: its free loadings.
        self._loadings = {frozenset(factors): list(own) for own, factors in sharing.items()}

    @property
    def best(self) -> Mode:
        return max(self.modes, key=lambda mode: mode.log_density)

    def try_reflections(self) -> None:
        """Climb from the mirror images that ties, constraints, priors or markers make different modes."""
        turnable = [own for own in self._loadings if not self._has_marker(own) or self._is_weak(own)]
        moves = inexact_reflections(self._plan, turnable, frozenset().union(*self._loadings))
        if len(moves) <= self._effort.all_reflections:
            origin = self.best
            for count in range(1, len(moves) + 1):
                for chosen in combinations(moves, count):
                    self._try(self._reflected(origin, reduce(xor, chosen)))
            return
        before = None
        while self.best is not before:
            before = self.best
            for move in dict.fromkeys([*moves, *turnable]):
                self._try(self._reflected(self.best, move))

    def try_other_starts(self) -> None:
        for guess in islice(guesses(self._density), 1, None):
            self._try(guess)
        for _ in range(self._effort.nearby):
            self._try(self._guess + 0.3 * self._density.units * self._rng.standard_normal(len(self._guess)))
        for start in self._wide_starts():
            self._try(start)

    def _wide_starts(self) -> Iterator[Array]:
        """Draw all paths anew, and in turn just one doubtful factor's loadings at the best mode."""
        plan, units = self._plan, self._density.units
        doubtful = [
            own
            for factors, own in self._loadings.items()
            if self._is_weak(factors) or self._overlaps(factors)
        ]
        has_loops = any(block.structure.loops for block in plan.blocks)
        if not (doubtful or has_loops or plan.design.equations.solved):
            return
        paths = sorted({*plan.of_kind("loading", "regression", "weight"), *plan.constrained})
        paths = [k for k in paths if not plan.parameters[k].cell.row.small_sd]
        for number in range(self._effort.wide):
            if doubtful and number % 2:
                start, redrawn = self.best.free.copy(), doubtful[number // 2 % len(doubtful)]
                variances = plan.of_kind("variance")
                start[variances] = self._guess[variances]  # one near zero would stay there
            else:
                start, redrawn = self._guess.copy(), paths
            kept = self._guess[redrawn] * self._density.coordinates.bounded[redrawn]
            start[redrawn] = kept + 0.6 * units[redrawn] * self._rng.standard_normal(len(redrawn))
            yield start

    def _try(self, start: Array) -> None:
        if not np.isfinite(self._density(start)):
            return
        mode = climb(self._density, start, self.modes)
        if not any(mode is own for own in self.modes) and self._faces_one_way(mode):
            self.modes.append(mode)

    def _reflected(self, mode: Mode, factors: Factors) -> Array:
        """A parameter with a bound has no mirror image, so it starts again from the guess."""
        flipped = flipped_by(self._plan, factors)
        bounds = [parameter.prior.bounds for parameter in self._plan.parameters]
        is_bounded = np.array([lower != -upper for lower, upper in bounds])
        is_bounded[
            [gap.parameter for gap in self._plan.region.reparameterizations if gap.bounds != UNBOUNDED]
        ] = True
        return np.where(flipped, np.where(is_bounded, self._guess, -mode.free), mode.free)

    def _has_marker(self, factors: Factors) -> bool:
        return any(cell.slot is None for factor in factors for cell in self._patterns.cells[factor])

    def _is_weak(self, factors: Factors) -> bool:
        """Say whether no loading is far from zero. Under a weak marker, none is."""
        own, mode = self._loadings[factors], self.best
        distance = np.abs(mode.free[own]) / np.sqrt(np.diag(mode.covariance)[own])
        return bool((distance < _WELL_DETERMINED).all())

    def _overlaps(self, factors: Factors) -> bool:
        """Say whether under two indicators are the factor's alone, as in a bifactor model."""
        factor = min(factors)
        loadings = [
            cell
            for cell in self._plan.blocks[factor[0] - 1].paths
            if cell.row.op == "=~" and not cell.row.small_sd
        ]
        own = {cell.target for cell in loadings if ends(cell.row)[1] == factor}
        shared = {cell.target for cell in loadings if ends(cell.row)[1] != factor}
        return bool(own & shared) and len(own - shared) < 2

    def _faces_one_way(self, mode: Mode) -> bool:
        """Say whether the factors without markers can face one way in all groups, by exact reflections."""
        in_groups = [
            own
            for own in self._patterns.copies.values()
            if len(own) > 1 and not self._has_marker(frozenset(own))
        ]
        if not in_groups:
            return True
        stated = self._density.prior(mode.free)[0].stated
        values = self._density.coordinates.values(Signs(self._plan, stated).align(stated))
        loadings = {factor: self._patterns.loadings(factor, values) for own in in_groups for factor in own}
        patterns = self._patterns.find(loadings)
        return all(len({bool(patterns[f].agreement(loadings[f]) < 0) for f in own}) == 1 for own in in_groups)


def _with_shares(density: Density, modes: list[Mode], rng: np.random.Generator) -> list[tuple[Mode, float]]:
    plan, top = density.plan, max(mode.log_density for mode in modes)
    modes = sorted(modes, key=lambda mode: -mode.log_density)
    if not plan.region.rejection_constraints:  # which may rule out the highest
        modes = [mode for mode in modes if mode.log_density > top - _FAR_BELOW]
    modes = _distinct(density, modes)
    modes = [replace(mode, covariance=density.inverse_hessian(mode.free, mode.covariance)) for mode in modes]
    if len(modes) == 1:
        return [(modes[0], 1.0)]
    masses = np.array([_log_mass(density, mode, rng) for mode in modes])
    if not np.isfinite(masses).any():
        return [(modes[0], 1.0)]
    # Which way a factor faces is a convention, so modes with other directions compete only in a close call.
    turned = turned_around(plan, density.prior(np.array([mode.free for mode in modes]))[0].stated)
    backwards = np.delete(turned, plan.of_kind("loading"), axis=1)  # a bound on a loading sets its direction
    masses += _BACKWARDS * backwards.sum(axis=1)
    chosen = masses.argmax()
    shares = np.exp(masses - masses[chosen])
    is_rival = (backwards != backwards[chosen]).any(axis=1) & (shares > _CLOSE_CALL)
    shares *= is_rival | (turned == turned[chosen]).all(axis=1)
    shares /= shares.sum()
    return [
        (modes[at], float(shares[at]))
        for at in np.argsort(-shares)
        if shares[at] >= REAL_SHARE or at == chosen
    ]


def _distinct(density: Density, modes: list[Mode]) -> list[Mode]:
    """Keep the peaks that a valley parts from each higher one, and from its exact mirror images."""
    if len(modes) == 1:
        return modes
    stated = density.prior(np.array([mode.free for mode in modes]))[0].stated
    is_reflected = Signs(density.plan, stated[0]).align(stated) * stated < 0

    def is_parted(lower: int, higher: int) -> bool:
        image = np.where(is_reflected[lower] ^ is_reflected[higher], -modes[lower].free, modes[lower].free)
        if modes[higher].is_near(image):
            return False
        between = np.linspace(image, modes[higher].free, 9)[1:-1]
        return bool(density(between).min() < modes[lower].log_density - _VALLEY)

    kept = [0]
    for at in range(1, len(modes)):
        if modes[at].is_peak and all(is_parted(at, higher) for higher in kept):
            kept.append(at)
    return [modes[at] for at in kept]


def _log_mass(density: Density, mode: Mode, rng: np.random.Generator) -> float:
    """Weigh a mode by importance sampling from its normal approximation, up to a constant."""
    free, z = rough_draws(mode, _WEIGHING_DRAWS, rng)
    with np.errstate(all="ignore"):
        point = density.prior(free)[0]
        log_weights = density(free) + density.log_squeeze(point) + np.square(z).sum(axis=1) / 2
        log_weights[
            np.isnan(log_weights) | ~density.plan.region.meets_rejection_constraints(point.stated)
        ] = -np.inf
    return float(np.logaddexp.reduce(log_weights) + np.linalg.slogdet(mode.covariance).logabsdet / 2)
