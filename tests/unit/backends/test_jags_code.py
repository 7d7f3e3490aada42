"""What the JAGS program makes of covariances and of zero variances."""

import cases
import pytest

import semsyntax as ss


def test_covariances_are_phantoms_and_zero_variances_are_deterministic():
    assert "weight_y5_on_y1 * phantom_y1[i]" in cases.example("democracy").code("jags")
    code = cases.example("dual_change").code("jags")
    assert "cog2[i] <- " in code
    assert "cog2[i] ~" not in code


def test_simultaneous_exact_equations_are_refused_by_name():
    with pytest.raises(ss.SemError, match=r"JAGS cannot.*'t1' and 't2'"):
        ss.Model(cases.SMALL["growth_covariates"][0] + "\nt1 ~~ 0*t1\nt2 ~~ 0*t2", kind="growth").code("jags")
