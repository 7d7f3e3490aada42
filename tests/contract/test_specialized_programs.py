"""Each family's specialized Stan program has the density of NumPy or SciPy, and runs as it says."""

import json
import re
import shlex
import subprocess

import cases
import numpy as np
import pandas as pd
import pytest
from densities import LatentNormal, log_prob, log_probability, mild_points, points
from scipy import integrate, special, stats

import semsyntax as ss
from semsyntax.backends.stan.build import compiled
from semsyntax.backends.stan.specialized.program import SpecializedProgram
from semsyntax.frontend.priors.distributions import DISTRIBUTIONS, JOINT
from semsyntax.numeric.density import Density
from semsyntax.support.diagnostics import diagnose


@pytest.fixture(autouse=True)
def light_optimization(monkeypatch):
    """These programs serve a test or two each, so a short compile matters more than their speed."""
    monkeypatch.setenv("CPPFLAGS", "-O1")


def prior_and_likelihood(model, free, casewise=False, latent_z=None):
    """The program's log prior with its Jacobian, and its log likelihood, at each row of `free`."""
    plan = model._plan
    program = SpecializedProgram(plan.family.stan, plan, casewise)
    assert program.source == model.code("stan", casewise=casewise)
    sampled, _ = Density(plan).coordinates.constrain(free)
    inits = [program.inits(point) | (latent_z or {}) for point in sampled]
    prior = log_prob(program.source, program.data() | {"prior_only": 1}, inits)
    return prior, log_prob(program.source, program.data(), inits) - prior


def log_normalizer(plan):
    """What makes each cut prior and each LKJ prior integrate to one, which NumPy's density leaves out."""
    total = 0.0
    for parameter in plan.parameters:
        prior = parameter.prior
        if prior.distribution not in JOINT and prior.bounds != prior.support:
            log_density = DISTRIBUTIONS[prior.distribution].log_density_at

            def density(x, prior=prior, log_density=log_density):
                return np.exp(log_density(np.array(x), prior.arguments, prior.stretched)).item()

            total -= np.log(integrate.quad(density, *prior.bounds, epsabs=1e-12)[0])
    for covariances in plan.covariance_sets:
        has_lkj = any(plan.parameters[k].prior.distribution == "lkj" for k in covariances.parameters)
        if has_lkj or covariances.has_joint_prior or (covariances.partial and covariances.is_complete):
            # Lewandowski, Kurowicka and Joe (2009), equation 16.
            for k in range(1, size := len(covariances.members)):
                shape = covariances.lkj + (size - k - 1) / 2
                total -= (size - k) * ((2 * shape - 1) * np.log(2) + special.betaln(shape, shape))
    return total


def assert_has_numpys_density(model, free, casewise=False):
    density = Density(model._plan)
    at_points, expected_prior = density.prior(free)
    prior, likelihood = prior_and_likelihood(model, free, casewise)
    np.testing.assert_allclose(
        likelihood, density.likelihood.log_density(at_points.values), rtol=0, atol=1e-7
    )
    np.testing.assert_allclose(prior, expected_prior + log_normalizer(model._plan), rtol=0, atol=1e-7)


def many_features():
    """A compile is slow, so one program has a group for each kind of model."""
    parts = ["two_blocks", "missing_indicators", "predicted_composite", "inequalities", "observed_loop"]
    parts += ["every_family", "fixed_slope", "cycle_of_covariances", "truncated_priors"]
    texts = [cases.SMALL[name][0] for name in parts] + ["a ~ j*x + k*z + l*w\nl == tanh(j) / 9\nb ~~ 0.1*a"]
    gaps = {1: ["u1", "u2", "v1"], 2: ["u1", "u2", "v1"], 7: ["u1", "u4"]}
    frames = [cases.with_gaps(cases.simulated(seed=g), gaps.get(g, [])) for g in range(len(texts))]
    return cases.in_groups(texts, frames)


def many_levels():
    parts = [cases.TWO_LEVEL[name] for name in ("gaps", "no_residuals", "factors", "groups")]
    frames = [
        cases.with_gaps_on_two_levels(cases.clustered(seed=g), options.get("gaps", []))
        for g, (_, options) in enumerate(parts)
    ]
    frames[3] = cases.with_gaps(frames[3], ["a"])
    frames = [frame.assign(school=frame.school + 100 * g) for g, frame in enumerate(frames)]
    return cases.in_groups([text for text, _ in parts], frames, cluster="school")


@pytest.mark.parametrize("make", [many_features, many_levels])
def test_density(make, monkeypatch):
    monkeypatch.setenv("CPPFLAGS", "-O0")  # nothing is sampled
    model = make()
    assert_has_numpys_density(model, points(Density(model._plan)))


NARROW_SLOPES = {"regression": "normal(0, 0.2)"}


