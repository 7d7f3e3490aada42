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
from semsyntax.output.plots.layers import Node, Route, arrange
from semsyntax.support.arrays import Array, Mask

NAME_SIZE, LABEL_SIZE = 10, 8  # points

_LABEL_HEIGHT = 0.15  # inches
_LABEL_SHARES = np.linspace(0.12, 0.88, 39)  # where a label may sit, as shares of the way along its curve
_LINE_SHARES = np.linspace(0, 1, 81)[:, None]  # where a straight line has its points


@dataclass
class Shape:
    """The outline of a variable, with the text inside it."""

    text: str
    kind: str  # box, oval or composite, which is a hexagon
    half_size: Array  # half its width and half its height
    centre: Array = field(default_factory=lambda: np.zeros(2))

    def contains(self, points: Array, margin: float = 0.0) -> Mask:
        """Say which of the points, shape (..., 2), lie inside the outline when it is grown by `margin`."""
        scaled = np.abs(points - self.centre) / (self.half_size + margin)
        x, y = scaled[..., 0], scaled[..., 1]
        if self.kind == "composite":
            return np.maximum(y, x + y / 4) < 1
        if self.kind == "box":
            return np.maximum(x, y) < 1
        return np.hypot(x, y) < 1


@dataclass
class Curve:
    """The arrow that shows one row of the parameter table."""

    row: Row
    points: Array  # from the source to the target, shape (points, 2)
    label: str
    label_centre: Array | None = None  # None until the label is placed, and if it is empty


