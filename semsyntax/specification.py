"""Reads a user's model, data and options into a parameter table and a data set."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from semsyntax.data.categories import Categories
from semsyntax.data.checks import (
    refuse_error_labels,
    refuse_incomplete_products,
    refuse_nominal,
    refuse_rounded_labels,
)
from semsyntax.data.dataset import Dataset, Grouping, find_groups, read_labels
from semsyntax.data.frames import Data, column_named, read_frame
from semsyntax.data.missing_codes import MissingCodes, as_lists
from semsyntax.data.moments import moment_groups, read_moments
from semsyntax.data.sample import Sample, check_size
from semsyntax.data.selection import as_read, blank_outside, columns_of, fitted_values
from semsyntax.errors import SemError
from semsyntax.families.protocol import Family, Source
from semsyntax.families.registry import family_of
from semsyntax.frontend.analysis.equations import Equations
from semsyntax.frontend.priors.choice import PriorChoice
from semsyntax.frontend.syntax.formulas import read_model
from semsyntax.frontend.syntax.tree import Syntax
from semsyntax.frontend.table.build import build_table
from semsyntax.frontend.table.options import TableOptions, strings
from semsyntax.frontend.table.ordered import find_categories
from semsyntax.frontend.table.roles import find_roles
from semsyntax.frontend.table.rows import ParameterTable
from semsyntax.plan.build import build_plan
from semsyntax.plan.parts import Cell, Plan
from semsyntax.support.arrays import Indices
from semsyntax.support.blocks import BlockKey


@dataclass(frozen=True)
class DataOptions:
    """The arguments of `Model` that hold the data or say how to read them, not yet checked."""

    data: Data | None
    group: Any
    groups: Any
    ordered: Any
    cluster: Any
    missing_codes: Any
    sample_cov: Any = None
    sample_mean: Any = None
    sample_nobs: Any = None
    real_values: Any = None
    is_saved: bool = False  # the data come from a saved fit, which no newer check may refuse
    categories: Categories | None = None  # the saved fit's categories, if its file lists them

    def __post_init__(self) -> None:
        for option, value in {"group": self.group, "cluster": self.cluster}.items():
            if pd.api.types.is_list_like(value):
                raise SemError(
                    f"{option}= takes the name of one column of the data, not a {type(value).__name__}."
                )

    @property
    def moments(self) -> tuple[Any, Any, Any]:
        """The summary statistics: `sample_cov`, `sample_mean` and `sample_nobs`."""
        return self.sample_cov, self.sample_mean, self.sample_nobs

    @property
    def has_moments(self) -> bool:
        """Whether any summary statistic was given."""
        return any(moment is not None for moment in self.moments)


@dataclass(frozen=True, eq=False)
class Specification:
    """A model as the user specified it: its family, parameter table, data and choice of priors."""

    family: Family
    table: ParameterTable
    dataset: Dataset | None
    priors: PriorChoice
    method: str  # how the family is to compute its likelihood; empty to leave it the choice
    # A saved fit keeps the next three, from which `specify` can make the specification again.
    text: str  # the model's syntax
    options: TableOptions
    source: DataOptions  # its data have only the columns that the model uses
    counts: Indices | None = None  # for a contingency table, the cases that each row stands for

    @cached_property
    def equations(self) -> Equations:
        """The structural equations of every block."""
        return self.family.equations(self.table, self._samples, self.options.rules_of_format_1)

    @cached_property
    def plan(self) -> Plan:
        """The plan of the model. Building it refuses a model that the data cannot support."""
        self._check_enough_cases()
        plan = build_plan(self.family, self.equations, self.table.groups, self._samples, self.priors)
        if not plan.parameters:
            raise SemError("The model has no free parameter.")
        if self.dataset and not self.dataset.has_means:
            _check_means_are_unrestricted(plan)
        return self.family.with_method(plan, self.method)

    def with_counts(self, counts: Indices) -> Specification:
        """Return the specification in which row i of the data stands for `counts[i]` cases."""
        assert self.dataset is not None
        size = int(counts.sum())
        samples = {BlockKey(1): replace(self.dataset.case_samples[0], size=size, counts=counts)}
        dataset = replace(self.dataset, samples=samples, index=pd.RangeIndex(size), rows=(np.arange(size),))
        return replace(self, dataset=dataset, counts=counts)

    def for_fitting(self, prior_only: bool, method: str | None) -> tuple[Plan, Dataset]:
        """Return the plan to sample and its data set, which is empty for a prior without data.

        A `method` other than None replaces the specification's.
        """
        plan = self.plan if method is None else self.family.with_method(self.plan, method)
        if self.dataset:
            if prior_only:
                plan = replace(plan, prior_only=True)
            return plan, self.dataset
        if not prior_only or not self.family.samples_prior_without_data:
            raise SemError("This model has no data to fit. Use Model(syntax, data).")
        _check_prior_needs_no_data(plan)
        groups = self.table.groups
        samples = {key: Sample.empty(roles.observed) for key, roles in self.table.roles_by_block.items()}
        plan = build_plan(self.family, self.equations, groups, tuple(samples.values()), self.priors)
        return replace(plan, prior_only=True), Dataset(samples, Grouping(None, groups, groups))

    @property
    def _samples(self) -> tuple[Sample, ...]:
        return tuple(self.dataset.samples.values()) if self.dataset else ()

    def _check_enough_cases(self) -> None:
        """Refuse a block that has too few cases for its number of observed predictors."""
        for block, sample in zip(self.equations.blocks, self._samples, strict=False):
            if sample.size <= len(sample.names) and self.dataset:
                count = len({row.source for row in block.reported if row.is_path} & set(sample.names))
                where = self.dataset.grouping.where(block.reported[0].group - 1)
                check_size(sample.size, count + 1, where, f"A model with {count} observed predictors")


def specify(
    text: str, data_options: DataOptions, options: TableOptions, priors: PriorChoice, method: str
) -> Specification:
    """Parse a model, build its parameter table, choose its family, and read and check its data."""
    syntax = read_model(text)
    frame, grouping = _read_frame_and_groups(syntax, data_options, options)
    category_counts, categories = find_categories(
        syntax, data_options.ordered, frame, options, data_options.categories
    )
    table = build_table(syntax, replace(options, groups=grouping.labels, categories=category_counts))
    _check_groups_match(table, grouping, data_options)
    family = family_of(table)
    family.check_source(Source(frame is not None, data_options.has_moments, data_options.cluster))

    dataset = None
    source = _source_without_data(table, grouping, category_counts, data_options)
    if frame is not None:
        dataset = family.read_cases(frame, grouping, table, categories, data_options.cluster)
        modelled = columns_of(frame, _observed_variables(table))
        used_columns = as_read(frame, modelled, categories, data_options.group, data_options.cluster)
        codes = MissingCodes(
            declared=as_lists(data_options.missing_codes, used_columns.columns, "missing_codes"),
            real=as_lists(data_options.real_values, used_columns.columns, "real_values"),
            fitted=fitted_values(frame, modelled, dataset),
            predictors=columns_of(frame, (name for roles in table.roles for name in roles.covariates)),
        )
        dataset = replace(dataset, missing_codes=codes)
        source = replace(source, data=used_columns, missing_codes=codes.declared, real_values=codes.real)
        if not data_options.is_saved:
            _refuse_suspect_data(frame, dataset, syntax, data_options, modelled, categories)
    elif data_options.has_moments:
        dataset = read_moments(*data_options.moments, grouping, [roles.observed for roles in table.roles])
    return Specification(family, table, dataset, priors, method, text, options, source)


def _read_frame_and_groups(
    syntax: Syntax, data_options: DataOptions, options: TableOptions
) -> tuple[pd.DataFrame | None, Grouping]:
    """Return the user's cases, or None if there are none, and the groups to fit."""
    labels = read_labels(data_options.groups)
    if data_options.data is None:
        return None, moment_groups(data_options.sample_cov, labels)
    frame = read_frame(data_options.data, None if data_options.is_saved else data_options.missing_codes)
    if data_options.has_moments:
        raise SemError("Give either data or sample_cov, sample_mean and sample_nobs, not both.")
    _check_columns_exist(frame, data_options)
    grouping = find_groups(frame, data_options.group, labels)
    # Format 1 took an item's categories from every row, also in groups that were not fitted.
    if not options.rules_of_format_1:
        frame = _without_other_groups(frame, syntax, grouping, data_options.cluster)
    return frame, grouping


