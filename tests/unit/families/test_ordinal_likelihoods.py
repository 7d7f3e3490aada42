"""The ordinal likelihoods against SciPy, and which of them a model gets."""

from dataclasses import replace

import cases
import numpy as np
import pandas as pd
import pytest
from scipy import integrate, special, stats

import semsyntax as ss
from semsyntax.families.ordinal import propagated_likelihood, rectangles
from semsyntax.families.ordinal.cuts import answer_cuts, cut_values
from semsyntax.families.ordinal.likelihood import block_likelihoods
from semsyntax.families.ordinal.methods import method_for
from semsyntax.families.ordinal.propagated_likelihood import PropagatedLikelihood
from semsyntax.inference.guess import first_guess
from semsyntax.inference.mode import find_mode, rough_draws
from semsyntax.numeric.density import Density
from semsyntax.numeric.likelihood import Likelihood
from semsyntax.numeric.moments import MomentMap, submatrix


@pytest.mark.parametrize("rho", [-0.99, -0.4, 0, 0.7, 0.99])
def test_bivariate_cdf_in_the_tails_and_at_zero(rho):
    def density(x, k):
        return stats.norm.pdf(x) * special.ndtr((k - rho * x) / np.sqrt(1 - rho**2))

    for h, k in [(0, 0), (0, -1), (2, 0), (-5, -5), (-4, 3), (5, 5), (-6, 1)]:
        expected = integrate.quad(density, -12, h, (k,), epsabs=1e-18, epsrel=1e-10, limit=200)[0]
        assert rectangles.bivariate_cdf(np.array(h), np.array(k), rho) == pytest.approx(expected, 1e-8, 1e-15)


@pytest.mark.parametrize(
    ("name", "tolerance"), [("polychoric", 1e-3), ("three_factors", 2e-3), ("correlated_residuals", 2e-3)]
)
def test_each_likelihood_gives_scipys_probabilities(name, tolerance):
    plan = replace(cases.ordinal(name)._plan, nodes=(41, 37, 39))
    (block,), density = plan.blocks, Density(plan)
    values = density.prior(first_guess(density) + 0.1)[0].values
    implied, answers = MomentMap(block)(values), np.nan_to_num(block.data.cases[:6], nan=-1).astype(int)
    low, high = (
        cut_values(block, values)[end] for end in answer_cuts(block, np.arange(answers.shape[1]), answers)
    )
    normal = stats.multivariate_normal(
        implied.mean[block.observed],
        submatrix(implied.cov, block.observed),
        seed=0,
        abseps=1e-8,
        maxpts=300_000,
    )
    expected = [np.log(normal.cdf(b, lower_limit=a)) for a, b in zip(low, high, strict=True)]
    np.testing.assert_allclose(
        Likelihood.of(plan).groups[0].pointwise(values)[:6], expected, rtol=0, atol=tolerance
    )


def test_propagation_is_right_for_every_pattern_of_answers():
    """With u1 and v1 given their common residual, the items are independent, so a grid gives the truth."""
    text = "f =~ 0.9*u1 + 1.2*u2 + 0.7*u3 + 0.5*v1\nf ~~ 1*f\nu1 ~~ 0.4*v1"
    frame = cases.categorized(cases.simulated(120), {"u1": 3, "u2": 3, "u3": 2, "v1": 3})
    frame = cases.with_gaps(frame[["u1", "u2", "u3", "v1"]], ["u2"]).drop_duplicates()
    plan = ss.Model(text, frame, ordered=True)._plan
    thresholds = {"u1": [-0.5, 0.8], "u2": [-1, 0.3], "u3": [0.2], "v1": [-0.4, 1.1]}
    values = np.concatenate(list(thresholds.values()))

    nodes, weights = np.polynomial.hermite_e.hermegauss(60)
    factor, shared = np.meshgrid(nodes, np.sqrt(0.4) * nodes)
    means = {"u1": 0.9 * factor + shared, "u2": 1.2 * factor, "u3": 0.7 * factor, "v1": 0.5 * factor + shared}
    sds = {"u1": np.sqrt(0.6), "u2": 1, "u3": 1, "v1": np.sqrt(0.6)}

    def probability(case):
        chances = np.outer(weights, weights) / (2 * np.pi)
        for item, answer in case.dropna().astype(int).items():
            low, high = [-np.inf, *thresholds[item], np.inf][answer : answer + 2]
            chances *= np.subtract(*(special.ndtr((end - means[item]) / sds[item]) for end in (high, low)))
        return chances.sum()

    (likelihood,) = block_likelihoods(plan)
    assert isinstance(likelihood, PropagatedLikelihood) and len(frame) > 40
    expected = np.log(frame.apply(probability, axis=1))
    np.testing.assert_allclose(likelihood.pointwise(values), expected, rtol=0, atol=2e-3)


