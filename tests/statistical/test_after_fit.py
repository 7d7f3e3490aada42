"""What is computed from a fit is right."""

from dataclasses import replace

import cases
import numpy as np
import pandas as pd
import pytest
from scipy import special

import semsyntax as ss
from semsyntax.families.normal.reliability import reliability
from semsyntax.posterior.parameter_counts import data_shares

HOLZINGER, THREE_FACTORS = cases.data("holzinger"), cases.syntax("three_factors")
BFI = cases.data("bfi").dropna().head(500)


def test_indices_under_small_variance_priors_follow_from_the_effective_parameters():
    fit = ss.cfa(THREE_FACTORS, HOLZINGER, residual_correlations=True, random_seed=1)
    table, penalty = fit.fit_indices(), fit.criteria().penalty["dic_jags"]
    assert len(fit._posterior.plan.parameters) > 54 > penalty + 1 and table["mean"]["ppp"] > 0.1

    # The same indices, from each case's log-likelihood and the unrestricted normal model's.
    cov = HOLZINGER[[f"x{k}" for k in range(1, 10)]].cov(ddof=0)
    unrestricted = -301 / 2 * (np.linalg.slogdet(2 * np.pi * cov).logabsdet + 9)
    (by_case,) = fit.idata.log_likelihood.data_vars.values()
    misfit = np.maximum(2 * (unrestricted - by_case.sum("case").to_numpy()) - 54, 0)
    assert table["mean"]["brmsea"] == pytest.approx(np.sqrt(misfit / ((54 - penalty) * 301)).mean())
    null_misfit = 918.85 - 36  # lavaan's baseline statistic, less its degrees of freedom
    assert table["mean"]["bcfi"] == pytest.approx(1 - misfit.mean() / null_misfit, abs=2e-4)
    assert table.lower["btli"] < 1 < table.upper["btli"]
    assert set(table.note) == {""}


def test_narrow_priors_take_away_the_parameters_that_ridge_regression_loses():
    frame, prior = cases.simulated(100), 'prior("normal(0, 0.1)")'
    fit = ss.sem(f"a ~ {prior}*x + {prior}*z + {prior}*w; a ~~ 1*a", frame, random_seed=1)
    information = 100 * frame[["x", "z", "w"]].cov(ddof=0).to_numpy()
    ridge = np.trace(np.linalg.solve(information + np.eye(3) / 0.1**2, information))
    # Each share is about a half, with the 3% error of a variance from 2,000 effective draws.
    assert data_shares(fit._posterior).sum() == pytest.approx(1 + ridge, abs=0.1)


def test_an_ordinal_model_with_narrow_priors_has_degrees_of_freedom():
    frame = cases.simulated(300)[["u1", "u2", "u3"]].apply(pd.qcut, q=3, labels=False)
    free = ss.sem("u1 ~~ u2 + u3; u2 ~~ u3", frame, ordered=True, random_seed=1).fit_indices()
    assert np.isnan(free["mean"]["brmsea"]) and "no degrees of freedom" in free.note["brmsea"]
    narrow = 'prior("normal(0, 0.01)")'
    text = f"u1 ~~ {narrow}*u2 + {narrow}*u3; u2 ~~ u3"
    held, fixed = (
        ss.sem(syntax, frame, ordered=True, random_seed=1).fit_indices()["mean"]["brmsea"]
        for syntax in (text, text.replace(narrow, "0"))
    )
    assert held == pytest.approx(fixed, rel=0.1)


def test_a_lone_ordinal_variable_has_no_correlation_to_misfit():
    table = ss.sem("N1 ~ 0*1", BFI, ordered=True, random_seed=1).fit_indices()
    assert table["mean"].isna().tolist() == table.note.str.startswith("undefined").tolist()
    assert np.isnan(table["mean"]["ppp"]) and 0.2 < table["mean"]["ppp_tables"] < 0.8


