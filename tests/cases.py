"""The example models, and small models that between them use every path through the compiler."""

import json
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd

import semsyntax as ss
from semsyntax.posterior.estimates import Posterior
from semsyntax.support.diagnostics import diagnose

ROOT = Path(__file__).parents[1]
EXAMPLES = {
    "cfa": ("three_factors", "holzinger", "cfa"),
    "democracy": ("democracy", "democracy", "sem"),
    "growth": ("growth", "growth", "growth"),
    "dual_change": ("dual_change", "dual_change", "sem"),
}


def data(name):
    return pd.read_csv(ROOT / "examples" / "data" / f"{name}.csv")


def syntax(name):
    return (ROOT / "examples" / "models" / f"{name}.lav").read_text(encoding="utf-8")


def example(name, **options):
    model, table, kind = EXAMPLES[name]
    return ss.Model(syntax(model), data(table), kind, **options)


FEATURES = json.loads((ROOT / "tests" / "oracle" / "features.json").read_text())


def feature(name, **options):
    """A model of the Holzinger data for which lavaan's fit is on record."""
    found, frame = FEATURES[name], data("holzinger")
    for step, column in enumerate(found.get("gaps", []), 5):
        frame.loc[step - 1 :: step, column] = np.nan
    return ss.Model(found["model"], frame, **found["options"], **options)


def reference(name, peer):
    frame = pd.read_csv(ROOT / "tests" / "reference" / f"{name}.{peer}.csv")
    return frame.fillna({"lhs": "", "rhs": ""})


def recorded_after_fit(name):
    """What tests/oracle/after_fit.R recorded for one model."""
    path = ROOT / "tests" / "reference" / "after_fit.lavaan.csv"
    return pd.read_csv(path, index_col=["name", "index"]).est[name]


def scale(name):
    """The items of a scale whose omegas are on record."""
    bfi = data("bfi").dropna().head(500)
    return {
        "binary": (bfi[["N1", "N2", "N3", "N4"]] > 3).astype(int),
        "six categories": bfi[["A1", "A2", "A3", "A4", "A5"]].assign(A1=7 - bfi.A1),
    }[name]


def by_term(frame):
    suffix = frame.block.map(lambda block: f".g{block}" * (block > 1)) if "block" in frame else ""
    return frame.set_index(frame.lhs + frame.op + frame.rhs + suffix)


@cache
def simulated(n=80, seed=1):
    """Covariates x, z and w; a and b in a feedback loop; u measures a and v measures b; t grows."""
    rng = np.random.default_rng(seed)
    x, z, w = rng.standard_normal((3, n))
    a, b = np.linalg.solve([[1, -0.4], [-0.3, 1]], [x, z] + 0.7 * rng.standard_normal((2, n)))
    columns = {"x": x + 3, "z": z - 2, "w": w, "a": a + 1, "b": b}
    for k, loading in enumerate((1, 0.8, 1.2, 0.9), 1):
        columns[f"u{k}"] = k + loading * a + 0.8 * rng.standard_normal(n)
        columns[f"v{k}"] = loading * b + 0.8 * rng.standard_normal(n)
    level, slope = rng.standard_normal(n) + 5, 0.5 * rng.standard_normal(n) + 1 + 0.3 * x
    columns |= {f"t{k}": level + k * slope + 0.7 * rng.standard_normal(n) for k in range(4)}
    columns["site"] = rng.permutation(np.resize(["north", "south"], n))
    return pd.DataFrame(columns)


def with_gaps(frame, columns, share=0.15, seed=2):
    rng = np.random.default_rng(seed)
    return frame.assign(**{name: frame[name].mask(rng.random(len(frame)) < share) for name in columns})


_FACTORS = "f =~ u1 + u2 + u3\ng =~ v1 + v2 + v3\n"
_GROWTH = "i =~ 1*t0 + 1*t1 + 1*t2 + 1*t3\ns =~ 0*t0 + 1*t1 + 2*t2 + 3*t3\n"

