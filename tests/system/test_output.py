"""Plots, exported summaries and the report."""

import io
from functools import cache
from html.parser import HTMLParser

import cases
import numpy as np
import pandas as pd
import pytest

import semsyntax as ss

HOSTILE = r"<script>alert(1)</script> $\bad{$ | [x](y) & 50%"


@cache
def hostile_fit():
    frame = cases.simulated(200).replace({"north": HOSTILE})
    return ss.sem(
        "f =~ u1 + c(k, j)*u2 + u3 + u4\nless := -k  # </pre><script>", frame, group="site", random_seed=1
    )


def test_plots_draw_the_fit_and_keep_labels_as_text():
    fit = hostile_fit()
    residuals, priors = fit.plot_residuals(), fit.plot_priors("k")
    np.testing.assert_allclose(
        np.sort(residuals.axes[0].images[0].get_array().compressed()),
        np.sort(fit.residuals().query("block == 1")["mean"]),
    )
    x, density = priors.axes[0].lines[0].get_data()
    scale = fit._posterior.plan.parameters[0].prior.arguments[1]
    np.testing.assert_allclose(density, np.exp(-0.5 * (x / scale) ** 2) / scale / np.sqrt(2 * np.pi))
    compared = ss.plot_comparison(ss.compare({HOSTILE: fit, "same": fit}, "dic"))
    for figure in (residuals, priors, compared, fit.plot_paths(), fit.plot_predictive()):
        assert figure._repr_png_().startswith(b"\x89PNG")


def tags(page):
    found, parser = [], HTMLParser()
    parser.handle_starttag = lambda tag, attributes: found.append((tag, dict(attributes)))
    parser.feed(page)
    return found


def test_the_report_is_whole_and_has_no_markup_of_the_users(tmp_path):
    fit = hostile_fit()
    fit.report(tmp_path / "fit.html")
    page = (tmp_path / "fit.html").read_text(encoding="utf-8")
    for part in (
        "brmsea",
        "looic",
        "parameters {",
        "<th>Seed</th><td>1<",
        "student_t(3",
        "&lt;script&gt;alert",
    ):
        assert part in page
    assert [
        attributes["src"][:19] for _, attributes in tags(page) if "src" in attributes or "href" in attributes
    ] == ["data:image/svg+xml;"]
    for text in (page, fit.summary()._repr_html_(), ss.Model("y ~ x # <script>")._repr_html_()):
        assert "script" not in dict(tags(text)) and "table" in dict(tags(text))


def test_exported_summaries():
    summary, mean = hostile_fit().summary(), hostile_fit().estimates()["mean"][1]
    assert (
        f"| f =\\~ u2 (k) | {mean:.3f} |" in summary.to_markdown() and r"\<script\>" in summary.to_markdown()
    )
    assert (
        f"u2 (k) & {mean:.3f} &" in summary.to_latex() and r"\$\textbackslash{}bad\{\$" in summary.to_latex()
    )
    table = pd.read_csv(io.StringIO(summary.to_csv()))
    assert (table["mean"][1], table.op[1], table.rhs.iloc[-1]) == (pytest.approx(mean), "=~", "'-k")
