"""Writes composites as ordinary equations.

A composite is exactly the weighted sum of its components, so it has no residual. Whatever predicts it or
covaries with it acts through the components, on each in proportion to its regression on the composite.
Their residual moments are then whatever leaves their total moments as the table has them.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import cache

from semsyntax.errors import SemError, listing
from semsyntax.frontend.algebra.formula import Formula, Leaf, add, divide, multiply, subtract
from semsyntax.frontend.analysis.constraints import value_of
from semsyntax.frontend.analysis.graph import causal_order
from semsyntax.frontend.table.roles import Roles
from semsyntax.frontend.table.rows import Row

MAX_UPSTREAM = 100  # variables that lead to a composite

type Pair = frozenset[str]


def rewrite_composites(
    rows: Sequence[Row], roles: Roles, formulas: dict[str, Formula]
) -> tuple[list[Row], list[Row]]:
    """One block's rows as they are reported, and as the likelihood uses them. Adds to `formulas`."""
    _check(rows, roles)
    rewriter = _Rewriter(rows, roles, formulas)
    for name in rewriter.order:
        if name in roles.composites:
            rewriter.rewrite(name)
    reported = [
        replace(row, free=False, value=None, key=rewriter.moments[row.op, row.lhs])
        if _is_own_moment(row, roles)
        else row
        for row in rows
    ]
    return reported, rewriter.rows()


def _is_own_moment(row: Row, roles: Roles) -> bool:
    return row.lhs in roles.composites and row.kind in {"variance", "intercept"}


def _check(rows: Sequence[Row], roles: Roles) -> None:
    owner: dict[str, str] = {}
    for row in rows:
        if row.op == "<~" and row.rhs in roles.latent:
            raise row.error(f"A composite of latent variables, such as '{row.rhs}', is not supported.")
        if row.op == "<~" and owner.setdefault(row.rhs, row.lhs) != row.lhs:
            raise row.error(f"'{row.rhs}' is a component of two composites, which is not supported.")
    for row in rows:
        if row.is_zero and row.kind != "intercept":
            continue
        if row.is_path and row.target in owner:
            message = f"Predicting the component '{row.target}' is not supported. Predict its composite."
            raise row.error(message)
        if row.kind == "covariance" and owner.get(row.lhs) != owner.get(row.rhs):
            raise row.error(f"'{row.term}' is not supported: a component covaries through its composite.")
        if _is_own_moment(row, roles) and not (row.is_filled_later or row.is_zero):
            raise row.error(
                f"'{row.term}' follows from the components, and cannot be fixed or freed. "
                "Fix a weight to scale the composite."
            )


