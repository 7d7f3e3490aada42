"""The guard in conftest.py stops both back ends, so every unit test passes without them."""

import cases
import pytest

import semsyntax as ss


def test_stan_cannot_sample():
    with pytest.raises(pytest.fail.Exception, match="may not sample"):
        cases.small("regression").fit(random_seed=1)


def test_jags_is_absent():
    with pytest.raises(ss.SemError, match="JAGS comes with PyJAGS"):
        cases.small("regression").fit("jags", random_seed=1)
