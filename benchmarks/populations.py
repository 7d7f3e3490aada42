"""Seeded random models that are identified, each with data simulated from it."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd

import semsyntax as ss


@dataclass(frozen=True)
class Workload:
    syntax: str
    data: pd.DataFrame
    kind: str = "sem"
    options: dict = field(default_factory=dict)
    checks: bool = False  # whether the timing includes criteria and the predictive check


def factor_model(rng, factors, items, covariates=0, extras=0):
    """The syntax and true values. `items` is by factor; `extras` are cross-loadings and the like."""
    lines, values = [], {}

    def add(term, low, high, signed=True):
        lines.append(term)
        values[term] = rng.uniform(low, high) * (-1 if signed and rng.random() < 0.2 else 1)

    names = [[f"y{f}_{k}" for k in range(count)] for f, count in enumerate(np.broadcast_to(items, factors))]
    for f, indicators in enumerate(names):
        lines.append(f"f{f} =~ {indicators[0]}")
        for name in indicators[1:]:
            add(f"f{f} =~ {name}", 0.6, 1.3)
        values |= {f"{name} ~~ {name}": rng.uniform(0.3, 1) for name in indicators}
        values[f"f{f} ~~ f{f}"] = rng.uniform(0.6, 1.2)
    has_paths = rng.random() < 0.5 or covariates
    for f in range(factors):
        for earlier in range(f):
            if not has_paths:
                values[f"f{earlier} ~~ f{f}"] = rng.uniform(0.15, 0.25)
            elif earlier == f - 1 or rng.random() < 1 / factors:
                add(f"f{f} ~ f{earlier}", 0.2, 0.5)
        for x in range(covariates):
            if f == 0 or rng.random() < 0.4:
                add(f"f{f} ~ x{x}", 0.1, 0.4)
    for f in rng.permutation(factors)[: extras * (factors > 1)]:
        other = names[(f + 1) % factors]
        if len(other) > 3 and rng.random() < 0.5:
            add(f"f{f} =~ {other[-1]}", 0.2, 0.4)
        else:
            add(f"{names[f][1]} ~~ {other[2]}", 0.03, 0.12)
    return "\n".join(lines), values


def growth_model(rng, waves):
    syntax = "\n".join(
        f"{name} =~ " + " + ".join(f"{t**power}*t{t}" for t in range(waves))
        for power, name in enumerate("is")
    )
    return syntax, {
        "i ~ 1": rng.normal(3),
        "s ~ 1": rng.normal(),
        "s ~~ s": rng.uniform(0.05, 0.3),
        "i ~~ s": 0.05,
    }


def path_model(rng, variables):
    terms = [
        f"y{k} ~ y{j}" for k in range(1, variables) for j in range(k) if j == k - 1 or rng.random() < 0.3
    ]
    return "\n".join(terms), {term: rng.uniform(-0.5, 0.5) for term in terms}


def workload(rng, model, cases, kind="sem", groups=1, missing=0.0, clusters=None, **options):
    syntax, values = model
    if groups > 1:
        options |= {"group": "group", "groups": [str(g) for g in range(1, groups + 1)]}
        values = {
            term + f".g{g}" * (g > 1): value for term, value in values.items() for g in range(1, groups + 1)
        }
    if clusters:
        options["cluster"] = "cluster"
    seed = int(rng.integers(2**31))
    data = ss.simulate(syntax, cases, kind, values=values, clusters=clusters, random_seed=seed, **options)
    for name in data.filter(regex="^[yt]") if missing else ():
        data[name] = data[name].mask(rng.random(len(data)) < missing)
    if missing and "y0" in data:  # a covariate, whose moments are then estimated
        for suffix in ["", ".g2"]:
            data.attrs["truth"] |= {f"y0~~y0{suffix}": 1.0, f"y0~1{suffix}": 0.0}
    if "ordered" in options:
        options["ordered"] = True
    return Workload(syntax, data, kind, options)


def random_workload(seed):
    """Of a size that is common in practice."""
    rng = np.random.default_rng(seed)
    family = rng.choice(["factors", "growth", "paths", "ordinal", "levels"], p=[0.6, 0.12, 0.12, 0.06, 0.1])
    cases, missing = int(50 * 40 ** rng.random()), rng.choice([0, 0, 0.08])
    if family == "growth":
        return workload(rng, growth_model(rng, rng.integers(4, 9)), cases, "growth", missing=missing)
    if family == "paths":
        return workload(
            rng, path_model(rng, rng.integers(3, 9)), cases, groups=rng.integers(1, 3), missing=missing
        )
    if family == "ordinal":
        syntax, values = factor_model(rng, 1, count := rng.integers(3, 6))
        values = {term: value for term, value in values.items() if not term.startswith("y")}
        return workload(
            rng,
            (syntax, values),
            cases + 100,
            ordered={f"y0_{k}": int(rng.integers(2, 5)) for k in range(count)},
        )
    if family == "levels":
        syntax, values = factor_model(rng, 1, rng.integers(3, 5))
        values |= {f"{term}.l2": value / (3 if "~~" in term else 1) for term, value in values.items()}
        clusters = int(rng.integers(30, 200))
        return workload(
            rng,
            (f"level: 1\n{syntax}\nlevel: 2\n{syntax}", values),
            clusters * int(rng.integers(4, 20)),
            clusters=clusters,
        )
    factors, groups = rng.integers(1, 5), rng.choice([1, 1, 1, 2])
    model = factor_model(rng, factors, rng.integers(3, 6, factors), rng.integers(3), rng.integers(3))
    equal = {"group_equal": ["loadings", "intercepts"][: rng.integers(3)]} if groups > 1 else {}
    return workload(rng, model, cases, groups=groups, missing=missing, **equal)
