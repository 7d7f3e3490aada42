"""At lavaan's estimates, the standardized values and R² are lavaan's."""

import cases
import numpy as np
import pytest

RECORDED = [*cases.EXAMPLES, *cases.FEATURES]


@pytest.mark.parametrize("name", RECORDED)
def test_standardized_values_and_r_squared_equal_lavaans(name):
    model, lavaan, stated = cases.at_lavaans_estimates(name)
    posterior = cases.posterior_at(model, np.tile(stated, (1, 4, 1)))
    for column, standardized in (("est", False), ("std.all", True)):
        ours = cases.by_term(posterior.estimates(standardized, 0.95))["mean"]
        np.testing.assert_allclose(ours, lavaan[column][ours.index], atol=1e-6)
    expected = lavaan[lavaan.op == "r2"].dropna(subset="est").sort_values(["block", "lhs"])
    ours = posterior.r_squared()
    keys = (
        list(zip(np.array(model.groups)[expected.block - 1], expected.lhs, strict=True))
        if model.groups
        else expected.lhs
    )
    np.testing.assert_allclose(ours[keys], expected.est, atol=1e-6)
