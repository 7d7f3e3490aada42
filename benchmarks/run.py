"""Effective samples a second over the whole call, beside a textbook Stan program, lavaan and blavaan."""

import argparse
import json
import resource
import shutil
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
from workloads import CLASSIC, RANDOM

import semsyntax as ss

WORKLOADS = CLASSIC | RANDOM
OURS = {
    "stan": {"backend": "stan"},
    "jags": {"backend": "jags"},
    "overparameterized": {"backend": "jags", "form": "overparameterized"},
}
STYLES = {  # each tool's label and marker in the plot
    "stan": ("semsyntax, Stan", "C0o"),
    "jags": ("semsyntax, JAGS", "C0^"),
    "overparameterized": ("semsyntax, overparameterized JAGS", "C0v"),
    "textbook": ("textbook Stan", "C7s"),
    "blavaan": ("blavaan, Stan", "C1o"),
    "blavaan_jags": ("blavaan, JAGS", "C1^"),
}
TOOLS = [*STYLES, "lavaan"]
ON_JAGS = ["cfa", "democracy", "dual_change"]
ONLY = {"jags": ON_JAGS, "overparameterized": ON_JAGS, "blavaan_jags": ON_JAGS[:2]}
R_PACKAGES = {"lavaan": ["lavaan"], "blavaan": ["blavaan"], "blavaan_jags": ["blavaan", "runjags", "rjags"]}
STAGES = ["prepare", "warm-up", "sample", "collect"]


def ours(workload, seed, tool):
    began = time.perf_counter()
    model = ss.Model(workload.syntax, workload.data, workload.kind, **workload.options)
    fit = model.fit(**OURS[tool], cores=2, random_seed=seed, progress=False)
    str(fit.summary())
    if workload.checks and tool == "stan":
        fit.criteria(), fit.fit_indices()
    return figures(time.perf_counter() - began, fit.diagnostics) | fit.timing


def figures(seconds, diagnostics):
    ess = {"ess": diagnostics.min_ess_bulk, "tail_ess": diagnostics.min_ess_tail}
    return {"seconds": seconds, "converged": not diagnostics.problems, "rhat": diagnostics.max_rhat} | ess


def in_r(workload, seed, tool, rscript):
    with tempfile.TemporaryDirectory() as folder:
        workload.data.to_csv(data := f"{folder}/data.csv", index=False)
        options = {name: value for name, value in workload.options.items() if name != "groups"}
        job = vars(workload) | {"data": data, "tool": tool, "seed": seed, "options": options}
        Path(folder, "job.json").write_text(
            json.dumps(job | {"checks": workload.checks and tool == "blavaan"})
        )
        command = [rscript, Path(__file__).with_name("peers.R"), "job.json"]
        done = subprocess.run(command, cwd=folder, stdout=subprocess.PIPE, text=True, check=True)
    return json.loads(done.stdout.splitlines()[-1])


def work(name, tool, seeds, rscript):
    """In a process of its own. Prints a line for each fit."""
    warnings.simplefilter("ignore", ss.ConvergenceWarning)
    workload = WORKLOADS[name]()
    for seed in range(1, int(seeds) + 1):
        if tool == "textbook":
            import textbook

            result = figures(*textbook.fit(workload, seed))
        else:
            result = ours(workload, seed, tool) if tool in OURS else in_r(workload, seed, tool, rscript)
        peaks = [
            resource.getrusage(who).ru_maxrss for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)
        ]
        print(
            json.dumps(result | {"seed": seed, "megabytes": max(peaks[tool in R_PACKAGES :]) / 1024}),
            flush=True,
        )


def measure(name, tool, seeds, options):
    command = [sys.executable, __file__, "--work", name, tool, str(seeds), str(options.rscript)]
    with psutil.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            output = process.communicate(timeout=options.cap * seeds)[0]
        except subprocess.TimeoutExpired:
            for member in (*process.children(recursive=True), process):
                member.kill()
            output = process.communicate()[0] + json.dumps({"seconds": options.cap, "converged": False})
    return [{"workload": name, "tool": tool} | json.loads(line) for line in output.splitlines()]


