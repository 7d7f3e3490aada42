"""Path diagrams: a panel for each group and level."""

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

MAX_ARROWS = 1_500

_STRETCHES = (1, 1.25, 1.6, 2, 2.6, 3.4, 4.5)
_MARGIN, _TITLE = 0.2, 0.35  # inches
_HEXAGON = np.array([(-1, 0), (-0.75, 1), (0.75, 1), (1, 0), (0.75, -1), (-0.75, -1)])


def path_diagram(table: ParameterTable, values: Sequence[float] | None = None, warning: str = "") -> Figure:
    """`values` has one for each row. Without them, arrows show their labels and fixed values."""
    by_block: list[dict[Row, str]] = [{} for _ in table.roles]
    for at, row in enumerate(table.rows):
        text = (
            _number(values[at])
            if values is not None
            else row.label or ("" if row.value is None else f"{row.value:g}")
        )
        if _is_drawn(row, table.roles[row.block - 1]) and (text or row.op != "~1"):
            by_block[row.block - 1][row] = text
    if (count := sum(map(len, by_block))) > MAX_ARROWS:
        raise SemError(f"A diagram has at most {MAX_ARROWS:,} arrows, and this would have {count:,}.")
    sketches = list(map(_clear_sketch, by_block, table.roles, strict=True))
    levels, groups = 1 + table.has_levels, max(len(table.groups), 1)
    sizes = np.array([np.diff(sketch.extent, axis=0)[0] for sketch in sketches]) + 2 * _MARGIN
    sizes[:, 1] += _TITLE * (len(sketches) > 1)
    columns, width = min(groups, 2 if groups == 4 else 3), sizes[:, 0].max()
    heights = sizes[:, 1].reshape(groups, levels).max(axis=0)
    top = _TITLE * bool(warning)
    total = np.array([columns * width, -(-groups // columns) * heights.sum() + top])
    figure = NotebookFigure(figsize=tuple(total))
    axes: Any = figure.add_axes((0, 0, 1, 1), xlim=(0, total[0]), ylim=(-total[1], 0))
    axes.set_axis_off()
    if warning:
        axes.text(_MARGIN, -_MARGIN, warning, size=NAME_SIZE, weight="bold", color="#b00000", va="center")
    for key, sketch in zip(table.roles_by_block, sketches, strict=True):
        group, level = key.group - 1, key.level - 1
        corner = np.array(
            [
                group % columns * width + _MARGIN,
                -top - group // columns * heights.sum() - heights[level + 1 :].sum() - _MARGIN,
            ]
        )
        if len(sketches) > 1:
            title = [
                *table.groups[group : group + 1] * (groups > 1),
                *[("Within", "Between")[level]] * table.has_levels,
            ]
            axes.text(*corner, literal(": ".join(title)), size=NAME_SIZE + 1, weight="bold", va="top")
            corner[1] -= _TITLE
        offset = corner - [sketch.extent[0, 0], sketch.extent[1, 1]]
        for shape in sketch.shapes.values():
            _draw_shape(axes, shape, offset)
        for curve in sketch.curves:
            _draw_curve(axes, curve, offset)
    return figure


def _is_drawn(row: Row, roles: Roles) -> bool:
    if row.is_zero or row.is_filled_later or (row.small_sd and not row.near):
        return False
    return row.is_path or row.op == "~~" or (row.op == "~1" and row.lhs in roles.latent)


def _number(value: float) -> str:
    return (f"{value:.2f}" if abs(value) < 100 else f"{value:,.0f}").replace("-", "−")


def _clear_sketch(labels: dict[Row, str], roles: Roles) -> Sketch:
    for stretch in _STRETCHES:
        if (sketch := Sketch(labels, roles, stretch)).is_clear:
            break
    return sketch


def _draw_shape(axes: Any, shape: Shape, offset: Array) -> None:
    centre = shape.centre + offset
    style: dict[str, Any] = {"facecolor": "white", "edgecolor": "black", "linewidth": 0.9, "zorder": 3}
    if shape.kind == "box":
        axes.add_patch(Rectangle(tuple(centre - shape.half), *2 * shape.half, **style))
    elif shape.kind == "oval":
        axes.add_patch(Ellipse(tuple(centre), *2 * shape.half, **style))
    else:
        axes.add_patch(Polygon(centre + _HEXAGON * shape.half, **style))
    axes.text(
        *centre,
        shape.text,
        size=NAME_SIZE,
        ha="center",
        va="center_baseline" if "\n" not in shape.text else "center",
        zorder=4,
    )


def _draw_curve(axes: Any, curve: Curve, offset: Array) -> None:
    row, points = curve.row, curve.points + offset
    colour, dashed = "black" if row.is_path else "0.35", not row.free and row.kind != "variance"
    axes.plot(
        *points.T,
        color=colour,
        linewidth=0.8,
        linestyle=(0, (4, 2)) if dashed else "-",
        solid_capstyle="butt",
    )
    for towards in (points, points[::-1])[: 1 + (row.kind == "covariance")]:
        tip = towards[-1]
        back = (
            towards[
                np.argmin(np.abs(np.hypot(*(towards - tip).T)[len(towards) // 2 :] - 0.08))
                + len(towards) // 2
            ]
            - tip
        )
        back *= 0.08 / np.hypot(*back)
        aside = 0.33 * np.array([-back[1], back[0]])
        axes.add_patch(
            Polygon([tip, tip + back + aside, tip + back - aside], color=colour, linewidth=0, zorder=2)
        )
    if curve.at is not None:
        box = {"facecolor": "white", "edgecolor": "none", "pad": 1}
        axes.text(
            *curve.at + offset,
            curve.label,
            size=LABEL_SIZE,
            color=colour,
            ha="center",
            va="center_baseline",
            bbox=box,
            zorder=5,
        )
