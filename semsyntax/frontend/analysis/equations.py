"""Turns the parameter table into the equations that are fitted, with their structure."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby

from semsyntax.data.sample import Sample
from semsyntax.frontend.algebra.formula import Formula
from semsyntax.frontend.analysis.composites import rewrite_composites
from semsyntax.frontend.analysis.constraints import Inequality, apply_constraints
from semsyntax.frontend.analysis.covariates import (
    product_regressions,
    regress_on_complete_covariates,
    with_free_means,
)
from semsyntax.frontend.analysis.structure import Structure, analyze
from semsyntax.frontend.table.roles import Names, Roles
from semsyntax.frontend.table.rows import ParameterTable, Row


@dataclass(frozen=True)
class BlockEquations:
    """The equations of one group and level, as they are reported and as the likelihood uses them."""

    roles: Roles
    reported: tuple[Row, ...]  # one for each table row
    working: tuple[Row, ...]  # the likelihood's rows, which differ for composites, covariates and scales
    added: tuple[Row, ...]  # the working parameters that the table lacks; see covariates.py
    structure: Structure

    @cached_property
    def rows(self) -> list[Row]:
        """The table's rows, with the added ones in place of any of the same name."""
        return list({row.name: row for row in self.reported + self.added}.values())


@dataclass(frozen=True)
class Equations:
    """The equations of all blocks, with the formulas and inequalities that relate their values.

    A row whose value varies has a key. Keys with a formula follow from the others.
    """

    blocks: tuple[BlockEquations, ...]
    solved: dict[str, Formula]  # by key, the values that equality constraints determine
    composed: dict[str, Formula]  # by key, the values that composites and modelled covariates need
    inequalities: tuple[Inequality, ...]
    rules_of_format_1: bool  # see TableOptions
    table: ParameterTable  # what they were made from, with its labels and defined parameters


def build_equations(
    table: ParameterTable, samples: Sequence[Sample], splits: Sequence[Names], rules_of_format_1: bool
) -> Equations:
    """Turn the parameter table into the equations that are fitted.

    `samples` has each block's data, and is empty without data. `splits` has each block's observed variables
    that also have a part on another level.
    """
    _refuse_scaling_factors(table)
    modelled = _modelled_covariates(table, samples, splits, rules_of_format_1)
    rows: list[Row] = []
    for index, block_rows in enumerate(_by_block(table.rows)):
        roles = table.roles[index]
        if not rules_of_format_1:
            block_rows = with_free_means(block_rows, roles, splits[index])
        rows += [_freed_if_estimated(row, roles, modelled[index], splits[index]) for row in block_rows]
    constrained = apply_constraints(table, _with_keys(rows))

    blocks = []
    composed: dict[str, Formula] = {}
    for index, (block_rows, roles) in enumerate(zip(_by_block(constrained.rows), table.roles, strict=True)):
        sample = samples[index] if samples else None
        blocks.append(
            _block_equations(
                block_rows, roles, modelled[index], sample, splits[index], composed, rules_of_format_1
            )
        )
    inequalities = tuple(constrained.inequalities)
    return Equations(tuple(blocks), constrained.solved, composed, inequalities, rules_of_format_1, table)


def _freed_if_estimated(row: Row, roles: Roles, modelled: Names, split: Names) -> Row:
    """Free a row if it is a moment that lavaan takes from the sample, but that we must estimate.

    Those are the moments of components and of the `modelled` covariates. They stay marked as `exo` unless
    the user gave them a prior or a label.
    """
    if row.exo and row.op == "~1" and row.level == 1 and row.lhs in split:
        return replace(row, value=0.0)  # its mean is on level 2
    if not row.is_filled_later:
        return row
    is_estimated = (
        (row.lhs in modelled or row.rhs in modelled) if row.exo else row.lhs not in roles.composites
    )
    if not is_estimated:
        return row
    return replace(row, free=True, exo=not row.place or not (row.prior or row.label))


def _with_keys(rows: Sequence[Row]) -> list[Row]:
    """Give each free row a key: its name, or that of the first row that it is tied to."""
    key_of_tie: dict[int, str] = {}
    keyed = []
    for row in rows:
        if row.free:
            key = key_of_tie.setdefault(row.tie, row.name) if row.tie else row.name
            row = replace(row, key=key)
        keyed.append(row)
    return keyed


