"""Which way each factor faces, judged from draws of its loadings.

A factor's pattern is the main direction of its loadings over all draws and groups. A draw faces the same way
as the pattern, or the opposite way, however weak any single loading is.
"""

import re
from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from semsyntax.plan.coordinates import cell_value, stacked_by_point
from semsyntax.plan.parts import Block, Cell, Plan
from semsyntax.plan.scaling.scales import Scale, Variable, ends
from semsyntax.support.arrays import Array, Mask

CLEAR = 0.99  # the share of draws with one sign at which that sign counts as known


@dataclass(frozen=True)
class Pattern:
    """One factor's loadings in one block, and the axis along which they point when it faces the usual way."""

    cells: list[Cell]
    units: Array  # a typical size for each loading, shape (cells,)
    axis: Array  # a unit vector with the signs that lavaan would give the loadings, shape (cells,)

    def agreement(self, loadings: Array) -> Array:
        """Return the cosine between the axis and each draw: from shape (..., cells), shape (...)."""
        return _on_unit_sphere(loadings / self.units) @ self.axis

    @property
    def majority(self) -> float:
        """The sign of the axis's sum: 1 if it faces the way that most indicators do, and -1 if not."""
        return 1.0 if self.axis.sum() >= 0 else -1.0


class _PrincipalAxis(NamedTuple):
    """The main direction of one factor's loadings over all draws and groups, with an arbitrary sign."""

    indicators: list[str]
    direction: Array  # a unit vector, shape (indicators,)
    is_clear: Mask  # by indicator: whether its loading keeps one sign along this direction in every group


class Patterns:
    """Finds the patterns of factors, each after those of its indicators."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        # By `_wave_key`, the axis of the first factor seen whose first loading is clear.
        self._wave_axes: dict[tuple[str, int], Array] = {}
        # By name and level, a factor's copies: the same factor in each group.
        self.copies: dict[tuple[str, int], list[Variable]] = defaultdict(list)
        # By factor, the paths that tell which way it faces. These count as its loadings.
        self.cells: dict[Variable, list[Cell]] = {}
        for block_number, block in enumerate(plan.blocks, 1):
            for variable in block.latent:
                if cells := _paths_that_show_direction(block, variable):
                    name = block.names[variable]
                    self.cells[block_number, name] = cells
                    self.copies[name, block.structure.level].append((block_number, name))

    def copies_of(self, factor: Variable) -> list[Variable]:
        """Return the factor in every group."""
        block_number, name = factor
        return self.copies[name, self._plan.blocks[block_number - 1].structure.level]

    def loadings(self, factor: Variable, values: Array) -> Array:
        """Return a factor's loadings at each point of `values`, shape (..., cells)."""
        return stacked_by_point((cell_value(cell, values) for cell in self.cells[factor]), values)

    def find(self, loadings: Mapping[Variable, Array]) -> dict[Variable, Pattern]:
        """Return the pattern of each factor from draws of its loadings, which must cover all its copies."""
        copies_by_name = [copies for copies in self.copies.values() if copies[0] in loadings]
        axes = [self._principal_axis(copies, loadings) for copies in copies_by_name]
        for copies, axis in zip(copies_by_name, axes, strict=True):
            if axis.is_clear[0]:
                with_first_positive = axis.direction * np.sign(axis.direction[0])
                self._wave_axes.setdefault(_wave_key(copies[0], axis.indicators), with_first_positive)
        patterns: dict[Variable, Pattern] = {}
        for copies, axis in zip(copies_by_name, axes, strict=True):
            direction = self._oriented(copies[0], axis)
            for factor in copies:
                in_this_group = _on_unit_sphere(direction[self._columns(factor, axis.indicators)])
                patterns[factor] = Pattern(self.cells[factor], self._units(factor), in_this_group)
        return patterns

    def _principal_axis(self, copies: list[Variable], loadings: Mapping[Variable, Array]) -> _PrincipalAxis:
        """Find the first principal axis of a factor's loadings, with each draw scaled to length 1."""
        indicators = list(
            dict.fromkeys(_other_end(cell, factor) for factor in copies for cell in self.cells[factor])
        )
        by_group = []  # each of shape (draws, indicators), with zeros for the indicators that a group lacks
        for factor in copies:
            draws = loadings[factor].reshape(-1, len(self.cells[factor]))
            points = np.zeros((len(draws), len(indicators)))
            points[:, self._columns(factor, indicators)] = _on_unit_sphere(draws / self._units(factor))
            by_group.append(points)
        direction = np.linalg.eigh(sum(points.T @ points for points in by_group)).eigenvectors[:, -1]
        shares_with_same_sign = []
        for points in by_group:
            aligned = points * np.sign(points @ direction)[:, None]
            shares_with_same_sign.append((aligned * np.sign(direction) >= 0).mean(axis=0))
        return _PrincipalAxis(indicators, direction, np.min(shares_with_same_sign, axis=0) >= CLEAR)

    def _oriented(self, factor: Variable, axis: _PrincipalAxis) -> Array:
        """Return the axis's direction, with the sign that makes the first loading positive.

        If that loading is not clear, another wave of the factor decides. Failing that, the first clear
        loading does, or else the sum of all.
        """
        other_wave = self._wave_axes.get(_wave_key(factor, axis.indicators))
        if not axis.is_clear[0] and other_wave is not None:
            to_be_positive = axis.direction @ other_wave
        elif axis.is_clear.any():
            to_be_positive = axis.direction[axis.is_clear.argmax()]
        else:
            to_be_positive = axis.direction.sum()
        return axis.direction if to_be_positive >= 0 else -axis.direction

    def _columns(self, factor: Variable, indicators: list[str]) -> list[int]:
        """Return the position among `indicators` of each of a factor's loadings."""
        return [indicators.index(_other_end(cell, factor)) for cell in self.cells[factor]]

    def _units(self, factor: Variable) -> Array:
        """Return a typical size for each of a factor's loadings, or ones without data."""
        units = self._plan.blocks[factor[0] - 1].units
        return np.array(
            [units[cell.target] / units[cell.source] if units else 1.0 for cell in self.cells[factor]]
        )


