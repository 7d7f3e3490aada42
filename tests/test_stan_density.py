"""Both Stan bindings, in every form that applies, have the log density that NumPy computes."""

import subprocess
from dataclasses import replace

import cases
import cmdstanpy
import numpy as np
import pandas as pd
import pytest

import semsyntax as ss
from semsyntax.backends.stan import emit
from semsyntax.backends.stan.build import compiled
from semsyntax.backends.stan.text import same_likelihood
from semsyntax.backends.stan.toolchain import find_toolchain
from semsyntax.families.multilevel.stan import shared as shared_two_level
from semsyntax.families.normal.stan import shared as shared_continuous
from semsyntax.families.ordinal.methods import integration_of
from semsyntax.families.ordinal.stan import shared as shared_ordinal
from semsyntax.inference.guess import first_guess
from semsyntax.inference.mode import find_mode, scatter
from semsyntax.numeric.density import Density
from semsyntax.plan.coordinates import Coordinates
from semsyntax.plan.stretching import stretched

NAMES = [*cases.SMALL, *cases.EXAMPLES]


def model_named(name):
    return cases.small(name) if name in cases.SMALL else cases.example(name)


def points(density):
    rng = np.random.default_rng(0)
    return scatter(density, find_mode(density, first_guess(density), rng), 3, rng)


def stan_density(binding, free):
    program = compiled(binding.source, progress=False)
    sampled, _ = binding.coordinates.constrain(free)
    with cmdstanpy.disable_logging():
        return np.array(
            [program.log_prob(binding.inits(x), binding.data, sig_figs=18).iloc[0, 0] for x in sampled]
        )


@pytest.mark.parametrize("name", NAMES)
def test_shared_program_in_every_form(name):
    plan = model_named(name)._plan
    density = Density(plan)
    free = points(density)
    forms = set.intersection(*(set(block.structure.forms) for block in plan.blocks))
    by_form = {
        form: stan_density(shared_continuous.bind(plan, Coordinates(plan), form), free) for form in forms
    }
    for form in forms:
        np.testing.assert_allclose(by_form[form], density(free), rtol=0, atol=1e-8, err_msg=form)
        np.testing.assert_allclose(by_form[form], by_form["covariance"], rtol=0, atol=1e-8, err_msg=form)


@pytest.mark.parametrize("name", ["mimic", "dual_change", "two_blocks", "democracy"])
def test_triangular_and_block_shortcuts_equal_the_general_solve(name):
    plan = model_named(name)._plan
    free = points(Density(plan))
    binding = shared_continuous.bind(plan, Coordinates(plan), "covariance")
    with_shortcuts = stan_density(binding, free)
    assert binding.data["triangular"] == [1]
    binding.data["triangular"] = [0]
    np.testing.assert_allclose(stan_density(binding, free), with_shortcuts, rtol=0, atol=1e-8)


@pytest.mark.parametrize("name", ["democracy", "inequalities"])
def test_softplus_coordinates_have_the_right_jacobian(name):
    plan = model_named(name)._plan
    density = Density(plan)
    free = points(density)
    soft = Coordinates(plan, {k: 0.01 * (k + 1) for k in density.coordinates.one_sided})
    converted, slope = soft.from_logarithms(free)
    expected = density(free) - np.log(slope).sum(axis=1)
    np.testing.assert_allclose(stan_density(shared_continuous.bind(plan, soft), converted), expected, 0, 1e-8)


@pytest.mark.parametrize("variance", [1e-10, 1e-16, 1e-20])
@pytest.mark.parametrize(
    ("name", "term"),
    [("std_lv", "u1~~u1"), ("std_lv", "v2~~v2"), ("mimic", "g~~g"), ("missing_indicators", "v1~~v1")],
)
def test_a_variance_near_zero_gives_no_false_peak(name, term, variance):
    """NumPy factors the implied covariance matrix, which such a variance leaves far from singular."""
    plan = cases.small(name)._plan
    density = Density(plan)
    free = points(density)
    free[:, [parameter.cell.row.name for parameter in plan.parameters].index(term)] = np.log(variance) / 2
    for form in plan.blocks[0].structure.forms:
        binding = shared_continuous.bind(plan, Coordinates(plan), form)
        np.testing.assert_allclose(stan_density(binding, free), density(free), 0, 1e-3, err_msg=form)