def test_a_saturated_level_has_no_brmsea_and_the_other_has():
    text = "level: 1\ny1 ~~ y2 + y3\ny2 ~~ y3\nlevel: 2\ny1 ~~ y2\ny3 ~~ y3"
    table = ss.sem(text, cases.data("twolevel"), cluster="cluster", random_seed=1).fit_indices()
    assert table.index[table["mean"].isna()].tolist() == ["brmsea_within", "btli_within"]
    assert "no degrees of freedom" in table.note["brmsea_within"]
    assert table["mean"]["brmsea_between"] > 0.3


def with_regular_gaps(frame):
    rows = np.arange(1, len(frame) + 1)
    return frame.assign(**{f"x{k}": frame[f"x{k}"].mask(rows % (k + 4) == 0) for k in range(1, 10)})


ONE_PATH_SHORT = "level: 1\ny1 ~~ y2 + y3\ny2 ~~ 0*y3\nlevel: 2\ny1 ~~ y2 + y3\ny2 ~~ 0*y3"
SRMR_MODELS = {
    "Grant-White": (THREE_FACTORS, HOLZINGER.query("school == 'Grant-White'"), {}),
    "Pasteur": (THREE_FACTORS, HOLZINGER.query("school == 'Pasteur'"), {}),
    "groups": (THREE_FACTORS, HOLZINGER, {"group": "school", "group_equal": ["loadings", "intercepts"]}),
    "gaps": (THREE_FACTORS, with_regular_gaps(HOLZINGER), {}),
    "covariates": ("f =~ x4 + x5 + x6; f ~ ageyr + x1 + x9", HOLZINGER, {}),
    "democracy": (cases.syntax("democracy"), cases.data("democracy"), {}),
    "two levels": (cases.syntax("twolevel"), cases.data("twolevel"), {"cluster": "cluster"}),
    "two wrong levels": (ONE_PATH_SHORT, cases.data("twolevel"), {"cluster": "cluster"}),
}


@pytest.mark.parametrize("name", SRMR_MODELS)
def test_srmr_is_one_value_near_lavaans(name):
    text, frame, options = SRMR_MODELS[name]
    lavaan = cases.recorded_after_fit(name)
    ours = ss.sem(text, frame, **options, random_seed=1).fit_indices().loc[lavaan.index]
    # The centre of a posterior differs from the estimate of greatest likelihood by a term in 1 / N.
    size = frame["cluster"].nunique() if "cluster" in options else len(frame)
    np.testing.assert_allclose(ours["mean"], lavaan, atol=0.001 + 0.6 / size)
    assert (ours.lower == ours["mean"]).all() and (ours.upper == ours["mean"]).all()


def test_omega_of_binary_items_is_for_their_sum_and_not_for_their_responses():
    fit = ss.cfa("f =~ N1 + N2 + N3 + N4", cases.scale("binary"), ordered=True, random_seed=1)
    ours, semtools = fit.reliability().loc[0], cases.recorded_after_fit("binary")
    assert ours.lower < semtools["omega"] < ours.upper < ours.ordinal_omega_lower
    assert ours.ordinal_omega_lower < semtools["ordinal_omega"] < ours.ordinal_omega_upper


def test_omega_of_mixed_items_is_that_of_simulated_sums():
    text = """
        f =~ 2*u1 + -1.2*u2 + 0.9*a; f ~~ 1.5*f; f ~ 0.4*1; u1 ~~ 0.3*u2; a ~~ 2*a
        u1 | -1*t1 + 2*t2; u2 | 0.7*t1
        g =~ v1 + v2 + v3; f ~~ 0*g
    """
    frame = cases.simulated(200)
    frame = frame.assign(u1=pd.qcut(frame.u1, 3, labels=False), u2=pd.qcut(frame.u2, 2, labels=False))
    table = ss.sem(text, frame, ordered=["u1", "u2"], random_seed=1).reliability().set_index("factor")

    rng, size = np.random.default_rng(0), 2_000_000
    factor = rng.normal(0.4, np.sqrt(1.5), size)
    first, second = rng.multivariate_normal([0, 0], [[1, 0.3], [0.3, 1]], size).T
    total = np.digitize(2 * factor + first, [-1, 2]) - np.digitize(-1.2 * factor + second, [0.7])
    total = total + 0.9 * factor + rng.normal(0, np.sqrt(2), size)
    true = special.ndtr(2 * factor + 1) + special.ndtr(2 * factor - 2) - special.ndtr(-1.2 * factor - 0.7)
    assert table["mean"]["f"] == pytest.approx((true + 0.9 * factor).var() / total.var(), abs=0.002)
    assert table.ordinal_omega.isna().tolist() == [False, True]