def marker_directions(plan: Plan, values: Array) -> dict[Variable, Array]:
    """Return which way each factor that a marker scales faces in each draw: 1 for its usual way, else -1.

    A marker's loading is fixed, so where the data let the marker correlate with the other indicators in
    either direction, the factor turns around from draw to draw. Each array has shape `values.shape[:-1]`.
    """
    pending = [scale for scale in plan.design.scales if scale.anchor[0].kind == "loading"]
    if plan.prior_only or not pending:
        return {}
    finder = Patterns(plan)
    directions: dict[Variable, Array] = {}
    while pending:
        undecided = {factor for scale in pending for factor in scale.factors}
        ready = [scale for scale in pending if _indicators_are_decided(finder, scale, undecided)] or pending
        loadings = {
            factor: _loadings_on_aligned_indicators(finder, factor, values, directions)
            for scale in ready
            for factor in finder.copies_of(_factor_with_marker(scale))
        }
        patterns = finder.find(loadings)
        for scale in ready:
            factor = _factor_with_marker(scale)
            direction = np.where(patterns[factor].agreement(loadings[factor]) < 0, -1.0, 1.0)
            if (direction < 0).mean() >= CLEAR:  # the way that nearly all draws face is the usual one
                direction = -direction
            directions |= dict.fromkeys(scale.factors, direction)
        pending = [scale for scale in pending if not any(scale is decided for decided in ready)]
    return directions


def _factor_with_marker(scale: Scale) -> Variable:
    _, factor = ends(scale.anchor[0])
    return factor


def _indicators_are_decided(finder: Patterns, scale: Scale, undecided: Collection[Variable]) -> bool:
    """Say whether no indicator of a scale's marked factor is an undecided factor of another scale."""
    indicators = (ends(cell.row)[0] for cell in finder.cells[_factor_with_marker(scale)])
    return all(indicator not in undecided or indicator in scale.factors for indicator in indicators)


def _loadings_on_aligned_indicators(
    finder: Patterns, factor: Variable, values: Array, directions: Mapping[Variable, Array]
) -> Array:
    """Return a factor's loadings as they would be if each of its indicators faced the usual way."""
    signs = (directions.get(ends(cell.row)[0], 1.0) for cell in finder.cells[factor])
    return finder.loadings(factor, values) * stacked_by_point(signs, values)


def _paths_that_show_direction(block: Block, variable: int) -> list[Cell]:
    """Return a factor's loadings, or if it has none, its other paths."""
    paths = [cell for cell in block.reported if cell.row.is_path and not cell.row.is_zero]
    loadings = [cell for cell in paths if cell.source == variable and cell.row.op == "=~"]
    return loadings or [cell for cell in paths if variable in (cell.source, cell.target)]


def _other_end(cell: Cell, factor: Variable) -> str:
    """Name a factor's path by the variable at its other end, which is the same in every group."""
    return cell.row.target if cell.row.source == factor[1] else f"from {cell.row.source}"


def _wave_key(factor: Variable, indicators: list[str]) -> tuple[str, int]:
    """Return a key that waves of one factor are likely to share: the name less its digits, and the size."""
    return re.sub(r"\d+", "", factor[1]), len(indicators)


def _on_unit_sphere(points: Array) -> Array:
    """Scale each vector along the last axis to length 1. A vector of zeros stays as it is."""
    return points / np.maximum(np.linalg.norm(points, axis=-1, keepdims=True), np.finfo(float).tiny)