@pytest.mark.parametrize("name", ["mimic", "second_order", "scalar_invariance", "democracy"])
def test_paths_sampled_as_standardized_values(name):
    plan = model_named(name)._plan
    free = points(Density(plan))
    point = Density(plan).prior(free[0])[0]
    density = Density(stretched(plan, point.stated, point.values, np.eye(len(free[0]))))
    assert any(gap.standardizes for gap in density.plan.region.reparameterizations)
    binding = shared_continuous.bind(density.plan, density.coordinates)
    np.testing.assert_allclose(stan_density(binding, free), density(free), rtol=0, atol=1e-8)


def many_features():
    """A compile is slow, so one program has a group for each kind of model."""
    parts = ["two_blocks", "missing_indicators", "predicted_composite", "inequalities", "observed_loop"]
    parts += ["every_family", "fixed_slope"]
    texts = [cases.SMALL[name][0] for name in parts] + ["a ~ j*x + k*z + l*w\nj*k > 0\nl == tanh(j) / 9"]
    frame = pd.concat(
        cases.with_gaps(cases.simulated(seed=g), ["u1", "u2", "v1"] * (g in (1, 2))).assign(site=g)
        for g in range(len(texts))
    )
    return ss.Model("".join(f"group: {g}\n{text}\n" for g, text in enumerate(texts)), frame, group="site")


def test_specialized_program():
    model = many_features()
    binding = emit.bind(model._plan.family.stan, model._plan)
    assert {b.structure.forms[0] for b in model._plan.blocks} == {"covariance", "precision", "woodbury"}
    assert binding.source == model.code("stan")
    density = Density(model._plan)
    free = points(density)
    np.testing.assert_allclose(stan_density(binding, free), density(free), rtol=0, atol=1e-8)


def test_printed_edited_and_exported_programs(tmp_path):
    """One compile serves all three: the edit is the program that other priors give."""
    model = cases.ordinal("mixed_table", n=60, priors={"regression": "normal(0, 0.2)"})
    shared = model.fit(random_seed=2)
    cases.assert_same_posterior(model.fit(specialize=True, random_seed=1), shared)

    edited = cases.ordinal("mixed_table", n=60).fit(program=model.code("stan"), tune=300, random_seed=1)
    cases.assert_same_posterior(edited, shared, standardized=True)
    assert edited.criteria().value["looic"] == pytest.approx(shared.criteria().value["looic"], abs=1)
    with pytest.raises(ss.SemError, match="priors"):
        edited.log_marginal_likelihood()
    with pytest.raises(ss.SemError, match="must keep slope_a_x"):
        model.fit(program=model.code("stan").replace("slope_a_x", "b"))

    model.export(tmp_path)
    program = compiled((tmp_path / "model.stan").read_text(encoding="utf-8"), progress=False).exe_file
    command = (
        "sample num_chains=4 num_warmup=200 num_samples=200 data file=data.json init=init.json random seed=1"
    )
    subprocess.run([program, *command.split()], cwd=tmp_path, check=True, capture_output=True)
    draws = pd.concat(pd.read_csv(path, comment="#") for path in tmp_path.glob("output_*.csv")).slope_a_x
    expected = cases.by_term(shared.estimates()).loc["a~x"]
    assert len(draws) == 800 and abs(draws.mean() - expected["mean"]) < 4.5 * expected.sd / np.sqrt(300)
    (tmp_path / "model.stan").write_text("// mine")
    with pytest.raises(ss.SemError, match="other contents"):
        model.export(tmp_path)


def test_an_edit_of_the_likelihood_is_told_from_one_of_the_priors():
    code = cases.small("regression").code("stan")
    assert same_likelihood(code, code.replace("  // Priors\n", "  slope_a_x ~ normal(0, 1);  // mine\n"))
    assert not same_likelihood(
        code, code.replace("target += log_likelihood(", "target += 2 * log_likelihood(")
    )