SMALL = {
    "regression": ("a ~ x + z", {}),
    "mediation": ("a ~ p*x\nb ~ q*a + x\nindirect := p*q", {}),
    "random_covariates": ("a + b ~ x + z", {"fixed_x": False}),
    "covariances_only": ("a ~~ b + x\nb ~~ x", {}),
    "stray_variable": ("a ~ x\nw ~~ w", {}),
    "observed_loop": ("a ~ b + x\nb ~ a + z\na ~~ b", {}),
    "three_loop": ("a ~ b + x\nb ~ v1 + z\nv1 ~ a + w", {}),
    "latent_loop": (_FACTORS + "f ~ g + x\ng ~ f + z", {}),
    "std_lv": (_FACTORS, {"std_lv": True}),
    "mimic": (_FACTORS + "f ~ x\ng ~ f + z\nu2 ~ w", {}),
    "observed_mediator": ("f =~ u1 + u2 + u3\nf ~ x\nb ~ f + z\nv1 ~ b", {}),
    "indicator_predicts": ("f =~ u1 + u2 + u3\nb ~ u2 + z\nf ~~ b", {}),
    "single_indicator": ("f =~ a\ng =~ v1 + v2 + v3\nf ~ x\ng ~ f + z", {}),
    "single_indicator_free_loading": ("f =~ a\nf ~ x\nb ~ f", {"std_lv": True}),
    "change_score": (
        "p =~ 1*t0\nq =~ 1*t1\nq ~ 1*p\nd =~ 1*q\nd ~ p\nq ~~ 0*q\nd + p ~ 1\nt0 + t1 ~ 0*1",
        {},
    ),
    "growth_covariates": (_GROWTH + "i + s ~ x\nt1 ~ k*w\nt2 ~ k*z", {"kind": "growth"}),
    "fixed_slope": (_GROWTH + "s ~~ 0*s", {"kind": "growth"}),
    "cycle_of_covariances": ("u1 ~~ u2 + u3\nu4 ~~ u2 + u3", {}),
    "tied_covariances": (_FACTORS + "u1 ~~ c*v1\nu2 ~~ c*v2\nu3 ~~ e*u3\nv3 ~~ e*v3\nu2 + v2 ~ n*1", {}),
    "tied_residuals": (
        "u1 + u2 + v1 + v2 ~ w\nu1 ~~ c*v1 + 0*u2 + 0*v2\nu2 ~~ c*v2 + 0*v1\nv1 ~~ e*v1 + 0*v2\nv2 ~~ e*v2\n"
        "v1 + v2 ~ n*1",
        {},
    ),
    "fixed_covariance": (_FACTORS + "f ~~ 1.5*g\nu1 ~~ 0.6*u1", {}),
    "ties_across_matrices": ("f =~ k*a\nf ~ x + 0*w\nv1 ~~ k*v2", {"std_lv": True}),
    "second_order": (_FACTORS + "h =~ t0 + t1 + t2\nall =~ f + g + h", {}),
    "two_blocks": (_FACTORS + "f ~ x\ng ~ z\nh =~ t0 + t1\na ~ h\na ~~ 0*f + 0*g\nh ~~ w", {}),
    "every_family": (
        """
        f =~ u1 + prior("lognormal(0, 0.5)")*u2 + prior("uniform(0.2, 3)")*u3 + prior("gamma(4, 4)")*u4
        f ~ prior("cauchy(0.5, 1)")*x + prior("beta(2, 3)")*z
        u1 ~~ prior("inv_gamma(3, 2)[var]")*u1
        u2 ~~ prior("gamma(2, 1)")*u2
        u3 ~~ prior("exponential(1)[sd]")*u3
        u4 ~~ prior("normal(1, 0.5)[sd]")*u4 + prior("beta(3, 2)")*u1
        u2 ~ prior("student_t(4, 0, 1)")*1
        u3 ~ prior("uniform(-10, 10)")*1
        t0 ~~ prior("lkj(3)")*t1 + t2
        t1 ~~ t2
        v1 ~~ prior("uniform(0, 0.9)")*v2 + prior("normal(0, 0.3)")*v3
        """,
        {},
    ),
}


_GROUPS = {"group": "site", "groups": ["north", "south"]}
_ITEMS = ["u1", "u2", "u3", "v1", "v2", "v3"]

