"""Runs each workload's export with its README's command, against the fit and the shared program."""

import argparse
import json
import re
import shlex
import subprocess
import tempfile
import time
from pathlib import Path

import cmdstanpy
import numpy as np
import pandas as pd
from workloads import CLASSIC

import semsyntax as ss
from semsyntax.backends.stan.build import compiled
from semsyntax.backends.stan.specialized.program import SpecializedProgram
from semsyntax.inference.guess import first_guess
from semsyntax.numeric.density import Density
from semsyntax.support.diagnostics import diagnose

COMPLETE = ["cfa", "democracy", "growth", "invariance", "dual_change", "twolevel", "ordinal_cfa"]


def microseconds_a_gradient(source, data, inits):
    """The least of three runs, with steps so small that every path has its full length."""
    settings = {"iter_warmup": 0, "iter_sampling": 6, "adapt_engaged": False, "step_size": 1e-7, "chains": 1}
    timings = []
    for seed in (1, 2, 3):
        with cmdstanpy.disable_logging():
            run = compiled(source, False).sample(
                data, inits=inits, seed=seed, show_progress=False, **settings
            )
        seconds = float(Path(run.stdout_files[0]).read_text().split("seconds (Sampling)")[0].split()[-1])
        timings.append(1e6 * seconds / run.method_variables()["n_leapfrog__"].sum())
    return min(timings)


def gradients(fit, folder):
    """The microseconds that a gradient takes in the exported program, and in the shared one."""
    plan = fit._posterior.plan
    density = Density(plan)
    binding = plan.family.stan.bind_shared(plan, density.coordinates)
    source, data, inits = ((folder / name).read_text() for name in ("model.stan", "data.json", "init_1.json"))
    return {
        "export_us": microseconds_a_gradient(source, json.loads(data), json.loads(inits)),
        "shared_us": microseconds_a_gradient(binding.source, binding.data, {"white": first_guess(density)}),
    }


def run_readme(fit, folder, seed):
    """Its seconds and diagnostics, and its largest distance from the fit in Monte Carlo errors."""
    command = shlex.split(re.search(r"\./model (.*)", (folder / "README.txt").read_text())[1])
    executable = compiled((folder / "model.stan").read_text(), False).exe_file
    began = time.perf_counter()
    subprocess.run(
        [executable, *command, "random", f"seed={seed}"], cwd=folder, check=True, capture_output=True
    )
    seconds = time.perf_counter() - began
    plan = fit._posterior.plan
    names = SpecializedProgram(plan.family.stan, plan).stated
    chains = [pd.read_csv(path, comment="#") for path in folder.glob("draws_*.csv")]
    columns = [f"aligned_{name}" if f"aligned_{name}" in chains[0] else name for name in names]
    exported, fitted = np.array([chain[columns] for chain in chains]), fit._posterior.stated
    diagnostics = diagnose(exported)
    error = fitted.std(axis=(0, 1)) * np.sqrt(1 / diagnostics.ess_bulk + 1 / diagnose(fitted).ess_bulk)
    return {
        "seconds": seconds,
        "divergences": sum(chain.divergent__.sum() for chain in chains),
        "rhat": diagnostics.max_rhat,
        "ess": diagnostics.min_ess_bulk,
        "largest_z": np.max(np.abs(exported.mean(axis=(0, 1)) - fitted.mean(axis=(0, 1))) / error),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "workloads", nargs="*", choices=list(CLASSIC), help="those with complete data by default"
    )
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    for name in options.workloads or COMPLETE:
        workload = CLASSIC[name]()
        model = ss.Model(workload.syntax, workload.data, workload.kind, **workload.options)
        fit = model.fit(random_seed=1, progress=False)
        with tempfile.TemporaryDirectory() as temporary:
            folder = Path(temporary)
            model.export(folder)
            runs = pd.DataFrame(run_readme(fit, folder, seed) for seed in range(1, options.seeds + 1))
            worst = {
                "seconds": "median",
                "divergences": "sum",
                "rhat": "max",
                "ess": "min",
                "largest_z": "max",
            }
            figures = (runs.agg(worst).to_dict() if options.seeds else {}) | gradients(fit, folder)
        print(name, {figure: round(float(value), 3) for figure, value in figures.items()}, flush=True)


if __name__ == "__main__":
    main()
