"""Data that cannot be fitted are refused with the place of the fault."""

import cases
import numpy as np
import pandas as pd
import pytest

import semsyntax as ss

MODEL = "visual =~ x1 + x2 + x3"


def test_a_misspelled_name_gets_its_place_and_the_nearest_columns():
    with pytest.raises(ss.SemError) as caught:
        ss.Model("x1 ~ sex\nx2 ~ AgeYears", cases.data("holzinger"))
    assert str(caught.value) == (
        "Line 2, column 6: 'AgeYears' is not a column of the data. Did you mean 'ageyr'?\n\n"
        "    x2 ~ AgeYears\n         ^"
    )


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (lambda d: d.assign(x2=np.nan), "no values of 'x2'"),
        (lambda d: d.assign(x2=d.x2.astype(object).mask(d.index == 7, "n/a")), "'x2' holds 'n/a' at index 7"),
        (lambda d: d.assign(x2=d.x2.mask(d.index == 3, np.inf)), "'x2' holds 'inf' at index 3"),
        (lambda d: d.assign(x2=1.1), "no variation in 'x2'"),
        (lambda d: d.assign(x3=1000 * d.x1 + 2), "'x1' and 'x3' are collinear"),
        (lambda d: d.assign(x2=pd.cut(d.x2, 3, ordered=False, labels=[*"abc"])), "categorical"),
        (lambda d: d.assign(x2=pd.Timestamp(2020, 1, 1)), "not real numbers"),
        (lambda d: d.rename(columns={"x4": "x1"}), "2 columns named 'x1'"),
        (lambda d: d[:2], "more cases than 2"),
        (lambda d: d[:3].assign(x3=2 * d.x1), "'x1' and 'x3' are collinear"),
        (lambda d: d[:0], "no rows"),
        (lambda d: d.to_numpy(), "DataFrame or a file"),
        (lambda d: "absent.csv", "Cannot read 'absent.csv'"),
    ],
)
def test_unusable_data(spoil, words):
    with pytest.raises(ss.SemError, match=words):
        ss.Model(MODEL, spoil(cases.data("holzinger")))


def test_a_group_of_one_is_named():
    frame = cases.data("holzinger")
    with pytest.raises(ss.SemError, match="more cases than 1 in group 'Pastuer'"):
        ss.Model(MODEL, frame.assign(school=frame.school.mask(frame.index == 9, "Pastuer")), group="school")


def test_a_factor_hides_a_column_of_its_name_as_in_lavaan():
    assert ss.Model("x4 =~ x1 + x2 + x3", cases.data("holzinger")).structure.blocks[0].observed == (
        "x1",
        "x2",
        "x3",
    )


def test_a_file_as_a_spreadsheet_saves_it(tmp_path):
    frame = cases.data("holzinger")[["x1", "x2", "x3"]]
    text = frame.to_csv(index=False, lineterminator="\r\n").replace(",x2,", ", x2 ,") + ",,\r\n\r\n"
    (tmp_path / "saved.csv").write_text(text, encoding="utf-8-sig", newline="")
    np.testing.assert_array_equal(ss.Model(MODEL, tmp_path / "saved.csv")._plan.blocks[0].data.cases, frame)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("x1;x2;x3\n1,5;2.345;3\n", "'x2' holds '2.345'.*thousands"),
        ("x1\tx2\tx3\n1,500\t2\t3\n", "'x1' holds '1,500'.*thousands"),
        ("x1,x2,x3\n1,2,3\n1,2,3,4\n4,5,6\n", "Line 3 has 4 fields"),
        ("x1,x2,x3\n1,2,3\n\n1,2\n", "Line 4 has 2 fields"),
        ("x1;x2;x3\n1,5;2;3\n2,5;3;3\nten;2;1\n", r"'x1' holds 'ten' at index 2 \(row 3"),
        ("x1;x2;x3\n1,5;2.291,38;3\n", "'x2' holds '2.291,38'.*thousands"),
        ("id,x1,x2,x3\na,1,2,3\nb,2,5,1\nc,4,1,1\nTotal,7,8,5\n", "last row, 'Total'"),
        ("\n \n", "empty"),
        ("x1,x2,x3,x1\n1,2,3,4\n", "2 columns named"),
    ],
)
def test_ambiguous_files(text, words, tmp_path):
    (tmp_path / "data.csv").write_text(text)
    with pytest.raises(ss.SemError, match=words):
        ss.Model(MODEL, tmp_path / "data.csv")


def test_later_changes_to_the_frame_do_not_reach_the_model():
    frame = cases.data("holzinger")
    model, before = ss.Model(MODEL, frame), frame.x1.to_numpy(copy=True)
    frame.loc[:, "x1"] = 0.0
    np.testing.assert_array_equal(model._plan.blocks[0].data.cases[:, 0], before)


def five_points():
    frame = cases.data("holzinger")
    return frame.assign(q=pd.qcut(frame.x1, 5, labels=False) + 1)


def test_a_number_typed_as_text_is_the_same_category():
    frame = five_points()
    mixed = frame.assign(q=[str(answer) if at % 2 else answer for at, answer in enumerate(frame.q)])
    found, expected = (
        ss.Model("q ~ x2", data, ordered=["q"])._specification.dataset for data in (mixed, frame)
    )
    assert found.categories == {"q": (1, 2, 3, 4, 5)}
    pd.testing.assert_frame_equal(found.cases(), expected.cases())


def test_ordered_columns_outside_the_model_are_named():
    with pytest.warns(UserWarning, match="ordered names 'grade', which the model does not use"):
        model = ss.Model("q ~ x2", five_points(), ordered=["q", "grade"])
    assert list(model._specification.dataset.categories) == ["q"]


def test_groups_that_are_left_out_add_no_category():
    frame = five_points()
    frame.loc[(frame.school == "Pasteur") & (frame.q == 5), "q"] = 4
    model = ss.Model("q ~ x2", frame, ordered=["q"], group="school", groups=["Pasteur"])
    assert model._specification.dataset.categories == {"q": (1, 2, 3, 4)}


@pytest.mark.parametrize(("within", "between", "gap"), [("x1:x2", "w1", "x1"), ("x1", "w1:w2", "w1")])
def test_a_product_with_a_missing_factor_is_refused_on_either_level(within, between, gap):
    frame, model = ss.datasets.twolevel(), f"level: 1\ny1 ~ {within}\nlevel: 2\ny1 ~ {between}"
    ss.Model(model, frame, cluster="cluster")
    frame.loc[frame.cluster == 3, gap] = np.nan
    with pytest.raises(ss.SemError, match=f"product {gap}:"):
        ss.Model(model, frame, cluster="cluster")
