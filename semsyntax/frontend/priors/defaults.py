"""The unit-free default priors. docs/priors.md gives the rules and their reasons."""

import math
from collections import defaultdict
from collections.abc import Collection, Sequence
from functools import cached_property

import numpy as np

from semsyntax.data.sample import Sample
from semsyntax.frontend.priors.prior import CORRELATION, Prior
from semsyntax.frontend.priors.stand_ins import partial_sds, stand_in_weights
from semsyntax.frontend.priors.units import Units, row_unit
from semsyntax.frontend.table.rows import Row

# The scale of each class's prior, in units of the parameter.
_WIDTH = {"loading": 3.0, "weight": 1.0, "regression": 5.0, "intercept": 10.0}
_SD_DEGREES_OF_FREEDOM = 3.0

UNIFORM_CORRELATION = Prior("beta", (1.0, 1.0), CORRELATION)


def default_prior(rows: Sequence[Row], scales: Sequence[PriorWidths]) -> Prior:
    """Return the default prior of the parameter that these rows share; the first row gives its class.

    `scales` has one entry for each block. Without data it is empty, and the numbers that need data are NaN.
    """
    kind = rows[0].kind
    if kind == "covariance":
        return UNIFORM_CORRELATION
    if kind == "threshold":
        return Prior("normal", (0.0, 5.0))
    if scales:
        location, scale = _location_and_scale([row for row in rows if row.kind == kind], scales)
    else:
        location = math.nan if kind == "intercept" else 0.0
        scale = math.nan
    if kind == "variance":
        return Prior("student_t", (_SD_DEGREES_OF_FREEDOM, 0.0, scale), "sd")
    # A weight is a ratio to the first. Cauchy ratios favour no direction; wide normal ones would drown it.
    return Prior("cauchy" if kind == "weight" else "normal", (location, scale))


def _location_and_scale(rows: Sequence[Row], scales: Sequence[PriorWidths]) -> tuple[float, float]:
    """Return the first row's location, and a scale wide enough for all these tied rows, both rounded."""
    location = scales[rows[0].block - 1].location(rows[0])
    widths = []
    for row in rows:
        block_scales = scales[row.block - 1]
        widths.append(block_scales.width(row) + abs(block_scales.location(row) - location))
    scale = rounded(max(widths))
    return round(location, 3 - math.floor(math.log10(scale))), scale


def rounded(scale: float) -> float:
    """Round a scale to three digits, which reads better in code and makes no difference to a prior."""
    return float(f"{scale:.3g}")


