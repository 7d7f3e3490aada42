"""The default priors are the same under every scaling of the factors, and pull on nothing."""

import cases
import numpy as np
import pandas as pd
import pytest
import recovery
from scipy import stats

import semsyntax as ss

KINDS = ["=~", "~", "~~"]
GROUPS = {"group": "site", "group_equal": ["loadings", "intercepts"]}


def in_term_order(fit):
    return fit.estimates(standardized=True).sort_values(["block", "op", "lhs", "rhs"])


@pytest.mark.parametrize(("paths", "options"), [("", {}), ("g ~ f + x", {}), ("g ~ f", GROUPS)])
def test_any_marker_and_std_lv_give_one_posterior_and_one_marginal_likelihood(paths, options):
    frame = cases.simulated(100 if options else 50)
    scalings = [
        ("f =~ u1 + u2 + u3\ng =~ v1 + v2 + v3\n", False),
        ("f =~ u3 + u1 + u2\ng =~ v2 + v3 + v1\n", False),
        ("f =~ u1 + u2 + u3\ng =~ v1 + v2 + v3\n", True),
    ]
    first, *others = (
        ss.sem(text + paths, frame, std_lv=std_lv, random_seed=seed, **options)
        for seed, (text, std_lv) in enumerate(scalings)
    )
    for other in others:
        cases.assert_same_estimates(in_term_order(first), in_term_order(other), KINDS)
        factor = ss.bayes_factor(first, other)
        assert abs(factor.value) < 4.5 * factor.mcse


@pytest.mark.parametrize("std_lv", [False, True])
def test_the_marginal_likelihood_is_the_mean_likelihood_under_the_documented_prior(std_lv):
    """The prior is drawn here as docs/priors.md describes it, with correlated covariates."""
    rng, size, draws = np.random.default_rng(0), 8, 1_000_000
    x, z, noise, *errors = rng.standard_normal((5, size))
    z = 0.8 * x + 0.6 * z
    frame = pd.DataFrame({"x": x, "z": z, "p": x + noise + errors[0], "q": x + noise + errors[1]})
    frame -= frame.mean()
    text = 'f =~ p + q\nf ~ x + z\np ~~ 1*p\nq ~~ 1*q\np + q ~ prior("normal(0, 0.001)")*1'
    model = ss.Model(text, frame, std_lv=std_lv)

    covariates, outcomes = frame[["x", "z"]].to_numpy(), frame[["p", "q"]].to_numpy()
    whitened = covariates @ np.linalg.inv(np.linalg.cholesky(covariates.T @ covariates / size)).T
    direction = rng.standard_normal((draws, 3))
    direction /= np.linalg.norm(direction, axis=1, keepdims=True)
    loadings = 3 * outcomes.std(axis=0) * rng.standard_normal((draws, 2))
    residuals = outcomes - (direction[:, :2] @ whitened.T)[:, :, None] * loadings[:, None, :]
    shock = loadings * direction[:, 2:]
    growth = 1 + np.square(shock).sum(axis=1)
    squares = (
        np.square(residuals).sum(axis=(1, 2)) - np.square(np.matvec(residuals, shock)).sum(axis=1) / growth
    )
    likelihood = np.exp(-squares / 2 - size * np.log(2 * np.pi * np.sqrt(growth)))

    found = model.fit("jags", random_seed=1).log_marginal_likelihood()
    error = np.hypot(found.mcse, likelihood.std() / likelihood.mean() / np.sqrt(draws))
    assert error < 0.05
    assert found.value == pytest.approx(np.log(likelihood.mean()), abs=4 * error)


@pytest.fixture(scope="module")
def useless_marker():
    rng = np.random.default_rng(0)
    x = rng.standard_normal(300)
    factor = 0.4 * x + 0.92 * rng.standard_normal(300)
    frame = pd.DataFrame({f"y{k}": 0.75 * factor + 0.66 * rng.standard_normal(300) for k in range(7)}).assign(
        x=x
    )
    design, marker = np.column_stack([np.ones(300), frame]), rng.standard_normal(300)
    text = "f =~ m + " + " + ".join(frame.filter(regex="y")) + "\nf ~ b*x"
    return text, frame.assign(m=marker - design @ np.linalg.lstsq(design, marker)[0])


