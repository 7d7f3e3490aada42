"""A typical size for every variable and parameter, which changes with the data's units."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import pandas as pd

from semsyntax.data.sample import Sample, dependent_columns, variance_inflation
from semsyntax.frontend.table.rows import Row

type Units = Mapping[str, float]


def variable_units(
    blocks: Sequence[Sequence[Row]], samples: Sequence[Sample], standardized: Sequence[tuple[int, str]] = ()
) -> list[Units]:
    """An observed variable's unit is its SD. A latent one takes its unit from whatever sets its scale.

    That may be a tie to another block, so the blocks are taken as one model, with their names kept apart.
    The `standardized` factors, given by block and name, have the unit 1.
    """
    units = {
        f"{number} {name}": sd
        for number, sample in enumerate(samples, 1)
        for name, sd in zip(sample.names, sample.sd.tolist(), strict=True)
    }
    units |= {f"{number} {name}": 1.0 for number, name in standardized}
    names = [[row.lhs for row in block if row.kind == "variance"] for block in blocks]
    every = [f"{number} {name}" for number, own in enumerate(names, 1) for name in own]
    key_of = {row.name: row.key for block in blocks for row in block}
    rows = [
        replace(
            row, lhs=f"{row.block} {row.lhs}", rhs=f"{row.block} {row.rhs}", key=key_of.get(row.near, row.key)
        )
        for block in blocks
        for row in block
        if not row.is_zero and not row.exo and row.op not in {"|", "~*~"}
    ]
    rules = (
        _from_fixed_weights,
        _from_scaling_variance,
        _from_fixed_children,
        _from_fixed_variance,
        _from_ties,
        _from_fixed_parents,
        _from_free_children,
    )
    while len(units) < len(every):
        found: dict[str, float] = {}
        for rule in rules:
            for name, unit in rule(rows, units):
                found[name] = max(unit, found.get(name, 0.0))
            if found:
                break
        units |= found or {name: 1.0 for name in every if name not in units}
    return [{name: units[f"{number} {name}"] for name in own} for number, own in enumerate(names, 1)]


def row_unit(row: Row, units: Units) -> float:
    if row.is_path:
        return units[row.target] / units[row.source]
    return units[row.lhs] * units[row.rhs] if row.op == "~~" else units[row.lhs]


def _from_fixed_weights(rows: Sequence[Row], units: Units) -> Iterator[tuple[str, float]]:
    return _from_fixed_parents([row for row in rows if row.op == "<~"], units)


def _from_scaling_variance(rows: Sequence[Row], units: Units) -> Iterator[tuple[str, float]]:
    """A fixed total variance, or a residual variance of 1, sets the scale whatever loadings are fixed."""
    predicted = {row.target for row in rows if row.is_path}
    return (
        (name, unit) for name, unit in _from_fixed_variance(rows, units) if unit == 1 or name not in predicted
    )


def _from_fixed_children(rows: Sequence[Row], units: Units) -> Iterator[tuple[str, float]]:
    patterns: dict[str, dict[str, float]] = defaultdict(dict)
    for row in rows:
        if row.is_path and row.value and row.source not in units and row.target in units:
            patterns[row.source][row.target] = row.value / units[row.target]
    # Growth factors with time far from zero have nearly parallel loadings, and large effects that cancel.
    design = pd.DataFrame({name: found for name, found in patterns.items() if len(found) > 1}).fillna(0.0)
    gram, inflation = design.to_numpy().T @ design.to_numpy(), {}
    if not dependent_columns(gram):
        inflation = dict(zip(design.columns, variance_inflation(gram) ** 0.5, strict=True))
    # Each child's SD bounds its parent's, and the tightest bound is the one to use.
    for name, found in patterns.items():
        yield name, float(inflation.get(name, 1.0)) / max(map(abs, found.values()))


def _from_fixed_variance(rows: Sequence[Row], units: Units) -> Iterator[tuple[str, float]]:
    for row in rows:
        if row.kind == "variance" and row.value and row.lhs not in units:
            yield row.lhs, math.sqrt(row.value)


def _from_ties(rows: Sequence[Row], units: Units) -> Iterator[tuple[str, float]]:
    known = defaultdict(list)
    for row in rows:
        if row.key and row.op != "~1" and row.lhs in units and row.rhs in units:
            known[row.key].append(row_unit(row, units))
    for row in rows:
        for unit in known.get(row.key, ()):
            if row.is_path and row.source not in units and row.target in units:
                yield row.source, units[row.target] / unit
            elif row.kind == "variance" and row.lhs not in units:
                yield row.lhs, math.sqrt(unit)


def _from_fixed_parents(rows: Sequence[Row], units: Units) -> Iterator[tuple[str, float]]:
    for row in rows:
        if row.is_path and row.value and row.target not in units and row.source in units:
            yield row.target, units[row.source] * abs(row.value)


def _from_free_children(rows: Sequence[Row], units: Units) -> Iterator[tuple[str, float]]:
    """Where a constraint such as effects coding sets the scale, loadings are near 1."""
    for row in rows:
        if row.op == "=~" and row.source not in units and row.target in units:
            yield row.source, units[row.target]
