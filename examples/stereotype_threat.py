"""Marginal beside conditional DIC, for nine invariance models of a stereotype-threat experiment.

The models are those of Wicherts, Dolan and Hessen (2005), and the comparison is that of Merkle, Furr and
Rabe-Hesketh (2019). Usage: stereotype_threat.py [--replications 10] [--backends stan jags] [--out FOLDER]
"""

import argparse
import time
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import semsyntax as ss

HERE = Path(__file__).parent
GROUPS = ["majority_control", "minority_control", "majority_threat", "minority_threat"]
# What lavaan's maximum-likelihood fits give.
AIC = {
    "2": 4327.77,
    "2a": 4319.64,
    "3": 4320.84,
    "3a": 4315.5,
    "4": 4311.96,
    "5": 4317.14,
    "5a": 4314.74,
    "5b": 4312.93,
    "6": 4309.69,
}


def study(backend, replications):
    records, began = [], time.perf_counter()
    for name in AIC:
        syntax = (HERE / "models" / "threat" / f"{name}.lav").read_text(encoding="utf-8")
        model = ss.Model(syntax, HERE / "data" / "stereotype_threat.csv", "cfa", group="cell", groups=GROUPS)
        for seed in range(replications):
            form = "overparameterized" if backend == "jags" else None  # which samples the factors
            fit = model.fit(backend, form=form, random_seed=seed, progress=False)
            run = {"backend": backend, "model": name, "seed": seed, "converged": fit.converged}
            for likelihood in ("marginal", "conditional"):
                dic = fit.criteria(likelihood).loc["dic", ["likelihood", "value", "penalty", "mcse"]]
                records.append(run | {"parameters": len(model.priors)} | dic.to_dict())
    print(
        f"{backend}: {len(records) // 2} fits with their criteria in {time.perf_counter() - began:.0f} s",
        flush=True,
    )
    return pd.DataFrame(records)


def draw(results, column, title, reference, reference_label):
    figure = Figure(figsize=(9, 3.8), layout="constrained")
    at = dict(zip(AIC, np.arange(len(AIC)), strict=True))
    for axes, likelihood in zip(figure.subplots(1, 2), ("marginal", "conditional"), strict=True):
        of_likelihood = results[results.likelihood == likelihood]
        for offset, (backend, fits) in zip(
            (-0.15, 0.15), of_likelihood.groupby("backend", sort=False), strict=False
        ):
            label = {"stan": "Stan", "jags": "JAGS"}[backend]
            axes.plot(fits.model.map(at) + offset, fits[column], "o", markersize=3.5, alpha=0.6, label=label)
        if likelihood == "marginal":
            axes.plot(
                at.values(), [reference[name] for name in at], "k_", markersize=22, label=reference_label
            )
            axes.legend(frameon=False)
        axes.set_xticks(list(at.values()), list(at))
        axes.set(title=likelihood.capitalize(), xlabel="Model", ylabel=title)
    return figure


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--replications", type=int, default=10)
    parser.add_argument("--backends", nargs="+", choices=["stan", "jags"], default=["stan", "jags"])
    parser.add_argument("--out", type=Path, default=HERE / "figures")
    options = parser.parse_args()
    results = pd.concat(study(backend, options.replications) for backend in options.backends)
    print(
        results.pivot_table(["value", "penalty"], ["likelihood", "model"], "backend", ["mean", "std"])
        .round(1)
        .to_string()
    )
    print(f"{(~results.converged).sum() // 2} fits did not converge.")
    options.out.mkdir(parents=True, exist_ok=True)
    counts = results.groupby("model").parameters.first()
    draw(results, "value", "DIC", AIC, "lavaan's AIC").savefig(options.out / "threat_dic.png", dpi=110)
    figure = draw(results, "penalty", "Effective number of parameters", counts, "Parameters")
    figure.savefig(options.out / "threat_penalty.png", dpi=110)


if __name__ == "__main__":
    main()
