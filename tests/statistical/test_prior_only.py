"""Sampling the prior gives the marginals that `model.priors` prints. Also predictive data sets."""

import cases
import numpy as np
import pytest
from scipy import stats

import semsyntax as ss

# Each statement, the power of its value that the prior is on, and that quantity's distribution.
PRIORS = {
    'a ~ prior("normal(1, 0.1)")*x': (1, stats.norm(1, 0.1)),
    'a ~ prior("dnorm(-2, 25)")*z': (1, stats.norm(-2, 0.2)),
    'b ~ prior("dt(3, 4, 7) T(3,)")*a': (1, stats.t(7, 3, 0.5)),
    'b ~ prior("dlnorm(0, 4)")*x': (1, stats.lognorm(0.5)),
    'a ~ prior("dlogis(5, 2)")*1': (1, stats.logistic(5, 0.5)),
    'b ~ prior("ddexp(0, 2)")*1': (1, stats.laplace(0, 0.5)),
    'a ~~ prior("gamma(3, 2)[sd]")*a': (0.5, stats.gamma(3, scale=0.5)),
    'b ~~ prior("dweib(2, 4)[var]")*b': (1, stats.weibull_min(2, scale=0.5)),
    'u1 ~~ prior("dgamma(3, 2)")*u1': (-1, stats.gamma(3, scale=0.5)),
    'u2 ~~ prior("dchisqr(4) T(1, 5) [prec]")*u2': (-1, stats.chi2(4)),
}


def assert_uniform(shares):
    """The 10%, 50% and 90% points, within four standard errors at the least ESS that passes."""
    for level in (0.1, 0.5, 0.9):
        assert abs((shares < level).mean() - level) < 4 * np.sqrt(level * (1 - level) / 400)


@pytest.mark.parametrize("backend", ["stan", "jags"])
def test_each_marginal_is_the_stated_prior(backend):
    text = (
        "\n".join(PRIORS) + '\nu1 ~~ prior("lkj(2)")*u2 + u3\nu2 ~~ u3\nv1 ~~ k*v2 + k*v3\nv1 + v2 + v3 ~ 0'
    )
    text += "\nv1 ~~ 1*v1\nv2 ~~ 1*v2\nv3 ~~ 1*v3"
    model = ss.Model(text, cases.simulated())
    fit = model.fit(backend, prior_only=True, random_seed=1)
    posterior = fit._posterior
    draws = posterior.quantities(standardized=False)
    bounds = [posterior.plan.parameter(cell).prior.bounds for cell in posterior.cells[: len(PRIORS)]]
    for values, (power, expected), ends in zip(draws, PRIORS.values(), bounds, strict=False):
        low, high = expected.cdf(ends)
        assert_uniform((expected.cdf(values**power) - low) / (high - low))
    assert_uniform(stats.beta(2.5, 2.5).cdf((posterior.quantities(standardized=True)[len(PRIORS)] + 1) / 2))
    # The matrix of v1, v2 and v3 is positive definite only while 2 k² < 1.
    assert_uniform((draws[len(PRIORS) + 3] * np.sqrt(2) + 1) / 2)
    assert "PRIOR" in str(fit.summary())


def test_default_priors_are_sampled_with_both_signs_and_an_uncentred_intercept():
    model = ss.Model(
        "f =~ u1 + u2\nf ~ x", cases.simulated(), std_lv=True
    )  # not identified, which is no matter
    prior = model.fit(prior_only=True, random_seed=1).idata.prior
    slope = prior.regression.sel(regression_term="f~x") * cases.simulated().x.std(ddof=0)
    # The standardized slope and residual SD are uniform on a half circle.
    assert_uniform(np.arctan(slope) / np.pi + 0.5)
    stated = {p.cell.row.name: p.prior.arguments for p in model._plan.parameters}
    assert_uniform(
        stats.norm.cdf(prior.loading.sel(loading_term="f=~u1") * np.hypot(slope, 1), *stated["f=~u1"])
    )
    assert_uniform(stats.norm.cdf(prior.intercept.sel(intercept_term="u2~1"), *stated["u2~1"]))


def test_explicit_priors_need_no_data():
    fit = ss.cfa("f =~ a + b + c", priors="blavaan", prior_only=True, random_seed=1)
    assert_uniform(stats.norm.cdf(fit.idata.prior.loading[..., 0], 0, 10))
    with pytest.raises(ss.SemError, match="follow the data's units"):
        ss.cfa("f =~ a + b + c", prior_only=True)


def test_predictive_data_keep_the_design_and_follow_the_draws():
    frame = cases.with_gaps(cases.simulated(200), ["a", "z"]).rename(index="case{}".format)
    text = 'a ~ prior("normal(5, 0.01)")*x + 0*z + 0*1\na ~~ 1*a'
    fit = ss.sem(text, frame, group="site", prior_only=True, random_seed=1)
    simulated = fit.predictive(50)
    one = simulated.loc[7]
    assert one[["x", "z", "site"]].equals(frame[["x", "z", "site"]])
    assert one.a.isna().equals(frame.a.isna())
    residuals = (simulated.a - 5 * simulated.x).dropna()
    assert abs(residuals.mean()) < 4 / np.sqrt(len(residuals))
    assert abs(residuals.std() - 1) < 4 / np.sqrt(2 * len(residuals))
    assert simulated.equals(fit.predictive(50))


def test_posterior_predictive_data_resemble_the_sample():
    frame = cases.simulated(500)[["u1", "u2", "u3"]]
    simulated = ss.cfa("f =~ u1 + u2 + u3", frame, random_seed=1).predictive(200)
    covariances = simulated.groupby("draw").apply(lambda d: d.u1.cov(d.u2))
    assert abs(covariances.mean() - frame.u1.cov(frame.u2)) < 0.5 * covariances.std()


def test_small_variance_priors_find_a_cross_loading_in_any_units():
    def standardized(frame):
        fit = ss.cfa(cases.syntax("three_factors"), frame, cross_loadings=True, random_seed=1)
        return fit.estimates(standardized=True).query("op == '=~'")

    frame = cases.data("holzinger")
    plain = standardized(frame)
    cases.assert_same_estimates(plain, standardized(frame.assign(x1=100 * frame.x1, x5=frame.x5 / 50)))
    cross = cases.by_term(plain[9:])
    assert len(cross) == 18
    assert cross["mean"].idxmax() == "visual=~x9"  # the largest modification index in lavaan
    assert cross.sd.max() < 0.1
