import random

import cases
import numpy as np
import pytest
from scipy import stats

import semsyntax as ss
from semsyntax.frontend.algebra.formula import Leaf, apply, evaluate, leaves
from semsyntax.frontend.algebra.solve import domain, isolate, solve
from semsyntax.inference.guess import first_guess
from semsyntax.inference.mode import first_mode
from semsyntax.inference.search import search
from semsyntax.numeric.density import Density

REGRESSION = "a ~ p*x + q*z + r*w\na ~~ e*a\n"


def draws_by_label(fit):
    posterior = fit._posterior
    return posterior.named(posterior.quantities(standardized=False))


def random_formula(rng, depth=3):
    if not depth or rng.random() < 0.15:
        return rng.choice([Leaf(0), Leaf(1), Leaf(2, sign=1), Leaf(0), 0.5, -2.0])
    function = rng.choice([*"++--**//^^", "exp", "log", "sqrt", "abs", "tanh", "qlogis"])
    first = random_formula(rng, depth - 1)
    if function == "^":
        return apply("^", *rng.choice([(first, rng.choice([2.0, 3.0, -1.0, 1.5])), (0.5, first)]))
    return apply(function, first, *[random_formula(rng, depth - 1)] * (function in "+-*/"))


def test_isolating_an_unknown_keeps_exactly_the_solutions():
    rng, solved, bounded = random.Random(0), 0, 0
    points = np.random.default_rng(0).uniform([-2, -2, 0], 2, (300, 3)).T

    def positive(formulas, at=points):
        return np.all([np.broadcast_to(evaluate(f, at) > 0, 300) for f in (1.0, *formulas)], axis=0)

    with np.errstate(all="ignore"):
        for formula in (random_formula(rng) for _ in range(1500)):
            value = np.broadcast_to(evaluate(formula, points), 300)
            usable = np.isfinite(value) & (np.abs(value) > 1e-9) & positive(domain(formula))
            for unknown in leaves(formula):
                own = points[unknown.key]
                if found := isolate(formula, unknown):
                    bounded += 1
                    inside = positive(found.conditions)
                    for end in found.lower:
                        inside &= own > evaluate(end, points)
                    for end in found.upper:
                        inside &= own < evaluate(end, points)
                    assert (inside == (value > 0))[usable].all(), (formula, unknown)
                # Shifted by a new leaf, the formula is zero at each point, and the solution must find it.
                if found := solve(apply("-", formula, Leaf(3)), unknown):
                    solved += 1
                    at = np.vstack([points, value])
                    kept = usable & (np.abs(value) < 1e3) & (np.abs(np.abs(value) - 1) > 1e-3)
                    close = np.isclose(evaluate(found[0], at), own, atol=1e-3) & positive(found[1], at)
                    assert close[kept].sum() >= 0.8 * kept.sum() - 2, (formula, unknown)
    assert min(solved, bounded) > 400


@pytest.mark.parametrize("backend", ["stan", "jags"])
def test_constraints_that_the_data_contradict_give_the_truncated_posterior(backend):
    """With a known variance and normal priors the free posterior is normal, and rejection gives the rest."""
    frame = cases.simulated(40).pipe(lambda d: d[["a", "x", "z", "w"]] - d[["a", "x", "z", "w"]].mean())
    text = "a ~ p*x + q*z + r*w + 0*1\na ~~ 4*a\nq > p\np + q < 1.2\nr * p > 0"
    fit = ss.sem(text, frame, priors={"regression": "normal(0, 1)"}, backend=backend, random_seed=1)
    design = frame[["x", "z", "w"]].to_numpy()
    cov = np.linalg.inv(design.T @ design / 4 + np.eye(3))
    p, q, r = np.random.default_rng(0).multivariate_normal(cov @ design.T @ frame.a / 4, cov, 2_000_000).T
    kept = (q > p) & (p + q < 1.2) & (r * p > 0)
    assert kept.mean() < 0.1
    ours = draws_by_label(fit)
    assert ((ours["q"] > ours["p"]) & (ours["p"] + ours["q"] < 1.2) & (ours["r"] * ours["p"] > 0)).all()
    for row, expected in zip(fit.estimates()[:3].itertuples(), (p[kept], q[kept], r[kept]), strict=True):
        assert abs(row.mean - expected.mean()) < 4 * expected.std() / np.sqrt(row.ess_bulk)
        assert abs(row.sd / expected.std() - 1) < 4 / np.sqrt(row.ess_tail)


def test_a_product_that_the_data_all_but_rule_out_needs_the_sign_of_a_factor():
    frame = cases.simulated(40).pipe(lambda d: d[["a", "x", "z"]] - d[["a", "x", "z"]].mean())
    text = "a ~ p*x + q*z + 0*1\na ~~ 1*a\np*q > 1.5"
    with pytest.raises(ss.SemError, match=r"'p\*q > 1.5' holds in under 1%"):
        ss.sem(text, frame, random_seed=1)
    fit = ss.sem(text + "\np > 0", frame, priors="blavaan", random_seed=1)
    p, q = np.meshgrid(*[np.linspace(0, 3, 1500)] * 2)
    gram, moments = frame.T @ frame, frame.T @ frame.a
    log_density = p * moments.x + q * moments.z - p * q * gram.x.z
    log_density -= 0.5 * (p**2 * (gram.x.x + 0.01) + q**2 * (gram.z.z + 0.01))
    weights = np.exp(log_density - log_density.max()) * (p * q > 1.5)
    assert "discarded" not in str(fit.summary())
    for row, grid in zip(fit.estimates()[:2].itertuples(), (p, q), strict=True):
        assert abs(row.mean - np.average(grid, weights=weights)) < 4 * row.sd / np.sqrt(row.ess_bulk)


