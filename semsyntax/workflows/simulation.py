"""Simulates data from a model, with population values that are stated or drawn from the prior."""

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
from semsyntax.families.protocol import Population
from semsyntax.frontend.table.rows import KINDS, ParameterTable
from semsyntax.model import Model
from semsyntax.numeric.population import completed
from semsyntax.numeric.prior_draws import draw_prior
from semsyntax.plan.build import build_plan
from semsyntax.plan.coordinates import Coordinates, cell_value
from semsyntax.plan.parts import Parameter, Plan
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
    """Simulate one data set from a model.

    The result's `attrs["truth"]` has the population value of every term and `:=`, under lavaan's name for it.

    Args:
        syntax: The model. Its fixed values and its start() values are taken as the population's.
        n: The number of cases in each group, or a list with a number for each group.
        kind: "cfa", "sem" or "growth", as for `Model`.
        values: More population values, by term, label or class, such as {"f =~ x2": 0.8, "b": 0.3,
            "variance": 0.5}. With "prior", every free parameter is drawn from its prior. Where no value is
            given, loadings, weights and variances are 1, thresholds are standard normal quantiles, and the
            other parameters are 0.
        data: The rows to use in place of `n`, with their covariates, groups and clusters. Covariates that
            they lack are drawn as independent and standard normal.
        clusters: For a two-level model without data, the number of clusters among which each group's cases
            are divided.
        random_seed: The same seed gives the same data.
        options: The options of `Model`. Here `ordered` gives the numbers of categories, as in {"x1": 3}.
    """
    check_count("random_seed", 0 if random_seed is None else random_seed, 0)
    if (n is None) == (data is None):
        raise SemError("simulate takes either n, the number of cases, or data=.")
    rng = np.random.default_rng(random_seed)
    group = options.pop("group", None)
    cluster = options.pop("cluster", None)
    frame = None if data is None else read_frame(data, options.pop("missing_codes", None))
    sizes = list(n) if isinstance(n, list | tuple | np.ndarray) else [n]
    if frame is not None:
        grouping = find_groups(frame, group, read_labels(options.get("groups")))
        options["groups"] = grouping.labels or None
    elif len(sizes) > 1:
        options.setdefault("groups", range(1, len(sizes) + 1))

    specification = Model(syntax, None, kind, **options)._specification
    if specification.dataset:
        raise SemError("simulate takes no sample_cov.")
    family, table = specification.family, specification.table
    plan = build_plan(family, specification.equations, table.groups, (), specification.priors)

    cluster_column = family.population.cluster_column(cluster, clusters)
    if frame is None:
        frame, group_of_row = _design(table, sizes, group, cluster_column, clusters)
    else:
        group_of_row = grouping.group_of_row(frame)
        lacks_groups = len(plan.blocks_by_group) > max(len(grouping.labels), 1)
        if clusters or lacks_groups or (cluster_column and not cluster):
            raise SemError("With data, name the columns of any groups and clusters in group= and cluster=.")

    if isinstance(values, str) and values == "prior":
        truth = _truth_from_prior(plan, rng)
    else:
        truth = _truth_from_values(plan, values)
    simulated = _draw_cases(family.population, plan, table, truth, frame, group_of_row, cluster_column, rng)
    simulated.attrs = {"truth": _truth_by_name(plan, table, truth)}
    return simulated


