"""How many cases does it take to show an indirect effect of 0.3 × 0.3 through a latent mediator?

Usage: power_analysis.py [--replications 100] [--folder FOLDER]
"""

import argparse
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context

import semsyntax as ss

MODEL = """
m =~ m1 + m2 + m3
m ~ a*x
y ~ b*m + c*x
indirect := a*b
"""
VALUES = {"a": 0.3, "b": 0.3, "c": 0.1, "loading": 0.8, "variance": 0.6, "m ~~ m": 0.9}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--replications", type=int, default=100)
    parser.add_argument("--folder", help="keeps the results, so that an interrupted study goes on")
    options = parser.parse_args()
    tasks = {n: partial(ss.simulate, MODEL, n, values=VALUES) for n in (50, 100, 200)}
    with ProcessPoolExecutor(mp_context=get_context("spawn")) as pool:
        table = ss.fit_many(
            tasks, options.replications, pool, syntax=MODEL, folder=options.folder, random_seed=1
        )
    rows = table.query("term == 'indirect'")
    rows = rows.eval("power = lower > 0\ncoverage = lower < truth < upper\nbias = mean - truth")
    print(
        rows.groupby("task")[["power", "coverage", "bias", "converged"]].mean().rename_axis("cases").round(3)
    )
