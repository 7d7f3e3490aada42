"""The probabilities of many rectangles under a normal distribution, by expectation propagation.

The responses are F z + e, with r standard normal z and independent normal e. Each item's interval is
replaced by a normal *site* in its part of F z. A site is chosen so that the mean and variance of that part
are the same with it as with the interval, given the other sites (Minka 2001; Cunningham, Hennig and
Lacoste-Julien 2011). The result does not depend on how the covariance matrix is split into F and e.

Arrays have the shape (points, items, rows): a point is one value of the parameters, and a row is a case.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from semsyntax.support.arrays import Array

_MOST_SWEEPS = 100
_UNDAMPED_SWEEPS = 4  # after these, sites that all move at once may overshoot
_DAMPING = 0.7
_NUMBERS_AT_ONCE = 500_000  # of the arrays that have every pair of items for each row


@dataclass(frozen=True)
class Rectangles:
    """Each row's intervals, measured from the means of its responses, and those responses' covariances."""

    low: Array
    high: Array
    loadings: Array  # F, shape (points, items, r)
    unique: Array  # the variances of e, shape (points, items, 1)

    @classmethod
    def of(cls, low: Array, high: Array, cov: Array, unique: Array) -> Rectangles:
        """Factor `cov`, shape (points, items, items), less the variances `unique`, shape (points, items)."""
        sd = np.sqrt(np.diagonal(cov, axis1=1, axis2=2))[..., None]
        common = (cov - unique[..., None] * np.eye(cov.shape[-1])) / (sd * sd.mT)
        eigenvalues, vectors = np.linalg.eigh(common)
        if not eigenvalues.min() > -1e-8:
            raise np.linalg.LinAlgError("the responses' covariance matrix is not positive definite")
        rank = max(int((eigenvalues > 1e-11).sum(axis=1).max()), 1)
        roots = np.sqrt(np.maximum(eigenvalues[:, None, -rank:], 0))
        return cls(low, high, sd * vectors[..., -rank:] * roots, unique[..., None])

    @cached_property
    def products(self) -> Array:
        """The products of every two of each item's loadings, shape (points, items, r²)."""
        return (self.loadings[..., None] * self.loadings[..., None, :]).reshape(*self.loadings.shape[:2], -1)


class Sites(NamedTuple):
    """Each site as exp(shift f - precision f² / 2), where f is its item's part of F z."""

    precision: Array
    shift: Array


def propagate(rectangles: Rectangles, counts: Array, tolerance: float, start: Sites | None = None) -> Sweep:
    """Update all sites at once until they match, and return the last sweep.

    `counts` has the cases in each row. `tolerance` is for `Sweep.mismatch`, summed over them.
    """
    sites = start or Sites(*np.zeros((2, *rectangles.low.shape)))
    for number in range(_MOST_SWEEPS):
        sweep = Sweep(rectangles, sites)
        if not (sweep.mismatch @ counts > tolerance).any():
            break
        precision, shift = sweep.matching_sites()
        if number >= _UNDAMPED_SWEEPS:
            precision = _DAMPING * precision + (1 - _DAMPING) * sites.precision
            shift = _DAMPING * shift + (1 - _DAMPING) * sites.shift
        sites = Sites(precision, shift)
    return sweep


