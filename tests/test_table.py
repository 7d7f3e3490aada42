import json

import cases
import pytest

import semsyntax as ss

RECORDED = (cases.ROOT / "tests" / "reference" / "lavaan_tables.jsonl").read_text().splitlines()


def test_tables_of_random_models_equal_lavaans():
    assert len(RECORDED) == 150
    for case in map(json.loads, RECORDED):
        table = ss.Model(case["model"], kind=case["kind"], **case["options"]).table
        states = [
            "free" if row.free else "exo" if row.exo else f"{row.value:g}" for row in table.itertuples()
        ]
        assert list(table.lhs + table.op + table.rhs + " " + states) == case["rows"], case["model"]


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
