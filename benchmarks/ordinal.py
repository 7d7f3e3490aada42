"""Ordinal models: the time of a few fits, or how often 95% intervals cover simulated truths."""

import argparse
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context

import numpy as np
import pandas as pd
from workloads import CLASSIC, ORDINAL

import semsyntax as ss

TABLE = np.array([[4, 19, 3], [12, 162, 41], [2, 33, 25]])
LOADINGS, CORRELATION, THRESHOLDS = np.array([0.8, 0.7, 0.5, 0.85, 0.6, 0.7]), 0.4, [-1.0, 0.0, 0.8]


def questionnaire(cases, factors=4, items=24, variant="", seed=0):
    """Five-point items with loadings from 0.5 to 0.85, on factors that correlate 0.3; and the truth."""
    rng = np.random.default_rng([seed, cases, items])
    factor_of = np.arange(items) * factors // items
    loadings = np.eye(factors)[factor_of] * rng.uniform(0.5, 0.85, (items, 1))
    correlations = 0.3 + 0.7 * np.eye(factors)
    lines = [
        f"f{k} =~ " + " + ".join(f"q{j}" for j in np.flatnonzero(factor_of == k)) for k in range(factors)
    ]
    options = {"ordered": [f"q{j}" for j in range(items)], "std_lv": True}
    scores = rng.multivariate_normal(np.zeros(factors), correlations, cases)
    others = {}
    if variant == "bifactor":
        loadings = np.column_stack([0.65 * loadings, rng.uniform(0.45, 0.7, items)])
        correlations, scores = np.eye(factors + 1), rng.standard_normal((cases, factors + 1))
        lines.append("g =~ " + " + ".join(options["ordered"]))
        options["orthogonal"] = True
    if variant == "cross_loadings":
        for j in range(2, items, 4):
            loadings[j] *= 0.85
            loadings[j, (factor_of[j] + 1) % factors] = 0.3
            lines.append(f"f{(factor_of[j] + 1) % factors} =~ q{j}")
    if variant == "covariates":
        others = {"age": rng.normal(40, 12, cases), "woman": rng.integers(2, size=cases)}
        scores += (0.02 * (others["age"] - 40) + 0.3 * others["woman"])[:, None]
        lines.append(" + ".join(f"f{k}" for k in range(factors)) + " ~ age + woman")
    if variant == "groups":
        others = {"site": np.arange(cases) % 2}
        scores += 0.3 * others["site"][:, None]
        options |= {"group": "site", "group_equal": ["thresholds", "loadings"]}
    unique = 1 - np.diag(loadings @ correlations @ loadings.T)
    responses = scores @ loadings.T + rng.standard_normal((cases, items)) * np.sqrt(unique)
    thresholds = np.array([-1.3, -0.5, 0.3, 1.1]) + rng.uniform(-0.4, 0.4, (items, 1))
    answers = {f"q{j}": np.digitize(responses[:, j], thresholds[j]) for j in range(items)}
    truth = {
        "=~": loadings[loadings != 0],
        "|": thresholds.ravel(),
        "~~": np.full(factors * (factors - 1) // 2, 0.3),
    }
    return partial(ss.cfa, "\n".join(lines), pd.DataFrame(answers | others), **options), truth


def two_waves(cases=500):
    """Three binary items twice, with each item's residuals correlated over time."""
    rng = np.random.default_rng(7)
    loadings = np.kron(np.eye(2), [[0.8], [0.7], [0.6]])
    cov = loadings @ [[1, 0.6], [0.6, 1]] @ loadings.T + np.kron([[0, 0.15], [0.15, 0]], np.eye(3))
    np.fill_diagonal(cov, 1)
    frame = pd.DataFrame(1 * (rng.multivariate_normal(np.zeros(6), cov, cases) > 0.2), columns=[*"abcdeh"])
    return partial(ss.cfa, "f =~ a + b + c\ng =~ d + e + h\na ~~ d\nb ~~ e\nc ~~ h", frame, ordered=True)


def probit_mediation(cases=6_000):
    """A binary outcome, a continuous mediator, and dummies with gaps."""
    rng = np.random.default_rng(8)
    t, d = rng.integers(2, size=(2, cases)).astype(float)
    m = 0.5 * t + 0.2 * d + rng.standard_normal(cases)
    y = 1 * (0.4 * m + 0.3 * t + rng.standard_normal(cases) > 0.5)
    frame = pd.DataFrame({"t": t, "d": d, "m": m, "y": y})
    frame[["t", "d"]] = frame[["t", "d"]].mask(rng.random((cases, 2)) < 0.03)
    return partial(ss.sem, "m ~ t + d\ny ~ m + t + d", frame, ordered=["y"])


def classic(name, **options):
    workload = CLASSIC[name]()
    return partial(ss.cfa, workload.syntax, workload.data, **ORDINAL, **options)


def workloads():
    variants = ("bifactor", "cross_loadings", "covariates", "groups")
    return {
        "table": partial(ss.polychoric, table=TABLE),
        "large_table": partial(ss.polychoric, table=10_000 * TABLE),
        "ordinal_cfa": classic("ordinal_cfa"),
        "ordinal_large": classic("ordinal_large"),
        "big_five": classic("big_five"),
        "1000_cases": questionnaire(1_000)[0],
        "200_cases": questionnaire(200)[0],
        **{variant: questionnaire(1_000, variant=variant)[0] for variant in variants},
        "one_factor_groups": questionnaire(1_000, 1, 6, "groups")[0],
        "two_waves": two_waves(),
        "probit_mediation": probit_mediation(),
        "50_items": questionnaire(5_000, 8, 50)[0],
    }


def timing(names, seeds):
    fits = workloads()
    fits["table"](progress=False)  # builds the shared program if need be
    for name in names or fits:
        runs = []
        for seed in range(1, seeds + 1):
            began = time.perf_counter()
            fit = fits[name](cores=2, random_seed=seed, progress=False)
            str(fit.summary())
            runs.append((time.perf_counter() - began, fit.diagnostics.min_ess_bulk, fit.converged))
            print(f"  seed {seed}: {runs[-1][0]:.2f} s; {fit.summary().facts['Back end']}", flush=True)
        seconds, ess, _ = np.median(runs, axis=0)
        print(
            f"{name}: {seconds:.2f} s, ESS {ess:.0f}, {sum(run[2] for run in runs)} of {seeds} converged",
            flush=True,
        )


def covered(method, seed, cases=500):
    """For the standardized loadings, the factors' correlation and the thresholds of a two-factor model."""
    rng = np.random.default_rng(seed)
    factors = rng.multivariate_normal([0, 0], [[1, CORRELATION], [CORRELATION, 1]], cases)
    responses = np.repeat(factors, 3, axis=1) * LOADINGS + rng.standard_normal((cases, 6)) * np.sqrt(
        1 - LOADINGS**2
    )
    frame = pd.DataFrame(np.digitize(responses, THRESHOLDS), columns=[*"abcdeh"])
    with warnings.catch_warnings(action="ignore", category=ss.ConvergenceWarning):  # one short chain
        options = {"method": method, "chains": 1, "draws": 490, "random_seed": seed, "progress": False}
        fit = ss.cfa("f =~ a + b + c\ng =~ d + e + h", frame, ordered=True, std_lv=True, **options)
    rows = fit.estimates(standardized=True).query("free")
    truth = np.concatenate([LOADINGS, np.tile(THRESHOLDS, 6), [CORRELATION]])
    return ((rows.lower < truth) & (truth < rows.upper)).groupby(rows.op).mean()


def covered_on_four_factors(cases, seed):
    """The same for 24 items on four factors, by the default method."""
    fit_it, truth = questionnaire(cases, seed=seed + 1)
    with warnings.catch_warnings(action="ignore", category=ss.ConvergenceWarning):  # one short chain
        fit = fit_it(chains=1, cores=1, draws=490, random_seed=seed, progress=False)
    rows = fit.estimates(standardized=True).query("free")
    expected = np.concatenate([truth[op] for op in rows.op.unique()])
    return ((rows.lower < expected) & (expected < rows.upper)).groupby(rows.op).mean()


def coverage(replications, names):
    studies = {method: partial(covered, method) for method in ("quadrature", "pairwise")}
    studies |= {f"{cases}_cases": partial(covered_on_four_factors, cases) for cases in (200, 1_000)}
    for name in names or studies:
        with ProcessPoolExecutor(mp_context=get_context("spawn")) as pool:
            shares = pd.DataFrame(list(pool.map(studies[name], range(replications))))
        print(name, shares.agg(["mean", "sem"]).round(3), sep="\n", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", help="all by default")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--coverage", type=int, metavar="REPLICATIONS", help="in place of the timings")
    options = parser.parse_args()
    if options.coverage:
        coverage(options.coverage, options.workloads)
    else:
        timing(options.workloads, options.seeds)
