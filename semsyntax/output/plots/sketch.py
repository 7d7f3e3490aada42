"""One block's path diagram as shapes and curves, in inches, with its labels clear of one another."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from itertools import pairwise

import numpy as np
from matplotlib.font_manager import FontProperties
from matplotlib.textpath import text_to_path

from semsyntax.frontend.analysis.graph import causal_order, connected_sets
from semsyntax.frontend.table.roles import Roles
from semsyntax.frontend.table.rows import Row
from semsyntax.output.plots.layers import arrange
from semsyntax.support.arrays import Array, Mask

NAME_SIZE, LABEL_SIZE = 10, 8  # points

_LABEL_HEIGHT = 0.15
_T = np.linspace(0, 1, 81)[:, None]


@dataclass
class Shape:
    text: str
    kind: str  # box, oval or composite
    half: Array  # of its width and height
    centre: Array = field(default_factory=lambda: np.zeros(2))

    def holds(self, points: Array, margin: float = 0.0) -> Mask:
        scaled = np.abs(points - self.centre) / (self.half + margin)
        if self.kind == "composite":
            return np.maximum(scaled[..., 1], scaled[..., 0] + scaled[..., 1] / 4) < 1
        return (scaled.max(axis=-1) if self.kind == "box" else np.hypot(*np.moveaxis(scaled, -1, 0))) < 1


@dataclass
class Curve:
    row: Row
    points: Array
    label: str
    at: Array | None = None  # of its label


class Sketch:
    """`labels` has a text for each row that is drawn. `stretch` widens the spacing."""

    def __init__(self, labels: Mapping[Row, str], roles: Roles, stretch: float = 1.0) -> None:
        paths = [row for row in labels if row.is_path]
        covariances = [row for row in labels if row.kind == "covariance"]
        means = {row.lhs: f"\nM = {text}" for row, text in labels.items() if row.op == "~1"}
        self.shapes = {
            name: _shape(name + means.get(name, ""), name, roles) for name in roles.latent + roles.observed
        }
        self._columns, self._sides = _columns(roles, paths, covariances)
        with_variance = {row.lhs for row in labels if row.kind == "variance"}
        heights = {
            name: stretch
            * (2 * shape.half[1] + 0.14 + 0.36 * (not self._sides[name] and name in with_variance))
            for name, shape in self.shapes.items()
        }
        depth, routes = arrange(self._columns, heights, [(row.source, row.target) for row in paths])
        self._x = self._column_positions(routes, depth, covariances, stretch)
        for name, shape in self.shapes.items():
            shape.centre = np.array([self._x[self._columns[name]], -depth[name]])
        both_ways = {(row.target, row.source) for row in paths}
        self.curves: list[Curve] = []
        for row, route in zip(paths, routes, strict=True):
            stops = np.array([(self._x[column], -depth[node]) for column, node in route])
            mutual = (row.source, row.target) in both_ways and len(stops) == 2
            self._add(row, _arc(stops[0], stops[1], 0.3) if mutual else _through(stops), labels[row])
        for row in covariances:
            self._add(row, self._covariance(row), labels[row])
        self.curves += (self._variance(row, text) for row, text in labels.items() if row.kind == "variance")
        self.is_clear = self._place_labels()

    @property
    def extent(self) -> Array:
        """The lower left and the upper right corner."""
        points = [shape.centre + side * shape.half for shape in self.shapes.values() for side in (-1, 1)]
        points += [c.at + side * _half(c.label) for c in self.curves if c.at is not None for side in (-1, 1)]
        every = np.vstack([*points, *(curve.points for curve in self.curves)])
        return np.array([every.min(axis=0), every.max(axis=0)])

    def _column_positions(
        self,
        routes: Sequence[Sequence[tuple[int, object]]],
        depth: Mapping[object, float],
        covariances: Sequence[Row],
        stretch: float,
    ) -> Array:
        """A gap is wider where its arrows are steep or many."""
        count = max(self._columns.values()) + 1
        halves, rises, arrows = np.zeros(count), np.zeros(count), np.zeros(count)
        for name, shape in self.shapes.items():
            halves[self._columns[name]] = max(halves[self._columns[name]], shape.half[0])
        for (first, one), (second, two) in (pair for route in routes for pair in pairwise(route)):
            gap = max(first, second)
            rises[gap], arrows[gap] = max(rises[gap], abs(depth[one] - depth[two])), arrows[gap] + 1
        gaps = stretch * np.clip(np.maximum(0.55 * rises, 0.3 * np.sqrt(arrows)), 0.8, 2.5)
        for_arcs = np.zeros(count + 1)
        for row in covariances:
            if (column := self._columns[row.lhs]) == self._columns[row.rhs]:
                gap, reach = (
                    column + (self._sides[row.lhs] > 0),
                    self._reach(row, depth[row.lhs] - depth[row.rhs]),
                )
                for_arcs[gap] = max(for_arcs[gap], 0.6 * reach)
        return np.cumsum(gaps + for_arcs[:-1] + halves + np.roll(halves, 1))

    def _reach(self, row: Row, rise: float) -> float:
        """Of an arc within one column. It goes around any variances' labels."""
        return 0.35 + 0.65 * abs(self._sides[row.lhs]) + 0.3 * abs(rise)

    def _add(self, row: Row, points: Array, label: str) -> None:
        ends = (self.shapes[name].holds(points, 0.01) for name in (row.source, row.target))
        self.curves.append(Curve(row, points[~np.logical_or(*ends)], label))

    def _covariance(self, row: Row) -> Array:
        """An arc on whichever side, and with whichever bend, crosses least."""
        one, two = self.shapes[row.lhs], self.shapes[row.rhs]
        others = [shape for name, shape in self.shapes.items() if name not in (row.lhs, row.rhs)]
        if self._columns[row.lhs] == self._columns[row.rhs]:
            side, rise = self._sides[row.lhs] or -1, two.centre[1] - one.centre[1]
            inward = np.array([0, np.sign(rise) * 0.1 * abs(self._sides[row.lhs])])
            start, end = (
                one.centre + inward + [side * one.half[0] * 0.9, 0],
                two.centre - inward + [side * two.half[0] * 0.9, 0],
            )
            reach = np.array([side * self._reach(row, rise), 0])
            return _bezier(start, start + reach, end + reach, end)
        length = float(np.hypot(*(two.centre - one.centre)))
        options = [
            _arc(one.centre, two.centre, side * bend * length**0.5)
            for bend in (0.45, 0.7, 1, 1.4, 2, 3)
            for side in (1, -1)
        ]
        return min(options, key=lambda arc: sum(shape.holds(arc, 0.08).sum() for shape in others))

    def _variance(self, row: Row, label: str) -> Curve:
        """A short arrow from outside."""
        shape, side = self.shapes[row.lhs], self._sides[row.lhs]
        direction = np.array([side, 1 - abs(side)])
        edge = shape.centre + direction * (shape.half + 0.01)
        start = edge + 0.17 * direction
        return Curve(
            row,
            start + _T * (edge - start),
            label,
            start + direction * (_half(label) + 0.01) if label else None,
        )

    def _place_labels(self) -> bool:
        """Each takes the clearest spot on its curve. Returns whether none covers another or a shape."""
        boxes = [(shape.centre, shape.half) for shape in self.shapes.values()]
        clear, every = True, [curve.points[::2] for curve in self.curves] or [np.zeros((0, 2))]
        points, owner = np.vstack(every), np.repeat(range(len(every)), list(map(len, every)))
        for number, curve in sorted(
            enumerate(self.curves), key=lambda found: (found[1].at is None, len(found[1].points))
        ):
            if not curve.label:
                continue
            half, shares = _half(curve.label), np.linspace(0.12, 0.88, 39)
            spots = (
                curve.points[(shares * len(curve.points)).astype(int)] if curve.at is None else curve.at[None]
            )
            centres, halves = map(np.array, zip(*boxes, strict=True))
            covered = (np.abs(spots[:, None] - centres) < halves + half).all(axis=2).sum(axis=1)
            near = points[
                (owner != number)
                & ((points > spots.min(axis=0) - half) & (points < spots.max(axis=0) + half)).all(axis=1)
            ]
            crossed = (np.abs(spots[:, None] - near) < half).all(axis=2).sum(axis=1)
            best = np.argmin(
                1000 * covered + crossed + 4 * np.abs(shares[: len(spots)] - 0.5 - 0.05 * curve.row.is_path)
            )
            curve.at, clear = spots[best], clear and not covered[best]
            boxes.append((spots[best], half))
        return clear


