"""Without PyJAGS, a JAGS fit says at once how to get it, and everything else works."""

from types import SimpleNamespace

import cases
import pytest

import semsyntax as ss
from semsyntax.backends.jags import availability


@pytest.mark.parametrize(
    ("python", "system", "machine", "words"),
    [
        ((3, 15), "Linux", "x86_64", r"needs Python 3\.14: run `uv venv --python 3\.14`"),
        ((3, 15), "Windows", "AMD64", "no build for Windows"),
        ((3, 14), "Linux", "riscv64", "no build for Linux on riscv64"),
        ((3, 14), "Linux", "aarch64", "not installed. Run `pip install"),
    ],
)
def test_the_error_names_the_remedy_before_any_work(python, system, machine, words, monkeypatch):
    model = cases.small("regression")
    monkeypatch.setattr(availability, "find_spec", lambda _: None)
    monkeypatch.setattr(availability, "sys", SimpleNamespace(version_info=python))
    monkeypatch.setattr(
        availability, "platform", SimpleNamespace(system=lambda: system, machine=lambda: machine)
    )
    monkeypatch.setattr(ss.model, "fit_model", None)
    with pytest.raises(ss.SemError, match=f'{words}.*backend="stan"') as caught:
        model.fit("jags")
    assert "\n" not in str(caught.value)
    assert "model" in model.code("jags")
