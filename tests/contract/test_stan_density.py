"""Each shared Stan program, in every form and method, has the log density that NumPy or SciPy computes."""

from dataclasses import replace

import cases
import numpy as np
import pandas as pd
import pytest
from densities import draw_scores, mild_points, ordinal_density, points, stan_density

import semsyntax as ss
from semsyntax.families.multilevel.stan import shared as shared_two_level
from semsyntax.families.normal.stan import shared as shared_continuous
from semsyntax.families.ordinal.methods import integration_of
from semsyntax.families.ordinal.stan import shared as shared_ordinal
from semsyntax.numeric.density import Density
from semsyntax.plan.coordinates import Coordinates
from semsyntax.plan.stretching import stretched

NAMES = [*cases.SMALL, *cases.EXAMPLES]


def model_named(name):
    return cases.small(name) if name in cases.SMALL else cases.example(name)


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


@pytest.mark.parametrize("name", cases.ORDINAL)
def test_shared_ordinal_program(name):
    plan = replace(cases.ordinal(name)._plan, nodes=(15, 12, 17))
    for method in {"table", "quadrature", "pairwise"}.intersection(integration_of(plan.blocks[0]).methods):
        density = Density(replace(plan, method=method), exact=method != "pairwise")
        free = points(density)
        binding = shared_ordinal.bind(density.plan, density.coordinates)
        # Stan's pairwise CDF is good to 1e-8, in each of some hundred cells.
        tolerance = 1e-4 if method == "pairwise" else 1e-7
        np.testing.assert_allclose(stan_density(binding, free), density(free), 0, tolerance, err_msg=method)


@pytest.mark.parametrize("name", cases.ORDINAL)
def test_shared_ordinal_program_with_sampled_scores(name):
    model = cases.ordinal(name, n=40)
    for method in {"factors", "responses"}.intersection(integration_of(model._plan.blocks[0]).methods):
        density = Density(replace(model._plan, method=method))
        free, binding = mild_points(density), shared_ordinal.bind(density.plan, density.coordinates)
        scores = draw_scores(binding)
        expected = ordinal_density(model, density.plan, free, scores)
        np.testing.assert_allclose(stan_density(binding, free, scores), expected, 0, 1e-8, err_msg=method)


@pytest.mark.parametrize("name", cases.TWO_LEVEL)
def test_shared_two_level_program(name):
    density = Density(cases.two_level(name)._plan)
    free, binding = points(density), shared_two_level.bind(density.plan, density.coordinates)
    np.testing.assert_allclose(stan_density(binding, free), density(free), rtol=0, atol=1e-8)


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
