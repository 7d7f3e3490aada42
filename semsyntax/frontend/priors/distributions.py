"""The distributions of the prior language, parameterized as in Stan."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from semsyntax.support.arrays import Array

_lgamma = np.vectorize(math.lgamma, otypes=[float])


@dataclass(frozen=True)
class Distribution:
    """A family of prior distributions, such as the normal."""

    arguments: tuple[str, ...]  # their names, in order
    support: tuple[float, float]
    log_density: Callable[..., Array]  # takes x, then the arguments

    def log_density_at(self, x: Array, arguments: Iterable[Array | float], stretched: bool) -> Array:
        """Return the log density at each element of `x`. `stretched` moves it from (0, 1) to (-1, 1)."""
        if stretched:
            return self.log_density((x + 1) / 2, *arguments) - math.log(2)
        return self.log_density(x, *arguments)

    @property
    def location_index(self) -> int | None:
        """The position of the argument that shifts a distribution which is symmetric on the whole line."""
        return self.arguments.index("location") if "location" in self.arguments else None


# Each of these returns the normalized log density of the distribution that it is named for.


def _normal(x: Array, location: Array, scale: Array) -> Array:
    return -0.5 * np.square((x - location) / scale) - np.log(scale) - 0.5 * math.log(2 * math.pi)


def _student_t(x: Array, df: Array, location: Array, scale: Array) -> Array:
    constant = _lgamma((df + 1) / 2) - _lgamma(df / 2) - 0.5 * np.log(df * math.pi) - np.log(scale)
    return constant - (df + 1) / 2 * np.log1p(np.square((x - location) / scale) / df)


def _gamma(x: Array, shape: Array, rate: Array) -> Array:
    return shape * np.log(rate) - _lgamma(shape) + (shape - 1) * np.log(x) - rate * x


def _beta(x: Array, a: Array, b: Array) -> Array:
    return _lgamma(a + b) - _lgamma(a) - _lgamma(b) + (a - 1) * np.log(x) + (b - 1) * np.log1p(-x)


def _logistic(x: Array, location: Array, scale: Array) -> Array:
    return -(x - location) / scale - 2 * np.logaddexp(0, -(x - location) / scale) - np.log(scale)


def _weibull(x: Array, shape: Array, scale: Array) -> Array:
    return np.log(shape / scale) + (shape - 1) * np.log(x / scale) - (x / scale) ** shape


def _cauchy(x: Array, location: Array, scale: Array) -> Array:
    return _student_t(x, np.ones(1), location, scale)


def _double_exponential(x: Array, location: Array, scale: Array) -> Array:
    return -np.abs(x - location) / scale - np.log(2 * scale)


def _lognormal(x: Array, meanlog: Array, sdlog: Array) -> Array:
    return _normal(np.log(x), meanlog, sdlog) - np.log(x)


def _inv_gamma(x: Array, shape: Array, scale: Array) -> Array:
    return _gamma(1 / x, shape, scale) - 2 * np.log(x)


_REAL_LINE = (-math.inf, math.inf)
_POSITIVE = (0.0, math.inf)
SIGNED_ARGUMENTS = {"location", "meanlog", "lower", "upper"}  # every other argument must be positive

DISTRIBUTIONS = {
    "normal": Distribution(("location", "scale"), _REAL_LINE, _normal),
    "student_t": Distribution(("df", "location", "scale"), _REAL_LINE, _student_t),
    "cauchy": Distribution(("location", "scale"), _REAL_LINE, _cauchy),
    "logistic": Distribution(("location", "scale"), _REAL_LINE, _logistic),
    "double_exponential": Distribution(("location", "scale"), _REAL_LINE, _double_exponential),
    "weibull": Distribution(("shape", "scale"), _POSITIVE, _weibull),
    "lognormal": Distribution(("meanlog", "sdlog"), _POSITIVE, _lognormal),
    "gamma": Distribution(("shape", "rate"), _POSITIVE, _gamma),
    "inv_gamma": Distribution(("shape", "scale"), _POSITIVE, _inv_gamma),
    "exponential": Distribution(("rate",), _POSITIVE, lambda x, rate: np.log(rate) - rate * x),
    "beta": Distribution(("a", "b"), (0.0, 1.0), _beta),
    "uniform": Distribution(
        ("lower", "upper"), _REAL_LINE, lambda x, lower, upper: 0 * x - np.log(upper - lower)
    ),
    "lkj": Distribution(("eta",), (-1.0, 1.0), lambda x, eta: 0 * x),
    "spherical": Distribution((), _REAL_LINE, lambda x: 0 * x),  # a default only; see plan/scaling/prior.py
}
JOINT = {"lkj", "spherical"}  # these belong to several parameters, so a single one has no density of its own
WRITTEN = [name for name in DISTRIBUTIONS if name != "spherical"]  # those that a user can name


@dataclass(frozen=True)
class Spelling:
    """A name that users may write for a distribution, with its arguments and how they convert to Stan's."""

    distribution: str
    arguments: tuple[str, ...]
    convert: Callable[..., tuple[float, ...]] = lambda *arguments: arguments


def _from_precision(location: float, precision: float) -> tuple[float, float]:
    return location, precision**-0.5


def _from_rate(location: float, rate: float) -> tuple[float, float]:
    return location, 1 / rate


JAGS_SPELLINGS = {
    "dnorm": Spelling("normal", ("location", "precision"), _from_precision),
    "dt": Spelling(
        "student_t",
        ("location", "precision", "df"),
        lambda location, precision, df: (df, location, precision**-0.5),
    ),
    "dlnorm": Spelling("lognormal", ("meanlog", "precision"), _from_precision),
    "dlogis": Spelling("logistic", ("location", "rate"), _from_rate),
    "ddexp": Spelling("double_exponential", ("location", "rate"), _from_rate),
    "dweib": Spelling("weibull", ("shape", "rate"), lambda shape, rate: (shape, rate ** (-1 / shape))),
    "dgamma": Spelling("gamma", ("shape", "rate")),
    "dchisqr": Spelling("gamma", ("df",), lambda df: (df / 2, 0.5)),
    "dexp": Spelling("exponential", ("rate",)),
    "dbeta": Spelling("beta", ("a", "b")),
    "dunif": Spelling("uniform", ("lower", "upper")),
}
SPELLINGS = {
    **{name: Spelling(name, DISTRIBUTIONS[name].arguments) for name in WRITTEN},
    "lkj_corr": Spelling("lkj", ("eta",)),
    "std_normal": Spelling("normal", (), lambda: (0.0, 1.0)),
    "chi_square": JAGS_SPELLINGS["dchisqr"],
    **JAGS_SPELLINGS,
}
