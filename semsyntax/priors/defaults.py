"""The unit-free default priors. docs/priors.md gives the rules and their reasons."""

import math
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from semsyntax.data.sample import Sample, variance_inflation
from semsyntax.priors.prior import CORRELATION, Prior
from semsyntax.priors.units import Units, row_unit
from semsyntax.table.rows import ParameterTable, Row

_WIDTH = {"loading": 3.0, "regression": 5.0, "intercept": 10.0}
_SD_DEGREES_OF_FREEDOM = 3.0

UNIFORM_CORRELATION = Prior("beta", (1.0, 1.0), CORRELATION)


def default_prior(rows: Sequence[Row], scales: "Scales | None") -> Prior:
    """The prior of the parameter that these rows share; the first row gives its class."""
    kind = rows[0].kind
    if kind == "covariance":
        return UNIFORM_CORRELATION
    location, scale = (math.nan if kind == "intercept" else 0.0), math.nan
    if scales is not None:
        location = scales.location(rows[0])
        widths = (
            scales.width(row) + abs(scales.location(row) - location) for row in rows if row.kind == kind
        )
        # Round numbers read better in code, and a weak prior does not feel the difference.
        scale = float(f"{max(widths):.3g}")
        location = round(location, 3 - math.floor(math.log10(scale)))
    if kind == "variance":
        return Prior("student_t", (_SD_DEGREES_OF_FREEDOM, 0.0, scale), "sd")
    return Prior("normal", (location, scale))


class Scales:
    """The location and width that the data suggest for each row's prior."""

    def __init__(self, table: ParameterTable, sample: Sample, units: Units) -> None:
        self._table, self._sample, self._units = table, sample, units
        self._means = dict(zip(sample.names, sample.mean.tolist(), strict=True))
        self._paths: dict[str, list[Row]] = defaultdict(list)
        for row in table.rows:
            if row.is_path and not row.is_zero:
                self._paths[row.target].append(row)

    def location(self, row: Row) -> float:
        return self._means.get(row.lhs, 0.0) if row.op == "~1" else 0.0

    def width(self, row: Row) -> float:
        if row.op == "~~":
            return self._units[row.lhs]
        if row.is_path:
            return _WIDTH[row.kind] * row_unit(row, self._units) * self._inflation.get(row.name, 1.0)
        # An intercept must be able to offset whatever the means of its predictors contribute.
        reach = self._units[row.lhs] + (0.0 if row.lhs in self._means else self._mean_size(row.lhs))
        for path in self._paths[row.lhs]:
            slope = self.width(path) if path.value is None else abs(path.value)
            reach += slope * self._mean_size(path.source)
        return _WIDTH["intercept"] * reach

    def _mean_size(self, name: str) -> float:
        if name in self._means:
            return abs(self._means[name])
        return self._farthest_mean * self._units[name] if name in self._with_mean else 0.0

    @cached_property
    def _farthest_mean(self) -> float:
        """How many units from zero any mean or fixed intercept lies."""
        fixed = [(row.lhs, row.value) for row in self._table.rows if row.op == "~1" and row.value]
        return max(abs(value) / self._units[name] for name, value in [*self._means.items(), *fixed])

    @cached_property
    def _with_mean(self) -> set[str]:
        """The variables whose mean can differ from zero."""
        found = set(self._means) | {row.lhs for row in self._table.rows if row.op == "~1" and not row.is_zero}
        while more := {
            target
            for target, paths in self._paths.items()
            if target not in found and any(path.source in found for path in paths)
        }:
            found |= more
        return found

    @cached_property
    def _inflation(self) -> dict[str, float]:
        """Collinear predictors, such as age and its square, need room for large opposite slopes."""
        column = {name: index for index, name in enumerate(self._sample.names)}
        inflation: dict[str, float] = {}
        for paths in self._paths.values():
            observed = [path for path in paths if path.source in column]
            if len(observed) > 1:
                columns = [column[path.source] for path in observed]
                factors = np.sqrt(variance_inflation(self._sample.cov[np.ix_(columns, columns)]))
                inflation.update(zip((path.name for path in observed), factors.tolist(), strict=True))
        return inflation
