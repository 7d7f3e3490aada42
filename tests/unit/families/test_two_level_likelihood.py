"""The two-level likelihood against lavaan, and against one large normal for each cluster."""

import cases
import numpy as np
import pytest
from scipy import stats

import semsyntax as ss
from semsyntax.families.multilevel.levels import levels_of
from semsyntax.families.multilevel.likelihood import TwoLevelConditional
from semsyntax.inference.guess import first_guess
from semsyntax.inference.mode import find_mode
from semsyntax.numeric.density import Density
from semsyntax.numeric.likelihood import Likelihood

INTERCEPT = "level: 1\na ~ x\nlevel: 2\na ~ p"


def lavaans_values(model, name):
    rows = cases.by_term(cases.reference(name, "lavaan")).est
    terms = [parameter.cell.row.name.replace(".l2", ".g2") for parameter in model._plan.parameters]
    return rows[terms].to_numpy(), rows["logl"]


def at_mode(plan):
    density = Density(plan)
    return density.prior(find_mode(density, first_guess(density), np.random.default_rng(0)).free)[0].values


def test_log_likelihood_is_lavaans():
    frame = cases.data("twolevel")
    for k, column in enumerate(["y1", "y2", "y3", "x1", "x2", "x3", "w1", "w2"], 1):
        unit = frame.index + 1 if k <= 6 else frame.cluster
        frame[column] = frame[column].mask(unit * (unit + 7 * k) * k % 101 < 15)
    for name, model in (
        ("twolevel", cases.two_level_demo()),
        ("twolevel_missing", cases.two_level_demo(frame, fixed_x=False)),
    ):
        values, expected = lavaans_values(model, name)
        assert Likelihood.of(model._plan).log_density(values) == pytest.approx(expected, abs=1e-3)


def one_large_normal(levels, at, cluster):
    """A cluster's values, with their mean and covariance matrix, and which are covariates."""
    cases_, of_cluster = (
        levels.within.data.cases[levels.cluster_of_case == cluster],
        levels.between.data.cases[cluster],
    )
    (n, p), q = cases_.shape, len(of_cluster)
    within, between = np.eye(n * p + q, n * p), np.eye(n * p + q, q, -n * p)
    for lower, upper in zip(*levels.split, strict=True):
        between[lower : n * p : p, upper] = 1
    values = np.append(cases_, of_cluster)
    mean = within @ np.tile(at.within_mean, n) + between @ at.between_mean
    cov = within @ np.kron(np.eye(n), at.within_cov) @ within.T + between @ at.between_cov @ between.T
    given = np.append(
        np.tile(np.isin(range(p), levels.exogenous[0]), n), np.isin(range(q), levels.exogenous[1])
    )
    there = ~np.isnan(values)
    return values[there], mean[there], cov[np.ix_(there, there)], given[there], between[there]


@pytest.mark.parametrize("name", cases.TWO_LEVEL)
def test_likelihood_score_and_effects_by_brute_force(name):
    plan = cases.two_level(name)._plan
    values = at_mode(plan) * 1.01
    for levels, likelihood in zip(levels_of(plan), Likelihood.of(plan).groups, strict=True):
        at, joint, of_given, effects = likelihood.observed_moments(values), [], [], []
        for cluster in range(levels.between.data.size):
            y, mean, cov, given, between = one_large_normal(levels, at, cluster)
            joint.append(stats.multivariate_normal.logpdf(y, mean, cov))
            of_given.append(
                stats.multivariate_normal.logpdf(y[given], mean[given], cov[given][:, given])
                if given.any()
                else 0
            )
            effects.append(at.between_mean + at.between_cov @ between.T @ np.linalg.solve(cov, y - mean))
        np.testing.assert_allclose(likelihood.pointwise(values), np.subtract(joint, of_given), atol=1e-8)
        pooled = likelihood.joint(levels.statistics, likelihood.observed_moments(values[None]))
        assert pooled[0] == pytest.approx(sum(joint), abs=1e-8)
        drawn = TwoLevelConditional.of_data(levels).draw(likelihood.level_map(values[None]), None)[1]
        np.testing.assert_allclose(drawn[0, levels.between.observed].T, effects, atol=1e-8)
        steps = 1e-6 * np.eye(len(values))
        slopes = (likelihood.log_density(values + steps) - likelihood.log_density(values - steps)) / 2e-6
        np.testing.assert_allclose(likelihood.score(values), slopes, atol=1e-4)


def test_complete_data_have_statistics_that_do_not_grow():
    few, many = (levels_of(cases.two_level("factors", count)._plan)[0].statistics for count in (100, 2_000))
    assert [array.shape for array in few] == [array.shape for array in many]


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (
            lambda f: f.assign(p=f.p.mask(f.index == 1, 9)),
            {},
            r"'p' is on level 2 only.*cluster 0.* 9 at index 1",
        ),
        (lambda f: f.assign(school=f.school.mask(f.index == 5)), {}, "'school' is missing at index 5"),
        (lambda f: f.assign(a=f.q), {}, "no variation within any cluster in 'a'"),
        (lambda f: f.assign(school=1, p=1), {}, "two or more clusters"),
        (lambda f: f, {"cluster": None}, "cluster="),
        (lambda f: f.assign(a=f.a > 0), {"ordered": ["a"]}, "Ordinal variables in a two-level"),
    ],
)
def test_bad_data_are_named(change, options, message):
    with pytest.raises(ss.SemError, match=message):
        ss.Model(INTERCEPT, change(cases.clustered()), **{"cluster": "school"} | options)
