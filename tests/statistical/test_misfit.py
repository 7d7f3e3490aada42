"""Fit indices, residuals, modification indices and conflicts with priors."""

import cases
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import semsyntax as ss
from semsyntax.families.normal.saturated import Saturated
from semsyntax.families.normal.statistics import Replicates
from semsyntax.numeric.missing import GivenCovariates


@pytest.fixture(scope="module", params=["invariance", "missing"])
def recorded(request):
    return cases.feature(request.param).fit(random_seed=1), cases.reference(request.param, "misfit")


def test_indices_are_near_lavaans(recorded):
    fit, lavaan = recorded
    lavaan, ours = lavaan[lavaan.op == "index"].set_index("lhs").est, fit.fit_indices()
    saturated = fit._results.saturated
    assert sum(group.log_density for group in saturated) == pytest.approx(
        lavaan["unrestricted.logl"], abs=1e-3
    )
    assert sum(group.moment_count for group in saturated) == lavaan["df"] + len(
        fit._posterior.plan.parameters
    )
    for name, theirs in {"brmsea": "rmsea", "bcfi": "cfi", "btli": "tli", "bnfi": "nfi"}.items():
        # A posterior mean is not the estimate of greatest likelihood, but is near it for its interval.
        assert abs(ours["mean"][name] - lavaan[theirs]) < (ours.upper - ours.lower)[name] / 4, name
    assert ours["mean"]["srmr"] == pytest.approx(lavaan["srmr"], abs=0.003)
    assert ours["mean"]["ppp"] < 0.01


def test_modification_indices_are_near_lavaans(recorded):
    fit, lavaan = recorded
    lavaan = cases.by_term(lavaan[lavaan.op.isin(["=~", "~~"])])
    ours = cases.by_term(fit.modification_indices()).loc[lavaan.index]
    assert len(lavaan) > 100
    np.testing.assert_allclose(np.sqrt(ours.mi), np.sqrt(lavaan.est), atol=0.4)  # as z scores


def test_residuals_are_near_lavaans(recorded):
    fit, lavaan = recorded
    lavaan = lavaan[lavaan.op == "residual"].set_index(["lhs", "rhs", "block"]).est
    ours = fit.residuals().set_index(["lhs", "rhs", "block"])
    assert ((ours["mean"] - lavaan[ours.index]).abs() < (ours.upper - ours.lower) / 12).all()


def test_replicated_statistics_are_those_of_replicated_cases():
    model = ss.Model("a + b + u1 ~ x + z", cases.with_gaps(cases.simulated(40), ["a", "b", "x"], 0.25))
    fit = model.fit(random_seed=1)
    (block,), values = model._plan.blocks, fit._posterior.flat[:1]
    replicates = Replicates(block)
    mean, cov = Saturated(block, values, None).likelihood.observed_moments(values)
    other = mean + 0.3, cov + 0.4 * np.eye(5)
    pseudo = replicates.simulate(mean, cov, replicates.noise(4000, np.random.default_rng(0)))
    simulator, rng = fit._results.simulator(), np.random.default_rng(1)
    of_cases = [
        GivenCovariates(simulator.replicate(values[0], rng).to_numpy(), block.exogenous)(*other).sum()
        for _ in range(400)
    ]
    assert stats.ks_2samp(replicates.log_density(pseudo, *other), of_cases).pvalue > 1e-3


def one_factor(seed, n=300):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        0.7 * rng.standard_normal((n, 1)) + 0.7 * rng.standard_normal((n, 6)), columns=[*"abcdeg"]
    )


def test_a_true_model_with_missing_data_fits():
    indices = ss.cfa(
        "f =~ a + b + c + d + e + g", cases.with_gaps(one_factor(0), "abcdeg", 0.3), random_seed=1
    ).fit_indices()["mean"]
    assert 0.1 < indices.ppp < 0.9
    assert max(indices.brmsea, indices.srmr) < 0.05
    assert min(indices.bcfi, indices.btli, indices.bgammahat) > 0.97


@pytest.mark.parametrize("text", ["f =~ a + b + c", "a ~ b + c"])
def test_a_model_without_degrees_of_freedom_says_so(text):
    table = ss.sem(text, one_factor(1, 100), random_seed=1).fit_indices()
    absent = table.index[table["mean"].isna()]
    assert absent.tolist() == ["brmsea", "btli", "adj_bgammahat"]
    assert table.note[absent].str.contains("undefined: the model has no degrees of freedom").all()
    assert 0.3 < table["mean"]["ppp"] < 0.7
    assert 0.95 < table["mean"]["bcfi"] < 1 and table.lower["bcfi"] < table.upper["bcfi"]


def test_a_lone_variable_has_no_baseline_to_improve_on():
    table = ss.sem("a ~ 1", one_factor(1, 100), random_seed=1).fit_indices()
    comparative = table.loc[["bcfi", "btli", "bnfi"]]
    assert comparative["mean"].isna().all() and comparative.note.str.contains("baseline").all()
    assert table["mean"]["bgammahat"] > 0.95


def test_a_users_discrepancy():
    frame = one_factor(0).assign(a=lambda d: np.exp(d.a))
    fit = ss.cfa("f =~ a + b + c + d", frame, random_seed=1)
    skew = fit.predictive_check(lambda data: data.skew(), draws=200)
    np.testing.assert_allclose(skew.observed, frame[skew.index].skew())
    assert skew.ppp["a"] == 0
    assert skew.ppp["b"] > 0.02
    realized = fit.predictive_check(lambda data, implied: data.b.var() - implied.cov.b.b, draws=200)
    assert 0.3 < realized.ppp[0] < 0.7
    with pytest.raises(ss.SemError, match="must give numbers"):
        fit.predictive_check(lambda data: "high")


@pytest.mark.parametrize("sd", [0.001, 0.1])
def test_a_prior_in_conflict_is_named_and_a_tight_right_one_is_not(sd):
    frame = cases.simulated(300)
    right = np.linalg.lstsq(frame[["x", "z"]].assign(one=1), frame.a)[0]
    text = f'a ~ prior("normal({right[0]}, {sd})")*x + prior("normal({right[1] - 0.5}, {sd})")*z'
    fit = ss.sem(text, frame, random_seed=1)
    named = str(fit.summary()).split("conflict with the data:\n")[1].split("\n\n")[0]
    assert named.endswith("on a ~ z")
    assert "a ~ x" not in named
    table = cases.by_term(fit.prior_sensitivity())
    assert table.diagnosis["a~z"] == "prior-data conflict"
    assert table.prior_sensitivity["a~z"] > 0.05


def test_blavaans_priors_conflict_only_with_data_in_large_units():
    assert "conflict" not in str(cases.example("democracy", priors="blavaan").fit(random_seed=1).summary())
    fit = ss.sem("a ~ x", cases.simulated(300).assign(a=lambda d: 60 * d.a), priors="blavaan", random_seed=1)
    assert "gamma(1, 0.5)[sd] on a ~~ a" in str(fit.summary())


def test_default_priors_leave_the_posterior_insensitive():
    table = cases.example("cfa").fit(random_seed=1).prior_sensitivity()
    assert table.prior_sensitivity.max() < 0.05 < table.likelihood_sensitivity.min()
    assert set(table.diagnosis) == {""}
