"""Under the default priors: bias and coverage by sample size, and convergence on random models."""

import argparse
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context

import numpy as np
from populations import random_workload

import semsyntax as ss
from semsyntax.numeric.likelihood import Likelihood

MODELS = {
    "one_factor": (
        "f =~ y1 + y2 + y3 + y4",
        {"f =~ y2": 0.9, "f =~ y3": 0.7, "f =~ y4": 0.8, "variance": 0.64},
    ),
    "two_factors": (
        "f =~ y1 + y2 + y3\ng =~ y4 + y5 + y6\ng ~ f",
        {"loading": 0.8, "variance": 0.5, "f ~~ f": 0.7, "g ~ f": 0.4},
    ),
}


def run(model, sizes, replications, **options):
    syntax, values = MODELS[model]
    tasks = {n: partial(ss.simulate, syntax, n, values=values) for n in sizes}
    return ss.fit_many(tasks, replications, syntax=syntax, random_seed=1, **options)


def by_fit(table):
    """By class of parameter and fit, since the terms of one fit are dependent. No fit may have failed."""
    assert not table.error.any(), table.error.max()
    rows = table[table.free.eq(True)].eval("bias = median - truth\ncovered = lower < truth < upper")
    kinds = rows.op.map({"=~": "loading", "~": "regression", "~1": "intercept", "~~": "residual variance"})
    kinds = kinds.mask(rows.lhs.isin(["f", "g"]) & (rows.op == "~~"), "factor variance")
    return rows.groupby([kinds, "task", "replication"])[["bias", "covered", "converged"]].mean()


def coverage(replications, sizes=(50, 200), **options):
    for model in MODELS:
        figures = by_fit(run(model, sizes, replications, **options)).groupby(["op", "task"])
        print(model, figures.agg(["mean", "sem"]).round(3).to_string(), sep="\n", flush=True)


def against_truth(fit, data):
    """In the right mode, the truth's log-likelihood is like a draw's. In a minor one it is far higher."""
    plan, flat = fit._posterior.plan, fit._posterior.flat
    truth = np.array([data.attrs["truth"][parameter.cell.row.name] for parameter in plan.parameters])
    at_truth, *others = Likelihood.of(plan).log_density(np.vstack([truth, flat[::40]]))
    z = (truth - flat.mean(axis=0)) / flat.std(axis=0)
    lower, upper = np.quantile(flat, [0.025, 0.975], axis=0)
    return {
        "parameters": len(truth),
        "covered": ((lower < truth) & (truth < upper)).mean(),
        "largest_z": np.abs(z).max(),
        "likelihood_z": (at_truth - np.mean(others)) / np.std(others),
        "seconds": sum(fit.timing.values()),
    }


def random_task(seed):
    workload = random_workload(seed)
    return {"syntax": workload.syntax, "data": workload.data, "kind": workload.kind} | workload.options


def random_models(count, **options):
    tasks = [random_task(seed) for seed in range(count)]
    table = ss.fit_many(tasks, collect=against_truth, random_seed=1, **options)
    print(f"{table.converged.sum()} of {count} converged; 95% intervals cover {table.covered.mean():.3f}.")
    print(table[["parameters", "seconds", "largest_z", "likelihood_z"]].describe().round(2).to_string())
    print("Not converged:", table[~table.converged].round(2).to_string(), sep="\n")
    doubtful = table[table.converged & ((table.largest_z > 4.5) | (table.likelihood_z.abs() > 3))]
    for row in doubtful.itertuples():  # chance alone gives a few, so the other back end decides
        stan, jags = (
            ss.fit_many([tasks[row.task]], backend=backend, random_seed=1).query("free")
            for backend in ("stan", "jags")
        )
        errors = np.sqrt(stan.sd**2 / stan.ess_bulk + jags.sd**2 / jags.ess_bulk)
        distance = ((stan["mean"] - jags["mean"]) / errors).abs().max()
        print(
            f"Model {row.task} (z {row.largest_z:.1f}, {row.likelihood_z:.1f}):",
            f"JAGS differs by {distance:.1f} Monte Carlo errors at most",
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", choices=["coverage", "random"])
    parser.add_argument("--count", type=int, default=300, help="replications, or models")
    parser.add_argument("--folder", help="keeps the results, so that an interrupted run goes on")
    given = parser.parse_args()
    with ProcessPoolExecutor(mp_context=get_context("spawn")) as pool:
        study = coverage if given.study == "coverage" else random_models
        study(given.count, executor=pool, folder=given.folder)