def many_methods(priors):
    """An ordinal model with a group for each exact method. It is small, since it is also sampled."""
    near_one = 'prior("normal(1, 0.2)")'
    two_factors = f"f =~ {near_one}*u1 + {near_one}*u2 + {near_one}*a\ng =~ {near_one}*v1 + {near_one}*b"
    groups = [  # each one's model, cases and columns with gaps
        (cases.ORDINAL["mixed_table"][0], 60, ["a", "u1"]),
        ("f =~ u1 + l*u2 + u3\nf ~ k*z\nkl := k*l\ntarget := l", 100, ["u2"]),
        (two_factors + "\na ~~ 1*a\nb ~~ 1*b", 25, ["u2"]),
        ("u1 ~~ u2 + u3\nu1 ~ z", 40, ["u2"]),
    ]
    sizes = {"u1": 3, "u2": 3, "u3": 2, "v1": 3}
    frames = [
        cases.with_gaps(cases.categorized(cases.simulated(n, seed), sizes), gaps)
        for seed, (_, n, gaps) in enumerate(groups, 1)
    ]
    return cases.in_groups([text for text, *_ in groups], frames, ordered=sizes, std_lv=True, priors=priors)


def given_z(block, table, z):
    """A group's log likelihood given its z, case by case, from the joint normal that its estimates imply."""
    latent = LatentNormal(table, block.structure.covariates)
    unused = list(np.ravel(z))
    total = 0.0
    for row in block.data.cases:
        case = {
            name: value for name, value in zip(block.structure.observed, row, strict=True) if value == value
        }
        known = {name: case[name] for name in latent.covariates}
        if np.ndim(z) == 2:  # z stands for the factors, given which the answers are independent
            mean, cov = latent.conditional(latent.factors, known)
            factors = mean + np.linalg.cholesky(cov) @ [unused.pop(0) for _ in latent.factors]
            known |= dict(zip(latent.factors, factors, strict=True))
            total += sum(log_probability(*latent.answer(item, case, known)[2]) for item in latent.thresholds)
            continue
        for name in block.structure.observed[len(known) :]:
            if name not in latent.thresholds:
                (mean,), ((variance,),) = latent.conditional([name], known)
                known[name] = case[name] if name in case else mean + variance**0.5 * unused.pop(0)
                total += stats.norm.logpdf(case[name], mean, variance**0.5) if name in case else 0
        items = [block.names[variable] for variable in block.thresholds]
        for item in items:
            mean, sd, ends = latent.answer(item, case, known)
            total += log_probability(*ends)
            if item != items[-1]:
                known[item] = stats.truncnorm.ppf(stats.norm.cdf(unused.pop(0)), *ends, mean, sd)
    assert not unused
    return total


def assert_has_scipys_ordinal_likelihood(model, casewise=False):
    plan, rng = model._plan, np.random.default_rng(1)
    density = Density(plan)
    free = mild_points(density)[:1]
    starts = SpecializedProgram(plan.family.stan, plan).inits(density.coordinates.constrain(free[0])[0])
    z = {name: rng.standard_normal(zeros.shape) for name, zeros in starts.items() if re.match(r"z_g\d", name)}
    assert [values.ndim for values in z.values()] == [1, 2, 1, 1]
    point, _ = density.prior(free[0])
    table = cases.posterior_at(model, np.tile(point.stated, (1, 4, 1))).estimates(False, 0.95)
    expected = sum(
        given_z(block, table[table.block == block.group], z[f"z_g{block.group}"]) for block in plan.blocks
    )
    _, (likelihood,) = prior_and_likelihood(model, free, casewise, z)
    assert likelihood == pytest.approx(expected, abs=1e-7)


def test_ordinal_density():
    assert_has_scipys_ordinal_likelihood(many_methods(NARROW_SLOPES))


def run_export(folder, *shorter):
    """Run an export with its README's command, and return each column's draws, shape (chains, draws)."""
    command = shlex.split(re.search(r"\./model (.*)", (folder / "README.txt").read_text(encoding="utf-8"))[1])
    program = compiled((folder / "model.stan").read_text(encoding="utf-8"), progress=False).exe_file
    subprocess.run(
        [program, command[0], *shorter, *command[1:], "random", "seed=1"],
        cwd=folder,
        check=True,
        capture_output=True,
    )
    chains = [pd.read_csv(path, comment="#") for path in sorted(folder.glob("draws_*.csv"))]
    return {column: np.array([chain[column] for chain in chains]) for column in chains[0]}


def assert_same_means(draws, fit, terms):
    """The columns in `terms` have the means of those terms, within 4.5 Monte Carlo errors."""
    expected = cases.by_term(fit.estimates()).loc[list(terms.values())]
    stacked = np.stack([draws[column] for column in terms], axis=-1)
    diagnostics = diagnose(stacked)
    assert diagnostics.max_rhat < 1.05
    error = expected.sd * np.sqrt(1 / diagnostics.ess_bulk.clip(min=100) + 1 / expected.ess_bulk)
    z = (stacked.mean(axis=(0, 1)) - expected["mean"]) / error
    assert z.abs().max() < 4.5, z