SMALL |= {
    "scalar_invariance": (
        _FACTORS + "g ~ x",
        _GROUPS | {"group_equal": ["loadings", "intercepts"], "group_partial": "v3 ~ 1", "std_lv": True},
    ),
    "tied_across_groups": (_FACTORS, _GROUPS | {"group_equal": ["lv.covariances", "residuals"]}),
    "unlike_groups": ("group: north\na ~ k*x + z\ngroup: south\nf =~ u1 + u2 + u3\nf ~ k*x", _GROUPS),
    "wiggle": (
        "f =~ u1 + u2 + u3",
        _GROUPS | {"group_equal": ["loadings", "intercepts"], "wiggle": ["loadings", "intercepts"]},
    ),
    "missing_indicators": (_FACTORS + "f ~ x\ng ~ f", {"gaps": _ITEMS}),
    "missing_covariates": ("a ~ x + z\nb ~ a + w", {"gaps": ["a", "b", "x", "z"]}),
    "missing_in_a_loop": ("f =~ a\nf ~ b + x\nb ~ f + z", {"gaps": ["a", "b"]}),
    "missing_in_groups": ("f =~ u1 + k*u2 + u3 + u4\nu1 ~~ u2", _GROUPS | {"gaps": _ITEMS}),
    "effects_coding": (
        "f =~ NA*l1*u1 + l2*u2 + l3*u3\nu1 ~ i1*1\nu2 ~ i2*1\nu3 ~ i3*1\nf ~ 1 + x\n"
        "l1 + l2 + l3 == 3\ni1 + i2 + i3 == 0",
        {},
    ),
    "nonlinear_equalities": (
        "f =~ u1 + l*u2 + u3\nu2 ~~ e*u2\nf ~ p*x + q*z\nb ~ r*f\n"
        "e == 1.5 - l^2\nab := p*r\nlog(ab) == q - 1",
        {},
    ),
    "inequalities": (
        "a ~ p*x + q*z + r*w\nb ~ upper(0.2)*x + s*z\na ~~ e*a + c*b\nb ~~ d*b\n"
        "q > p\np > 0\np + q < 1.2\nr > exp(s) - 2.5\ne > 1.2*d\nc < 0.2",
        {},
    ),
    "product_is_positive": ("a ~ p*x\nb ~ q*a + z\np*q > 0", {}),
    "composite": ("k <~ z + x + w\nf =~ v1 + v2 + v3\nf + b ~ k", {"gaps": ["z"]}),
    "predicted_composite": ("j <~ z + w\nk <~ b + t0\nf =~ t1 + t2 + t3\nk ~ j + x\nv1 ~ k + f", {}),
    "interaction": ("a ~ x + w + x:w", {}),
    "small_variances": (_FACTORS, {"cross_loadings": 0.1, "residual_correlations": 0.1, "std_lv": True}),
    "truncated_priors": (
        """
        a ~ prior("dnorm(0, 4) T(, 0.9)")*x + prior("ddexp(0, 5)")*w + prior("dlogis(0, 3) T(0.5, 1)")*z
        a ~~ prior("dweib(2, 0.5) T(1.5,)")*a + prior("dbeta(2, 2) T(0, 0.5)")*b
        b ~~ prior("inv_gamma(3, 2) T[1, 1.5] [var]")*b
        """,
        {},
    ),
}


_THREE = "f =~ u1 + u2 + u3\n"
ORDINAL = {
    "polychoric": ("u1 ~~ v1", {}),
    "probit": ("u1 ~ x + z", {}),
    "mixed_table": ("a ~ x\nu1 ~ a\nv1 ~ u1 + b", {"gaps": ["a", "u1"]}),
    "one_factor": (_THREE, {"std_lv": True, "gaps": ["u2"]}),
    "two_factors": (_FACTORS + "g ~ f", {}),
    "three_factors": (_FACTORS + "h =~ u4 + v4", {"std_lv": True, "gaps": _ITEMS}),
    "equal_thresholds": (_THREE, _GROUPS | {"group_equal": ["thresholds", "loadings"]}),
    "covariates": ("f =~ u1 + u2 + a\nf ~ x\nu3 ~ f + z", {}),
    "random_covariates": ("f =~ u1 + u2 + a\nf ~ x + z", {"fixed_x": False}),
    "missing_covariate": (_THREE + "f ~ x + z", {"gaps": ["x", "u2"]}),
    "correlated_residuals": ("f =~ u1 + u2 + u3 + v1\nu1 ~~ v1", {"std_lv": True}),
    "fixed_thresholds": (_THREE + "u1 | 0*t1 + 1.5*t2\nu1 ~~ u1\nu1 ~ 1", {"std_lv": True}),
}