def _block_equations(
    rows: list[Row],
    roles: Roles,
    modelled: Names,
    sample: Sample | None,
    split: Names,
    composed: dict[str, Formula],
    rules_of_format_1: bool,
) -> BlockEquations:
    """Rewrite one block's covariates, composites and products, and analyze it. Adds to `composed`."""
    rows, dropped = _without_impossible_covariances(rows)
    reported = working = rows
    added: list[Row] = []
    complete = [name for name in roles.covariates if name not in modelled]
    if modelled and complete:
        assert sample is not None  # without data, either all covariates are modelled or none
        reported, working, added = regress_on_complete_covariates(rows, modelled, complete, sample, composed)
    if roles.composites:
        with_moments, working = rewrite_composites(working, roles, composed)
        composite_rows = {row.name: row for row in with_moments if row.lhs in roles.composites}
        reported = [composite_rows.get(row.name, row) for row in reported]
    products = [] if rules_of_format_1 else list(product_regressions(rows, roles))
    working = [row for row in working if row.op != "~*~"] + products
    incomplete = sample is not None and bool(sample.incomplete)
    structure = analyze(working, roles, dropped, incomplete, split)
    return BlockEquations(roles, tuple(reported), tuple(working), (*added, *products), structure)


def _by_block(rows: Sequence[Row]) -> list[list[Row]]:
    return [list(block_rows) for _, block_rows in groupby(rows, lambda row: row.block)]


def _modelled_covariates(
    table: ParameterTable, samples: Sequence[Sample], splits: Sequence[Names], rules_of_format_1: bool
) -> list[Names]:
    """List, by block, the covariates that cannot be conditioned on.

    Those are the ones that are on two levels or lack values in any group, and all where a composite needs
    their moments.
    """
    by_block = _by_block(table.rows)
    incomplete_by_level: dict[int, set[str]] = defaultdict(set)
    for rows, sample in zip(by_block, samples, strict=False):
        incomplete_by_level[rows[0].level].update(sample.incomplete)
    modelled_by_block = []
    for index, (rows, roles, split) in enumerate(zip(by_block, table.roles, splits, strict=True)):
        if rules_of_format_1 and samples:
            incomplete = set(samples[index].incomplete)
        else:
            incomplete = incomplete_by_level[rows[0].level]
        modelled = tuple(name for name in roles.covariates if name in incomplete or name in split)
        # Without data there are no moments to condition on.
        all_or_none = rules_of_format_1 or not samples
        has_predicted_composite = set(roles.composites) - set(roles.exogenous_factors)
        if not any(row.exo for row in rows):  # under fixed_x=False
            modelled = ()
        elif has_predicted_composite or (modelled and all_or_none):
            modelled = roles.covariates
        modelled_by_block.append(modelled)
    return modelled_by_block


def _without_impossible_covariances(rows: list[Row]) -> tuple[list[Row], tuple[str, ...]]:
    """Fix at zero the automatic covariances that a zero variance rules out, and name them."""
    variances = [row for row in rows if row.kind == "variance"]
    for row in variances:
        if row.value is not None and row.value < 0:
            raise row.error(f"The variance of '{row.lhs}' cannot be negative.")
    # For a composite, `c ~~ 0*c` says only that it has no disturbance.
    composites = {row.lhs for row in rows if row.op == "<~"}
    zero = {row.lhs for row in variances if row.is_zero} - composites
    kept = []
    dropped = []
    for row in rows:
        without_variance = [name for name in (row.lhs, row.rhs) if name in zero]
        if row.kind == "covariance" and without_variance and not row.is_zero:
            if row.place or row.tie or row.value:
                name = without_variance[0]
                raise row.error(
                    f"'{row.term}' is impossible, because the residual variance of '{name}' is 0."
                )
            dropped.append(row.term)
            row = replace(row, free=False, value=0.0, key="")
        kept.append(row)
    return kept, tuple(dropped)


def _refuse_scaling_factors(table: ParameterTable) -> None:
    for row in table.rows:
        if row.op == "~*~" and row.value != 1:
            raise row.error(
                f"Setting the scaling factor '{row.term}' is not supported: the model is on lavaan's theta "
                f"scale, where it follows from '{row.lhs} ~~ {row.lhs}'. Fix or free that."
            )
