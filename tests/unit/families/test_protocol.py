"""A new family that defines only what it must is refused by name for every other result."""

from dataclasses import replace

import cases
import numpy as np
import pytest
from fit_results import RESULTS

import semsyntax as ss
from semsyntax.backends.request import Draws
from semsyntax.families.protocol import Family
from semsyntax.families.registry import FAMILIES
from semsyntax.output.storage.netcdf import Run
from semsyntax.posterior.results import Results

NORMAL = FAMILIES["continuous"]
REFUSED = [name for name, result in RESULTS.items() if result.words]
NOT_BY_DEFAULT = {"table_checks": "are for ordinal models", "icc": "are for two-level models"}
DATA = cases.simulated().rename(columns={"u1": "y1"})


class BareResults(Results):
    """Defines nothing."""


# It borrows the abstract methods, and inherits every default.
BareFamily = type(
    "BareFamily",
    (Family,),
    {name: getattr(NORMAL, name) for name in Family.__abstractmethods__}
    | {"name": "bare", "description": "bare", "results": BareResults},
)


@pytest.fixture(scope="module")
def fit():
    """With made-up draws, since no refusal depends on them."""
    model, family = ss.Model("f =~ y1 + k*u2 + u3\nf ~ x", DATA), BareFamily()
    stated = np.random.default_rng(0).uniform(0.5, 1, (2, 50, len(model._plan.parameters)))
    posterior = replace(cases.posterior_at(model, stated), plan=replace(model._plan, family=family))
    draws, run = Draws(stated, posterior.diagnostics, "made up"), Run("stan", 1, {}, {}, "", True)
    return ss.Fit(replace(model._specification, family=family), posterior, draws, run)


@pytest.mark.parametrize("name", REFUSED)
def test_a_result_that_the_family_does_not_define_is_refused_by_name(fit, name, tmp_path):
    reason = NOT_BY_DEFAULT.get(name, "are not supported for bare models")
    with pytest.raises(ss.SemError, match=f"^{RESULTS[name].words} {reason}"):
        RESULTS[name].of(fit, DATA, tmp_path)


def test_the_raw_estimates_need_nothing_more(fit):
    loading = cases.by_term(fit.estimates()).loc["f=~u2"]
    assert loading["mean"] == pytest.approx(fit._posterior.stated[..., 0].mean())
    assert fit.probability("k > 0.5") == 1
