"""DIC, WAIC and LOO against ArviZ, JAGS and their definitions, and comparisons by them."""

import arviz as az
import cases
import numpy as np
import pyjags
import pytest
from scipy import stats

import semsyntax as ss
from semsyntax.numeric.likelihood import Likelihood


@pytest.fixture(scope="module")
def incomplete():
    return cases.feature("missing").fit(random_seed=1)


def test_loo_and_waic_equal_those_of_the_pointwise_likelihood(incomplete):
    table, log_p = incomplete.criteria(), incomplete.idata.log_likelihood.y
    loo = az.loo(incomplete.idata, pointwise=True, reff=incomplete.diagnostics.ess_bulk.mean() / 4000)
    assert table.loc["looic", ["value", "penalty"]].tolist() == pytest.approx(
        [-2 * loo.elpd, loo.p], abs=1e-6
    )
    assert table.se["looic"] == pytest.approx(2 * loo.se, rel=0.01)
    np.testing.assert_allclose(incomplete.casewise_criteria().pareto_k, loo.pareto_k, atol=1e-6)
    penalty = log_p.var(["chain", "draw"], ddof=1).sum()
    assert table.value["waic"] == pytest.approx(
        float(-2 * (np.log(np.exp(log_p).mean(["chain", "draw"])).sum() - penalty))
    )
    assert set(table.likelihood) == {"marginal"}


def test_plummers_penalty_is_the_mean_divergence_of_each_cases_own_variables():
    frame = cases.with_gaps(cases.simulated(30), ["a", "b"], 0.3)
    fit = ss.sem("a + b ~ x", frame, random_seed=1)
    plan, draws = fit._posterior.plan, fit._posterior.flat
    mean, cov = Likelihood.of(plan).groups[0].observed_moments(draws)
    slopes = cov[:, 1:, 0] / cov[:, :1, 0]
    residual = cov[:, 1:, 1:] - slopes[:, :, None] * cov[:, None, 0, 1:]
    expected = np.zeros(len(draws))
    for x, *outcomes in plan.blocks[0].data.cases:
        there = np.flatnonzero(~np.isnan(outcomes))
        first = (mean[:, 1:] + slopes * (x - mean[:, :1]))[:, there], residual[:, there][:, :, there]
        gap, precision = first[0] - np.roll(first[0], 2000, 0), np.linalg.inv(np.roll(first[1], 2000, 0))
        scatter = first[1] + gap[:, :, None] * gap[:, None, :]
        expected += ((precision * scatter).sum(axis=(1, 2)) - len(there)) / 2  # the determinants cancel
    row = fit.criteria().loc["dic_jags"]
    assert abs(row.penalty - expected.mean()) < 3 * row.penalty_mcse < 0.7
    # With no latent variable, the conditional likelihood is the same one.
    conditional = fit.criteria("conditional")
    assert conditional.penalty["dic_jags"] == pytest.approx(expected.mean())
    assert conditional.value["looic"] == pytest.approx(fit.criteria().value["looic"])


def test_conditional_dic_equals_that_of_jagss_own_module():
    frame = cases.with_gaps(cases.simulated(100), ["u2"])[["u1", "u2", "u3", "u4"]]
    priors = {"loading": "dnorm(0, 0.1)", "intercept": "dnorm(0, 0.01)", "variance": "dgamma(2, 1)"}
    ours = ss.cfa("f =~ u1 + u2 + u3 + u4", frame, priors=priors, random_seed=1).criteria("conditional")
    code = """model {
      for (i in 1:100) {
        f[i] ~ dnorm(0, psi)
        for (j in 1:4) { y[i, j] ~ dnorm(nu[j] + lambda[j] * f[i], theta[j]) }
      }
      for (j in 1:4) { nu[j] ~ dnorm(0, 0.01); theta[j] ~ dgamma(2, 1) }
      lambda[1] <- 1
      for (j in 2:4) { lambda[j] ~ dnorm(0, 0.1) }
      psi ~ dgamma(2, 1)
    }"""
    inits = [{"f": frame.u1 - 1, ".RNG.name": "base::Mersenne-Twister", ".RNG.seed": seed} for seed in (1, 2)]
    model = pyjags.Model(code, {"y": np.ma.masked_invalid(frame)}, inits, chains=2, progress_bar=False)
    model.update(1000)
    theirs = pyjags.dic_samples(model, 6000)
    row = ours.loc["dic_jags"]
    # JAGS's run is three times as long and about a third as efficient, so its error is taken to equal ours.
    assert abs(row.penalty - theirs.penalty.sum()) < 4 * np.sqrt(2) * row.penalty_mcse < 4
    assert abs(row.value - theirs.penalty.sum() - theirs.deviance.sum()) < 4 * np.sqrt(2) * row.mcse < 6


