"""Runs NUTS from around the mode, and tries harder for as long as the diagnostics ask for it."""

import math
from dataclasses import replace

import cmdstanpy
import numpy as np

from semsyntax.backends.request import Draws, Request
from semsyntax.backends.stan import edited, emit
from semsyntax.backends.stan.binding import Binding
from semsyntax.backends.stan.build import compiled
from semsyntax.backends.stan.chains import Attempt, run_chains
from semsyntax.backends.stan.family import StanFamily
from semsyntax.errors import SemError
from semsyntax.plan.coordinates import Coordinates
from semsyntax.support.arrays import Array
from semsyntax.support.diagnostics import MIN_ESS

_KNEE = 0.5  # in posterior SDs; 0.25 does as well on the benchmark models, and 2 halves their ESS
_WARMUP_WITH_SCORES = 300
# The first target, by the number of parameters. With more of them, the usual one gives steps too short for
# a path of 7 to cross the posterior.
_PARAMETERS, _ACCEPTANCES = (20, 30, 60), (0.8, 0.7, 0.65)


# The first takes its metric from the curvature at the mode; each later one from the draws before it.
ATTEMPTS = (Attempt(100, 0.8), Attempt(200, 0.95), Attempt(500, 0.99, thin=2), Attempt(1000, 0.999, thin=4))


def sample(family: StanFamily, request: Request) -> Draws:
    settings, timer, plan = request.settings, request.timer, request.plan
    if settings.max_iterations is not None:
        raise SemError('max_iterations applies to backend="jags" only.')
    if settings.program:
        with cmdstanpy.disable_logging():
            return edited.sample(family, request, settings.program)
    with timer.stage("prepare"):
        binding = (
            emit.bind(family, plan) if settings.specialize else family.bind_shared(plan, _softened(request))
        )
        starts, _ = binding.coordinates.from_logarithms(request.starts)
        _, slope = binding.coordinates.from_logarithms(request.mode)
        metric = request.covariance * np.outer(slope, slope)
    with cmdstanpy.disable_logging():
        with timer.stage("compile"):
            model = compiled(binding.source, settings.progress)
        for number, attempt in enumerate(ATTEMPTS, 1):
            warmup = max(attempt.warmup, _WARMUP_WITH_SCORES * any(binding.latent_z_sizes.values()))
            if number == 1 and not any(binding.latent_z_sizes.values()):
                target = float(np.interp(len(metric), _PARAMETERS, _ACCEPTANCES))
                attempt = replace(attempt, acceptance=round(target, 2))
            attempt = replace(attempt, warmup=warmup if settings.tune is None else settings.tune)
            before, extended = timer.seconds["sample"], False
            sampled, stats = run_chains(model, binding, request, attempt, starts, metric)
            draws = _collect(request, binding, sampled, stats)
            if number == 1 and _is_nearly_there(request, binding, draws):
                with timer.stage("warm-up"):
                    starts, metric = _adapt(binding, sampled, starts, metric)
                sampled, stats = _extend(model, binding, request, attempt, starts, metric, sampled, stats)
                draws, extended = _collect(request, binding, sampled, stats), True
            diagnostics = draws.diagnostics
            hopeful = settings.can_converge or diagnostics.divergences
            if not diagnostics.problems or not hopeful or number == len(ATTEMPTS):
                break
            timer.move(timer.seconds["sample"] - before, "sample", "warm-up")
            with timer.stage("warm-up"):
                starts, metric = _adapt(binding, sampled, starts, metric)
    method = f"NUTS, {attempt.warmup} warm-up iterations, acceptance target {attempt.acceptance}"
    method += f", thinned by {attempt.thin}" * (attempt.thin > 1) + f" (attempt {number})" * (number > 1)
    return replace(draws, method=method + ", lengthened by half" * extended)


def _collect(request: Request, binding: Binding, sampled: Array, stats: dict[str, Array]) -> Draws:
    with request.timer.stage("collect"):
        stated = request.report(binding.coordinates.expand(sampled).stated)
        return Draws(stated, request.diagnose(stated, int(stats["diverging"].sum())), "", stats, sampled)


def _is_nearly_there(request: Request, binding: Binding, draws: Draws) -> bool:
    found = draws.diagnostics
    if (
        not found.problems
        or found.divergences
        or not request.settings.can_converge
        or any(binding.latent_z_sizes.values())
    ):
        return False
    return found.max_rhat < 1.02 and min(found.min_ess_bulk, found.min_ess_tail) > 0.6 * MIN_ESS


def _extend(
    model: cmdstanpy.CmdStanModel,
    binding: Binding,
    request: Request,
    attempt: Attempt,
    starts: Array,
    metric: Array,
    sampled: Array,
    stats: dict[str, Array],
) -> tuple[Array, dict[str, Array]]:
    """Goes on for half as long again, and keeps evenly spaced draws of both runs."""
    count = request.settings.draws
    longer = replace(request, settings=request.settings.lengthened(max(count // 2, 4)))
    more, more_stats = run_chains(model, binding, longer, attempt, starts, metric)
    kept = np.linspace(0, count + more.shape[1] - 1, count).round().astype(int)
    joined = {name: np.hstack([stat, more_stats[name]])[:, kept] for name, stat in stats.items()}
    joined["diverging"][:, -more.shape[1] :] = more_stats["diverging"]  # so that thinning hides none
    return np.hstack([sampled, more])[:, kept], joined


def _softened(request: Request) -> Coordinates:
    """Coordinates with a knee for each parameter that has one bound, unless its tail may be heavy."""
    if not request.plan.family.strategy.softplus_sds:
        return request.coordinates
    softplus_scales = {}
    for k in () if request.plan.prior_only else request.coordinates.one_sided.tolist():
        if request.plan.parameters[k].prior.quantity != "prec":
            softplus_scales[k] = _KNEE * math.exp(request.mode[k]) * math.sqrt(request.covariance[k, k])
    return Coordinates(request.plan, softplus_scales)


def _adapt(binding: Binding, sampled: Array, starts: Array, metric: Array) -> tuple[Array, Array]:
    """Where each chain ended, and the draws' covariance within chains, shrunk towards the last metric.

    Stan's own adaptation shrinks towards the identity, which makes it depend on the data's units.
    """
    with np.errstate(all="ignore"):
        free = binding.coordinates.unconstrain(sampled)
    if not np.isfinite(free).all():  # a draw on a bound, to the precision of the output
        return starts, metric
    deviations = (free - free.mean(axis=1, keepdims=True)).reshape(-1, len(metric))
    weight = 3 * len(metric)
    return free[:, -1], (deviations.T @ deviations + weight * metric) / (len(deviations) + weight)
