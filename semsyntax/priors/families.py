"""The distributions of the prior language, parameterized as in Stan."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from semsyntax.arrays import Array

_lgamma = np.vectorize(math.lgamma, otypes=[float])


@dataclass(frozen=True)
class Family:
    arguments: tuple[str, ...]
    support: tuple[float, float]
    log_density: Callable[..., Array]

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


_LINE, _POSITIVE = (-math.inf, math.inf), (0.0, math.inf)
SIGNED_ARGUMENTS = {"location", "meanlog", "lower", "upper"}  # every other argument must be positive

FAMILIES = {
    "normal": Family(("location", "scale"), _LINE, _normal),
    "student_t": Family(("df", "location", "scale"), _LINE, _student_t),
    "cauchy": Family(("location", "scale"), _LINE, lambda x, at, scale: _student_t(x, np.ones(1), at, scale)),
    "lognormal": Family(
        ("meanlog", "sdlog"), _POSITIVE, lambda x, m, s: _normal(np.log(x), m, s) - np.log(x)
    ),
    "gamma": Family(("shape", "rate"), _POSITIVE, _gamma),
    "inv_gamma": Family(("shape", "scale"), _POSITIVE, lambda x, a, b: _gamma(1 / x, a, b) - 2 * np.log(x)),
    "exponential": Family(("rate",), _POSITIVE, lambda x, rate: np.log(rate) - rate * x),
    "beta": Family(("a", "b"), (0.0, 1.0), _beta),
    "uniform": Family(("lower", "upper"), _LINE, lambda x, lower, upper: 0 * x - np.log(upper - lower)),
    # lkj belongs to a whole block of correlations, so a single one has no density of its own.
    "lkj": Family(("eta",), (-1.0, 1.0), lambda x, eta: 0 * x),
}