class PriorWidths:
    """The location and width that one block's data suggest for each row's prior.

    `split` has the variables that are on two levels, and on the second, `below` is the first. The priors
    of the keys in `standardized` are on values with their factors standardized. The intercepts of the
    variables in `absorbing` take up their means, so those say nothing of how large a latent mean is.
    """

    def __init__(
        self,
        rows: Sequence[Row],
        sample: Sample,
        units: Units,
        split: Sequence[str],
        below: PriorWidths | None,
        standardized: Collection[str],
        absorbing: Collection[str],
    ) -> None:
        self._rows = rows
        self._sample = sample
        self._units = units
        self._standardized = standardized
        self._absorbing = absorbing
        self._means = dict(zip(sample.names, sample.mean.tolist(), strict=True))
        # A split variable's mean belongs to level 2, which must also offset what level 1 predicts of it.
        self._offsets: dict[str, float] = {}
        for name in split:
            if below:
                self._offsets[name] = below._predicted_size(name)
            else:
                self._offsets[name] = abs(self._means.pop(name))
        self._paths_into: dict[str, list[Row]] = defaultdict(list)
        for row in rows:
            if row.is_path and not row.is_zero:
                self._paths_into[row.target].append(row)

    def location(self, row: Row) -> float:
        """Return the centre of a row's prior: the sample mean for an observed intercept, and otherwise 0."""
        return self._means.get(row.lhs, 0.0) if row.op == "~1" else 0.0

    def width(self, row: Row) -> float:
        """Return the scale of a row's prior, which for a variance is on the SD."""
        if row.op != "~1":
            return self.base_width(row) * self._inflation.get(row.name, 1.0)
        # An intercept must be able to offset whatever the means of its predictors contribute.
        reach = self._units[row.lhs] + (0.0 if row.lhs in self._means else self._mean_size(row.lhs))
        return _WIDTH["intercept"] * (reach + self._predicted_size(row.lhs) + self._offsets.get(row.lhs, 0.0))

    def base_width(self, row: Row) -> float:
        """Return the scale that a row's prior would have if all predictors were centred and uncorrelated."""
        if row.op == "~~":
            return self._units[row.lhs]
        if row.is_path and row.key in self._standardized:
            return _WIDTH[row.kind] * self._target_size(row)
        return _WIDTH[row.kind] * row_unit(row, self._units)

    def standardizing_unit(self, loading: Row) -> float:
        """Return roughly the size that a loading has when its standardized value is 1."""
        if loading.key in self._standardized:
            return self._units[loading.target]
        fixed = any(row.kind == "variance" and row.lhs == loading.source and row.value for row in self._rows)
        return row_unit(loading, self._units) / (1.0 if fixed else self._marker_strength(loading.source))

    def _target_size(self, path: Row) -> float:
        """Return the size of a path's target, with its mean where only a factor's mean explains that."""
        has_mean = path.target in self._with_fixed_intercept and path.source in self._with_mean
        return math.hypot(self._units[path.target], self._means.get(path.target, 0.0) if has_mean else 0.0)

    def _predicted_size(self, name: str) -> float:
        """Return how much the means of a variable's predictors can add to its own."""

        def slope(path: Row) -> float:
            if path.value is not None:
                return abs(path.value)
            return self.width(path) / (self._units[path.source] if path.key in self._standardized else 1.0)

        return sum(slope(path) * self._mean_size(path.source) for path in self._paths_into[name])

    @cached_property
    def _with_fixed_intercept(self) -> set[str]:
        return {row.lhs for row in self._rows if row.op == "~1" and row.value is not None}

    def _marker_strength(self, factor: str) -> float:
        """Estimate a factor's SD as a share of its marker's SD, which is the factor's unit."""
        loadings = [
            row
            for row in self._rows
            if row.op == "=~" and row.lhs == factor and not (row.small_sd or row.is_zero)
        ]
        loadings = [row for row in loadings if row.rhs in self._sample.names]
        marker = next((index for index, row in enumerate(loadings) if row.value), None)
        if marker is None or len(loadings) < 2:
            return 1.0
        columns = [self._sample.names.index(row.rhs) for row in loadings]
        correlations = np.abs(self._sample.correlation[np.ix_(columns, columns)] - np.eye(len(loadings)))
        # Spearman's estimate of a loading, from the marker's correlations and those among the others.
        sum_with_marker = correlations[marker].sum()
        others = len(loadings) - 1
        if others > 1:
            mean_among_others = (correlations.sum() - 2 * sum_with_marker) / (others * (others - 1))
        else:
            mean_among_others = sum_with_marker
        return float(np.clip(sum_with_marker / others / math.sqrt(max(mean_among_others, 1e-6)), 0.2, 1.0))

    def _mean_size(self, name: str) -> float:
        """Return how far from zero a variable's mean can be."""
        if name in self._means:
            return abs(self._means[name]) + self._offsets.get(name, 0.0)
        return self._farthest_mean * self._units[name] if name in self._with_mean else 0.0

    @cached_property
    def _farthest_mean(self) -> float:
        """The largest size, in its own units, of any mean or fixed intercept that moves a latent mean."""
        means = [(name, mean) for name, mean in self._means.items() if name not in self._absorbing]
        fixed = [(row.lhs, row.value) for row in self._rows if row.op == "~1" and row.value]
        return max((abs(value) / self._units[name] for name, value in [*means, *fixed]), default=0.0)

    @cached_property
    def _with_mean(self) -> set[str]:
        """The variables whose mean can differ from zero."""
        with_mean = set(self._means) | {row.lhs for row in self._rows if row.op == "~1" and not row.is_zero}
        while True:  # a mean passes along every path
            reached = {
                target
                for target, paths in self._paths_into.items()
                if target not in with_mean and any(path.source in with_mean for path in paths)
            }
            if not reached:
                return with_mean
            with_mean |= reached

    @cached_property
    def _inflation(self) -> dict[str, float]:
        """The factor by which each path's prior must be wider than its variables' units, by the row's name.

        Collinear predictors, such as age and its square, need room for large opposite slopes. So does a
        change score that varies far less than the waves that give it its unit.
        """
        weights = stand_in_weights(self._rows, self._sample, self._units)
        exact_weights = stand_in_weights(self._rows, self._sample, self._units, only_exact=True)
        inflation: dict[str, float] = {}
        for target, paths in self._paths_into.items():
            with_stand_in = [path for path in paths if path.source in weights]
            if not any(path.op == "~" and path.value is None for path in with_stand_in):
                continue
            sds = partial_sds(np.array([weights[path.source] for path in with_stand_in]), self._sample)
            target_sd = 0.0
            if target in exact_weights:
                target_sd = partial_sds(exact_weights[target][None], self._sample)[0]
            target_inflation = max(target_sd / self._units[target], 1.0)
            for path, sd in zip(with_stand_in, sds.tolist(), strict=True):
                # A column's SD counts its missing values as its mean, and its unit does not.
                unit = self._units[path.source]
                if path.source in self._sample.names:
                    unit = partial_sds(weights[path.source][None], self._sample)[0]
                if sd > 1e-9 * unit:
                    inflation[path.name] = float(target_inflation * max(unit / sd, 1.0))
                else:
                    inflation[path.name] = 1.0
        return inflation
