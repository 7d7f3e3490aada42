"""What an edit of a Stan program leaves known."""

import cases
import pytest

from semsyntax.backends import BACKENDS


def keeps_likelihood(model, old, new, casewise=False):
    code = model.code("stan", casewise=casewise)
    assert old in code
    return BACKENDS["stan"].keeps_likelihood(model._specification.family, model._plan, code.replace(old, new))


@pytest.mark.parametrize("casewise", [False, True])
@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("lprior += normal_lpdf(slope_a_x", "lprior += cauchy_lpdf(slope_a_x"),
        ("target += lprior;", "target += lprior;\n  slope_a_x ~ normal(0, 1);  // mine"),
        ("target += lprior;", "target += lprior;\n  target += normal_lpdf(slope_a_x | 0, 1);"),
    ],
)
def test_an_edit_of_the_priors_keeps_the_likelihood(old, new, casewise):
    assert keeps_likelihood(cases.small("regression"), old, new, casewise)


@pytest.mark.parametrize(
    ("old", "new", "casewise"),
    [
        ("target += multi_normal_sample_lpdf(", "target += 2 * multi_normal_sample_lpdf(", False),
        ("N, mu, Sigma)", "N / 2.0, mu, Sigma)", False),
        ("multi_normal_cholesky_lpdf(y[i] | ", "multi_student_t_cholesky_lpdf(y[i] | 4, ", True),
        ("target += sum(log_lik);", "target += sum(log_lik);\n  y[1] ~ normal(slope_a_x, 1);", True),
    ],
)
def test_any_other_edit_changes_it(old, new, casewise):
    assert not keeps_likelihood(cases.small("regression"), old, new, casewise)
