"""Runs a shared program from around the mode, and tries harder for as long as the diagnostics ask for it."""

import math
from dataclasses import replace

import cmdstanpy
import numpy as np

from semsyntax.backends.request import Draws, Request
from semsyntax.backends.stan.binding import Binding
from semsyntax.backends.stan.build import compiled
from semsyntax.backends.stan.chains import Attempt, run_chains
from semsyntax.backends.stan.family import StanFamily
from semsyntax.backends.stan.tilt import tilted
from semsyntax.plan.coordinates import Coordinates
from semsyntax.support.arrays import Array
from semsyntax.support.diagnostics import MIN_ESS

_SOFTPLUS_SCALE = 0.5  # in posterior SDs; 0.25 does as well on the benchmark models, and 2 halves their ESS
_WARMUP_WITH_LATENT_Z = 300  # the least warm-up if latent values are sampled, since a metric is then adapted
# The first attempt's acceptance target is interpolated by the number of parameters. With more of them, the
# usual target gives steps too short for a path of 7 leapfrog steps to cross the posterior.
_PARAMETER_COUNTS = (20, 30, 60)
_FIRST_ACCEPTANCES = (0.8, 0.7, 0.65)

_WHAT_RAN = (
    "This is the model as a Stan program of its own. It is not the program that ran. The draws came from "
    "semsyntax's precompiled Stan program, which is given the same model and priors as data."
)

# The first attempt takes its metric from the curvature at the mode; each later one from the draws before it.
ATTEMPTS = (Attempt(100, 0.8), Attempt(200, 0.95), Attempt(500, 0.99, thin=2), Attempt(1000, 0.999, thin=4))


def sample(family: StanFamily, request: Request) -> Draws:
    """Sample with the family's shared program."""
    settings = request.settings
    with request.timer.stage("prepare"):
        binding = family.bind_shared(request.plan, _softplus_coordinates(request))
        starts, _ = binding.coordinates.from_logarithms(request.starts)
        _, slope = binding.coordinates.from_logarithms(request.mode)
        metric = request.covariance * np.outer(slope, slope)
    with request.timer.stage("compile"):
        model = compiled(binding.source, settings.progress)
    if request.probes:
        with request.timer.stage("prepare"):
            binding = tilted(str(model.exe_file), binding, request.probes)
    return _run_attempts(model, binding, request, starts, metric)


def _run_attempts(
    model: cmdstanpy.CmdStanModel, binding: Binding, request: Request, starts: Array, metric: Array
) -> Draws:
    """Make the `ATTEMPTS` in turn, until one passes the checks or another would be of no use."""
    timer = request.timer
    for number in range(1, len(ATTEMPTS) + 1):
        attempt = _adjusted_attempt(number, binding, request)
        seconds_before = timer.seconds["sample"]
        sampled, stats = run_chains(model, binding, request, attempt, starts, metric)
        draws = _collect(request, binding, sampled, stats)
        is_extended = number == 1 and _is_nearly_there(request, binding, draws)
        if is_extended:
            with timer.stage("warm-up"):
                starts, metric = _adapt(binding, sampled, starts, metric)
            sampled, stats = _extend(model, binding, request, attempt, starts, metric, sampled, stats)
            draws = _collect(request, binding, sampled, stats)
        diagnostics = draws.diagnostics
        can_improve = request.settings.can_converge or diagnostics.divergences
        if not diagnostics.problems or not can_improve or number == len(ATTEMPTS):
            break
        # An attempt that failed has served as warm-up for the next.
        timer.move(timer.seconds["sample"] - seconds_before, "sample", "warm-up")
        with timer.stage("warm-up"):
            starts, metric = _adapt(binding, sampled, starts, metric)
    return replace(draws, method=_method(attempt, number, is_extended), what_ran=_WHAT_RAN)


