"""What is computed from a fit is right, and what is written from it names no case."""

import json
import os
import shutil
import subprocess
import sys
from dataclasses import replace
from functools import cache

import cases
import numpy as np
import pandas as pd
import pytest
from scipy import special

import semsyntax as ss
from semsyntax.families.normal.reliability import reliability
from semsyntax.posterior.parameter_counts import data_shares

RECORDED = pd.read_csv(cases.ROOT / "tests/reference/after_fit.lavaan.csv", index_col=["name", "index"]).est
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
        ss.sem(own, frame, ordered=True, random_seed=1).fit_indices()["mean"]["brmsea"]
        for own in (text, text.replace(narrow, "0"))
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
    lavaan = RECORDED[name]
    ours = ss.sem(text, frame, **options, random_seed=1).fit_indices().loc[lavaan.index]
    # The centre of a posterior differs from the estimate of greatest likelihood by a term in 1 / N.
    size = frame["cluster"].nunique() if "cluster" in options else len(frame)
    np.testing.assert_allclose(ours["mean"], lavaan, atol=0.001 + 0.6 / size)
    assert (ours.lower == ours["mean"]).all() and (ours.upper == ours["mean"]).all()


SCALES = {
    "binary": (BFI[["N1", "N2", "N3", "N4"]] > 3).astype(int),
    "six categories": BFI[["A1", "A2", "A3", "A4", "A5"]].assign(A1=7 - BFI.A1),
}


@pytest.mark.parametrize("name", SCALES)
def test_omega_of_ordinal_items_is_semtools_at_the_same_estimates(name):
    recorded = RECORDED[name]
    model = ss.Model("f =~ " + " + ".join(SCALES[name]), SCALES[name], ordered=True, std_lv=True)
    terms = [parameter.cell.row.term for parameter in model._plan.parameters]
    posterior = cases.posterior_at(model, np.random.default_rng(0).random((2, 10, len(terms))))
    vars(posterior)["values"] = np.zeros((2, 10, model._plan.size))
    posterior.values[..., : len(terms)] = recorded[terms]
    ours = reliability(posterior, 0.95).loc[0, ["mean", "ordinal_omega"]]
    assert ours.tolist() == pytest.approx(recorded[["omega", "ordinal_omega"]].tolist(), abs=1e-5)


def test_omega_of_binary_items_is_for_their_sum_and_not_for_their_responses():
    fit = ss.cfa("f =~ N1 + N2 + N3 + N4", SCALES["binary"], ordered=True, random_seed=1)
    ours, semtools = fit.reliability().loc[0], RECORDED["binary"]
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


STUDY = """
import semsyntax as ss

def collect(fit, data):
    print("fitted")
    return {"done": True}

ss.fit_many([ss.datasets.holzinger()], syntax="x1 ~ x2", collect=collect, folder="study", progress=False)
"""


def test_a_study_runs_again_after_any_change_of_the_package(tmp_path):
    for folder in ("semsyntax", "templates", "grammar", "examples/data"):
        shutil.copytree(cases.ROOT / folder, tmp_path / folder)

    def is_fitted():
        environment = os.environ | {"PYTHONPATH": str(tmp_path)}
        command = [sys.executable, "-c", STUDY]
        done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
        assert not done.returncode, done.stderr
        return "fitted" in done.stdout

    assert [is_fitted(), is_fitted()] == [True, False]
    for changed in ("semsyntax/frontend/priors/defaults.py", "templates/jags/model.jags.j2"):
        with (tmp_path / changed).open("a", encoding="utf-8") as file:
            file.write("\n")
        assert is_fitted()


@cache
def by_address():
    frame = cases.simulated(120).rename(index="person{}@example.org".format)
    frame.loc["person7@example.org", ["a", "x"]] = np.nan
    frame.loc[["person3@example.org", "person9@example.org"], "site"] = None
    return frame


def test_nothing_that_is_printed_or_written_names_a_case(tmp_path):
    model = ss.Model("a ~ x", by_address(), group="site")
    fit = model.fit(random_seed=1)
    fit.report(tmp_path / "report.html")
    for backend in ("stan", "jags"):
        model.export(tmp_path / backend, backend)
    summary = fit.summary()
    summaries = [str(summary), summary.to_markdown(), summary.to_latex(), summary.to_html()]
    assert all("1 row with no value" in text and "2 rows in none of the groups" in text for text in summaries)
    others = [summary.to_csv(), repr(fit), repr(fit.diagnostics), repr(model), model._repr_html_()]
    files = [path.read_text(encoding="utf-8") for path in tmp_path.rglob("*.*")]
    assert not [text for text in summaries + others + files if "example.org" in text]