def _columns(
    roles: Roles, paths: Sequence[Row], covariances: Sequence[Row]
) -> tuple[dict[str, int], dict[str, int]]:
    """Each variable's column, and the side on which it has no neighbours: -1, 1, or 0 for neither.

    The indicators of a factor that only predicts go to its left.
    """
    sources, targets = {row.source for row in paths}, {row.target for row in paths}
    predictors = {row.source for row in paths if row.op == "~"} - targets
    left = {row.target for row in paths if row.op == "=~"} - sources
    left -= {row.target for row in paths if row.op != "=~" or row.source not in predictors}
    arrows = [(row.target, row.source) if row.target in left else (row.source, row.target) for row in paths]
    order, _ = causal_order(roles.latent + roles.observed, arrows)
    position = {name: at for at, name in enumerate(order)}
    arrows = [(a, b) if position[a] < position[b] else (b, a) for a, b in arrows]
    columns = dict.fromkeys(roles.latent + roles.observed, 0)
    for first, second in sorted(arrows, key=lambda arrow: position[arrow[1]]):
        columns[second] = max(columns[second], columns[first] + 1)
    firsts, seconds = {a for a, _ in arrows}, {b for _, b in arrows}
    for name in firsts - seconds:
        columns[name] = min(columns[b] for a, b in arrows if a == name) - 1
    # Indicators that covary share a column, so that their arcs can pass outside.
    last = [name for name in columns if name in seconds - firsts and name not in roles.latent]
    by_factor = {row.source: row.target for row in paths if row.op == "=~" and row.target in last}
    joined = [(row.lhs, row.rhs) for row in covariances if row.lhs in last and row.rhs in last]
    joined += [(row.target, by_factor[row.source]) for row in paths if row.op == "=~" and row.target in last]
    for names in connected_sets(last, joined):
        columns |= dict.fromkeys(names, max(columns[name] for name in names))
    ends = {name: (name not in firsts) - (name not in seconds and name in firsts) for name in columns}
    return columns, {name: 0 if name in roles.latent else side for name, side in ends.items()}


