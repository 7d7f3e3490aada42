"""Simulation-based calibration (Talts et al. 2018), of the parameters and of the log-likelihood.

Parameters are drawn from the prior, and data from them. If the sampler is right, each truth's rank among the
draws is uniform.
"""

import argparse
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import partial
from itertools import chain
from multiprocessing import get_context

import numpy as np
import pandas as pd
from scipy import stats

import semsyntax as ss
from semsyntax.numeric.likelihood import Likelihood
from semsyntax.numeric.prior_draws import draw_prior
from semsyntax.plan.build import with_anchors
from semsyntax.plan.coordinates import Coordinates

DRAWS = 199  # of the 4,000, so few that they are nearly independent
PRIORS = {
    "loading": "normal(1, 0.3)",
    "regression": "normal(0.3, 0.3)",
    "variance": "gamma(16, 20)[sd]",
    "covariance": "beta(4, 4)",
    "intercept": "normal(0, 1)",
    "threshold": "normal(0, 0.7)",
}
ONE_FACTOR = "f =~ y1 + y2 + y3"
STUDIES = {
    "cfa": {"syntax": ONE_FACTOR + " + y4", "n": 50},
    "correlated_residuals": {"syntax": ONE_FACTOR + "\ng =~ y4 + y5\ng ~ f\ny2 ~~ y5", "n": 60},
    "groups_missing": {
        "syntax": ONE_FACTOR,
        "n": 25,
        "missing": 0.15,
        "group": "group",
        "groups": ["a", "b"],
        "group_equal": ["loadings", "intercepts"],
    },
    "feedback": {
        "syntax": 'y1 ~ y2 + prior("normal(1, 0.2)")*x1\ny2 ~ y1 + prior("normal(1, 0.2)")*x2',
        "n": 40,
        "priors": PRIORS | {"regression": "uniform(-0.3, 0.7)"},
    },
    "ordinal": {"syntax": ONE_FACTOR, "n": 50, "ordered": {"y1": 2, "y2": 3, "y3": 2}},
    "two_level": {
        "syntax": "level: 1\ny1 ~ x\ny2 ~ y1\nlevel: 2\ny1 ~ w\ny2 ~ y1",
        "n": 54,
        "clusters": 12,
        "cluster": "cluster",
    },
}
DEFAULT_PRIOR_STUDIES = {
    "cfa": {"syntax": ONE_FACTOR + " + y4", "n": 50},
    "structural": {"syntax": ONE_FACTOR + "\ng =~ y4 + y5 + y6\ng ~ f", "n": 60},
    "groups": {
        "syntax": ONE_FACTOR + " + y4",
        "n": 40,
        "group": "group",
        "groups": ["a", "b"],
        "group_equal": ["loadings", "intercepts"],
    },
}


def draw_data(random_seed, missing=0.0, **arguments):
    rng = np.random.default_rng(random_seed)
    while True:  # a rule that looks only at the data leaves the ranks uniform
        data = ss.simulate(**arguments, values="prior", random_seed=int(rng.integers(2**31)))
        if all(data[name].nunique() == count for name, count in arguments.get("ordered", {}).items()):
            break
    for name in data.filter(regex="^y") if missing else ():
        data[name] = data[name].mask(rng.random(len(data)) < missing)
    return data


def task(name):
    study = {"priors": PRIORS} | STUDIES[name]
    of_model = {key: value for key, value in study.items() if key not in {"n", "missing", "clusters"}}
    return of_model | {"data": partial(draw_data, **study)}


