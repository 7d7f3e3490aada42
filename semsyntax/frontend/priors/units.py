"""A typical size for every variable and parameter, which changes with the data's units."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain

import pandas as pd

from semsyntax.data.sample import Sample, dependent_columns, variance_inflation
from semsyntax.frontend.table.rows import Row

type Units = Mapping[str, float]


def variable_units(
    blocks: Sequence[Sequence[Row]], samples: Sequence[Sample], standardized: Sequence[tuple[int, str]] = ()
) -> list[Units]:
    """Return the unit of each variable, by block.

    An observed variable's unit is its SD. A latent one takes its unit from whatever sets its scale. That
    may be a tie to another block, so the blocks are taken as one model, with their names kept apart.
    The `standardized` factors, given by block and name, have the unit 1.
    """
    units = {
        _qualified(number, name): sd
        for number, sample in enumerate(samples, 1)
        for name, sd in zip(sample.names, sample.sd.tolist(), strict=True)
    }
    units |= {_qualified(number, name): 1.0 for number, name in standardized}
    names_by_block = {
        number: [row.lhs for row in block if row.kind == "variance"] for number, block in enumerate(blocks, 1)
    }
    all_names = [_qualified(number, name) for number, names in names_by_block.items() for name in names]
    rows = _as_one_model(blocks)
    while len(units) < len(all_names):
        units |= _next_units(rows, units) or {name: 1.0 for name in all_names if name not in units}
    return [
        {name: units[_qualified(number, name)] for name in names} for number, names in names_by_block.items()
    ]


def row_unit(row: Row, units: Units) -> float:
    """Return the unit of a row's value, which follows from the units of its variables."""
    if row.is_path:
        return units[row.target] / units[row.source]
    return units[row.lhs] * units[row.rhs] if row.op == "~~" else units[row.lhs]


def _qualified(block: int, name: str) -> str:
    """Return a name for a variable that differs from block to block."""
    return f"{block} {name}"


def _as_one_model(blocks: Sequence[Sequence[Row]]) -> list[Row]:
    """Return the rows of all blocks that can set a scale, with their variables' names qualified.

    A row that stays near another takes that one's key, and so counts as tied to it.
    """
    key_of = {row.name: row.key for block in blocks for row in block}
    return [
        replace(
            row,
            lhs=_qualified(row.block, row.lhs),
            rhs=_qualified(row.block, row.rhs),
            key=key_of.get(row.near, row.key),
        )
        for row in chain.from_iterable(blocks)
        if not row.is_zero and not row.exo and row.op not in {"|", "~*~"}
    ]


def _next_units(rows: Sequence[Row], units: Units) -> dict[str, float]:
    """Return the new units from the first rule that gives any, taking the largest where it gives several."""
    rules = (
        _from_fixed_weights,
        _from_scaling_variance,
        _from_fixed_children,
        _from_fixed_variance,
        _from_ties,
        _from_fixed_parents,
        _from_free_children,
    )
    new_units: dict[str, float] = {}
    for rule in rules:
        for name, unit in rule(rows, units):
            new_units[name] = max(unit, new_units.get(name, 0.0))
        if new_units:
            break
    return new_units


def _from_fixed_weights(rows: Sequence[Row], units: Units) -> Iterator[tuple[str, float]]:
    """Yield units for composites, from their components with fixed weights."""
    return _from_fixed_parents([row for row in rows if row.op == "<~"], units)


def _from_scaling_variance(rows: Sequence[Row], units: Units) -> Iterator[tuple[str, float]]:
    """Yield units from fixed total variances, and from residual variances of 1.

    These set the scale whatever loadings are fixed.
    """
    predicted = {row.target for row in rows if row.is_path}
    return (
        (name, unit) for name, unit in _from_fixed_variance(rows, units) if unit == 1 or name not in predicted
    )


def _from_fixed_children(rows: Sequence[Row], units: Units) -> Iterator[tuple[str, float]]:
    """Yield units for variables with fixed paths, such as marker loadings, to variables of known unit."""
    patterns: dict[str, dict[str, float]] = defaultdict(dict)
    for row in rows:
        if row.is_path and row.value and row.source not in units and row.target in units:
            patterns[row.source][row.target] = row.value / units[row.target]
    # Growth factors with time far from zero have nearly parallel loadings, and large effects that cancel.
    design = pd.DataFrame({name: pattern for name, pattern in patterns.items() if len(pattern) > 1}).fillna(
        0.0
    )
    gram = design.to_numpy().T @ design.to_numpy()
    inflation = {}
    if not dependent_columns(gram):
        inflation = dict(zip(design.columns, variance_inflation(gram) ** 0.5, strict=True))
    # Each child's SD bounds its parent's, and the tightest bound is the one to use.
    for name, pattern in patterns.items():
        yield name, float(inflation.get(name, 1.0)) / max(map(abs, pattern.values()))


def _from_fixed_variance(rows: Sequence[Row], units: Units) -> Iterator[tuple[str, float]]:
    """Yield the root of each fixed variance as a unit for its variable."""
    for row in rows:
        if row.kind == "variance" and row.value and row.lhs not in units:
            yield row.lhs, math.sqrt(row.value)


def _from_ties(rows: Sequence[Row], units: Units) -> Iterator[tuple[str, float]]:
    """Yield units for variables whose path or variance is tied to a row of known unit."""
    units_by_key = defaultdict(list)
    for row in rows:
        if row.key and row.op != "~1" and row.lhs in units and row.rhs in units:
            units_by_key[row.key].append(row_unit(row, units))
    for row in rows:
        for unit in units_by_key.get(row.key, ()):
            if row.is_path and row.source not in units and row.target in units:
                yield row.source, units[row.target] / unit
            elif row.kind == "variance" and row.lhs not in units:
                yield row.lhs, math.sqrt(unit)


def _from_fixed_parents(rows: Sequence[Row], units: Units) -> Iterator[tuple[str, float]]:
    """Yield units for variables with a fixed path from a variable of known unit."""
    for row in rows:
        if row.is_path and row.value and row.target not in units and row.source in units:
            yield row.target, units[row.source] * abs(row.value)


def _from_free_children(rows: Sequence[Row], units: Units) -> Iterator[tuple[str, float]]:
    """Yield each indicator's unit for its factor.

    Where a constraint such as effects coding sets the scale, loadings are near 1.
    """
    for row in rows:
        if row.op == "=~" and row.source not in units and row.target in units:
            yield row.source, units[row.target]
