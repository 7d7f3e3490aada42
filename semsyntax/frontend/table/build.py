"""Terms to the parameter table, under the defaults of lavaan's cfa(), sem() and growth()."""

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
    groups = options.groups or written_groups(syntax)
    if len(groups) < 2 and (options.group_equal or options.group_partial):
        raise SemError("group_equal and group_partial need two or more groups. Name the column in group=.")
    blocks = split_blocks(syntax, groups)
    roles = _roles_within_limits(blocks, options)
    options = _with_ordered(options, blocks, roles)

    rows: list[Row] = []
    for number, (block, own) in enumerate(zip(blocks, roles, strict=True), 1):
        # With 'group:' blocks lavaan makes the ties, but frees nothing in return.
        released = options.group_equal if block.group > 1 and not written_groups(syntax) else frozenset()
        above = roles[number].observed if number < len(blocks) and blocks[number].level == 2 else ()
        found = BlockRules(block.terms, own, options, released, set(above) - set(own.latent)).rows()
        found += list(small_variance_rows(found, own, options))
        _refuse_double_paths(found)
        if number > 1:
            found = [replace(row, block=number, group=block.group, level=block.level) for row in found]
        rows += found

    tied = tuple(tie_rows(rows, roles, options))
    table = ParameterTable(tied, (), syntax.constraints, tuple(roles), groups, mentions(syntax))
    return replace(table, definitions=order_definitions(syntax, table.labelled))


def _roles_within_limits(blocks: Sequence[BlockTerms], options: TableOptions) -> list[Roles]:
    """Counts the rows before any is made, as those that the defaults add can far outnumber the terms."""
    found, rows, of_covariates = [], 0, 0
    for block in blocks:
        found.append(own := find_roles(block.terms))
        count = len(own.latent) + len(own.observed)
        if count > MAX_VARIABLES:
            raise SemError(f"The model has {count:,} variables; the limit is {MAX_VARIABLES}.")
        covarying = [own.pure_outcomes, own.exogenous_factors, own.components]
        covarying += [own.indicators] * bool(options.residual_correlations)
        rows += len(block.terms) + 2 * count + sum(comb(len(names), 2) for names in covarying)
        rows += len(own.latent) * len(own.indicators) * bool(options.cross_loadings)
        rows += sum(options.categories.get(name, 0) for name in own.observed)
        of_covariates += comb(len(own.covariates), 2)
        if rows > MAX_ROWS or of_covariates > MAX_COVARIATE_ROWS:
            raise SemError(
                f"The parameter table would pass the limit of {MAX_ROWS:,} rows, besides "
                f"{MAX_COVARIATE_ROWS:,} for covariances of covariates."
            )
    return found


def mentions(syntax: Syntax) -> dict[str, Place]:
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
    """Written thresholds make a variable ordered."""
    written: dict[str, int] = {}
    for term in (term for block in blocks for term in block.terms if term.op == "|"):
        written[term.lhs] = max(written.get(term.lhs, 0), int(term.rhs[1:]) + 1)
    categories = written | dict(options.categories)
    ordinal = any(name in categories for own in roles for name in own.observed if name not in own.covariates)
    if ordinal and blocks[-1].level > 1:
        raise SemError("Ordinal variables in a two-level model are not supported.")
    fixed_x = not (ordinal and options.rules_of_format_1) if options.fixed_x is None else options.fixed_x
    return replace(options, categories=categories, fixed_x=fixed_x)


def _refuse_double_paths(rows: Sequence[Row]) -> None:
    seen: dict[tuple[str, str], Row] = {}
    for row in rows:
        if row.is_path and row.place:
            earlier = seen.setdefault((row.source, row.target), row)
            if earlier is not row:
                raise ModelSyntaxError(f"'{row.term}' is the same path as '{earlier.term}'.", row.place)