def categorized(frame, sizes):
    return frame.assign(**{item: pd.qcut(frame[item], size, labels=False) for item, size in sizes.items()})


def ordinal(name, n=120, **more):
    """Each u and v is cut in three, but u3 in two. With `n` cases in each group, or with no data."""
    text, options = ORDINAL[name]
    options = options | more
    sizes = {f"{letter}{k}": 3 for letter in "uv" for k in range(1, 5) if f"{letter}{k}" in text} | {"u3": 2}
    sizes = {item: size for item, size in sizes.items() if item in text}
    gaps, frame = options.pop("gaps", []), None
    if n:
        frame = with_gaps(categorized(simulated(n * len(options.get("groups", "1"))), sizes), gaps)
    return ss.Model(text, frame, ordered=sizes, **options)


_WITHIN, _BETWEEN = "level: 1\nf =~ u1 + u2 + u3\n", "level: 2\nh =~ u1 + u2 + u3\n"
TWO_LEVEL = {
    "random_intercept": ("level: 1\na ~ x + z\nlevel: 2\na ~ 1", {}),
    "factors": (_WITHIN + "f ~ x\n" + _BETWEEN + "h ~ p\nq ~ h", {}),
    "latent_covariate": ("level: 1\nb ~ k*a + x\nlevel: 2\nb ~ j*a + p\ncontext := j - k", {}),
    "mediation": ("level: 1\na ~ x\nb ~ a\nv1 ~ b\nlevel: 2\na ~ p\nb ~ a", {}),
    "gaps": (_WITHIN + "f ~ x\n" + _BETWEEN + "h ~ p\nq ~ h", {"gaps": ["u1", "u2", "x", "p", "q"]}),
    "no_residuals": (
        "level: 1\nf =~ u1 + k*u2 + j*u3\n"
        "level: 2\nh =~ u1 + k*u2 + j*u3\nu1 ~~ 0*u1\nu2 ~~ 0*u2\nu3 ~~ 0*u3",
        {},
    ),
    "groups": ("level: 1\na + b ~ x\nlevel: 2\na + b ~ p", _GROUPS | {"group_equal": "regressions"}),
}


@cache
def clustered(clusters=40, seed=1):
    """`simulated`, shuffled, in unequal clusters that shift a, b and each u, and that have p and q."""
    rng = np.random.default_rng(seed)
    school = np.repeat(np.arange(clusters), np.resize([3, 3, 3, 1, 6], clusters))
    p, h, *noise = rng.standard_normal((8, clusters))
    h += 0.5 * p
    frame = simulated(len(school), seed).assign(school=school, site=np.where(school % 2, "south", "north"))
    for name, unique in zip(["a", "b", "u1", "u2", "u3"], noise, strict=False):
        frame[name] += (1.5 * h + 0.8 * unique)[school]
    return frame.assign(p=p[school] + 4, q=(h + noise[-1])[school]).sample(frac=1, random_state=seed)


def two_level(name, clusters=40, **more):
    """With this many clusters in each group, or with no data."""
    text, options = TWO_LEVEL[name]
    options = options | more
    gaps, frame = options.pop("gaps", []), None
    if clusters:
        frame = with_gaps_on_two_levels(clustered(clusters * len(options.get("groups", "1"))), gaps)
    return ss.Model(text, frame, cluster="school", **options)


def with_gaps_on_two_levels(frame, columns):
    """If the columns include p or q, some whole clusters lack each of those too."""
    frame = with_gaps(frame, columns)
    for step, column in enumerate({"p", "q"}.intersection(columns) and ("p", "q"), 7):
        frame[column] = frame[column].mask(frame.school % step == 0)
    return frame


def in_groups(texts, frames, **options):
    """One model with a `group:` block for each text, so that one slow compile serves them all."""
    text = "".join(f"group: {group}\n{lines}\n" for group, lines in enumerate(texts))
    frame = pd.concat([part.assign(site=group) for group, part in enumerate(frames)], ignore_index=True)
    return ss.Model(text, frame, group="site", **options)


def small(name, n=80):
    """With `n` cases in each group, or with no data."""
    text, options = SMALL[name]
    options = dict(options)
    gaps = options.pop("gaps", [])
    frame = n and with_gaps(simulated(n * len(options.get("groups", "1"))), gaps)
    return ss.Model(text, frame, **options)


