"""Data from a model."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from numbers import Real
from statistics import NormalDist
from typing import Any

import numpy as np
import pandas as pd

from semsyntax.data.dataset import find_groups, read_labels
from semsyntax.data.frames import Data, read_frame
from semsyntax.errors import SemError, suggestion
from semsyntax.frontend.table.rows import KINDS, ParameterTable
from semsyntax.model import Model
from semsyntax.numeric.population import completed
from semsyntax.numeric.prior_draws import draw_prior
from semsyntax.plan.build import build_plan
from semsyntax.plan.coordinates import Coordinates, cell_value
from semsyntax.plan.parts import Plan
from semsyntax.posterior.predictive import MAX_VALUES
from semsyntax.posterior.standardize import with_definitions
from semsyntax.support.arrays import Array, Indices
from semsyntax.support.counts import check_count


def simulate(
    syntax: str,
    n: int | Sequence[int] | None = None,
    kind: str = "sem",
    *,
    values: Mapping[str, float] | str | None = None,
    data: Data | None = None,
    clusters: int | None = None,
    random_seed: int | None = None,
    **options: Any,
) -> pd.DataFrame:
    """One data set. Its `attrs["truth"]` has the value of every term and `:=`, by lavaan's name for it.

    Args:
        syntax: the model. Fixed values and start() values are the population's.
        n: the cases in each group, or a list with a number for each group.
        kind: "cfa", "sem" or "growth".
        values: more values, by term, label or class, such as {"f =~ x2": 0.8, "b": 0.3, "variance": 0.5}; or
            "prior", to draw every free parameter from its prior. Otherwise loadings, weights and variances
            are 1, thresholds are standard normal quantiles, and the rest are 0.
        data: in place of n, the rows to use, with their covariates, groups and clusters. Covariates that it
            lacks are independent and standard normal.
        clusters: for a two-level model without data, how many each group's cases are divided among.
        random_seed: the same seed gives the same data.
        options: those of Model. `ordered` gives the numbers of categories, as in {"x1": 3}.
    """
    check_count("random_seed", 0 if random_seed is None else random_seed, 0)
    if (n is None) == (data is None):
        raise SemError("simulate takes either n, the number of cases, or data=.")
    rng, group, cluster = (
        np.random.default_rng(random_seed),
        options.pop("group", None),
        options.pop("cluster", None),
    )
    frame = None if data is None else read_frame(data, options.pop("missing_codes", None))
    sizes = list(n) if isinstance(n, list | tuple | np.ndarray) else [n]
    if frame is not None:
        grouping = find_groups(frame, group, read_labels(options.get("groups")))
        options["groups"] = grouping.labels or None
    elif len(sizes) > 1:
        options.setdefault("groups", range(1, len(sizes) + 1))
    given = Model(syntax, None, kind, **options)._specification
    if given.dataset:
        raise SemError("simulate takes no sample_cov.")
    family, table = given.family, given.table
    plan = build_plan(family, given.equations, table.groups, (), given.priors)
    cluster_column = family.population.cluster_column(cluster, clusters)
    if frame is None:
        frame, numbers = _design(table, sizes, group, cluster_column, clusters)
    else:
        numbers = grouping.numbers(frame)
        if (
            clusters
            or len(plan.blocks_by_group) > max(len(grouping.labels), 1)
            or (cluster_column and not cluster)
        ):
            raise SemError("With data, name the columns of any groups and clusters in group= and cluster=.")
    truth = (
        _from_prior(plan, rng)
        if isinstance(values, str) and values == "prior"
        else _given(plan, table, values)
    )
    columns: dict[str, Array] = defaultdict(lambda: np.full(len(frame), np.nan))
    for number, blocks in enumerate(plan.blocks_by_group):
        rows = np.flatnonzero(numbers == number)
        of_group = family.population.draw_group(blocks, truth, frame.iloc[rows], cluster_column, table, rng)
        for name, column in of_group.items():
            columns[name][rows] = column
    drawn = family.population.typed_columns(plan, columns)
    result = pd.concat(
        [frame.drop(columns=list(drawn), errors="ignore"), pd.DataFrame(drawn, frame.index)], axis=1
    )
    result.attrs = {"truth": _named(plan, table, truth)}
    return result


def _design(
    table: ParameterTable, sizes: list[Any], group: str | None, cluster: str | None, clusters: int | None
) -> tuple[pd.DataFrame, Indices]:
    """The columns of the groups and clusters, and each row's group."""
    count = max(len(table.groups), 1)
    sizes = sizes * count if len(sizes) == 1 else sizes
    if len(sizes) != count:
        raise SemError(f"n has {len(sizes)} numbers, and the model has {count} groups.")
    for size in sizes:
        check_count("n", size, 1)
    if sum(sizes) * max(len(own.observed + own.latent) for own in table.roles) > MAX_VALUES:
        raise SemError(f"{sum(sizes):,} cases of this model would exceed 2 GB.")
    numbers = np.repeat(np.arange(count), sizes)
    frame = pd.DataFrame(index=pd.RangeIndex(len(numbers)))
    if table.groups or group:
        frame[group or "group"] = np.array(table.groups or ["1"])[numbers]
    if cluster:
        check_count("clusters", clusters, 1)
        assert clusters is not None
        if clusters > min(sizes):
            raise SemError(f"{min(sizes):,} cases cannot fill {clusters:,} clusters. n counts the cases.")
        frame[cluster] = (
            1 + numbers * clusters + np.concatenate([np.arange(size) * clusters // size for size in sizes])
        )
    for name in set(frame).intersection(table.mentions):
        raise SemError(f"'{name}' is a variable of the model. Name another column in group= or cluster=.")
    return frame, numbers


def _from_prior(plan: Plan, rng: np.random.Generator) -> Array:
    waits_for_data = any(isinstance(step.value, float) for step in plan.joint_prior.steps)
    for parameter in plan.parameters:
        is_joint = parameter.prior.distribution == "spherical"
        if np.isnan(parameter.prior.arguments).any() or (is_joint and waits_for_data):
            raise SemError(
                f"The default prior of '{parameter.cell.row.term}' follows the data's units. Give it a prior."
            )
    return Coordinates(plan).values(draw_prior(plan.with_plain_coordinates(), 1, rng)[0])


def _given(plan: Plan, table: ParameterTable, values: Any) -> Array:
    if not isinstance(values, Mapping | None):
        raise SemError(f"values must be 'prior', or a dict by term, label or class, not {values!r}.")
    slots = {
        name: k
        for k, parameter in enumerate(plan.parameters)
        for row in (cell.row for cell in parameter.cells)
        for name in (row.name, row.label, f"{row.rhs}~~{row.lhs}{row.suffix}" * (row.op == "~~"))
        if name
    }
    by_class, by_slot = dict[str, float](), dict[int, float]()
    for text, value in (values or {}).items():
        name = "".join(str(text).split())
        if isinstance(value, bool) or not isinstance(value, Real) or not math.isfinite(value):
            raise SemError(f"values[{text!r}] must be a finite number, not {value!r}.")
        if name in slots:
            if by_slot.setdefault(slots[name], float(value)) != value:
                raise SemError(f"values gives '{text}' another value than a term that is tied to it.")
        elif name in KINDS:
            by_class[name] = float(value)
        else:
            raise SemError(
                f"values names '{text}', which is not a free parameter.{suggestion(name, [*slots, *KINDS])}"
            )
    wanted = np.zeros(len(plan.parameters))
    for k, parameter in enumerate(plan.parameters):
        row, usual = parameter.cell.row, float(parameter.kind in {"loading", "weight", "variance"})
        if row.op == "|":
            count = len(plan.block_of(parameter.cell).thresholds[parameter.cell.target])
            usual = NormalDist().inv_cdf(int(row.rhs[1:]) / (count + 1))
        starts = (cell.row.start for cell in parameter.cells if cell.row.start is not None)
        wanted[k] = by_slot.get(k, next(starts, usual if row.exo else by_class.get(row.kind, usual)))
    return completed(plan, wanted)


def _named(plan: Plan, table: ParameterTable, truth: Array) -> dict[str, float]:
    cells = [cell for block in plan.blocks for cell in block.reported]
    rows = [cell_value(cell, truth) for cell in cells]
    known = with_definitions(table.definitions, {label: rows[at] for label, at in table.labelled.items()})
    found = {
        cell.row.name: float(value) for cell, value in zip(cells, rows, strict=True) if cell.row.op != "~*~"
    }
    found |= {definition.name: float(known[definition.name]) for definition in table.definitions}
    return {name: value for name, value in found.items() if not math.isnan(value)}
