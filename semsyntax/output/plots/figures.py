"""Figures that need no pyplot, show in a notebook, and keep users' text as text."""

import io
import math
from typing import Any

from matplotlib.figure import Figure

from semsyntax.errors import SemError

MAX_PANELS = 120


class NotebookFigure(Figure):
    """A figure that a notebook shows as a picture, although pyplot does not know of it."""

    def _repr_png_(self) -> bytes:
        picture = io.BytesIO()
        self.savefig(picture, format="png", dpi=100)
        return picture.getvalue()


def panel_grid(count: int, panel_size: tuple[float, float], most_columns: int) -> tuple[Figure, list[Any]]:
    """Return a figure with `count` panels, and their axes. `panel_size` is a width and a height in inches."""
    if not 0 < count <= MAX_PANELS:
        raise SemError(
            f"A figure has 1 to {MAX_PANELS} panels, and this would have {count:,}. Name some to show."
        )
    width, height = panel_size
    columns = min(count, most_columns)
    rows = math.ceil(count / columns)
    figure = NotebookFigure(figsize=(width * columns, height * rows + 0.4), layout="constrained")
    panels = [figure.add_subplot(rows, columns, number) for number in range(1, count + 1)]
    for axes in panels:
        axes.spines[["top", "right"]].set_visible(False)
        axes.tick_params(labelsize=8)
    return figure, panels


def literal(text: object) -> str:
    """Escape a text's dollar signs, since Matplotlib would read what lies between them as mathematics."""
    return str(text).replace("$", r"\$")
