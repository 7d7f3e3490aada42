"""From a plan to its draws: the mode, a back end, and inequalities that cannot be written as bounds."""

import math
from dataclasses import replace

import numpy as np

from semsyntax import backends
from semsyntax.backends.request import Draws, Request, Settings, Timer
from semsyntax.errors import listing
from semsyntax.numeric.density import Density
from semsyntax.numeric.guess import first_guess
from semsyntax.numeric.identification import check_identified
from semsyntax.numeric.latent import draw_cases, residual_reliability
from semsyntax.numeric.mode import find_mode, scatter
from semsyntax.plan.parts import Plan
from semsyntax.plan.signs import Signs
from semsyntax.plan.stretching import stretched
from semsyntax.progress import watch

_LEAST_SHARE = 0.01  # of the draws, for discarding the rest to be affordable
_RUNS = 4


def sample(plan: Plan, backend: str, settings: Settings, rng: np.random.Generator, timer: Timer) -> Draws:
    request = _request(plan, settings, rng, timer)
    return _discard_outside(backend, request) if plan.region.walls else backends.sample(backend, request)


def _request(plan: Plan, settings: Settings, rng: np.random.Generator, timer: Timer) -> Request:
    with timer.stage("prepare"), watch("Finding the mode", settings.progress):
        density = Density(plan)
        if not plan.prior_only:
            check_identified(density)
        mode = find_mode(density, first_guess(density), rng)
        at_mode = density.prior(mode.free)[0]
        if not (settings.specialize or plan.prior_only):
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
            draw_cases=lambda block, values: draw_cases(block, values, rng),
            reliability=lambda block: residual_reliability(block, at_mode.values),
            rng=rng,
            timer=timer,
        )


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
