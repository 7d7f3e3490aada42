"""One block's rows: those written, those that lavaan adds, and which of them it fixes."""

import math
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations, combinations_with_replacement, product

from semsyntax.errors import ModelSyntaxError, SemError
from semsyntax.frontend.syntax.tree import Modifiers, Term
from semsyntax.frontend.table.options import TableOptions
from semsyntax.frontend.table.roles import Roles
from semsyntax.frontend.table.rows import Row

type TermKey = tuple[str, str, str]  # lhs, op and rhs

# A default is the number at which a row is fixed, or else one of these two codes.
_FREE = math.inf
_FILLED_LATER = math.nan  # see Row.is_filled_later


@dataclass(frozen=True)
class BlockRules:
    """lavaan's rules for which rows one block has, and which of them are free."""

    terms: Sequence[Term]  # each with the modifiers of this block alone
    roles: Roles
    options: TableOptions
    held_equal: Collection[str]  # the sets that equal those of an earlier group, which frees others here
    on_level_two: Collection[str]  # for a first level, the observed variables that the second has too

    def rows(self) -> list[Row]:
        """Return the block's rows: first the written ones, then those that lavaan adds."""
        rows = [self._written_row(term) for term in self.terms]
        taken = {(row.lhs, row.op, row.rhs) for row in rows}
        taken |= {(row.rhs, row.op, row.lhs) for row in rows if row.op == "~~"}
        for key in dict.fromkeys(self._automatic_terms()):
            if key not in taken:
                rows.append(self._default_row(key, written=False))
        return rows

    @cached_property
    def _ordered(self) -> list[str]:
        """The observed variables that have thresholds."""
        with_thresholds = {term.lhs for term in self.terms if term.op == "|"}
        declared = self.options.categories.keys() - set(self.roles.covariates)
        return [name for name in self.roles.observed if name in declared or name in with_thresholds]

    @cached_property
    def _first_paths(self) -> set[TermKey]:
        """The first loading of each factor and the first weight of each composite."""
        paths = [term for term in reversed(self.terms) if term.op in {"=~", "<~"}]
        return set({(term.lhs, term.op): (term.lhs, term.op, term.rhs) for term in paths}.values())

    @cached_property
    def _markers(self) -> set[str]:
        """The variables that are the first indicator of exactly one factor."""
        counts = Counter(rhs for _, op, rhs in self._first_paths if op == "=~")
        return {name for name, count in counts.items() if count == 1}

    @cached_property
    def _sole_indicators(self) -> set[str]:
        """The variables that load on one factor only, and are its only indicator."""
        loadings = [term for term in self.terms if term.op == "=~"]
        indicator_counts = Counter(term.lhs for term in loadings)
        factor_counts = Counter(term.rhs for term in loadings)
        return {
            term.rhs
            for term in loadings
            if indicator_counts[term.lhs] == factor_counts[term.rhs] == 1 and term.lhs != term.rhs
        }

    @cached_property
    def _components(self) -> tuple[str, ...]:
        return self.roles.components

    def _automatic_terms(self) -> Iterator[TermKey]:
        """Yield the terms that lavaan adds unless they are written, in its order."""
        roles = self.roles
        for name in self._ordered:
            yield from ((name, "|", f"t{number}") for number in range(1, self.options.categories[name]))
        for name in roles.observed + roles.latent:
            if name not in roles.covariates:
                yield name, "~~", name
        yield from ((first, "~~", second) for first, second in self._covarying_pairs())
        yield from ((name, "~*~", name) for name in self._ordered)
        yield from ((name, "~1", "") for name in roles.observed + roles.latent)

    def _covarying_pairs(self) -> Iterator[tuple[str, str]]:
        """Yield the pairs of variables that covary by default, and each covariate with itself."""
        yield from combinations(self.roles.exogenous_factors, 2)
        yield from combinations(self.roles.pure_outcomes, 2)
        yield from combinations_with_replacement(self.roles.covariates, 2)
        component_sets = [set(components) for components in self.roles.composites.values()]
        for pair in combinations(self._components, 2):
            if any(components.issuperset(pair) for components in component_sets):
                yield pair

    def _written_row(self, term: Term) -> Row:
        """Return a written term's row, in which its modifiers override the defaults."""
        (modifiers,) = term.modifiers
        self._check_ordered(term)
        row = self._default_row((term.lhs, term.op, term.rhs), written=True)
        if modifiers == Modifiers():
            return replace(row, place=term.place)
        value = modifiers.value
        if value is None:  # on a row that a default fixes, lavaan takes start() for the value
            value = modifiers.start if row.value is not None and modifiers.start is not None else row.value
        free = row.free if value is None else math.isnan(value)
        return replace(
            row,
            free=free,
            value=None if free else value,
            label=modifiers.equal or modifiers.label or "",
            equal=modifiers.equal is not None,
            prior=modifiers.prior or "",
            start=modifiers.start,
            lower=row.lower if modifiers.lower is None else modifiers.lower,
            upper=row.upper if modifiers.upper is None else modifiers.upper,
            place=term.place,
        )

    def _check_ordered(self, term: Term) -> None:
        """Refuse a threshold or a scaling factor that its variable cannot have."""
        if term.op in {"|", "~*~"} and term.lhs not in self._ordered:
            raise ModelSyntaxError(
                f"'{term.op}' is for ordered variables, and '{term.lhs}' is not one.", term.place
            )
        if term.op == "|":
            count = self.options.categories[term.lhs]
            if int(term.rhs[1:]) >= count:
                message = f"'{term.lhs}' has {count} categories, so it has no {term.rhs}."
                raise ModelSyntaxError(message, term.place)

    def _default_row(self, key: TermKey, written: bool) -> Row:
        """Return the row of a term without modifiers. Merely being `written` frees some terms."""
        lhs, op, rhs = key
        if op in {"~~", "~1"} and self.options.fixed_x and lhs in self.roles.covariates:
            return Row(*key, free=False, exo=True)
        if op == "~~" and lhs == rhs:
            value = self._default_variance(lhs, written)
        elif op == "~~":
            value = self._default_covariance(lhs, rhs, written)
        elif op == "~1":
            value = self._default_intercept(lhs, written)
        elif op == "~*~":
            value = _FREE if written else 1.0
        elif op == "=~" and (self.options.std_lv or ("loadings" in self.held_equal and rhs in self._markers)):
            value = _FREE
        else:
            value = 1.0 if key in self._first_paths else _FREE
        return Row(*key, free=value == _FREE, value=value if math.isfinite(value) else None)

    def _default_variance(self, name: str, written: bool) -> float:
        if name in self.roles.composites or name in self._components:
            return _FILLED_LATER
        if name in self._ordered:
            freed = "thresholds" in self.held_equal and self.options.categories[name] > 2
            return _FREE if written or freed else 1.0
        standardized = self.options.std_lv and name in self.roles.latent
        if written:
            return 1.0 if standardized else _FREE
        if standardized and "loadings" in self.held_equal and "lv.variances" not in self.held_equal:
            return _FREE
        if name in self._sole_indicators:
            return 0.0
        return 1.0 if standardized else _FREE

    def _default_covariance(self, first: str, second: str, written: bool) -> float:
        if first in self._components and second in self._components:
            return _FILLED_LATER
        among_latent = first in self.roles.latent and second in self.roles.latent
        return 0.0 if self.options.orthogonal and among_latent and not written else _FREE

    def _default_intercept(self, name: str, written: bool) -> float:
        if name in self.on_level_two:
            return 0.0
        if name in self.roles.composites:
            return _FILLED_LATER
        if written:
            return _FREE
        growth = self.options.kind == "growth"
        if name in self.roles.latent:
            freed = "intercepts" in self.held_equal and "means" not in self.held_equal
            return _FREE if growth or freed else 0.0
        if name in self._ordered:
            return _FREE if "thresholds" in self.held_equal and not growth else 0.0
        return 0.0 if growth else _FREE


