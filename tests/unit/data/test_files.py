"""A file as people save it gives the cases of a clean one."""

import zipfile

import cases
import numpy as np
import openpyxl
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
    found, expected = (ss.Model(MODEL, source, group="school", **options) for source in (data, CLEAN))
    assert found.groups == expected.groups
    pd.testing.assert_frame_equal(*(model._specification.dataset.cases() for model in (found, expected)))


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


def write(frame, path):
    if path.suffix == ".xlsx":
        frame.to_excel(path, index=False)
    else:
        frame.to_csv(path, index=False, sep=";" if path.suffix == ".txt" else ",")
    return path


@pytest.mark.parametrize("name", ["data.csv", "data.txt", "data.xlsx"])
@pytest.mark.parametrize(
    "labels",
    [
        [f"{school}.{room}" for school in (1, 2) for room in range(1, 13)],
        [f"{number:0{width}}" for width in (2, 3) for number in range(1, 13)],
        [str(10**17 + number) for number in range(24)],
    ],
    ids=["decimals", "zeros", "long"],
)
def test_labels_stay_as_typed(labels, name, tmp_path):
    rng = np.random.default_rng(1)
    frame = pd.DataFrame(
        {"room": np.repeat(labels, 12), "y": rng.normal(size=288), "x": rng.normal(size=288)}
    )
    path = write(frame, tmp_path / name)
    assert ss.Model("y ~ x", path, group="room").groups == labels
    levels = ss.Model("level: 1\ny ~ x\nlevel: 2\ny ~ 1", ss.read_data(path), cluster="room")
    assert set(levels._specification.dataset.clusters[0]) == set(labels)


def test_long_labels_that_a_workbook_holds_as_numbers_are_refused(tmp_path):
    frame = CLEAN.assign(school=10**17 + (CLEAN.school == "Pasteur"))
    with pytest.raises(ss.SemError, match=r"'school' holds labels .* only 15 digits"):
        ss.Model(MODEL, write(frame, tmp_path / "data.xlsx"), group="school")
    assert len(ss.Model(MODEL, frame, group="school").groups) == 2


def test_a_missing_code_in_a_column_of_padded_numbers(tmp_path):
    (tmp_path / "data.csv").write_text("q\n01\n02\n09\n04\n02\n")
    model = ss.Model("q ~ 1", tmp_path / "data.csv", missing_codes=9)
    assert list(model._specification.dataset.cases().q) == [1, 2, 4, 2]


def test_numbers_stay_numbers_however_they_are_padded(tmp_path):
    (tmp_path / "data.csv").write_text("g,x,y,z\n1,2.50,-1.5,1.10\n1.0,0.10,-1.50,1.1\n2,3.25,0.05,2.5\n")
    frame = ss.read_data(tmp_path / "data.csv")
    assert frame[["g", "x", "y"]].to_numpy().tolist() == [[1, 2.5, -1.5], [1, 0.1, -1.5], [2, 3.25, 0.05]]
    assert list(ss.Model("z ~ 1", frame)._specification.dataset.cases().z) == [1.1, 1.1, 2.5]


@pytest.mark.parametrize("name", ["data.dat", "data.xlsx"])
def test_a_file_without_names(name, tmp_path):
    numbers, path = CLEAN[["x1", "x2", "x3"]], tmp_path / name
    if name == "data.dat":
        path.write_text(numbers.to_string(header=False, index=False, na_rep=".", float_format="%.12f"))
    else:
        numbers.to_excel(path, header=False, index=False)
    with pytest.raises(ss.SemError, match=r"no row of names.*names="):
        ss.Model(MODEL, path)
    pd.testing.assert_frame_equal(ss.read_data(path, names=["x1", "x2", "x3"]), numbers)
    pd.testing.assert_frame_equal(ss.read_data(path, names="x1 x2 x3"), numbers)
    for names in ("x1 x2", "x1 x2 x3 x4"):
        with pytest.raises(ss.SemError, match="names= has"):
            ss.read_data(path, names=names)


def test_names_and_a_row_of_words(tmp_path):
    (tmp_path / "data.csv").write_text(csv(header=False))
    with pytest.raises(ss.SemError, match="names="):
        ss.Model(MODEL, tmp_path / "data.csv")
    assert_clean(ss.read_data(tmp_path / "data.csv", names=CLEAN.columns))
    with pytest.raises(ss.SemError, match="row of names already"):
        ss.read_data(write(CLEAN, tmp_path / "data.csv"), names=CLEAN.columns)