def _shape(text: str, name: str, roles: Roles) -> Shape:
    width, lines = max(_width(line, NAME_SIZE) for line in text.splitlines()), len(text.splitlines())
    if name not in roles.latent:
        return Shape(text, "box", np.array([max(width / 2 + 0.08, 0.24), 0.15]))
    half = np.array([max(0.6 * width + 0.12, 0.42), 0.17 + 0.09 * lines])
    return Shape(text, "composite" if name in roles.composites else "oval", half)


@cache
def _width(text: str, size: float) -> float:
    return float(text_to_path.get_text_width_height_descent(text, FontProperties(size=size), False)[0] / 72)


def _half(label: str) -> Array:
    return np.array([_width(label, LABEL_SIZE) + 0.07, _LABEL_HEIGHT]) / 2


def _bezier(start: Array, first: Array, second: Array, end: Array) -> Array:
    t = np.linspace(0, 1, max(int(60 * np.hypot(*(end - start))), 80))[:, None]
    return (1 - t) ** 3 * start + 3 * t * (1 - t) * ((1 - t) * first + t * second) + t**3 * end


def _arc(start: Array, end: Array, bend: float) -> Array:
    along = end - start
    aside = bend * np.array([-along[1], along[0]]) / np.hypot(*along)
    return _bezier(start, start + along / 4 + aside, end - along / 4 + aside, end)


def _through(stops: Array) -> Array:
    """Straight between two stops. At a waypoint it has the gentler slope, or none at a turn."""
    steps = np.diff(stops, axis=0) / 3
    leaving, arriving = steps.copy(), steps.copy()
    slopes = steps[:, 1] / steps[:, 0]
    gentler = np.median([slopes[:-1], slopes[1:], 0 * slopes[1:]], axis=0)
    leaving[1:, 1], arriving[:-1, 1] = gentler * steps[1:, 0], gentler * steps[:-1, 0]
    parts = zip(stops, stops[:-1] + leaving, stops[1:] - arriving, stops[1:], strict=False)
    return np.vstack([_bezier(*part) for part in parts])
