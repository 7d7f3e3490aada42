"""A path diagram is complete and legible."""

import io
from itertools import combinations

import cases
import numpy as np
import pytest
from matplotlib.patches import Ellipse, Rectangle

import semsyntax as ss
from semsyntax.output.plots.paths import path_diagram


@pytest.mark.parametrize(
    "name", [*cases.EXAMPLES, "big_five", "mimic", "observed_loop", "predicted_composite", "gaps"]
)
def test_a_diagram_has_everything_and_no_text_on_other_text(name):
    makers = dict.fromkeys(cases.EXAMPLES, cases.example) | {
        "gaps": cases.two_level,
        "big_five": lambda workload: ss.Model(cases.syntax(workload)),
    }
    table = makers.get(name, cases.small)(name)._specification.table
    figure = path_diagram(table, -10 - np.arange(len(table.rows)) / 100)
    figure.savefig(io.BytesIO(), format="png")
    (axes,) = figure.axes
    texts = {text.get_text() for text in axes.texts}
    for at, row in enumerate(table.rows):
        assert not (row.is_path and not row.is_zero) or f"−{10 + at / 100:.2f}" in texts
    assert sum(isinstance(patch, Rectangle) for patch in axes.patches) == sum(
        len(roles.observed) for roles in table.roles
    )
    assert sum(isinstance(patch, Ellipse) for patch in axes.patches) == sum(
        len(r.latent) - len(r.composites) for r in table.roles
    )
    boxes = [text.get_window_extent() for text in axes.texts]
    assert not any(one.overlaps(two) for one, two in combinations(boxes, 2))
    assert all(figure.bbox.contains(*box.p0) and figure.bbox.contains(*box.p1) for box in boxes)
