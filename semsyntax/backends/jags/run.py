"""Runs the chains until the diagnostics pass, or up to a cap."""

import math
from typing import Any

import numpy as np

from semsyntax.backends.jags.chains import Chains, open_chains
from semsyntax.backends.jags.emit import OverparameterizedProgram
from semsyntax.backends.jags.family import JagsFamily, JagsProgram
from semsyntax.backends.jags.tuning import Tuning, tune
from semsyntax.backends.request import RAN_AS_PRINTED, Draws, Request
from semsyntax.plan.parts import Plan
from semsyntax.plan.scaling.rescaling import convert
from semsyntax.support.arrays import Array
from semsyntax.support.diagnostics import Diagnostics
from semsyntax.support.progress import progress_bar

WARMUP = 1_000
_MARGINAL_WARMUP = 100
MAX_ITERATIONS = 200_000
_RAN_MARGINAL = (
    "JAGS ran this program, except that it may have scaled the factors otherwise, and that semsyntax "
    "computed the reported values from its draws."
)
_RAN_TUNED = (
    "This is the model as a JAGS program of its own. It is not the text that ran. JAGS ran a version with "
    "the same posterior that mixes faster: it has further working parameters, and it may replace the "
    "complete cases by a few rows with the same sums of squares and products."
)
_GROWTH = 1.4  # the factor by which the run grows after each check that fails


def sample(family: JagsFamily, request: Request) -> Draws:
    """Start a JAGS process for each chain, warm it up, and sample."""
    settings = request.settings
    timer = request.timer
    with timer.stage("prepare"):
        program = program_for(family, request)
        jobs = jobs_of(program, request)
    default_warmup = _MARGINAL_WARMUP if program.is_marginal else WARMUP
    warmup = default_warmup if settings.tune is None else settings.tune

    with open_chains(settings.chains, settings.cores) as chains:
        with timer.stage("compile"), progress_bar("Starting JAGS", settings.progress):
            chains.each(lambda index, chain: chain.ask(jobs[index]))
        with timer.stage("warm-up"):
            _advance(chains, warmup, None, "Warming up JAGS", request)
        stated, diagnostics, iterations = _sample_until_converged(chains, warmup, request, program.plan)
    sampler = "Gibbs on the marginal form" if program.is_marginal else "Gibbs"
    method = f"{sampler}, {warmup:,} warm-up iterations, then {iterations:,} a chain"
    form = "marginal" if program.is_marginal else None
    what_ran = RAN_AS_PRINTED if settings.specialize else _RAN_MARGINAL if form else _RAN_TUNED
    return Draws(stated, diagnostics, method, form=form, what_ran=what_ran)


def _sample_until_converged(
    chains: Chains, warmup: int, request: Request, plan: Plan
) -> tuple[Array, Diagnostics, int]:
    """Lengthen the run until evenly spaced draws from it pass the checks, or it reaches the cap.

    `plan` is that of the program. Returns those draws as they are reported, shape
    (chains, draws, parameters), their diagnostics, and the number of iterations that each chain ran
    after warm-up.
    """
    settings = request.settings
    cap = settings.max_iterations or max(MAX_ITERATIONS, settings.draws)
    kept = np.empty((settings.chains, 0, len(plan.parameters)))
    thin = 1
    steps = settings.draws
    title = "Sampling with JAGS"
    while True:
        with request.timer.stage("sample"):
            new_draws = _advance(chains, steps, thin, title, request)
        with request.timer.stage("collect"):
            kept = np.concatenate([kept, new_draws], axis=1)
            evenly_spaced = np.linspace(0, kept.shape[1] - 1, settings.draws).round().astype(int)
            stated = request.to_reported(convert(kept[:, evenly_spaced], plan, request.plan))
            diagnostics = request.diagnose(stated)
        if kept.shape[1] >= 4 * settings.draws:  # thinning keeps the memory bounded
            kept = kept[:, ::2]
            thin *= 2
        iterations = chains.members[0].iterations - warmup
        steps = min(math.ceil(iterations * (_GROWTH - 1) / thin), (cap - iterations) // thin)
        if not diagnostics.problems or not settings.can_converge or not steps:
            return stated, diagnostics, iterations
        title = f"JAGS goes on from {iterations:,} iterations: {diagnostics.problems[0]}"


def jobs_of(program: JagsProgram, request: Request) -> list[dict[str, Any]]:
    """Return what worker.py needs for each chain: code, monitors, data, starting values and a seed."""
    common = {"code": program.source, "monitors": program.monitors}
    return [common | job | {"seed": int(request.rng.integers(2**31))} for job in program.jobs(request)]


def program_for(family: JagsFamily, request: Request) -> JagsProgram:
    """Return the program that was asked for, or else the one that mixes fastest."""
    plan = request.plan
    settings = request.settings
    is_free_choice = not settings.form and not settings.specialize
    if settings.form == "marginal" or (is_free_choice and family.prefers_marginal(plan)):
        return family.marginal_program(plan, is_printed=settings.specialize)
    if settings.specialize:
        return OverparameterizedProgram(family, plan)
    return OverparameterizedProgram(family, *((plan, Tuning()) if plan.prior_only else tune(request)))


def _advance(chains: Chains, steps: int, thin: int | None, title: str, request: Request) -> Array:
    """Call `Chain.advance` on all chains under one progress bar, and stack what they return."""
    before = chains.iterations()
    total = steps * (thin or 1) * len(chains.members)
    with progress_bar(title, request.settings.progress, total, lambda: chains.iterations() - before):
        return np.array(chains.each(lambda _, chain: chain.advance(steps, thin)))