def _check_columns_exist(frame: pd.DataFrame, data_options: DataOptions) -> None:
    """Refuse a dict of missing codes or of real values that names a column which the data lack."""
    for option in ("missing_codes", "real_values"):
        by_column = getattr(data_options, option)
        if isinstance(by_column, Mapping):
            for name in by_column:
                column_named(frame, name, option)


def _without_other_groups(
    frame: pd.DataFrame, syntax: Syntax, grouping: Grouping, cluster: Any
) -> pd.DataFrame:
    """Blank the model's variables in the rows of no fitted group, so that those rows affect nothing."""
    observed = (name for section in syntax.sections for name in find_roles(section.terms).observed)
    names = [name for name in columns_of(frame, observed) if name not in (grouping.column, cluster)]
    return blank_outside(frame, names, grouping.group_of_row(frame) >= 0)


def _check_groups_match(table: ParameterTable, grouping: Grouping, data_options: DataOptions) -> None:
    """Refuse groups that are unknown in number, and 'group:' blocks that the data have no groups for."""
    has_cases = data_options.data is not None
    if not has_cases and data_options.group is not None and not table.groups:
        raise SemError("Without data, group= does not say how many groups there are. List them in groups=.")
    if (has_cases or data_options.has_moments) and len(table.groups) > max(len(grouping.labels), 1):
        raise SemError("The model has 'group:' blocks. Name the column that holds the groups in group=.")


