"""Summary statistics give the posterior that the cases give."""

import cases
import pytest

import semsyntax as ss

MODEL = "f =~ u1 + u2 + u3\nf ~ x"
FRAME = cases.simulated(100).drop(columns="site")
GIVEN = {"sample_cov": FRAME.cov(), "sample_mean": FRAME.mean(), "sample_nobs": 100}


@pytest.mark.parametrize("backend", ["stan", "jags"])
def test_moments_give_the_posterior_of_the_cases(backend):
    fit = ss.sem(MODEL, **GIVEN, backend=backend, random_seed=1)
    cases.assert_same_posterior(fit, ss.sem(MODEL, FRAME, random_seed=2))
    assert "log_likelihood" not in fit.idata


def test_means_may_be_left_out_only_if_the_model_says_nothing_of_them():
    given = GIVEN | {"sample_mean": None}
    fit = ss.sem(MODEL, **given, random_seed=1)
    cases.assert_same_posterior(fit, ss.sem(MODEL, FRAME, random_seed=2), kinds=["=~", "~", "~~"])
    assert "No sample_mean" in str(fit.summary())
    with pytest.raises(ss.SemError, match="needs sample_mean"):
        ss.growth(cases.SMALL["fixed_slope"][0], **given)