def ranks(fit, data):
    plan, flat = fit._posterior.plan, fit._posterior.flat
    names = [parameter.cell.row.name for parameter in plan.parameters]
    points = np.vstack([[data.attrs["truth"][name] for name in names], flat[:: len(flat) // DRAWS][:DRAWS]])
    points = np.column_stack([points, Likelihood.of(plan).log_density(points)])
    return pd.DataFrame({"term": [*names, "log-likelihood"], "rank": (points[1:] < points[0]).sum(axis=0)})


def ranks_under_defaults(name, backend, replication):
    """Rank the truth in one fit under the default priors, with their scales taken from a reference data set.

    The defaults follow the data's units, and calibration needs priors that are fixed before the data.
    """
    study = dict(DEFAULT_PRIOR_STUDIES[name])
    syntax, cases = study.pop("syntax"), study.pop("n")
    reference = ss.Model(syntax, ss.simulate(syntax, cases, random_seed=0, **study), **study)._plan
    rng = np.random.default_rng([replication, *name.encode()])
    truth = Coordinates(reference).values(draw_prior(reference.with_plain_coordinates(), 1, rng)[0])
    terms = [parameter.cell.row.name for parameter in reference.parameters]
    data = ss.simulate(
        syntax, cases, values=dict(zip(terms, truth, strict=True)), random_seed=replication + 1, **study
    )
    model = ss.Model(syntax, data, **study)
    vars(model._specification)["plan"] = with_anchors(
        replace(model._plan, design=reference.design), reference.anchors
    )
    with warnings.catch_warnings(action="ignore", category=ss.ConvergenceWarning):
        fit = model.fit(backend, cores=1, random_seed=replication, progress=False)
    return ranks(fit, data).assign(task=name, replication=replication, converged=fit.converged)


def judge(table):
    """By quantity: its ranks' normal scores, which should be standard, and the least of three p-values."""
    table = table.dropna(subset="rank")
    levels = (table["rank"] + np.random.default_rng(0).random(len(table))) / (DRAWS + 1)

    def tests(quantiles):
        z, count = stats.norm.ppf(quantiles), len(quantiles)
        spread = stats.chi2.cdf(np.square(z).sum(), count)
        p_values = [
            2 * stats.norm.sf(abs(z.mean()) * count**0.5),
            2 * min(spread, 1 - spread),
            stats.kstest(quantiles, "uniform").pvalue,
        ]
        return pd.Series(
            {
                "fits": count,
                "mean": z.mean(),
                "sd": z.std(),
                "covered": quantiles.between(0.025, 0.975).mean(),
                "p": min(p_values),
            }
        )

    return levels.groupby([table.task, table.term], sort=False).apply(tests).unstack(sort=False)


def verdicts(table):
    """For each model. `p` is the smallest, times the number of tests."""
    by_quantity, fits = (
        judge(table),
        table.drop_duplicates(["task", "replication"]).groupby("task", sort=False),
    )
    by_model, likelihood = (
        by_quantity.groupby("task", sort=False),
        by_quantity.xs("log-likelihood", level="term"),
    )
    figures = {
        "fits": by_model.fits.min(),
        "converged": fits.converged.sum(),
        "covered": by_model.covered.mean(),
    }
    figures |= {"largest_mean": by_model["mean"].agg(lambda means: means.abs().max())}
    figures |= {"least_sd": by_model.sd.min(), "largest_sd": by_model.sd.max()}
    figures |= {"likelihood_mean": likelihood["mean"], "likelihood_sd": likelihood.sd}
    return pd.DataFrame(figures | {"p": (3 * by_model.size() * by_model.p.min()).clip(upper=1)})


def calibrate(names, replications, executor=None, **options):
    tasks = {name: task(name) for name in names}
    return ss.fit_many(tasks, replications, executor, collect=ranks, random_seed=1, progress=False, **options)


def calibrate_defaults(names, replications, executor, backend):
    runs = (executor.map(partial(ranks_under_defaults, name, backend), range(replications)) for name in names)
    return pd.concat(chain.from_iterable(runs), ignore_index=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "models", nargs="*", choices=list(STUDIES | DEFAULT_PRIOR_STUDIES), help="all by default"
    )
    parser.add_argument("--backend", choices=["stan", "jags"], default="stan")
    parser.add_argument("--replications", type=int, default=500)
    parser.add_argument("--folder", help="keeps the results, so that an interrupted run goes on")
    parser.add_argument("--default-priors", action="store_true", help="run the models under the defaults")
    given = parser.parse_args()
    studies = DEFAULT_PRIOR_STUDIES if given.default_priors else STUDIES
    names = given.models or list(studies)
    if not set(names) <= set(studies):
        parser.error(f"the models under these priors are {', '.join(studies)}")
    if given.default_priors and given.folder:
        parser.error("--default-priors takes no folder")
    began = time.perf_counter()
    with ProcessPoolExecutor(mp_context=get_context("spawn")) as pool:
        if given.default_priors:
            table = calibrate_defaults(names, given.replications, pool, given.backend)
        else:
            table = calibrate(names, given.replications, pool, backend=given.backend, folder=given.folder)
    print(verdicts(table).round(3).to_string(), f"{time.perf_counter() - began:.0f} s", sep="\n")
