"""JAGS accepts every program, and its processes start, fail and end cleanly."""

import subprocess
import sys

import cases
import pyjags
import pytest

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
