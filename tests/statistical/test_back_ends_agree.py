"""Stan and JAGS, which share no likelihood code, give one posterior."""

import cases
import numpy as np
import pandas as pd
import pytest

import semsyntax as ss
from semsyntax.families.normal.jags import marginal


def test_back_ends_agree_on_tied_covariances_among_indicators():
    """In the marginal form. The other takes minutes to converge, and has "tied_residuals" instead."""
    model = cases.small("tied_covariances")
    cases.assert_same_posterior(model.fit(random_seed=1), model.fit("jags", form="marginal", random_seed=1))


def test_the_printed_program_samples_the_same_posterior():
    model = cases.small("growth_covariates")
    cases.assert_same_posterior(model.fit("jags", specialize=True, random_seed=1), model.fit(random_seed=1))


BACKENDS = ["stan", "jags"]


def three_factors(n, correlation, seed):
    rng = np.random.default_rng(seed)
    factors = rng.multivariate_normal(np.zeros(3), correlation + (1 - correlation) * np.eye(3), n)
    items = np.repeat(factors, 3, axis=1) + 0.6 * rng.standard_normal((n, 9))
    return ss.Model(
        cases.syntax("three_factors"), pd.DataFrame(items, columns=[f"x{k}" for k in range(1, 10)])
    )


def test_back_ends_agree_with_forty_cases():
    model = three_factors(40, 0.3, seed=1)
    cases.assert_same_posterior(*(model.fit(backend, random_seed=1) for backend in BACKENDS))


def test_back_ends_agree_on_three_factors_that_correlate_highly():
    model = three_factors(150, 0.8, seed=2)
    stan, jags = model.fit(random_seed=1), model.fit("jags", form="overparameterized", random_seed=1)
    cases.assert_same_posterior(stan, jags)
    cases.assert_same_posterior(stan, jags, standardized=True)
    correlations = cases.by_term(jags.estimates(standardized=True))["mean"]
    assert correlations[["visual~~textual", "visual~~speed", "textual~~speed"]].min() > 0.7


@pytest.mark.parametrize(
    "name",
    [
        "observed_loop",
        "three_loop",
        "latent_loop",
        "std_lv",
        "mimic",
        "single_indicator",
        "single_indicator_free_loading",
        "change_score",
        "ties_across_matrices",
        "tied_residuals",
        "fixed_covariance",
        "unlike_groups",
        "wiggle",
        "missing_in_groups",
        "missing_covariates",
        "missing_in_a_loop",
        "effects_coding",
        "nonlinear_equalities",
        "inequalities",
        "truncated_priors",
    ],
)
def test_back_ends_agree(name):
    model = cases.small(name)
    stan = model.fit(random_seed=1)
    for form in ["overparameterized", "marginal"][: 2 - bool(marginal.obstacle(model._plan))]:
        jags = model.fit("jags", form=form, random_seed=1)
        assert stan.converged and jags.converged
        cases.assert_same_posterior(stan, jags)


def test_back_ends_agree_on_change_scores_with_uncentred_means():
    """The factors' means must move with the self-feedback, and 150 cases are pooled into a few rows."""
    rng = np.random.default_rng(0)
    state, slope = 6 + rng.standard_normal(150), 2 + 0.5 * rng.standard_normal(150)
    columns, lines = {}, ["s =~ 1*d1 + 1*d2 + 1*d3", "p0 + s ~ NA*1", "p0 ~~ s"]
    for wave in range(4):
        columns[f"y{wave}"] = state + 0.4 * rng.standard_normal(150)
        state = state + slope - 0.25 * state
        lines += [f"p{wave} =~ 1*y{wave}", f"y{wave} ~ 0*1", f"y{wave} ~~ e*y{wave}"]
        if wave:
            lines += [f"p{wave} ~ 1*p{wave - 1}", f"d{wave} =~ 1*p{wave}", f"d{wave} ~ b*p{wave - 1}"]
            lines += [f"p{wave} ~~ 0*p{wave}", f"d{wave} ~~ 0*d{wave}"]
    model = ss.Model("\n".join(lines), pd.DataFrame(columns))
    jags = model.fit("jags", form="overparameterized", random_seed=1)
    cases.assert_same_posterior(model.fit(random_seed=1), jags)
