"""Meets the constraints that no sampler can follow, by dropping the draws that violate them."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from semsyntax.backends.request import Draws, Request
from semsyntax.errors import listing
from semsyntax.support.arrays import Mask

_LEAST_SHARE = 0.01  # the share of draws that must meet the constraints for rejection to be affordable
_MAX_RUNS = 4


def sample_with_rejection(sample: Callable[[Request], Draws], request: Request) -> Draws:
    """Sample without the rejection constraints, and keep the draws that meet them.

    A constraint such as a*b > 0 cuts the posterior into parts, between which no sampler that obeys it can
    move. The run is repeated at greater length if too few draws are left, or if only the rejection made the
    diagnostics fail.
    """
    settings = request.settings
    region = request.reported.region
    length = settings.draws
    kept = None
    for _ in range(_MAX_RUNS):
        draws = sample(replace(request, settings=settings.with_draws(length)))
        is_met = region.meets_rejection_constraints(draws.stated)
        if is_met.mean() < _LEAST_SHARE:
            break
        if is_met.sum(axis=1).min() < settings.draws:
            length = math.ceil(1.5 * settings.draws / is_met.mean())
            continue
        kept = _kept_draws(request, draws, is_met)
        if not kept.diagnostics.problems or draws.diagnostics.problems or not settings.can_converge:
            break
        length *= 3
    if kept is None:
        texts = [repr(constraint.text) for constraint in region.rejection_constraints]
        raise region.rejection_constraints[0].error(
            f"{listing(texts)} holds in under {_LEAST_SHARE:.0%} of the "
            "draws without it, and cannot be solved for one parameter. State the sign of each other factor "
            "too, as in a > 0, or write it with one label alone on the left."
        )
    return kept


def _kept_draws(request: Request, draws: Draws, is_met: Mask) -> Draws:
    """Keep as many draws as were asked for, evenly spread over those that `is_met` marks in each chain."""
    by_chain = []
    for is_met_in_chain in is_met:
        accepted = np.flatnonzero(is_met_in_chain)
        evenly_spread = np.linspace(0, len(accepted) - 1, request.settings.draws).round().astype(int)
        by_chain.append(accepted[evenly_spread])
    kept = np.arange(request.settings.chains)[:, None], np.array(by_chain)
    return replace(
        draws,
        stated=draws.stated[kept],
        diagnostics=request.diagnose(draws.stated[kept], draws.diagnostics.divergences),
        method=f"{draws.method}; {1 - is_met.mean():.0%} of the draws broke a constraint and were discarded",
        sample_stats={name: statistic[kept] for name, statistic in draws.sample_stats.items()},
        sampled=None,
        added={name: added[kept] for name, added in draws.added.items()},
    )