@pytest.mark.parametrize("name", cases.ORDINAL)
def test_the_propagated_score_is_the_slope_of_its_likelihood(name, monkeypatch):
    for tolerance in ("_FOR_VALUES", "_FOR_SLOPES"):
        monkeypatch.setattr(propagated_likelihood, tolerance, 1e-14)
    density = Density(cases.ordinal(name)._plan)
    values = density.prior(first_guess(density) + 0.1)[0].values
    likelihood = PropagatedLikelihood(density.plan.blocks[-1], ())
    steps = 1e-5 * np.eye(len(values))
    slopes = (likelihood.log_density(values + steps) - likelihood.log_density(values - steps)) / 2e-5
    np.testing.assert_allclose(likelihood.score(values), slopes, rtol=0, atol=1e-4)


def test_the_information_of_a_probit_regression_has_its_closed_form():
    frame = cases.categorized(cases.simulated(300), {"u3": 2})
    plan = ss.Model("u3 ~ x", frame, ordered=["u3"])._plan
    slope, threshold = 0.5, 1.2
    z = threshold - slope * frame.x.to_numpy()
    design = np.column_stack([frame.x, -np.ones(300)])
    expected = design.T * stats.norm.pdf(z) ** 2 / (special.ndtr(z) * special.ndtr(-z)) @ design
    information = PropagatedLikelihood(plan.blocks[0], ()).information(
        np.array([slope, threshold]), exact=True
    )
    np.testing.assert_allclose(information, expected, rtol=0.04)  # 20,000 cases leave an error of 1%


@pytest.mark.parametrize(
    ("loadings", "cuts"),
    [([0.7] * 5, [0]), ([0.9] * 5, [1]), ([0.97, 0.95, 0.9, 0.6], [-1, 0, 1]), ([0.8] * 8, [1.2, 2])],
)
def test_the_stated_error_of_propagation_bounds_its_distance_from_quadrature(loadings, cuts):
    rng, loadings = np.random.default_rng(0), np.array(loadings)
    responses = np.outer(rng.standard_normal(800), loadings)
    responses += rng.standard_normal(responses.shape) * np.sqrt(1 - loadings**2)
    frame = pd.DataFrame(np.digitize(responses, cuts)).add_prefix("q")
    plan = ss.Model("f =~ " + " + ".join(frame), frame, ordered=True, std_lv=True)._plan
    density = Density(plan)
    values = density.prior(rough_draws(find_mode(density, first_guess(density), rng), 8, rng)[0])[0].values
    propagated = replace(plan, method="propagation")
    exact, approximate = (
        Likelihood.of(one).log_density(values) for one in (replace(plan, nodes=(301,)), propagated)
    )
    bound = plan.family.likelihood_error(propagated, values)
    assert bound / 30 < abs((exact - approximate).mean()) < bound


def test_the_analyzer_says_which_likelihood_and_why():
    models = [
        cases.ordinal(name) for name in ("polychoric", "two_factors", "covariates", "correlated_residuals")
    ]
    assert [model.structure.likelihood for model in models] == ["table", *["propagation"] * 3]
    in_reserve = [method_for(model._plan, model._plan.blocks[0]) for model in models]
    assert in_reserve == ["table", "quadrature", "factors", "responses"]
    assert "the residuals of u1 and v1 are not independent" in repr(
        cases.ordinal("correlated_residuals").structure
    )
    with pytest.raises(ss.SemError, match="continuous variables make every case different"):
        cases.ordinal("covariates").fit(method="quadrature")


FIVE = "f =~ q0 + q1 + q2 + q3 + q4"


def test_codes_words_and_unused_levels_give_the_same_data():
    frame, words = cases.likert(0, 100), ["never", "rarely", "unused", "often", "always"]
    recoded = frame.assign(
        q0=frame.q0.map({0: 1, 1: 2, 2: 5, 3: 10}),
        q1=pd.Categorical(
            frame.q1.map({0: "never", 1: "rarely", 2: "often", 3: "always"}), words, ordered=True
        ),
    )
    plain, other = (ss.Model(FIVE, d, ordered=True)._plan.blocks[0].data.cases for d in (frame, recoded))
    np.testing.assert_array_equal(plain, other)
    with pytest.raises(ss.SemError, match=r"'q1' holds '.*no order of its own"):
        ss.Model(FIVE, recoded.astype({"q1": str}), ordered=True)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("f =~ q0 + q1", "not identified"),
        (FIVE + "\nq0 ~~ q0", "not identified.*'q0 ~~ q0'"),
        (FIVE + "\nq0 | 1*t1 + 0*t2", "cannot hold"),
    ],
)
def test_hopeless_ordinal_models(text, words):
    with pytest.raises(ss.SemError, match=words):
        ss.cfa(text, cases.likert(0), ordered=True)