def test_printed_edited_and_exported_programs(tmp_path):
    """One compile serves all three: the edit is the program that other priors give."""
    model, short = many_methods(NARROW_SLOPES), {"tune": 200, "draws": 500}
    shared = model.fit(**short, random_seed=2)
    printed = model.fit(specialize=True, **short, random_seed=1)
    cases.assert_same_posterior(printed, shared, standardized=True)
    # Raw loadings under the default prior have tails too heavy for an SD, and the second group has those.
    cases.assert_same_estimates(*(fit.estimates().query("block in (1, 3, 4)") for fit in (printed, shared)))
    for fit, says in ((shared, "It is not the program that ran"), (printed, "This is the program that ran")):
        fit.report(tmp_path / "report.html")
        assert says in (tmp_path / "report.html").read_text(encoding="utf-8")

    # The sampled responses mix too slowly for a short run.
    edited = many_methods(None).fit(program=model.code("stan"), tune=200, draws=1200, random_seed=1)
    cases.assert_same_estimates(
        *(fit.estimates(True).query("block in (1, 3, 4)") for fit in (edited, shared))
    )
    one, two = (fit.criteria().loc["looic"] for fit in (edited, shared))
    assert one.value == pytest.approx(two.value, abs=4.5 * np.hypot(one.mcse, two.mcse))
    one, two = (fit.casewise_criteria().looic.iloc[:60].sum() for fit in (edited, shared))  # the table's
    assert one == pytest.approx(two, abs=1)
    with pytest.raises(ss.SemError, match="priors"):
        edited.log_marginal_likelihood()
    with pytest.raises(ss.SemError, match="must keep slope_a_x"):
        model.fit(program=model.code("stan").replace("slope_a_x", "b"))

    folder = tmp_path / "export"
    model.export(folder)
    inits = json.loads((folder / "init_1.json").read_text())  # so that one chain starts in the mirror image
    mirrored = {
        name: -value for name, value in inits.items() if re.fullmatch(r"(load_f_u.|slope_f_z)_g2", name)
    }
    (folder / "init_1.json").write_text(json.dumps(inits | mirrored))
    draws = run_export(folder, "num_warmup=150", "num_samples=250")
    assert draws["load_f_u1_g2"][0].mean() < 0 < draws["aligned_load_f_u1_g2"][0].mean()
    terms = {
        "slope_a_x": "a~x",
        "var_a": "a~~a",
        "threshold_u1_t2": "u1|t2",
        "aligned_slope_f_z_g2": "f~z.g2",
    }
    assert_same_means(draws, shared, terms | {"kl": "kl:=k*l"})
    np.testing.assert_array_equal(draws["target_2"], draws["aligned_load_f_u2_g2"])
    (folder / "model.stan").write_text("// mine")
    with pytest.raises(ss.SemError, match="other contents"):
        model.export(folder)


def weak_mediation():
    """Either sign is plausible for both paths, so the constraint leaves two regions. One group has gaps."""
    frames = [cases.simulated(20, seed=3), cases.with_gaps(cases.simulated(20, seed=4), ["a", "b"], 0.3)]
    return cases.in_groups(["t0 ~ p*w\nz ~ q*t0\np*q > 0", "a + b ~ x"], frames)


def test_a_casewise_export_keeps_a_constraint_that_splits_the_posterior(tmp_path):
    model = weak_mediation()
    fit = model.fit(random_seed=1)
    assert_has_numpys_density(model, points_that_meet_the_constraints(model), casewise=True)
    model.export(tmp_path, casewise=True)
    draws = run_export(tmp_path, "num_warmup=200", "num_samples=400")
    assert (draws["slope_t0_w"] * draws["slope_z_t0"] > 0).all() and not draws["divergent__"].any()
    positive, expected = 1.0 * (draws["slope_t0_w"] > 0), fit.probability("p > 0")
    assert positive.mean(axis=1).min() > 0  # every chain has been in both regions
    assert positive.mean() == pytest.approx(expected, abs=4.5 * np.sqrt(expected * (1 - expected) / 400))
    assert_same_means(draws, fit, {"slope_t0_w": "t0~w", "slope_z_t0": "z~t0", "cov_a_b_g2": "a~~b.g2"})
    log_lik = np.array([values.mean() for column, values in draws.items() if column.startswith("log_lik")])
    np.testing.assert_allclose(log_lik, fit.idata.log_likelihood.y.mean(("chain", "draw")), atol=0.25)


def points_that_meet_the_constraints(model):
    density = Density(model._plan)
    free = points(density)
    slopes = model._plan.of_kind("regression")
    free[:, slopes] = np.abs(free[:, slopes])
    return free
