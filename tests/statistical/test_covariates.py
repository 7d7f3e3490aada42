"""Covariates are conditioned on, and modelled only as far as their missing values need."""

import cases
import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats

import semsyntax as ss

HOLZINGER = cases.data("holzinger")


def test_an_ordinal_outcome_is_a_probit_regression_on_its_covariates():
    frame = HOLZINGER.assign(band=pd.cut(HOLZINGER.x1, 3, labels=False))
    fit = ss.sem("band ~ sex + x2", frame, ordered=["band"], random_seed=1)
    estimates = cases.by_term(fit.estimates())
    assert list(estimates.index[estimates.free]) == ["band~sex", "band~x2", "band|t1", "band|t2"]

    def misfit(point):
        cuts, mean = np.array([-np.inf, *sorted(point[2:]), np.inf]), frame[["sex", "x2"]] @ point[:2]
        return -np.log(
            stats.norm.cdf(cuts[frame.band + 1] - mean) - stats.norm.cdf(cuts[frame.band] - mean)
        ).sum()

    free = estimates[estimates.free]
    best = optimize.minimize(misfit, [0.0, 0.0, -1.0, 1.0]).x
    assert ((free["mean"] - best).abs() < 0.25 * free.sd).all()


@pytest.mark.parametrize("options", [{}, {"fixed_x": False}])
def test_growth_leaves_a_covariates_mean_free(options):
    frame = cases.simulated(300).assign(x=lambda d: d.x + 6)
    text = "i =~ 1*t0 + 1*t1 + 1*t2 + 1*t3\ns =~ 0*t0 + 1*t1 + 2*t2 + 3*t3\ns ~ x"
    fit = ss.growth(text, frame, random_seed=1, **options)
    assert cases.by_term(fit.estimates())["mean"]["x~1"] == pytest.approx(frame.x.mean(), abs=0.02)
    assert fit.r_squared()["s"] == pytest.approx(0.09 / 0.34, abs=0.1)


def test_ordinal_growth_with_a_covariate_far_from_zero():
    rng = np.random.default_rng(1)
    x = rng.choice([8, 9, 10], 3000)
    level = 0.5 * (x - 9) + 1.15 * rng.standard_normal(3000)
    frame = pd.DataFrame({"x": x, **{name: level + rng.standard_normal(3000) > 0 for name in ("a1", "a2")}})
    fit = ss.growth("i =~ 1*a1 + 1*a2; i ~ x; a1 | 0*t1; a2 | 0*t1", frame, ordered=True, random_seed=1)
    assert fit.r_squared()["i"] == pytest.approx(0.11, abs=0.04)


def with_one_gap():
    return HOLZINGER.assign(x3=HOLZINGER.x3.mask(HOLZINGER.index == 3))


def test_only_incomplete_covariates_are_modelled_and_in_every_group():
    model = ss.Model("x1 ~ x2 + x3 + sex", with_one_gap(), group="school")
    assert [block.covariates for block in model.structure.blocks] == [("x2", "sex")] * 2
    estimates = cases.by_term(model.fit(random_seed=1).estimates())
    for suffix, (_, school) in zip(("", ".g2"), HOLZINGER.groupby("school", sort=False), strict=True):
        moments = school[["x2", "x3", "sex"]].cov(ddof=0)
        assert estimates["mean"][f"x2~~sex{suffix}"] == pytest.approx(moments.x2["sex"])
        for row in estimates.loc[[f"x2~~x3{suffix}", f"x3~~x3{suffix}", f"x3~~sex{suffix}"]].itertuples():
            assert row.mean == pytest.approx(moments[row.lhs][row.rhs], abs=0.5 * row.sd)


@pytest.mark.parametrize("ordered", [False, True])
def test_one_missing_cell_leaves_comparisons_of_groups_alone(ordered):
    def compared(frame):
        if ordered:  # with few distinct rows, which is quick
            frame = frame.assign(
                x1=frame.x1 > 5, x2=frame.sex, x3=(frame.x3 > 2).mask(frame.x3.isna()).astype(float)
            )
        pooled, apart = (
            ss.sem("x1 ~ x2 + x3", frame, ordered=ordered, random_seed=1, **options)
            for options in ({}, {"group": "school"})
        )
        table = ss.compare({"pooled": pooled, "apart": apart})
        return (
            ss.bayes_factor(pooled, apart).value,
            table.value["pooled"] - table.value["apart"],
            table.value["pooled"],
        )

    assert compared(with_one_gap()) == pytest.approx(compared(HOLZINGER), abs=1)


def test_the_marginal_likelihood_on_two_levels_is_given_the_covariates():
    frame = cases.clustered(60)
    text = "level: 1\na ~ x + z\nlevel: 2\na ~ p"
    complete, incomplete = (
        ss.sem(text, data, cluster="school", random_seed=1).log_marginal_likelihood().value
        for data in (frame, frame.assign(z=frame.z.mask(frame.index == 5)))
    )
    assert incomplete == pytest.approx(complete, abs=1)


def test_comparisons_need_the_same_cells():
    uneven = "group: Pasteur\nx1 ~ x2\ngroup: Grant-White\nx2 ~ x1"
    fits = [ss.sem(text, HOLZINGER, group="school", random_seed=1) for text in (uneven, "x1 ~~ x2")]
    with pytest.raises(ss.SemError, match="different cells of 'x1' and 'x2'"):
        ss.bayes_factor(*fits)
    with pytest.raises(ss.SemError, match="different cells"):
        ss.compare(dict(zip("ab", fits, strict=True)))


@pytest.mark.parametrize("backend", ["stan", "jags"])
def test_a_product_with_an_outcome_in_it_gives_least_squares(backend):
    x, z, *errors = np.random.default_rng(0).standard_normal((4, 500))
    m = 20 + 0.5 * x + errors[0]
    y = 0.3 * (m - 20) + 0.3 * z + 0.3 * (m - 20) * z + errors[1]
    design = np.column_stack([m, z, m * z, np.ones(500)])
    slopes = np.linalg.lstsq(design, y)[0]
    frame = pd.DataFrame({"x": x, "z": z, "m": m, "y": y})
    fit = ss.sem("m ~ x; y ~ m + z + m:z", frame, backend=backend, random_seed=1)
    found = cases.by_term(fit.estimates()).loc[["y~m", "y~z", "y~m:z"]]
    assert ((found["mean"] - slopes[:3]).abs() < 0.15 * found.sd).all()
    assert fit.r_squared()["y"] == pytest.approx(1 - np.var(y - design @ slopes) / y.var(), abs=0.01)
    indices = fit.fit_indices()["mean"]
    assert indices["bcfi"] > 0.99 and indices["ppp"] > 0.05


def test_simulated_outcomes_follow_the_product_of_the_simulated_mediator():
    x, z, *errors = np.random.default_rng(0).standard_normal((4, 300))
    m = 3 + 0.5 * x + errors[0]
    frame = pd.DataFrame({"x": x, "z": z, "m": m, "y": m + m * z + 0.1 * errors[1]})
    simulated = ss.sem("m ~ x; y ~ m + z + m:z", frame, random_seed=1).predictive(draws=20)
    np.testing.assert_allclose(simulated["m:z"], simulated.m * simulated.z, atol=1e-9)
    assert (simulated.y - simulated.m - simulated.m * simulated.z).std() == pytest.approx(0.1, abs=0.02)
    with pytest.raises(ss.SemError, match="Simulating m:z is not supported"):
        ss.sem("m ~ x; y ~ m + m:z", frame, random_seed=1).predictive()
