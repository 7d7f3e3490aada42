"""A factor is reflected only where that leaves the posterior the same."""

import numpy as np

import semsyntax as ss
from semsyntax.plan.signs import Signs


def test_only_true_symmetries_are_reflected():
    def aligned(text):
        plan = ss.Model(text, std_lv=True)._plan
        ones = np.ones(len(plan.parameters))
        draw = ones.copy()
        draw[:2] = -5  # the loadings of f
        draw[2] = -5 if "k*c" in text else 1  # and of g, if the tie joins them
        is_flipped = Signs(plan, ones).align(draw) != draw
        return {parameter.cell.row.name for parameter in np.array(plan.parameters)[is_flipped]}

    assert aligned("f =~ a + b\ng =~ c + d") == {"f=~a", "f=~b", "f~~g"}
    assert aligned("f =~ k*a + b\ng =~ k*c + d") == {"f=~a", "f=~b", "g=~d"}
    assert aligned('f =~ a + prior("normal(1, 1)")*b\ng =~ c + d') == set()
    assert aligned("f =~ a + b + -1*e\ng =~ c + d") == set()
