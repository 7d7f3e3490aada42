"""The prior language: densities, precedence and mistakes."""

import re

import cases
import numpy as np
import pytest
from scipy import stats

import semsyntax as ss
from semsyntax.frontend.priors.distributions import DISTRIBUTIONS


@pytest.mark.parametrize(
    ("family", "arguments", "expected"),
    [
        ("normal", (1, 2), stats.norm(1, 2)),
        ("student_t", (4, 1, 2), stats.t(4, 1, 2)),
        ("cauchy", (1, 2), stats.cauchy(1, 2)),
        ("lognormal", (1, 2), stats.lognorm(2, scale=np.e)),
        ("gamma", (3, 2), stats.gamma(3, scale=0.5)),
        ("inv_gamma", (3, 2), stats.invgamma(3, scale=2)),
        ("exponential", (2,), stats.expon(scale=0.5)),
        ("beta", (3, 2), stats.beta(3, 2)),
        ("logistic", (1, 2), stats.logistic(1, 2)),
        ("double_exponential", (0.4, 2), stats.laplace(0.4, 2)),
        ("weibull", (3, 2), stats.weibull_min(3, scale=2)),
        ("uniform", (-1, 2), stats.uniform(-1, 3)),
    ],
)
def test_densities_equal_scipys(family, arguments, expected):
    x = np.array([0.1, 0.5, 0.9])
    np.testing.assert_allclose(
        DISTRIBUTIONS[family].log_density(x, *np.array(arguments, float)), expected.logpdf(x)
    )


def test_own_prior_beats_the_class_which_beats_the_default():
    model = ss.Model(
        'f =~ u1 + prior("normal(1, 2^-1)")*u2 + u3', cases.simulated(), priors={"loading": "cauchy(0, 2)"}
    )
    priors = cases.by_term(model.priors)
    assert priors.loc[["f=~u2", "f=~u3"], "prior"].tolist() == ["normal(1, 0.5)", "cauchy(0, 2)"]
    assert priors.source.tolist() == ["user"] * 2 + ["default"] * 7
    assert "cauchy(0, 2)" in repr(model)


def test_blavaans_priors():
    priors = cases.by_term(cases.example("growth", priors="blavaan").priors).prior
    assert priors[["i~x1", "t1~~t1", "i~~s", "i~1"]].tolist() == [
        "normal(0, 10)",
        "gamma(1, 0.5)[sd]",
        "lkj(1)",
        "normal(0, 10)",
    ]


def test_a_prior_that_positive_definiteness_cuts_says_so():
    notes = cases.by_term(cases.example("democracy").priors).note
    assert "positive definite" in notes["y2~~y4"]
    assert "positive definite" not in notes["y1~~y5"]


@pytest.mark.parametrize(
    ("statement", "words"),
    [
        ('y ~ prior("norml(0, 1)")*x', "Did you mean 'normal'"),
        ('y ~ prior("normal(0)")*x', "normal(location, scale)"),
        ('y ~ prior("normal(0, -1)")*x', "scale must be positive"),
        ('y ~ prior("normal(1 0, 1)")*x', "Cannot read"),
        ('y ~ prior("normal(0, 1); target += 1")*x', "Cannot read"),
        ('y ~ prior("normal(0, 1)[sd]")*x', "not on a variance"),
        ('y ~ prior("lkj(2)")*x', "covariances only"),
        ('y ~~ prior("normal(0, 1)")*y', "[sd], [var] or [prec]"),
        ('y ~~ prior("uniform(-2, -1)[sd]")*y', "no possible value"),
        ('f =~ prior("normal(1, 1)")*a + b', "is fixed at 1"),
        ('y ~ k*prior("normal(0, 1)")*x + k*prior("normal(0, 2)")*z', "another prior"),
        ('a ~~ prior("lkj(2)")*b + prior("lkj(3)")*c', "one lkj prior"),
    ],
)
def test_bad_priors(statement, words):
    with pytest.raises(ss.ModelSyntaxError, match=re.escape(words)):
        ss.Model(statement).code()


def test_unknown_class():
    with pytest.raises(ss.SemError, match="Did you mean 'loading'"):
        ss.Model("y ~ x", priors={"loadings": "normal(0, 1)"})


@pytest.mark.parametrize("std_lv", [False, True])
def test_a_small_fixed_loading_does_not_set_a_factors_unit(std_lv):
    plain, extended = (
        ss.Model(
            f"f =~ u1 + u2 + u3 + {value}*w\nf ~ x + 0.1*z", cases.simulated(), std_lv=std_lv
        ).priors.query("op != '~1'")
        for value in (0, 0.01)
    )
    assert extended.prior.tolist() == plain.prior.tolist()
