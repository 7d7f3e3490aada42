"""Reads a prior from its text, in Stan's spelling or in that of JAGS."""

import math

from semsyntax.errors import ModelSyntaxError, SemError, listing, suggestion
from semsyntax.frontend.priors.distributions import JAGS_SPELLINGS, SIGNED_ARGUMENTS, SPELLINGS, WRITTEN
from semsyntax.frontend.priors.prior import CORRELATION, POWERS, Prior
from semsyntax.frontend.syntax.expressions import evaluate_constant, evaluate_limit
from semsyntax.frontend.syntax.parser import parse_prior
from semsyntax.frontend.syntax.tree import Truncation


def read_prior(text: str, kind: str) -> Prior:
    """Return the prior that `text` puts on a parameter of the class `kind`, such as loading or variance."""
    if text.strip().startswith(("wishart", "dwish", "inv_wishart")):
        raise SemError(
            f"Wishart priors are not supported. Put lkj() on the covariances in place of {text!r}."
        )
    try:
        call, suffixes = parse_prior(text)
        written_arguments = tuple(evaluate_constant(argument) for argument in call.arguments)
        truncations = [_limits(suffix) for suffix in suffixes if isinstance(suffix, Truncation)]
    except ModelSyntaxError as error:
        raise SemError(
            f'Cannot read the prior {text!r}. {error.message} A prior looks like "normal(0, 1)".'
        ) from None
    scales = [suffix for suffix in suffixes if isinstance(suffix, str)]
    distribution, arguments = _distribution(text, call.function, written_arguments)
    if distribution == "lkj" and kind != "covariance":
        raise SemError(f"The prior {text!r} is for covariances only.")
    prior = Prior(distribution, arguments, _quantity(text, call.function, scales, kind))
    for lower, upper in truncations:
        prior = prior.truncated(lower, upper)
    if prior.bounds[0] >= prior.bounds[1]:
        raise SemError(f"The prior {text!r} leaves no possible value for this {kind}.")
    return prior


def _limits(truncation: Truncation) -> tuple[float, float]:
    """Return the lower and upper limits of a truncation, infinite where they are left empty."""
    if truncation.name not in {"T", "I"}:
        raise SemError(f"A prior is truncated by T(lower, upper), not by {truncation.name}().")
    lower = evaluate_limit(truncation.lower) if truncation.lower else -math.inf
    upper = evaluate_limit(truncation.upper) if truncation.upper else math.inf
    return lower, upper


def _distribution(text: str, name: str, values: tuple[float, ...]) -> tuple[str, tuple[float, ...]]:
    """Check a written distribution and the values of its arguments, and return both as Stan has them."""
    if name not in SPELLINGS:
        hint = suggestion(name, SPELLINGS) or f" The distributions are {listing(WRITTEN, len(WRITTEN))}."
        raise SemError(f"There is no distribution '{name}'.{hint}")
    spelling = SPELLINGS[name]
    if len(values) != len(spelling.arguments):
        raise SemError(f"The prior {text!r} must have the form {name}({', '.join(spelling.arguments)}).")
    for argument, value in zip(spelling.arguments, values, strict=True):
        if value <= 0 and argument not in SIGNED_ARGUMENTS:
            raise SemError(f"In the prior {text!r}, {argument} must be positive.")
    try:
        arguments = spelling.convert(*values)
    except OverflowError:
        arguments = (math.inf,)
    if not all(map(math.isfinite, arguments)):
        raise SemError(f"The prior {text!r} is too wide to compute with.")
    return spelling.distribution, arguments


def _quantity(text: str, name: str, scales: list[str], kind: str) -> str:
    """Return what a prior is on, from the class of its parameter and any suffix such as `[sd]`."""
    if kind != "variance":
        if scales:
            raise SemError(f"In the prior {text!r}, [{scales[0]}] does not apply: it is not on a variance.")
        return CORRELATION if kind == "covariance" else ""
    if not scales and (name == "gamma" or name in JAGS_SPELLINGS):
        return "prec"  # as in blavaan and BUGS
    if len(scales) != 1 or scales[0] not in POWERS:
        raise SemError(f"The prior {text!r} is on a variance, so it must end in [sd], [var] or [prec].")
    return scales[0]