@pytest.mark.parametrize("address", ["C7", "D41"])
@pytest.mark.parametrize("cell", ["#REF!", "#DIV/0!", "=B2+1"])
def test_a_cell_that_a_spreadsheet_could_not_compute(cell, address, tmp_path):
    path = write(CLEAN, tmp_path / "data.xlsx")
    book = openpyxl.load_workbook(path)
    book.active[address] = cell
    book.save(path)
    with pytest.raises(ss.SemError, match=f"Column 'x[23]' holds .* in cell {address}"):
        ss.Model(MODEL, path)
    assert ss.Model("x1 ~ 1", path, group="school").groups == ["Pasteur", "Grant-White"]
    if cell.startswith("#"):
        found = ss.Model(MODEL, path, missing_codes=cell)._specification.dataset.cases()
        assert np.isnan(found.iloc[int(address[1:]) - 2, "BCD".index(address[0])])


def test_formulas_with_stored_values_are_read(tmp_path):
    frame = pd.DataFrame({"x": [1, 2, 3], "y": ["=A2*2", '=IF(A3>1,"",1)', "#N/A"]})
    stored = {b'<c r="B2"><f>A2*2</f><v />': b'<c r="B2"><f>A2*2</f><v>2</v>', b'r="B3"': b'r="B3" t="str"'}
    with (
        zipfile.ZipFile(write(frame, tmp_path / "written.xlsx")) as written,
        zipfile.ZipFile(tmp_path / "computed.xlsx", "w") as computed,
    ):
        for name in written.namelist():
            content = written.read(name).replace(b"<v></v>", b"<v />")
            for before, after in stored.items():
                content = content.replace(before, after)
            computed.writestr(name, content)
    np.testing.assert_array_equal(ss.read_data(tmp_path / "computed.xlsx").y, [2, np.nan, np.nan])


def test_a_spreadsheet_error_is_no_group(tmp_path):
    frame = CLEAN.assign(school=CLEAN.school.mask(CLEAN.index < 8, "#REF!"))
    with pytest.raises(ss.SemError, match="'school' holds '#REF!'"):
        ss.Model(MODEL, write(frame, tmp_path / "data.csv"), group="school")


def test_an_unclear_number_stays_refused_until_it_is_mended(tmp_path):
    (tmp_path / "data.csv").write_text("x;y\n1,5;2.345\n2,5;1.100\n4;3.250\n3,5;870\n")
    frame = ss.read_data(tmp_path / "data.csv").rename(columns={"y": "pay"})
    with pytest.raises(ss.SemError, match=r"'pay' holds '2.345'.*thousands"):
        ss.Model("pay ~ x", frame.merge(frame[["x"]]))
    frame["pay"] = frame.pay.str.replace(".", "").astype(float)
    assert list(ss.Model("pay ~ x", frame)._specification.dataset.cases().pay) == [2345, 1100, 3250, 870]


def test_summary_statistics_are_not_fitted_as_cases(tmp_path):
    moments = {"_group": 1, "_type": [1, 2, 3, 3], "x": [80, 0.2, 1.1, 0.4], "y": [80, 1.5, 0.4, 2.0]}
    pyreadstat.write_dta(pd.DataFrame(moments), tmp_path / "data.dta")
    with pytest.raises(ss.SemError, match=r"Stata summary statistics.*sample_cov"):
        ss.Model("y ~ x", tmp_path / "data.dta")


@pytest.mark.parametrize("name", ["data.dta", "data.sav"])
def test_the_encoding_of_a_statistics_program(name, tmp_path):
    path, frame = tmp_path / name, pd.DataFrame({"city": ["Qwerty"], "x": [1.0]})
    if name == "data.dta":
        frame.to_stata(path, version=114, write_index=False)
    else:
        pyreadstat.write_sav(frame, path)
    path.write_bytes(path.read_bytes().replace(b"Qwerty", "Москва".encode("cp1251")))
    assert ss.read_data(path, encoding="cp1251").city[0] == "Москва"


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", ["data.csv", "data.xlsx"])
def test_reading_gives_no_warning(name, tmp_path):
    assert_clean(write(CLEAN, tmp_path / name))
