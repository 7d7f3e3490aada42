"""The Python in the manual runs and shows what the text says, and its links and lists are whole."""

import re
import runpy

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
