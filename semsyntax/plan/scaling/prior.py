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
class Coupled:
    """Parameters x that are coordinates of a sphere together, as M^½ (x + offset)."""

    keys: tuple[str, ...]
    metric: tuple[tuple[Formula, ...], ...]  # M
    offset: Formula = 0.0


@dataclass(frozen=True)
class Sphere:
    """The uniform prior on one scale's residual SDs, incoming paths, and perhaps means."""

    parts: tuple[Coupled, ...]
    log_density: Formula
    size: Formula  # the root mean square of the measured factors

    @property
    def keys(self) -> list[str]:
        return [key for part in self.parts for key in part.keys]


class ScalePriors:
    """Writes the formulas. `members` has the rows of every parameter that takes a default prior."""

    def __init__(
        self,
        scales: Sequence[Scale],
        members: Members,
        tracers: Sequence[Tracer],
        units: Sequence[Units],
        steps: Steps,
    ) -> None:
        self._members, self._tracers, self._units, self._steps = members, tracers, units, steps
        self._scale_of = {factor: scale for scale in scales for factor in scale.factors}
        self._inward: dict[Variable, list[str]] = defaultdict(list)  # by the first row's target
        for key, rows in members.items():
            self._inward[ends(rows[0])[0]].append(key)
        # In causal order, so that tracing never has far to go back.
        for block, name in sorted(self._scale_of, key=self._depth):
            tracers[block - 1].covariance(name, name)
        self.spheres = [self._sphere(scale) for scale in scales]

    def multiplier(self, rows: Sequence[Row]) -> Formula:
        """Return what standardizes the latent ends of a parameter that is on no sphere."""
        target, _ = ends(rows[0])
        if rows[0].kind == "intercept":
            return divide(1.0, self._size(self._scale_of[target].measured))
        rows = self._earliest(rows)
        of_source = self._size(ends(row)[1] for row in rows)
        if target not in self._scale_of:
            return of_source
        return divide(of_source, self._size(ends(row)[0] for row in rows))  # in a loop, or into a response

    def _sphere(self, scale: Scale) -> Sphere:
        parts, squares, slopes = [], list[Formula](), dict[str, Sequence[Row]]()
        count_of_sds = 0
        for key in (key for factor in scale.factors for key in self._inward[factor]):
            rows = self._members[key]
            weight = sum(self._weight(ends(row)[0]) for row in rows)
            if rows[0].kind == "variance":
                parts.append(Coupled((key,), ((weight,),)))
                squares.append(multiply(weight, value_of(rows[0])))
                count_of_sds += 1
            elif rows[0].kind == "intercept" and scale.means_matter:
                rows = self._earliest(rows)
                mean = combine((1 / len(rows), self._tracers[row.block - 1].mean(row.lhs)) for row in rows)
                parts.append(Coupled((key,), ((weight,),), subtract(mean, value_of(rows[0]))))
                squares.append(multiply(weight, power(mean, 2.0)))
            elif scale.in_residual_units:  # whose other priors are relative to their residual SDs
                continue
            elif traced := [row for row in rows if row in self._tracers[row.block - 1].into[row.target]]:
                slopes[key] = self._earliest(traced)

        equations: dict[Variable, list[Row]] = defaultdict(list)
        for row in (row for rows in slopes.values() for row in rows):
            equations[ends(row)[0]].append(row)
        for (block, name), paths in equations.items():
            paths.sort(key=self._tracers[block - 1].into[name].index)  # so that the variance's steps serve
            squares.append(multiply(self._weight((block, name)), self._tracers[block - 1].explained(paths)))
        parts += self._coupled_slopes(list(slopes), equations)

        count = sum(len(part.keys) for part in parts)
        log_area = math.log(2) * (1 - count_of_sds) + count / 2 * math.log(math.pi) - math.lgamma(count / 2)
        name = scale.factors[0][1] + scale.anchor[0].suffix
        radius_squared = self._steps.named(f"squared radius {name}", add(*squares), positive=True)
        log_density = combine(
            [
                (-count / 2, apply("log", radius_squared)),
                *((0.5, self._log_det(part)) for part in parts),
                (-1.0, log_area),
            ]
        )
        return Sphere(tuple(parts), log_density, self._size(scale.measured))

    def _coupled_slopes(self, keys: list[str], equations: Mapping[Variable, list[Row]]) -> Iterable[Coupled]:
        """Slopes that meet in an equation have their predictors' covariance matrix as their metric."""
        entries: dict[tuple[str, str], Formula] = defaultdict(float)
        for (block, name), paths in equations.items():
            for one, two in product(paths, repeat=2):
                covariance = self._tracers[block - 1].covariance(one.source, two.source)
                entries[one.key, two.key] = add(
                    entries[one.key, two.key], multiply(self._weight((block, name)), covariance)
                )
        joined = connected_sets(keys, entries)
        alone = set(keys).difference(*joined)
        for own in (*joined, *((key,) for key in keys if key in alone)):
            own = tuple(
                sorted(own, key=lambda key: not isinstance(entries[key, key], float))
            )  # numbers first
            yield Coupled(own, tuple(tuple(entries[one, two] for two in own) for one in own))

    def _log_det(self, part: Coupled) -> Formula:
        """Return the log determinant of the metric, by Gaussian elimination unless it is all numbers."""
        rows = [list(row[: at + 1]) for at, row in enumerate(part.metric)]
        if all(isinstance(entry, float) for row in rows for entry in row):
            return float(np.linalg.slogdet(np.array(part.metric, dtype=float)).logabsdet)
        for pivot, own in enumerate(rows):
            for i in range(pivot + 1, len(rows)):
                ratio = self._steps.named("ratio", divide(rows[i][pivot], own[pivot]))
                for j in range(pivot + 1, i + 1):
                    left = subtract(rows[i][j], multiply(ratio, rows[j][pivot]))
                    rows[i][j] = self._steps.named("partial cov", left)
        return add(*(apply("log", own[-1]) for own in rows))

    def _size(self, variables: Iterable[Variable]) -> Formula:
        """Return the root mean square of these variables, about zero where their means matter.

        Only the first wave counts, since tracing the later ones would cost a third of a gradient.
        """
        found = list(dict.fromkeys(variables))
        varying = [own for own in found if self._tracers[own[0] - 1].covariance(own[1], own[1]) != 0] or found
        least = min(map(self._depth, varying))
        found = [own for own in varying if self._depth(own) == least]
        squares = []
        for block, name in found:
            tracer, scale = self._tracers[block - 1], self._scale_of.get((block, name))
            squares.append(
                tracer.residual_variance(name)
                if scale and scale.in_residual_units
                else tracer.covariance(name, name)
            )
            if scale and scale.means_matter:
                squares.append(power(tracer.mean(name), 2.0))
        mean_square = combine((1 / len(found), square) for square in squares)
        return self._steps.named(f"sd {found[0][1]}", power(mean_square, 0.5), positive=True)

    def _earliest(self, rows: Sequence[Row]) -> list[Row]:
        """Keep the first wave of a tied path, since the variances at later ones depend on the path itself."""
        least = min(self._depth(ends(row)[0]) for row in rows)
        return [row for row in rows if self._depth(ends(row)[0]) == least]

    def _depth(self, variable: Variable) -> int:
        return self._tracers[variable[0] - 1].depth[variable[1]]

    def _weight(self, variable: Variable) -> float:
        return float(f"{self._units[variable[0] - 1][variable[1]] ** -2:.3g}")


def anchor_log_density(prior: Prior, standardized: Formula, scale: Formula) -> Formula:
    """Return the log density of the logarithm of a marker's standardized loading, taken as positive."""
    z = divide(standardized, scale)
    if prior.distribution == "normal":
        return combine([(1.0, apply("log", z)), (-0.5, power(z, 2.0)), (0.5, math.log(2 / math.pi))])
    df = prior.arguments[0]
    constant = math.log(2) + math.lgamma((df + 1) / 2) - math.lgamma(df / 2) - math.log(df * math.pi) / 2
    tail = apply("log", add(1.0, divide(power(z, 2.0), df)))
    return combine([(1.0, apply("log", z)), (-(df + 1) / 2, tail), (1.0, constant)])
