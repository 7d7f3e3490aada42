"""From a plan to its draws: the mode, a back end, and what must be checked or corrected afterwards."""

import math
from dataclasses import replace

import numpy as np

from semsyntax import backends
from semsyntax.arrays import Array
from semsyntax.backends.request import Draws, Request, Settings, Timer
from semsyntax.diagnostics import diagnose
from semsyntax.errors import SemError, listing
from semsyntax.numeric.coverage import missed_mode
from semsyntax.numeric.density import Density
from semsyntax.numeric.guess import first_guess
from semsyntax.numeric.identification import check_identified
from semsyntax.numeric.latent import draw_cases, residual_reliability
from semsyntax.numeric.mode import Mode, find_mode, first_mode, rough_draws, scatter
from semsyntax.numeric.search import search
from semsyntax.numeric.two_level import draw_levels
from semsyntax.plan.build import with_anchors
from semsyntax.plan.coordinates import Coordinates
from semsyntax.plan.parts import Plan
from semsyntax.plan.scaling.anchors import clearest_anchors, variance_anchors
from semsyntax.plan.stretching import stretched
from semsyntax.progress import watch

_LEAST_SHARE = 0.01  # of the draws, for discarding the rest to be affordable
_RUNS = 4
_GRID_CHECKS = 80
_ROUGH_DRAWS = 200


def sample(
    plan: Plan, backend: str, settings: Settings, rng: np.random.Generator, timer: Timer
) -> tuple[Plan, Draws]:
    """The plan, with whatever was chosen on the way that defines its likelihood, and the draws."""
    if draws := _drawn_from_prior(plan, settings, rng, timer):
        return plan, draws
    request = prepare(plan, backend, settings, rng, timer)
    draws = _run(backend, request)
    if request.plan.nodes and backend == "stan":
        return _with_accurate_grid(plan, request, draws)
    if plan.method == "pairwise" and not plan.prior_only:
        draws = _adjusted(request, draws)
    return request.reported, draws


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
        _with_nodes(request, fine.nodes)
        if fine
        else prepare(_without_grid(plan, settings), backend, settings, rng, timer)
    )


def _drawn_from_prior(plan: Plan, settings: Settings, rng: np.random.Generator, timer: Timer) -> Draws | None:
    """Draw directly from a prior on standardized values, whose ratios have tails too heavy for a sampler."""
    if not (plan.prior_only and plan.has_standardized_priors) or settings.specialize:
        return None
    from semsyntax.numeric.prior_draws import draw_prior  # which imports SciPy

    try:
        with timer.stage("sample"):
            stated = draw_prior(plan.with_plain_coordinates(), settings.chains * settings.draws, rng)
    except SemError:  # constraints leave so little of it that only a sampler finds the rest
        return None
    stated = stated.reshape(settings.chains, settings.draws, -1)
    values = Coordinates(plan).values(stated)[..., : len(plan.parameters)]
    return Draws(stated, diagnose(values), "not needed, since these are independent draws from the prior")


def _with_nodes(request: Request, nodes: tuple[int, ...]) -> Request:
    return replace(
        request, plan=replace(request.plan, nodes=nodes), reported=replace(request.reported, nodes=nodes)
    )


def _run(backend: str, request: Request) -> Draws:
    sampler = _discard_outside if request.plan.region.walls else backends.sample
    draws = sampler(backend, request)
    with request.timer.stage("collect"):
        missed = missed_mode(request.plan, request.reported, request.modes, draws.stated)
    return replace(draws, diagnostics=replace(draws.diagnostics, missed_mode=missed))


