"""Simulated data have the moments that can be worked out by hand, and drawn parameters have their priors."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import semsyntax as ss

N = 200_000
ERROR = 4.5 / np.sqrt(N)  # for a quantity whose SD in one case is 1


def test_values_from_the_syntax_and_from_terms_labels_and_classes():
    text = "f =~ 0.5*a + l*b + start(2)*c + d\nf ~ 0.4*x\nb ~ 3*1\ntwice := 2*l"
    values = {"l": -1, "loading": 0.7, "variance": 0.5, "f ~~ f": 0.84}
    frame = ss.simulate(text, N, values=values, random_seed=1)
    loadings = np.array([0.5, -1, 2, 0.7])
    np.testing.assert_allclose(
        frame[[*"abcd"]].cov(), np.outer(loadings, loadings) + 0.5 * np.eye(4), 0, 7 * ERROR
    )
    np.testing.assert_allclose(frame.cov().x[[*"abcd"]], 0.4 * loadings, 0, 2.5 * ERROR)
    assert frame.b.mean() == pytest.approx(3, abs=1.3 * ERROR)
    assert (frame.attrs["truth"]["twice"], frame.attrs["truth"]["f=~c"]) == (-2, 2)
    pd.testing.assert_frame_equal(frame, ss.simulate(text, N, values=values, random_seed=1))


def test_a_population_with_nothing_free_and_a_feedback_loop():
    text = "a ~ 0.5*b + 1*1\nb ~ -0.4*a + 0*1\na ~~ 1*a + 0*b\nb ~~ 1*b"
    frame, total = ss.simulate(text, N, random_seed=1), np.linalg.inv([[1, -0.5], [0.4, 1]])
    np.testing.assert_allclose(frame[["a", "b"]].mean(), total[:, 0], 0, ERROR)
    np.testing.assert_allclose(frame[["a", "b"]].cov(), total @ total.T, 0, 1.5 * ERROR)


def test_equalities_composites_and_products():
    text = "a ~~ v*a + c*b\nb ~~ w*b\nw == v + 2"
    frame = ss.simulate(text, N, values={"c": 0.9, "v": 2}, random_seed=1)
    np.testing.assert_allclose(frame.cov(), [[2, 0.9], [0.9, 4]], 0, 6 * ERROR)
    frame = ss.simulate("k <~ 1*p + 0.5*q\ny ~ 0.6*k", N, random_seed=1)
    np.testing.assert_allclose(frame.cov().y[["p", "q"]], [0.6, 0.3], 0, 1.5 * ERROR)
    frame = ss.simulate("y ~ 0*x + 0*z + 2*x:z\ny ~~ 0*y", 20, random_seed=1)
    np.testing.assert_allclose(frame.y, 2 * frame.x * frame.z)


def test_groups_and_the_users_own_rows():
    frame = ss.simulate("y ~ c(1, -2)*x\ny ~~ 0*y", [3, 5], random_seed=1)
    assert frame.group.tolist() == [*"11122222"]
    np.testing.assert_allclose(frame.y / frame.x, [1] * 3 + [-2] * 5)
    rows = pd.DataFrame({"x": [1.0, 2, 3], "site": [*"bab"], "y": np.nan}, index=[7, 5, 6])
    assert ss.simulate("y ~ c(1, -2)*x\ny ~~ 0*y", data=rows, group="site").y.to_dict() == {7: 1, 5: -4, 6: 3}


def test_ordinal_answers():
    frame = ss.simulate("f =~ 1*a + 1*b + 1*c\na | 0*t1 + 1*t2", N, ordered={"b": 2}, random_seed=1)
    assert frame.a.cat.ordered and frame.a.cat.categories.tolist() == [1, 2, 3]
    assert (frame.a == 3).mean() == pytest.approx(stats.norm.sf(0.5**0.5), abs=ERROR / 2)
    assert ((frame.a == 1) & (frame.b == 1)).mean() == pytest.approx(1 / 3, abs=ERROR / 2)  # correlation 1/2


def test_two_levels():
    frame = ss.simulate(
        "level: 1\ny ~ 0.5*x\nlevel: 2\ny ~ 1*w\ny ~~ 0.3*y", N, clusters=N // 4, random_seed=1
    )
    left = (frame.y - 0.5 * frame.x - frame.w).groupby(frame.cluster)
    assert (frame.groupby("cluster").w.nunique() == 1).all()
    assert left.var().mean() == pytest.approx(1, abs=2 * ERROR)
    assert left.mean().var() == pytest.approx(0.3 + 1 / 4, abs=2 * ERROR)


def test_draws_from_the_prior():
    text = """
        a ~ prior("normal(0, 1)")*p*x + prior("normal(0, 1)")*q*z
        p < q
        a ~~ prior("gamma(3, 2)[prec]")*a
        b ~~ prior("lkj(2)")*c + d
        c ~~ d
        a ~~ 0*b + 0*c + 0*d
    """
    priors = {"variance": "lognormal(0, 0.01)[sd]", "intercept": "normal(0, 1)"}
    truths = pd.DataFrame(
        ss.simulate(text, 1, values="prior", priors=priors, random_seed=seed).attrs["truth"]
        for seed in range(250)
    )
    correlation = truths["c~~d"] / np.sqrt(truths["c~~c"] * truths["d~~d"])
    assert (truths["a~x"] < truths["a~z"]).all()
    assert stats.kstest(truths["a~z"], lambda x: stats.norm.cdf(x) ** 2).pvalue > 0.001
    assert stats.kstest(1 / truths["a~~a"], stats.gamma(3, scale=0.5).cdf).pvalue > 0.001
    assert stats.kstest(correlation, stats.beta(2.5, 2.5, -1, 2).cdf).pvalue > 0.001


@pytest.mark.parametrize(
    ("text", "options", "words"),
    [
        ("y ~ x", {"n": None}, "either n"),
        ("y ~ x", {"n": 0}, "n must be"),
        ("y ~ x", {"n": 10**9}, "2 GB"),
        ("y ~ x", {"n": [5, 5], "groups": [1, 2, 3]}, "3 groups"),
        ("y ~ x", {"values": {"y ~ z": 1}}, "not a free parameter. Did you mean 'y~x'"),
        ("y ~ x", {"values": {"y ~ x": "a"}}, "finite number"),
        ("y ~ x", {"values": "prior"}, "follows the data's units"),
        ("y ~ x", {"clusters": 2}, "'level: 1'"),
        ("y ~ k*x + k*z", {"values": {"y~x": 1, "y~z": 2}}, "tied"),
        ("a ~~ 2*b", {}, "'a' and 'b' are not positive definite"),
        ("a ~ 1*b\nb ~ 1*a", {}, "singular"),
        ("a | 1*t1 + t2\na ~ x", {}, "must increase"),
        ("m ~ x\ny ~ m + m:x", {}, "m:x is not supported"),
        ("level: 1\ny ~ x\nlevel: 2\ny ~ 1", {}, "clusters must be"),
    ],
)
def test_what_cannot_be_simulated(text, options, words):
    with pytest.raises(ss.SemError, match=words):
        ss.simulate(text, **{"n": 10} | options)


def test_cluster_labels_are_read_as_a_fit_reads_them():
    def simulated(labels):
        text = "level: 1\ny ~~ 1*y\nlevel: 2\ny ~~ 1*y"
        return ss.simulate(text, data=pd.DataFrame({"school": labels}), cluster="school", random_seed=1).y

    pd.testing.assert_series_equal(simulated(["a", "a ", "b", " b"]), simulated(["a", "a", "b", "b"]))
    with pytest.raises(ss.SemError, match="'school' is missing at index 1"):
        simulated(["a", " ", "b", "b"])
