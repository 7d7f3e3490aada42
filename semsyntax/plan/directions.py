"""Which way each factor faces, judged from draws of its loadings.

A factor's pattern is the main direction of its loadings over all draws and groups. A draw faces the same way
as the pattern, or the opposite way, however weak any single loading is.
"""

import re
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from semsyntax.plan.coordinates import cell_value
from semsyntax.plan.parts import Block, Cell, Plan
from semsyntax.plan.scaling.scales import Variable, ends
from semsyntax.support.arrays import Array

CLEAR = 0.99  # the share of draws with one sign at which that sign counts as known


@dataclass(frozen=True)
class Pattern:
    """One factor's loadings in one block, and the weights whose sum with them says which way it faces."""

    cells: list[Cell]
    units: Array
    axis: Array  # of length 1, with lavaan's signs

    def agreement(self, loadings: Array) -> Array:
        """Return the cosine between the axis and each draw, which has these loadings on its last axis."""
        return _on_unit_sphere(loadings / self.units) @ self.axis

    @property
    def majority(self) -> float:
        """1 if the axis faces the way that most of the indicators do, and -1 if not."""
        return 1.0 if self.axis.sum() >= 0 else -1.0


class Patterns:
    """Finds the patterns of factors, each after those of its indicators."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._waves: dict[tuple[str, int], Array] = {}  # the axes of factors whose first loading is clear
        self.copies: dict[tuple[str, int], list[Variable]] = defaultdict(list)  # by name and level
        self.cells: dict[Variable, list[Cell]] = {}
        for number, block in enumerate(plan.blocks, 1):
            for variable in block.latent:
                if cells := _telling_cells(block, variable):
                    self.cells[number, block.names[variable]] = cells
                    self.copies[block.names[variable], block.structure.level].append(
                        (number, block.names[variable])
                    )

    def copies_of(self, factor: Variable) -> list[Variable]:
        """Return the factor in every group."""
        return self.copies[factor[1], self._plan.blocks[factor[0] - 1].structure.level]

    def loadings(self, factor: Variable, values: Array) -> Array:
        own = (cell_value(cell, values) for cell in self.cells[factor])
        return np.stack(np.broadcast_arrays(values[..., 0], *own)[1:], axis=-1)

    def find(self, loadings: Mapping[Variable, Array]) -> dict[Variable, Pattern]:
        """Give a pattern to each factor that has draws of its loadings here, with all its copies."""
        found: dict[Variable, Pattern] = {}
        by_name = [own for own in self.copies.values() if own[0] in loadings]
        axes = [self._axis(copies, loadings) for copies in by_name]
        for copies, (names, axis, clear) in zip(by_name, axes, strict=True):
            if clear[0]:
                self._waves.setdefault(_wave_key(copies[0][1], names), axis * np.sign(axis[0]))
        for copies, (names, axis, clear) in zip(by_name, axes, strict=True):
            other_wave = self._waves.get(_wave_key(copies[0][1], names))
            if not clear[0] and other_wave is not None:
                deciding = axis @ other_wave
            else:
                deciding = axis[clear.argmax()] if clear.any() else axis.sum()
            for factor in copies:
                own = axis[[names.index(_other_end(cell, factor)) for cell in self.cells[factor]]]
                found[factor] = Pattern(
                    self.cells[factor], self._units(factor), _on_unit_sphere(own if deciding >= 0 else -own)
                )
        return found

    def _axis(
        self, copies: list[Variable], loadings: Mapping[Variable, Array]
    ) -> tuple[list[str], Array, Array]:
        """Return the indicators, their main direction, and whether each has one sign in every group."""
        names = list(
            dict.fromkeys(_other_end(cell, factor) for factor in copies for cell in self.cells[factor])
        )
        by_group = []
        for factor in copies:
            draws = loadings[factor].reshape(-1, len(self.cells[factor]))
            by_group.append(np.zeros((len(draws), len(names))))
            columns = [names.index(_other_end(cell, factor)) for cell in self.cells[factor]]
            by_group[-1][:, columns] = _on_unit_sphere(draws / self._units(factor))
        axis = np.linalg.eigh(sum(own.T @ own for own in by_group)).eigenvectors[:, -1]
        shares = [(own * np.sign(own @ axis)[:, None] * np.sign(axis) >= 0).mean(axis=0) for own in by_group]
        return names, axis, np.min(shares, axis=0) >= CLEAR

    def _units(self, factor: Variable) -> Array:
        units = self._plan.blocks[factor[0] - 1].units
        return np.array(
            [units[cell.target] / units[cell.source] if units else 1.0 for cell in self.cells[factor]]
        )


def marker_directions(plan: Plan, values: Array) -> dict[Variable, Array]:
    """By factor that a marker scales: 1 in the draws where it faces its usual way, else -1.

    A marker's loading is fixed, so where the data let the marker correlate with the other indicators in
    either direction, the factor turns around from draw to draw.
    """
    scales = [scale for scale in plan.design.scales if scale.anchor[0].kind == "loading"]
    if plan.prior_only or not scales:
        return {}
    patterns, directions = Patterns(plan), dict[Variable, Array]()
    while scales:
        waiting = {factor for scale in scales for factor in scale.factors}
        ready = [
            s
            for s in scales
            if all(
                ends(c.row)[0] not in waiting - set(s.factors) for c in patterns.cells[ends(s.anchor[0])[1]]
            )
        ] or scales
        loadings = {}
        for factor in (copy for scale in ready for copy in patterns.copies_of(ends(scale.anchor[0])[1])):
            turns = (directions.get(ends(cell.row)[0], 1.0) for cell in patterns.cells[factor])
            loadings[factor] = patterns.loadings(factor, values) * np.stack(
                np.broadcast_arrays(values[..., 0], *turns)[1:], axis=-1
            )
        found = patterns.find(loadings)
        for scale in ready:
            factor = ends(scale.anchor[0])[1]
            direction = np.where(found[factor].agreement(loadings[factor]) < 0, -1.0, 1.0)
            directions |= dict.fromkeys(
                scale.factors, -direction if (direction < 0).mean() >= CLEAR else direction
            )
        scales = [scale for scale in scales if not any(scale is own for own in ready)]
    return directions


def _telling_cells(block: Block, variable: int) -> list[Cell]:
    """Return a factor's loadings, or if it has none, its other paths."""
    paths = [cell for cell in block.reported if cell.row.is_path and not cell.row.is_zero]
    loadings = [cell for cell in paths if cell.source == variable and cell.row.op == "=~"]
    return loadings or [cell for cell in paths if variable in (cell.source, cell.target)]


def _other_end(cell: Cell, factor: Variable) -> str:
    return cell.row.target if cell.row.source == factor[1] else f"from {cell.row.source}"


def _wave_key(factor: str, indicators: list[str]) -> tuple[str, int]:
    """Factors whose names differ only in their digits, with as many indicators, may be waves of one."""
    return re.sub(r"\d+", "", factor), len(indicators)


def _on_unit_sphere(points: Array) -> Array:
    return points / np.maximum(np.linalg.norm(points, axis=-1, keepdims=True), np.finfo(float).tiny)