class Sketch:
    """The shapes and curves of one block's diagram.

    `labels` has a text for each row that is drawn, and `stretch` widens the spacing. Afterwards, `is_clear`
    says whether every label is clear of the shapes and of the other labels.
    """

    def __init__(self, labels: Mapping[Row, str], roles: Roles, stretch: float = 1.0) -> None:
        paths = [row for row in labels if row.is_path]
        covariances = [row for row in labels if row.kind == "covariance"]
        variances = [row for row in labels if row.kind == "variance"]
        means = {row.lhs: f"\nM = {text}" for row, text in labels.items() if row.op == "~1"}
        self.shapes = {
            name: _shape(name + means.get(name, ""), name, roles) for name in roles.latent + roles.observed
        }

        self._columns, self._free_sides = _columns_and_free_sides(roles, paths, covariances)
        arrows = [(row.source, row.target) for row in paths]
        depths, routes = arrange(self._columns, self._heights(variances, stretch), arrows)
        column_x = self._column_positions(routes, depths, covariances, stretch)
        for name, shape in self.shapes.items():
            shape.centre = np.array([column_x[self._columns[name]], -depths[name]])

        self.curves: list[Curve] = []
        reversed_arrows = {(target, source) for source, target in arrows}
        for row, route in zip(paths, routes, strict=True):
            stops = np.array([(column_x[column], -depths[node]) for column, node in route])
            # Two straight arrows between the same variables would lie on each other.
            is_reciprocal = (row.source, row.target) in reversed_arrows and len(stops) == 2
            points = _arc(stops[0], stops[1], 0.3) if is_reciprocal else _curve_through(stops)
            self._add_curve(row, points, labels[row])
        for row in covariances:
            self._add_curve(row, self._covariance_arc(row), labels[row])
        self.curves += [self._variance_arrow(row, labels[row]) for row in variances]
        self.is_clear = self._place_labels()

    @property
    def extent(self) -> Array:
        """The lower left and the upper right corner of all that is drawn, as the rows of a 2 × 2 array."""
        points = [curve.points for curve in self.curves]
        for shape in self.shapes.values():
            points += [shape.centre - shape.half_size, shape.centre + shape.half_size]
        for curve in self.curves:
            if curve.label_centre is not None:
                half_size = _label_half_size(curve.label)
                points += [curve.label_centre - half_size, curve.label_centre + half_size]
        stacked = np.vstack(points)
        return np.array([stacked.min(axis=0), stacked.max(axis=0)])

    def _heights(self, variances: Sequence[Row], stretch: float) -> dict[str, float]:
        """Return the room that each variable needs in its column, with any variance that is above it."""
        has_variance_above = {row.lhs for row in variances if not self._free_sides[row.lhs]}
        return {
            name: stretch * (2 * shape.half_size[1] + 0.14 + (0.36 if name in has_variance_above else 0))
            for name, shape in self.shapes.items()
        }

    def _column_positions(
        self,
        routes: Sequence[Route],
        depths: Mapping[Node, float],
        covariances: Sequence[Row],
        stretch: float,
    ) -> Array:
        """Return the x of each column's centre. A gap is wider where its arrows are steep or many.

        Gap i is the one to the left of column i.
        """
        count = max(self._columns.values()) + 1
        half_widths = np.zeros(count)
        for name, shape in self.shapes.items():
            column = self._columns[name]
            half_widths[column] = max(half_widths[column], shape.half_size[0])

        largest_rises = np.zeros(count)
        arrow_counts = np.zeros(count)
        for route in routes:
            for (column, node), (next_column, next_node) in pairwise(route):
                gap = max(column, next_column)
                largest_rises[gap] = max(largest_rises[gap], abs(depths[node] - depths[next_node]))
                arrow_counts[gap] += 1
        for_arrows = stretch * np.clip(
            np.maximum(0.55 * largest_rises, 0.3 * np.sqrt(arrow_counts)), 0.8, 2.5
        )

        for_arcs = np.zeros(count + 1)
        for row in covariances:
            column = self._columns[row.lhs]
            if column == self._columns[row.rhs]:
                gap = column + 1 if self._free_sides[row.lhs] > 0 else column
                reach = self._arc_reach(row, depths[row.lhs] - depths[row.rhs])
                for_arcs[gap] = max(for_arcs[gap], 0.6 * reach)
        return np.cumsum(for_arrows + for_arcs[:-1] + half_widths + np.roll(half_widths, 1))

    def _arc_reach(self, row: Row, rise: float) -> float:
        """Return how far sideways an arc within one column is pulled, to go around any variances' labels."""
        return 0.35 + 0.65 * abs(self._free_sides[row.lhs]) + 0.3 * abs(rise)

    def _add_curve(self, row: Row, points: Array, label: str) -> None:
        """Add a curve, without the points that lie inside the shapes at its ends."""
        in_source = self.shapes[row.source].contains(points, 0.01)
        in_target = self.shapes[row.target].contains(points, 0.01)
        self.curves.append(Curve(row, points[~(in_source | in_target)], label))

    def _covariance_arc(self, row: Row) -> Array:
        """Return the points of a covariance's arc, with the side and the bend that cross shapes least."""
        if self._columns[row.lhs] == self._columns[row.rhs]:
            return self._arc_beside_column(row)
        start, end = self.shapes[row.lhs].centre, self.shapes[row.rhs].centre
        others = [shape for name, shape in self.shapes.items() if name not in (row.lhs, row.rhs)]
        length = float(np.hypot(*(end - start)))
        candidates = [
            _arc(start, end, side * bend * length**0.5)
            for bend in (0.45, 0.7, 1, 1.4, 2, 3)
            for side in (1, -1)
        ]
        return min(candidates, key=lambda arc: sum(shape.contains(arc, 0.08).sum() for shape in others))

    def _arc_beside_column(self, row: Row) -> Array:
        """Return the points of an arc between two variables of one column, on the free side or the left."""
        lhs, rhs = self.shapes[row.lhs], self.shapes[row.rhs]
        free_side = self._free_sides[row.lhs]
        side = free_side or -1
        rise = rhs.centre[1] - lhs.centre[1]
        # On a free side, the ends move towards each other to make room for the variances' arrows.
        inward = np.array([0, np.sign(rise) * 0.1 * abs(free_side)])
        start = lhs.centre + inward + [side * lhs.half_size[0] * 0.9, 0]
        end = rhs.centre - inward + [side * rhs.half_size[0] * 0.9, 0]
        reach = np.array([side * self._arc_reach(row, rise), 0])
        return _bezier(start, start + reach, end + reach, end)

    def _variance_arrow(self, row: Row, label: str) -> Curve:
        """Return a short arrow into a variable, from its free side or else from above."""
        shape = self.shapes[row.lhs]
        side = self._free_sides[row.lhs]
        outward = np.array([side, 0] if side else [0, 1])
        tip = shape.centre + outward * (shape.half_size + 0.01)
        start = tip + 0.17 * outward
        label_centre = start + outward * (_label_half_size(label) + 0.01) if label else None
        return Curve(row, start + _LINE_SHARES * (tip - start), label, label_centre)

    def _place_labels(self) -> bool:
        """Put each label on the clearest spot of its curve, and say whether none covers a label or shape."""
        boxes = [(shape.centre, shape.half_size) for shape in self.shapes.values()]
        points_by_curve = [curve.points[::2] for curve in self.curves] or [np.zeros((0, 2))]
        points = np.vstack(points_by_curve)
        curve_of_point = np.repeat(range(len(points_by_curve)), list(map(len, points_by_curve)))

        def freedom(number: int) -> tuple[bool, int]:
            """Rank a label by its choice of spots: those with a fixed spot, then those of short curves."""
            curve = self.curves[number]
            return curve.label_centre is None, len(curve.points)

        is_clear = True
        for number in sorted(range(len(self.curves)), key=freedom):
            curve = self.curves[number]
            if not curve.label:
                continue
            curve.label_centre, covers_box = _clearest_spot(curve, boxes, points[curve_of_point != number])
            is_clear = is_clear and not covers_box
            boxes.append((curve.label_centre, _label_half_size(curve.label)))
        return is_clear


