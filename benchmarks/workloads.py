"""The benchmark's fits: nine classic ones, and random ones at the edges of real use."""

from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from populations import Workload, factor_model, growth_model, workload

EXAMPLES = Path(__file__).parents[1] / "examples"
ORDINAL = {"ordered": True, "std_lv": True}


def classic(model, data, kind, checks=False, **options):
    syntax = model if "~" in model else (EXAMPLES / "models" / f"{model}.lav").read_text(encoding="utf-8")
    frame = pd.read_csv(EXAMPLES / "data" / f"{data}.csv")
    if data == "holzinger" and "ordered" in options:
        frame = frame.filter(regex=r"^x\d").apply(pd.cut, bins=3, labels=False)
    return Workload(syntax, frame, kind, options, checks)


def factors(count, items, cases, extras=0, covariates=0, **options):
    rng = np.random.default_rng([count, items])
    return workload(rng, factor_model(rng, count, items, covariates, extras), cases, **options)


def waves(count, cases, **options):
    rng = np.random.default_rng(count)
    return workload(rng, growth_model(rng, count), cases, "growth", **options)


def heywood():
    rng = np.random.default_rng(0)
    syntax, values = factor_model(rng, 2, 3)
    return workload(rng, (syntax, values | {"y0_1 ~~ y0_1": 1e-4}), 200)


SCALAR = {"group_equal": ["loadings", "intercepts"]}
CLASSIC = {
    "cfa": partial(classic, "three_factors", "holzinger", "cfa", True),
    "democracy": partial(classic, "democracy", "democracy", "sem", True),
    "growth": partial(classic, "growth", "growth", "growth", True),
    "invariance": partial(classic, "three_factors", "holzinger", "cfa", True, group="school", **SCALAR),
    "dual_change": partial(classic, "dual_change", "dual_change", "sem"),
    "big_five": partial(classic, "big_five", "bfi", "cfa"),
    "twolevel": partial(classic, "twolevel", "twolevel", "sem", cluster="cluster"),
    "ordinal_cfa": partial(classic, "three_factors", "holzinger", "cfa", **ORDINAL),
    "ordinal_large": partial(classic, "neuro =~ N1 + N2 + N3 + N4 + N5", "bfi", "cfa", **ORDINAL),
}
RANDOM = {
    "3_items_50_cases": partial(factors, 1, 3, 50),
    "12_items_50_cases": partial(factors, 3, 4, 50, extras=1),
    "zero_variance": heywood,
    "1000_cases": partial(factors, 4, 4, 1_000, 2, 2),
    "30000_cases": partial(factors, 4, 4, 30_000, 2, 2),
    "1000000_cases": partial(factors, 4, 4, 1_000_000, 2, 2),
    "10_waves": partial(waves, 10, 500, missing=0.05),
    "30_groups": partial(factors, 1, 6, 200, groups=30, **SCALAR),
    "2000_patterns": partial(factors, 4, 5, 5_300, missing=0.12),
    "100_items": partial(factors, 10, 10, 1_000),
}
