"""Constraints are solved for a parameter, turned into ties and bounds, or refused."""

import random

import cases
import numpy as np
import pytest

import semsyntax as ss
from semsyntax.frontend.algebra.formula import Leaf, apply, evaluate, leaves
from semsyntax.frontend.algebra.solve import domain, isolate, solve

REGRESSION = "a ~ p*x + q*z + r*w\na ~~ e*a\n"


def random_formula(rng, depth=3):
    if not depth or rng.random() < 0.15:
        return rng.choice([Leaf(0), Leaf(1), Leaf(2, sign=1), Leaf(0), 0.5, -2.0])
    function = rng.choice([*"++--**//^^", "exp", "log", "sqrt", "abs", "tanh", "qlogis"])
    first = random_formula(rng, depth - 1)
    if function == "^":
        return apply("^", *rng.choice([(first, rng.choice([2.0, 3.0, -1.0, 1.5])), (0.5, first)]))
    return apply(function, first, *[random_formula(rng, depth - 1)] * (function in "+-*/"))


def test_isolating_an_unknown_keeps_exactly_the_solutions():
    rng, solved, bounded, checked, missed = random.Random(0), 0, 0, 0, 0
    points = np.random.default_rng(0).uniform([-2, -2, 0], 2, (300, 3)).T

    def positive(formulas, at=points):
        return np.all([np.broadcast_to(evaluate(f, at) > 0, 300) for f in (1.0, *formulas)], axis=0)

    with np.errstate(all="ignore"):
        for formula in (random_formula(rng) for _ in range(1500)):
            value = np.broadcast_to(evaluate(formula, points), 300)
            usable = np.isfinite(value) & (np.abs(value) > 1e-9) & positive(domain(formula))
            for unknown in leaves(formula):
                sampled = points[unknown.key]
                if found := isolate(formula, unknown):
                    bounded += 1
                    inside = positive(found.conditions)
                    for end in found.lower:
                        inside &= sampled > evaluate(end, points)
                    for end in found.upper:
                        inside &= sampled < evaluate(end, points)
                    assert (inside == (value > 0))[usable].all(), (formula, unknown)
                # Shifted by a new leaf, the formula is zero at each point, and the solution must find it.
                if found := solve(apply("-", formula, Leaf(3)), unknown):
                    solved += 1
                    at, moved = np.vstack([points, value]), points.copy()
                    moved[unknown.key] += 1e-6
                    # Where a step of 1e-6 is lost in rounding, the value does not determine the unknown.
                    change = np.abs(evaluate(formula, moved) - value) / np.maximum(np.abs(value), 1)
                    kept = usable & (change > 1e-12)
                    close = np.isclose(evaluate(found[0], at), sampled, 0, 1e-6) & positive(found[1], at)
                    checked, missed = checked + kept.sum(), missed + (kept & ~close).sum()
                    assert close[kept & (value > -25)].all(), (formula, unknown)
    assert min(solved, bounded) > 400 and checked > 250_000
    assert missed < 1e-4 * checked  # those below -25, where plogis has lost its digits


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