class _Rewriter:
    def __init__(self, rows: Sequence[Row], roles: Roles, formulas: dict[str, Formula]) -> None:
        self._formulas, self._composites = formulas, roles.composites
        self._template = replace(
            Row("", "", ""), block=rows[0].block, group=rows[0].group, level=rows[0].level
        )
        self._paths: dict[str, dict[str, Row]] = defaultdict(dict)  # by target, then by source
        self._residuals: dict[Pair, Row] = {}
        self._intercepts: dict[str, Row] = {}
        self._thresholds = [row for row in rows if row.op == "|"]
        for row in rows:
            self._put(row)
        self.moments: dict[tuple[str, str], str] = {}  # the keys of each composite's variance and intercept
        self._covariance, self._with_residual = cache(self._trace), cache(self._trace_residual)
        self._mean = cache(self._trace_mean)

        arrows = [(row.source, row.target) for row in rows if row.is_path and not row.is_zero]
        arrows += [
            (source, component)
            for name, own in roles.composites.items()
            for source in self._predictors(name)
            for component in own
        ]
        self.order, loops = causal_order(roles.latent + roles.observed, arrows)
        self._position = {name: index for index, name in enumerate(self.order)}
        upstream = set(roles.composites)
        while more := {source for source, target in arrows if target in upstream} - upstream:
            upstream |= more
        for loop in loops:
            if upstream.intersection(loop):
                raise SemError(f"Feedback that leads to a composite ({listing(loop)}) is not supported.")
        if len(upstream - set(roles.components)) > MAX_UPSTREAM:
            raise SemError(f"At most {MAX_UPSTREAM} variables may lead to the composites.")

    def rows(self) -> list[Row]:
        paths = [row for own in self._paths.values() for row in own.values()]
        return [*paths, *self._residuals.values(), *self._intercepts.values(), *self._thresholds]

    def rewrite(self, name: str) -> None:
        components, slopes = self._composites[name], self._predictors(name)
        weights = [value_of(self._paths[name][x]) for x in components]
        with_sum = [
            self._named(f"cov {x} {name}", _dot(weights, [self._residual(x, z) for z in components]))
            for x in components
        ]
        variance = self._named(f"total var {name}", _dot(weights, with_sum))
        shares = {
            x: self._named(f"share {x} {name}", divide(covariance, variance))
            for x, covariance in zip(components, with_sum, strict=True)
        }
        explained = self._named(
            f"explained {name}",
            add(
                *(multiply(slopes[u], slopes[v], self._covariance(u, v)) for u in slopes for v in slopes),
                *(multiply(2.0, slope, self._with_residual(name, u)) for u, slope in slopes.items()),
            ),
        )
        shift = self._named(f"predicted {name}", _dot(list(slopes.values()), list(map(self._mean, slopes))))
        mean = _dot(weights, [value_of(self._intercepts[x]) for x in components])
        self.moments["~~", name] = self._store(f"var {name}", subtract(variance, explained))
        self.moments["~1", name] = self._store(f"intercept {name}", subtract(mean, shift))

        for pair in [pair for pair in self._residuals if name in pair and len(pair) == 2]:
            (other,), covariance = pair - {name}, value_of(self._residuals.pop(pair))
            for x, share in shares.items():
                self._set(x, "~~", other, multiply(share, covariance))
        self._paths[name] = {x: self._paths[name][x] for x in components}
        self._set(name, "~~", name, 0.0)
        self._set(name, "~1", "", 0.0)
        for index, (x, share) in enumerate(shares.items() if slopes else ()):
            for source, slope in slopes.items():
                self._set(x, "~", source, multiply(share, slope))
            for z in components[: index + 1]:
                self._set(z, "~~", x, subtract(self._residual(x, z), multiply(share, shares[z], explained)))
            self._set(x, "~1", "", subtract(value_of(self._intercepts[x]), multiply(share, shift)))

    def _predictors(self, name: str) -> dict[str, Formula]:
        paths = self._paths[name].items()
        return {source: value_of(row) for source, row in paths if row.op != "<~" and not row.is_zero}

    def _into(self, name: str) -> list[tuple[str, Formula]]:
        return [(source, value_of(row)) for source, row in self._paths[name].items() if not row.is_zero]

    def _residual(self, first: str, second: str) -> Formula:
        row = self._residuals.get(frozenset((first, second)))
        return value_of(row) if row else 0.0

    def _trace(self, first: str, second: str) -> Formula:
        """The covariance of two variables, by tracing the paths into the later one."""
        if self._position[first] < self._position[second]:
            return self._covariance(second, first)
        parts = (multiply(slope, self._covariance(source, second)) for source, slope in self._into(first))
        return self._named(f"total cov {first} {second}", add(self._with_residual(first, second), *parts))

    def _trace_residual(self, of: str, variable: str) -> Formula:
        """The covariance of one variable's residual with a variable."""
        parts = (multiply(slope, self._with_residual(of, source)) for source, slope in self._into(variable))
        return self._named(f"residual {of} with {variable}", add(self._residual(of, variable), *parts))

    def _trace_mean(self, name: str) -> Formula:
        parts = (multiply(slope, self._mean(source)) for source, slope in self._into(name))
        return self._named(f"mean {name}", add(value_of(self._intercepts[name]), *parts))

    def _set(self, lhs: str, op: str, rhs: str, formula: Formula) -> None:
        row = replace(self._template, lhs=lhs, op=op, rhs=rhs, free=False)
        if isinstance(formula, float):
            self._put(replace(row, value=formula))
        else:
            self._put(replace(row, key=self._store(f"own {row.kind} {lhs} {rhs}".strip(), formula)))

    def _put(self, row: Row) -> None:
        if row.is_path:
            self._paths[row.target][row.source] = row
        elif row.op == "~~":
            self._residuals[frozenset((row.lhs, row.rhs))] = row
        elif row.op == "~1":
            self._intercepts[row.lhs] = row

    def _named(self, words: str, formula: Formula) -> Formula:
        """Naming each step keeps the formulas small."""
        return formula if isinstance(formula, float | Leaf) else Leaf(self._store(words, formula))

    def _store(self, words: str, formula: Formula) -> str:
        key = words + self._template.suffix
        while key in self._formulas:
            key += "'"
        self._formulas[key] = formula
        return key


def _dot(first: Sequence[Formula], second: Sequence[Formula]) -> Formula:
    return add(*(multiply(a, b) for a, b in zip(first, second, strict=True)))