def test_the_rows_left_out_are_named_on_request():
    left_out = ss.sem("a ~ x", by_address(), group="site", random_seed=1).left_out()
    assert list(left_out.items()) == [
        ("person3@example.org", "in none of the groups"),
        ("person7@example.org", "with no value on any of the model's variables"),
        ("person9@example.org", "in none of the groups"),
    ]
    cov = cases.simulated()[["a", "x"]].cov()
    assert ss.sem("a ~ x", sample_cov=cov, sample_nobs=80, random_seed=1).left_out().empty


def test_the_warning_about_failed_fits_names_no_case():
    frame = by_address().assign(a=lambda d: d.a.mask(d.index == "person5@example.org", np.inf))
    with pytest.warns(UserWarning, match="1 of 1 fits failed") as warned:
        table = ss.fit_many([frame], syntax="a ~ x", progress=False)
    assert "example.org" not in str(warned[0].message) and "not a finite number" in table.error[0]


def exported(folder, model, *arguments, **options):
    """The text of each file, with the README on one line."""
    model.export(folder, *arguments, **options)
    files = {path.name: path.read_text(encoding="utf-8") for path in folder.iterdir()}
    return files | {"README.txt": " ".join(files["README.txt"].split())}


def rows_shown(column, text):
    """How many of a column's values are in the text, to ten digits."""
    return sum(repr(value)[:11] in text for value in column.dropna())


@pytest.mark.parametrize(("lacking", "shown"), [(0, 0), (2, 2), (30, 0)])
def test_a_stan_export_says_whether_missing_values_expose_cases(tmp_path, lacking, shown):
    frame = cases.simulated().assign(b=lambda d: d.b.mask(d.index < lacking))
    files = exported(tmp_path, ss.Model("a + b ~ x", frame))
    assert rows_shown(frame.a, "".join(files.values())) == rows_shown(frame.a, files["data.json"]) == shown
    assert ("No file here holds individual cases" in files["README.txt"]) == (not shown)
    assert ("data.json HOLDS INDIVIDUAL CASES" in files["README.txt"]) == bool(shown)
    assert (f": {shown} in all" in files["README.txt"]) == bool(shown)


def test_a_stan_export_of_an_ordinal_model_says_that_it_holds_cases(tmp_path):
    files = exported(tmp_path, cases.ordinal("probit"))
    assert rows_shown(cases.simulated(120).x, files["data.json"]) == 120
    assert "data.json HOLDS INDIVIDUAL CASES" in files["README.txt"]
    assert all(np.ndim(value) == 0 for value in json.loads(files["init_1.json"]).values())


def test_a_stan_export_of_two_levels_says_that_it_can_reveal_cases(tmp_path):
    files = exported(tmp_path, cases.two_level("random_intercept", 15))
    assert rows_shown(cases.clustered(15).a, files["data.json"]) == 3  # the clusters of one
    assert "data.json CAN REVEAL INDIVIDUAL CASES" in files["README.txt"]


@pytest.mark.parametrize(("text", "has_scores"), [("u1 ~ x", False), ("f =~ u1 + u2 + u3", True)])
def test_a_jags_export_says_which_files_hold_cases(tmp_path, text, has_scores):
    files = exported(tmp_path, ss.Model(text, cases.simulated()), "jags")
    assert rows_shown(cases.simulated().u1, files["data.R"]) == 80
    assert "data.R HOLDS INDIVIDUAL CASES" in files["README.txt"]
    assert (files["init_1.R"].count(",") >= 79) == has_scores
    assert ("The init files REVEAL" in files["README.txt"]) == has_scores


def test_a_jags_export_of_moments_holds_no_cases(tmp_path):
    frame, text = cases.simulated()[["u1", "u2", "u3"]], "f =~ u1 + u2 + u3"
    of_moments = ss.Model(text, sample_cov=frame.cov(), sample_mean=frame.mean(), sample_nobs=80)
    for files in (
        exported(tmp_path / "marginal", ss.Model(text, frame), "jags", form="marginal"),
        exported(tmp_path / "moments", of_moments, "jags"),
    ):
        assert rows_shown(frame.u1, "".join(files.values())) == 0
        assert "No file here holds individual cases" in files["README.txt"]
