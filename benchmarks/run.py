"""Effective samples a second, from the call to the printed summary, beside blavaan where it is installed."""

import argparse
import io
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import pandas as pd

import semsyntax as ss

EXAMPLES = Path(__file__).parents[1] / "examples"
WORKLOADS = {
    "cfa": ("cfa", "three_factors", "holzinger"),
    "democracy": ("sem", "democracy", "democracy"),
    "growth": ("growth", "growth", "growth"),
    "dual_change": ("sem", "dual_change", "dual_change"),
}


def files(workload):
    kind, model, data = WORKLOADS[workload]
    return kind, EXAMPLES / "models" / f"{model}.lav", EXAMPLES / "data" / f"{data}.csv"


def semsyntax(workload, seed, backend="stan"):
    kind, model, data = files(workload)
    syntax, frame = model.read_text(encoding="utf-8"), pd.read_csv(data)
    began = time.perf_counter()
    fit = getattr(ss, kind)(syntax, frame, backend=backend, cores=2, random_seed=seed, progress=False)
    print(fit.summary(), file=io.StringIO())
    return time.perf_counter() - began, fit.diagnostics.min_ess_bulk, fit.converged


def first_call(workload, seed):
    """In a new process, so the call also imports CmdStanPy and loads the grammar and the templates."""
    with ProcessPoolExecutor(1, mp_context=get_context("spawn")) as pool:
        return pool.submit(semsyntax, workload, seed).result()


def blavaan(workload, seed, rscript):
    command = [rscript, Path(__file__).with_name("blavaan.R"), *files(workload), str(seed)]
    output = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout
    seconds, ess, rhat = map(float, output.split()[-3:])
    return seconds, ess, rhat <= 1.01


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", choices=list(WORKLOADS), help="all by default")
    parser.add_argument("--seeds", type=int, default=9, help="for Stan; JAGS and blavaan use three at most")
    parser.add_argument("--jags", action="store_true", help="also time JAGS")
    parser.add_argument("--rscript", help="the Rscript of an R that has blavaan and posterior")
    options = parser.parse_args()
    tools = {"Stan": (semsyntax, options.seeds), "Stan, first call": (first_call, options.seeds)}
    if options.jags:
        tools["JAGS"] = partial(semsyntax, backend="jags"), min(3, options.seeds)
    if options.rscript:
        tools["blavaan"] = partial(blavaan, rscript=options.rscript), min(3, options.seeds)

    semsyntax("cfa", 0)  # builds the shared program if need be
    runs = []
    for workload in options.workloads or WORKLOADS:
        for tool, (measure, seeds) in tools.items():
            for seed in range(1, seeds + 1):
                seconds, ess, converged = measure(workload, seed)
                print(f"{workload}, {tool}, seed {seed}: {seconds:.2f} s, ESS {ess:.0f}", file=sys.stderr)
                runs.append((workload, tool, seconds, ess, converged * ess / seconds, converged))
    grouped = pd.DataFrame(runs, columns=["workload", "tool", "seconds", "ess", "rate", "converged"]).groupby(
        ["workload", "tool"], sort=False
    )
    table = grouped[["seconds", "ess", "rate"]].median()
    table = table.assign(lowest_rate=grouped.rate.min(), converged=grouped.converged.mean())
    if options.rscript:
        table["times_blavaan"] = table.rate / table.rate.xs("blavaan", level="tool")
    print(table.round(2).to_string())


if __name__ == "__main__":
    main()
