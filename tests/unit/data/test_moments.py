"""Summary statistics in place of data."""

import cases
import numpy as np
import pandas as pd
import pytest

import semsyntax as ss

MODEL = "f =~ u1 + u2 + u3\nf ~ x"
FRAME = cases.simulated(100).drop(columns="site")
GIVEN = {"sample_cov": FRAME.cov(), "sample_mean": FRAME.mean(), "sample_nobs": 100}


def test_groups_and_a_published_triangle_give_the_statistics_of_the_cases():
    parts = dict(list(cases.simulated(160).groupby("site")))
    parts = {label: part.drop(columns="site") for label, part in parts.items()}
    model = ss.Model(
        MODEL,
        sample_cov={
            label: part.cov().where(np.tri(part.shape[1], dtype=bool)) for label, part in parts.items()
        },
        sample_mean=[part.mean().tolist() for part in parts.values()],
        sample_nobs=[80, 80],
    )
    raw = ss.Model(MODEL, cases.simulated(160), group="site", groups=model.groups)
    for ours, theirs in zip(model._plan.blocks, raw._plan.blocks, strict=True):
        np.testing.assert_allclose(ours.data.cov, theirs.data.cov)
        np.testing.assert_allclose(np.cov(ours.data.cases.T, bias=True), theirs.data.cov)
        np.testing.assert_allclose(ours.data.cases.mean(axis=0), theirs.data.mean)


def spoiled(value, both=True):
    cov = FRAME.cov()
    cov.loc["u1", "u2"] = value
    cov.loc["u2", "u1"] = value if both else cov.loc["u2", "u1"]
    return cov


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"sample_nobs": None}, "both sample_cov and sample_nobs"),
        ({"sample_nobs": 3}, "more cases"),
        ({"sample_nobs": 99.5}, "whole number"),
        ({"data": FRAME}, "not both"),
        ({"sample_cov": FRAME.cov().to_numpy()}, "names as its columns"),
        ({"sample_cov": FRAME.drop(columns="x").cov()}, "must have 'x'"),
        ({"sample_cov": spoiled(9)}, "not positive definite"),
        ({"sample_cov": spoiled(0, both=False)}, "one covariance of 'u1' with 'u2'"),
        ({"sample_mean": [1, 2]}, "one number for each column"),
        ({"sample_mean": pd.Series("high", FRAME.columns)}, "must hold numbers"),
        ({"groups": [1, 2]}, "one entry for each of 1 and 2"),
    ],
)
def test_bad_moments(change, words):
    with pytest.raises(ss.SemError, match=words):
        ss.Model(MODEL, **GIVEN | change)
