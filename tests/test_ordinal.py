from dataclasses import replace
from functools import cache

import cases
import numpy as np
import pandas as pd
import pytest
from scipy import integrate, special, stats

import semsyntax as ss
from semsyntax.families.ordinal import rectangles
from semsyntax.families.ordinal.cuts import answer_cuts, cut_values
from semsyntax.inference.guess import first_guess
from semsyntax.numeric.density import Density
from semsyntax.numeric.likelihood import Likelihood
from semsyntax.numeric.moments import MomentMap, submatrix

TABLE = np.array([[4, 19, 3], [12, 162, 41], [2, 33, 25]])


@pytest.mark.parametrize("rho", [-0.99, -0.4, 0, 0.7, 0.99])
def test_bivariate_cdf_in_the_tails_and_at_zero(rho):
    def density(x, k):
        return stats.norm.pdf(x) * special.ndtr((k - rho * x) / np.sqrt(1 - rho**2))

    for h, k in [(0, 0), (0, -1), (2, 0), (-5, -5), (-4, 3), (5, 5), (-6, 1)]:
        expected = integrate.quad(density, -12, h, (k,), epsabs=1e-18, epsrel=1e-10, limit=200)[0]
        assert rectangles.bivariate_cdf(np.array(h), np.array(k), rho) == pytest.approx(expected, 1e-8, 1e-15)


@pytest.mark.parametrize(
    ("name", "tolerance"), [("polychoric", 1e-3), ("three_factors", 2e-3), ("correlated_residuals", 0.03)]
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


def test_the_published_polychoric_correlation():
    row = ss.polychoric(table=TABLE, random_seed=1).estimates(prob=0.9).iloc[0]
    assert [row["mean"], row.sd, row.lower, row.upper] == pytest.approx([0.31, 0.07, 0.18, 0.43], abs=0.012)
    assert row.prior == "beta(2, 2)"
    large = ss.polychoric(table=10_000 * TABLE, random_seed=1).estimates().iloc[0]
    assert large["mean"] == pytest.approx(0.317, abs=0.001)  # lavaan's estimate


@pytest.mark.parametrize("backend", ["stan", "jags"])
def test_a_table_with_an_empty_cell_against_numerical_integration(backend):
    table = np.array([[9, 0], [3, 8]])
    fit = ss.polychoric(table=table, backend=backend, random_seed=1)
    rho, a, b = np.meshgrid(np.linspace(-0.995, 0.995, 200), *[np.linspace(-1.9, 1.9, 40)] * 2, indexing="ij")
    nodes, weights = np.polynomial.legendre.leggauss(30)  # over the correlation, by Plackett's identity
    angle = np.arcsin(rho)[..., None] * (nodes + 1) / 2
    x, y = a[..., None], b[..., None]
    along = np.exp(-(x**2 + y**2 - 2 * x * y * np.sin(angle)) / (2 * np.cos(angle) ** 2)) @ weights
    both = special.ndtr(a) * special.ndtr(b) + along * np.arcsin(rho) / (4 * np.pi)
    cells = [both, special.ndtr(b) - both, 1 - special.ndtr(a) - special.ndtr(b) + both]
    density = np.prod([np.maximum(p, 0) ** n for p, n in zip(cells, (9, 3, 8), strict=True)], axis=0)
    density *= 0.75 * (1 - rho**2) * stats.norm.pdf(a, 0, 1.5) * stats.norm.pdf(b, 0, 1.5)
    row, mean = fit.estimates().iloc[0], np.average(rho, weights=density)
    assert abs(row["mean"] - mean) < 4 * row.sd / np.sqrt(row.ess_bulk)
    assert row.sd == pytest.approx(
        np.sqrt(np.average((rho - mean) ** 2, weights=density)), 4 / np.sqrt(row.ess_tail)
    )
    evidence = fit.log_marginal_likelihood()
    assert abs(evidence.value - np.log(density.sum() * 0.01 * (3.8 / 39) ** 2)) < 4 * evidence.mcse + 0.01


def test_a_rectangular_table_with_a_correlation_near_one_and_a_threshold_at_zero():
    estimates = ss.polychoric(table=[[2400, 100, 0], [100, 1600, 800]], random_seed=1).estimates()
    assert estimates["mean"][0] > 0.98
    assert abs(estimates["mean"][1]) < estimates.sd[1]


def test_polyserial_and_joint_correlations():
    truth = np.array([[1, 0.6, 0.3], [0.6, 1, -0.2], [0.3, -0.2, 1]])
    z = np.random.default_rng(0).multivariate_normal(np.zeros(3), truth, 250)
    frame = pd.DataFrame(
        {"item one": np.digitize(z[:, 0], [-0.5, 0.7]), "b": z[:, 1] > 0, "c": 50 + 10 * z[:, 2]}
    )
    rows = ss.polychoric(frame, random_seed=1).estimates(standardized=True)[:3]
    assert (rows.lhs + rows.op + rows.rhs).tolist() == ["item_one~~b", "item_one~~c", "b~~c"]
    assert ((rows["mean"] - [0.6, 0.3, -0.2]).abs() < 3 * rows.sd).all()


@cache
def fitted(name, **options):
    return cases.ordinal(name).fit(random_seed=1, **options)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("one_factor", {"method": "factors"}),
        ("one_factor", {"method": "responses"}),
        ("one_factor", {"backend": "jags"}),
        ("mixed_table", {"method": "responses"}),
        ("probit", {"backend": "jags"}),
    ],
)
def test_every_way_gives_one_posterior(name, options):
    cases.assert_same_posterior(fitted(name), fitted(name, **options), standardized=True)


