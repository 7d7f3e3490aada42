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
from semsyntax.plan.parts import Plan
from semsyntax.support.arrays import Indices
from semsyntax.support.blocks import BlockKey


@dataclass(frozen=True)
class DataOptions:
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
    categories: Categories | None = None  # those that the saved fit had, if its file lists them


@dataclass(frozen=True, eq=False)
class Specification:
    family: Family
    table: ParameterTable
    dataset: Dataset | None
    priors: PriorChoice
    method: str
    # From which `specify` makes all this again. The source has only the columns that are used.
    text: str
    options: TableOptions
    source: DataOptions
    counts: Indices | None = None

    @cached_property
    def equations(self) -> Equations:
        return self.family.equations(self.table, self._samples, self.options.rules_of_format_1)

    @cached_property
    def plan(self) -> Plan:
        for block, sample in zip(self.equations.blocks, self._samples, strict=False):
            if sample.size <= len(sample.names) and self.dataset:
                count = len({row.source for row in block.reported if row.is_path} & set(sample.names))
                where = self.dataset.grouping.where(block.reported[0].group - 1)
                check_size(sample.size, count + 1, where, f"A model with {count} observed predictors")
        plan = build_plan(self.family, self.equations, self.table.groups, self._samples, self.priors)
        if not plan.parameters:
            raise SemError("The model has no free parameter.")
        if self.dataset and not self.dataset.has_means:
            _check_means_are_unrestricted(plan)
        return self.family.with_method(plan, self.method)

    def with_counts(self, counts: Indices) -> Specification:
        """With each row of the data standing for so many cases."""
        assert self.dataset is not None
        size = int(counts.sum())
        samples = {BlockKey(1): replace(self.dataset.case_samples[0], size=size, counts=counts)}
        dataset = replace(self.dataset, samples=samples, index=pd.RangeIndex(size), rows=(np.arange(size),))
        return replace(self, dataset=dataset, counts=counts)

    def for_fitting(self, prior_only: bool, method: str | None) -> tuple[Plan, Dataset]:
        plan = self.plan if method is None else self.family.with_method(self.plan, method)
        if self.dataset:
            return replace(plan, prior_only=True) if prior_only else plan, self.dataset
        if not prior_only or not self.family.samples_prior_without_data:
            raise SemError("This model has no data to fit. Use Model(syntax, data).")
        if any(block.exogenous for block in plan.blocks):
            raise SemError(
                "A model with fixed covariates needs data even for prior_only, or else fixed_x=False."
            )
        if any(np.isnan(parameter.prior.arguments).any() for parameter in plan.parameters):
            raise SemError(
                "The default priors follow the data's units. Give data, or a prior for every class."
            )
        samples = {key: Sample.of_none(roles.observed) for key, roles in self.table.roles_by_block.items()}
        plan = build_plan(
            self.family, self.equations, self.table.groups, tuple(samples.values()), self.priors
        )
        return replace(plan, prior_only=True), Dataset(
            samples, Grouping(None, self.table.groups, self.table.groups)
        )

    @property
    def _samples(self) -> tuple[Sample, ...]:
        return tuple(self.dataset.samples.values()) if self.dataset else ()