def _design(
    table: ParameterTable, sizes: list[Any], group: str | None, cluster: str | None, clusters: int | None
) -> tuple[pd.DataFrame, Indices]:
    """Return a frame with only the columns of any groups and clusters, and each row's group from 0."""
    group_count = max(len(table.groups), 1)
    if len(sizes) == 1:
        sizes = sizes * group_count
    if len(sizes) != group_count:
        raise SemError(f"n has {len(sizes)} numbers, and the model has {group_count} groups.")
    for size in sizes:
        check_count("n", size, 1)
    if sum(sizes) * max(len(roles.observed + roles.latent) for roles in table.roles) > MAX_VALUES:
        raise SemError(f"{sum(sizes):,} cases of this model would exceed 2 GB.")
    group_of_row = np.repeat(np.arange(group_count), sizes)
    frame = pd.DataFrame(index=pd.RangeIndex(len(group_of_row)))
    if table.groups or group:
        frame[group or "group"] = np.array(table.groups or ["1"])[group_of_row]
    if cluster:
        check_count("clusters", clusters, 1)
        assert clusters is not None
        if clusters > min(sizes):
            raise SemError(f"{min(sizes):,} cases cannot fill {clusters:,} clusters. n counts the cases.")
        cluster_within_group = np.concatenate([np.arange(size) * clusters // size for size in sizes])
        frame[cluster] = 1 + group_of_row * clusters + cluster_within_group
    if clashes := set(frame).intersection(table.mentions):
        name = next(iter(clashes))
        raise SemError(f"'{name}' is a variable of the model. Name another column in group= or cluster=.")
    return frame, group_of_row


def _truth_from_prior(plan: Plan, rng: np.random.Generator) -> Array:
    """Draw the population's values from the prior, shape (plan.size,). Refuse priors that need data."""
    waits_for_data = any(isinstance(step.value, float) for step in plan.joint_prior.steps)
    for parameter in plan.parameters:
        is_joint = parameter.prior.distribution == "spherical"
        if np.isnan(parameter.prior.arguments).any() or (is_joint and waits_for_data):
            raise SemError(
                f"The default prior of '{parameter.cell.row.term}' follows the data's units. Give it a prior."
            )
    return Coordinates(plan).values(draw_prior(plan.with_plain_coordinates(), 1, rng)[0])


def _truth_from_values(plan: Plan, values: Any) -> Array:
    """Return the population's values, shape (plan.size,), from the option `values`.

    A value for a term or a label comes first, then a start() value, then a value for the class, which does
    not apply to covariates, and last the default.
    """
    by_parameter, by_class = _read_values(plan, values)
    truth = np.zeros(len(plan.parameters))
    for k, parameter in enumerate(plan.parameters):
        row = parameter.cell.row
        starts = [cell.row.start for cell in parameter.cells if cell.row.start is not None]
        if k in by_parameter:
            truth[k] = by_parameter[k]
        elif starts:
            truth[k] = starts[0]
        elif row.kind in by_class and not row.exo:
            truth[k] = by_class[row.kind]
        else:
            truth[k] = _default_value(plan, parameter)
    return completed(plan, truth)


def _read_values(plan: Plan, values: Any) -> tuple[dict[int, float], dict[str, float]]:
    """Check the option `values`, and split it into values by parameter and values by class."""
    if not isinstance(values, Mapping | None):
        raise SemError(f"values must be 'prior', or a dict by term, label or class, not {values!r}.")
    slots = _slots_by_name(plan)
    by_parameter: dict[int, float] = {}
    by_class: dict[str, float] = {}
    for text, value in (values or {}).items():
        name = "".join(str(text).split())
        if isinstance(value, bool) or not isinstance(value, Real) or not math.isfinite(value):
            raise SemError(f"values[{text!r}] must be a finite number, not {value!r}.")
        if name in slots:
            if by_parameter.setdefault(slots[name], float(value)) != value:
                raise SemError(f"values gives '{text}' another value than a term that is tied to it.")
        elif name in KINDS:
            by_class[name] = float(value)
        else:
            raise SemError(
                f"values names '{text}', which is not a free parameter.{suggestion(name, [*slots, *KINDS])}"
            )
    return by_parameter, by_class


def _slots_by_name(plan: Plan) -> dict[str, int]:
    """Return each parameter's index under all its names: terms, labels, and covariances written backwards."""
    slots = {}
    for k, parameter in enumerate(plan.parameters):
        for cell in parameter.cells:
            row = cell.row
            slots[row.name] = k
            if row.label:
                slots[row.label] = k
            if row.op == "~~":
                slots[f"{row.rhs}~~{row.lhs}{row.suffix}"] = k
    return slots


def _default_value(plan: Plan, parameter: Parameter) -> float:
    """Return the population value of a parameter for which the user gave none."""
    cell = parameter.cell
    if cell.row.op == "|":  # these thresholds cut a standard normal into equally likely categories
        count = len(plan.block_of(cell).thresholds[cell.target])
        number = int(cell.row.rhs[1:])  # from t1, t2 and so on
        return NormalDist().inv_cdf(number / (count + 1))
    return 1.0 if parameter.kind in {"loading", "weight", "variance"} else 0.0


def _draw_cases(
    population: Population,
    plan: Plan,
    table: ParameterTable,
    truth: Array,
    design: pd.DataFrame,
    group_of_row: Indices,
    cluster: str | None,
    rng: np.random.Generator,
) -> pd.DataFrame:
    """Return the design with the model's variables drawn, group by group; NaN in the rows of no group."""
    columns: dict[str, Array] = defaultdict(lambda: np.full(len(design), np.nan))
    for group, blocks in enumerate(plan.blocks_by_group):
        rows = np.flatnonzero(group_of_row == group)
        group_columns = population.draw_group(blocks, truth, design.iloc[rows], cluster, table, rng)
        for name, column in group_columns.items():
            columns[name][rows] = column
    drawn = population.typed_columns(plan, columns)
    kept = design.drop(columns=list(drawn), errors="ignore")
    return pd.concat([kept, pd.DataFrame(drawn, design.index)], axis=1)


def _truth_by_name(plan: Plan, table: ParameterTable, truth: Array) -> dict[str, float]:
    """Return the population value of each term and `:=` that has one, by lavaan's name for it."""
    cells = [cell for block in plan.blocks for cell in block.reported]
    row_values = [cell_value(cell, truth) for cell in cells]
    labelled = {label: row_values[index] for label, index in table.labelled.items()}
    defined = with_definitions(table.definitions, labelled)
    by_name = {
        cell.row.name: float(value)
        for cell, value in zip(cells, row_values, strict=True)
        if cell.row.op != "~*~"
    }
    by_name |= {definition.name: float(defined[definition.name]) for definition in table.definitions}
    return {name: value for name, value in by_name.items() if not math.isnan(value)}
