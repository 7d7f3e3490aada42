"""Each back end against blavaan and against quadrature."""

import cases
import numpy as np
import pytest
from scipy import stats

import semsyntax as ss
from semsyntax.families.normal.likelihood import NormalLikelihood

BACKENDS = ["stan", "jags"]
SAMPLERS = [{}, {"backend": "jags", "form": "overparameterized"}, {"backend": "jags", "form": "marginal"}]
BLAVAANS_CRITERIA = {  # DIC, WAIC and LOOIC, from the runs that tests/reference/README.md describes
    "cfa": [7535.81, 7540.10, 7540.18],
    "democracy": [3174.05, 3178.55, 3179.03],
    "growth": [4996.29, 4996.78, 4996.83],
    "invariance": [7508.12, 7515.78, 7516.16],
}


@pytest.mark.parametrize(
    ("name", "backend"),
    [(n, b) for n in [*cases.EXAMPLES, "invariance"] for b in BACKENDS if (n, b) != ("dual_change", "jags")],
)
def test_blavaans_posterior(name, backend):
    model = (cases.example if name in cases.EXAMPLES else cases.feature)(name, priors="blavaan")
    fit = model.fit(backend, random_seed=1)
    blavaan = cases.by_term(cases.reference(name, "blavaan"))
    ours = cases.by_term(fit.estimates()).loc[blavaan.index]
    assert fit.converged
    assert ((ours["mean"] - blavaan["mean"]) / blavaan.sd).abs().max() < 0.2
    assert (ours.sd / blavaan.sd - 1).abs().max() < 0.2
    if name in BLAVAANS_CRITERIA:
        np.testing.assert_allclose(
            fit.criteria().value[["dic", "waic", "looic"]], BLAVAANS_CRITERIA[name], 0, 2
        )


def assert_matches_grid(row, grid, log_density):
    weights = np.exp(log_density - log_density.max())
    mean = np.average(grid, weights=weights)
    variance, fourth = (np.average((grid - mean) ** power, weights=weights) for power in (2, 4))
    assert abs(row["mean"] - mean) < 4 * np.sqrt(variance / row.ess_bulk), row.name
    assert abs(row.sd**2 - variance) < 4 * np.sqrt((fourth - variance**2) / row.ess_tail), row.name


@pytest.mark.parametrize("sampler", SAMPLERS)
def test_each_prior_lands_on_its_own_quantity(sampler):
    """With twelve cases the priors matter. Each equation has one unknown, so a grid gives the truth."""
    frame = cases.simulated(12).drop(columns="site").pipe(lambda d: d - d.mean())
    on_variances = {
        "u1": ("gamma(4, 2)[sd]", lambda v: stats.gamma.logpdf(v**0.5, 4, scale=0.5) - 0.5 * np.log(v)),
        "u2": ("gamma(4, 2)[var]", lambda v: stats.gamma.logpdf(v, 4, scale=0.5)),
        "u3": ("gamma(4, 2)", lambda v: stats.invgamma.logpdf(v, 4, scale=2)),
        "u4": ("student_t(5, 0, 0.5)[sd]", lambda v: stats.t.logpdf(v**0.5, 5, 0, 0.5) - 0.5 * np.log(v)),
        "v1": ("inv_gamma(5, 3)[var]", lambda v: stats.invgamma.logpdf(v, 5, scale=3)),
        "v2": ("normal(0.5, 0.3)[sd]", lambda v: stats.norm.logpdf(v**0.5, 0.5, 0.3) - 0.5 * np.log(v)),
    }
    on_means = {
        "t0": ("lognormal(-1, 0.5)", stats.lognorm(0.5, scale=np.exp(-1))),
        "t1": ("cauchy(1, 0.3)", stats.cauchy(1, 0.3)),
        "t2": ("beta(2, 4)", stats.beta(2, 4)),
        "t3": ("exponential(3)", stats.expon(scale=1 / 3)),
        "v3": ("uniform(0.1, 2)", stats.uniform(0.1, 1.9)),
    }
    lines = [f'{y} ~~ prior("{prior}")*{y}; {y} ~ 0*1' for y, (prior, _) in on_variances.items()]
    lines += [f'{y} ~ prior("{prior}")*1; {y} ~~ 4*{y}' for y, (prior, _) in on_means.items()]
    fit = ss.sem("\n".join(lines), frame, **sampler, random_seed=1)
    estimates = cases.by_term(fit.estimates())
    grid = np.linspace(0.0005, 40, 40_000)
    for y, (_, log_prior) in on_variances.items():
        likelihood = stats.norm.logpdf(frame[[y]], 0, np.sqrt(grid)).sum(axis=0)
        assert_matches_grid(estimates.loc[f"{y}~~{y}"], grid, log_prior(grid) + likelihood)
    grid = np.linspace(-8, 8, 16_000)
    for y, (_, prior) in on_means.items():
        likelihood = stats.norm.logpdf(frame[[y]], grid, 2).sum(axis=0)
        assert_matches_grid(estimates.loc[f"{y}~1"], grid, prior.logpdf(grid) + likelihood)


