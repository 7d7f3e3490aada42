"""A prior on one parameter, and how it is read from text."""

import math
from dataclasses import dataclass

from semsyntax.errors import ModelSyntaxError, SemError, listing, suggestion
from semsyntax.priors.families import FAMILIES, SIGNED_ARGUMENTS
from semsyntax.syntax.expressions import constant
from semsyntax.syntax.parser import parse_prior

# A variance is its prior's quantity raised to this power.
POWERS = {"sd": 2.0, "var": 1.0, "prec": -1.0}
CORRELATION = "cor"


@dataclass(frozen=True)
class Prior:
    family: str
    arguments: tuple[float, ...]  # NaN where a default waits for data
    quantity: str = ""  # what it is a prior of: sd, var, prec or cor; empty for the parameter itself

    def __str__(self) -> str:
        arguments = ", ".join("<data>" if math.isnan(value) else f"{value:.12g}" for value in self.arguments)
        return f"{self.family}({arguments})" + (f"[{self.quantity}]" if self.quantity in POWERS else "")

    @property
    def stretched(self) -> bool:
        """A beta prior on a correlation is stretched from (0, 1) to (-1, 1)."""
        return self.family == "beta" and self.quantity == CORRELATION

    @property
    def bounds(self) -> tuple[float, float]:
        """Where the family's support and the quantity's range overlap."""
        if self.stretched:
            return -1.0, 1.0
        lower, upper = self.arguments if self.family == "uniform" else FAMILIES[self.family].support
        if self.quantity == CORRELATION:
            return max(lower, -1.0), min(upper, 1.0)
        return (max(lower, 0.0) if self.quantity else lower), upper

    @property
    def location(self) -> float | None:
        """The centre of a normal, Student or Cauchy prior."""
        position = FAMILIES[self.family].location
        return None if position is None else self.arguments[position]

    @property
    def symmetric(self) -> bool:
        """Whether x and -x are equally probable."""
        if self.family == "uniform":
            return sum(self.bounds) == 0
        return (
            self.family == "lkj" or self.location == 0 or (self.stretched and len(set(self.arguments)) == 1)
        )


def read_prior(text: str, kind: str) -> Prior:
    """The prior that `text` puts on a parameter of this class."""
    try:
        call, suffix = parse_prior(text)
        arguments = tuple(constant(argument) for argument in call.arguments)
    except ModelSyntaxError as error:
        raise SemError(
            f'Cannot read the prior {text!r}. {error.message} A prior looks like "normal(0, 1)".'
        ) from None
    family = "lkj" if call.function == "lkj_corr" else call.function
    if family not in FAMILIES:
        hint = (
            suggestion(family, FAMILIES)
            or f" The distributions are {listing(list(FAMILIES), len(FAMILIES))}."
        )
        raise SemError(f"There is no distribution '{family}'.{hint}")
    names = FAMILIES[family].arguments
    if len(arguments) != len(names):
        raise SemError(f"The prior {text!r} must have the form {family}({', '.join(names)}).")
    for name, value in zip(names, arguments, strict=True):
        if value <= 0 and name not in SIGNED_ARGUMENTS:
            raise SemError(f"In the prior {text!r}, {name} must be positive.")
    if family == "lkj" and kind != "covariance":
        raise SemError(f"The prior {text!r} is for covariances only.")
    prior = Prior(family, arguments, _quantity(text, family, suffix, kind))
    if prior.bounds[0] >= prior.bounds[1]:
        raise SemError(f"The prior {text!r} leaves no possible value for this {kind}.")
    return prior


def _quantity(text: str, family: str, suffix: str | None, kind: str) -> str:
    if kind != "variance":
        if suffix is not None:
            raise SemError(f"In the prior {text!r}, [{suffix}] does not apply: it is not on a variance.")
        return CORRELATION if kind == "covariance" else ""
    if suffix is None and family == "gamma":
        return "prec"  # as in blavaan and BUGS
    if suffix is None or suffix not in POWERS:
        raise SemError(f"The prior {text!r} is on a variance, so it must end in [sd], [var] or [prec].")
    return suffix
