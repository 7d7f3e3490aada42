"""Labels, comments and group names never become code."""

import re

import cases
import pytest

import semsyntax as ss


def test_a_groups_label_never_reaches_code():
    frame = cases.simulated().replace({"north": "n\n} target += 1; {"})
    model = ss.Model("a ~ x", frame, group="site")
    assert "target += 1;" not in model.code("stan") + model.code("jags")


each_attack = pytest.mark.parametrize(
    "attack", ["*/ target += 77; /*", "\\n target += 77;", "); target += 77; (", "{{ 7*11 }}"]
)


def statements(model):
    return re.sub("//.*", "", model.code("stan")) + re.sub("#.*", "", model.code("jags"))


@each_attack
@pytest.mark.parametrize(
    ("frame", "harmless"),
    [
        ('y ~ label("{}")*x', "k"),
        ('y ~ "{}"*x', "k"),
        ('y ~ prior("normal(0, 1) {}")*x', "T(0,)"),
        ("group: {}\ny ~ x\ngroup: b\ny ~ x", "a"),
    ],
)
def test_code_in_place_of_a_name_or_a_prior_is_refused(frame, harmless, attack):
    assert "slope" in statements(ss.Model(frame.format(harmless)))  # so the attack is what is refused
    with pytest.raises(ss.ModelSyntaxError, match="Line 1"):
        ss.Model(frame.format(attack)).code()


@each_attack
def test_a_comment_leaves_no_trace(attack):
    for backend in "stan", "jags":
        assert ss.Model(f"y ~ x # {attack}").code(backend) == ss.Model("y ~ x").code(backend)


@each_attack
def test_any_name_of_a_group_is_taken_and_changes_no_statement(attack):
    hostile, plain = (ss.Model("y ~ x", groups=[name, "b"]) for name in (f"a\n{attack}", "a"))
    assert attack in hostile.groups[0]
    assert statements(hostile) == statements(plain)
