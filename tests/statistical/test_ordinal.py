"""Ordinal posteriors against numerical integration, known truths and each other."""

from dataclasses import replace
from functools import cache

import cases
import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import semsyntax as ss
from semsyntax.numeric.likelihood import Likelihood

TABLE = np.array([[4, 19, 3], [12, 162, 41], [2, 33, 25]])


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
        ("one_factor", {"method": "quadrature"}),
        ("one_factor", {"method": "factors"}),
        ("mixed_table", {"method": "table"}),
        ("one_factor", {"method": "responses"}),
        ("one_factor", {"backend": "jags"}),
        ("mixed_table", {"method": "responses"}),
        ("probit", {"backend": "jags"}),
    ],
)
def test_every_way_gives_one_posterior(name, options):
    cases.assert_same_posterior(fitted(name), fitted(name, **options), standardized=True)


@pytest.mark.parametrize(
    ("method", "text"),
    [
        ("factors", "f =~ 1*u1 + 1*u2 + a\ng =~ 1*v1 + 1*b\na ~~ 1*a\nb ~~ 1*b\nf ~ x"),
        ("responses", 'u1 ~~ prior("beta(8, 8)")*v1 + 0*u2\nu2 ~ z'),
    ],
)
def test_jags_agrees_with_sampled_scores_and_with_the_default(method, text):
    frame = cases.with_gaps(cases.categorized(cases.simulated(50), {"u1": 3, "u2": 2, "v1": 2}), ["u2"])
    model = ss.Model(text, frame, ordered=["u1", "u2", "v1"])
    jags = model.fit("jags", random_seed=1)
    for options in ({"method": method}, {}):
        cases.assert_same_posterior(model.fit(**options, random_seed=1), jags, True)


def test_the_default_prior_is_uniform_on_a_standardized_loading():
    fit = cases.ordinal("one_factor").fit(prior_only=True, random_seed=1)
    row = fit.estimates(standardized=True, prob=0.8).iloc[0]
    assert [row.lower, row.upper] == pytest.approx([-0.8, 0.8], abs=4 * 0.6 / np.sqrt(row.ess_tail))


FIVE = "f =~ q0 + q1 + q2 + q3 + q4"


@pytest.fixture(scope="module")
def five():
    return ss.cfa(FIVE, cases.with_gaps(cases.likert(0), ["q1"]), ordered=True, std_lv=True, random_seed=1)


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
    frame = cases.likert(0).join(cases.likert(1, loadings=(0.8, 0.8)).add_prefix("r"))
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
        FIVE,
        cases.with_gaps(cases.likert(0), ["q1"]),
        ordered=True,
        std_lv=True,
        method="pairwise",
        random_seed=1,
    )
    exact, ours = five.estimates(True)[:20], fit.estimates(True)[:20]
    assert ((ours["mean"] - exact["mean"]).abs() < 0.5 * exact.sd).all()
    np.testing.assert_allclose(ours.sd, exact.sd, rtol=0.2)
    assert "approximate" in str(fit.summary())
    with pytest.raises(ss.SemError, match="need the exact posterior"):
        fit.criteria()


def test_a_coarse_grid_is_refined():
    frame = cases.likert(2, 500, (0.97, 0.97, 0.97, 0.97))
    fit = ss.cfa(
        "f =~ q0 + q1 + q2 + q3", frame, ordered=True, std_lv=True, method="quadrature", random_seed=1
    )
    plan, draws = fit._posterior.plan, fit._posterior.flat[::200]
    coarse, used, fine = (
        Likelihood.of(replace(plan, nodes=n)).log_density(draws) for n in ((27,), plan.nodes, (801,))
    )
    assert np.std(used - fine) < 0.1 < np.std(coarse - fine)


