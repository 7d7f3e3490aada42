"""Posteriors under constraints, against rejection sampling, closed forms and lavaan."""

import cases
import numpy as np
import pytest
from scipy import stats

import semsyntax as ss

REGRESSION = "a ~ p*x + q*z + r*w\na ~~ e*a\n"


def draws_by_label(fit):
    posterior = fit._posterior
    return posterior.named(posterior.quantities(standardized=False))


@pytest.mark.parametrize("backend", ["stan", "jags"])
def test_constraints_that_the_data_contradict_give_the_truncated_posterior(backend):
    """With a known variance and normal priors the free posterior is normal, and rejection gives the rest."""
    frame = cases.simulated(40).pipe(lambda d: d[["a", "x", "z", "w"]] - d[["a", "x", "z", "w"]].mean())
    text = "a ~ p*x + q*z + r*w + 0*1\na ~~ 4*a\nq > p\np + q < 1.2\nr * p > 0"
    fit = ss.sem(text, frame, priors={"regression": "normal(0, 1)"}, backend=backend, random_seed=1)
    design = frame[["x", "z", "w"]].to_numpy()
    cov = np.linalg.inv(design.T @ design / 4 + np.eye(3))
    p, q, r = np.random.default_rng(0).multivariate_normal(cov @ design.T @ frame.a / 4, cov, 2_000_000).T
    kept = (q > p) & (p + q < 1.2) & (r * p > 0)
    assert kept.mean() < 0.1
    ours = draws_by_label(fit)
    assert ((ours["q"] > ours["p"]) & (ours["p"] + ours["q"] < 1.2) & (ours["r"] * ours["p"] > 0)).all()
    for row, expected in zip(fit.estimates()[:3].itertuples(), (p[kept], q[kept], r[kept]), strict=True):
        assert abs(row.mean - expected.mean()) < 4 * expected.std() / np.sqrt(row.ess_bulk)
        assert abs(row.sd / expected.std() - 1) < 4 / np.sqrt(row.ess_tail)


def test_a_product_that_the_data_all_but_rule_out_needs_the_sign_of_a_factor():
    frame = cases.simulated(40).pipe(lambda d: d[["a", "x", "z"]] - d[["a", "x", "z"]].mean())
    text = "a ~ p*x + q*z + 0*1\na ~~ 1*a\np*q > 1.5"
    with pytest.raises(ss.SemError, match=r"'p\*q > 1.5' holds in under 1%"):
        ss.sem(text, frame, random_seed=1)
    fit = ss.sem(text + "\np > 0", frame, priors="blavaan", random_seed=1)
    p, q = np.meshgrid(*[np.linspace(0, 3, 1500)] * 2)
    gram, moments = frame.T @ frame, frame.T @ frame.a
    log_density = p * moments.x + q * moments.z - p * q * gram.x.z
    log_density -= 0.5 * (p**2 * (gram.x.x + 0.01) + q**2 * (gram.z.z + 0.01))
    weights = np.exp(log_density - log_density.max()) * (p * q > 1.5)
    assert "discarded" not in str(fit.summary())
    for row, grid in zip(fit.estimates()[:2].itertuples(), (p, q), strict=True):
        assert abs(row.mean - np.average(grid, weights=weights)) < 4 * row.sd / np.sqrt(row.ess_bulk)


def test_every_constraint_holds_in_every_draw():
    model = cases.small("inequalities")
    assert not model._plan.region.rejection_constraints
    d = draws_by_label(model.fit(random_seed=1))
    assert (
        (d["q"] > d["p"]) & (d["p"] > 0) & (d["p"] + d["q"] < 1.2) & (d["r"] > np.exp(d["s"]) - 2.5)
    ).all()
    assert ((d["e"] > 1.2 * d["d"]) & (d["c"] < 0.2) & (d[".p4."] < 0.2)).all()
    d = draws_by_label(cases.small("nonlinear_equalities").fit(random_seed=1))
    np.testing.assert_allclose(d["e"], 1.5 - d["l"] ** 2)
    np.testing.assert_allclose(np.log(d["p"] * d["r"]), d["q"] - 1)
    assert (d["e"] > 0).all()


def test_equalities_lead_to_lavaans_estimates():
    ours = cases.by_term(cases.feature("constraints").fit(random_seed=1).estimates()).query("sd > 0")
    lavaan = cases.by_term(cases.reference("constraints", "lavaan")).est[ours.index]
    assert ((ours["mean"] - lavaan).abs() < 0.5 * ours.sd).all()


def test_an_order_constraint_gives_order_statistics_under_the_prior():
    model = ss.Model(REGRESSION + "p < q\nq < r", cases.simulated(), priors={"regression": "uniform(0, 1)"})
    estimates = model.fit(prior_only=True, random_seed=1).estimates()
    for rank, row in enumerate(estimates[:3].itertuples(), 1):
        expected = stats.beta(rank, 4 - rank)
        assert abs(row.mean - expected.mean()) < 4 * expected.std() / np.sqrt(row.ess_bulk)


def test_a_composite_of_one_outcomes_predictors_is_their_regression():
    """With one outcome, slope × weight is an ordinary slope, which least squares estimates."""
    frame = cases.simulated(2000)
    fit = ss.sem("k <~ x + p*z + q*w\na ~ s*k\non_z := s*p\non_w := s*q", frame, random_seed=1)
    ours = fit.estimates().set_index("label").loc[["s", "on_z", "on_w"]]
    expected = np.linalg.lstsq(frame[["x", "z", "w"]].assign(one=1), frame.a)[0][:3]
    assert (np.abs(ours["mean"] - expected) < 0.15 * ours.sd).all()
