"""Reads a user's model, data and options into a parameter table and a data set."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from semsyntax.analysis.equations import Equations, build_equations
from semsyntax.analysis.integration import METHODS
from semsyntax.arrays import Indices
from semsyntax.data.checks import (
    refuse_error_labels,
    refuse_incomplete_products,
    refuse_nominal,
    refuse_rounded_labels,
)
from semsyntax.data.clusters import split_levels
from semsyntax.data.dataset import Dataset, Grouping, find_groups, read_labels, split_cases
from semsyntax.data.frames import Data, column_named, labelled_column, read_frame
from semsyntax.data.labelled import is_ordinal_item
from semsyntax.data.missing_codes import MissingCodes, as_lists
from semsyntax.data.moments import moment_groups, read_moments
from semsyntax.data.ordinal import Categories, categories_of
from semsyntax.data.sample import Sample, check_size
from semsyntax.data.selection import as_read, blank_outside, columns_of, fitted_values
from semsyntax.errors import SemError, listing, suggestion
from semsyntax.plan.build import build_plan
from semsyntax.plan.parts import Plan
from semsyntax.priors.choice import PriorChoice
from semsyntax.syntax.formulas import read_model
from semsyntax.syntax.tree import Syntax
from semsyntax.table.build import build_table
from semsyntax.table.options import TableOptions, strings
from semsyntax.table.roles import find_roles
from semsyntax.table.rows import ParameterTable

MAX_CATEGORIES = 100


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
        return build_equations(self.table, self._samples, self.options.rules_of_format_1)

    @cached_property
    def plan(self) -> Plan:
        for block, sample in zip(self.equations.blocks, self._samples, strict=False):
            if sample.size <= len(sample.names) and self.dataset:
                count = len({row.source for row in block.reported if row.is_path} & set(sample.names))
                where = self.dataset.grouping.where(block.reported[0].group - 1)
                check_size(sample.size, count + 1, where, f"A model with {count} observed predictors")
        plan = build_plan(self.equations, self.table.groups, self._samples, self.priors)
        if not plan.parameters:
            raise SemError("The model has no free parameter.")
        if self.dataset and not self.dataset.has_means:
            _check_means_are_unrestricted(plan)
        return _with_method(plan, self.method)

    def with_counts(self, counts: Indices) -> Specification:
        """With each row of the data standing for so many cases."""
        assert self.dataset is not None
        size = int(counts.sum())
        samples = (replace(self.dataset.samples[0], size=size, counts=counts),)
        dataset = replace(self.dataset, samples=samples, index=pd.RangeIndex(size), rows=(np.arange(size),))
        return replace(self, dataset=dataset, counts=counts)

    def for_fitting(self, prior_only: bool, method: str | None) -> tuple[Plan, Dataset]:
        plan = self.plan if method is None else _with_method(self.plan, method)
        if self.dataset:
            return replace(plan, prior_only=True) if prior_only else plan, self.dataset
        if not prior_only or plan.levels:
            raise SemError("This model has no data to fit. Use Model(syntax, data).")
        if any(block.exogenous for block in plan.blocks):
            raise SemError(
                "A model with fixed covariates needs data even for prior_only, or else fixed_x=False."
            )
        if any(np.isnan(parameter.prior.arguments).any() for parameter in plan.parameters):
            raise SemError(
                "The default priors follow the data's units. Give data, or a prior for every class."
            )
        samples = tuple(Sample.of_none(roles.observed) for roles in self.table.roles)
        plan = build_plan(self.equations, self.table.groups, samples, self.priors)
        return replace(plan, prior_only=True), Dataset(
            samples, Grouping(None, self.table.groups, self.table.groups)
        )

    @property
    def _samples(self) -> tuple[Sample, ...]:
        return self.dataset.samples if self.dataset else ()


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
    counts, categories = _categories(syntax, given, frame, options)
    table = build_table(syntax, replace(options, groups=grouping.labels, categories=counts))
    if frame is None and given.group is not None and not table.groups:
        raise SemError("Without data, group= does not say how many groups there are. List them in groups=.")
    if (frame is not None or has_moments) and len(table.groups) > max(len(grouping.labels), 1):
        raise SemError("The model has 'group:' blocks. Name the column that holds the groups in group=.")
    if table.has_levels and (has_moments or (frame is not None and not given.cluster)):
        raise SemError(
            "A two-level model needs the cases as data, and cluster=, the column of their clusters."
        )
    if given.cluster not in (None, False) and not table.has_levels:
        raise SemError("cluster= needs a model with 'level: 1' and 'level: 2' blocks.")

    observed = [roles.observed for roles in table.roles]
    if has_moments and any(row.op == "|" for row in table.rows):
        raise SemError("Ordinal variables need the cases; sample_cov is not supported for them.")
    dataset = None
    if frame is not None and table.has_levels:
        dataset = split_levels(frame, grouping, given.cluster, observed, table.mentions)
    elif frame is not None:
        dataset = split_cases(frame, grouping, observed, table.mentions, categories)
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
    return Specification(table, dataset, priors, method, text, options, source)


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


def _with_method(plan: Plan, method: str) -> Plan:
    if method and method not in list(METHODS):
        raise SemError(
            f"method must be {listing([repr(name) for name in METHODS], last='or')}, not {method!r}."
        )
    if method and not plan.is_ordinal:
        raise SemError("method applies to models with ordinal variables only.")
    for block in plan.blocks if method else ():
        if method in block.ordinal.obstacles:
            raise SemError(f"method={method!r} does not apply: {block.ordinal.obstacles[method]}.")
    return replace(plan, method=method)


def _categories(
    syntax: Syntax, given: DataOptions, frame: pd.DataFrame | None, options: TableOptions
) -> tuple[dict[str, int], Categories]:
    """How many each ordered variable has, and with data, which."""
    ordered = given.ordered
    if frame is None and (ordered is None or ordered is False):
        return {}, {}
    roles = [find_roles(section.terms) for section in syntax.sections]
    observed = [name for own in roles for name in own.observed]
    outcomes = [name for own in roles for name in own.observed if name not in own.covariates]
    factors = {part for name in observed for part in name.split(":")}
    names = (
        list(outcomes) if ordered is True else list(strings("ordered", None if ordered is False else ordered))
    )
    for name in names:
        if name not in observed and (frame is None or name not in frame):
            raise SemError(f"ordered names '{name}', which is not in the model.{suggestion(name, observed)}")
    if unused := [repr(name) for name in names if name not in observed and name not in factors]:
        # Not an error, since one list of items may serve several models.
        message = f"ordered names {listing(unused)}, which the model does not use."
        warnings.warn(message, skip_file_prefixes=(str(Path(__file__).parent),))
    if frame is None and not isinstance(ordered, Mapping):
        raise SemError("Without data, ordered must give the numbers of categories, as in {'x1': 3}.")
    counts = dict(ordered) if isinstance(ordered, Mapping) else {}
    categories: Categories = {}
    if frame is not None:
        names += [term.lhs for section in syntax.sections for term in section.terms if term.op == "|"]
        for name in (name for name in outcomes if name in frame):
            column = column_named(frame, name, "The model")
            if getattr(column.dtype, "ordered", False) or (ordered is None and is_ordinal_item(column)):
                names.append(name)
        present = dict.fromkeys(name for name in names if name in outcomes and name in frame)
        categories = dict(given.categories or {}) or {
            name: categories_of(name, labelled_column(frame, name, "ordered"), not options.rules_of_format_1)
            for name in present
        }
        for name, own in categories.items():
            if counts.setdefault(name, len(own)) != len(own):
                raise SemError(
                    f"ordered gives '{name}' {counts[name]} categories, but the data have {len(own)}."
                )
    for name, count in counts.items():
        if not isinstance(count, Integral) or not 2 <= int(count) <= MAX_CATEGORIES:
            raise SemError(
                f"The ordered variable '{name}' needs 2 to {MAX_CATEGORIES} categories, not {count!r}."
            )
    return counts, categories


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