def test_every_constraint_holds_in_every_draw():
    model = cases.small("inequalities")
    assert not model._plan.region.rejection_constraints
    d = draws_by_label(model.fit(random_seed=1))
    assert (
        (d["q"] > d["p"]) & (d["p"] > 0) & (d["p"] + d["q"] < 1.2) & (d["r"] > np.exp(d["s"]) - 2.5)
    ).all()
    assert ((d["e"] > 1.2 * d["d"]) & (d["c"] < 0.2) & (d[".p4."] < 0.2)).all()
    d = draws_by_label(cases.small("nonlinear_equalities").fit(random_seed=1))
    np.testing.assert_allclose(d["e"], 1.5 - d["l"] ** 2)
    np.testing.assert_allclose(np.log(d["p"] * d["r"]), d["q"] - 1)
    assert (d["e"] > 0).all()


def test_the_mode_is_found_on_the_branch_that_the_data_favour():
    density = Density(cases.small("nonlinear_equalities")._plan)
    guess = first_guess(density)
    for rng in map(np.random.default_rng, range(8)):
        mode, _ = search(density, guess, first_mode(density, guess, rng), rng)[0]
        assert mode.free[density.plan.of_kind("regression")].min() > 0


def test_equalities_lead_to_lavaans_estimates():
    ours = cases.by_term(cases.feature("constraints").fit(random_seed=1).estimates()).query("sd > 0")
    lavaan = cases.by_term(cases.reference("constraints", "lavaan")).est[ours.index]
    assert ((ours["mean"] - lavaan).abs() < 0.5 * ours.sd).all()


def test_a_plain_equality_is_a_tie_or_a_value():
    plan = ss.Model(REGRESSION + "p == q\n2*r + p == 1 + q\np - q == 0")._plan
    assert not plan.derived
    assert [len(parameter.cells) for parameter in plan.parameters] == [2, 1, 1]
    assert ss.Model("f =~ a + b + c\na ~~ e*a\ne == 0").structure.zero_variances == ("a",)


def test_a_bound_truncates_the_prior():
    priors = cases.by_term(ss.Model(REGRESSION + "p > 0\ne < 4\nq^2 < 9\nr > q", priors="blavaan").priors)
    assert priors.prior[["a~x", "a~z", "a~~a"]].tolist() == [
        "normal(0, 10) T(0,)",
        "normal(0, 10) T(-3,3)",
        "gamma(1, 0.5) T(,2)[sd]",
    ]
    assert priors.note["a~w"] == "cut to r > q"


def test_an_order_constraint_gives_order_statistics_under_the_prior():
    model = ss.Model(REGRESSION + "p < q\nq < r", cases.simulated(), priors={"regression": "uniform(0, 1)"})
    estimates = model.fit(prior_only=True, random_seed=1).estimates()
    for rank, row in enumerate(estimates[:3].itertuples(), 1):
        expected = stats.beta(rank, 4 - rank)
        assert abs(row.mean - expected.mean()) < 4 * expected.std() / np.sqrt(row.ess_bulk)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("p == 1\np == 2", "cannot hold"),
        ("p > q\nq > r\nr > p + 1", "cannot hold"),
        ("p > q\nq > p", "cannot hold"),
        ("e < -1", "cannot hold"),
        ("a ~ lower(1)*upper(0)*x", "cannot hold"),
        ("a ~ 2*x\np < 1", "cannot hold"),
        ("exp(p) == -1", "no solution"),
        ("p^2 + q^2 == 1", "losing solutions"),
        ("p*q == 0", "losing solutions"),
        ("p == s", "'s' is not a number or the label"),
        ('a ~ prior("normal(0, 1)")*x + prior("normal(0, 1)")*z\np + q == 1', "cannot have a prior"),
        ("\n".join(["d0 := p", *(f"d{k + 1} := d{k}*(d{k} + 1)" for k in range(40)), "d40 > 0"]), "limit"),
    ],
)
def test_bad_constraints(text, words):
    with pytest.raises(ss.SemError, match=words):
        ss.Model(REGRESSION + text).code()


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("f =~ a + b\nk <~ f + c", "composite of latent"),
        ("k <~ a + b\nj <~ b + c", "two composites"),
        ("k <~ a + b\na ~ c", "Predicting the component"),
        ("k <~ a + b\na ~~ c", "covaries through"),
        ("k <~ NA*a + b\nk ~~ 1*k", "Fix a weight"),
        ("k <~ a + b\nk ~ y\ny ~ k + x", "Feedback"),
    ],
)
def test_composites_that_are_refused(text, words):
    with pytest.raises(ss.SemError, match=words):
        ss.Model(text).code()


def test_a_composite_of_one_outcomes_predictors_is_their_regression():
    """With one outcome, slope × weight is an ordinary slope, which least squares estimates."""
    frame = cases.simulated(2000)
    fit = ss.sem("k <~ x + p*z + q*w\na ~ s*k\non_z := s*p\non_w := s*q", frame, random_seed=1)
    ours = fit.estimates().set_index("label").loc[["s", "on_z", "on_w"]]
    expected = np.linalg.lstsq(frame[["x", "z", "w"]].assign(one=1), frame.a)[0][:3]
    assert (np.abs(ours["mean"] - expected) < 0.15 * ours.sd).all()