class Sweep:
    """All that follows from one set of sites.

    Attributes:
        z_cov: The covariance matrix of z given the sites, shape (points, r, r, rows).
        by_low, by_high: The derivatives of a row's log probability by the ends of each interval.
        slope: Its derivative by each response's mean.
    """

    def __init__(self, rectangles: Rectangles, sites: Sites) -> None:
        from scipy import special  # slow to import

        self.rectangles = rectangles
        self.sites = sites
        loadings, products = rectangles.loadings, rectangles.products
        points, _, rank = loadings.shape
        z_precision = products.mT @ sites.precision
        z_precision[:, :: rank + 1] += 1
        self.z_cov, self._log_det = _invert(z_precision.reshape(points, rank, rank, -1))
        z_mean = np.einsum("dabn,dbn->dan", self.z_cov, loadings.mT @ sites.shift)
        self._mean = loadings @ z_mean
        self._variance = products @ self.z_cov.reshape(points, rank * rank, -1)

        # The cavity: the distribution of each item's part, given the other items' sites alone.
        self._widening = 1 / (1 - sites.precision * self._variance)
        self._cavity_variance = self._variance * self._widening
        self._cavity_mean = (self._mean - self._variance * sites.shift) * self._widening
        self._scale = 1 / np.sqrt(self._cavity_variance + rectangles.unique)
        low = self._low = (rectangles.low - self._cavity_mean) * self._scale
        high = self._high = (rectangles.high - self._cavity_mean) * self._scale
        side = np.copysign(1.0, -(low + high))  # the CDF is precise below zero
        self._probability = np.abs(special.ndtr(side * high) - special.ndtr(side * low)) + 1e-300
        per_density = self._scale / (math.sqrt(2 * math.pi) * self._probability)
        self.by_low = -_gaussian(low) * per_density
        self.by_high = _gaussian(high) * per_density
        self.slope = -(self.by_low + self.by_high)
        curvature = np.square(self.slope) + (low * self.by_low + high * self.by_high) * self._scale
        # Only rounding, in an interval that is very narrow or very far, can pass these bounds.
        self._curvature = np.clip(curvature, 0, (1 - 1e-9) * np.square(self._scale))

    @property
    def mismatch(self) -> Array:
        """About the divergence of the sites' normals from the ones that would match, shape (points, rows).

        The error of `log_probability` from sites that do not yet match is at most about as large.
        """
        precision, shift = self.sites
        of_mean = self.slope - (shift - precision * self._mean)
        of_variance = self._curvature * self._widening - precision
        terms = self._cavity_variance * (np.square(of_mean) + self._variance / 2 * np.square(of_variance))
        return terms.sum(axis=1) / 2

    def matching_sites(self) -> Sites:
        """Return the sites that give each item's part the moments that its interval gives it."""
        gain = 1 / (1 - self._curvature * self._cavity_variance)
        return Sites(self._curvature * gain, (self.slope + self._curvature * self._cavity_mean) * gain)

    def log_probability(self) -> Array:
        """Return the log probability of each row's rectangle, shape (points, rows)."""
        precision, shift = self.sites
        # Each interval's probability is divided by its site's integral, both under the cavity.
        exponents = self._cavity_mean * (precision * self._mean - shift)
        terms = np.log(self._probability * np.sqrt(self._widening)) + exponents / 2
        return terms.sum(axis=1) - self._log_det / 2

    def corrections(self) -> Array:
        """Return what skew, kurtosis and the fifth cumulant add to the log probabilities.

        The shape is (3, points, rows). These are the leading terms of the error of expectation propagation
        (Opper, Paquet and Winther 2013): for every two items, the product of their standardized cumulants of
        order l, and their correlation to the power l, over l!.
        """
        variance, *cumulants = self._cumulants()
        rectangles = self.rectangles
        # Given the sites, this times the covariance of two items' parts is their responses' correlation.
        reach = (1 - self.sites.precision * rectangles.unique) * self._scale / np.sqrt(variance)
        points, items, rows = reach.shape
        terms = np.zeros((len(cumulants), points, rows))
        step = max(_NUMBERS_AT_ONCE // (points * items**2), 1)
        for part in (slice(start, start + step) for start in range(0, rows, step)):
            loadings = rectangles.loadings[:, None] * reach[..., part].mT[..., None]
            correlations = loadings @ np.moveaxis(self.z_cov[..., part], -1, 1) @ loadings.mT
            correlations *= 1 - np.eye(items)
            powers = np.square(correlations)
            for order, cumulant in enumerate(cumulants, 3):
                powers *= correlations
                standardized = (cumulant[..., part] / variance[..., part] ** (order / 2)).mT
                pairs = np.vecdot(standardized, np.matvec(powers, standardized)) / 2
                terms[order - 3, :, part] = pairs / math.factorial(order)
        return terms

    def _cumulants(self) -> list[Array]:
        """Return the second to fifth cumulant of each standard normal that is cut to an interval."""
        mean = self.slope / self._scale
        low, high = self._low - mean, self._high - mean
        at_low, at_high = self.by_low / self._scale, self.by_high / self._scale
        moments = [np.ones(mean.shape), np.zeros(mean.shape)]  # about the mean, by partial integration
        for order in range(2, 6):
            at_low, at_high = at_low * low, at_high * high
            moments.append((order - 1) * moments[-2] - mean * moments[-1] - at_low - at_high)
        _, _, second, third, fourth, fifth = moments
        return [np.maximum(second, 1e-9), third, fourth - 3 * second**2, fifth - 10 * second * third]


def _gaussian(z: Array) -> Array:
    """Return exp(-z² / 2), without the slow path that underflow takes."""
    squares = np.square(z)
    return np.exp(-0.5 * np.minimum(squares, 1_400)) * (squares < 1_400)


def _invert(matrices: Array) -> tuple[Array, Array]:
    """Invert positive definite matrices of shape (points, r, r, rows), and give their log determinants.

    This is the sweep operator on all rows at once. For small r it is several times faster than LAPACK.
    """
    determinant = np.ones(matrices[:, 0, 0].shape)
    for k in range(matrices.shape[1]):
        pivot = matrices[:, k, k].copy()
        determinant *= pivot
        column = matrices[:, k] / pivot[:, None]
        matrices -= matrices[:, k, :, None] * column[:, None]
        column[:, k] = -1 / pivot
        matrices[:, k] = matrices[:, :, k] = column
    return -matrices, np.log(determinant)
