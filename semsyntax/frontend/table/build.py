"""Builds the parameter table from the terms, under the defaults of lavaan's cfa(), sem() and growth()."""

from collections.abc import Sequence
from dataclasses import replace
from math import comb

from semsyntax.errors import ModelSyntaxError, Place, SemError
from semsyntax.frontend.syntax.tree import Syntax
from semsyntax.frontend.table.blocks import BlockTerms, split_blocks, written_groups
from semsyntax.frontend.table.defaults import BlockRules, small_variance_rows
from semsyntax.frontend.table.definitions import order_definitions
from semsyntax.frontend.table.options import TableOptions
from semsyntax.frontend.table.roles import Roles, find_roles
from semsyntax.frontend.table.rows import ParameterTable, Row
from semsyntax.frontend.table.ties import tie_rows

MAX_VARIABLES = 500
MAX_ROWS = 25_000
MAX_COVARIATE_ROWS = 200_000


def build_table(syntax: Syntax, options: TableOptions) -> ParameterTable:
    """Build the parameter table that lavaan would make from this syntax and these options."""
    groups = options.groups or written_groups(syntax)
    if len(groups) < 2 and (options.group_equal or options.group_partial):
        raise SemError("group_equal and group_partial need two or more groups. Name the column in group=.")
    blocks = split_blocks(syntax, groups)
    roles = _roles_within_limits(blocks, options)
    options = _with_ordered(options, blocks, roles)
    rows = _rows_of_blocks(blocks, roles, options, has_group_blocks=bool(written_groups(syntax)))
    tied = tuple(tie_rows(rows, roles, options))
    table = ParameterTable(tied, (), syntax.constraints, tuple(roles), groups, _first_mentions(syntax))
    return replace(table, definitions=order_definitions(syntax, table.labelled))


def _rows_of_blocks(
    blocks: Sequence[BlockTerms], roles: Sequence[Roles], options: TableOptions, has_group_blocks: bool
) -> list[Row]:
    """Return the rows of all blocks, each marked with its block, group and level, but not yet tied."""
    rows: list[Row] = []
    for index, (block, block_roles) in enumerate(zip(blocks, roles, strict=True)):
        # With 'group:' blocks lavaan makes the ties, but frees nothing in return.
        held_equal = options.group_equal if block.group > 1 and not has_group_blocks else frozenset()
        on_level_two: set[str] = set()
        if index + 1 < len(blocks) and blocks[index + 1].level == 2:
            on_level_two = set(roles[index + 1].observed) - set(block_roles.latent)
        block_rows = BlockRules(block.terms, block_roles, options, held_equal, on_level_two).rows()
        block_rows += list(small_variance_rows(block_rows, block_roles, options))
        _refuse_double_paths(block_rows)
        if index > 0:
            block_rows = [
                replace(row, block=index + 1, group=block.group, level=block.level) for row in block_rows
            ]
        rows += block_rows
    return rows


def _roles_within_limits(blocks: Sequence[BlockTerms], options: TableOptions) -> list[Roles]:
    """Return each block's roles, unless the table would be too large.

    The rows are counted before any is made, as those that the defaults add can far outnumber the terms.
    """
    roles_by_block = []
    row_count = 0
    covariate_row_count = 0
    for block in blocks:
        roles = find_roles(block.terms)
        roles_by_block.append(roles)
        variable_count = len(roles.latent) + len(roles.observed)
        if variable_count > MAX_VARIABLES:
            raise SemError(f"The model has {variable_count:,} variables; the limit is {MAX_VARIABLES}.")
        covarying = [roles.pure_outcomes, roles.exogenous_factors, roles.components]
        if options.residual_correlations:
            covarying.append(roles.indicators)
        row_count += len(block.terms) + 2 * variable_count + sum(comb(len(names), 2) for names in covarying)
        if options.cross_loadings:
            row_count += len(roles.latent) * len(roles.indicators)
        row_count += sum(options.categories.get(name, 0) for name in roles.observed)
        covariate_row_count += comb(len(roles.covariates), 2)
        if row_count > MAX_ROWS or covariate_row_count > MAX_COVARIATE_ROWS:
            raise SemError(
                f"The parameter table would pass the limit of {MAX_ROWS:,} rows, besides "
                f"{MAX_COVARIATE_ROWS:,} for covariances of covariates."
            )
    return roles_by_block


def _first_mentions(syntax: Syntax) -> dict[str, Place]:
    """Return the place where each variable first appears."""
    places: dict[str, Place] = {}
    for section in syntax.sections:
        for term in section.terms:
            places.setdefault(term.lhs, term.lhs_place)
            if term.op != "|":
                places.setdefault(term.rhs, term.place)
    return places


def _with_ordered(
    options: TableOptions, blocks: Sequence[BlockTerms], roles: Sequence[Roles]
) -> TableOptions:
    """Return the options with the variables that written thresholds make ordered, and `fixed_x` settled."""
    written_counts: dict[str, int] = {}
    for block in blocks:
        for term in block.terms:
            if term.op == "|":
                written_counts[term.lhs] = max(written_counts.get(term.lhs, 0), int(term.rhs[1:]) + 1)
    categories = written_counts | dict(options.categories)
    outcomes: set[str] = set()
    for block_roles in roles:
        outcomes |= set(block_roles.observed) - set(block_roles.covariates)
    has_thresholds = not outcomes.isdisjoint(categories)
    if has_thresholds and blocks[-1].level > 1:
        raise SemError("Ordinal variables in a two-level model are not supported.")
    fixed_x = options.fixed_x
    if fixed_x is None:
        fixed_x = not (has_thresholds and options.rules_of_format_1)
    return replace(options, categories=categories, fixed_x=fixed_x)


def _refuse_double_paths(rows: Sequence[Row]) -> None:
    """Refuse a path that is written in two ways, such as `f =~ y` and `y ~ f`."""
    seen: dict[tuple[str, str], Row] = {}
    for row in rows:
        if row.is_path and row.place:
            earlier = seen.setdefault((row.source, row.target), row)
            if earlier is not row:
                raise ModelSyntaxError(f"'{row.term}' is the same path as '{earlier.term}'.", row.place)
