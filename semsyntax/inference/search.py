"""Looks for the posterior's other modes, and chooses the one to sample around."""

import math
from collections.abc import Iterable, Iterator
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
from semsyntax.plan.parts import Plan
from semsyntax.plan.scaling.scales import Variable, ends
from semsyntax.plan.signs import Factors, Signs, flipped_by, inexact_reflections, turned_around
from semsyntax.support.arrays import Array

REAL_SHARE = 0.02  # the share of the posterior from which a mode must be among the draws
_BACKWARDS = math.log(1e-3)  # the log weight of a mode that meets a constraint by turning a factor around
_CLOSE_CALL = 0.2  # a share of the best weighted mass; far wider than its error, so that no seed decides
_FAR_BELOW = 15.0  # a difference in log density so large that no mode's width makes up for it
_WELL_DETERMINED = 5.0  # the ratio of a loading to its posterior SD from which it counts as far from zero
_VALLEY = 1.0  # the depth in log density that parts two modes; a sampler crosses a shallower valley at will
_WEIGHING_DRAWS = 400  # for the importance sampling of each mode's mass


@dataclass(frozen=True)
class _Effort:
    """How many starting points the search tries."""

    nearby: int  # the number of starts around the first guess
    wide: int  # the number of starts anywhere, for a model of a kind that has several modes
    all_reflections: int  # up to so many independent reflections, every combination is tried


_THOROUGH = _Effort(nearby=1, wide=24, all_reflections=4)
_THRIFTY = _Effort(nearby=0, wide=4, all_reflections=2)  # for a likelihood that is costly


def search(density: Density, guess: Array, first: Mode, rng: np.random.Generator) -> list[tuple[Mode, float]]:
    """Return the modes that hold real mass with their shares, the one to sample around first.

    `first` was reached from the `guess`.
    """
    mode_search = _ModeSearch(density, guess, first, rng)
    mode_search.try_reflections()
    best_so_far = mode_search.best
    mode_search.try_other_starts()
    if mode_search.best is not best_so_far:
        mode_search.try_reflections()
    return _with_shares(density, mode_search.modes, rng)


