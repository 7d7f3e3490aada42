"""A file as people save it gives the cases of a clean one."""

import cases
import numpy as np
import pandas as pd
import polars
import pyreadstat
import pytest

import semsyntax as ss

MODEL = "visual =~ x1 + x2 + x3"
CLEAN = cases.with_gaps(
    cases.data("holzinger")[["school", "x1", "x2", "x3"]][140:180], ["x1", "x3"]
).reset_index(drop=True)


def assert_clean(data, **options):
    found, expected = (ss.Model(MODEL, own, group="school", **options) for own in (data, CLEAN))
    assert found.groups == expected.groups
    pd.testing.assert_frame_equal(*(own._specification.dataset.cases() for own in (found, expected)))


def csv(**options):
    return CLEAN.to_csv(index=False, **options)


@pytest.mark.parametrize(
    "text",
    [
        csv(sep=";", decimal=",", lineterminator="\r\n"),
        csv(sep=";", na_rep="NA"),
        csv(sep="\t", decimal=",", na_rep="."),
        csv(sep=" ", na_rep="NA").replace(" ", "   "),
        csv(decimal=","),
        csv(quoting=1, lineterminator="\r"),
        csv(na_rep=" ").replace(",", " , "),
        csv().replace("\n", ",\n"),
        "\ufeffPupils, 1939\nExported on 2 May\n\n" + csv().replace("\n", "\n,,,\n", 3),
        "sep=;\nTable 1;;;\n;;;\n" + csv(sep=";", decimal=","),
        CLEAN.to_csv(),
    ],
    ids=range(11),
)
def test_delimited_text(text, tmp_path):
    (tmp_path / "data.csv").write_text(text, encoding="utf-8", newline="")
    assert_clean(tmp_path / "data.csv")


def test_another_encoding_must_be_named(tmp_path):
    (tmp_path / "data.csv").write_text("Größe\n" + csv(), encoding="cp1252")
    with pytest.raises(ss.SemError, match=r"not utf-8 text.*encoding"):
        ss.read_data(tmp_path / "data.csv")
    assert_clean(ss.read_data(tmp_path / "data.csv", encoding="cp1252"))


def test_workbooks(tmp_path):
    path = tmp_path / "data.xlsx"
    with pd.ExcelWriter(path) as book:
        pd.DataFrame([["Pupils"]]).to_excel(book, sheet_name="Wave 1", header=False, index=False)
        CLEAN.rename(columns={"x1": " x1 "}).to_excel(
            book, sheet_name="Wave 1", startrow=2, startcol=1, index=False, na_rep="NA"
        )
    assert_clean(path)
    with pd.ExcelWriter(path, mode="a") as book:
        CLEAN.to_excel(book, sheet_name="Wave 2")
    with pytest.raises(ss.SemError, match="'Wave 1' and 'Wave 2'"):
        ss.read_data(path)
    assert_clean(ss.read_data(path, sheet="Wave 2"))


def test_parquet_and_polars(tmp_path):
    CLEAN.to_parquet(tmp_path / "data.parquet")
    assert_clean(tmp_path / "data.parquet")
    assert_clean(polars.from_pandas(CLEAN))
    assert_clean(polars.scan_parquet(tmp_path / "data.parquet"))


def test_spss_and_stata_have_missing_codes_and_ordered_labels(tmp_path):
    coded = CLEAN.assign(school=2.0 - (CLEAN.school == "Pasteur"), q=np.resize([1.0, 2, 3, 2], len(CLEAN)))
    labels = {"school": {1: "Pasteur", 2: "Grant-White"}, "q": {1: "never", 2: "at times", 3: "often"}}
    spss = {"missing_ranges": {"x1": [-9], "x3": [-9]}, "variable_measure": {"q": "ordinal"}}
    pyreadstat.write_sav(coded.fillna(-9), tmp_path / "data.sav", variable_value_labels=labels, **spss)
    stata = coded.assign(x1=coded.x1.astype(object).fillna("a"))
    pyreadstat.write_dta(
        stata, tmp_path / "data.dta", variable_value_labels=labels, missing_user_values={"x1": ["a"]}
    )
    for name, ordered in (("data.sav", None), ("data.dta", ["q"])):
        assert_clean(tmp_path / name)
        found = ss.Model("q ~ x2", tmp_path / name, ordered=ordered)._specification.dataset.categories
        assert found == {"q": ("never", "at times", "often")}
    assert ss.Model("q ~ x2", tmp_path / "data.sav", ordered=False).structure.likelihood == "normal"


@pytest.mark.parametrize("codes", [-999, ["-999", "refused"], {"x1": -999, "x3": [-999]}])
def test_missing_codes(codes):
    assert_clean(CLEAN.fillna(-999), missing_codes=codes)


def test_a_text_covariate_says_what_to_do():
    with pytest.raises(ss.SemError, match=r"'school' holds text.*dummy"):
        ss.Model("x1 ~ school", CLEAN)


@pytest.mark.parametrize("name", ["data.xlsx", "data.sav", "data.parquet", "data.pkl"])
def test_a_file_that_is_not_what_it_says(name, tmp_path):
    (tmp_path / name).write_text(csv())
    with pytest.raises(ss.SemError, match=name):
        ss.read_data(tmp_path / name)


def test_model_text_from_a_word_processor():
    plain = 'f =~ x1 + -0.5*x2 + prior("normal(-1, 1)")*x3\nx1 ~~ x2'
    pasted = "f\u00a0=∼ x1 +\u200b −0.5∗x2 + prior(“normal(–1, 1)”)*x3\u2028x1 ˜˜ x2"
    pd.testing.assert_frame_equal(ss.Model(pasted).table, ss.Model(plain).table)