def test_groups_with_a_category_that_one_lacks():
    frame = pd.concat(
        [cases.likert(0, 250).assign(g="a"), cases.likert(1, 250, shift=-0.7).assign(g="b")],
        ignore_index=True,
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


def test_with_covariates_the_delta_scale_is_given_them_and_their_own_pairs_are_no_residuals():
    """In a probit regression the response has variance 1 given the covariates, so lavaan's scales agree."""
    frame = cases.data("holzinger").assign(high=lambda data: data.x1 > 5)
    fit = ss.sem("high ~ x2 + x3", frame, ordered=["high"], random_seed=1)
    theta, delta = (
        cases.by_term(fit.estimates(parameterization=name))["mean"] for name in ("theta", "delta")
    )
    np.testing.assert_allclose(delta, theta, atol=1e-9)
    assert theta["high~*~high"] == pytest.approx(1)
    assert fit.residuals()[["lhs", "rhs"]].to_numpy().tolist() == [["x2", "high"], ["x3", "high"]]


def test_a_slower_method_takes_over_where_propagation_is_not_accurate():
    """Rare answers to strong binary items are where its error is largest."""
    frame = 1 * (cases.likert(3, 1000, (0.9,) * 5) == 3)
    fit = ss.cfa(FIVE, frame, ordered=True, std_lv=True, random_seed=1)
    assert "quadrature" in fit.summary().facts["Likelihood"]
    with pytest.raises(ss.SemError, match="expectation propagation has an error"):
        ss.cfa(FIVE, frame, ordered=True, std_lv=True, method="propagation", random_seed=1)


def test_propagation_gives_quadratures_criteria_and_marginal_likelihood(five):
    frame = cases.with_gaps(cases.likert(0), ["q1"])
    exact = ss.cfa(FIVE, frame, ordered=True, std_lv=True, method="quadrature", random_seed=1)
    assert "expectation propagation" in five.summary().facts["Likelihood"]
    assert "log-likelihood error" in five.summary().facts["Back end"]
    cases.assert_same_posterior(five, exact, standardized=True)
    one, two = five.criteria(), exact.criteria()
    assert ((one.value - two.value).abs() < 4.5 * np.hypot(one.mcse, two.mcse)).all() and one.mcse.max() < 1
    one, two = five.log_marginal_likelihood(), exact.log_marginal_likelihood()
    assert abs(one.value - two.value) < 4.5 * np.hypot(one.mcse, two.mcse) < 1
    one, two = (fit.idata.log_likelihood.y.mean(("chain", "draw")) for fit in (five, exact))
    np.testing.assert_allclose(one, two, atol=0.05)


def test_four_factors_are_recovered_whatever_the_cores():
    rng = np.random.default_rng(4)
    factors = rng.multivariate_normal(np.zeros(4), 0.3 + 0.7 * np.eye(4), 300)
    responses = 0.7 * np.repeat(factors, 4, axis=1) + np.sqrt(0.51) * rng.standard_normal((300, 16))
    frame = pd.DataFrame(np.digitize(responses, [-0.8, 0, 0.8])).add_prefix("q")
    text = "\n".join(f"f{k} =~ " + " + ".join(frame.columns[4 * k : 4 * k + 4]) for k in range(4))
    one, two = (ss.cfa(text, frame, ordered=True, draws=500, cores=cores, random_seed=1) for cores in (1, 2))
    assert "expectation propagation" in one.summary().facts["Likelihood"]
    pd.testing.assert_frame_equal(one.estimates(), two.estimates())
    rows = one.estimates(standardized=True).query("op == '=~' or (op == '~~' and lhs != rhs)")
    z = (rows["mean"] - np.where(rows.op == "=~", 0.7, 0.3)) / rows.sd
    assert len(z) == 22 and z.abs().max() < 3.5 and 0.5 < z.std() < 1.5


def test_a_modification_index_foretells_the_gain_from_freeing_its_term():
    rng = np.random.default_rng(5)
    cov = 0.49 + 0.51 * np.eye(5)
    cov[3, 4] = cov[4, 3] = 0.62
    frame = pd.DataFrame(
        np.digitize(rng.multivariate_normal(np.zeros(5), cov, 800), [-1, 0, 0.8])
    ).add_prefix("q")
    fit, freed = (ss.cfa(FIVE + more, frame, ordered=True, random_seed=1) for more in ("", "\nq3 ~~ q4"))
    indices = fit.modification_indices()
    assert (
        len(indices) == 10 and (indices.op == "~~").all()
    )  # no variance or intercept, which are not identified
    best = indices.iloc[0]
    assert (best.lhs, best.rhs) == ("q3", "q4")
    one, two = (
        criteria.value - 2 * criteria.penalty
        for criteria in (fit.criteria().loc["dic"], freed.criteria().loc["dic"])
    )
    assert best.mi == pytest.approx(one - two, rel=0.25)  # a score test against a likelihood ratio
