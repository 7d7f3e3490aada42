"""JAGS accepts every program, and its processes start, fail and end cleanly."""

import re
import subprocess
import sys

import cases
import numpy as np
import pyjags
import pytest
from scipy import special

import semsyntax as ss
from semsyntax.backends.jags import chains, run


@pytest.mark.parametrize("name", cases.SMALL)
def test_code_without_data_is_valid_and_univariate(name):
    code = cases.small(name, None).code("jags")
    assert pyjags.check_model(code)
    assert "dmnorm" not in code


@pytest.mark.parametrize("name", cases.ORDINAL)
def test_ordinal_code_without_data_is_valid(name):
    assert pyjags.check_model(cases.ordinal(name, None).code("jags"))


def test_the_marginal_form_is_chosen_printed_and_refused_by_name(tmp_path):
    model = cases.small("single_indicator_free_loading")
    fit = model.fit("jags", random_seed=1)
    fit.report(tmp_path / "fit.html")
    assert "marginal form" in str(fit.summary()) and "logdet" in (tmp_path / "fit.html").read_text("utf-8")
    assert "logdet" not in model.code("jags")
    assert pyjags.check_model(cases.small("mimic", None).code("jags", form="marginal"))
    with pytest.raises(ss.SemError, match="not supported with missing values"):
        cases.small("missing_indicators").fit("jags", form="marginal")
    with pytest.raises(ss.SemError, match="form is for backend='jags'"):
        model.fit(form="marginal")


def test_a_killed_chain_is_an_error_and_leaves_no_process(monkeypatch):
    seen, advance = [], run._advance

    def kill_one(running, *arguments):
        seen.extend(running.members)
        running.members[0]._process.kill()
        return advance(running, *arguments)

    monkeypatch.setattr(run, "_advance", kill_one)
    with pytest.raises(ss.SemError, match="JAGS chain stopped"):
        cases.small("regression").fit("jags", chains=2, random_seed=1)
    assert [chain._process.poll() is None for chain in seen] == [False, False]


def test_an_error_in_jags_reaches_the_user():
    job = {"code": "model { x ~ dnorm(y, 1) }", "data": {}, "inits": {}, "seed": 1}
    with pytest.raises(ss.SemError, match="Unknown variable y"), chains.open_chains(1, 1) as running:
        running.members[0].ask(job)


def test_a_script_needs_no_main_guard(tmp_path):
    path = cases.ROOT / "examples" / "data" / "holzinger.csv"
    call = f"ss.sem('x1 ~ x2', {str(path)!r}, backend='jags', chains=2, random_seed=1)"
    (tmp_path / "script.py").write_text(f"import semsyntax as ss\nprint({call}.converged)")
    assert (
        subprocess.run([sys.executable, tmp_path / "script.py"], capture_output=True, text=True).stdout
        == "True\n"
    )


@pytest.mark.parametrize("form", ["overparameterized", "marginal"])
def test_an_export_computes_what_a_fit_reports(form, tmp_path):
    """In the mirror image too, which the first loading's start puts it in."""
    text = "f =~ u1 + l*u2 + u3\nf ~ b*x\nu2 ~~ e*u2\nbl := b*l\nT := sqrt(e) + plogis(bl) + b"
    model = ss.Model(text, cases.simulated(), std_lv=True)
    model.export(tmp_path, "jags", form=form)
    script = (tmp_path / "run.jags").read_text(encoding="utf-8")
    data, inits = (read_dump(tmp_path / name) for name in ("data.R", "init_1.R"))
    if form == "overparameterized":
        inits |= {name: -value for name, value in inits.items() if re.match("load|slope|f$", name)}
    chain = pyjags.Model(
        (tmp_path / "model.jags").read_text(encoding="utf-8"),
        data=data,
        init=inits,
        chains=1,
        progress_bar=False,
        seed=1,
    )
    draws = {
        name: values.ravel()
        for name, values in chain.sample(500, re.findall(r"monitor (\w+)", script)).items()
    }
    assert (draws["load_f_u1"].mean() < 0) == (form == "overparameterized")
    slope, loading = draws["aligned_slope_f_x"], draws["aligned_load_f_u2"]
    assert slope.min() > 0 and loading.min() > 0
    np.testing.assert_allclose(draws["bl"], draws["slope_f_x"] * draws["load_f_u2"])
    np.testing.assert_allclose(draws["var_u2"], draws["sd_u2"] ** 2)
    np.testing.assert_allclose(draws["T_2"], draws["sd_u2"] + special.expit(slope * loading) + slope)


def read_dump(path):
    """The numbers and arrays of a file in R's dump format, without the generator's settings."""
    values = {}
    for name, text in re.findall(r'"(\w+)" <- (.*)', path.read_text(encoding="utf-8")):
        numbers, *shape = (
            np.array(part.split(","), float) for part in re.findall(r"c\(([^()]*)\)", text) or [text]
        )
        values[name] = numbers.reshape(shape[0].astype(int), order="F") if shape else numbers
    return values
