"""The Python in the manual runs and shows what the text says, and its links and lists are whole."""

import re
import runpy

import cases
import numpy as np
import pytest
from scipy import stats

import semsyntax as ss

PAGES = {path.name: path for path in [cases.ROOT / "README.md", *sorted((cases.ROOT / "docs").glob("*.md"))]}
CODE = {
    name: re.findall(r"```python\n(.*?)```", path.read_text(encoding="utf-8"), re.DOTALL)
    for name, path in PAGES.items()
}

CHECKED = ("tutorial.md", "code.md")  # each has a test of its own


@pytest.fixture
def run_page(tmp_path, monkeypatch, capsys):
    """Run a page's code, check what every page must do, and return its variables."""

    def run(page):
        monkeypatch.chdir(tmp_path)
        code = "\n".join(CODE[page])
        (tmp_path / "page.py").write_text(code, encoding="utf-8")
        names = runpy.run_path("page.py")  # in which a fit that does not converge is an error
        assert bool(capsys.readouterr().out) == ("print(" in code)
        for file in re.findall(r'\.(?:savefig|save|report|to_\w+)\("([\w.]+)"', code):
            assert (tmp_path / file).stat().st_size, file
        return names

    return run


@pytest.mark.parametrize("page", [name for name, blocks in CODE.items() if blocks and name not in CHECKED])
def test_page_runs(page, run_page):
    run_page(page)


def test_the_tutorial_shows_what_it_says(run_page):
    names = run_page("tutorial.md")
    mediation, fits, looic = names["fit"], names["fits"], names["table"].value
    assert str(mediation.summary()).startswith("semsyntax: the sampler converged")
    assert names["data"].grade.isna().sum() == 1 and len(mediation.casewise_criteria()) == len(names["data"])
    assert looic["scalar"] > looic["metric"] and looic.idxmin() == "partial"
    intercepts = fits["scalar"].modification_indices().query("op == '~1'")
    freed = {term.split()[0] for term in names["steps"]["partial"]["group_partial"]}
    assert set(intercepts.lhs.unique()[:2]) == freed
    assert fits["partial"].fit_indices()["mean"]["ppp"] < 0.05  # the best of the set still fits badly
    assert (names["scale"].estimates().op == "|").sum() == 4 * 5
    assert ss.load("scale.nc").estimates().equals(names["scale"].estimates())


def test_the_guide_to_the_code_makes_a_student_t_model(run_page, monkeypatch):
    monkeypatch.setenv("CPPFLAGS", "-O1")  # for a shorter compile
    names = run_page("code.md")
    model, robust = names["model"], names["robust"]
    shown = re.search(r"```stan\n(.*?)```", PAGES["code.md"].read_text(encoding="utf-8"), re.DOTALL)[1]
    assert shown.partition("\n")[2] == model.code("stan").partition("\n")[2]  # but for the version
    assert len(set(names["code"].splitlines()) - set(model.code("stan", casewise=True).splitlines())) == 2

    robust.save("robust.nc")
    robust = ss.load("robust.nc")
    assert "Added by the Edit" in str(robust.summary())
    draw = robust.idata.posterior.to_dataset().isel(chain=0, draw=0)
    (a, b, c), (first, second) = draw.regression.to_numpy(), draw.intercept.to_numpy()
    data = ss.datasets.democracy()
    residuals = np.column_stack([data.y1 - first - a * data.x1, data.y5 - second - b * data.y1 - c * data.x1])
    expected = stats.multivariate_t.logpdf(residuals, shape=np.diag(draw.variance), df=float(draw.df))
    np.testing.assert_allclose(robust.idata.log_likelihood.y[0, 0], expected, atol=1e-7)
    with pytest.raises(ss.SemError, match="changes more than the priors"):
        robust.criteria()


def test_links_lead_somewhere():
    for path in PAGES.values():
        for target, anchor in re.findall(r"\]\(([\w./-]*)(?:#([\w-]+))?\)", path.read_text(encoding="utf-8")):
            text = (path.parent / (target or path.name)).read_text(encoding="utf-8", errors="replace")
            headings = [title.lower().replace(" ", "-") for title in re.findall(r"(?m)^#+ (.*)", text)]
            assert not anchor or anchor in headings, (path.name, anchor)


def test_the_api_page_has_every_public_name():
    words = set(re.findall(r"\w+", PAGES["api.md"].read_text(encoding="utf-8")))
    public = {name for name in (*ss.__all__, *dir(ss.Model), *dir(ss.Fit)) if not name.startswith("_")}
    assert not public - words
