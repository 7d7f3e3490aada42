"""The role of each variable in a block, in the order that lavaan lists them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain

from semsyntax.errors import ModelSyntaxError
from semsyntax.frontend.syntax.tree import Term

type Names = tuple[str, ...]


@dataclass(frozen=True)
class Roles:
    """The variables of one block, listed by role. A variable can have several."""

    latent: Names  # factors and composites
    observed: Names
    indicators: Names  # the variables that load on a factor, observed or latent
    covariates: Names  # observed, only ever predictors, with no written variance, covariance or mean
    exogenous_factors: Names  # latent, and neither indicators nor regressed on anything
    pure_outcomes: Names  # regressed on something, and neither predictors nor indicators
    composites: dict[str, Names]  # each one's components

    @property
    def components(self) -> Names:
        """The observed variables that make up the composites."""
        return _without(_unique(chain.from_iterable(self.composites.values())), self.latent)


def find_roles(terms: Sequence[Term]) -> Roles:
    """Classify the variables in one block's terms as lavaan does."""

    def left(*ops: str) -> Names:
        return _unique(term.lhs for term in terms if term.op in ops)

    def right(*ops: str) -> Names:
        return _unique(term.rhs for term in terms if term.op in ops)

    latent = left("=~", "<~")
    indicators = right("=~")
    components = right("<~")
    outcomes = left("~")
    predictors = right("~")
    _refuse_latent_products(terms, latent)
    # The product of an outcome is not exogenous.
    outcome_products = tuple(
        name for name in predictors if ":" in name and set(name.split(":")) & set(outcomes)
    )
    explained = indicators + components + outcomes + outcome_products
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
