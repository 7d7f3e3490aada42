"""The unit-free default priors. docs/priors.md gives the rules and their reasons."""

import math
from collections import defaultdict
from collections.abc import Collection, Sequence
from functools import cached_property

import numpy as np

from semsyntax.data.sample import Sample
from semsyntax.frontend.priors.prior import CORRELATION, Prior
from semsyntax.frontend.priors.stand_ins import partial_sds, stand_ins
from semsyntax.frontend.priors.units import Units, row_unit
from semsyntax.frontend.table.rows import Row

_WIDTH = {"loading": 3.0, "weight": 1.0, "regression": 5.0, "intercept": 10.0}
_SD_DEGREES_OF_FREEDOM = 3.0

UNIFORM_CORRELATION = Prior("beta", (1.0, 1.0), CORRELATION)


def default_prior(rows: Sequence[Row], scales: Sequence[Scales]) -> Prior:
    """The prior of the parameter that these rows share; the first row gives its class."""
    kind = rows[0].kind
    if kind == "covariance":
        return UNIFORM_CORRELATION
    if kind == "threshold":
        return Prior("normal", (0.0, 5.0))
    location, scale = (math.nan if kind == "intercept" else 0.0), math.nan
    if scales:
        alike = [(row, scales[row.block - 1]) for row in rows if row.kind == kind]
        location = alike[0][1].location(rows[0])
        scale = rounded(max(own.width(row) + abs(own.location(row) - location) for row, own in alike))
        location = round(location, 3 - math.floor(math.log10(scale)))
    if kind == "variance":
        return Prior("student_t", (_SD_DEGREES_OF_FREEDOM, 0.0, scale), "sd")
    # A weight is a ratio to the first. Cauchy ratios favour no direction; wide normal ones would drown it.
    return Prior("cauchy" if kind == "weight" else "normal", (location, scale))


def rounded(scale: float) -> float:
    """Round numbers read better in code, and a prior does not feel the difference."""
    return float(f"{scale:.3g}")