def two_clusters(first, second, n=400):
    """Each has its loadings on a factor of its own, and the two are exactly uncorrelated."""
    noise = np.random.default_rng(0).standard_normal((n, 2 + len(first) + len(second)))
    z = np.linalg.qr(noise - noise.mean(axis=0)).Q * np.sqrt(n)
    loadings = np.array([*first, *second])
    factors = np.repeat(z[:, :2], [len(first), len(second)], axis=1)
    return pd.DataFrame(factors * loadings + z[:, 2:] * np.sqrt(1 - loadings**2)).add_prefix("y")


def likert(seed, n=600, loadings=(0.8, 0.7, 0.6, 0.7, 0.5), shift=0.0):
    rng, loadings = np.random.default_rng(seed), np.array(loadings)
    z = np.outer(rng.standard_normal(n) + shift, loadings) + rng.standard_normal(
        (n, len(loadings))
    ) * np.sqrt(1 - loadings**2)
    return pd.DataFrame(np.digitize(z, [-1, 0, 0.8]), columns=[f"q{k}" for k in range(len(loadings))])


def two_level_demo(frame=None, **options):
    frame = data("twolevel") if frame is None else frame
    return ss.Model(syntax("twolevel"), frame, cluster="cluster", **options)


def covariate_regressions(block, est):
    """From lavaan's moments, the regression of each modelled covariate on the complete ones."""
    complete = list(block.structure.covariates)
    modelled = [name for at in block.exogenous if (name := block.structure.observed[at]) not in complete]
    if not (complete and modelled):
        return {}
    names = complete + modelled
    cov = pd.DataFrame(
        [[est.get(f"{a}~~{b}", est.get(f"{b}~~{a}")) for a in names] for b in names], names, names
    )
    slopes = np.linalg.solve(cov.loc[complete, complete], cov.loc[complete, modelled])
    left = cov.loc[modelled, modelled] - cov.loc[modelled, complete].to_numpy() @ slopes
    found = {f"{x}~{z}": slopes[i, j] for i, z in enumerate(complete) for j, x in enumerate(modelled)}
    return found | {f"{x}~~{y}": left[x][y] for x in modelled for y in modelled}


def at_lavaans_estimates(name):
    model = example(name) if name in EXAMPLES else feature(name)
    lavaan, stated = by_term(reference(name, "lavaan")), []
    est = lavaan.est.to_dict() | covariate_regressions(model._plan.blocks[0], lavaan.est)
    for row in (parameter.cell.row for parameter in model._plan.parameters):
        variances = [est.get(f"{v}~~{v}{row.suffix}") for v in (row.lhs, row.rhs)]
        if row.kind == "covariance":
            stated.append(est[row.name] / np.sqrt(np.prod(variances)))
        else:
            stated.append(est[row.name] ** (0.5 if row.kind == "variance" else 1))
    return model, lavaan, np.array(stated)


def posterior_at(model, draws):
    given = model._specification
    return Posterior(given.plan, given.table, given.dataset, draws, diagnose(draws))


def assert_same_posterior(first, second, standardized=False, kinds=None):
    assert_same_estimates(first.estimates(standardized), second.estimates(standardized), kinds)


def assert_same_estimates(one, two, kinds=None):
    """Means and SDs agree within four and a half Monte Carlo errors.

    No error counts as larger than at the least ESS that converges, so poor mixing makes nothing easier.
    """
    one, two = (
        by_term(estimates.assign(**estimates[["ess_bulk", "ess_tail"]].clip(lower=400)))
        for estimates in (one, two)
    )
    compared = (one.sd > 0) & (one.op.isin(kinds) if kinds else True)
    one, two = one[compared], two[compared]
    assert len(one)
    z = (one["mean"] - two["mean"]) / np.sqrt(one.sd**2 / one.ess_bulk + two.sd**2 / two.ess_bulk)
    assert z.abs().max() < 4.5, z.abs().nlargest(3)
    # The error of log SD is sqrt((kurtosis - 1) / (4 ESS)); a kurtosis of 7 allows for the skew of variances.
    z = np.log(one.sd / two.sd) / np.sqrt(1.5 / one.ess_tail + 1.5 / two.ess_tail)
    assert z.abs().max() < 4.5, z.abs().nlargest(3)
