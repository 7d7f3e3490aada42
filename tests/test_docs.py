"""The Python in the manual and in examples/ runs, and the manual's links and lists are whole."""

import re
import runpy
import subprocess
import sys

import cases
import pytest

import semsyntax as ss

PAGES = {path.name: path for path in [cases.ROOT / "README.md", *sorted((cases.ROOT / "docs").glob("*.md"))]}
CODE = {
    name: re.findall(r"```python\n(.*?)```", path.read_text(encoding="utf-8"), re.DOTALL)
    for name, path in PAGES.items()
}


@pytest.mark.parametrize("page", [name for name, blocks in CODE.items() if blocks])
def test_page_runs(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "page.py").write_text("\n".join(CODE[page]), encoding="utf-8")
    assert runpy.run_path("page.py")["ss"] is ss


@pytest.mark.parametrize(
    ("script", "arguments", "printed"),
    [
        ("democracy", "", "JAGS: Gibbs"),
        ("jags_beside_stan", "--models democracy --out .", "Stan and JAGS agree"),
        ("stereotype_threat", "--replications 1 --backends stan --out .", "0 fits did not converge"),
        ("power_analysis", "--replications 2", "coverage"),
    ],
)
def test_example_runs(script, arguments, printed, tmp_path):
    command = [sys.executable, cases.ROOT / "examples" / f"{script}.py", *arguments.split()]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=900)
    assert printed in done.stdout and not done.returncode, done.stderr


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