def test_stated_errors_match_the_spread_over_seeds():
    model = ss.Model("f =~ u1 + u2 + u3 + u4", cases.simulated(100))
    fits = [model.fit(random_seed=seed) for seed in range(20)]
    low, high = np.sqrt(stats.chi2.ppf([1e-4, 1 - 1e-4], 19) / 19)
    for likelihood in ("marginal", "conditional"):
        tables = np.array(
            [fit.criteria(likelihood)[["value", "penalty", "mcse", "penalty_mcse"]] for fit in fits]
        )
        ratios = tables[..., :2].std(axis=0, ddof=1) / np.sqrt(np.square(tables[..., 2:]).mean(axis=0))
        assert ((low < ratios) & (ratios < high)).all(), (likelihood, ratios)
    evidence = np.array(
        [[found.value, found.mcse] for found in (fit.log_marginal_likelihood() for fit in fits)]
    )
    assert low < evidence[:, 0].std(ddof=1) / evidence[:, 1].mean() < high


def test_criteria_do_not_depend_on_a_covariates_origin():
    frame = cases.simulated()
    near, far = (
        ss.sem("f =~ u1 + u2 + u3\nf ~ x", d, random_seed=1) for d in (frame, frame.assign(x=frame.x + 2000))
    )
    for likelihood in ("marginal", "conditional"):
        one, two = near.criteria(likelihood)[:1], far.criteria(likelihood)[:1]
        assert ((one.value - two.value).abs() < 4 * np.hypot(one.mcse, two.mcse)).all()


def test_summary_statistics_give_dic_alone():
    frame = cases.simulated()[["a", "x"]]
    fits = (
        ss.sem("a ~ x", frame, random_seed=1),
        ss.sem("a ~ x", sample_cov=frame.cov(), sample_mean=frame.mean(), sample_nobs=80, random_seed=2),
    )
    raw, table = (fit.criteria() for fit in fits)
    assert abs(raw.value["dic"] - table.value["dic"]) < 4 * np.hypot(raw.mcse["dic"], table.mcse["dic"])
    assert np.isnan(table.value["looic"])
    assert "summary statistics" in table.note["looic"]
    assert ss.compare(dict(enumerate(fits)), "dic").within_noise.all()
    with pytest.raises(ss.SemError, match="need the cases"):
        fits[1].criteria("conditional")


@pytest.fixture(scope="module")
def fits():
    frame = cases.simulated(200)
    texts = {"none": "a ~ 0*x", "right": "a ~ x + z", "surplus": "a ~ x + z + w"}
    return {
        name: ss.sem(text, frame[:: -1 if name == "none" else 1], random_seed=1)
        for name, text in texts.items()
    }


def test_compare(fits):
    table = ss.compare(fits)
    assert table.index.tolist() == ["right", "surplus", "none"]
    assert table.within_noise.tolist() == [True, True, False]
    assert table.weight.sum() == pytest.approx(1)
    assert table.weight["none"] < 0.1
    by_case = fits["none"].casewise_criteria().looic - fits["right"].casewise_criteria().looic  # on the index
    assert table.loc["none", ["difference", "difference_se"]].tolist() == pytest.approx(
        [by_case.sum(), by_case.std() * 200**0.5]
    )


@pytest.mark.parametrize(
    ("text", "frame", "words"),
    [
        ("a ~ x", cases.simulated(200)[1:], "they have 200 and 199"),
        ("a ~ x", cases.simulated(200).assign(a=lambda d: 2 * d.a), "their values differ"),
        ("a + b ~ x", cases.simulated(200), "only one has 'b'"),
    ],
)
def test_fits_of_other_data_are_refused(fits, text, frame, words):
    other = ss.sem(text, frame, random_seed=1)
    with pytest.raises(ss.SemError, match=words):
        ss.compare(fits | {"other": other})
    with pytest.raises(ss.SemError, match=words):
        ss.bayes_factor(fits["right"], other)


def test_backends_side_by_side(tmp_path):
    comparison = ss.compare_backends(cases.small("mediation"), random_seed=1)
    assert comparison.agree
    assert str(comparison).startswith("Stan and JAGS agree")
    assert comparison.table.stan_mean["a~x"] == pytest.approx(comparison.fits["stan"].estimates()["mean"][0])
    assert (comparison.timing[["warm-up", "sample"]] > 0).all(axis=None)
    comparison.plot().savefig(tmp_path / "figure.png")
    text, _ = cases.SMALL["mediation"]
    other = ss.sem(text, cases.simulated(), priors={"regression": "normal(0, 0.4)"}, random_seed=1)
    assert not type(comparison)(comparison.fits | {"stan": other}).agree


def test_cases_with_equal_outcomes_are_paired_rightly_in_any_order():
    frame = cases.simulated(200).assign(a=lambda d: d.a.round())
    shuffled = frame.sample(frac=1, random_state=1)
    first = ss.sem("a ~ x", frame, random_seed=1)

    def error(text, data):
        return ss.compare({"first": first, "other": ss.sem(text, data, random_seed=1)}).difference_se.max()

    renumbered = shuffled.reset_index(drop=True)
    assert error("a ~ x + z", renumbered) == pytest.approx(error("a ~ x + z", frame), rel=0.03)
    assert error("a ~ z", shuffled) == pytest.approx(error("a ~ z", frame), rel=0.03)
    with pytest.raises(ss.SemError, match="cannot be paired"):
        error("a ~ z", renumbered)