@pytest.mark.parametrize(
    "sampler", [{}, {"backend": "jags"}, {"backend": "jags", "form": "overparameterized"}]
)
def test_a_marker_that_is_uncorrelated_with_everything(useless_marker, sampler):
    fit = ss.sem(*useless_marker, random_seed=1, **sampler)
    estimates = cases.by_term(fit.estimates(standardized=True))
    marker = estimates.loc["f=~m"]
    error = marker.sd / np.sqrt(marker.ess_bulk)
    assert abs(marker["mean"]) < 4.5 * error
    assert [marker.lower, marker.upper] == pytest.approx([-0.12, 0.12], abs=0.02)
    assert estimates.lower["f=~y0"] > 0.7 and estimates.lower["f~x"] > 0.3
    assert fit.probability("b > 0") == pytest.approx(0.5, abs=4.5 * 0.5 / np.sqrt(marker.ess_bulk))
    summary = str(fit.summary())
    assert "'f =~ m' sets no scale" in summary and "A better marker is y" in summary
    median = cases.by_term(fit.estimates())["median"]["f=~y0"]
    assert f"(m) {median:.3f}" in summary


def test_results_of_a_useless_marker_are_those_of_a_good_one(useless_marker):
    text, frame = useless_marker
    weak, good = (ss.sem(syntax, frame, random_seed=1) for syntax in (text, text.replace("m + y0", "y0 + m")))
    one, two = weak.criteria(), good.criteria()
    assert ((one.value - two.value).abs() < 4.5 * np.hypot(one.mcse, two.mcse)).all()
    largest = [fit.modification_indices().query("op == '~~'").mi.iloc[0] for fit in (weak, good)]
    assert largest[0] == pytest.approx(largest[1], rel=0.05)


def test_a_useless_marker_under_other_priors_is_named(useless_marker):
    with pytest.warns(ss.ConvergenceWarning, match="marker 'f =~ m' may be zero"):
        ss.sem(*useless_marker, priors="blavaan", random_seed=1)


def test_a_latent_basis_curve_whose_first_interval_is_flat():
    rng = np.random.default_rng(0)
    level, change = rng.normal(5, 1, 300), rng.normal(1, 0.4, 300)
    shape = [0, 0, 0.5, 1, 1.3]
    frame = pd.DataFrame(
        {
            f"t{k}": level + loading * change + 0.7 * rng.standard_normal(300)
            for k, loading in enumerate(shape)
        }
    )
    text = "i =~ 1*t0 + 1*t1 + 1*t2 + 1*t3 + 1*t4\ns =~ 0*t0 + 1*t1 + t2 + t3 + t4"
    growth, shown = (
        cases.by_term(ss.growth(text, frame, random_seed=1).estimates()).loc["s~1"],
        frame.t1 - frame.t0,
    )
    assert growth["mean"] == pytest.approx(shown.mean(), abs=0.3 * shown.sem())
    assert growth.sd == pytest.approx(shown.sem(), rel=0.15)


@pytest.mark.filterwarnings("ignore::semsyntax.ConvergenceWarning")  # the runs are short
def test_fifty_cases_give_nearly_unbiased_medians():
    """benchmarks/recovery.py measures this precisely. Wide independent priors are biased by 0.24."""
    table = recovery.by_fit(recovery.run("one_factor", [50], 40, draws=250))
    loadings, variance = table.loc["loading"], table.loc["factor variance"]
    assert abs(loadings.bias.mean()) < 0.05 + 2 * loadings.bias.sem() < 0.15
    assert stats.binom.cdf(variance.covered.sum(), len(variance), 0.93) > 0.02


@pytest.mark.parametrize(
    ("text", "term", "predictors"),
    [
        ("t2 ~ 1*t1 + 0*1\nt2 ~~ 0*t2\nchange =~ 1*t2\nchange ~ 1 + t1\ny ~ change", "y~change", ["change"]),
        ("first =~ t1\nsecond =~ t2\ny ~ second + first", "y~second", ["t2", "t1"]),
    ],
)
def test_the_change_of_a_stable_trait_has_no_pull_on_its_slope(text, term, predictors):
    rng = np.random.default_rng(0)
    first, change = rng.normal(50, 10, 100), rng.normal(0, 0.3, 100)
    frame = pd.DataFrame({"t1": first, "t2": first + change, "y": change + rng.normal(0, 0.45, 100)})
    design = frame.assign(change=change, one=1)[[*predictors, "one"]]
    slope = cases.by_term(ss.sem(text, frame, random_seed=1).estimates()).loc[term]
    assert slope["mean"] == pytest.approx(np.linalg.lstsq(design, frame.y)[0][0], abs=0.1 * slope.sd)
