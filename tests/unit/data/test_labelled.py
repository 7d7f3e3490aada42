"""What an SPSS or Stata file says of a column stays with the column, and with no other."""

import io
from functools import partial

import numpy as np
import pandas as pd
import pyreadstat
import pytest
from surveys import LABELLED_ROWS, REGIONS, WORDS, coded, through_spss

import semsyntax as ss


@pytest.fixture
def read(tmp_path):
    return partial(through_spss, tmp_path)


def categories(model, frame, **options):
    return ss.Model(model, frame, **options)._specification.dataset.categories


@pytest.mark.parametrize(
    "change",
    [
        lambda d: d.merge(pd.DataFrame({"id": np.arange(LABELLED_ROWS + 5), "w": 1}), how="outer"),
        lambda d: pd.DataFrame({"w": np.ones(LABELLED_ROWS)}).join(d),
        lambda d: pd.concat([d, d.drop(columns="q1")], ignore_index=True),
        lambda d: pd.concat([d[["y"]], d[["q1"]]], axis=1),
        lambda d: pd.get_dummies(d, columns=["region"], drop_first=True),
        lambda d: d.drop(columns="q1").rename(columns={"q2": "q1"}),
        lambda d: d[d.sex == 1].sort_values("y"),
        lambda d: d.replace({"q1": {9: np.nan}}),
    ],
    ids=["merge", "join", "stack", "beside", "dummies", "rename", "filter", "replace"],
)
def test_an_item_stays_ordinal(read, change):
    assert categories("q1 ~ y", change(read(coded()))) == {"q1": tuple(WORDS.values())}


def test_a_reversed_item_stays_ordinal_with_its_labels_reversed(read):
    frame = read(coded())
    assert categories("q1 ~ y", frame.assign(q1=4 - frame.q1)) == {"q1": ("often", "at times", "never")}


def test_items_that_two_files_word_differently_stay_ordinal(read):
    both = pd.concat([read(coded()), read(coded(), {1: "nie", 2: "manchmal", 3: "oft"})])
    assert categories("q1 ~ y", both) == {"q1": (1, 2, 3)}


def test_what_is_computed_from_items_is_a_number(read):
    frame = read(coded())
    assert not categories("q1 ~ y", frame.assign(q1=frame[["q1", "q2"]].mean(axis=1)))
    assert not categories("q1 ~ y", frame.assign(q1=frame[["q1", "q2"]].max(axis=1)))
    assert not categories("q1 ~ sex", frame.drop(columns="q1").rename(columns={"y": "q1"}))
    frame.loc[:, "q1"] = (frame.q1 + frame.q2) / 2
    assert not categories("q1 ~ y", frame)


def test_an_unlabelled_missing_code_does_not_unmark_an_item(read):
    frame = read(coded().assign(q1=lambda d: d.q1.mask(d.id < 6, 9)))
    assert categories("q1 ~ y", frame, missing_codes=9) == {"q1": tuple(WORDS.values())}
    with pytest.raises(ss.SemError, match="'q1' holds 9"):
        ss.Model("q1 ~ y", frame)


def test_a_missing_code_may_be_named_by_its_label(read):
    frame = read(coded().assign(q1=lambda d: d.q1.mask(d.id < 6, 4)), WORDS | {4: "refused"})
    assert categories("q1 ~ y", frame, missing_codes="refused") == {"q1": tuple(WORDS.values())}


@pytest.mark.parametrize(
    "compute",
    [
        lambda d: d.describe(),
        lambda d: d.corr(),
        lambda d: (d - d.mean()) / d.std(),
        lambda d: d[["q1", "q2"]].sum(axis=1),
        lambda d: d.groupby("sex").q1.transform("mean"),
        lambda d: d.groupby("sex").q1.agg(["first", "count", "median"]),
        lambda d: d.q1.mask(d.y > 0).interpolate().cumsum().round(),
        lambda d: pd.crosstab(d.q1, d.region),
        lambda d: pd.read_parquet(io.BytesIO(d.to_parquet())),
    ],
)
def test_pandas_computes_with_the_codes(read, compute):
    np.testing.assert_allclose(compute(read(coded())).to_numpy(float), compute(coded()).to_numpy(float))


def test_codes_are_numbers_where_their_order_is_known(read):
    model = ss.Model("q1 ~ q2 + sex", read(coded()), ordered=False)
    pd.testing.assert_frame_equal(model._specification.dataset.cases(), coded()[["q1", "q2", "sex"]])


@pytest.mark.parametrize("model", ["y ~ region", "y ~ q1 + q1:region", "region ~ y"])
def test_nominal_codes_get_no_slope(read, model):
    with pytest.raises(ss.SemError, match="'region' is nominal, with the categories 'north', 'east'"):
        ss.Model(model, read(coded()))


def test_the_ways_to_use_a_nominal_variable(read):
    frame = read(coded())
    dummies = pd.get_dummies(frame, columns=["region"], drop_first=True)
    assert set(ss.Model("y ~ region_2.0 + region_3.0", dummies).table.rhs) >= {"region_2.0", "region_3.0"}
    assert set(ss.Model("y ~ q1", frame, group="region").groups) == set(REGIONS.values())
    for model in (
        ss.Model("y ~ region", frame, ordered=["region"]),
        ss.Model("y ~ region", frame.astype({"region": float})),
    ):
        assert model._specification.dataset.cases().region.equals(coded().region)


def test_stata_does_not_say_what_is_nominal(tmp_path):
    frame = coded().assign(sex=lambda d: d.sex.astype(object).mask(d.id < 3, "a"))
    labels = {"region": REGIONS, "sex": {1: "m", 2: "f", "a": "refused"}}
    path = tmp_path / "data.dta"
    pyreadstat.write_dta(frame, path, variable_value_labels=labels, missing_user_values={"sex": ["a"]})
    with pytest.raises(ss.SemError, match=r"'region' may be nominal.*get_dummies"):
        ss.Model("y ~ region", path)
    assert set(ss.Model("y ~ q1", path, group="sex").groups) == {"m", "f"}
