"""The parameter table is lavaan's, row for row."""

import json

import cases
import pandas as pd
import pytest

import semsyntax as ss

RECORDED = (cases.ROOT / "tests" / "reference" / "lavaan_tables.jsonl").read_text().splitlines()


def as_recorded(row):
    state = "free" if row.free else "exo" if row.exo else f"{row.value:g}".replace("nan", "NA")
    tie = "" if row.tie is pd.NA else f"#{row.tie}"
    return f"{row.block} {row.lhs}{row.op}{row.rhs} {state} {row.label}{tie}".strip()


def test_tables_of_random_models_equal_lavaans():
    assert len(RECORDED) == 250
    for case in map(json.loads, RECORDED):
        table = ss.Model(case["model"], kind=case["kind"], **case["options"]).table
        assert list(map(as_recorded, table.itertuples())) == case["rows"], case["model"]


@pytest.mark.parametrize("name", cases.EXAMPLES)
def test_examples_have_lavaans_rows(name):
    lavaan = cases.reference(name, "lavaan")
    expected = cases.by_term(lavaan[lavaan.op.isin(["=~", "~", "~~", "~1"])]).index
    assert list(cases.by_term(cases.example(name).table).index) == list(expected)


def test_labels_and_equal_tie_rows():
    table = cases.by_term(
        ss.Model('f =~ a + k*b + k*c + own*d\nb ~~ e*b\nc ~~ equal("e")*c\nd ~ equal("c~1")*1').table
    )
    assert table.tie.dropna().to_dict() == {"f=~b": 1, "f=~c": 1, "b~~b": 2, "c~~c": 2, "d~1": 3, "c~1": 3}


def test_a_label_shared_with_the_marker_fixes_both():
    table = ss.Model("f =~ k*a + k*b + c").table
    assert table.value[:2].tolist() == [1, 1]
    assert table.free[:3].tolist() == [False, False, True]
    assert table.tie.isna().all()


def test_columns():
    table = ss.Model('y ~ prior("normal(0, 1)")*x').table
    assert " ".join(table.columns) == "lhs op rhs block group level free value label tie prior exo"
    assert table.prior.tolist() == ["normal(0,1)", "", "", "", ""]


def test_numbers_and_labels_in_one_vector():
    table = cases.by_term(ss.Model("f =~ a + b + c\nf ~ c(0, m2)*1", groups=["p", "q"]).table)
    assert table.loc[["f~1", "f~1.g2"], ["free", "label"]].to_numpy().tolist() == [[False, ""], [True, "m2"]]
    assert table.value["f~1"] == 0


def test_group_blocks_go_to_the_groups_that_they_name():
    text = "group: Grant-White\nx1 ~ x2\ngroup: Pasteur\nx1 ~ x3"
    model = ss.Model(text, cases.data("holzinger"), group="school")
    assert model.groups == ["Pasteur", "Grant-White"]
    assert model.table.query("op == '~'").rhs.tolist() == ["x3", "x2"]


def test_levels_go_by_their_labels():
    table = ss.Model("level: between\ny ~ w\nlevel: within\ny ~ x", cluster="school").table
    assert table.query("op == '~'")[["rhs", "level"]].to_numpy().tolist() == [["x", 1], ["w", 2]]


def test_a_covariance_is_tied_whichever_way_each_group_spells_it():
    text = "group: 1\nf =~ a + b\ng =~ c + d\ngroup: 2\ng =~ c + d\nf =~ a + b"
    assert ss.Model(text, group_equal="lv.covariances").table.tie.dropna().tolist() == [1, 1]


def test_categories_come_from_the_data():
    frame = cases.data("holzinger")
    frame = frame.assign(x1=pd.cut(frame.x1, 4), x2=frame.x2 > 6)
    model = ss.Model("f =~ x1 + x2 + x3", frame, ordered=["x2"])
    assert list(cases.by_term(model.table.query("op == '|'")).index) == ["x1|t1", "x1|t2", "x1|t3", "x2|t1"]


@pytest.mark.parametrize(
    ("text", "options", "words"),
    [
        ("y ~ c(a, b)*x", {}, "2 values, for one group"),
        ("y ~ c(a, b)*c(1, 2, 3)*x", {}, "for 2 and for 3 groups"),
        ("y ~ x", {"group_equal": "regressions"}, "two or more groups"),
        ("y ~ x", {"groups": [1, 2], "group_equal": "regression"}, "Did you mean 'regressions'"),
        ("y ~ x", {"groups": [1, 2], "group_partial": "y ~ z"}, "not a parameter"),
        ("y ~ x", {"groups": [1, 1.0]}, "twice"),
        ("y ~ x", {"group": "school"}, "List them in groups="),
        ("y ~ x", {"groups": [1, 2], "wiggle": "regressions"}, "no label or group_equal ties"),
        ("y ~~ e*y", {"groups": [1, 2], "wiggle": "e"}, "does not apply to variances"),
        ("y ~ b*x", {"groups": [1, 2], "wiggle": "b", "wiggle_sd": 0}, "positive number"),
        ("y ~ x\ngroup: 1\ny ~ x", {}, "needs a 'group:' line"),
        ("group: 1\ngroup: 2\ny ~ x", {}, "has no statement"),
        ("level: 1\ny ~ x\ngroup: 2\ny ~ x", {}, "inside 'group:'"),
        ("level: 1\ny ~ x\nlevel: 2\ny ~ 1\nlevel: 3\ny ~ 1", {}, "third level"),
        ("y ~ x", {"cluster": "school"}, "needs a model with 'level: 1'"),
        ("y | t1 + t3", {"ordered": {"y": 3}}, "has no t3"),
        ("y ~ x", {"ordered": True}, "numbers of categories"),
        ("f =~ a + b + c", {"cross_loadings": True}, "two or more factors"),
    ],
)
def test_mistakes_in_blocks_and_options(text, options, words):
    with pytest.raises(ss.SemError, match=words):
        ss.Model(text, **options)


def test_a_mean_of_zero_that_is_written_stays():
    plan = ss.Model("i =~ 1*t0 + 1*t1\ni ~ x\nx ~ 0", cases.simulated(), "growth")._plan
    assert "x~1" not in [parameter.cell.row.name for parameter in plan.parameters]
