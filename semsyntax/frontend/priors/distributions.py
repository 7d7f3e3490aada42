"""The distributions of the prior language, parameterized as in Stan."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from semsyntax.support.arrays import Array

_lgamma = np.vectorize(math.lgamma, otypes=[float])


@dataclass(frozen=True)
class Distribution:
    arguments: tuple[str, ...]
    support: tuple[float, float]
    log_density: Callable[..., Array]

    def at(self, x: Array, arguments: Iterable[Array | float], stretched: bool) -> Array:
        """The log density. `stretched` moves it from (0, 1) to (-1, 1)."""
        return (
            self.log_density((x + 1) / 2, *arguments) - math.log(2)
            if stretched
            else self.log_density(x, *arguments)
        )

    @property
    def location(self) -> int | None:
        """Which argument shifts the distribution, for those that are symmetric on the whole line."""
        return self.arguments.index("location") if "location" in self.arguments else None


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


_LINE, _POSITIVE = (-math.inf, math.inf), (0.0, math.inf)
SIGNED_ARGUMENTS = {"location", "meanlog", "lower", "upper"}  # every other argument must be positive

DISTRIBUTIONS = {
    "normal": Distribution(("location", "scale"), _LINE, _normal),
    "student_t": Distribution(("df", "location", "scale"), _LINE, _student_t),
    "cauchy": Distribution(
        ("location", "scale"), _LINE, lambda x, at, scale: _student_t(x, np.ones(1), at, scale)
    ),
    "logistic": Distribution(("location", "scale"), _LINE, _logistic),
    "double_exponential": Distribution(
        ("location", "scale"), _LINE, lambda x, at, scale: -np.abs(x - at) / scale - np.log(2 * scale)
    ),
    "weibull": Distribution(("shape", "scale"), _POSITIVE, _weibull),
    "lognormal": Distribution(
        ("meanlog", "sdlog"), _POSITIVE, lambda x, m, s: _normal(np.log(x), m, s) - np.log(x)
    ),
    "gamma": Distribution(("shape", "rate"), _POSITIVE, _gamma),
    "inv_gamma": Distribution(
        ("shape", "scale"), _POSITIVE, lambda x, a, b: _gamma(1 / x, a, b) - 2 * np.log(x)
    ),
    "exponential": Distribution(("rate",), _POSITIVE, lambda x, rate: np.log(rate) - rate * x),
    "beta": Distribution(("a", "b"), (0.0, 1.0), _beta),
    "uniform": Distribution(("lower", "upper"), _LINE, lambda x, lower, upper: 0 * x - np.log(upper - lower)),
    "lkj": Distribution(("eta",), (-1.0, 1.0), lambda x, eta: 0 * x),
    "spherical": Distribution((), _LINE, lambda x: 0 * x),  # a default only; see plan/scaling/prior.py
}
JOINT = {"lkj", "spherical"}  # these belong to several parameters, so a single one has no density of its own
WRITTEN = [name for name in DISTRIBUTIONS if name != "spherical"]  # those that a user can name


@dataclass(frozen=True)
class Spelling:
    """Another name for a distribution, with arguments of its own."""

    distribution: str
    arguments: tuple[str, ...]
    convert: Callable[..., tuple[float, ...]] = lambda *arguments: arguments


def _with_scale(location: float, precision: float) -> tuple[float, float]:
    return location, precision**-0.5


JAGS_SPELLINGS = {
    "dnorm": Spelling("normal", ("location", "precision"), _with_scale),
    "dt": Spelling("student_t", ("location", "precision", "df"), lambda at, tau, df: (df, at, tau**-0.5)),
    "dlnorm": Spelling("lognormal", ("meanlog", "precision"), _with_scale),
    "dlogis": Spelling("logistic", ("location", "rate"), lambda at, rate: (at, 1 / rate)),
    "ddexp": Spelling("double_exponential", ("location", "rate"), lambda at, rate: (at, 1 / rate)),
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