def test_omega_is_the_same_when_the_factor_flips_between_draws():
    fit = ss.cfa("f =~ A2 + A1 + A3 + A4 + A5", BFI, std_lv=True, random_seed=1)
    posterior = fit._posterior
    stated = posterior.stated.copy()
    stated[:2, :, posterior.plan.of_kind("loading")] *= -1
    flipped = replace(posterior, stated=stated)
    assert np.abs(flipped.estimates(True, 0.95)["mean"][:5]).max() < 0.05
    pd.testing.assert_frame_equal(reliability(flipped, 0.95), fit.reliability())


def test_a_hypothesis_that_is_undefined_in_some_draws_says_in_how_many():
    fit = ss.sem("a ~ k*w + x; root := sqrt(k)", cases.simulated(), random_seed=1)
    negative = round(4000 * fit.probability("k < 0"))
    assert 0 < negative < 4000
    for hypothesis in ("sqrt(k) > 0.1", "0.1 > root", "k < 100 & log(k) < 0"):
        with pytest.raises(ss.SemError, match=f"undefined in {negative:,} of 4,000 draws"):
            fit.probability(hypothesis)
    assert fit.probability("root > 0.1 & k > 0") == fit.probability("k > 0.01")


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("{f} =~ u1 + u2 + u3\n{g} =~ v1 + v2 + v3\n{a} + {b} ~ x", {}),
        (
            "level: 1\n{f} =~ u1 + u2 + u3\n{g} =~ v1 + v2 + v3\n{a} + {b} ~ x\nlevel: 2\n{a} ~~ {b}",
            {"cluster": "school"},
        ),
    ],
    ids=["one level", "two levels"],
)
def test_variables_named_like_the_sd_of_another_get_columns_of_their_own(text, options):
    def results(names):
        frame = cases.clustered(60).rename(columns=names)
        fit = ss.sem(text.format(**names), frame, **options, random_seed=1)
        return pd.concat([fit.scores(), fit.predict(frame, [names["a"], names["b"]])], axis=1)

    plain = results({"f": "f", "g": "g", "a": "a", "b": "b"})
    clashing = results({"f": "f", "g": "f_sd", "a": "a", "b": "a_sd"})
    renamed = {
        "g": "f_sd",
        "f_sd": "f_sd_",
        "g_sd": "f_sd_sd",
        "b": "a_sd",
        "a_sd": "a_sd_",
        "b_sd": "a_sd_sd",
    }
    renamed |= {"b.l2": "a_sd.l2", "b.l2_sd": "a_sd.l2_sd"}
    pd.testing.assert_frame_equal(clashing, plain.rename(columns=renamed))


def test_a_factor_named_like_a_cluster_effect_keeps_its_scores():
    text = "level: 1\na.l2 =~ u1 + u2 + u3\na ~ x\nlevel: 2\na ~ 1"
    frame = cases.clustered(60)
    scores = ss.sem(text, frame, cluster="school", random_seed=1).scores()
    assert list(scores) == ["a.l2", "a.l2_", "a.l2_sd", "a.l2__sd"]
    spread = scores.groupby(frame.school).std().max()
    assert spread["a.l2_"] < 1e-9 < spread["a.l2"]
