"""The part that each variable plays, in the order that lavaan lists them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from semsyntax.syntax.tree import Term

type Names = tuple[str, ...]


@dataclass(frozen=True)
class Roles:
    latent: Names
    observed: Names
    indicators: Names  # observed or latent
    covariates: Names  # observed, only ever predictors, with no written variance, covariance or mean
    exogenous_factors: Names
    pure_outcomes: Names  # regressed on something, and neither predictors nor indicators


def find_roles(terms: Sequence[Term]) -> Roles:
    def left(op: str) -> Names:
        return _unique(term.lhs for term in terms if term.op == op)

    def right(op: str) -> Names:
        return _unique(term.rhs for term in terms if term.op == op)

    latent, indicators, outcomes, predictors = left("=~"), right("=~"), left("~"), right("~")
    with_moments = left("~~") + right("~~") + left("~1")
    observed = _without(_unique(indicators + outcomes + predictors + with_moments), latent)
    is_outcome = set(outcomes)
    return Roles(
        latent=latent,
        observed=observed,
        indicators=indicators,
        covariates=_without(predictors, latent + indicators + outcomes + with_moments),
        exogenous_factors=_without(latent, indicators + outcomes),
        pure_outcomes=_without([v for v in latent + observed if v in is_outcome], indicators + predictors),
    )


def _unique(names: Iterable[str]) -> Names:
    return tuple(dict.fromkeys(names))


def _without(names: Iterable[str], unwanted: Iterable[str]) -> Names:
    dropped = set(unwanted)
    return tuple(name for name in names if name not in dropped)