def small_variance_rows(rows: Sequence[Row], roles: Roles, options: TableOptions) -> Iterator[Row]:
    """Yield the cross-loadings and residual covariances that the options ask for and the block lacks.

    They get small-variance priors around zero (Muthén and Asparouhov 2012).
    """
    without_residual = {row.lhs for row in rows if row.kind == "variance" and row.is_zero}
    items = [name for name in roles.observed if name in roles.indicators and name not in without_residual]
    if options.cross_loadings:
        yield from _cross_loadings(rows, items, options.cross_loadings)
    if options.residual_correlations:
        yield from _residual_covariances(rows, items, options.residual_correlations)


def _cross_loadings(rows: Sequence[Row], items: Sequence[str], sd: float) -> Iterator[Row]:
    """Yield a loading for each factor and item that no path joins yet."""
    joined = {frozenset((row.lhs, row.rhs)) for row in rows if row.is_path}
    factors = dict.fromkeys(row.lhs for row in rows if row.op == "=~" and row.rhs in items)
    if len(factors) < 2:
        raise SemError("cross_loadings needs two or more factors with observed indicators.")
    for factor, item in product(factors, items):
        if frozenset((factor, item)) not in joined:
            yield Row(factor, "=~", item, small_sd=sd)


def _residual_covariances(rows: Sequence[Row], items: Sequence[str], sd: float) -> Iterator[Row]:
    """Yield a covariance for each pair of items that has none yet."""
    if len(items) < 2:
        raise SemError("residual_correlations needs two or more observed indicators.")
    joined = {frozenset((row.lhs, row.rhs)) for row in rows if row.op == "~~"}
    for first, second in combinations(items, 2):
        if frozenset((first, second)) not in joined:
            yield Row(first, "~~", second, small_sd=sd)
