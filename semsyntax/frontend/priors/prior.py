"""A prior on one parameter."""

import math
from dataclasses import dataclass, replace

from semsyntax.frontend.priors.distributions import DISTRIBUTIONS, JOINT

# A variance is its prior's quantity raised to this power.
POWERS = {"sd": 2.0, "var": 1.0, "prec": -1.0}
CORRELATION = "cor"
DIFFERENCE = "difference"  # a parameter less the one that it stays near
STANDARDIZED = "std"  # a threshold, standardized by its response's approximate mean and SD
UNBOUNDED = (-math.inf, math.inf)


@dataclass(frozen=True)
class Prior:
    """A distribution, perhaps truncated, for a parameter or for a quantity such as its square root."""

    distribution: str
    arguments: tuple[float, ...]  # NaN where a default waits for data
    quantity: str = ""  # what it is a prior of, such as sd or cor; empty for the value itself
    truncation: tuple[float, float] = UNBOUNDED

    def __str__(self) -> str:
        arguments = ", ".join("<data>" if math.isnan(value) else f"{value:.12g}" for value in self.arguments)
        limits = ",".join("" if math.isinf(limit) else f"{limit:.12g}" for limit in self.truncation)
        text = f"{self.distribution}({arguments})" if self.arguments else self.distribution
        if self.truncation != UNBOUNDED:
            text += f" T({limits})"
        return f"{text}[{self.quantity}]" if self.quantity in POWERS else text

    @property
    def stretched(self) -> bool:
        """Whether this is a beta prior on a correlation, which is stretched from (0, 1) to (-1, 1)."""
        return self.distribution == "beta" and self.quantity == CORRELATION

    @property
    def support(self) -> tuple[float, ...]:
        """The lower and upper limits of the distribution, before any truncation."""
        if self.stretched:
            return -1.0, 1.0
        return self.arguments if self.distribution == "uniform" else DISTRIBUTIONS[self.distribution].support

    @property
    def bounds(self) -> tuple[float, float]:
        """The interval where the support, the truncation and the quantity's range overlap."""
        ranges = {CORRELATION: (-1.0, 1.0), **dict.fromkeys(POWERS, (0.0, math.inf))}
        lower, upper = zip(self.support, self.truncation, ranges.get(self.quantity, UNBOUNDED), strict=True)
        return max(lower), min(upper)

    @property
    def location(self) -> float | None:
        """The centre of a distribution that is symmetric on the whole line, and None for any other."""
        position = DISTRIBUTIONS[self.distribution].location_index
        return None if position is None else self.arguments[position]

    @property
    def symmetric(self) -> bool:
        """Whether x and -x are equally probable."""
        is_symmetric_beta = self.stretched and len(set(self.arguments)) == 1
        is_even = self.distribution in {"uniform", *JOINT} or is_symmetric_beta
        return self.bounds[0] == -self.bounds[1] and (is_even or self.location == 0)

    def truncated(self, lower: float, upper: float) -> Prior:
        """Return the prior truncated further, on the sides where that changes anything."""
        # Adding 0.0 turns -0.0 into 0.0, which prints without a sign.
        lower = lower + 0.0 if lower > self.bounds[0] else self.truncation[0]
        upper = upper + 0.0 if upper < self.bounds[1] else self.truncation[1]
        return replace(self, truncation=(lower, upper))
