"""The NumPy density against lavaan, finite differences and a closed form."""

import cases
import numpy as np
import pytest

import semsyntax as ss
from semsyntax.inference.guess import first_guess
from semsyntax.inference.mode import find_mode
from semsyntax.numeric.density import Density
from semsyntax.plan.coordinates import Coordinates

RECORDED = [*cases.EXAMPLES, *cases.FEATURES]


@pytest.mark.parametrize("name", RECORDED)
def test_log_likelihood_equals_lavaans(name):
    model, lavaan, stated = cases.at_lavaans_estimates(name)
    likelihood, values = Density(model._plan).likelihood, Coordinates(model._plan).values(stated)
    casewise = sum(group.pointwise(values).sum() for group in likelihood.groups)
    assert casewise == pytest.approx(lavaan.est["logl"], abs=1e-4)
    if not any(parameter.cell.row.exo for parameter in model._plan.parameters):
        assert likelihood.log_density(values) == pytest.approx(casewise, abs=1e-8)


@pytest.mark.parametrize(
    "name",
    [
        *("latent_loop", "tied_covariances", "every_family", "growth_covariates"),
        *("missing_in_groups", "missing_covariates", "nonlinear_equalities", "predicted_composite"),
    ],
)
def test_gradient_equals_finite_differences(name):
    density = Density(cases.small(name)._plan)
    free = find_mode(density, first_guess(density), np.random.default_rng(0)).free + 0.05
    steps = 1e-6 * np.eye(len(free))
    expected = (density(free + steps) - density(free - steps)) / 2e-6
    np.testing.assert_allclose(density.gradient_and_curvature(free)[0], expected, rtol=1e-4, atol=1e-3)


def test_latent_draws_follow_the_closed_form():
    text = "f =~ 1*u1 + 1*u2\nf ~~ 2*f\nu1 ~~ 1*u1\nu2 ~~ 1*u2\nu2 ~ 0*1"
    plan = ss.Model(text, cases.simulated(5000))._plan
    (block,) = plan.blocks
    ((drawn, _),) = plan.family.draw_latent(plan, np.zeros(1), np.random.default_rng(0))
    z = (drawn[:, 0] - block.data.cases.sum(axis=1) / 2.5) * np.sqrt(2.5)
    np.testing.assert_allclose(drawn[:, 1:], block.data.cases, atol=1e-10)
    assert abs(z.mean()) < 4 / np.sqrt(5000)
    assert abs(z.std() - 1) < 4 / np.sqrt(2 * 5000)
