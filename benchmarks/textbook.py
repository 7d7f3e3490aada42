"""Runs textbook.stan on a workload, with Stan's default adaptation and run length."""

import time
from pathlib import Path

import cmdstanpy
import numpy as np
import pandas as pd

import semsyntax as ss
from semsyntax.backends.stan.build import compiled
from semsyntax.support.diagnostics import diagnose

CLASSES = {"=~": 1, "~": 1, "~1": 2, "~~": 4}
VECTORS = {1: "coefficient", 2: "coefficient", 3: "scale", 4: "correlation"}


def program():
    return compiled(Path(__file__).with_suffix(".stan").read_text(encoding="utf-8"), progress=False)


def fit(workload, seed):
    executable = program()
    began = time.perf_counter()
    data, inits = stan_data(workload)
    with cmdstanpy.disable_logging():
        run = executable.sample(data, parallel_chains=2, seed=seed, inits=inits, show_progress=False)
    kept = [name.startswith((*VECTORS.values(), "threshold")) for name in run.column_names]
    diagnostics = diagnose(run.draws()[..., kept].swapaxes(0, 1), int(run.divergences.sum()))
    return time.perf_counter() - began, diagnostics


def stan_data(workload):
    frame, options = workload.data, workload.options
    table = ss.Model(workload.syntax, frame, workload.kind, fixed_x=False, **options).table
    table = table[table.op.isin(list(CLASSES))]
    lower, upper = (
        [name for name in table.query("level == @k").lhs.unique() if name in frame] for k in (1, 2)
    )
    split = [name for name in lower if name in upper]
    lower, between_only = split + [n for n in lower if n not in split], [n for n in upper if n not in split]
    names = list(dict.fromkeys([*lower, *between_only, *table.lhs]))
    data, inits = matrices(table, names)

    groups = pd.factorize(frame[options["group"]])[0] if "group" in options else np.zeros(len(frame), int)
    by_pattern = frame.groupby([groups, *(frame[name].notna() for name in lower)])
    frame, patterns, present = pd.concat(cases for _, cases in by_pattern), [], []
    for (group, *there), cases in by_pattern:
        first = patterns[-1][2] + 1 if patterns else 1
        patterns.append([group + 1, first, first + len(cases) - 1, sum(there)])
        present.append(np.argsort(np.logical_not(there), kind="stable") + 1)
    cluster = pd.factorize(frame[options["cluster"]])[0] if upper else np.zeros(len(frame), int)
    answers = frame[lower].rank(method="dense").fillna(0).to_numpy(int) * ("ordered" in options)
    w = frame[between_only].groupby(cluster).first().to_numpy()
    data |= {"family": 3 if "ordered" in options else 1 + bool(upper), "N": len(frame), "P": len(lower)}
    data |= {"y": frame[lower].fillna(0).to_numpy(), "answer": answers, "K": max(answers.max(), 2)}
    data |= {
        "patterns": len(patterns),
        "pattern": patterns,
        "present": np.array(present),
        "cluster": cluster + 1,
    }
    data |= {"J": len(w) * bool(upper), "S": len(split), "W": len(between_only), "w": w if upper else []}
    return data | {"between": [names.index(name) + 1 for name in split + between_only]}, inits


def matrices(table, names):
    table = table.assign(kind=table.op.map(CLASSES) - (table.lhs == table.rhs)).sort_values(
        "kind", kind="stable"
    )
    cells, starts = [], {name: {} for name in VECTORS.values()}
    for row in table.itertuples():
        target, source = (row.rhs, row.lhs) if row.op == "=~" else (row.lhs, row.rhs or row.lhs)
        by_key, key = starts[VECTORS[row.kind]], row.Index if pd.isna(row.tie) else f"tie {row.tie}"
        if row.free:
            by_key.setdefault(key, float(row.op == "=~" or row.kind == 3))
        number = list(by_key).index(key) + 1 if row.free else 0
        cells.append([row.block, row.kind, names.index(target) + 1, names.index(source) + 1, number])
    sizes = dict(zip(["n_coefficient", "n_sd", "n_correlation"], map(len, starts.values()), strict=True))
    data = {"V": len(names), "blocks": table.block.max(), "rows": len(cells), "cell": cells}
    inits = {name: list(by_key.values()) for name, by_key in starts.items()}
    return data | sizes | {"fixed": table.value.fillna(0).to_numpy()}, inits
