"""Path diagrams: a panel for each group and level."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Ellipse, Polygon, Rectangle

from semsyntax.errors import SemError
from semsyntax.frontend.table.roles import Roles
from semsyntax.frontend.table.rows import ParameterTable, Row
from semsyntax.output.plots.figures import NotebookFigure, literal
from semsyntax.output.plots.sketch import LABEL_SIZE, NAME_SIZE, Curve, Shape, Sketch
from semsyntax.support.arrays import Array
from semsyntax.support.blocks import BlockKey

MAX_ARROWS = 1_500

_STRETCHES = (1, 1.25, 1.6, 2, 2.6, 3.4, 4.5)  # the spacings that are tried, until no label is covered
_MARGIN = 0.2  # inches
_TITLE_HEIGHT = 0.35  # inches
_ARROWHEAD_LENGTH = 0.08  # inches
_HEXAGON = np.array([(-1, 0), (-0.75, 1), (0.75, 1), (1, 0), (0.75, -1), (-0.75, -1)])


def path_diagram(table: ParameterTable, values: Sequence[float] | None = None, warning: str = "") -> Figure:
    """Draw a model's path diagram, with any `warning` in red above it.

    `values` has a number for each row of the table. Without them, arrows show their labels and fixed values.
    The groups form a grid, and within a group the higher level is drawn above the lower.
    """
    sketches = list(map(_clear_sketch, _labels_by_block(table, values), table.roles, strict=True))
    has_titles = len(sketches) > 1
    level_count = 2 if table.has_levels else 1
    group_count = max(len(table.groups), 1)
    columns = 2 if group_count == 4 else min(group_count, 3)
    rows = math.ceil(group_count / columns)

    panel_sizes = np.array([np.diff(sketch.extent, axis=0)[0] for sketch in sketches]) + 2 * _MARGIN
    if has_titles:
        panel_sizes[:, 1] += _TITLE_HEIGHT
    panel_width = panel_sizes[:, 0].max()
    level_heights = panel_sizes[:, 1].reshape(group_count, level_count).max(axis=0)
    group_height = level_heights.sum()
    warning_height = _TITLE_HEIGHT if warning else 0.0

    figure, axes = _canvas(columns * panel_width, rows * group_height + warning_height)
    if warning:
        axes.text(_MARGIN, -_MARGIN, warning, size=NAME_SIZE, weight="bold", color="#b00000", va="center")
    for key, sketch in zip(table.roles_by_block, sketches, strict=True):
        row, column = divmod(key.group - 1, columns)
        left = column * panel_width + _MARGIN
        top = -warning_height - row * group_height - level_heights[key.level :].sum() - _MARGIN
        if has_titles:
            title = literal(_panel_title(table, key))
            axes.text(left, top, title, size=NAME_SIZE + 1, weight="bold", va="top")
            top -= _TITLE_HEIGHT
        _draw_sketch(axes, sketch, left, top)
    return figure


def _labels_by_block(table: ParameterTable, values: Sequence[float] | None) -> list[dict[Row, str]]:
    """Return the text of each row that is drawn, by block. Refuse a diagram with too many."""
    by_block: list[dict[Row, str]] = [{} for _ in table.roles]
    for index, row in enumerate(table.rows):
        if values is not None:
            text = _format_number(values[index])
        else:
            text = row.label or ("" if row.value is None else f"{row.value:g}")
        if _is_drawn(row, table.roles[row.block - 1]) and (text or row.op != "~1"):
            by_block[row.block - 1][row] = text
    count = sum(map(len, by_block))
    if count > MAX_ARROWS:
        raise SemError(f"A diagram has at most {MAX_ARROWS:,} arrows, and this would have {count:,}.")
    return by_block


def _is_drawn(row: Row, roles: Roles) -> bool:
    """Say whether a row is a path, a (co)variance or a latent mean that belongs in the diagram.

    Zeros, the moments that are filled in later, and the terms that small-variance priors add do not.
    """
    if row.is_zero or row.is_filled_later or (row.small_sd and not row.near):
        return False
    return row.is_path or row.op == "~~" or (row.op == "~1" and row.lhs in roles.latent)


def _format_number(value: float) -> str:
    text = f"{value:.2f}" if abs(value) < 100 else f"{value:,.0f}"
    return text.replace("-", "−")


def _clear_sketch(labels: dict[Row, str], roles: Roles) -> Sketch:
    """Return the tightest sketch in which no label is covered, or else the widest that is tried."""
    for stretch in _STRETCHES:
        sketch = Sketch(labels, roles, stretch)
        if sketch.is_clear:
            break
    return sketch


def _canvas(width: float, height: float) -> tuple[Figure, Any]:
    """Return a figure and bare axes that fill it, in inches from the upper left corner with y upwards."""
    figure = NotebookFigure(figsize=(width, height))
    axes = figure.add_axes((0, 0, 1, 1), xlim=(0, width), ylim=(-height, 0))
    axes.set_axis_off()
    return figure, axes


def _panel_title(table: ParameterTable, key: BlockKey) -> str:
    words = []
    if len(table.groups) > 1:
        words.append(table.groups[key.group - 1])
    if table.has_levels:
        words.append("Within" if key.level == 1 else "Between")
    return ": ".join(words)


def _draw_sketch(axes: Any, sketch: Sketch, left: float, top: float) -> None:
    """Draw a sketch with its upper left corner at (left, top)."""
    (sketch_left, _), (_, sketch_top) = sketch.extent
    offset = np.array([left - sketch_left, top - sketch_top])
    for shape in sketch.shapes.values():
        _draw_shape(axes, shape, offset)
    for curve in sketch.curves:
        _draw_curve(axes, curve, offset)


def _draw_shape(axes: Any, shape: Shape, offset: Array) -> None:
    centre = shape.centre + offset
    style: dict[str, Any] = {"facecolor": "white", "edgecolor": "black", "linewidth": 0.9, "zorder": 3}
    width, height = 2 * shape.half_size
    if shape.kind == "box":
        axes.add_patch(Rectangle(tuple(centre - shape.half_size), width, height, **style))
    elif shape.kind == "oval":
        axes.add_patch(Ellipse(tuple(centre), width, height, **style))
    else:
        axes.add_patch(Polygon(centre + _HEXAGON * shape.half_size, **style))
    alignment = "center" if "\n" in shape.text else "center_baseline"
    axes.text(*centre, shape.text, size=NAME_SIZE, ha="center", va=alignment, zorder=4)


def _draw_curve(axes: Any, curve: Curve, offset: Array) -> None:
    """Draw an arrow and its label. A fixed path or covariance is dashed, and a covariance has two heads."""
    row = curve.row
    points = curve.points + offset
    colour = "black" if row.is_path else "0.35"
    is_dashed = not row.free and row.kind != "variance"
    linestyle = (0, (4, 2)) if is_dashed else "-"
    axes.plot(*points.T, color=colour, linewidth=0.8, linestyle=linestyle, solid_capstyle="butt")
    _draw_arrowhead(axes, points, colour)
    if row.kind == "covariance":
        _draw_arrowhead(axes, points[::-1], colour)
    if curve.label_centre is not None:
        box = {"facecolor": "white", "edgecolor": "none", "pad": 1}
        axes.text(
            *(curve.label_centre + offset),
            curve.label,
            size=LABEL_SIZE,
            color=colour,
            ha="center",
            va="center_baseline",
            bbox=box,
            zorder=5,
        )


def _draw_arrowhead(axes: Any, points: Array, colour: str) -> None:
    """Draw a head at the last of a curve's points, in line with the point that is a head's length back."""
    tip = points[-1]
    from_tip = points[len(points) // 2 :] - tip
    back = from_tip[np.argmin(np.abs(np.hypot(*from_tip.T) - _ARROWHEAD_LENGTH))]
    back = back * (_ARROWHEAD_LENGTH / np.hypot(*back))
    aside = 0.33 * np.array([-back[1], back[0]])
    corners = [tip, tip + back + aside, tip + back - aside]
    axes.add_patch(Polygon(corners, color=colour, linewidth=0, zorder=2))
