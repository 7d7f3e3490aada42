"""A fit as its user sees it."""

import arviz as az
import cases
import matplotlib
import numpy as np
import pandas as pd
import pytest

import semsyntax as ss
from semsyntax.backends.stan import build, run


@pytest.fixture(scope="module")
def democracy():
    return cases.example("democracy").fit(random_seed=1)


def test_estimates_have_a_row_for_each_table_row_and_definition(democracy):
    estimates = democracy.estimates()
    assert (
        " ".join(estimates.columns)
        == "lhs op rhs block label free mean sd lower upper rhat ess_bulk ess_tail prior median"
    )
    assert len(estimates) == len(cases.example("democracy").table) + 1
    rows = cases.by_term(estimates)
    assert rows.loc["ind60=~x1", ["mean", "sd", "lower", "upper"]].tolist() == [1, 0, 1, 1]
    assert rows["mean"]["dem60=~y2"] == rows["mean"]["dem65=~y6"]
    assert rows.ess_bulk[rows.free].min() == democracy.diagnostics.min_ess_bulk


def test_defined_parameters_are_quantiles_of_the_draws(democracy):
    slopes = democracy.idata.posterior["regression"]
    product = slopes.sel(regression_term="dem60~ind60") * slopes.sel(regression_term="dem65~dem60")
    row = democracy.estimates(prob=0.8).iloc[-1]
    np.testing.assert_allclose([row.lower, row.upper], np.quantile(product, [0.1, 0.9]))
    np.testing.assert_allclose(democracy.idata.posterior["defined"][..., 0], product)


def test_summary(democracy):
    text = str(democracy.summary())
    assert text.startswith("semsyntax: the sampler converged")
    titles = [
        "Latent Variables:",
        "Regressions:",
        "Covariances:",
        "Intercepts:",
        "Variances:",
        "R-Square:",
        "Defined",
    ]
    assert sorted(titles, key=text.index) == titles
    row = cases.by_term(democracy.estimates()).loc["dem60=~y2"]
    line = next(line for line in text.splitlines() if "y2 (a)" in line)
    assert line.split()[2:6] == [f"{row[column]:.3f}" for column in ("mean", "sd", "lower", "upper")]
    assert "R-Square" in democracy.summary()._repr_html_()


def test_arviz_works_on_idata(democracy):
    matplotlib.use("Agg")
    assert "loading[ind60=~x2]" in az.summary(democracy.idata).index
    assert 30 < az.loo(democracy.idata).p < 45  # the model has 39 parameters
    assert az.plot_forest(democracy.idata, var_names=["loading"]).viz["figure"].item().axes


def test_timing(democracy):
    assert list(democracy.timing) == ["prepare", "compile", "warm-up", "sample", "collect"]
    assert min(democracy.timing.values()) > 0


@pytest.mark.parametrize("backend", ["stan", "jags"])
def test_the_seed_alone_decides_the_draws(backend):
    model = cases.small("mediation")
    first = model.fit(backend, chains=2, cores=2, random_seed=5)
    again = model.fit(backend, chains=2, cores=1, random_seed=first.random_seed, progress=False)
    other = model.fit(backend, chains=2, random_seed=first.random_seed + 1)
    assert first.idata.posterior.to_dataset().equals(again.idata.posterior.to_dataset())
    slopes = first.idata.posterior["regression"].values
    assert not np.isin(slopes[0], slopes[1]).all()
    assert not first.estimates()["mean"].equals(other.estimates()["mean"])


@pytest.mark.parametrize(
    "options",
    [
        {"draws": 20},
        {"draws": 20, "tune": 0, "chains": 1},
        {"backend": "jags", "form": "overparameterized", "max_iterations": 1000},
    ],
)
def test_a_fit_that_did_not_converge_says_so(options):
    with pytest.warns(ss.ConvergenceWarning, match="ESS") as caught:
        fit = cases.example("democracy").fit(random_seed=1, **options)
    assert caught[0].filename == __file__
    assert not fit.converged
    assert str(fit.summary()).startswith("The sampler did NOT converge")


def test_the_metric_survives_warm_up():
    fit = cases.example("dual_change").fit(random_seed=1)
    assert fit.idata.sample_stats["n_steps"].mean() < 10


def test_a_hard_posterior_escalates_quietly(capfd):
    model = ss.Model(cases.syntax("three_factors"), cases.data("holzinger")[:100])
    fit = model.fit(random_seed=1, progress=False)
    assert "attempt" in str(fit.summary())
    assert fit.converged
    assert capfd.readouterr() == ("", "")


def test_rejections_do_not_reach_the_user(capfd, monkeypatch):
    monkeypatch.setattr(run, "ATTEMPTS", run.ATTEMPTS[:1])
    with pytest.warns(ss.ConvergenceWarning, match="divergent"):
        ss.cfa("f =~ u1 + u2\ng =~ u3 + u4\nf ~~ 1*g", cases.simulated(), random_seed=1, progress=False)
    assert capfd.readouterr() == ("", "")


def test_a_new_model_or_prior_costs_no_compile(democracy, monkeypatch):
    monkeypatch.setattr(build, "_build", lambda *_: pytest.fail("compiled"))
    assert ss.sem(
        "t3 ~ t1 + w\nt1 ~ z", cases.simulated(), priors={"regression": "cauchy(0, 7)"}, random_seed=1
    ).converged


def test_names_that_the_back_ends_own():
    names = {"u1": "x.1", "u2": "x_1", "u3": "größe", "u4": "in", "x": "T", "z": "N", "w": "i"}
    frame = cases.simulated().rename(columns=names)
    model = ss.Model("model =~ x.1 + in*x_1 + target*größe + data*in\nmodel ~ T*T + lambda*N + i", frame)
    cases.assert_same_posterior(model.fit(random_seed=1), model.fit("jags", random_seed=1))


def test_definitions_may_be_constant_out_of_order_or_undefined():
    fit = ss.sem(
        "a ~ b*x + c*w + 2*k*z\nlater := twice + 1\ntwice := 2*k\nroot := sqrt(c)",
        cases.simulated(),
        random_seed=1,
    )
    defined = fit.estimates().set_index("label")["mean"]
    assert defined[["twice", "later"]].tolist() == [4, 5]
    assert pd.isna(defined["root"])
    assert "Undefined in some draws" in str(fit.summary())