def _adjusted_attempt(number: int, binding: Binding, request: Request) -> Attempt:
    """Return one of `ATTEMPTS`, counted from 1, adjusted to the program and to the user's `tune`."""
    attempt = ATTEMPTS[number - 1]
    if binding.latent_z_count:
        attempt = replace(attempt, warmup=max(attempt.warmup, _WARMUP_WITH_LATENT_Z))
    elif number == 1:
        target = float(np.interp(len(request.mode), _PARAMETER_COUNTS, _FIRST_ACCEPTANCES))
        attempt = replace(attempt, acceptance=round(target, 2))
    if request.settings.tune is not None:
        attempt = replace(attempt, warmup=request.settings.tune)
    return attempt


def _method(attempt: Attempt, number: int, is_extended: bool) -> str:
    """Say in words how the last attempt ran."""
    method = f"NUTS, {attempt.warmup} warm-up iterations, acceptance target {attempt.acceptance}"
    if attempt.thin > 1:
        method += f", thinned by {attempt.thin}"
    if number > 1:
        method += f" (attempt {number})"
    if is_extended:
        method += ", lengthened by half"
    return method


def _collect(request: Request, binding: Binding, sampled: Array, stats: dict[str, Array]) -> Draws:
    """Turn a run's sampled coordinates into reported and diagnosed draws, with `method` left empty."""
    with request.timer.stage("collect"):
        stated = request.to_reported(binding.coordinates.expand(sampled).stated)
        return Draws(stated, request.diagnose(stated, int(stats["diverging"].sum())), "", stats, sampled)


def _is_nearly_there(request: Request, binding: Binding, draws: Draws) -> bool:
    """Say whether the draws fail the checks so narrowly that a longer run should pass them."""
    diagnostics = draws.diagnostics
    if not diagnostics.problems or diagnostics.divergences:
        return False
    if not request.settings.can_converge or binding.latent_z_count:
        return False
    smallest_ess = min(diagnostics.min_ess_bulk, diagnostics.min_ess_tail)
    return diagnostics.max_rhat < 1.02 and smallest_ess > 0.6 * MIN_ESS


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
    """Run for half as long again, and return evenly spaced draws of both runs with their statistics."""
    count = request.settings.draws
    continuation = replace(request, settings=request.settings.with_draws(max(count // 2, 4)))
    more, more_stats = run_chains(model, binding, continuation, attempt, starts, metric)
    kept = np.linspace(0, count + more.shape[1] - 1, count).round().astype(int)
    joined = {name: np.hstack([stat, more_stats[name]])[:, kept] for name, stat in stats.items()}
    joined["diverging"][:, -more.shape[1] :] = more_stats["diverging"]  # so that thinning hides none
    return np.hstack([sampled, more])[:, kept], joined


def _softplus_coordinates(request: Request) -> Coordinates:
    """Return coordinates with a softplus for each parameter with one bound, unless its tail may be heavy."""
    plan = request.plan
    if not plan.family.strategy.softplus_sds:
        return request.coordinates
    one_sided = [] if plan.prior_only else request.coordinates.one_sided.tolist()
    softplus_scales = {
        # The mode is a logarithm, so the last two factors are the posterior SD by the delta method.
        k: _SOFTPLUS_SCALE * math.exp(request.mode[k]) * math.sqrt(request.covariance[k, k])
        for k in one_sided
        if plan.parameters[k].prior.quantity != "prec"
    }
    return Coordinates(plan, softplus_scales)


def _adapt(binding: Binding, sampled: Array, starts: Array, metric: Array) -> tuple[Array, Array]:
    """Return the starting points and the metric for the next run, both in free coordinates.

    Each chain starts where it ended. The metric is the draws' covariance within chains, shrunk towards the
    last metric. Stan's own adaptation shrinks towards the identity, which makes it depend on the data's
    units.
    """
    with np.errstate(all="ignore"):
        free = binding.coordinates.unconstrain(sampled)
    if not np.isfinite(free).all():  # a draw on a bound, to the precision of the output
        return starts, metric
    deviations = (free - free.mean(axis=1, keepdims=True)).reshape(-1, len(metric))
    weight = 3 * len(metric)
    return free[:, -1], (deviations.T @ deviations + weight * metric) / (len(deviations) + weight)