def _with_accurate_grid(plan: Plan, request: Request, draws: Draws) -> tuple[Plan, Draws]:
    """Samples again for as long as the draws show that the grid must be finer."""
    from semsyntax.numeric import accuracy

    while True:
        with request.timer.stage("collect"):
            fine: Plan | None = request.reported
            error, _ = accuracy.grid_error(request.reported, _spread(request, draws, _GRID_CHECKS))
            if error > accuracy.GRID_TOLERANCE:  # one far draw may be to blame
                fine, error = accuracy.refined(request.reported, _spread(request, draws, 5 * _GRID_CHECKS))
        if fine is None:
            return sample(
                _without_grid(plan, request.settings), "stan", request.settings, request.rng, request.timer
            )
        if fine is request.reported:
            note = f"; {' × '.join(map(str, fine.nodes))} nodes, log-likelihood error {error:.1g}"
            return fine, replace(draws, method=draws.method + note)
        request = _with_nodes(request, fine.nodes)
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
        stated = request.report(coordinates.expand(coordinates.constrain(free)[0]).stated)
        diagnostics = request.diagnose(stated, draws.diagnostics.divergences)
        return replace(
            draws, stated=stated, diagnostics=replace(diagnostics, missed_mode=draws.diagnostics.missed_mode)
        )


def _spread(request: Request, draws: Draws, count: int) -> Array:
    stated = draws.stated.reshape(-1, len(request.mode))
    return Coordinates(request.reported).values(stated[:: -(-len(stated) // count)])


def _request(reported: Plan, settings: Settings, rng: np.random.Generator, timer: Timer) -> Request:
    with timer.stage("prepare"), watch("Finding the mode", settings.progress):
        density = Density(reported, for_climbing=True)
        if not reported.prior_only:
            check_identified(density)
        density, modes = _modes(density, not settings.specialize, rng)
        plan, (mode, _) = density.plan, modes[0]
        with_shares = [(density.prior(own.free)[0].stated, share) for own, share in modes]
        at_mode = density.prior(mode.free)[0]
        if not (settings.specialize or plan.prior_only or plan.is_ordinal):
            better = stretched(plan, at_mode.stated, at_mode.values, mode.covariance)
            if better is not plan:
                plan, density = better, Density(better, for_climbing=True)
                mode = find_mode(density, mode.free, rng)
        return Request(
            plan,
            reported,
            density.coordinates,
            settings,
            mode=mode.free,
            starts=scatter(density, mode, settings.chains, rng),
            covariance=mode.covariance,
            modes=with_shares,
            draw_cases=lambda values: _draw_cases(plan, values, rng),
            reliability=lambda block: residual_reliability(plan, block, at_mode.values),
            rng=rng,
            timer=timer,
        )


def _modes(
    density: Density, may_rescale: bool, rng: np.random.Generator
) -> tuple[Density, list[tuple[Mode, float]]]:
    """Return the density under the anchors that suit a sampler, and its modes with their shares."""
    may_rescale = may_rescale and any(density.plan.design.movable)
    if may_rescale and (anchors := variance_anchors(density.plan)) != density.plan.anchors:
        density = Density(with_anchors(density.plan, anchors), for_climbing=True)
    guess = first_guess(density)
    if density.plan.prior_only:
        return density, [(find_mode(density, guess, rng), 1.0)]
    mode = first_mode(density, guess, rng)
    if may_rescale:
        with np.errstate(all="ignore"):
            rough = density.prior(rough_draws(mode, _ROUGH_DRAWS, rng)[0])[0]
        if (anchors := clearest_anchors(density.plan, rough.stated, rough.values)) != density.plan.anchors:
            density = Density(with_anchors(density.plan, anchors), for_climbing=True)
            guess = first_guess(density)
            mode = first_mode(density, guess, rng)
    return density, search(density, guess, mode, rng)


def _draw_cases(plan: Plan, values: Array, rng: np.random.Generator) -> list[tuple[Array, Array]]:
    if plan.levels:
        return [found for levels in plan.levels for found in draw_levels(levels, values, rng)]
    return [draw_cases(block, values, rng) for block in plan.blocks]


def _discard_outside(backend: str, request: Request) -> Draws:
    """Samples without the walls and keeps the draws within them.

    A wall such as a*b > 0 cuts the posterior into parts, between which no sampler that obeys it can move.
    """
    settings, region, result = request.settings, request.reported.region, None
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
