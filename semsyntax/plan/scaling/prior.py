"""The default prior of factors, stated on standardized quantities so that every scaling has the same one.

It is written with every anchor freed. A path out of a factor has a prior on its product with the factor's
total SD. The residual SDs and the paths into the factors of a scale, each standardized, are the coordinates
of a point on a sphere, and that point is uniform. Its distance from the origin is the scale itself, which an
anchor then fixes.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np

from semsyntax.frontend.algebra.formula import Formula, add, apply, combine, divide, multiply, power, subtract
from semsyntax.frontend.analysis.constraints import value_of
from semsyntax.frontend.analysis.graph import connected_sets
from semsyntax.frontend.priors.prior import Prior
from semsyntax.frontend.priors.units import Units
from semsyntax.frontend.table.rows import Row
from semsyntax.plan.scaling.scales import Scale, Variable, ends
from semsyntax.plan.scaling.tracing import Steps, Tracer

type Members = Mapping[str, Sequence[Row]]  # by key, the rows that share a parameter


@dataclass(frozen=True)
class CoupledParameters:
    """Parameters x that are coordinates of a sphere together, as M^½ (x + offset)."""

    keys: tuple[str, ...]
    metric: tuple[tuple[Formula, ...], ...]  # the matrix M, shape (keys, keys)
    offset: Formula = 0.0


@dataclass(frozen=True)
class Sphere:
    """The uniform prior on one scale's residual SDs, incoming paths, and perhaps means."""

    coordinates: tuple[CoupledParameters, ...]  # the diagonal blocks of the sphere's metric
    log_density: Formula
    size: Formula  # the root mean square of the measured factors

    @property
    def keys(self) -> list[str]:
        """The keys of all the parameters on the sphere."""
        return [key for coupled in self.coordinates for key in coupled.keys]


