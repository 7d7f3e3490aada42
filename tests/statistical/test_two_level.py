"""Two-level posteriors against lavaan, blavaan, closed forms and the other back end."""

from functools import cache

import cases
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import semsyntax as ss

INTERCEPT = "level: 1\na ~ x\nlevel: 2\na ~ p"


@cache
def demo_fit():
    return cases.two_level_demo(priors="blavaan").fit(random_seed=1)


def test_blavaans_posterior():
    ours, theirs = (
        cases.by_term(demo_fit().estimates()),
        cases.by_term(cases.reference("twolevel", "blavaan")),
    )
    ours = ours.loc[theirs.index]
    assert len(ours) == 20
    assert ((ours["mean"] - theirs["mean"]) / theirs.sd).abs().max() < 0.2
    assert (ours.sd / theirs.sd - 1).abs().max() < 0.2


@pytest.mark.parametrize("name", ["latent_covariate", "mediation", "groups"])
def test_back_ends_agree(name):
    model = cases.two_level(name)
    cases.assert_same_posterior(model.fit(random_seed=1), model.fit("jags", random_seed=1))


def test_few_clusters_with_no_variance_between():
    frame = cases.simulated(200).assign(school=np.arange(200) % 20)
    fit = ss.sem("level: 1\na ~ x\nlevel: 2\na ~ 1", frame, cluster="school", random_seed=1)
    assert fit.converged and fit.icc()["mean"].item() < 0.1


def test_units_origins_and_row_order_do_not_matter():
    text, frame = cases.TWO_LEVEL["mediation"][0], cases.clustered()
    moved = frame.assign(
        x=frame.x + 2_000, a=frame.a / 1_000, b=100 * frame.b + 5_000, school="s" + frame.school.astype(str)
    )
    one, two = (ss.sem(text, data, cluster="school", random_seed=1) for data in (frame, moved[::-1]))
    cases.assert_same_posterior(one, two, standardized=True, kinds=["~", "~~"])


def test_scores_and_unrestricted_fit_are_lavaans():
    fit, folder = demo_fit(), cases.ROOT / "tests" / "reference"
    scores, misfit = (pd.read_csv(folder / f"twolevel.{part}.csv") for part in ("scores", "misfit"))
    ours = fit.scores(cases.data("twolevel").query("cluster <= 100"))
    assert (ours.fw[:100] - scores.fw).abs().max() < 0.03
    assert (fit.scores(level=2).fb[:100].to_numpy() - scores.fb).abs().max() < 0.08
    (group,), misfit = fit._results.saturated, misfit.set_index("index").est
    assert group.log_density == pytest.approx(misfit["unrestricted.logl"], abs=0.01)
    assert sum(group.counts) - 20 == misfit["df"]
    assert group.baselines()[0][0] == pytest.approx(misfit["baseline.chisq"], abs=0.05)


def test_indices_find_the_level_that_misfits():
    frame = cases.data("twolevel")
    assert demo_fit().fit_indices()["mean"][["ppp", "ppp_within", "ppp_between"]].min() > 0.2
    for wrong, right, texts in (
        ("within", "between", ("y1 ~~ y2", "y1 ~~ y2 + y3\ny2 ~~ y3")),
        ("between", "within", ("y1 ~~ y2 + y3\ny2 ~~ y3", "y1 ~~ y2")),
    ):
        text = "level: 1\ny3 ~~ y3\n{}\nlevel: 2\ny3 ~~ y3\n{}".format(*texts)
        indices = ss.sem(text, frame, cluster="cluster", random_seed=1).fit_indices()["mean"]
        assert indices[f"ppp_{wrong}"] < 0.01 and indices[f"bcfi_{wrong}"] < 0.8
        # The right level is saturated: its draws' scatter alone takes a few points off its BCFI.
        assert indices[f"ppp_{right}"] > 0.2 and indices[f"bcfi_{right}"] > 0.95
        assert np.isnan(indices[f"brmsea_{right}"]) and indices[f"brmsea_{wrong}"] > 0.1


def test_criteria_count_parameters_and_cluster_effects():
    frame = cases.clustered(200)
    fit, other = (
        ss.sem(t, f, cluster="school", random_seed=1)
        for t, f in ((INTERCEPT, frame), (INTERCEPT.replace("~ p", "~ 0*p"), frame[::-1]))
    )
    assert (fit.criteria().penalty - 5).abs().max() < 1
    assert list(fit.casewise_criteria().index) == list(range(200))
    # Given the variances, each cluster's effect counts for its reliability.
    within, between = fit.estimates().query("lhs == 'a' and rhs == 'a'")["mean"]
    sizes = frame.school.value_counts()
    expected = (between / (between + within / sizes)).sum() + 2
    assert fit.criteria("conditional").penalty[["dic", "dic_jags"]].sub(expected).abs().max() < 5
    table = ss.compare({"with": fit, "without": other})
    assert table.index[0] == "with" and table.difference_se["without"] < table.se["without"] / 3
    with pytest.raises(ss.SemError, match="two levels too"):
        ss.compare({"two": fit, "one": ss.sem("a ~ x", frame, random_seed=1)})


def test_marginal_likelihood_by_closed_form():
    frame = cases.clustered()
    text = 'level: 1\na ~ prior("normal(0, 2)")*x\na ~~ 1*a\nlevel: 2\na ~ prior("normal(0, 3)")*1\na ~~ 2*a'
    school, x = frame.school.to_numpy(), frame.x.to_numpy()
    cov = np.eye(len(x)) + 2 * np.equal.outer(school, school) + 4 * np.outer(x, x) + 9
    found = ss.sem(text, frame, cluster="school", random_seed=1).log_marginal_likelihood()
    assert found.value == pytest.approx(
        stats.multivariate_normal.logpdf(frame.a, cov=cov), abs=5 * found.mcse
    )


def test_replicates_keep_the_design_and_the_clustering():
    frame = cases.clustered(200)
    fit = ss.sem(INTERCEPT, frame, cluster="school", random_seed=1)
    replicate = fit.predictive(1).loc[0]
    np.testing.assert_array_equal(replicate[["x", "p", "school"]], frame[["x", "p", "school"]])
    check = fit.predictive_check(lambda data: data.groupby("school").a.mean().var(), draws=100)
    assert 0.1 < check.ppp.item() < 0.9
    new = fit.predict(pd.DataFrame({"x": [3.0], "p": [4.0], "school": [999]}))
    within, between = fit.estimates().query("lhs == 'a' and rhs == 'a'")["mean"]
    assert new.a_sd.item() == pytest.approx(np.sqrt(within + between), rel=0.1)