def specify(
    text: str, given: DataOptions, options: TableOptions, priors: PriorChoice, method: str
) -> Specification:
    syntax, wanted = read_model(text), read_labels(given.groups)
    moments = given.sample_cov, given.sample_mean, given.sample_nobs
    has_moments = any(moment is not None for moment in moments)
    frame = (
        None
        if given.data is None
        else read_frame(given.data, None if given.is_saved else given.missing_codes)
    )
    if frame is not None and has_moments:
        raise SemError("Give either data or sample_cov, sample_mean and sample_nobs, not both.")
    if frame is not None:
        _check_columns_exist(frame, given)
        grouping = find_groups(frame, given.group, wanted)
        # Format 1 took an item's categories from every row, also in groups that were not fitted.
        if not options.rules_of_format_1:
            frame = _without_other_groups(frame, syntax, grouping, given.cluster)
    else:
        grouping = moment_groups(given.sample_cov, wanted)
    counts, categories = find_categories(syntax, given.ordered, frame, options, given.categories)
    table = build_table(syntax, replace(options, groups=grouping.labels, categories=counts))
    if frame is None and given.group is not None and not table.groups:
        raise SemError("Without data, group= does not say how many groups there are. List them in groups=.")
    if (frame is not None or has_moments) and len(table.groups) > max(len(grouping.labels), 1):
        raise SemError("The model has 'group:' blocks. Name the column that holds the groups in group=.")
    family = family_of(table)
    family.check_source(Source(frame is not None, has_moments, given.cluster))

    observed = [roles.observed for roles in table.roles]
    dataset = None
    if frame is not None:
        dataset = family.read_cases(frame, grouping, table, categories, given.cluster)
    elif has_moments:
        dataset = read_moments(*moments, grouping, observed)
    ordered = {n: int(c) for n, c in counts.items() if any(n in own for own in observed)}
    source = DataOptions(None, given.group, grouping.labels or None, ordered or False, given.cluster, None)
    if frame is not None and dataset is not None:
        modelled = columns_of(frame, (name for own in observed for name in own))
        kept = as_read(frame, modelled, categories, given.group, given.cluster)
        codes = MissingCodes(
            as_lists(given.missing_codes, kept.columns, "missing_codes"),
            as_lists(given.real_values, kept.columns, "real_values"),
            fitted_values(frame, modelled, dataset),
            columns_of(frame, (name for roles in table.roles for name in roles.covariates)),
        )
        dataset = replace(dataset, missing_codes=codes)
        source = replace(source, data=kept, missing_codes=codes.declared, real_values=codes.real)
        if not given.is_saved:
            codes.check_fitted()
            refuse_error_labels(dataset)
            for name in filter(None, [given.group, given.cluster]):
                refuse_rounded_labels(name, column_named(frame, name, ""))
            _refuse_nominal_regressions(frame, syntax, given.ordered, modelled, categories)
            refuse_incomplete_products(dataset, modelled)
    return Specification(family, table, dataset, priors, method, text, options, source)


def _check_columns_exist(frame: pd.DataFrame, given: DataOptions) -> None:
    for option in ("missing_codes", "real_values"):
        by_column = getattr(given, option)
        for name in by_column if isinstance(by_column, Mapping) else ():
            column_named(frame, name, option)


def _without_other_groups(
    frame: pd.DataFrame, syntax: Syntax, grouping: Grouping, cluster: Any
) -> pd.DataFrame:
    """Blanks the model's variables in the rows of no fitted group, so that those have no say in anything."""
    observed = (name for section in syntax.sections for name in find_roles(section.terms).observed)
    names = [name for name in columns_of(frame, observed) if name not in (grouping.column, cluster)]
    return blank_outside(frame, names, grouping.numbers(frame) >= 0)


def _refuse_nominal_regressions(
    frame: pd.DataFrame, syntax: Syntax, ordered: Any, modelled: list[str], categories: Categories
) -> None:
    """Refuses nominal variables on either side of a regression, unless `ordered` says how to take them."""
    terms = [term for section in syntax.sections for term in section.terms]
    predictors = columns_of(frame, [term.rhs for term in terms if term.op in ("~", "<~")])
    outcomes = [] if ordered is False else [term.lhs for term in terms if term.op == "~"]
    in_order = {*categories, *(() if isinstance(ordered, bool) else strings("ordered", ordered))}
    for name in modelled:
        if name not in in_order and (name in predictors or name in outcomes):
            refuse_nominal(name, column_named(frame, name, ""), name in predictors)


def _check_means_are_unrestricted(plan: Plan) -> None:
    """Otherwise taking the variables as centred would bias the other parameters."""
    for block in plan.blocks:
        composites = {cell.target for cell in block.reported if cell.row.op == "<~"}
        for cell in block.reported:
            if cell.row.op != "~1" or cell.row.exo or cell.target in composites:
                continue
            found = plan.parameter(cell)
            alone = (
                found
                and len(found.cells) == 1
                and found.source != "wiggle"
                and cell.slot not in plan.constrained
            )
            if not (cell.row.is_zero if cell.target in block.latent else alone):
                raise cell.row.error(
                    f"The model says something of the means ('{cell.row.term}'), so it needs sample_mean."
                )