class Scales:
    """The location and width that one block's data suggest for each row's prior.

    `split` has the variables that are on two levels, and on the second, `below` is the first. The priors
    of the keys in `standardized` are on values with their factors standardized.
    """

    def __init__(
        self,
        rows: Sequence[Row],
        sample: Sample,
        units: Units,
        split: Sequence[str],
        below: Scales | None,
        standardized: Collection[str],
    ) -> None:
        self._rows, self._sample, self._units = rows, sample, units
        self._standardized = standardized
        self._means = dict(zip(sample.names, sample.mean.tolist(), strict=True))
        # A split variable's mean belongs to level 2, which must also offset what level 1 predicts of it.
        self._offsets = {
            name: below._predicted(name) if below else abs(self._means.pop(name)) for name in split
        }
        self._paths: dict[str, list[Row]] = defaultdict(list)
        for row in rows:
            if row.is_path and not row.is_zero:
                self._paths[row.target].append(row)

    def location(self, row: Row) -> float:
        return self._means.get(row.lhs, 0.0) if row.op == "~1" else 0.0

    def width(self, row: Row) -> float:
        if row.op == "~~":
            return self._units[row.lhs]
        if row.is_path and row.key in self._standardized:
            return _WIDTH[row.kind] * self._spread(row) * self._inflation.get(row.name, 1.0)
        if row.is_path:
            return _WIDTH[row.kind] * row_unit(row, self._units) * self._inflation.get(row.name, 1.0)
        # An intercept must be able to offset whatever the means of its predictors contribute.
        reach = self._units[row.lhs] + (0.0 if row.lhs in self._means else self._mean_size(row.lhs))
        return _WIDTH["intercept"] * (reach + self._predicted(row.lhs) + self._offsets.get(row.lhs, 0.0))

    def standardizing_unit(self, loading: Row) -> float:
        """About the size of the loading whose standardized value is 1."""
        if loading.key in self._standardized:
            return self._units[loading.target]
        fixed = any(row.kind == "variance" and row.lhs == loading.source and row.value for row in self._rows)
        return row_unit(loading, self._units) / (1.0 if fixed else self._marker_strength(loading.source))

    def _spread(self, path: Row) -> float:
        """Return the size of a path's target, with its mean where only a factor's mean explains that."""
        has_mean = path.target in self._without_intercept and path.source in self._with_mean
        return math.hypot(self._units[path.target], self._means.get(path.target, 0.0) if has_mean else 0.0)

    def _predicted(self, name: str) -> float:
        """How much the means of its predictors can add to a variable's."""

        def slope(path: Row) -> float:
            if path.value is not None:
                return abs(path.value)
            return self.width(path) / (self._units[path.source] if path.key in self._standardized else 1.0)

        return sum(slope(path) * self._mean_size(path.source) for path in self._paths[name])

    @cached_property
    def _without_intercept(self) -> set[str]:
        return {row.lhs for row in self._rows if row.op == "~1" and row.value is not None}

    def _marker_strength(self, factor: str) -> float:
        """A factor's unit is its marker's SD, of which its own SD is this share."""
        own = [r for r in self._rows if r.op == "=~" and r.lhs == factor and not (r.small_sd or r.is_zero)]
        own = [row for row in own if row.rhs in self._sample.names]
        marker = next((index for index, row in enumerate(own) if row.value), None)
        if marker is None or len(own) < 2:
            return 1.0
        columns = [self._sample.names.index(row.rhs) for row in own]
        among = np.abs(self._sample.correlation[np.ix_(columns, columns)] - np.eye(len(own)))
        # Spearman's estimate of a loading, from the marker's correlations and those among the others.
        with_marker, count = among[marker].sum(), len(own) - 1
        others = (among.sum() - 2 * with_marker) / (count * (count - 1)) if count > 1 else with_marker
        return float(np.clip(with_marker / count / math.sqrt(max(others, 1e-6)), 0.2, 1.0))

    def _mean_size(self, name: str) -> float:
        if name in self._means:
            return abs(self._means[name]) + self._offsets.get(name, 0.0)
        return self._farthest_mean * self._units[name] if name in self._with_mean else 0.0

    @cached_property
    def _farthest_mean(self) -> float:
        """How many units from zero any mean or fixed intercept lies."""
        fixed = [(row.lhs, row.value) for row in self._rows if row.op == "~1" and row.value]
        return max(
            (abs(value) / self._units[name] for name, value in [*self._means.items(), *fixed]), default=0.0
        )

    @cached_property
    def _with_mean(self) -> set[str]:
        """The variables whose mean can differ from zero."""
        found = set(self._means) | {row.lhs for row in self._rows if row.op == "~1" and not row.is_zero}
        while more := {
            target
            for target, paths in self._paths.items()
            if target not in found and any(path.source in found for path in paths)
        }:
            found |= more
        return found

    @cached_property
    def _inflation(self) -> dict[str, float]:
        """By path, how much wider than its variables' units its prior must be.

        Collinear predictors, such as age and its square, need room for large opposite slopes. So does a
        change score that varies far less than the waves that give it its unit.
        """
        weights = stand_ins(self._rows, self._sample, self._units)
        exact = stand_ins(self._rows, self._sample, self._units, only_exact=True)
        inflation: dict[str, float] = {}
        for target, paths in self._paths.items():
            known = [path for path in paths if path.source in weights]
            if not any(path.op == "~" and path.value is None for path in known):
                continue
            sds = partial_sds(np.array([weights[path.source] for path in known]), self._sample)
            own = partial_sds(exact[target][None], self._sample)[0] if target in exact else 0.0
            of_target = max(own / self._units[target], 1.0)
            for path, sd in zip(known, sds.tolist(), strict=True):
                # A column's SD counts its missing values as its mean, and its unit does not.
                unit = self._units[path.source]
                if path.source in self._sample.names:
                    unit = partial_sds(weights[path.source][None], self._sample)[0]
                inflation[path.name] = float(of_target * max(unit / sd, 1.0)) if sd > 1e-9 * unit else 1.0
        return inflation