@pytest.mark.parametrize("name", cases.ORDINAL)
def test_shared_ordinal_program(name):
    plan = replace(cases.ordinal(name)._plan, nodes=(15, 12, 17))
    for method in {"table", "quadrature", "pairwise"}.intersection(integration_of(plan.blocks[0]).methods):
        density = Density(replace(plan, method=method))
        free = points(density)
        binding = shared_ordinal.bind(density.plan, density.coordinates)
        # Stan's pairwise CDF is good to 1e-8, in each of some hundred cells.
        tolerance = 1e-4 if method == "pairwise" else 1e-7
        np.testing.assert_allclose(stan_density(binding, free), density(free), 0, tolerance, err_msg=method)


@pytest.mark.parametrize("name", cases.TWO_LEVEL)
def test_shared_two_level_program(name):
    density = Density(cases.two_level(name)._plan)
    free, binding = points(density), shared_two_level.bind(density.plan, density.coordinates)
    np.testing.assert_allclose(stan_density(binding, free), density(free), rtol=0, atol=1e-8)


def stanc(source, folder):
    (folder / "model.stan").write_text(source, encoding="utf-8")
    command = [find_toolchain(progress=False).cmdstan / "bin" / "stanc", folder / "model.stan"]
    done = subprocess.run(command, capture_output=True, text=True)
    return done.returncode, done.stdout + done.stderr


@pytest.mark.parametrize("name", cases.SMALL)
def test_code_passes_stanc_with_and_without_data(name, tmp_path):
    assert stanc(cases.small(name).code("stan"), tmp_path) == (0, "")
    assert stanc(cases.small(name, None).code("stan"), tmp_path) == (0, "")


@pytest.mark.parametrize("name", cases.ORDINAL)
def test_ordinal_code_passes_stanc_with_and_without_data(name, tmp_path):
    assert stanc(cases.ordinal(name).code("stan"), tmp_path) == (0, "")
    assert stanc(cases.ordinal(name, None).code("stan"), tmp_path) == (0, "")


@pytest.mark.parametrize("name", cases.TWO_LEVEL)
def test_two_level_code_passes_stanc_with_and_without_data(name, tmp_path):
    assert stanc(cases.two_level(name).code("stan"), tmp_path) == (0, "")
    assert stanc(cases.two_level(name, None).code("stan"), tmp_path) == (0, "")


def test_names_that_stan_owns_pass_stanc(tmp_path):
    text = "größe =~ x.1 + in*x_1 + target*data + T*x_lupdf\n数据 ~ lambda*größe + N + _a__\nreal ~ β"
    assert stanc(ss.Model(text).code("stan"), tmp_path) == (0, "")


def test_shared_program_passes_stanc(tmp_path):
    assert stanc(shared_continuous.source(), tmp_path) == (0, "")
    assert stanc(shared_ordinal.source(), tmp_path) == (0, "")


def test_patterns_that_lack_few_and_many_values_in_several_groups():
    items = [f"{letter}{k}" for letter in "uv" for k in (1, 2, 3, 4)] + ["t0", "t1", "t2", "t3"]
    scattered, complete, dropout = (cases.simulated(150, seed).assign(site=seed) for seed in range(3))
    scattered = cases.with_gaps(scattered, items, 0.3)
    scattered.loc[:19, items[:8]] = np.nan
    scattered.loc[:19, items[8:]] = complete.loc[:19, items[8:]]
    dropout[items] = dropout[items].mask(np.arange(12) > np.arange(150)[:, None] % 15)
    syntax = "f =~ u1 + u2 + u3 + u4\ng =~ v1 + v2 + v3 + v4\nh =~ t0 + t1 + t2 + t3\nh ~ x + f"
    plan = ss.Model(syntax, pd.concat([scattered, complete, dropout]), group="site")._plan
    density = Density(plan)
    free = points(density)
    for form in "woodbury", "covariance":
        binding = shared_continuous.bind(plan, Coordinates(plan), form)
        for name in "patterns_end", "steps_end":  # matrix calls, and scalar steps
            assert (np.diff(binding.data[name]) > 0).tolist() == [True, False, True]
        np.testing.assert_allclose(stan_density(binding, free), density(free), rtol=0, atol=1e-7)
