"""The normal likelihood and the latent draws use just the values that each case has."""

import cases
import numpy as np
import pytest
from scipy import stats

import semsyntax as ss
from semsyntax.inference.guess import first_guess
from semsyntax.numeric.density import Density

ITEMS = ["u1", "u2", "u3", "u4"]
FACTOR = "f =~ u1 + u2 + u3 + u4"


def test_density_equals_that_of_each_cases_own_variables():
    density = Density(ss.Model(FACTOR + "\nu1 ~~ u2", cases.with_gaps(cases.simulated(), ITEMS, 0.4))._plan)
    values = density.prior(first_guess(density) + 0.2)[0].values
    (likelihood,), sample = density.likelihood.groups, density.plan.blocks[0].data
    mean, cov = likelihood.observed_moments(values)
    expected = [
        stats.multivariate_normal.logpdf(case[there], mean[there], cov[np.ix_(there, there)])
        for case, there in zip(sample.cases, ~np.isnan(sample.cases), strict=True)
    ]
    np.testing.assert_allclose(likelihood.pointwise(values), expected)
    assert likelihood.log_density(values) == pytest.approx(sum(expected))


def test_what_stan_reads_grows_with_patterns_and_not_with_cases():
    def columns(n):
        sample = ss.Model(FACTOR, cases.with_gaps(cases.simulated(n), ITEMS, 0.4))._plan.blocks[0].data
        return sum(pseudo.shape[1] for pseudo in sample.pseudo_cases)

    assert columns(2_000) == columns(50_000) == 4 * 4 + 6 * 3 + 4 * 2


def test_latent_draws_use_what_each_case_has():
    frame = cases.simulated(4000).assign(u2=lambda d: d.u2.mask(d.index < 2000))
    plan = ss.Model("f =~ 1*u1 + 1*u2\nf ~~ 2*f\nu1 ~~ 1*u1\nu2 ~~ 1*u2\nu2 ~ 0*1", frame)._plan
    ((drawn, _),) = plan.family.draw_latent(plan, np.zeros(1), np.random.default_rng(0))
    z = (drawn[:2000, 0] - frame.u1[:2000] / 1.5) * np.sqrt(1.5)
    np.testing.assert_allclose(drawn[:, 1], frame.u1, atol=1e-10)
    assert abs(z.mean()) < 4 / np.sqrt(2000)
    assert abs(z.std() - 1) < 4 / np.sqrt(2 * 2000)
