"""What the JAGS program makes of covariances and of zero variances."""

import re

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


@pytest.mark.parametrize("name", ["cfa", "democracy", "dual_change", "growth"])
def test_working_nodes_are_explained_where_they_first_appear(name):
    code = cases.example(name).code("jags")
    firsts = [
        re.search(rf"\b{kind}_\w+", code)
        for kind in ("phantom", "unique", "working_mean", "origin", "centred", "rate")
    ]
    assert any(firsts)
    for first in filter(None, firsts):
        assert code[first.start() - 2 :].startswith(f"# {first[0]} is "), first[0]


def test_a_defined_parameter_stays_undefined_where_it_is():
    code = ss.Model("y ~ a*x\nroot := sqrt(a) + log(a)").code("jags")
    assert "root <- sqrt(slope_y_x) + log(slope_y_x)" in code
