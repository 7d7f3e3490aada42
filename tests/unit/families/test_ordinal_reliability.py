"""Omega of ordinal items, against semTools."""

import cases
import numpy as np
import pytest

import semsyntax as ss
from semsyntax.families.ordinal.reliability import reliability


@pytest.mark.parametrize("name", ["binary", "six categories"])
def test_omega_of_ordinal_items_is_semtools_at_the_same_estimates(name):
    recorded, items = cases.recorded_after_fit(name), cases.scale(name)
    model = ss.Model("f =~ " + " + ".join(items), items, ordered=True, std_lv=True)
    terms = [parameter.cell.row.term for parameter in model._plan.parameters]
    posterior = cases.posterior_at(model, np.random.default_rng(0).random((2, 10, len(terms))))
    vars(posterior)["values"] = np.zeros((2, 10, model._plan.size))
    posterior.values[..., : len(terms)] = recorded[terms]
    ours = reliability(posterior, 0.95).loc[0, ["mean", "ordinal_omega"]]
    assert ours.tolist() == pytest.approx(recorded[["omega", "ordinal_omega"]].tolist(), abs=1e-5)
