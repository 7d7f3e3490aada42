"""Labels, comments and group names never become code."""

import re

import cases
import pytest

import semsyntax as ss


def test_a_groups_label_never_reaches_code():
    frame = cases.simulated().replace({"north": "n\n} target += 1; {"})
    model = ss.Model("a ~ x", frame, group="site")
    assert "target += 1;" not in model.code("stan") + model.code("jags")


@pytest.mark.parametrize(
    "attack", ["*/ target += 77; /*", "\\n target += 77;", "); target += 77; (", "{{ 7*11 }}"]
)
@pytest.mark.parametrize(
    "frame",
    [
        'y ~ label("{}")*x',
        'y ~ "{}"*x',
        'y ~ prior("normal(0, 1) {}")*x',
        "group: {}\ny ~ x\ngroup: b\ny ~ x",
        "y ~ x # {}",
    ],
)
def test_no_text_becomes_code(frame, attack):
    try:
        model = ss.Model(frame.format(attack))
        code = re.sub("//.*", "", model.code("stan")) + re.sub("#.*", "", model.code("jags"))
    except ss.SemError as error:
        assert "Line" in str(error)
    else:
        assert not re.search(r"\b77\b", code)
