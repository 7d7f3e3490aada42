"""Files of every release load with the results that they had, and bad files are refused."""

import os

import cases
import numpy as np
import pandas as pd
import pytest

import semsyntax as ss
from semsyntax.frontend.priors import defaults
from semsyntax.output.storage import netcdf

SAVED = cases.ROOT / "tests" / "saved"


def scaling_factors_of_one_factor(draws):
    """The posterior mean of each item's 1 / sqrt(loading² × the factor's residual variance + 1)."""
    loadings = np.insert(draws.loading.to_numpy(), 0, 1, axis=-1)
    return np.mean((loadings**2 * draws.variance.to_numpy() + 1) ** -0.5, axis=(0, 1))


@pytest.mark.parametrize("path", sorted(SAVED.glob("*.nc")), ids=lambda path: path.stem)
def test_files_of_every_format(path):
    """Each CSV has what the release that wrote the file gave."""
    fit = ss.load(path)
    expected = pd.read_csv(path.with_suffix(".csv"), keep_default_na=False)
    if path.name == "ordinal_covariates.2.nc":
        # Its release derived these from the total variance. They are given the covariates, as in lavaan.
        expected.loc[expected.op == "~*~", "raw"] = scaling_factors_of_one_factor(fit.idata.posterior)
    if "raw" in expected:
        np.testing.assert_allclose(fit.estimates()["mean"], expected.raw, rtol=1e-6, atol=1e-9)
        assert list(fit.estimates().free) == list(expected.free)
    np.testing.assert_allclose(fit.estimates(standardized=True)["mean"], expected["mean"], atol=1e-6)
    assert list(fit.estimates().prior) == list(expected.prior)
    # This one's figure was recorded from a simulated likelihood, with that simulation's error.
    tolerance = 0.02 if path.name == "ordinal_covariates.2.nc" else 1e-4
    assert fit.criteria().value["waic"] == pytest.approx(expected.waic[0], abs=tolerance)


def test_stored_priors_outlast_the_defaults(monkeypatch):
    before = ss.load(SAVED / "groups.1.nc").estimates().prior
    monkeypatch.setitem(defaults._WIDTH, "regression", 1.0)
    assert ss.load(SAVED / "groups.1.nc").estimates().prior.equals(before)


def test_a_failed_save_leaves_the_old_file(tmp_path, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    (tmp_path / "fit.nc").write_text("old")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(ss.SemError, match="No space"):
        ss.load(SAVED / "groups.1.nc").save(tmp_path / "fit.nc")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_files_that_cannot_be_loaded(tmp_path, monkeypatch):
    whole = (SAVED / "groups.1.nc").read_bytes()
    for content in (b"", b"a,b\n1,2\n", whole[: len(whole) // 2]):
        (tmp_path / "fit.nc").write_bytes(content)
        with pytest.raises(ss.SemError, match="damaged"):
            ss.load(tmp_path / "fit.nc")
    monkeypatch.setattr(netcdf, "FORMAT", 0)
    with pytest.raises(ss.SemError, match="or later"):
        ss.load(SAVED / "groups.1.nc")


@pytest.mark.parametrize("path", sorted(SAVED.glob("*.1.nc")), ids=lambda path: path.stem)
def test_an_old_fit_is_the_same_after_saving_it_again(path, tmp_path):
    old = ss.load(path)
    old.save(tmp_path / "fit.nc")
    new = ss.load(tmp_path / "fit.nc")
    assert new._specification.options.rules_of_format_1
    pd.testing.assert_frame_equal(new.estimates(standardized=True), old.estimates(standardized=True))
    pd.testing.assert_frame_equal(
        new._posterior.dataset.cases().set_axis(old._posterior.dataset.fitted_rows),
        old._posterior.dataset.cases(),
    )
