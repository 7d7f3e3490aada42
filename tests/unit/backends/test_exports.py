"""An export says truly what its files reveal of single cases."""

import json

import cases
import numpy as np
import pytest

import semsyntax as ss


def exported(folder, model, *arguments, **options):
    """The text of each file, with the README on one line."""
    model.export(folder, *arguments, **options)
    files = {path.name: path.read_text(encoding="utf-8") for path in folder.iterdir()}
    return files | {"README.txt": " ".join(files["README.txt"].split())}


def rows_shown(column, text):
    """How many of a column's values are in the text, to ten digits."""
    return sum(repr(value)[:11] in text for value in column.dropna())


@pytest.mark.parametrize(("lacking", "shown"), [(0, 0), (1, 1), (30, 0)])
def test_a_stan_export_says_whether_missing_values_expose_cases(tmp_path, lacking, shown):
    frame = cases.simulated().assign(b=lambda d: d.b.mask(d.index < lacking))
    files = exported(tmp_path, ss.Model("a + b ~ x", frame))
    assert rows_shown(frame.a, "".join(files.values())) == rows_shown(frame.a, files["data.json"]) == shown
    assert ("No file here holds individual cases" in files["README.txt"]) == (not shown)
    assert ("data.json HOLDS INDIVIDUAL CASES" in files["README.txt"]) == bool(shown)
    assert (f": {shown} in all" in files["README.txt"]) == bool(shown)


def test_a_stan_export_of_an_ordinal_model_says_that_it_holds_cases(tmp_path):
    files = exported(tmp_path, cases.ordinal("probit"))
    assert rows_shown(cases.simulated(120).x, files["data.json"]) == 120
    assert "data.json HOLDS INDIVIDUAL CASES" in files["README.txt"]
    assert max(np.size(value) for value in json.loads(files["init_1.json"]).values()) == 2  # the thresholds


def test_a_casewise_export_says_that_it_holds_cases(tmp_path):
    files = exported(tmp_path, cases.small("regression"), casewise=True)
    assert rows_shown(cases.simulated().a, files["data.json"]) == 80
    assert "data.json HOLDS INDIVIDUAL CASES" in files["README.txt"]


def test_a_stan_export_of_two_levels_says_that_it_can_reveal_cases(tmp_path):
    files = exported(tmp_path, cases.two_level("random_intercept", 5))
    assert rows_shown(cases.clustered(5).a, files["data.json"]) == 1  # the only cluster of one
    assert "data.json CAN REVEAL INDIVIDUAL CASES" in files["README.txt"]


@pytest.mark.parametrize(("text", "has_scores"), [("u1 ~ x", False), ("f =~ u1 + u2 + u3", True)])
def test_a_jags_export_says_which_files_hold_cases(tmp_path, text, has_scores):
    files = exported(tmp_path, ss.Model(text, cases.simulated()), "jags")
    assert rows_shown(cases.simulated().u1, files["data.R"]) == 80
    assert "data.R HOLDS INDIVIDUAL CASES" in files["README.txt"]
    assert (files["init_1.R"].count(",") >= 79) == has_scores
    assert ("The init files REVEAL" in files["README.txt"]) == has_scores


def test_a_jags_export_of_moments_holds_no_cases(tmp_path):
    frame, text = cases.simulated()[["u1", "u2", "u3"]], "f =~ u1 + u2 + u3"
    of_moments = ss.Model(text, sample_cov=frame.cov(), sample_mean=frame.mean(), sample_nobs=80)
    for files in (
        exported(tmp_path / "marginal", ss.Model(text, frame), "jags", form="marginal"),
        exported(tmp_path / "moments", of_moments, "jags"),
    ):
        assert rows_shown(frame.u1, "".join(files.values())) == 0
        assert "No file here holds individual cases" in files["README.txt"]


def test_an_export_does_not_join_one_that_may_hold_cases(tmp_path):
    model = cases.small("regression")
    model.export(tmp_path, "jags")
    with pytest.raises(ss.SemError, match=r"has data\.R from an export for JAGS"):
        model.export(tmp_path, overwrite=True)


def test_a_jags_export_monitors_what_follows_from_equalities(tmp_path):
    script = exported(tmp_path, cases.small("effects_coding"), "jags")["run.jags"]
    assert all(f"monitor load_f_u{k}," in script for k in (1, 2, 3))


def test_stan_starts_with_the_factors_facing_as_they_are_reported(tmp_path):
    frame = cases.simulated().assign(u1=lambda data: -data.u1)  # so the first item faces against the rest
    inits = json.loads(exported(tmp_path, ss.Model("f =~ u1 + u2 + u3", frame, std_lv=True))["init_1.json"])
    assert inits["load_f_u1"] > 0 > inits["load_f_u2"]