class _ModeSearch:
    """Climbs from one starting point after another, and collects the modes that it reaches."""

    def __init__(self, density: Density, guess: Array, first: Mode, rng: np.random.Generator) -> None:
        self._density = density
        self._plan = density.plan
        self._guess = guess
        self._rng = rng
        self._effort = _THOROUGH if density.plan.family.strategy.has_cheap_likelihood else _THRIFTY
        self._patterns = Patterns(density.plan)
        self._loadings = _free_loadings(density.plan, self._patterns)
        self.modes = [first]

    @property
    def best(self) -> Mode:
        """The highest mode so far."""
        return max(self.modes, key=lambda mode: mode.log_density)

    def try_reflections(self) -> None:
        """Climb from the mirror images that ties, constraints, priors or markers make different modes."""
        turnable = [
            factors for factors in self._loadings if not self._has_marker(factors) or self._is_weak(factors)
        ]
        reflections = inexact_reflections(self._plan, turnable, frozenset().union(*self._loadings))
        if len(reflections) <= self._effort.all_reflections:
            start = self.best
            for count in range(1, len(reflections) + 1):
                for combination in combinations(reflections, count):
                    self._climb_from(self._reflected(start, reduce(xor, combination)))
            return
        # There are too many combinations, so try one reflection at a time until none gives a higher mode.
        previous_best = None
        while self.best is not previous_best:
            previous_best = self.best
            for reflection in dict.fromkeys([*reflections, *turnable]):
                self._climb_from(self._reflected(self.best, reflection))

    def try_other_starts(self) -> None:
        """Climb from the other guesses, from random points near the first, and from wider random points."""
        for guess in islice(guesses(self._density), 1, None):
            self._climb_from(guess)
        for _ in range(self._effort.nearby):
            noise = 0.3 * self._density.units * self._rng.standard_normal(len(self._guess))
            self._climb_from(self._guess + noise)
        for start in self._wide_starts():
            self._climb_from(start)

    def _wide_starts(self) -> Iterator[Array]:
        """Yield random starts, if the model has a doubtful factor, a feedback loop or an equality.

        In turn, they draw all paths anew, and just one doubtful factor's loadings at the best mode.
        """
        plan, units = self._plan, self._density.units
        doubtful = [
            loadings
            for factors, loadings in self._loadings.items()
            if self._is_weak(factors) or self._overlaps(factors)
        ]
        has_loops = any(block.structure.loops for block in plan.blocks)
        if not (doubtful or has_loops or plan.design.equations.solved):
            return
        paths = sorted({*plan.of_kind("loading", "regression", "weight"), *plan.constrained})
        paths = [k for k in paths if not plan.parameters[k].cell.row.small_sd]
        for number in range(self._effort.wide):
            if doubtful and number % 2:
                start = self.best.free.copy()
                redrawn = doubtful[number // 2 % len(doubtful)]
                variances = plan.of_kind("variance")
                start[variances] = self._guess[variances]  # one near zero would stay there
            else:
                start = self._guess.copy()
                redrawn = paths
            centre = np.where(self._density.coordinates.bounded[redrawn], self._guess[redrawn], 0.0)
            start[redrawn] = centre + 0.6 * units[redrawn] * self._rng.standard_normal(len(redrawn))
            yield start

    def _climb_from(self, start: Array) -> None:
        """Climb from a point if it is possible, and keep the mode if it is new and its groups agree."""
        if not np.isfinite(self._density(start)):
            return
        mode = climb(self._density, start, self.modes)
        if not any(mode is known for known in self.modes) and self._faces_one_way(mode):
            self.modes.append(mode)

    def _reflected(self, mode: Mode, factors: Factors) -> Array:
        """Return the mirror image of a mode in which these factors are reflected, in free coordinates.

        A parameter with a bound has no mirror image, so it starts again from the guess.
        """
        flipped = flipped_by(self._plan, factors)
        bounds = [parameter.prior.bounds for parameter in self._plan.parameters]
        has_no_image = np.array([lower != -upper for lower, upper in bounds])
        for change in self._plan.region.reparameterizations:
            if change.bounds != UNBOUNDED:
                has_no_image[change.parameter] = True
        return np.where(flipped, np.where(has_no_image, self._guess, -mode.free), mode.free)

    def _has_marker(self, factors: Iterable[Variable]) -> bool:
        """Say whether any of these factors has a fixed loading."""
        return any(cell.slot is None for factor in factors for cell in self._patterns.cells[factor])

    def _is_weak(self, factors: Factors) -> bool:
        """Say whether no loading is far from zero at the best mode. Under a weak marker, none is."""
        loadings = self._loadings[factors]
        mode = self.best
        distance = np.abs(mode.free[loadings]) / np.sqrt(np.diag(mode.covariance)[loadings])
        return bool((distance < _WELL_DETERMINED).all())

    def _overlaps(self, factors: Factors) -> bool:
        """Say whether a factor shares indicators and has under two to itself, as in a bifactor model."""
        factor = min(factors)
        block = self._plan.blocks[factor[0] - 1]
        loadings = [cell for cell in block.paths if cell.row.op == "=~" and not cell.row.small_sd]
        indicators = {cell.target for cell in loadings if ends(cell.row)[1] == factor}
        of_other_factors = {cell.target for cell in loadings if ends(cell.row)[1] != factor}
        return bool(indicators & of_other_factors) and len(indicators - of_other_factors) < 2

    def _faces_one_way(self, mode: Mode) -> bool:
        """Say whether the factors without markers can face one way in all groups, by exact reflections."""
        unmarked = [
            copies
            for copies in self._patterns.copies.values()
            if len(copies) > 1 and not self._has_marker(copies)
        ]
        if not unmarked:
            return True
        stated = self._density.prior(mode.free)[0].stated
        values = self._density.coordinates.values(Signs(self._plan, stated).align(stated))
        loadings = {
            factor: self._patterns.loadings(factor, values) for copies in unmarked for factor in copies
        }
        patterns = self._patterns.find(loadings)
        is_turned = {factor: bool(patterns[factor].agreement(loadings[factor]) < 0) for factor in loadings}
        return all(len({is_turned[factor] for factor in copies}) == 1 for copies in unmarked)


def _free_loadings(plan: Plan, patterns: Patterns) -> dict[Factors, list[int]]:
    """Map each factor, with its copies in other groups and any waves that share them, to its free loadings.

    Loadings with small-variance priors are left out.
    """
    factors_with: dict[tuple[int, ...], set[Variable]] = {}
    for copies in patterns.copies.values():
        cells = [cell for factor in copies for cell in patterns.cells[factor] if not cell.row.small_sd]
        slots = {cell.slot for cell in cells if cell.slot is not None and plan.parameter(cell)}
        if slots:
            factors_with.setdefault(tuple(sorted(slots)), set()).update(copies)
    return {frozenset(factors): list(loadings) for loadings, factors in factors_with.items()}


def _with_shares(density: Density, modes: list[Mode], rng: np.random.Generator) -> list[tuple[Mode, float]]:
    """Return the distinct modes that hold real mass with their shares of it, the largest first."""
    modes = sorted(modes, key=lambda mode: -mode.log_density)
    if not density.plan.region.rejection_constraints:  # which may rule out the highest mode
        lowest = modes[0].log_density - _FAR_BELOW
        modes = [mode for mode in modes if mode.log_density > lowest]
    modes = _distinct(density, modes)
    modes = [replace(mode, covariance=density.inverse_hessian(mode.free, mode.covariance)) for mode in modes]
    if len(modes) == 1:
        return [(modes[0], 1.0)]
    log_masses = np.array([_log_mass(density, mode, rng) for mode in modes])
    if not np.isfinite(log_masses).any():
        return [(modes[0], 1.0)]
    shares, chosen = _shares_by_direction(density, modes, log_masses)
    return [
        (modes[index], float(shares[index]))
        for index in np.argsort(-shares)
        if shares[index] >= REAL_SHARE or index == chosen
    ]


def _shares_by_direction(density: Density, modes: list[Mode], log_masses: Array) -> tuple[Array, int]:
    """Return each mode's share of the mass that counts, shape (modes,), and the index of the largest.

    Which way a factor faces is a convention, so modes with other directions compete only in a close call.
    """
    plan = density.plan
    turned = turned_around(plan, _stated(density, modes))
    backwards = np.delete(turned, plan.of_kind("loading"), axis=1)  # a bound on a loading sets its direction
    weighted = log_masses + _BACKWARDS * backwards.sum(axis=1)
    chosen = int(weighted.argmax())
    relative_masses = np.exp(weighted - weighted[chosen])
    is_rival = (backwards != backwards[chosen]).any(axis=1) & (relative_masses > _CLOSE_CALL)
    faces_as_chosen = (turned == turned[chosen]).all(axis=1)
    relative_masses *= is_rival | faces_as_chosen
    return relative_masses / relative_masses.sum(), chosen


def _distinct(density: Density, modes: list[Mode]) -> list[Mode]:
    """Keep the peaks that a valley parts from each higher one, and from its exact mirror images.

    `modes` has the highest first, and that one is always kept.
    """
    if len(modes) == 1:
        return modes
    stated = _stated(density, modes)
    is_reflected = Signs(density.plan, stated[0]).align(stated) * stated < 0

    def is_parted(lower: int, higher: int) -> bool:
        image = np.where(is_reflected[lower] ^ is_reflected[higher], -modes[lower].free, modes[lower].free)
        if modes[higher].is_near(image):
            return False
        between = np.linspace(image, modes[higher].free, 9)[1:-1]
        return bool(density(between).min() < modes[lower].log_density - _VALLEY)

    kept = [0]
    for index in range(1, len(modes)):
        if modes[index].is_peak and all(is_parted(index, higher) for higher in kept):
            kept.append(index)
    return [modes[index] for index in kept]


def _stated(density: Density, modes: list[Mode]) -> Array:
    """Return the stated quantities at each mode, shape (modes, parameters)."""
    points, _ = density.prior(np.array([mode.free for mode in modes]))
    return points.stated


def _log_mass(density: Density, mode: Mode, rng: np.random.Generator) -> float:
    """Return a mode's log mass up to a constant, by importance sampling from its normal approximation."""
    free, z = rough_draws(mode, _WEIGHING_DRAWS, rng)
    with np.errstate(all="ignore"):
        points, _ = density.prior(free)
        log_weights = density(free) + density.log_squeeze(points) + np.square(z).sum(axis=1) / 2
        is_allowed = density.plan.region.meets_rejection_constraints(points.stated)
        log_weights[np.isnan(log_weights) | ~is_allowed] = -np.inf
    return float(np.logaddexp.reduce(log_weights) + np.linalg.slogdet(mode.covariance).logabsdet / 2)
