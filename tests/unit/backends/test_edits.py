"""What an edit of a Stan program leaves known."""

import cases

from semsyntax.backends.stan.text import same_likelihood


def test_an_edit_of_the_likelihood_is_told_from_one_of_the_priors():
    code = cases.small("regression").code("stan")
    assert same_likelihood(code, code.replace("  // Priors\n", "  slope_a_x ~ normal(0, 1);  // mine\n"))
    assert not same_likelihood(
        code, code.replace("target += log_likelihood(", "target += 2 * log_likelihood(")
    )
