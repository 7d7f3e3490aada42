import cases
import numpy as np
import pandas as pd
import pytest

import semsyntax as ss
from semsyntax.inference.guess import first_guess
from semsyntax.inference.identification import check_identified
from semsyntax.inference.mode import find_mode
from semsyntax.numeric.density import Density
from semsyntax.plan.coordinates import Coordinates

RECORDED = [*cases.EXAMPLES, *cases.FEATURES]


def covariate_regressions(block, est):
    """From lavaan's moments, the regression of each modelled covariate on the complete ones."""
    complete = list(block.structure.covariates)
    modelled = [name for at in block.exogenous if (name := block.structure.observed[at]) not in complete]
    if not (complete and modelled):
        return {}
    names = complete + modelled
    cov = pd.DataFrame(
        [[est.get(f"{a}~~{b}", est.get(f"{b}~~{a}")) for a in names] for b in names], names, names
    )
    slopes = np.linalg.solve(cov.loc[complete, complete], cov.loc[complete, modelled])
    left = cov.loc[modelled, modelled] - cov.loc[modelled, complete].to_numpy() @ slopes
    found = {f"{x}~{z}": slopes[i, j] for i, z in enumerate(complete) for j, x in enumerate(modelled)}
    return found | {f"{x}~~{y}": left[x][y] for x in modelled for y in modelled}


def at_lavaans_estimates(name):
    model = cases.example(name) if name in cases.EXAMPLES else cases.feature(name)
    lavaan, stated = cases.by_term(cases.reference(name, "lavaan")), []
    est = lavaan.est.to_dict() | covariate_regressions(model._plan.blocks[0], lavaan.est)
    for row in (parameter.cell.row for parameter in model._plan.parameters):
        variances = [est.get(f"{v}~~{v}{row.suffix}") for v in (row.lhs, row.rhs)]
        if row.kind == "covariance":
            stated.append(est[row.name] / np.sqrt(np.prod(variances)))
        else:
            stated.append(est[row.name] ** (0.5 if row.kind == "variance" else 1))
    return model, lavaan, np.array(stated)


@pytest.mark.parametrize("name", RECORDED)
def test_log_likelihood_equals_lavaans(name):
    model, lavaan, stated = at_lavaans_estimates(name)
    likelihood, values = Density(model._plan).likelihood, Coordinates(model._plan).values(stated)
    casewise = sum(group.pointwise(values).sum() for group in likelihood.groups)
    assert casewise == pytest.approx(lavaan.est["logl"], abs=1e-4)
    if not any(parameter.cell.row.exo for parameter in model._plan.parameters):
        assert likelihood.log_density(values) == pytest.approx(casewise, abs=1e-8)


@pytest.mark.parametrize("name", RECORDED)
def test_standardized_values_and_r_squared_equal_lavaans(name):
    model, lavaan, stated = at_lavaans_estimates(name)
    posterior = cases.posterior_at(model, np.tile(stated, (1, 4, 1)))
    for column, standardized in (("est", False), ("std.all", True)):
        ours = cases.by_term(posterior.estimates(standardized, 0.95))["mean"]
        np.testing.assert_allclose(ours, lavaan[column][ours.index], atol=1e-6)
    expected = lavaan[lavaan.op == "r2"].dropna(subset="est").sort_values(["block", "lhs"])
    ours = posterior.r_squared()
    keys = (
        list(zip(np.array(model.groups)[expected.block - 1], expected.lhs, strict=True))
        if model.groups
        else expected.lhs
    )
    np.testing.assert_allclose(ours[keys], expected.est, atol=1e-6)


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


def test_metric_is_the_inverse_hessian_where_the_model_does_not_fit():
    density = Density(cases.example("cfa")._plan)
    mode = find_mode(density, first_guess(density), np.random.default_rng(0))
    a = 0.01 * np.linalg.cholesky(mode.covariance).T[:, None]
    b = a.swapaxes(0, 1)
    second = sum(i * j * density(mode.free + i * a + j * b) for i in (1, -1) for j in (1, -1)) / 4e-4
    np.testing.assert_allclose(-second, np.eye(len(second)), atol=0.1)


def test_start_values_are_used():
    density = Density(ss.Model("f =~ u1 + start(-2)*u2 + u3\nu1 ~~ start(4)*u1", cases.simulated())._plan)
    assert density.prior(first_guess(density))[0].values[[0, 2]] == pytest.approx([-2, 4])


def test_latent_draws_follow_the_closed_form():
    text = "f =~ 1*u1 + 1*u2\nf ~~ 2*f\nu1 ~~ 1*u1\nu2 ~~ 1*u2\nu2 ~ 0*1"
    plan = ss.Model(text, cases.simulated(5000))._plan
    (block,) = plan.blocks
    ((drawn, _),) = plan.family.draw_latent(plan, np.zeros(1), np.random.default_rng(0))
    z = (drawn[:, 0] - block.data.cases.sum(axis=1) / 2.5) * np.sqrt(2.5)
    np.testing.assert_allclose(drawn[:, 1:], block.data.cases, atol=1e-10)
    assert abs(z.mean()) < 4 / np.sqrt(5000)
    assert abs(z.std() - 1) < 4 / np.sqrt(2 * 5000)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("f =~ u1 + u2", "not identified.*'f =~ u2'"),
        ("f =~ NA*u1 + u2 + u3", "not identified.*'f ~~ f'"),
        ("f =~ u1 + u2 + u3\nf ~ 1", "not identified.*'f ~ 1'"),
        ("a ~ b\nb ~ a", "not identified.*'a ~ b'"),
        ("f =~ u1 + u2 + u3\nu1 ~~ 0*u1\nu2 ~~ 0*u2", "too little residual variance for 'u1' and 'u2'"),
        ("a ~ 1*b\nb ~ 1*a", "singular"),
        ("f =~ NA*k*u1 + j*u2 + u3\nk == 2*j", "not identified.*'f ~~ f'"),
        ("k <~ x + z\na ~ w", "not identified.*'k <~ z'"),
        ("a ~~ 1*a + 2*b\nb ~~ 1*b", "No parameter values"),
    ],
)
def test_hopeless_models_are_refused_before_sampling(text, words):
    with pytest.raises(ss.SemError, match=words):
        ss.sem(text, cases.simulated())


def test_a_users_prior_can_identify_a_model():
    plan = ss.Model('f =~ u1 + prior("normal(1, 0.1)")*u2', cases.simulated())._plan
    assert check_identified(Density(plan)) is None
