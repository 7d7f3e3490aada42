"""One block's rows: those written, those that lavaan adds, and which of them it fixes."""

import math
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations, combinations_with_replacement

from semsyntax.errors import ModelSyntaxError, SemError
from semsyntax.frontend.syntax.tree import Modifiers, Term
from semsyntax.frontend.table.options import TableOptions
from semsyntax.frontend.table.roles import Roles
from semsyntax.frontend.table.rows import Row

type Key = tuple[str, str, str]

_FREE, _LATER = math.inf, math.nan  # beside the values that a default can fix


@dataclass(frozen=True)
class BlockRules:
    terms: Sequence[Term]  # each with the modifiers of this block alone
    roles: Roles
    options: TableOptions
    released: Collection[str]  # the sets that equal those of an earlier group, which frees others here
    on_level_two: Collection[str]  # for a first level, the observed variables that the second has too

    def rows(self) -> list[Row]:
        rows = [self._written(term) for term in self.terms]
        taken = {(row.lhs, row.op, row.rhs) for row in rows}
        taken |= {(row.rhs, row.op, row.lhs) for row in rows if row.op == "~~"}
        for key in dict.fromkeys(self._automatic()):
            if key not in taken:
                rows.append(self._row(key, written=False))
        return rows

    @cached_property
    def _ordered(self) -> list[str]:
        with_thresholds = {term.lhs for term in self.terms if term.op == "|"}
        declared = self.options.categories.keys() - set(self.roles.covariates)
        return [name for name in self.roles.observed if name in declared or name in with_thresholds]

    @cached_property
    def _first(self) -> set[Key]:
        """The first loading of each factor and the first weight of each composite."""
        paths = [term for term in reversed(self.terms) if term.op in {"=~", "<~"}]
        return set({(t.lhs, t.op): (t.lhs, t.op, t.rhs) for t in paths}.values())

    @cached_property
    def _markers(self) -> set[str]:
        counts = Counter(rhs for _, op, rhs in self._first if op == "=~")
        return {name for name, count in counts.items() if count == 1}

    @cached_property
    def _sole_indicators(self) -> set[str]:
        loadings = [term for term in self.terms if term.op == "=~"]
        of_factor = Counter(term.lhs for term in loadings)
        of_indicator = Counter(term.rhs for term in loadings)
        return {t.rhs for t in loadings if of_factor[t.lhs] == of_indicator[t.rhs] == 1 and t.lhs != t.rhs}

    @cached_property
    def _components(self) -> tuple[str, ...]:
        return self.roles.components

    def _automatic(self) -> Iterator[Key]:
        roles = self.roles
        for name in self._ordered:
            yield from ((name, "|", f"t{k}") for k in range(1, self.options.categories[name]))
        for name in roles.observed + roles.latent:
            if name not in roles.covariates:
                yield name, "~~", name
        together = [set(own) for own in roles.composites.values()]
        pairs = (
            *combinations(roles.exogenous_factors, 2),
            *combinations(roles.pure_outcomes, 2),
            *combinations_with_replacement(roles.covariates, 2),
            *(
                pair
                for pair in combinations(self._components, 2)
                if any(own >= set(pair) for own in together)
            ),
        )
        yield from ((first, "~~", second) for first, second in pairs)
        yield from ((name, "~*~", name) for name in self._ordered)
        yield from ((name, "~1", "") for name in roles.observed + roles.latent)

    def _written(self, term: Term) -> Row:
        (written,) = term.modifiers
        self._check_ordered(term)
        row = self._row((term.lhs, term.op, term.rhs), written=True)
        if written == Modifiers():
            return replace(row, place=term.place)
        value = written.value
        if value is None:  # on a row that a default fixes, lavaan takes start() for the value
            value = written.start if row.value is not None and written.start is not None else row.value
        free = row.free if value is None else math.isnan(value)
        return replace(
            row,
            free=free,
            value=None if free else value,
            label=written.equal or written.label or "",
            equal=written.equal is not None,
            prior=written.prior or "",
            start=written.start,
            lower=row.lower if written.lower is None else written.lower,
            upper=row.upper if written.upper is None else written.upper,
            place=term.place,
        )

    def _check_ordered(self, term: Term) -> None:
        if term.op in {"|", "~*~"} and term.lhs not in self._ordered:
            raise ModelSyntaxError(
                f"'{term.op}' is for ordered variables, and '{term.lhs}' is not one.", term.place
            )
        if term.op == "|" and int(term.rhs[1:]) >= (count := self.options.categories[term.lhs]):
            raise ModelSyntaxError(
                f"'{term.lhs}' has {count} categories, so it has no {term.rhs}.", term.place
            )

    def _row(self, key: Key, written: bool) -> Row:
        lhs, op, rhs = key
        if op in {"~~", "~1"} and self.options.fixed_x and lhs in self.roles.covariates:
            return Row(*key, free=False, exo=True)
        if op == "~~":
            value = self._variance(lhs, written) if lhs == rhs else self._covariance(lhs, rhs, written)
        elif op == "~1":
            value = self._intercept(lhs, written)
        elif op == "~*~":
            value = _FREE if written else 1.0
        elif op == "=~" and (self.options.std_lv or ("loadings" in self.released and rhs in self._markers)):
            value = _FREE
        else:
            value = 1.0 if key in self._first else _FREE
        return Row(*key, free=value == _FREE, value=value if math.isfinite(value) else None)

    def _variance(self, name: str, written: bool) -> float:
        if name in self.roles.composites or name in self._components:
            return _LATER
        if name in self._ordered:
            freed = "thresholds" in self.released and self.options.categories[name] > 2
            return _FREE if written or freed else 1.0
        scaled = self.options.std_lv and name in self.roles.latent
        if written:
            return 1.0 if scaled else _FREE
        if scaled and "loadings" in self.released and "lv.variances" not in self.released:
            return _FREE
        if name in self._sole_indicators:
            return 0.0
        return 1.0 if scaled else _FREE

    def _covariance(self, first: str, second: str, written: bool) -> float:
        if first in self._components and second in self._components:
            return _LATER
        among_latent = first in self.roles.latent and second in self.roles.latent
        return 0.0 if self.options.orthogonal and among_latent and not written else _FREE

    def _intercept(self, name: str, written: bool) -> float:
        if name in self.on_level_two:
            return 0.0
        if name in self.roles.composites:
            return _LATER
        if written:
            return _FREE
        growth = self.options.kind == "growth"
        if name in self.roles.latent:
            return (
                _FREE if growth or ("intercepts" in self.released and "means" not in self.released) else 0.0
            )
        if name in self._ordered:
            return _FREE if "thresholds" in self.released and not growth else 0.0
        return 0.0 if growth else _FREE


