"""R-hat and the effective sample sizes are ArviZ's, and the verdict follows from them."""

import arviz as az
import numpy as np
import pytest

from semsyntax.support.diagnostics import diagnose


@pytest.mark.parametrize("length", [1000, 101, 12])
def test_figures_equal_arvizs(length):
    rng = np.random.default_rng(length)
    draws = rng.standard_normal((4, length, 7))
    for step in range(1, length):
        draws[:, step] += np.array([0, 0.5, 0.99, -0.6, 0.5, 0.5, 0.5]) * draws[:, step - 1]
    draws[..., 4] = draws[..., 4].round(1)  # ties
    draws[0, :, 5] += 2  # a stray chain
    draws[0, :, 6] *= 3  # a chain that is too wide
    ours, tree = diagnose(draws), az.from_dict({"posterior": {"x": draws}})
    np.testing.assert_allclose(ours.rhat, az.rhat(tree)["x"])
    np.testing.assert_allclose(ours.ess_bulk, az.ess(tree, method="bulk")["x"])
    np.testing.assert_allclose(ours.ess_tail, az.ess(tree, method="tail", prob=(0.05, 0.95))["x"])


def test_verdict():
    good = np.random.default_rng(0).standard_normal((4, 1000, 2))
    assert diagnose(good).problems == []
    assert diagnose(good, divergences=1).problems == ["1 divergent transition"]
    assert "ESS" in diagnose(good[:, :50]).problems[-1]
    assert "R-hat" in diagnose(good + np.arange(4)[:, None, None]).problems[0]
    assert diagnose(good * [1, 0]).problems
