"""From a plan to its draws: the mode, a back end, and what must be checked or corrected afterwards."""

import math
from dataclasses import replace

import numpy as np

from semsyntax import backends
from semsyntax.arrays import Array
from semsyntax.backends.request import Draws, Request, Settings, Timer
from semsyntax.errors import SemError, listing
from semsyntax.numeric.density import Density
from semsyntax.numeric.guess import first_guess
from semsyntax.numeric.identification import check_identified
from semsyntax.numeric.latent import draw_cases, residual_reliability
from semsyntax.numeric.mode import find_mode, scatter
from semsyntax.numeric.two_level import draw_levels
from semsyntax.plan.parts import Plan
from semsyntax.plan.signs import Signs
from semsyntax.plan.stretching import stretched
from semsyntax.progress import watch

_LEAST_SHARE = 0.01  # of the draws, for discarding the rest to be affordable
_RUNS = 4
_GRID_CHECKS = 80


def sample(
    plan: Plan, backend: str, settings: Settings, rng: np.random.Generator, timer: Timer
) -> tuple[Plan, Draws]:
    """The plan, with whatever was chosen on the way that defines its likelihood, and the draws."""
    request = prepare(plan, backend, settings, rng, timer)
    draws = _run(backend, request)
    if request.plan.nodes and backend == "stan":
        return _with_accurate_grid(plan, request, draws)
    if plan.method == "pairwise" and not plan.prior_only:
        draws = _adjusted(request, draws)
    return request.plan if plan.is_ordinal else plan, draws


