"""Scores, predictions, effects, reliabilities and hypotheses."""

import cases
import numpy as np
import pytest

import semsyntax as ss


@pytest.fixture(scope="module")
def fit():
    return cases.feature("missing").fit(random_seed=1)


def test_scores_are_lavaans_with_groups_gaps_and_a_distant_covariate(fit):
    lavaan = cases.reference("missing", "scores")
    ours = fit.scores()
    for factor in ("visual", "textual", "speed"):
        assert ((ours[factor] - lavaan[factor]).abs() < 0.4 * ours[f"{factor}_sd"]).all()


def test_plausible_values_have_the_scores_moments(fit):
    scores, values = fit.scores(), fit.plausible_values(draws=1000).visual.groupby(level=1)
    assert ((values.mean() - scores.visual) / scores.visual_sd).abs().max() < 4.5 / np.sqrt(1000)
    assert (values.std() / scores.visual_sd - 1).abs().max() < 4.5 / np.sqrt(2000)


def test_scores_are_on_the_inputs_index_and_change_no_draw():
    frame = cases.simulated(160).sample(frac=1, random_state=0).rename(index="case{}".format)
    frame.loc["case3", ["u1", "u2", "u3"]] = np.nan
    fit = ss.cfa("f =~ u1 + u2 + u3", frame, group="site", random_seed=1)
    before, scores = fit.estimates(), fit.scores()
    assert scores.index.equals(frame.index)
    assert scores.f.isna().tolist() == (frame.index == "case3").tolist()
    np.testing.assert_allclose(fit.scores(frame[::-7]), scores[::-7])
    assert fit.estimates().equals(before)
    with pytest.raises(ss.SemError, match="not fitted to the group 'east'"):
        fit.scores(frame.assign(site="east"))
    with pytest.raises(ss.SemError, match="'u2' is not a column"):
        fit.scores(frame.drop(columns="u2"))


def test_predictions_are_those_of_least_squares():
    frame, new = cases.simulated(400), cases.simulated(5, seed=3).assign(x=lambda d: 8 * d.x)
    fit = ss.sem("a ~ x + z", frame, random_seed=1)
    design, at = (d[["x", "z"]].assign(one=1).to_numpy() for d in (frame, new))
    slopes, (squares,), *_ = np.linalg.lstsq(design, frame.a)
    leverage = np.vecdot(at @ np.linalg.inv(design.T @ design), at)
    ours = fit.predict(new[["x", "z"]])
    assert (np.abs(ours.a - at @ slopes) < 4 * np.sqrt(squares / 397 * leverage / 1000)).all()
    np.testing.assert_allclose(ours.a_sd, np.sqrt(squares / 397 * (1 + leverage)), rtol=0.06)
    assert fit.predict(new).equals(ours)  # an outcome that is there is not looked at


def test_effects_and_hypotheses():
    fit = cases.small("mediation").fit(random_seed=1)
    for standardized in (False, True):
        estimates = cases.by_term(fit.estimates(standardized))[["mean", "sd", "lower", "upper"]]
        effects = fit.effects(standardized).set_index(["lhs", "rhs", "effect"])[estimates.columns]
        np.testing.assert_allclose(effects.loc["b", "x", "indirect"], estimates.loc["indirect:=p*q"])
        np.testing.assert_allclose(effects.loc["b", "x", "direct"], estimates.loc["b~x"])
    assert fit.probability(f"p*q > {fit.estimates().lower.iloc[-1]}") == pytest.approx(0.975, abs=1e-3)
    with pytest.raises(ss.ModelSyntaxError, match="compares with"):
        fit.probability("p == 0")


def test_a_feedback_loops_total_effect():
    fit = ss.sem("a ~ p*b + r*x\nb ~ q*a + z\nt := r / (1 - p*q)", cases.simulated(), random_seed=1)
    total = fit.effects().query("lhs == 'a' and rhs == 'x' and effect == 'total'")
    assert total["mean"].item() == pytest.approx(fit.estimates()["mean"].iloc[-1])


def test_omega_turns_a_reversed_item_and_counts_residual_covariances():
    text = "f =~ u1 + a*u2 + b*u3 + c*u4; f ~~ v*f; u1 ~~ d*u1 + k*u2; u2 ~~ e*u2; u3 ~~ g*u3; u4 ~~ h*u4\n"
    text += "true := (1 + a - b + c)^2 * v; omega := true / (true + d + e + g + h + 2*k)"
    fit = ss.cfa(text, cases.simulated(300).assign(u3=lambda d: -d.u3), random_seed=1)
    columns = ["mean", "sd", "lower", "upper"]
    np.testing.assert_allclose(fit.reliability()[columns], fit.estimates()[columns][-1:])
