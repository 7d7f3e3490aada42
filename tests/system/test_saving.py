"""A fit that is saved comes back whole, and its file holds only what was fitted."""

from dataclasses import replace

import cases
import numpy as np
import pandas as pd
import pytest
import xarray

import semsyntax as ss
from semsyntax.backends import BACKENDS

SHORT = {"draws": 50, "random_seed": 1}
pytestmark = pytest.mark.filterwarnings("ignore::semsyntax.ConvergenceWarning")


def awkward():
    frame = cases.with_gaps(cases.simulated(90), ["a", "site"]).fillna({"a": -99})
    words = pd.qcut(frame.u1, 3, labels=["low", "mid", "high"])
    index = [pd.date_range("2020-03-01", periods=90, tz="Europe/Paris"), [f"é{k}" for k in range(90)]]
    return frame.assign(u1=words, w=frame.w > 0).set_axis(
        pd.MultiIndex.from_arrays(index, names=["day", None])
    )


FITS = {
    "groups": lambda: ss.sem(
        "a ~ k*x + w + x:z\nb ~ a\nk > 0\nj := 2*k", awkward(), group="site", missing_codes=-99, **SHORT
    ),
    "ordinal": lambda: ss.sem(
        "u1 ~ x", awkward(), backend="jags", priors={"regression": "normal(0, 1) T(0,)"}, **SHORT
    ),
    "quadrature": lambda: cases.ordinal("equal_thresholds").fit(**SHORT),
    "levels": lambda: cases.two_level("gaps").fit(**SHORT),
    "moments": lambda: ss.sem(
        "a ~ x", sample_cov=cases.simulated()[["a", "x"]].cov(), sample_nobs=80, **SHORT
    ),
    "table": lambda: ss.polychoric(table=[[9, 3], [4, 12]], **SHORT),
    "prior": lambda: cases.small("wiggle").fit(prior_only=True, **SHORT),
}


def results(fit):
    found = [fit.estimates(standardized=True), fit.predictive(2)]
    if not fit._posterior.plan.prior_only:
        found += [fit.criteria(), pd.DataFrame([vars(fit.log_marginal_likelihood())])]
    return found


@pytest.mark.parametrize("name", FITS)
def test_round_trip(name, tmp_path, monkeypatch):
    fit = FITS[name]()
    fit.save(tmp_path / "fit.nc")
    for backend in BACKENDS.values():
        monkeypatch.setattr(type(backend), "sample", None)
    ss.load(tmp_path / "fit.nc").save(tmp_path / "again.nc")
    loaded = ss.load(tmp_path / "again.nc")
    assert (str(loaded.summary()), loaded.timing) == (str(fit.summary()), fit.timing)
    assert loaded.idata.posterior.equals(fit.idata.posterior)
    for ours, theirs in zip(results(loaded), results(fit), strict=True):
        pd.testing.assert_frame_equal(ours, theirs)


def stored_text(path):
    with xarray.open_datatree(path, engine="netcdf4") as tree:
        return tree["semsyntax"].sizes["row"], tree["semsyntax"].attrs["model"]


@pytest.mark.parametrize("index_type", [str, "category"])
def test_a_file_holds_only_the_rows_that_were_fitted(index_type, tmp_path):
    frame = cases.data("holzinger")[::-1].astype({"school": "category"})
    frame.index = pd.Index([f"pupil{number}@" for number in frame.index], dtype=index_type)
    frame.loc["pupil7@", ["x1", "x2"]] = np.nan
    fit = ss.sem("x1 ~ x2", frame, group="school", groups=["Pasteur"], **SHORT)
    fit.save(tmp_path / "fit.nc")
    rows, text = stored_text(tmp_path / "fit.nc")
    assert rows == text.count("@") == 155
    assert "Grant-White" not in text and "pupil7@" not in text
    ss.load(tmp_path / "fit.nc").save(tmp_path / "again.nc")
    loaded = ss.load(tmp_path / "again.nc")
    assert list(loaded._posterior.dataset.left_out_counts.values()) == [1, 145]
    assert loaded._posterior.dataset.left_out_counts == fit._posterior.dataset.left_out_counts
    assert loaded.idata.equals(fit.idata)
    assert loaded.casewise_criteria().to_csv() == fit.casewise_criteria().to_csv()


def test_a_row_that_holds_only_its_clusters_value_is_kept(tmp_path):
    frame = ss.datasets.twolevel().query("cluster <= 30")
    frame.loc[0, ["y1", "x1"]] = np.nan
    frame.loc[(frame.cluster == 1) & (frame.index > 0), "w1"] = np.nan
    frame.loc[20, ["y1", "x1", "w1"]] = np.nan
    fit = ss.sem("level: 1\ny1 ~ x1\nlevel: 2\ny1 ~ w1", frame, cluster="cluster", **SHORT)
    fit.save(tmp_path / "fit.nc")
    assert stored_text(tmp_path / "fit.nc")[0] == len(frame) - 1
    pd.testing.assert_frame_equal(ss.load(tmp_path / "fit.nc").criteria(), fit.criteria())


def test_data_with_arrow_dtypes(tmp_path):
    frame = cases.data("holzinger").astype({"school": "category"})
    frame["band"] = pd.qcut(frame.x1, 3, labels=["low", "mid", "high"])
    frame.set_index(pd.date_range("2020-01-01", periods=301, tz="UTC")).to_parquet(tmp_path / "data.parquet")
    arrow = pd.read_parquet(tmp_path / "data.parquet", dtype_backend="pyarrow")
    fit = ss.sem("band ~ sex", arrow, group="school", **SHORT)
    fit.save(tmp_path / "fit.nc")
    loaded = ss.load(tmp_path / "fit.nc")
    assert loaded._posterior.dataset.categories == {"band": ("low", "mid", "high")}
    pd.testing.assert_frame_equal(loaded.estimates(), fit.estimates())


def test_a_loaded_fit_knows_categories_that_are_intervals(tmp_path):
    frame = cases.data("holzinger").assign(band=lambda d: pd.cut(d.x1, 3))
    fit = ss.sem("band ~ sex", frame, **SHORT)
    fit.save(tmp_path / "fit.nc")
    pd.testing.assert_frame_equal(ss.load(tmp_path / "fit.nc").predict(frame[:3]), fit.predict(frame[:3]))


def test_a_missed_mode_is_remembered(tmp_path):
    fit = ss.sem("x1 ~ x2", cases.data("holzinger"), random_seed=1)
    assert fit.converged
    fit._draws = replace(
        fit._draws, diagnostics=replace(fit.diagnostics, missed_mode="another mode holds 40%")
    )
    fit.save(tmp_path / "fit.nc")
    loaded = ss.load(tmp_path / "fit.nc")
    assert not loaded.converged and loaded.diagnostics.problems == ["another mode holds 40%"]