def test_the_analyzer_says_which_likelihood_and_why():
    chosen = {
        name: cases.ordinal(name).structure.likelihood
        for name in ("mixed_table", "two_factors", "covariates", "correlated_residuals")
    }
    assert list(chosen.values()) == ["table", "quadrature", "factors", "responses"]
    assert "the residuals of u1 and v1 are not independent" in repr(
        cases.ordinal("correlated_residuals").structure
    )
    with pytest.raises(ss.SemError, match="continuous variables make every case different"):
        cases.ordinal("covariates").fit(method="quadrature")


def test_the_default_prior_is_uniform_on_a_standardized_loading():
    fit = cases.ordinal("one_factor").fit(prior_only=True, random_seed=1)
    row = fit.estimates(standardized=True, prob=0.8).iloc[0]
    assert [row.lower, row.upper] == pytest.approx([-0.8, 0.8], abs=4 * 0.6 / np.sqrt(row.ess_tail))


def likert(seed, n=600, loadings=(0.8, 0.7, 0.6, 0.7, 0.5), shift=0.0):
    rng, loadings = np.random.default_rng(seed), np.array(loadings)
    z = np.outer(rng.standard_normal(n) + shift, loadings) + rng.standard_normal(
        (n, len(loadings))
    ) * np.sqrt(1 - loadings**2)
    return pd.DataFrame(np.digitize(z, [-1, 0, 0.8]), columns=[f"q{k}" for k in range(len(loadings))])


FIVE = "f =~ q0 + q1 + q2 + q3 + q4"


@pytest.fixture(scope="module")
def five():
    return ss.cfa(FIVE, cases.with_gaps(likert(0), ["q1"]), ordered=True, std_lv=True, random_seed=1)


def test_a_true_model_is_recovered_and_fits(five):
    loadings = five.estimates(standardized=True)[:5]
    assert ((loadings["mean"] - [0.8, 0.7, 0.6, 0.7, 0.5]).abs() < 3 * loadings.sd).all()
    np.testing.assert_allclose(
        five.estimates(parameterization="delta")["mean"][:20], five.estimates(True)["mean"][:20]
    )
    indices = five.fit_indices()["mean"]
    assert min(indices.ppp, indices.ppp_tables, five.table_checks().ppp.min()) > 0.02
    assert max(indices.brmsea, indices.srmr, 1 - indices.bcfi) < 0.05
    assert five.criteria().penalty.tolist() == pytest.approx([20] * 3, abs=1.5)


