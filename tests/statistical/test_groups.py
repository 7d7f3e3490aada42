"""Posteriors of several groups, against separate fits, known truths and a closed form."""

import cases
import numpy as np
import pandas as pd
import pytest

import semsyntax as ss

MODEL = "f =~ u1 + u2 + u3\nf ~ x"


def test_groups_without_ties_are_separate_fits():
    frame = cases.simulated(200)
    joint = ss.sem(MODEL, frame, group="site", groups=["south", "north"], random_seed=1).estimates()
    for block, label in enumerate(["south", "north"], 1):
        alone = ss.sem(MODEL, frame[frame.site == label], random_seed=2).estimates()
        cases.assert_same_estimates(joint[joint.block == block].assign(block=1), alone)


def test_summary_and_idata_name_the_groups():
    fit = cases.feature("invariance").fit(random_seed=1)
    text = str(fit.summary())
    assert "Group 2 [Grant-White]:" in text
    assert "    Pasteur         156" in text
    assert "visual~1.g2" in fit.idata.posterior.intercept_term
    assert fit.idata.log_likelihood.y.shape == (4, 1000, 301)
    assert fit.r_squared()["Grant-White", "x1"] == pytest.approx(0.5, abs=0.05)


def test_row_order_and_index_change_nothing():
    frame = cases.with_gaps(cases.simulated(160), ["u1", "u2"])
    shuffled = frame.sample(frac=1, random_state=0).rename(index="case{}".format)
    fits = [
        ss.sem(MODEL, d, group="site", groups=["north", "south"], random_seed=1) for d in (frame, shuffled)
    ]
    cases.assert_same_posterior(*fits)
    first, second = (fit.idata.log_likelihood.y.mean(["chain", "draw"]).to_numpy() for fit in fits)
    order = shuffled.index.str.removeprefix("case").astype(int)
    np.testing.assert_allclose(second, first[order], atol=0.1)


def test_whole_numbers_label_groups_also_in_a_column_with_a_gap():
    frame = cases.simulated(160).assign(
        site=lambda d: d.site.map({"north": 2, "south": 1}).mask(d.index == 5)
    )
    fit = ss.sem("a ~ x", frame, group="site", groups=[1, 2], random_seed=1)
    assert "1 row in none of the groups" in str(fit.summary())
    assert fit.left_out().index.tolist() == [5]


def two_groups(seed, shift=0.0):
    """The second group's factor has mean -1. The first item is reversed; the last is biased by `shift`."""
    rng = np.random.default_rng(seed)
    second = np.repeat([0, 1], 300)
    items = np.outer(rng.standard_normal(600) - second, [0.8, -0.7, -0.9, -0.8])
    items += 0.6 * rng.standard_normal((600, 4)) + np.outer(second, [0, 0, 0, shift])
    return pd.DataFrame(items, columns=[*"abcd"]).assign(g=second)


@pytest.mark.parametrize("seed", range(3))
def test_signs_with_groups_and_ties(seed):
    options = {"group": "g", "group_equal": ["loadings", "intercepts"], "std_lv": True}
    estimates = cases.by_term(
        ss.cfa("f =~ a + b + c + d", two_groups(seed), **options, random_seed=seed).estimates()
    )
    assert estimates.lower["f=~a"] > 0 > estimates.upper["f=~b"]
    assert abs(estimates["mean"]["f~1.g2"] + 1) < 3.5 * estimates.sd["f~1.g2"] < 0.5


def test_wiggle_shrinks_a_difference_as_the_closed_form_says():
    frame = two_groups(0, shift=-0.5)
    text = 'd ~ k*prior("normal(0, 1000)")*1\nd ~~ 1*d'
    fit = ss.sem(text, frame, group="g", wiggle="k", wiggle_sd=0.05, random_seed=1)
    draws = fit.idata.posterior.intercept.to_numpy()
    difference, precision = draws[..., 1] - draws[..., 0], 300 / 2 + 1 / 0.05**2
    expected = frame.groupby("g").d.mean().diff()[1] * 300 / 2 / precision
    assert difference.mean() == pytest.approx(expected, abs=4 / np.sqrt(precision * 1000))
    assert difference.std() == pytest.approx(precision**-0.5, rel=4 / np.sqrt(2 * 1000))
    assert fit.estimates().prior.tolist()[2] == "d~1 + normal(0, 0.05)"