def small_variance_rows(rows: Sequence[Row], roles: Roles, options: TableOptions) -> Iterator[Row]:
    """The cross-loadings and residual covariances that the model lacks (Muthén and Asparouhov 2012)."""
    exact = {row.lhs for row in rows if row.kind == "variance" and row.is_zero}
    items = [name for name in roles.observed if name in roles.indicators and name not in exact]
    if options.cross_loadings:
        joined = {frozenset((row.lhs, row.rhs)) for row in rows if row.is_path}
        factors = dict.fromkeys(row.lhs for row in rows if row.op == "=~" and row.rhs in items)
        if len(factors) < 2:
            raise SemError("cross_loadings needs two or more factors with observed indicators.")
        absent = ((f, item) for f in factors for item in items if frozenset((f, item)) not in joined)
        yield from (Row(factor, "=~", item, small_sd=options.cross_loadings) for factor, item in absent)
    if options.residual_correlations:
        if len(items) < 2:
            raise SemError("residual_correlations needs two or more observed indicators.")
        joined = {frozenset((row.lhs, row.rhs)) for row in rows if row.op == "~~"}
        pairs = (pair for pair in combinations(items, 2) if frozenset(pair) not in joined)
        yield from (
            Row(first, "~~", second, small_sd=options.residual_correlations) for first, second in pairs
        )
