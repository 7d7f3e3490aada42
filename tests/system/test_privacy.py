"""Nothing that is printed or written from a fit names a case, unless that is asked for."""

from functools import cache

import cases
import numpy as np
import pytest

import semsyntax as ss


@cache
def by_address():
    frame = cases.simulated(120).rename(index="person{}@example.org".format)
    frame.loc["person7@example.org", ["a", "x"]] = np.nan
    frame.loc[["person3@example.org", "person9@example.org"], "site"] = None
    return frame


def test_nothing_that_is_printed_or_written_names_a_case(tmp_path):
    model = ss.Model("a ~ x", by_address(), group="site")
    fit = model.fit(random_seed=1)
    fit.report(tmp_path / "report.html")
    for backend in ("stan", "jags"):
        model.export(tmp_path / backend, backend)
    summary = fit.summary()
    summaries = [str(summary), summary.to_markdown(), summary.to_latex(), summary.to_html()]
    assert all("1 row with no value" in text and "2 rows in none of the groups" in text for text in summaries)
    others = [summary.to_csv(), repr(fit), repr(fit.diagnostics), repr(model), model._repr_html_()]
    files = [path.read_text(encoding="utf-8") for path in tmp_path.rglob("*.*")]
    assert not [text for text in summaries + others + files if "example.org" in text]


def test_the_rows_left_out_are_named_on_request():
    left_out = ss.sem("a ~ x", by_address(), group="site", random_seed=1).left_out()
    assert list(left_out.items()) == [
        ("person3@example.org", "in none of the groups"),
        ("person7@example.org", "with no value on any of the model's variables"),
        ("person9@example.org", "in none of the groups"),
    ]
    cov = cases.simulated()[["a", "x"]].cov()
    assert ss.sem("a ~ x", sample_cov=cov, sample_nobs=80, random_seed=1).left_out().empty


def test_the_warning_about_failed_fits_names_no_case():
    frame = by_address().assign(a=lambda d: d.a.mask(d.index == "person5@example.org", np.inf))
    with pytest.warns(UserWarning, match="1 of 1 fits failed") as warned:
        table = ss.fit_many([frame], syntax="a ~ x", progress=False)
    assert "example.org" not in str(warned[0].message) and "not a finite number" in table.error[0]