def prepare(plan: Plan, backend: str, settings: Settings, rng: np.random.Generator, timer: Timer) -> Request:
    """The mode and the starting points, and any grid that is accurate around them."""
    if not plan.is_ordinal:
        return _request(plan, settings, rng, timer)
    from semsyntax.numeric import accuracy  # which imports SciPy

    if backend == "jags" and plan.method not in {"", "factors", "responses"}:
        raise SemError(
            f"method={plan.method!r} is for Stan. JAGS samples the factors and the latent responses."
        )
    if plan.method == "pairwise" and plan.region.walls:
        raise plan.region.walls[0].error(
            "method='pairwise' takes only inequalities that can be solved for a parameter."
        )
    request = _request(replace(plan, nodes=accuracy.coarsest_nodes(plan)), settings, rng, timer)
    if not request.plan.nodes:
        return request
    with timer.stage("prepare"):
        z = 1.2 * rng.standard_normal((_GRID_CHECKS // 2, len(request.mode)))
        sampled, _ = request.coordinates.constrain(
            request.mode + z @ np.linalg.cholesky(request.covariance).T
        )
        # The draws will have heavier tails than these points.
        fine, _ = accuracy.refined(
            request.plan, request.coordinates.expand(sampled).values, accuracy.GRID_TOLERANCE / 8
        )
    return (
        replace(request, plan=fine)
        if fine
        else prepare(_without_grid(plan, settings), backend, settings, rng, timer)
    )


def _run(backend: str, request: Request) -> Draws:
    return (
        _discard_outside(backend, request) if request.plan.region.walls else backends.sample(backend, request)
    )


def _with_accurate_grid(plan: Plan, request: Request, draws: Draws) -> tuple[Plan, Draws]:
    """Samples again for as long as the draws show that the grid must be finer."""
    from semsyntax.numeric import accuracy

    while True:
        with request.timer.stage("collect"):
            fine: Plan | None = request.plan
            error, _ = accuracy.grid_error(request.plan, _spread(request, draws, _GRID_CHECKS))
            if error > accuracy.GRID_TOLERANCE:  # one far draw may be to blame
                fine, error = accuracy.refined(request.plan, _spread(request, draws, 5 * _GRID_CHECKS))
        if fine is None:
            return sample(
                _without_grid(plan, request.settings), "stan", request.settings, request.rng, request.timer
            )
        if fine is request.plan:
            note = f"; {' × '.join(map(str, fine.nodes))} nodes, log-likelihood error {error:.1g}"
            return fine, replace(draws, method=draws.method + note)
        request = replace(request, plan=fine)
        draws = _run("stan", request)


def _without_grid(plan: Plan, settings: Settings) -> Plan:
    if plan.method or settings.specialize:
        raise SemError("No affordable quadrature grid is accurate for these data. Use method='factors'.")
    return replace(plan, method="factors")


def _adjusted(request: Request, draws: Draws) -> Draws:
    from semsyntax.numeric.accuracy import sandwich

    assert draws.sampled is not None
    with request.timer.stage("collect"):
        coordinates = request.coordinates
        free = sandwich(Density(request.plan), coordinates.unconstrain(draws.sampled))
        stated = request.signs.align(coordinates.expand(coordinates.constrain(free)[0]).stated)
        return replace(
            draws, stated=stated, diagnostics=request.diagnose(stated, draws.diagnostics.divergences)
        )


def _spread(request: Request, draws: Draws, count: int) -> Array:
    stated = draws.stated.reshape(-1, len(request.mode))
    return request.coordinates.values(stated[:: -(-len(stated) // count)])


def _request(plan: Plan, settings: Settings, rng: np.random.Generator, timer: Timer) -> Request:
    with timer.stage("prepare"), watch("Finding the mode", settings.progress):
        density = Density(plan)
        if not plan.prior_only:
            check_identified(density)
        mode = find_mode(density, first_guess(density), rng)
        at_mode = density.prior(mode.free)[0]
        if not (settings.specialize or plan.prior_only or plan.is_ordinal):
            better = stretched(plan, at_mode.stated, mode.covariance)
            if better is not plan:
                plan, density = better, Density(better)
                mode = find_mode(density, mode.free, rng, starts=1)
        return Request(
            plan,
            density.coordinates,
            settings,
            mode=mode.free,
            starts=scatter(density, mode, settings.chains, rng),
            covariance=mode.covariance,
            signs=Signs(plan, at_mode.stated, 1 / np.diag(mode.covariance)),
            draw_cases=lambda values: _draw_cases(plan, values, rng),
            reliability=lambda block: residual_reliability(plan, block, at_mode.values),
            rng=rng,
            timer=timer,
        )


def _draw_cases(plan: Plan, values: Array, rng: np.random.Generator) -> list[tuple[Array, Array]]:
    if plan.levels:
        return [found for levels in plan.levels for found in draw_levels(levels, values, rng)]
    return [draw_cases(block, values, rng) for block in plan.blocks]


def _discard_outside(backend: str, request: Request) -> Draws:
    """Samples without the walls and keeps the draws within them.

    A wall such as a*b > 0 cuts the posterior into parts, between which no sampler that obeys it can move.
    """
    settings, region, result = request.settings, request.plan.region, None
    length = wanted = settings.draws
    for _ in range(_RUNS):
        draws = backends.sample(backend, replace(request, settings=settings.lengthened(length)))
        within = region.within_walls(draws.stated)
        if within.mean() < _LEAST_SHARE:
            break
        if within.sum(axis=1).min() < wanted:
            length = math.ceil(1.5 * wanted / within.mean())
            continue
        spread = [
            np.flatnonzero(own)[np.linspace(0, own.sum() - 1, wanted).round().astype(int)] for own in within
        ]
        at = np.arange(settings.chains)[:, None], np.array(spread)
        result = Draws(
            draws.stated[at],
            request.diagnose(draws.stated[at], draws.diagnostics.divergences),
            f"{draws.method}; {1 - within.mean():.0%} of the draws broke a constraint and were discarded",
            {name: stat[at] for name, stat in draws.sample_stats.items()},
        )
        if not result.diagnostics.problems or draws.diagnostics.problems or not settings.can_converge:
            break
        length *= 3
    if result is None:
        raise region.walls[0].error(
            f"{listing([repr(wall.text) for wall in region.walls])} holds in under {_LEAST_SHARE:.0%} of the "
            "draws without it, and cannot be solved for one parameter. State the sign of each other factor "
            "too, as in a > 0, or write it with one label alone on the left."
        )
    return result
