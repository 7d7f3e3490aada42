"""Marginal likelihoods against closed forms, quadrature and plain Monte Carlo over the prior."""

import cases
import numpy as np
import pytest
from scipy import special, stats

import semsyntax as ss


def assert_near(estimate, expected, error=0.0):
    assert estimate.mcse < 0.05
    assert abs(estimate.value - expected) < 4 * np.hypot(estimate.mcse, error) + 1e-3


@pytest.mark.parametrize("backend", ["stan", "jags"])
def test_normal_regression(backend):
    frame = cases.simulated(30)
    priors = {"regression": "normal(0, 2)", "intercept": "normal(1, 5)"}
    fit = ss.sem("a ~ x + z\na ~~ 2*a", frame, priors=priors, backend=backend, random_seed=1)
    design = frame[["x", "z"]].to_numpy()
    assert_near(
        fit.log_marginal_likelihood(),
        stats.multivariate_normal.logpdf(frame.a - 1, cov=4 * design @ design.T + 25 + 2 * np.eye(30)),
    )


def test_a_truncated_prior_on_a_precision():
    y = cases.simulated(15).w
    fit = ss.sem('w ~~ prior("gamma(3, 2) T(1,)")*w\nw ~ 0', y.to_frame(), random_seed=1)
    shape, rate = 3 + 15 / 2, 2 + (y**2).sum() / 2
    untruncated = (
        3 * np.log(2)
        - shape * np.log(rate)
        + special.gammaln(shape)
        - special.gammaln(3)
        - 7.5 * np.log(2 * np.pi)
    )
    kept = stats.gamma.logsf(1, shape, scale=1 / rate) - stats.gamma.logsf(1, 3, scale=0.5)
    assert_near(fit.log_marginal_likelihood(), untruncated + kept)


def over_the_prior(frame, matrices):
    """The log mean likelihood of centred cases over prior draws of their covariances, and its error."""
    matrices = matrices[np.linalg.eigvalsh(matrices)[:, 0] > 0]
    misfit = (np.linalg.inv(matrices) * (frame.T @ frame).to_numpy()).sum(axis=(1, 2))
    log_p = -0.5 * (len(frame) * np.linalg.slogdet(2 * np.pi * matrices).logabsdet + misfit)
    p = np.exp(log_p - log_p.max())
    return log_p.max() + np.log(p.mean()), p.std() / p.mean() / np.sqrt(len(p))


@pytest.mark.parametrize("pairs", [[(0, 1), (0, 2), (1, 3), (2, 3)], [(0, 1), (0, 2), (1, 2)]])
def test_patterned_and_full_correlation_matrices(pairs):
    names = ["u1", "u2", "v1", "v2"]
    frame = cases.simulated(8)[names].pipe(lambda d: (d - d.mean()) / d.std())
    lines = [f"{names[i]} ~~ {names[j]}" for i, j in pairs] + [
        f"{name} ~~ 1*{name}; {name} ~ 0" for name in names
    ]
    matrices, (rows, columns) = np.tile(np.eye(4), (400_000, 1, 1)), np.transpose(pairs)
    matrices[:, rows, columns] = matrices[:, columns, rows] = np.random.default_rng(0).uniform(
        -1, 1, (400_000, len(pairs))
    )
    assert_near(
        ss.sem("\n".join(lines), frame, random_seed=1).log_marginal_likelihood(),
        *over_the_prior(frame, matrices),
    )


@pytest.mark.parametrize("columns", [["u1", "u2"], ["u1", "w"]])
def test_both_mirror_images_of_a_factor_count(columns):
    frame = cases.simulated(25)[columns].pipe(lambda d: d - d.mean()).set_axis(["p", "q"], axis=1)
    text = "f =~ p + q\np ~~ 0.8*p\nq ~~ 0.8*q\np + q ~ 0"
    fit = ss.cfa(text, frame, std_lv=True, priors={"loading": "normal(0, 1)"}, random_seed=1)
    loadings = np.random.default_rng(0).standard_normal((400_000, 2, 1))
    assert_near(
        fit.log_marginal_likelihood(), *over_the_prior(frame, loadings @ loadings.mT + 0.8 * np.eye(2))
    )


def test_an_inequalitys_bayes_factor_is_its_posterior_over_its_prior_probability():
    options = {"priors": {"regression": "normal(0, 1)"}, "random_seed": 1}
    free, ordered = (
        ss.sem("a ~ p*x + q*z + r*w" + more, cases.simulated(15), **options)
        for more in ("", "; p > q; q > r")
    )
    share = free.probability("p > q & q > r")
    assert_near(ss.bayes_factor(ordered, free), np.log(6 * share), np.sqrt((1 - share) / share / 2000))


def test_democracy_against_itself():
    model = cases.example("democracy")
    assert_near(ss.bayes_factor(*(model.fit(random_seed=seed) for seed in (1, 2))), 0)