def _clearest_spot(
    curve: Curve, boxes: Sequence[tuple[Array, Array]], other_points: Array
) -> tuple[Array, bool]:
    """Return the best centre for a curve's label, and whether the label covers a box even there.

    A box is the centre and the half size of a shape or a label. Covering one counts most, then covering
    `other_points`, which are those of the other curves, and last the distance from the curve's middle.
    """
    half_size = _label_half_size(curve.label)
    if curve.label_centre is None:
        spots = curve.points[(_LABEL_SHARES * len(curve.points)).astype(int)]
    else:
        spots = curve.label_centre[None]
    box_centres, box_half_sizes = map(np.array, zip(*boxes, strict=True))
    covered_boxes = (
        (np.abs(spots[:, None] - box_centres) < box_half_sizes + half_size).all(axis=2).sum(axis=1)
    )
    is_near = (other_points > spots.min(axis=0) - half_size) & (other_points < spots.max(axis=0) + half_size)
    near_points = other_points[is_near.all(axis=1)]
    covered_points = (np.abs(spots[:, None] - near_points) < half_size).all(axis=2).sum(axis=1)
    past_middle = 0.05 if curve.row.is_path else 0.0
    off_middle = np.abs(_LABEL_SHARES[: len(spots)] - 0.5 - past_middle)
    best = np.argmin(1000 * covered_boxes + covered_points + 4 * off_middle)
    return spots[best], bool(covered_boxes[best])


def _columns_and_free_sides(
    roles: Roles, paths: Sequence[Row], covariances: Sequence[Row]
) -> tuple[dict[str, int], dict[str, int]]:
    """Return each variable's column, and the side on which it has no neighbours.

    That side is -1 for the left, 1 for the right, and 0 for neither, as for every latent variable.
    """
    names = roles.latent + roles.observed
    links = _left_to_right_links(names, paths)
    has_right = {left for left, _ in links}
    has_left = {right for _, right in links}

    columns = dict.fromkeys(names, 0)
    for left, right in links:
        columns[right] = max(columns[right], columns[left] + 1)
    for name in has_right - has_left:  # moves up to its nearest neighbour
        columns[name] = min(columns[right] for left, right in links if left == name) - 1
    rightmost = [name for name in names if name in has_left - has_right and name not in roles.latent]
    for together in _sets_sharing_a_column(rightmost, paths, covariances):
        columns |= dict.fromkeys(together, max(columns[name] for name in together))

    free_sides = {}
    for name in names:
        if name in roles.latent or (name in has_left and name in has_right):
            free_sides[name] = 0
        else:
            free_sides[name] = -1 if name in has_right else 1
    return columns, free_sides


