"""Random models, each fitted twice: as drawn, and with everything reordered and some items reverse-keyed.

The two standardized posteriors must be the same, but for the directions of the factors.
"""

import argparse
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from multiprocessing import get_context

import numpy as np
import pandas as pd

import semsyntax as ss

type Statement = tuple[str, str, list[str]]  # the left side, the operator, and the terms on the right

# What joins three factors. Under std_lv, all but the first two make some mirror images different modes.
RELATIONS = {
    "correlated": [],
    "paths": [("f1", "~", ["f0", "x"]), ("f2", "~", ["f0", "f1"])],
    "tied loadings": [("g", "=~", ["a*f0", "a*f1", "f2"])],
    "tied slopes": [("f2", "~", ["b*f0", "b*f1"])],
    "tied covariances": [("f2", "~~", ["r*f0", "r*f1"])],
    "inequalities": [("f1", "~", ["b*f0"]), ("f2", "~", ["c*f1"]), ("b", ">", ["0"]), ("c", "<", ["0"])],
    "bound": [("f0", "=~", ["lower(0)*y0_1"]), ("f1", "~~", ["upper(0)*f2"])],
    "prior": [("f1", "~", ['prior("normal(0.5, 0.3)")*f0']), ("f2", "~", ["f1"])],
}


@dataclass(frozen=True)
class Case:
    relation: str
    statements: list[Statement]
    data: pd.DataFrame
    options: dict

    def fit(self, seed, **options):
        lines = (f"{left} {operator} {' + '.join(right)}" for left, operator, right in self.statements)
        return ss.sem(
            "\n".join(lines), self.data, random_seed=seed, progress=False, **self.options, **options
        )


def random_case(rng, relation):
    cases = int(rng.integers(400, 1200))
    x, general = rng.standard_normal((2, cases))
    columns, statements = {"x": x}, []
    for f in range(3):
        factor = 0.75 * general + 0.2 * x + 0.65 * rng.standard_normal(cases)
        items = [f"y{f}_{k}" for k in range(rng.integers(3, 6))]
        loadings = rng.uniform(0.55, 0.85, len(items))
        if len(items) > 3 and rng.random() < 0.3:
            loadings[-1] = 0  # which any reordering may make the marker
        for item, loading in zip(items, loadings, strict=True):
            columns[item] = loading * factor + np.sqrt(1 - loading**2) * rng.standard_normal(cases)
        statements.append((f"f{f}", "=~", items))
    options = {"std_lv": relation not in ("correlated", "paths") or bool(rng.integers(2))}
    if relation in ("correlated", "paths") and rng.random() < 0.6:
        columns["site"] = np.resize(["north", "south"], cases)
        options |= {"group": "site", "groups": ["north", "south"]}
        options["group_equal"] = ["loadings", "intercepts"][: rng.integers(3)]
    return Case(relation, statements + RELATIONS[relation], pd.DataFrame(columns), options)


def shuffled(case, rng):
    """Return the same study with its lines, terms, groups and rows in another order, and the items' keys."""
    statements = [(left, op, rng.permutation(right).tolist()) for left, op, right in case.statements]
    items = case.data.filter(regex="^y")
    keys = pd.Series(rng.choice([1, 1, -1], items.shape[1]), items.columns)
    data = case.data.assign(**(items * keys)).sample(frac=1, random_state=rng)
    options = case.options | ({"groups": case.options["groups"][::-1]} if "groups" in case.options else {})
    order = rng.permutation(len(statements))
    return replace(case, statements=[statements[at] for at in order], data=data, options=options), keys


def standardized(fit, case, keys):
    """Return the standardized paths and covariances, with every factor facing as it was simulated."""
    table = fit.estimates(standardized=True).query("op in ['=~', '~', '~~'] and sd > 0")
    signs = dict(keys)
    for factor in ("f0", "f1", "f2", "g"):
        # One sign serves all groups, so groups that face different ways show as a difference.
        loadings = table.query("op == '=~' and lhs == @factor")
        signs[factor] = np.sign(sum(row.mean * signs[row.rhs] for row in loadings.itertuples()))
    sign = table.lhs.map(signs).fillna(1) * table.rhs.map(signs).fillna(1)
    groups = case.options.get("groups", [""])
    terms = [(groups[row.block - 1], row.op, *sorted((row.lhs, row.rhs))) for row in table.itertuples()]
    return table.assign(mean=table["mean"] * sign).set_axis(pd.MultiIndex.from_tuples(terms)).sort_index()


def compare_orders(seed, **options):
    """Return the largest difference between the two fits, in Monte Carlo errors and in posterior SDs."""
    rng = np.random.default_rng(seed)
    case = random_case(rng, list(RELATIONS)[seed % len(RELATIONS)])
    other, keys = shuffled(case, rng)
    fits = case.fit(2 * seed, **options), other.fit(2 * seed + 1, **options)
    one, two = standardized(fits[0], case, keys.abs()), standardized(fits[1], other, keys)
    assert one.index.equals(two.index)
    difference = (one["mean"] - two["mean"]).abs()
    return {
        "relation": case.relation,
        "converged": all(fit.converged for fit in fits),
        "terms": len(one),
        "errors": (difference / np.sqrt(one.sd**2 / one.ess_bulk + two.sd**2 / two.ess_bulk)).max(),
        "sds": (difference / one.sd).max(),
    }


def on_one_core(seed):
    return compare_orders(seed, cores=1)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=300, help="models")
    with ProcessPoolExecutor(mp_context=get_context("spawn")) as pool:
        table = pd.DataFrame(pool.map(on_one_core, range(parser.parse_args().count)))
    figures = {"terms": "sum", "converged": "sum", "errors": "max", "sds": "max"}
    print(table.groupby("relation", sort=False).agg(figures).round(2), table.agg(figures).round(2), sep="\n")
    print(table[~table.converged | (table.errors > 4.5)].round(2).to_string())
