"""A model that cannot be identified is refused before any sampling."""

import cases
import pytest

import semsyntax as ss
from semsyntax.inference.identification import check_identified
from semsyntax.numeric.density import Density


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("f =~ u1 + u2", "not identified.*'f =~ u2'"),
        ("f =~ NA*u1 + u2 + u3", "not identified.*'f ~~ f'"),
        ("f =~ u1 + u2 + u3\nf ~ 1", "not identified.*'f ~ 1'"),
        ("a ~ b\nb ~ a", "not identified.*'a ~ b'"),
        ("f =~ u1 + u2 + u3\nu1 ~~ 0*u1\nu2 ~~ 0*u2", "too little residual variance for 'u1' and 'u2'"),
        ("a ~ 1*b\nb ~ 1*a", "singular"),
        ("f =~ NA*k*u1 + j*u2 + u3\nk == 2*j", "not identified.*'f ~~ f'"),
        ("k <~ x + z\na ~ w", "not identified.*'k <~ z'"),
        ("a ~~ 1*a + 2*b\nb ~~ 1*b", "No parameter values"),
    ],
)
def test_hopeless_models_are_refused_before_sampling(text, words):
    with pytest.raises(ss.SemError, match=words):
        ss.sem(text, cases.simulated())


def test_a_users_prior_can_identify_a_model():
    plan = ss.Model('f =~ u1 + prior("normal(1, 0.1)")*u2', cases.simulated())._plan
    assert check_identified(Density(plan)) is None