def summarize(runs):
    runs = runs.assign(rate=(runs.ess / runs.seconds).where(runs.converged, 0).mask(runs.tool == "lavaan"))
    grouped = runs.groupby(["workload", "tool"], sort=False)
    table = grouped[["seconds", "ess", "tail_ess", "rate", *STAGES]].median()
    table = table.assign(first_call=grouped.seconds.first(), converged=grouped.converged.mean())
    table = table.assign(runs=grouped.size(), megabytes=grouped.megabytes.max())
    # A peer is credited with its ESS even where it has not converged, which can only lower our ratio.
    rates = (runs.ess / runs.seconds).groupby([runs.workload, runs.tool]).median()
    for column, peers in {
        "times_blavaan": {"stan": "blavaan", "jags": "blavaan_jags", "overparameterized": "blavaan_jags"},
        "times_textbook": {"stan": "textbook"},
    }.items():
        table[column] = table.rate / [
            rates.get((name, peers.get(tool)), np.nan) for name, tool in table.index
        ]
    return table


def plot(table, path):
    from matplotlib.figure import Figure

    rates = (table.ess / table.seconds).unstack().reindex(list(WORKLOADS)[::-1])
    figure = Figure(figsize=(8, 5.5), layout="constrained")
    axes = figure.subplots()
    for tool, (label, style) in STYLES.items():
        if tool in rates:
            axes.plot(rates[tool], rates.index, style, label=label)
    axes.set(xscale="log", xlabel="Smallest bulk ESS a second, over the whole call")
    axes.grid(alpha=0.3)
    figure.legend(loc="outside right upper", frameon=False)
    figure.savefig(path, dpi=110)


def is_installed(tool, rscript):
    if tool not in R_PACKAGES:
        return True
    script = ";".join(f"library({package})" for package in ["jsonlite", *R_PACKAGES[tool]])
    return rscript and not subprocess.run([rscript, "-e", script], capture_output=True).returncode


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", choices=list(WORKLOADS), help="all by default")
    parser.add_argument("--tools", nargs="*", choices=TOOLS, default=TOOLS)
    parser.add_argument("--seeds", type=int, default=5, help="for semsyntax on Stan")
    parser.add_argument("--peer-seeds", type=int, default=1, help="for the other tools")
    parser.add_argument("--cap", type=float, default=600, help="seconds for one fit")
    parser.add_argument("--rscript", default=shutil.which("Rscript"), help="with lavaan, and perhaps blavaan")
    parser.add_argument("--results", type=Path, help="a CSV of runs, to add to or update")
    parser.add_argument("--plot", type=Path)
    parser.add_argument("--work", nargs=4, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.work:
        return work(*options.work)

    tools = [tool for tool in options.tools if is_installed(tool, options.rscript)]
    for tool in sorted(set(options.tools) - set(tools)):
        print(f"{tool} is not installed, and is left out. See --rscript.", file=sys.stderr)
    subprocess.run([sys.executable, "-m", "semsyntax", "setup"], stdout=subprocess.DEVNULL, check=True)
    if "textbook" in tools:
        import textbook

        textbook.program()
    runs = (
        pd.read_csv(options.results).to_dict("records")
        if options.results and options.results.exists()
        else []
    )
    for name in options.workloads or WORKLOADS:
        for tool in (tool for tool in tools if name in ONLY.get(tool, WORKLOADS)):
            measured = measure(name, tool, options.seeds if tool == "stan" else options.peer_seeds, options)
            print(name, tool, *(f"{run['seconds']:.2f} s" for run in measured), file=sys.stderr, flush=True)
            runs = [run for run in runs if (run["workload"], run["tool"]) != (name, tool)] + measured
            if options.results:
                pd.DataFrame(runs).round(3).to_csv(options.results, index=False)
    frame = pd.DataFrame(runs)
    table = summarize(frame.reindex(columns=frame.columns.union(["ess", "tail_ess", "megabytes", *STAGES])))
    print(table.round(2).to_string(na_rep=""))
    ratios = table.times_blavaan[[name in CLASSIC and tool == "stan" for name, tool in table.index]].dropna()
    if len(ratios):
        print(
            f"Geometric mean over {len(ratios)} workloads: {np.exp(np.log(ratios).mean()):.0f} times blavaan"
        )
    if options.plot:
        plot(table, options.plot)


if __name__ == "__main__":
    main()