class ScalePriors:
    """Writes each scale's sphere, and the multipliers that standardize other parameters, as formulas.

    `members` has the rows of every parameter whose default prior is on its standardized value. `tracers` and
    `units` have an entry for each block.
    """

    def __init__(
        self,
        scales: Sequence[Scale],
        members: Members,
        tracers: Sequence[Tracer],
        units: Sequence[Units],
        steps: Steps,
    ) -> None:
        self._members = members
        self._tracers = tracers
        self._units = units
        self._steps = steps
        self._scale_of = {factor: scale for scale in scales for factor in scale.factors}
        self._keys_by_target: dict[Variable, list[str]] = defaultdict(list)  # by the leading row's target
        for key, rows in members.items():
            self._keys_by_target[ends(rows[0])[0]].append(key)
        # Cache the variances in causal order, so that tracing never has far to go back.
        for factor in sorted(self._scale_of, key=self._depth):
            self._variance(factor)
        self.spheres = [self._sphere(scale) for scale in scales]

    def multiplier(self, rows: Sequence[Row]) -> Formula:
        """Return what standardizes the latent ends of a parameter that is on no sphere."""
        target, _ = ends(rows[0])
        if rows[0].kind == "intercept":
            return divide(1.0, self._size(self._scale_of[target].measured))
        rows = self._first_wave(rows)
        source_size = self._size(ends(row)[1] for row in rows)
        if target not in self._scale_of:
            return source_size
        # The path is in a feedback loop, or leads into a scale that is in residual units.
        return divide(source_size, self._size(ends(row)[0] for row in rows))

    def _sphere(self, scale: Scale) -> Sphere:
        """Write a scale's sphere, whose n coordinates x have the density √det(M) (xᵀMx)^(−n/2) / area."""
        keys = [key for factor in scale.factors for key in self._keys_by_target[factor]]
        coordinates, squares = self._sds_and_means(scale, keys)
        # A scale in residual units has no slopes on its sphere: their priors are relative to its SDs.
        if not scale.in_residual_units:
            slopes, explained = self._slopes(keys)
            coordinates += slopes
            squares += explained

        count = sum(len(coupled.keys) for coupled in coordinates)
        count_of_sds = sum(self._members[key][0].kind == "variance" for key in keys)
        # The unit sphere's area is 2 π^(n/2) / Γ(n/2), and each SD keeps to one half of it.
        log_area = math.log(2) * (1 - count_of_sds) + count / 2 * math.log(math.pi) - math.lgamma(count / 2)
        name = scale.factors[0][1] + scale.anchor[0].suffix
        radius_squared = self._steps.named(f"squared radius {name}", add(*squares), positive=True)
        log_density = combine(
            [
                (-count / 2, apply("log", radius_squared)),
                *((0.5, self._log_det(coupled.metric)) for coupled in coordinates),
                (-1.0, log_area),
            ]
        )
        return Sphere(tuple(coordinates), log_density, self._size(scale.measured))

    def _sds_and_means(
        self, scale: Scale, keys: Sequence[str]
    ) -> tuple[list[CoupledParameters], list[Formula]]:
        """Return a sphere's residual SDs, and its intercepts if means matter, with their terms of xᵀMx."""
        coordinates = []
        squares = []
        for key in keys:
            rows = self._members[key]
            weight = sum(self._weight(ends(row)[0]) for row in rows)
            if rows[0].kind == "variance":
                coordinates.append(CoupledParameters((key,), ((weight,),)))
                squares.append(multiply(weight, value_of(rows[0])))
            elif rows[0].kind == "intercept" and scale.means_matter:
                rows = self._first_wave(rows)
                mean = combine((1 / len(rows), self._tracers[row.block - 1].mean(row.lhs)) for row in rows)
                offset = subtract(mean, value_of(rows[0]))
                coordinates.append(CoupledParameters((key,), ((weight,),), offset))
                squares.append(multiply(weight, power(mean, 2.0)))
        return coordinates, squares

    def _slopes(self, keys: Sequence[str]) -> tuple[list[CoupledParameters], list[Formula]]:
        """Return a sphere's slopes, with their terms of xᵀMx: the variances that they explain."""
        slope_keys = []
        paths_into: dict[Variable, list[Row]] = defaultdict(list)
        for key in keys:
            rows = self._members[key]
            traced = [row for row in rows if row in self._tracers[row.block - 1].into[row.target]]
            if traced and rows[0].kind != "variance":
                slope_keys.append(key)
                for path in self._first_wave(traced):
                    paths_into[ends(path)[0]].append(path)
        squares = []
        for (block, name), paths in paths_into.items():
            tracer = self._tracers[block - 1]
            paths.sort(key=tracer.into[name].index)  # so that the steps of the factor's variance are reused
            squares.append(multiply(self._weight((block, name)), tracer.explained(paths)))
        return self._coupled_slopes(slope_keys, paths_into), squares

    def _coupled_slopes(
        self, keys: list[str], paths_into: Mapping[Variable, list[Row]]
    ) -> list[CoupledParameters]:
        """Group the slopes that meet in an equation. Their metric is their predictors' covariance matrix."""
        entries: dict[tuple[str, str], Formula] = defaultdict(float)
        for (block, name), paths in paths_into.items():
            for first, second in product(paths, repeat=2):
                covariance = self._tracers[block - 1].covariance(first.source, second.source)
                weighted = multiply(self._weight((block, name)), covariance)
                entries[first.key, second.key] = add(entries[first.key, second.key], weighted)
        joined = connected_sets(keys, entries)
        alone = set(keys).difference(*joined)
        coupled = []
        for connected in (*joined, *((key,) for key in keys if key in alone)):
            numbers_first = tuple(sorted(connected, key=lambda key: not isinstance(entries[key, key], float)))
            metric = tuple(tuple(entries[row, column] for column in numbers_first) for row in numbers_first)
            coupled.append(CoupledParameters(numbers_first, metric))
        return coupled

    def _log_det(self, metric: Sequence[Sequence[Formula]]) -> Formula:
        """Return the log determinant of a metric, by Gaussian elimination unless it is all numbers."""
        triangle = [list(row[: i + 1]) for i, row in enumerate(metric)]
        if all(isinstance(entry, float) for row in triangle for entry in row):
            return float(np.linalg.slogdet(np.array(metric, dtype=float)).logabsdet)
        for pivot in range(len(triangle)):
            for i in range(pivot + 1, len(triangle)):
                ratio = self._steps.named("ratio", divide(triangle[i][pivot], triangle[pivot][pivot]))
                for j in range(pivot + 1, i + 1):
                    remainder = subtract(triangle[i][j], multiply(ratio, triangle[j][pivot]))
                    triangle[i][j] = self._steps.named("partial cov", remainder)
        return add(*(apply("log", row[-1]) for row in triangle))

    def _size(self, variables: Iterable[Variable]) -> Formula:
        """Return the root mean square of these variables, about zero where their means matter.

        Only the first wave counts, since tracing the later ones would cost a third of a gradient.
        """
        distinct = list(dict.fromkeys(variables))
        varying = [variable for variable in distinct if self._variance(variable) != 0] or distinct
        least_depth = min(map(self._depth, varying))
        first_wave = [variable for variable in varying if self._depth(variable) == least_depth]
        squares = []
        for block, name in first_wave:
            tracer = self._tracers[block - 1]
            scale = self._scale_of.get((block, name))
            if scale and scale.in_residual_units:
                squares.append(tracer.residual_variance(name))
            else:
                squares.append(tracer.covariance(name, name))
            if scale and scale.means_matter:
                squares.append(power(tracer.mean(name), 2.0))
        mean_square = combine((1 / len(first_wave), square) for square in squares)
        return self._steps.named(f"sd {first_wave[0][1]}", power(mean_square, 0.5), positive=True)

    def _first_wave(self, rows: Sequence[Row]) -> list[Row]:
        """Keep the first wave of a tied path, since the variances at later ones depend on the path itself."""
        least_depth = min(self._depth(ends(row)[0]) for row in rows)
        return [row for row in rows if self._depth(ends(row)[0]) == least_depth]

    def _variance(self, variable: Variable) -> Formula:
        """Return a variable's total variance."""
        block, name = variable
        return self._tracers[block - 1].covariance(name, name)

    def _depth(self, variable: Variable) -> int:
        """Return the length of the longest chain of paths into a variable."""
        block, name = variable
        return self._tracers[block - 1].depth[name]

    def _weight(self, variable: Variable) -> float:
        """Return one over the square of a variable's unit, rounded since it reaches the code."""
        block, name = variable
        return float(f"{self._units[block - 1][name] ** -2:.3g}")


def anchor_log_density(prior: Prior, standardized: Formula, scale: Formula) -> Formula:
    """Return the log density of the logarithm of a marker's standardized loading, taken as positive.

    `prior` is a normal or a Student t around zero, and `scale` is its scale.
    """
    z = divide(standardized, scale)
    if prior.distribution == "normal":
        return combine([(1.0, apply("log", z)), (-0.5, power(z, 2.0)), (0.5, math.log(2 / math.pi))])
    df = prior.arguments[0]
    constant = math.log(2) + math.lgamma((df + 1) / 2) - math.lgamma(df / 2) - math.log(df * math.pi) / 2
    tail = apply("log", add(1.0, divide(power(z, 2.0), df)))
    return combine([(1.0, apply("log", z)), (-(df + 1) / 2, tail), (1.0, constant)])