@pytest.mark.parametrize("std_lv", [True, False])
def test_the_bayes_factor_of_an_inequality_under_any_scaling(std_lv):
    text = cases.syntax("three_factors") + "\nvisual ~ b1*textual + b2*speed\n"

    def fitted(constraint):
        return ss.sem(text + constraint, cases.data("holzinger"), std_lv=std_lv, random_seed=1)

    free = fitted("")
    prior = ss.sem(text, cases.data("holzinger"), std_lv=std_lv, prior_only=True, random_seed=1)
    for hypothesis, chance in (("b1 > 0", 0.5), ("b1 > 0; b2 > 0", 0.25), ("b2 > b1", 0.5)):
        assert prior.probability(hypothesis) == pytest.approx(chance, abs=4 * 0.5 / np.sqrt(4000))
        share = free.probability(hypothesis)
        error = np.sqrt((1 - share) / share / 2000)
        assert_near(ss.bayes_factor(fitted(hypothesis), free), np.log(share / chance), error)
    # The slope is four SDs above zero, so under one draw in a thousand is below it.
    assert ss.bayes_factor(fitted("b1 < 0"), free).value < np.log(0.001 / 0.5)


def test_a_sign_that_can_be_read_in_two_ways_has_no_bayes_factor():
    frame = cases.simulated(200).assign(u1=lambda d: -d.u1)

    def fitted(items, constraint):
        return ss.sem(f"f =~ {items}; f ~ b*x; {constraint}", frame, std_lv=True, random_seed=1)

    with pytest.raises(ss.SemError, match="'f ~ x' can be read in two ways"):
        fitted("u1 + u2 + u3", "b > 0").log_marginal_likelihood()
    bounded = "lower(0)*u1 + u2 + u3"
    free = fitted(bounded, "")
    share = free.probability("b < 0")
    assert_near(
        ss.bayes_factor(fitted(bounded, "b < 0"), free),
        np.log(2 * share),
        np.sqrt((1 - share) / share / 2000),
    )


@pytest.mark.parametrize("prior", [stats.norm(0.3, 1), stats.norm(1, 0.5)])
def test_a_prior_on_the_loadings_that_favours_one_direction(prior):
    frame = cases.simulated(25)[["u1", "u2"]].pipe(lambda d: d - d.mean())
    text, written = (
        "f =~ u1 + u2\nu1 ~~ 0.8*u1\nu2 ~~ 0.8*u2\nu1 + u2 ~ 0",
        "normal({}, {})".format(*prior.args),
    )
    fit = ss.cfa(text, frame, std_lv=True, priors={"loading": written}, random_seed=1)
    loadings = prior.rvs((400_000, 2, 1), random_state=0)
    assert_near(
        fit.log_marginal_likelihood(), *over_the_prior(frame, loadings @ loadings.mT + 0.8 * np.eye(2))
    )


def test_a_bayes_factor_says_what_it_is():
    frame = cases.simulated()
    good, poor = (ss.sem(text, frame, random_seed=1) for text in ("a ~ x", "a ~ 0*x"))
    assert "Log Bayes factor" in (text := str(ss.bayes_factor(poor, good)))
    assert "under the second model as under the first" in text and "NOT" not in text
    with pytest.warns(ss.ConvergenceWarning):
        short = ss.sem("a ~ x", frame, draws=20, random_seed=1)
    assert "the second fit did NOT converge" in str(ss.bayes_factor(poor, short))


_SCHOOLS = {"group": "school", "group_equal": ["loadings"]}
_SCALAR = _SCHOOLS | {"group_equal": ["loadings", "intercepts"]}


@pytest.mark.parametrize(
    "models",
    [
        [("f =~ x4 + x5 + x6", _SCALAR), ("f =~ x4 + x5 + x6", _SCHOOLS)],
        [("f =~ x4 + x5 + x6", _SCALAR | {"group_partial": "x5 ~ 1"}), ("f =~ x4 + x5 + x6", _SCALAR)],
        [("x1 ~ x2 + x3 + x2:x3", {}), ("x1 ~ x2 + x3", {})],
        [("f =~ x4 + x5 + x6; f ~ x1", {}), ("f =~ x4 + x5 + x6", {})],
    ],
    ids=["invariance", "partial", "product", "covariate"],
)
def test_a_bayes_factor_does_not_depend_on_the_origin_of_the_data(models):
    frame = cases.data("holzinger")
    near, far = (
        ss.bayes_factor(*(ss.sem(text, data, random_seed=1, **options) for text, options in models))
        for data in (frame, frame.assign(**(frame.filter(regex="^x") + 100)))
    )
    # The priors' scales are rounded to three digits, which moves each log density by up to 0.005.
    assert abs(near.value - far.value) < 4 * np.hypot(near.mcse, far.mcse) + 0.03


def test_the_bayes_factor_of_a_slope_is_the_savage_dickey_ratio_however_far_its_predictor_is_from_zero():
    frame = cases.simulated(200).assign(year=lambda data: data.w + 2000)
    model = ss.Model("a ~ year; a ~~ 2*a", frame)
    without = ss.sem("a ~ 1; a ~~ 2*a", frame, random_seed=1)
    line = stats.linregress(frame.year, frame.a)
    error = np.sqrt(2 / (len(frame) * frame.year.var(ddof=0)))
    prior_sd = 5 * frame.a.std(ddof=0) / frame.year.std(ddof=0)
    expected = stats.norm.logpdf(line.slope, 0, np.hypot(prior_sd, error)) - stats.norm.logpdf(
        line.slope, 0, error
    )
    assert_near(ss.bayes_factor(model.fit(random_seed=1), without), expected, error=0.005)
