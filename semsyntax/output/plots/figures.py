"""Figures that need no pyplot, show in a notebook, and keep users' text as text."""

import io
import math
from typing import Any

from matplotlib.figure import Figure

from semsyntax.errors import SemError

MAX_PANELS = 120


class NotebookFigure(Figure):
    def _repr_png_(self) -> bytes:
        picture = io.BytesIO()
        self.savefig(picture, format="png", dpi=100)
        return picture.getvalue()


def panels(count: int, size: tuple[float, float], most_columns: int) -> tuple[Figure, list[Any]]:
    """`size` is that of one, in inches."""
    if not 0 < count <= MAX_PANELS:
        raise SemError(
            f"A figure has 1 to {MAX_PANELS} panels, and this would have {count:,}. Name some to show."
        )
    columns = min(count, most_columns)
    rows = math.ceil(count / columns)
    figure = NotebookFigure(figsize=(size[0] * columns, size[1] * rows + 0.4), layout="constrained")
    found = [figure.add_subplot(rows, columns, at + 1) for at in range(count)]
    for axes in found:
        axes.spines[["top", "right"]].set_visible(False)
        axes.tick_params(labelsize=8)
    return figure, found


def literal(text: object) -> str:
    """Matplotlib would read what lies between dollar signs as mathematics."""
    return str(text).replace("$", r"\$")