@pytest.mark.parametrize("sampler", SAMPLERS)
def test_correlations_under_lkj_and_beta_priors(sampler):
    frame = cases.simulated(10)[["u1", "u2", "u3"]].pipe(lambda d: (d - d.mean()) / d.std())
    text = """
        u1 ~~ 1*u1 + prior("lkj(3)")*u2 + prior("beta(2, 4)")*u3
        u2 ~~ 1*u2 + u3
        u3 ~~ 1*u3
        u1 + u2 + u3 ~ 0*1
    """
    estimates = cases.by_term(ss.sem(text, frame, **sampler, random_seed=1).estimates())
    grid = np.stack(np.meshgrid(*[np.linspace(-0.99, 0.99, 70)] * 3), axis=-1).reshape(-1, 3)
    matrices = np.tile(np.eye(3), (len(grid), 1, 1))
    matrices[:, [0, 0, 1], [1, 2, 2]] = matrices[:, [1, 2, 2], [0, 0, 1]] = grid
    inside = np.linalg.det(matrices) > 1e-9
    grid, matrices = grid[inside], matrices[inside]
    log_density = (3 - 1 - 10 / 2) * np.log(np.linalg.det(matrices)) + stats.beta.logpdf(
        (grid[:, 1] + 1) / 2, 2, 4
    )
    log_density -= 0.5 * (np.linalg.inv(matrices) * (frame.T @ frame).to_numpy()).sum(axis=(1, 2))
    for column, term in enumerate(["u1~~u2", "u1~~u3", "u2~~u3"]):
        assert_matches_grid(estimates.loc[term], grid[:, column], log_density)


def test_more_variables_than_cases():
    frame = cases.simulated(7)[["u1", "u2", "u3", "u4", "v1", "v2", "v3", "v4"]]
    model = ss.Model("f =~ " + " + ".join(frame), frame, std_lv=True)
    fit = model.fit(random_seed=1)
    cases.assert_same_posterior(
        fit, model.fit("jags", form="overparameterized", random_seed=1), standardized=True, kinds=["~~"]
    )
    values, likelihood = fit._posterior.flat[0], NormalLikelihood(model._plan.blocks[0], model._plan.size)
    expected = stats.multivariate_normal(*likelihood.observed_moments(values)).logpdf(frame).sum()
    assert likelihood.log_density(values) == pytest.approx(expected, abs=1e-7)
    assert fit.criteria().value.notna().all()
    with pytest.raises(ss.SemError, match="unrestricted model needs more cases than 7: at least 9"):
        fit.fit_indices()
    with pytest.raises(ss.SemError, match="7 observed predictors needs more cases"):
        ss.sem("v4 ~ " + " + ".join(frame.columns[:-1]), frame)
