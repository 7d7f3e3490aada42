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
    def slope(origin):
        times = " + ".join(f"{origin + k}*t{k}" for k in range(4))
        fit = ss.growth(f"i =~ 1*t0 + 1*t1 + 1*t2 + 1*t3\ns =~ {times}", cases.simulated(400), random_seed=1)
        return cases.by_term(fit.estimates()).loc[["s~1", "s~~s"]]

    near, far = slope(0), slope(first)
    error = np.sqrt(near.sd**2 / near.ess_bulk + far.sd**2 / far.ess_bulk)
    # Uniform on the correlation of i and s is not the same prior at each origin; that is worth 0.25 SD.
    assert ((near["mean"] - far["mean"]).abs() < 4.5 * error + [0, 0.25] * near.sd).all()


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
