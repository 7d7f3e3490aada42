"""Terms to the parameter table, under the defaults of lavaan's cfa(), sem() and growth()."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import combinations, combinations_with_replacement

from semsyntax.errors import ModelSyntaxError, Place, SemError
from semsyntax.syntax.formulas import merge
from semsyntax.syntax.tree import Syntax, Term
from semsyntax.table.labels import order_definitions, tie_rows
from semsyntax.table.roles import Roles, find_roles
from semsyntax.table.rows import ParameterTable, Row

MAX_VARIABLES = 500


@dataclass(frozen=True)
class TableOptions:
    kind: str = "sem"
    std_lv: bool = False
    orthogonal: bool = False
    fixed_x: bool = True

    def __post_init__(self) -> None:
        if self.kind not in ("cfa", "sem", "growth"):
            raise SemError(f"kind must be 'cfa', 'sem' or 'growth', not {self.kind!r}.")
        for option in ("std_lv", "orthogonal", "fixed_x"):
            if getattr(self, option) not in (True, False):
                raise SemError(f"{option} must be True or False, not {getattr(self, option)!r}.")


def build_table(syntax: Syntax, options: TableOptions) -> ParameterTable:
    terms = _merge_repeats(syntax.terms)
    roles = find_roles(terms)
    count = len(roles.latent) + len(roles.observed)
    if count > MAX_VARIABLES:
        raise SemError(f"The model has {count:,} variables; the limit is {MAX_VARIABLES}.")
    rows = list(_written_rows(terms, roles, options))
    written = {row.name for row in rows}
    rows += (row for row in _automatic_rows(terms, roles, options) if row.name not in written)
    _refuse_double_paths(rows)
    rows = tie_rows(rows, terms)

    mentions: dict[str, Place] = {}
    for term in syntax.terms:
        mentions.setdefault(term.lhs, term.lhs_place)
        mentions.setdefault(term.rhs, term.place)
    return ParameterTable(tuple(rows), order_definitions(syntax.definitions, rows), roles, mentions)


def _merge_repeats(terms: Sequence[Term]) -> list[Term]:
    """One term for each parameter, with covariances turned to follow the order of the variables."""
    roles = find_roles(terms)
    position = {name: index for index, name in enumerate(roles.latent + roles.observed)}
    merged: dict[tuple[str, str, str], Term] = {}
    for term in terms:
        if term.op == "~~" and position[term.lhs] > position[term.rhs]:
            term = replace(term, lhs=term.rhs, rhs=term.lhs)
        key = (term.lhs, term.op, term.rhs)
        if key in merged:
            term = replace(merged[key], modifiers=merge(merged[key].modifiers, term.modifiers, term.place))
        merged[key] = term
    return list(merged.values())


def _written_rows(terms: Sequence[Term], roles: Roles, options: TableOptions) -> Iterator[Row]:
    unscaled = set(roles.latent)
    for term in terms:
        written = term.modifiers
        if options.std_lv:
            sets_scale = term.op == "~~" and term.lhs == term.rhs and term.lhs in unscaled
        else:
            sets_scale = term.op == "=~" and term.lhs in unscaled
        value = written.value
        if sets_scale:
            unscaled.remove(term.lhs)
            if value is None:
                value = 1.0 if written.start is None else written.start
        if value is not None and math.isnan(value):
            value = None
        yield Row(
            term.lhs,
            term.op,
            term.rhs,
            free=value is None,
            value=value,
            label=written.equal or written.label or "",
            prior=written.prior or "",
            start=written.start,
            place=term.place,
        )


def _automatic_rows(terms: Sequence[Term], roles: Roles, options: TableOptions) -> Iterator[Row]:
    def row(lhs: str, op: str, rhs: str, fixed: bool, value: float = 0.0) -> Row:
        return Row(lhs, op, rhs, free=not fixed, value=value if fixed else None)

    def covariate_row(lhs: str, op: str, rhs: str) -> Row:
        return Row(lhs, op, rhs, free=not options.fixed_x, exo=options.fixed_x)

    latent, covariates, sole = set(roles.latent), set(roles.covariates), _sole_indicators(terms)
    for name in roles.observed + roles.latent:
        if name in latent and options.std_lv and name not in sole:
            yield row(name, "~~", name, fixed=True, value=1.0)
        elif name not in covariates:
            yield row(name, "~~", name, fixed=name in sole)
    for first, second in (*combinations(roles.exogenous_factors, 2), *combinations(roles.pure_outcomes, 2)):
        yield row(first, "~~", second, fixed=options.orthogonal and first in latent and second in latent)
    for first, second in combinations_with_replacement(roles.covariates, 2):
        yield covariate_row(first, "~~", second)

    growth = options.kind == "growth"
    for name in roles.observed:
        yield (
            covariate_row(name, "~1", "")
            if name in covariates and options.fixed_x
            else row(name, "~1", "", growth)
        )
    for name in roles.latent:
        yield row(name, "~1", "", fixed=not growth)


def _sole_indicators(terms: Sequence[Term]) -> set[str]:
    loadings = [term for term in terms if term.op == "=~"]
    of_factor = Counter(term.lhs for term in loadings)
    of_indicator = Counter(term.rhs for term in loadings)
    return {t.rhs for t in loadings if of_factor[t.lhs] == of_indicator[t.rhs] == 1 and t.lhs != t.rhs}


def _refuse_double_paths(rows: Sequence[Row]) -> None:
    seen: dict[tuple[str, str], Row] = {}
    for row in rows:
        if row.is_path and row.place:
            earlier = seen.setdefault((row.source, row.target), row)
            if earlier is not row:
                raise ModelSyntaxError(f"'{row.term}' is the same path as '{earlier.term}'.", row.place)