def _observed_variables(table: ParameterTable) -> list[str]:
    """List the observed variables block by block, so with repeats."""
    return [name for roles in table.roles for name in roles.observed]


def _source_without_data(
    table: ParameterTable, grouping: Grouping, category_counts: Mapping[str, int], data_options: DataOptions
) -> DataOptions:
    """Return data options that spell out the groups and the ordered variables as they were found."""
    observed = _observed_variables(table)
    ordered = {name: int(count) for name, count in category_counts.items() if name in observed}
    return DataOptions(
        data=None,
        group=data_options.group,
        groups=grouping.labels or None,
        ordered=ordered or False,
        cluster=data_options.cluster,
        missing_codes=None,
    )


def _refuse_suspect_data(
    frame: pd.DataFrame,
    dataset: Dataset,
    syntax: Syntax,
    data_options: DataOptions,
    modelled: list[str],
    categories: Categories,
) -> None:
    """Refuse cases that could be fitted but would mislead, such as those with undeclared missing codes."""
    dataset.missing_codes.check_fitted()
    refuse_error_labels(dataset)
    for name in (data_options.group, data_options.cluster):
        if name:
            refuse_rounded_labels(name, column_named(frame, name, ""))
    _refuse_nominal_regressions(frame, syntax, data_options.ordered, modelled, categories)
    refuse_incomplete_products(dataset, modelled)


def _refuse_nominal_regressions(
    frame: pd.DataFrame, syntax: Syntax, ordered: Any, modelled: list[str], categories: Categories
) -> None:
    """Refuse nominal variables on either side of a regression, unless `ordered` says how to take them."""
    terms = [term for section in syntax.sections for term in section.terms]
    predictors = columns_of(frame, [term.rhs for term in terms if term.op in ("~", "<~")])
    outcomes = [] if ordered is False else [term.lhs for term in terms if term.op == "~"]
    taken_as_ordered = set(categories)
    if not isinstance(ordered, bool):
        taken_as_ordered.update(strings("ordered", ordered))
    for name in modelled:
        if name not in taken_as_ordered and (name in predictors or name in outcomes):
            refuse_nominal(name, column_named(frame, name, ""), name in predictors)


def _check_prior_needs_no_data(plan: Plan) -> None:
    """Refuse a prior that cannot be sampled without data."""
    if any(block.exogenous for block in plan.blocks):
        raise SemError("A model with fixed covariates needs data even for prior_only, or else fixed_x=False.")
    if any(np.isnan(parameter.prior.arguments).any() for parameter in plan.parameters):
        raise SemError("The default priors follow the data's units. Give data, or a prior for every class.")


def _check_means_are_unrestricted(plan: Plan) -> None:
    """Refuse a model that restricts the means, when no sample means were given.

    The variables are then taken as centred, which under such a model would bias the other parameters.
    """
    for block in plan.blocks:
        composites = {cell.target for cell in block.reported if cell.row.op == "<~"}
        for cell in block.reported:
            if cell.row.op != "~1" or cell.row.exo or cell.target in composites:
                continue
            is_saturated = cell.row.is_zero if cell.target in block.latent else _is_unconstrained(plan, cell)
            if not is_saturated:
                raise cell.row.error(
                    f"The model says something of the means ('{cell.row.term}'), so it needs sample_mean."
                )


def _is_unconstrained(plan: Plan, cell: Cell) -> bool:
    """Say whether a cell is a free parameter by itself, in no constraint and no approximate equality."""
    parameter = plan.parameter(cell)
    return (
        parameter is not None
        and len(parameter.cells) == 1
        and parameter.source != "wiggle"
        and cell.slot not in plan.constrained
    )
