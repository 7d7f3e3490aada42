"""Fits with missing values use every case, and are unbiased where deletion is not."""

import cases
import numpy as np
import pandas as pd
import pytest

import semsyntax as ss

ITEMS = ["u1", "u2", "u3", "u4"]
FACTOR = "f =~ u1 + u2 + u3 + u4"


def test_a_covariate_missing_at_random_gives_no_bias():
    rng = np.random.default_rng(0)
    x, z = rng.standard_normal((2, 5000))
    y = x + z + rng.standard_normal(5000)
    frame = pd.DataFrame({"x": np.where(y > np.quantile(y, 0.8), np.nan, x + 2000), "z": z, "y": y})
    fit = ss.sem("y ~ x + z", frame, random_seed=1)
    slopes = fit.estimates().query("op == '~'")
    assert ((slopes["mean"] - 1).abs() < 3 * slopes.sd).all()
    deleted = ss.sem("y ~ x + z", frame.dropna(), random_seed=1).estimates().query("op == '~'")
    assert (deleted.upper < 0.95).all()
    assert "5,000 (4,000 complete; 2 missing-data patterns)" in str(fit.summary())


def test_odd_missingness():
    frame = cases.simulated(200).copy()
    south = frame.index[frame.site == "south"]
    frame.loc[south[::2], "u3"] = frame.loc[south[1::2], "u4"] = np.nan  # never seen together
    frame.loc[south[0], ITEMS] = np.nan
    fit = ss.cfa(FACTOR, frame, group="site", random_seed=1)
    text = str(fit.summary())
    assert "1 row with no value on any of the model's variables" in text
    assert fit.left_out().index.tolist() == [south[0]]
    assert "99 (0 complete; 2 missing-data patterns)" in text
    assert south[0] not in fit.idata.log_likelihood.case
    with pytest.raises(ss.SemError, match=r"not identified.*'u3 ~~ u4'"):
        ss.cfa(FACTOR + "\nu3 ~~ u4", frame.loc[south])


def test_a_product_with_a_missing_factor_is_refused():
    frame, model = cases.data("holzinger"), "x1 ~ x2 + x3 + x2:x3"
    frame.loc[200, "x2"] = np.nan
    with pytest.raises(ss.SemError, match=r"product x2:x3 .*'Grant-White'.*dropna\(subset=\['x2', 'x3'\]\)"):
        ss.Model(model, frame, group="school")
    assert ss.Model(model, frame, group="school", groups=["Pasteur"]).groups == ["Pasteur"]
    frame.loc[200, ["x1", "x3"]] = np.nan
    fit = ss.sem(model, frame, random_seed=1)
    assert fit._posterior.dataset.left_out_counts == {"with no value on any of the model's variables": 1}
    assert fit.predict(pd.DataFrame({"x2": [np.nan], "x3": [2.0]})).shape == (1, 2)
