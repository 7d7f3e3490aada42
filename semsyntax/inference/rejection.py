"""Meets the constraints that no sampler can follow, by dropping the draws that violate them."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from semsyntax.backends.request import Draws, Request
from semsyntax.errors import listing

_LEAST_SHARE = 0.01  # of the draws, for discarding the rest to be affordable

_RUNS = 4


def sample_with_rejection(sample: Callable[[Request], Draws], request: Request) -> Draws:
    """Samples without the walls and keeps the draws within them.

    A wall such as a*b > 0 cuts the posterior into parts, between which no sampler that obeys it can move.
    """
    settings, region, result = request.settings, request.reported.region, None
    length = wanted = settings.draws
    for _ in range(_RUNS):
        draws = sample(replace(request, settings=settings.lengthened(length)))
        within = region.meets_rejection_constraints(draws.stated)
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
        raise region.rejection_constraints[0].error(
            f"{listing([repr(wall.text) for wall in region.rejection_constraints])} holds in under {_LEAST_SHARE:.0%} of the "
            "draws without it, and cannot be solved for one parameter. State the sign of each other factor "
            "too, as in a > 0, or write it with one label alone on the left."
        )
    return result
