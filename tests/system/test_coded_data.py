"""A fit remembers its data's labels and codes for missing, also once it is saved."""

import pandas as pd
import pytest
from surveys import WORDS, answers, coded, through_spss, with_codes

import semsyntax as ss

pytestmark = pytest.mark.filterwarnings("ignore::semsyntax.ConvergenceWarning")


def test_a_loaded_fit_reads_labelled_cases(tmp_path):
    frame = through_spss(tmp_path, coded())
    fit = ss.sem("q1 ~ y", frame, group="sex", draws=50, random_seed=1)
    fit.save(tmp_path / "fit.nc")
    expected = fit.predict(frame[:2], "q1")
    assert list(expected) == [f"q1={word}" for word in WORDS.values()]
    pd.testing.assert_frame_equal(ss.load(tmp_path / "fit.nc").predict(frame[:2], "q1"), expected)


def test_new_cases_are_judged_by_the_fitted_ones(tmp_path):
    ss.sem("z ~ x", answers(), real_values={"x": 99}, draws=50, random_seed=1).save(tmp_path / "fit.nc")
    fit = ss.load(tmp_path / "fit.nc")
    with pytest.raises(ss.SemError, match=r"'x' holds -999.*fitted values run from 1 to 5"):
        fit.predict(pd.DataFrame({"x": [-999]}))
    assert fit.predict(pd.DataFrame({"x": [6, 99]})).z.notna().all()


def test_polychoric_takes_real_values():
    frame = with_codes("y", [9], 20)[["x", "y"]].rename(columns={"y": "item 2"})
    with pytest.raises(ss.SemError, match="holds 9"):
        ss.polychoric(frame)
    fit = ss.polychoric(frame, real_values={"item 2": 9}, draws=50, random_seed=1)
    assert (fit.estimates().op == "|").sum() == 4 + 5
