"""How far expectation propagation is from the true likelihood, judged by the series for its error."""

import numpy as np

from semsyntax.backends.request import Draws, Request
from semsyntax.families.ordinal.likelihood import block_likelihoods
from semsyntax.families.ordinal.propagated_likelihood import PropagatedLikelihood
from semsyntax.inference.correction import NotCorrectable, TrueDensity
from semsyntax.numeric.density import Density
from semsyntax.numeric.likelihood import Likelihood
from semsyntax.plan.coordinates import Coordinates
from semsyntax.plan.parts import Plan
from semsyntax.support.arrays import Array, thinned

# For the SD of the log-likelihood's error over the draws. A constant error moves no posterior, and one with
# an SD of s moves no mean by more than s posterior SDs.
TOLERANCE = 0.15
_CHECKS = 32  # the number of draws at which the error is measured
_CHEAP_SERIES = 25_000  # pairs of answers, below which the series adds only a second or two
_MOST_TO_REWEIGH = (
    0.8  # the SD of an error that the stand-in does not follow, and that weights can still mend
)
_LEFT_OF_FIRST_TERM = 0.15  # the error that the series leaves is under this share of its first term...
_LEFT_OF_LATER_TERMS = 1.0  # ...plus this share of the later ones, as quadrature shows


def check_promising(request: Request) -> None:
    """Refuse, before any sampling, a posterior around whose mode the error is clearly too large."""
    reported = request.reported
    values = Coordinates(reported).values(request.rough_draws()[: _CHECKS // 4])
    try:
        terms = _terms([PropagatedLikelihood(block, ()) for block in reported.blocks], values)
    except np.linalg.LinAlgError:  # only the normal approximation gives impossible points
        return
    error = float(terms.sum(axis=1).std())
    if error > _MOST_TO_REWEIGH or _left_by_series(terms.std(axis=0)) > 1.5 * TOLERANCE:
        raise _too_large(error)


def accurate_density(request: Request, draws: Draws) -> TrueDensity:
    """Return the cheapest log posterior that is accurate at these draws: without the series, or with it."""
    reported = request.reported
    stated = thinned(draws.stated.reshape(-1, len(reported.parameters)), _CHECKS)
    likelihoods = [PropagatedLikelihood(block, ()) for block in reported.blocks]
    terms = _terms(likelihoods, Coordinates(reported).values(stated))
    density = Density(request.plan)
    error = float(terms.sum(axis=1).std())
    # The series takes several times as long as the likelihood, which matters only with many answers.
    is_cheap = sum(likelihood.series_cost for likelihood in likelihoods) < _CHEAP_SERIES
    if not error <= TOLERANCE or (is_cheap and error > TOLERANCE / 5):
        error = float(terms[:, 0].std() + _left_by_series(terms.std(axis=0)))
        by_block = [PropagatedLikelihood(block, (), series="each") for block in request.plan.blocks]
        density.likelihood = Likelihood(by_block)
    if not error <= TOLERANCE:
        raise _too_large(error)
    return TrueDensity(density, error)


def likelihood_error(plan: Plan, values: Array) -> float:
    """Return a bound on the error of the log-likelihood that criteria use, from some draws' values."""
    likelihoods = [one for one in block_likelihoods(plan) if isinstance(one, PropagatedLikelihood)]
    if not likelihoods:
        return 0.0
    sizes = np.abs(_terms(likelihoods, values)).mean(axis=0)
    return float(sizes[0] + _left_by_series(sizes))


def _too_large(error: float) -> NotCorrectable:
    return NotCorrectable(f"expectation propagation has an error of {error:.1g} in the log-likelihood")


def _terms(likelihoods: list[PropagatedLikelihood], values: Array) -> Array:
    """Return the terms of `PropagatedLikelihood.errors`, summed over the blocks, shape (draws, terms)."""
    with np.errstate(all="ignore"):
        return np.sum([likelihood.errors(values) for likelihood in likelihoods], axis=0)


def _left_by_series(sizes: Array) -> float:
    """Return how much error is left once the series is added, from the sizes of the terms."""
    _, first, *later = sizes
    return float(_LEFT_OF_FIRST_TERM * first + _LEFT_OF_LATER_TERMS * sum(later))
