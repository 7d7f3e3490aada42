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


def workloads():
    five = CLASSIC["big_five"]()
    return {
        "table": partial(ss.polychoric, table=TABLE),
        "large_table": partial(ss.polychoric, table=10_000 * TABLE),
        "big_five_pairwise": partial(ss.cfa, five.syntax, five.data, method="pairwise", **ORDINAL),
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
            print(f"  seed {seed}: {runs[-1][0]:.2f} s", flush=True)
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


def coverage(replications):
    for method in ("quadrature", "pairwise"):
        with ProcessPoolExecutor(mp_context=get_context("spawn")) as pool:
            shares = pd.DataFrame(list(pool.map(partial(covered, method), range(replications))))
        print(method, shares.agg(["mean", "sem"]).round(3), sep="\n", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", help="all by default")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--coverage", type=int, metavar="REPLICATIONS", help="in place of the timings")
    options = parser.parse_args()
    coverage(options.coverage) if options.coverage else timing(options.workloads, options.seeds)
