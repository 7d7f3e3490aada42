"""The command line gives what Python gives, and its exit codes tell the outcome."""

import io
import json
import subprocess
import sys

import cases
import pandas as pd
import pytest

import semsyntax as ss
from semsyntax.cli.commands import main


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    cases.simulated().to_csv("data.csv", sep=";", decimal=",")
    for name, text in {"one": "a ~ x + z", "two": "a ~ 0*x + z", "bad": "a ~ x +"}.items():
        (tmp_path / f"{name}.lav").write_text(text, encoding="utf-8-sig")
    return lambda line: (main(line.split()), *capsys.readouterr())


def test_fit_gives_what_python_gives(run, tmp_path):
    flags = "--group site --group-equal regressions --priors regression=normal(0,1)"
    flags += " --missing-codes -9,-99 --seed 3"
    code, out, _ = run(
        f"fit one.lav data.csv {flags} --format json --out f.nc --report f.html --diagram f.pdf"
    )
    options = {"group": "site", "group_equal": "regressions", "priors": {"regression": "normal(0, 1)"}}
    expected = ss.sem("a ~ x + z", cases.simulated(), random_seed=3, **options).estimates()["mean"]
    assert code == 0 and [row["mean"] for row in json.loads(out)["estimates"]] == pytest.approx(
        list(expected)
    )
    assert list(ss.load("f.nc").estimates()["mean"]) == pytest.approx(list(expected))
    assert (tmp_path / "f.pdf").read_bytes().startswith(b"%PDF") and "looic" in (
        tmp_path / "f.html"
    ).read_text()


def test_table_emit_and_compare(run):
    table = pd.read_csv(io.StringIO(run("table one.lav --ordered a=3 --format csv")[1]))
    assert list(table.query("op == '|'").rhs) == ["t1", "t2"]
    assert run("emit one.lav --backend jags") == (0, ss.Model("a ~ x + z").code("jags"), "")
    ranked = json.loads(run("compare two.lav one.lav data.csv --seed 1 --criterion dic --format json")[1])
    assert [row["model"] for row in ranked] == ["one.lav", "two.lav"]
    assert run("compare one.lav data.csv --backends --seed 1")[1].startswith("Stan and JAGS agree")
    assert "ready" in run("setup continuous")[1]


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("fit bad.lav data.csv", "bad.lav: Line 1, column 7"),
        ("fit none.lav data.csv", "Cannot read 'none.lav'"),
        ("fit one.lav none.csv", "Cannot read 'none.csv'"),
        ("fit one.lav data.csv --out data.csv", "would overwrite"),
        ("fit one.lav data.csv --report no/f.html", "folder that exists"),
        ("compare one.lav data.csv", "two or more"),
    ],
)
def test_bad_input(run, line, words):
    code, out, err = run(line)
    assert (code, out) == (2, "") and words in err


@pytest.mark.filterwarnings("default::semsyntax.ConvergenceWarning")
def test_a_fit_that_did_not_converge(run):
    code, out, err = run("fit one.lav data.csv --draws 10 --seed 1")
    assert code == 3 and "Regressions" in out and "NOT converge" in err


def test_emitting_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "semsyntax", "emit", "-"]
    done = subprocess.run(command, input="f =~ a + b + c", capture_output=True, text=True, check=True)
    imported = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert "lark" in imported and not imported & {
        "cmdstanpy",
        "pyjags",
        "arviz",
        "matplotlib",
        "scipy",
        "xarray",
    }


def test_names_and_real_values(run, tmp_path):
    frame = cases.simulated()[["a", "x", "z"]]
    frame.loc[:3, "x"] = -99
    frame.to_csv(tmp_path / "bare.dat", sep=" ", header=False, index=False)
    for flags, words in (("", "--names"), ("--names a,x,z", "'x' holds -99")):
        code, _, error = run(f"table one.lav bare.dat {flags}")
        assert code == 2 and words in error
    assert run("table one.lav bare.dat --names a,x,z --real-values -99,-9")[0] == 0
