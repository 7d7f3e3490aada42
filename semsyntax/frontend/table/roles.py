"""The part that each variable plays in a block, in the order that lavaan lists them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from semsyntax.errors import ModelSyntaxError
from semsyntax.frontend.syntax.tree import Term

type Names = tuple[str, ...]


@dataclass(frozen=True)
class Roles:
    latent: Names  # factors and composites
    observed: Names
    indicators: Names  # of factors; observed or latent
    covariates: Names  # observed, only ever predictors, with no written variance, covariance or mean
    exogenous_factors: Names
    pure_outcomes: Names  # regressed on something, and neither predictors nor indicators
    composites: dict[str, Names]  # each one's components

    @property
    def components(self) -> Names:
        return _without(_unique(name for own in self.composites.values() for name in own), self.latent)


def find_roles(terms: Sequence[Term]) -> Roles:
    def left(*ops: str) -> Names:
        return _unique(term.lhs for term in terms if term.op in ops)

    def right(*ops: str) -> Names:
        return _unique(term.rhs for term in terms if term.op in ops)

    latent, indicators, components = left("=~", "<~"), right("=~"), right("<~")
    outcomes, predictors = left("~"), right("~")
    _refuse_latent_products(terms, latent)
    # The product of an outcome is not exogenous.
    of_outcomes = tuple(name for name in predictors if ":" in name and set(name.split(":")) & set(outcomes))
    explained = indicators + components + outcomes + of_outcomes
    with_moments = left("~~") + right("~~") + left("~1")
    observed = _without(_unique(explained + predictors + left("~~") + right("~~") + left("~1", "|")), latent)
    is_outcome = set(outcomes)
    composites: dict[str, Names] = dict.fromkeys(left("<~"), ())
    for term in terms:
        if term.op == "<~" and term.rhs not in composites[term.lhs]:
            composites[term.lhs] += (term.rhs,)
    return Roles(
        latent=latent,
        observed=observed,
        indicators=indicators,
        covariates=_without(predictors, latent + explained + with_moments),
        exogenous_factors=_without(latent, indicators + outcomes),
        pure_outcomes=_without(
            [name for name in latent + observed if name in is_outcome], indicators + components + predictors
        ),
        composites=composites,
    )


def _refuse_latent_products(terms: Sequence[Term], latent: Names) -> None:
    for term in terms:
        for name, place in ((term.lhs, term.lhs_place), (term.rhs, term.place)):
            if ":" in name and {name, *name.split(":")}.intersection(latent):
                raise ModelSyntaxError(f"Products of latent variables ({name}) are not supported.", place)


def _unique(names: Iterable[str]) -> Names:
    return tuple(dict.fromkeys(names))


def _without(names: Iterable[str], unwanted: Iterable[str]) -> Names:
    dropped = set(unwanted)
    return tuple(name for name in names if name not in dropped)
