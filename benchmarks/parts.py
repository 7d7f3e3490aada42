"""The compiler, the command line, and what each matrix shortcut gains."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import numpy as np
from exports import microseconds_a_gradient
from populations import factor_model, path_model, workload
from workloads import CLASSIC, EXAMPLES, RANDOM, factors

import semsyntax as ss
from semsyntax.families.normal.stan import shared as shared_continuous
from semsyntax.inference.guess import first_guess
from semsyntax.numeric.density import Density


def seconds(work, repeats=5):
    durations = []
    for _ in range(repeats):
        began = time.perf_counter()
        work()
        durations.append(time.perf_counter() - began)
    return median(durations)


def compiler():
    large, _ = factor_model(np.random.default_rng(0), 10, 10)
    for name, syntax, groups in (
        ("democracy", CLASSIC["democracy"]().syntax, None),
        ("large", large, range(7)),
    ):
        count = len(ss.Model(syntax, groups=groups).priors)
        for backend in "stan", "jags":
            took = seconds(lambda s=syntax, g=groups, b=backend: ss.Model(s, groups=g).code(b))
            print(f"{name}, {count} parameters, to {backend}: {1000 * took:.0f} ms")


def command_line(empty_cache):
    files = [EXAMPLES / "models" / "three_factors.lav", EXAMPLES / "data" / "holzinger.csv"]

    def run(*arguments, **variables):
        command = [Path(sys.executable).with_name("semsyntax"), *arguments]
        subprocess.run(command, stdout=subprocess.DEVNULL, env=os.environ | variables, check=True)

    for arguments in ["--help"], ["table", *files], ["emit", *files], ["fit", *files, "--seed", "1"]:
        print(f"semsyntax {arguments[0]}: {seconds(lambda a=arguments: run(*a)):.2f} s")
    if empty_cache:
        with tempfile.TemporaryDirectory() as folder:
            print(
                f"From an empty cache: {seconds(lambda: run('fit', *files, SEMSYNTAX_CACHE=folder), 1):.0f} s"
            )


def gradient_microseconds(plan, form, **flags):
    density = Density(plan)
    binding = shared_continuous.bind(plan, density.coordinates, form)
    data = binding.data | {name: [value] * len(plan.blocks) for name, value in flags.items()}
    return microseconds_a_gradient(binding.source, data, {"white": first_guess(density)})


def shortcuts():
    rng = np.random.default_rng(0)
    chosen = {name: CLASSIC[name]() for name in ("cfa", "growth", "dual_change", "big_five")}
    chosen |= {"3 items": RANDOM["3_items_50_cases"](), "16 items, paths": factors(4, 4, 500, 0, 2)}
    chosen |= {
        "100 items": RANDOM["100_items"](),
        "12 observed, paths": workload(rng, path_model(rng, 12), 500),
    }
    for name, case in chosen.items():
        plan = ss.Model(case.syntax, case.data, case.kind, **case.options)._plan
        timings = {form: gradient_microseconds(plan, form) for form in plan.blocks[0].structure.forms}
        if plan.blocks[0].structure.has_b:
            timings["covariance, general solve"] = gradient_microseconds(plan, "covariance", triangular=0)
        print(f"{name}:", "; ".join(f"{form} {took:.0f} µs" for form, took in timings.items()), flush=True)


if __name__ == "__main__":
    compiler()
    command_line("--empty-cache" in sys.argv)
    shortcuts()
