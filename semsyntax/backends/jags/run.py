"""Runs the chains until the diagnostics pass, or up to a cap."""

import math
from functools import partial
from typing import Any

import numpy as np

from semsyntax.backends.jags.chains import Chains, open_chains
from semsyntax.backends.jags.emit import OverparameterizedProgram
from semsyntax.backends.jags.family import JagsFamily, JagsProgram
from semsyntax.backends.request import Draws, Request
from semsyntax.plan.parts import Block
from semsyntax.support.arrays import Array
from semsyntax.support.progress import watch

WARMUP = 1_000
_MARGINAL_WARMUP = 100
MAX_ITERATIONS = 200_000
_FAINT = 0.5  # the reliability below which non-centred residuals mix faster than centred ones
_GROWTH = 1.4  # of the run, after each check that fails


def sample(family: JagsFamily, request: Request) -> Draws:
    settings, timer = request.settings, request.timer
    with timer.stage("prepare"):
        program = program_for(family, request)
        jobs = jobs_of(program, request)
    warmup = (_MARGINAL_WARMUP if program.is_marginal else WARMUP) if settings.tune is None else settings.tune
    cap = settings.max_iterations or max(MAX_ITERATIONS, settings.draws)

    with open_chains(settings.chains, settings.cores) as chains:
        with timer.stage("compile"), watch("Starting JAGS", settings.progress):
            chains.each(lambda number, chain: chain.ask(jobs[number]))
        with timer.stage("warm-up"):
            _advance(chains, warmup, None, "Warming up JAGS", request)
        kept = np.empty((settings.chains, 0, len(request.plan.parameters)))
        thin, more, title = 1, settings.draws, "Sampling with JAGS"
        while True:
            with timer.stage("sample"):
                stated = _advance(chains, more, thin, title, request)
            with timer.stage("collect"):
                kept = np.concatenate([kept, stated], axis=1)
                spread = np.linspace(0, kept.shape[1] - 1, settings.draws).round().astype(int)
                chosen = request.report(kept[:, spread])
                diagnostics = request.diagnose(chosen)
            if kept.shape[1] >= 4 * settings.draws:
                kept, thin = kept[:, ::2], 2 * thin
            done = chains.members[0].iterations - warmup
            more = min(math.ceil(done * (_GROWTH - 1) / thin), (cap - done) // thin)
            if not diagnostics.problems or not settings.can_converge or not more:
                break
            title = f"JAGS goes on from {done:,} iterations: {diagnostics.problems[0]}"
    sampler = "Gibbs on the marginal form" if program.is_marginal else "Gibbs"
    method = f"{sampler}, {warmup:,} warm-up iterations, then {done:,} a chain"
    return Draws(chosen, diagnostics, method, form="marginal" if program.is_marginal else None)


def _noncentred(request: Request, block: Block) -> list[int]:
    """The variables whose residuals the data barely reveal, faintest first.

    Given such residuals their SD is nearly fixed, and the reverse, so Gibbs sampling would crawl.
    """
    reliability = request.plan.family.residual_reliability(request.plan, block, request.values_at_mode)
    free = [v for v, cell in block.variances.items() if cell.slot is not None and v not in block.covarying]
    free = [v for v in free if v not in block.thresholds]
    return sorted((v for v in free if reliability[v] < _FAINT), key=lambda v: reliability[v])


def jobs_of(program: JagsProgram, request: Request) -> list[dict[str, Any]]:
    common = {"code": program.source, "monitors": program.monitors}
    return [common | own | {"seed": int(request.rng.integers(2**31))} for own in program.jobs(request)]


def program_for(family: JagsFamily, request: Request) -> JagsProgram:
    """Return the program that was asked for, or else the one that mixes fastest."""
    plan, settings = request.plan, request.settings
    is_free_choice = not settings.form and not settings.specialize
    if settings.form == "marginal" or (is_free_choice and family.prefers_marginal(plan)):
        return family.marginal_program(plan)
    if settings.specialize or plan.prior_only:
        return OverparameterizedProgram(family, plan)
    return OverparameterizedProgram(family, plan, partial(_noncentred, request))


def _advance(chains: Chains, steps: int, thin: int | None, title: str, request: Request) -> Array:
    before, total = chains.iterations(), steps * (thin or 1) * len(chains.members)
    with watch(title, request.settings.progress, total, lambda: chains.iterations() - before):
        return np.array(chains.each(lambda _, chain: chain.advance(steps, thin)))