def test_a_wrong_model_does_not_fit():
    frame = likert(0).join(likert(1, loadings=(0.8, 0.8)).add_prefix("r"))
    fit = ss.cfa("f =~ q0 + q1 + q2 + rq0 + rq1", frame, ordered=True, std_lv=True, random_seed=1)
    assert fit.fit_indices()["mean"]["ppp"] == 0
    assert fit.table_checks().nlargest(1, "observed")[["lhs", "rhs"]].to_numpy().tolist() == [["rq0", "rq1"]]


def test_scores_and_category_probabilities_against_quadrature(five):
    mean = five.estimates()["mean"].to_numpy()
    loadings, cuts = mean[:5], np.pad(mean[5:20].reshape(5, 3), [(0, 0), (1, 1)], constant_values=(-99, 99))
    z = np.linspace(-6, 6, 601)
    chances = np.diff(special.ndtr(cuts[:, :, None] - loadings[:, None, None] * z), axis=1)
    new = pd.DataFrame(
        [[0, 0, 1, 0, 2], [3, np.nan, 2, 3, 3]], columns=[f"q{k}" for k in range(5)], index=["p", "q"]
    )
    scores, predicted = five.scores(new), five.predict(new, "q4")
    for name, answers in new.iterrows():
        given = stats.norm.pdf(z) * np.prod(
            [chances[k, int(a)] for k, a in enumerate(answers[:4]) if a == a], axis=0
        )
        # 400 draws of conditional means that vary by about 0.4
        assert scores.f[name] == pytest.approx(
            np.average(z, weights=given * chances[4, int(answers.q4)]), abs=0.08
        )
        np.testing.assert_allclose(predicted.loc[name], chances[4] @ given / given.sum(), atol=0.025)


def test_the_pairwise_posterior_is_adjusted_to_about_the_exact_ones_spread(five):
    fit = ss.cfa(
        FIVE, cases.with_gaps(likert(0), ["q1"]), ordered=True, std_lv=True, method="pairwise", random_seed=1
    )
    exact, ours = five.estimates(True)[:20], fit.estimates(True)[:20]
    assert ((ours["mean"] - exact["mean"]).abs() < 0.5 * exact.sd).all()
    np.testing.assert_allclose(ours.sd, exact.sd, rtol=0.2)
    assert "approximate" in str(fit.summary())
    with pytest.raises(ss.SemError, match="need the exact posterior"):
        fit.criteria()


def test_a_coarse_grid_is_refined():
    frame = likert(2, 500, (0.97, 0.97, 0.97, 0.97))
    fit = ss.cfa("f =~ q0 + q1 + q2 + q3", frame, ordered=True, std_lv=True, random_seed=1)
    plan, draws = fit._posterior.plan, fit._posterior.flat[::200]
    coarse, used, fine = (
        Likelihood.of(replace(plan, nodes=n)).log_density(draws) for n in ((27,), plan.nodes, (801,))
    )
    assert np.std(used - fine) < 0.1 < np.std(coarse - fine)


def test_groups_with_a_category_that_one_lacks():
    frame = pd.concat(
        [likert(0, 250).assign(g="a"), likert(1, 250, shift=-0.7).assign(g="b")], ignore_index=True
    )
    frame.loc[(frame.g == "b") & (frame.q0 == 3), "q0"] = np.nan
    options = {
        "group": "g",
        "group_equal": ["thresholds", "loadings", "intercepts", "residuals"],
        "std_lv": True,
    }
    row = cases.by_term(
        ss.cfa("f =~ q0 + q1 + q2", frame, ordered=True, **options, random_seed=1).estimates()
    ).loc["f~1.g2"]
    assert abs(row["mean"] + 0.7) < 3 * row.sd < 0.5


def test_codes_words_and_unused_levels_give_the_same_data():
    frame, words = likert(0, 100), ["never", "rarely", "unused", "often", "always"]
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
        ss.cfa(text, likert(0), ordered=True)
