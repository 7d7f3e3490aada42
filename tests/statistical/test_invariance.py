"""What must not change a posterior: units, origins, the order of rows, and a factor's arbitrary sign."""

import cases
import numpy as np
import pytest

import semsyntax as ss

MIMIC = cases.syntax("three_factors") + "visual + textual + speed ~ ageyr"
ITEMS = [f"x{k}" for k in range(1, 10)]


@pytest.mark.parametrize(
    "change",
    [
        lambda d: d.assign(**(d[ITEMS] * 100 + 500)),
        lambda d: d.assign(x1=d.x1 * 0.001, x5=d.x5 * 1e6),
        lambda d: d.assign(ageyr=d.ageyr + 2000),
        lambda d: d.assign(ageyr=d.ageyr / 1000 + 2000, x2=d.x2 + 1e7),
        lambda d: d.sample(frac=1, random_state=0),
    ],
)
def test_standardized_posterior_of_a_factor_model(change):
    frame = cases.data("holzinger")
    fits = ss.sem(MIMIC, frame, random_seed=1), ss.sem(MIMIC, change(frame), random_seed=2)
    cases.assert_same_posterior(*fits, standardized=True, kinds=["=~", "~", "~~"])


def test_standardized_posterior_of_a_growth_model():
    frame = cases.data("growth")
    changed = frame.assign(**(frame[["t1", "t2", "t3", "t4"]] * 100 + 500), x1=frame.x1 + 2000)
    in_months = cases.syntax("growth").replace("1*t2 + 2*t3 + 3*t4", "12*t2 + 24*t3 + 36*t4")
    fits = (
        ss.growth(cases.syntax("growth"), frame, random_seed=1),
        ss.growth(in_months, changed, random_seed=2),
    )
    cases.assert_same_posterior(*fits, standardized=True, kinds=["=~", "~", "~~"])


@pytest.mark.parametrize("first", [60, 2000])
def test_the_origin_of_time_leaves_the_slope_factor_alone(first):
    """Except through the prior on the covariance matrix of i and s, which has the factor 1 / Var(i).

    That comes from a uniform correlation and wide priors on the SDs, and Var(i) changes with the origin.
    Weights that undo it must leave only Monte Carlo error.
    """

    def fitted(origin):
        times = " + ".join(f"{origin + k}*t{k}" for k in range(4))
        return ss.growth(f"i =~ 1*t0 + 1*t1 + 1*t2 + 1*t3\ns =~ {times}", cases.simulated(400), random_seed=1)

    fit = fitted(0)
    near, far = cases.by_term(fit.estimates()), cases.by_term(fitted(first).estimates())
    draws = dict(zip(near.index, fit._posterior.quantities(standardized=False), strict=True))
    weights = draws["i~~i"] / (draws["i~~i"] - 2 * first * draws["i~~s"] + first**2 * draws["s~~s"])
    efficiency = weights.mean() ** 2 / np.square(weights).mean()
    for term in "s~1", "s~~s":
        one, two = near.loc[term], far.loc[term]
        error = np.sqrt(one.sd**2 / (efficiency * one.ess_bulk) + two.sd**2 / two.ess_bulk)
        assert abs(np.average(draws[term], weights=weights) - two["mean"]) < 4.5 * error, term


def test_jags_in_other_units():
    frame, (text, _) = cases.simulated().drop(columns="site"), cases.SMALL["observed_mediator"]
    changed = (frame * 100 + 500).assign(u2=frame.u2 * 0.001, x=frame.x + 2000)
    fits = ss.sem(text, frame, random_seed=1), ss.sem(text, changed, backend="jags", random_seed=1)
    cases.assert_same_posterior(*fits, standardized=True, kinds=["=~", "~", "~~"])


def test_collinear_predictors_are_not_shrunk():
    frame = cases.simulated(200).assign(year=lambda d: d.x + 2000, square=lambda d: d.year**2)
    frame["y"] = frame.w + (frame.x - 3) ** 2
    slope = cases.by_term(ss.sem("y ~ year + square", frame, random_seed=1).estimates()).loc["y~square"]
    assert abs(slope["mean"] - np.polyfit(frame.x, frame.y, 2)[0]) < 0.1 * slope.sd


@pytest.mark.parametrize("seed", range(4))
def test_std_lv_gives_the_first_loading_a_positive_sign(seed):
    frame = cases.data("holzinger").assign(x1=lambda d: -d.x1)
    fit = ss.cfa(cases.syntax("three_factors"), frame, std_lv=True, random_seed=seed)
    estimates = cases.by_term(fit.estimates())
    assert (estimates.lower[["visual=~x1", "textual=~x4", "speed=~x7"]] > 0).all()
    assert (estimates.upper[["visual=~x2", "visual=~x3", "visual~~textual"]] < 0).all()


def test_a_weak_first_loading_is_not_truncated():
    fit = ss.cfa("f =~ w + u1 + u2 + u3", cases.simulated(), std_lv=True, random_seed=1)
    estimates = cases.by_term(fit.estimates())
    assert estimates.lower["f=~w"] < 0 < estimates.upper["f=~w"]
    assert estimates.lower["f=~u1"] > 0


@pytest.mark.parametrize("pinned", ["x4 ~ c(0, NA)*1; f ~ NA*1", "f ~ c(100, NA)*1"])
def test_a_latent_mean_far_from_zero_is_not_shrunk_in_the_group_that_ties_give_it_to(pinned):
    frame = cases.data("holzinger")
    frame = frame.assign(**(frame.filter(regex="^x") + 100))
    text = "f =~ x4 + c(b, b)*x5 + c(c, c)*x6; x5 ~ c(m, m)*1; x6 ~ c(n, n)*1; "
    far, near = (
        cases.by_term(ss.sem(text + means, frame, group="school", random_seed=1).estimates())
        for means in (pinned, "f ~ c(0, NA)*1")
    )
    difference = far.loc["f~1.g2", "mean"] - far.loc["f~1", "mean"]
    assert difference == pytest.approx(near.loc["f~1.g2", "mean"], abs=0.2 * near.loc["f~1.g2", "sd"])