def _left_to_right_links(names: tuple[str, ...], paths: Sequence[Row]) -> list[tuple[str, str]]:
    """Return each path as a pair of its left and its right variable, in the causal order of the right ones.

    Paths run to the right, except that the indicators of a factor that only predicts go to its left, and that
    a loop has to turn back.
    """
    sources = {row.source for row in paths}
    targets = {row.target for row in paths}
    predictors = {row.source for row in paths if row.op == "~"} - targets
    on_left = {row.target for row in paths if row.op == "=~"} - sources
    on_left -= {row.target for row in paths if row.op != "=~" or row.source not in predictors}
    links = [(row.target, row.source) if row.target in on_left else (row.source, row.target) for row in paths]
    order, _ = causal_order(names, links)
    rank = {name: index for index, name in enumerate(order)}
    links = [(left, right) if rank[left] < rank[right] else (right, left) for left, right in links]
    return sorted(links, key=lambda link: rank[link[1]])


def _sets_sharing_a_column(
    rightmost: list[str], paths: Sequence[Row], covariances: Sequence[Row]
) -> tuple[tuple[str, ...], ...]:
    """Group the observed variables with nothing to their right by the factors and covariances they share.

    Indicators that covary share a column, so that their arcs can pass outside.
    """
    loadings = [row for row in paths if row.op == "=~" and row.target in rightmost]
    last_indicator = {row.source: row.target for row in loadings}
    pairs = [(row.lhs, row.rhs) for row in covariances if row.lhs in rightmost and row.rhs in rightmost]
    pairs += [(row.target, last_indicator[row.source]) for row in loadings]
    return connected_sets(rightmost, pairs)


def _shape(text: str, name: str, roles: Roles) -> Shape:
    """Return a variable's outline, of a size that holds the text."""
    lines = text.splitlines()
    width = max(_text_width(line, NAME_SIZE) for line in lines)
    if name not in roles.latent:
        return Shape(text, "box", np.array([max(width / 2 + 0.08, 0.24), 0.15]))
    half_size = np.array([max(0.6 * width + 0.12, 0.42), 0.17 + 0.09 * len(lines)])
    return Shape(text, "composite" if name in roles.composites else "oval", half_size)


@cache
def _text_width(text: str, size: float) -> float:
    """Return the width in inches of a text whose font has this size in points."""
    return float(text_to_path.get_text_width_height_descent(text, FontProperties(size=size), False)[0] / 72)


def _label_half_size(label: str) -> Array:
    return np.array([_text_width(label, LABEL_SIZE) + 0.07, _LABEL_HEIGHT]) / 2


def _bezier(start: Array, start_control: Array, end_control: Array, end: Array) -> Array:
    """Return points along a cubic Bézier curve, shape (points, 2): 60 to the inch, and at least 80."""
    t = np.linspace(0, 1, max(int(60 * np.hypot(*(end - start))), 80))[:, None]
    return (1 - t) ** 3 * start + 3 * t * (1 - t) * ((1 - t) * start_control + t * end_control) + t**3 * end


def _arc(start: Array, end: Array, bend: float) -> Array:
    """Return points along a curve whose control points lie `bend` inches to the left of the straight line."""
    along = end - start
    aside = bend * np.array([-along[1], along[0]]) / np.hypot(*along)
    return _bezier(start, start + along / 4 + aside, end - along / 4 + aside, end)


def _curve_through(stops: Array) -> Array:
    """Return points along a smooth curve through the stops, shape (stops, 2); straight if there are two.

    At a waypoint the curve has the gentler of the slopes on its two sides, and it is level where it turns.
    """
    thirds = np.diff(stops, axis=0) / 3
    slopes = thirds[:, 1] / thirds[:, 0]
    gentler = np.median([slopes[:-1], slopes[1:], 0 * slopes[1:]], axis=0)
    leaving = thirds.copy()
    leaving[1:, 1] = gentler * thirds[1:, 0]
    arriving = thirds.copy()
    arriving[:-1, 1] = gentler * thirds[:-1, 0]
    segments = zip(stops, stops[:-1] + leaving, stops[1:] - arriving, stops[1:], strict=False)
    return np.vstack([_bezier(*segment) for segment in segments])
