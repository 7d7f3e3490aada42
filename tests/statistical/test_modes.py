"""The order of things never changes the answer, and a mode that the draws miss is never passed over."""

import cases
import numpy as np
import order
import pandas as pd
import pytest

import semsyntax as ss

BFI = ss.datasets.bfi().dropna()
OTHERS = "\nC =~ C1 + C2 + C3\n"


def agreeableness(first):
    """A1 is reverse-keyed."""
    return "A =~ " + ("A1 + A2 + A3 + A4 + A5" if first else "A2 + A3 + A4 + A5 + A1")


@pytest.mark.parametrize("reversed_first", [True, False])
@pytest.mark.parametrize(
    ("rest", "options", "term", "expected"),
    [
        ("\nE =~ E3 + E4 + E5\ng =~ a*A + a*E", {}, "g=~A", 0.876),
        (OTHERS + "C ~ b*A; b > 0", {}, "C~A", 0.300),
        (OTHERS + "C ~ b*A; b > 0", {"backend": "jags"}, "C~A", 0.300),
        (OTHERS + "E =~ E3 + E4 + E5\nC ~~ r*A + r*E", {}, "A~~C", 0.343),
        ("\nA =~ lower(0)*A2", {}, "A=~A2", 0.668),
        ("", {"priors": {"loading": "normal(0.5, 0.5)"}}, "A=~A3", 0.771),
    ],
)
def test_a_reversed_first_item_leaves_the_best_mode(reversed_first, rest, options, term, expected):
    """The expected values are those of release 0.2.1 with the reversed item last."""
    fit = ss.sem(agreeableness(reversed_first) + rest, BFI, std_lv=True, random_seed=1, **options)
    estimates = cases.by_term(fit.estimates(standardized=True))
    assert estimates["mean"][term] == pytest.approx(expected, abs=0.5 * estimates.sd[term])
    assert estimates.upper["A=~A1"] < 0 < estimates.lower["A=~A2"]


@pytest.mark.parametrize("seed", range(2 * len(order.RELATIONS)))
def test_reordering_and_reverse_keying_a_random_model(seed):
    found = order.compare_orders(seed)
    assert found["converged"]
    assert found["errors"] < 4.5


def weak_first_item(seed, cases_each=200):
    rng = np.random.default_rng(seed)
    x = rng.standard_normal(2 * cases_each)
    factor = 0.6 * x + rng.standard_normal(len(x))
    items = {
        f"y{k}": loading * factor + 0.7 * rng.standard_normal(len(x))
        for k, loading in enumerate([0.05, 0.8, 0.7, 0.7])
    }
    return pd.DataFrame(items).assign(x=x, site=np.arange(len(x)) % 2)


@pytest.mark.parametrize("seed", range(8))
def test_groups_face_one_way_whatever_a_weak_first_item_does(seed):
    text = "f =~ y0 + y1 + y2 + y3\nf ~ c(b1, b2)*x"
    fit = ss.sem(text, weak_first_item(seed), group="site", std_lv=True, random_seed=1)
    assert fit.probability("b1 > 0 & b2 > 0") == 1


def test_waves_face_one_way_where_only_one_has_a_clear_first_item():
    rng = np.random.default_rng(0)
    trait, columns = rng.standard_normal(400), {}
    for wave, first in ((1, -0.3), (2, 0.0)):
        factor = 0.7 * trait + 0.7 * rng.standard_normal(400)
        for item, loading in zip("abcd", (first, 0.8, 0.7, 0.7), strict=True):
            columns[f"{item}{wave}"] = loading * factor + 0.7 * rng.standard_normal(400)
    text = "mood1 =~ a1 + b1 + c1 + d1\nmood2 =~ a2 + b2 + c2 + d2\nmood2 ~ stability*mood1"
    fit = ss.sem(text, pd.DataFrame(columns), std_lv=True, random_seed=1)
    assert fit.probability("stability > 0") == 1


@pytest.mark.parametrize("backend", ["stan", "jags"])
def test_two_separate_modes_with_real_mass_do_not_pass_as_converged(backend, tmp_path):
    frame = cases.two_clusters([0.8] * 3, [0.8] * 3)
    with pytest.warns(ss.ConvergenceWarning, match="separate modes"):
        fit = ss.cfa("f =~ " + " + ".join(frame), frame, std_lv=True, backend=backend, random_seed=1)
    fit.save(tmp_path / "fit.nc")
    assert not ss.load(tmp_path / "fit.nc").converged
    assert "separate modes" in str(fit.summary()).splitlines()[0]


def test_a_constraint_that_turns_a_factor_around_is_said():
    text = cases.syntax("three_factors") + "\nvisual ~ b*textual\n"
    agreeing, contrary = (
        str(ss.sem(text + sign, cases.data("holzinger"), std_lv=True, random_seed=1).summary())
        for sign in ("b > 0", "b < 0")
    )
    assert "turned around" in contrary and "turned around" not in agreeing


@pytest.mark.parametrize("seed", [1, 2])
def test_no_seed_decides_whether_a_factor_is_turned(seed):
    """The data are near 1,000 to 1 against the constraint, where the two readings of it weigh the same."""
    rng = np.random.default_rng(0)
    white = rng.standard_normal((400, 4))
    white = np.linalg.qr(white - white.mean(axis=0))[0] * 20
    loadings = np.array([0.8, 0.8, 0.8, -0.168])
    target = np.outer(loadings, loadings) + np.diag(1 - loadings**2)
    frame = pd.DataFrame(white @ np.linalg.cholesky(target).T, columns=["a", "b", "c", "x"])
    with pytest.warns(ss.ConvergenceWarning, match="separate modes"):
        ss.sem("f =~ a + b + c; f ~ k*x; k > 0", frame, std_lv=True, random_seed=seed)


def test_the_order_of_groups_with_equal_thresholds():
    """The first group's responses have their residual variances fixed, and the prior must not mind which."""
    frame = cases.simulated(160)
    frame = frame.assign(**{item: pd.qcut(frame[item], 4, labels=False) for item in ("u1", "u2")})
    options = {"ordered": True, "group": "site", "group_equal": "thresholds", "random_seed": 1}
    one, two = (
        ss.sem("u1 ~~ u2", frame, groups=groups, **options).estimates(standardized=True)
        for groups in (["north", "south"], ["south", "north"])
    )

    def spreads(table, block):
        cuts = cases.by_term(table[table.block == block].assign(block=1))
        return (
            cuts.loc[["u1|t3", "u2|t3"], "mean"].to_numpy() - cuts.loc[["u1|t1", "u2|t1"], "mean"].to_numpy()
        )

    # Each spread has a posterior SD of about 0.17, and at least 400 effective draws.
    for block in (1, 2):
        assert spreads(one, block) == pytest.approx(spreads(two, 3 - block), abs=4 * 0.17 * np.sqrt(2 / 400))
