"""What the analyzer finds in a model, and how it says so."""

import cases
import pytest

import semsyntax as ss


@pytest.mark.parametrize(
    ("name", "psi_diagonal", "theta_diagonal", "form"),
    [
        ("cfa", False, True, "woodbury"),
        ("democracy", True, False, "covariance"),
        ("growth", False, True, "woodbury"),
        ("dual_change", False, True, "woodbury"),
    ],
)
def test_examples(name, psi_diagonal, theta_diagonal, form):
    structure = cases.example(name).structure
    assert structure.b_lower_triangular
    assert (structure.psi_diagonal, structure.theta_diagonal, structure.blocks[0].forms[0]) == (
        psi_diagonal,
        theta_diagonal,
        form,
    )


def test_an_order_is_found_whatever_the_written_one():
    structure = ss.Model("d ~ c\nb ~ a\nc ~ b\na ~ x").structure
    assert structure.b_lower_triangular
    assert structure.blocks[0].structural == ("a", "b", "c", "d")
    assert structure.blocks[0].forms[0] == "precision"


def test_feedback_is_named_unless_a_zero_cuts_it():
    structure = ss.Model("a ~ c + x\nb ~ a\nc ~ b\nd ~ c").structure
    assert not structure.b_lower_triangular
    assert "feedback among {a, b, c}" in str(structure)
    assert ss.Model("a ~ 0*c + x\nb ~ a\nc ~ b").structure.b_lower_triangular


def test_blocks_and_shortcuts_in_words():
    text = str(cases.example("democracy").structure)
    assert "Θ has the blocks {y1, y5}, {y2, y4, y6, y8} and {y3, y7}." in text
    assert "forward substitution" in text
    assert "a 4 × 4 matrix is factored, not the 24 × 24" in str(cases.example("dual_change").structure)


def test_orthogonal_makes_psi_diagonal():
    assert cases.example("cfa", orthogonal=True).structure.psi_diagonal


def test_zero_variances_rule_out_the_inverses():
    structure = cases.small("single_indicator").structure
    assert structure.zero_variances == ("a",)
    assert structure.blocks[0].forms == ("covariance",)


def test_a_variable_with_no_variance_has_no_covariance():
    assert cases.small("fixed_slope").structure.blocks[0].dropped_covariances == ("i ~~ s",)
    with pytest.raises(ss.ModelSyntaxError, match="impossible"):
        ss.Model(cases.SMALL["fixed_slope"][0] + "\ni ~~ s").code()
