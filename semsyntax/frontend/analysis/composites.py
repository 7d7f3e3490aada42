"""Writes composites as ordinary equations.

A composite is exactly the weighted sum of its components, so it has no residual. Whatever predicts it or
covaries with it acts through the components, on each in proportion to its regression on the composite.
Their residual moments are then whatever leaves their total moments as the table has them.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache
from itertools import product

from semsyntax.errors import SemError, listing
from semsyntax.frontend.algebra.formula import Formula, Leaf, add, divide, multiply, subtract
from semsyntax.frontend.analysis.constraints import value_of
from semsyntax.frontend.analysis.graph import Edge, causal_order, descendants
from semsyntax.frontend.table.roles import Names, Roles
from semsyntax.frontend.table.rows import Row

MAX_UPSTREAM = 100  # the most variables that may lead to the composites

type Pair = frozenset[str]


def rewrite_composites(
    rows: Sequence[Row], roles: Roles, formulas: dict[str, Formula]
) -> tuple[list[Row], list[Row]]:
    """Return one block's rows as they are reported, and as the likelihood uses them.

    The values that follow from others get keys, whose formulas are added to `formulas`.
    """
    _refuse_unsupported(rows, roles)
    rewriter = _Rewriter(rows, roles, formulas)
    for name in rewriter.order:
        if name in roles.composites:
            rewriter.rewrite(name)
    reported = [
        replace(row, free=False, value=None, key=rewriter.moment_keys[row.op, row.lhs])
        if _is_composite_moment(row, roles)
        else row
        for row in rows
    ]
    return reported, rewriter.rows()


def _is_composite_moment(row: Row, roles: Roles) -> bool:
    """Say whether a row is the variance or the intercept of a composite."""
    return row.lhs in roles.composites and row.kind in {"variance", "intercept"}


def _refuse_unsupported(rows: Sequence[Row], roles: Roles) -> None:
    """Refuse the uses of composites and their components that cannot be rewritten."""
    composite_of: dict[str, str] = {}
    for row in rows:
        if row.op == "<~" and row.rhs in roles.latent:
            raise row.error(f"A composite of latent variables, such as '{row.rhs}', is not supported.")
        if row.op == "<~" and composite_of.setdefault(row.rhs, row.lhs) != row.lhs:
            raise row.error(f"'{row.rhs}' is a component of two composites, which is not supported.")
    for row in rows:
        if row.is_zero and row.kind != "intercept":
            continue
        if row.is_path and row.target in composite_of:
            message = f"Predicting the component '{row.target}' is not supported. Predict its composite."
            raise row.error(message)
        if row.kind == "covariance" and composite_of.get(row.lhs) != composite_of.get(row.rhs):
            raise row.error(f"'{row.term}' is not supported: a component covaries through its composite.")
        if _is_composite_moment(row, roles) and not (row.is_filled_later or row.is_zero):
            raise row.error(
                f"'{row.term}' follows from the components, and cannot be fixed or freed. "
                "Fix a weight to scale the composite."
            )


def _check_upstream(roles: Roles, arrows: Sequence[Edge], loops: Sequence[Names]) -> None:
    """Refuse feedback among the variables that lead to a composite, or too many of them to trace."""
    backwards = [(target, source) for source, target in arrows]
    upstream = set(roles.composites)
    for name in roles.composites:
        upstream.update(descendants(name, backwards))
    for loop in loops:
        if upstream.intersection(loop):
            raise SemError(f"Feedback that leads to a composite ({listing(loop)}) is not supported.")
    if len(upstream - set(roles.components)) > MAX_UPSTREAM:
        raise SemError(f"At most {MAX_UPSTREAM} variables may lead to the composites.")


class _Rewriter:
    """One block's equations, in which the composites are rewritten one at a time, in causal `order`."""

    def __init__(self, rows: Sequence[Row], roles: Roles, formulas: dict[str, Formula]) -> None:
        self._formulas = formulas
        self._composites = roles.composites
        self._template = Row("", "", "", block=rows[0].block, group=rows[0].group, level=rows[0].level)
        self._paths: dict[str, dict[str, Row]] = defaultdict(dict)  # by target, then by source
        self._residuals: dict[Pair, Row] = {}
        self._intercepts: dict[str, Row] = {}
        self._thresholds = [row for row in rows if row.op == "|"]
        for row in rows:
            self._put(row)
        # The keys of the composites' variances and intercepts, by operator and name.
        self.moment_keys: dict[tuple[str, str], str] = {}
        self._covariance = cache(self._trace_covariance)
        self._residual_with = cache(self._trace_residual)
        self._mean = cache(self._trace_mean)

        arrows = [(row.source, row.target) for row in rows if row.is_path and not row.is_zero]
        for name, components in roles.composites.items():  # a composite's predictors act on its components
            arrows += product(self._predictors(name), components)
        self.order, loops = causal_order(roles.latent + roles.observed, arrows)
        self._position = {name: index for index, name in enumerate(self.order)}
        _check_upstream(roles, arrows, loops)

    def rows(self) -> list[Row]:
        """Return the rows as they now stand."""
        paths = [row for by_source in self._paths.values() for row in by_source.values()]
        return [*paths, *self._residuals.values(), *self._intercepts.values(), *self._thresholds]

    def rewrite(self, name: str) -> None:
        """Make one composite the exact sum of its components, which take over its relations.

        The composites that lead to it must have been rewritten before.
        """
        components = self._composites[name]
        slopes = self._predictors(name)
        weights = [value_of(self._paths[name][component]) for component in components]
        variance, shares = self._variance_and_shares(name, weights)
        explained, predicted = self._explained_moments(name, slopes)
        mean = _dot(weights, [value_of(self._intercepts[component]) for component in components])
        self.moment_keys["~~", name] = self._store(f"var {name}", subtract(variance, explained))
        self.moment_keys["~1", name] = self._store(f"intercept {name}", subtract(mean, predicted))

        self._move_covariances(name, shares)
        self._paths[name] = {component: self._paths[name][component] for component in components}
        self._set(name, "~~", name, 0.0)
        self._set(name, "~1", "", 0.0)
        if slopes:
            self._move_predictors(slopes, shares, explained, predicted)

    def _variance_and_shares(
        self, name: str, weights: Sequence[Formula]
    ) -> tuple[Formula, dict[str, Formula]]:
        """Return a composite's total variance, and each component's share: its slope on the composite.

        With weights w and the components' covariance matrix S, these are wᵀ S w and S w / (wᵀ S w).
        """
        components = self._composites[name]
        covariances = []
        for component in components:
            with_components = [self._residual(component, other) for other in components]
            covariances.append(self._named(f"cov {component} {name}", _dot(weights, with_components)))
        variance = self._named(f"total var {name}", _dot(weights, covariances))
        shares = {
            component: self._named(f"share {component} {name}", divide(covariance, variance))
            for component, covariance in zip(components, covariances, strict=True)
        }
        return variance, shares

    def _explained_moments(self, name: str, slopes: Mapping[str, Formula]) -> tuple[Formula, Formula]:
        """Return how much of a composite's variance, and of its mean, its predictors account for."""
        terms = [
            multiply(slopes[first], slopes[second], self._covariance(first, second))
            for first, second in product(slopes, repeat=2)
        ]
        terms += [multiply(2.0, slope, self._residual_with(name, source)) for source, slope in slopes.items()]
        explained = self._named(f"explained {name}", add(*terms))
        means = [self._mean(source) for source in slopes]
        predicted = self._named(f"predicted {name}", _dot(list(slopes.values()), means))
        return explained, predicted

    def _move_covariances(self, name: str, shares: Mapping[str, Formula]) -> None:
        """Replace each residual covariance of a composite by its components' shares of it."""
        pairs = [pair for pair in self._residuals if name in pair and len(pair) == 2]
        for pair in pairs:
            (other,) = pair - {name}
            covariance = value_of(self._residuals.pop(pair))
            for component, share in shares.items():
                self._set(component, "~~", other, multiply(share, covariance))

    def _move_predictors(
        self,
        slopes: Mapping[str, Formula],
        shares: Mapping[str, Formula],
        explained: Formula,
        predicted: Formula,
    ) -> None:
        """Regress the components on their composite's predictors, keeping their total moments."""
        components = list(shares)
        for index, (component, share) in enumerate(shares.items()):
            for source, slope in slopes.items():
                self._set(component, "~", source, multiply(share, slope))
            for other in components[: index + 1]:
                total = self._residual(component, other)
                self._set(other, "~~", component, subtract(total, multiply(share, shares[other], explained)))
            mean = value_of(self._intercepts[component])
            self._set(component, "~1", "", subtract(mean, multiply(share, predicted)))

    def _predictors(self, name: str) -> dict[str, Formula]:
        """Return the slope of each variable that predicts a composite, leaving out its components."""
        paths = self._paths[name].items()
        return {source: value_of(row) for source, row in paths if row.op != "<~" and not row.is_zero}

    def _paths_into(self, name: str) -> list[tuple[str, Formula]]:
        """List the source and the slope of each nonzero path into a variable."""
        return [(source, value_of(row)) for source, row in self._paths[name].items() if not row.is_zero]

    def _residual(self, first: str, second: str) -> Formula:
        """Return the covariance of two variables' residuals."""
        row = self._residuals.get(frozenset((first, second)))
        return value_of(row) if row else 0.0

    def _trace_covariance(self, first: str, second: str) -> Formula:
        """Return the covariance of two variables, by tracing the paths into the later one."""
        if self._position[first] < self._position[second]:
            return self._covariance(second, first)
        paths = self._paths_into(first)
        terms = (multiply(slope, self._covariance(source, second)) for source, slope in paths)
        return self._named(f"total cov {first} {second}", add(self._residual_with(first, second), *terms))

    def _trace_residual(self, name: str, variable: str) -> Formula:
        """Return the covariance of the residual of `name` with `variable`."""
        paths = self._paths_into(variable)
        terms = (multiply(slope, self._residual_with(name, source)) for source, slope in paths)
        return self._named(f"residual {name} with {variable}", add(self._residual(name, variable), *terms))

    def _trace_mean(self, name: str) -> Formula:
        """Return a variable's mean, by tracing the paths into it."""
        terms = (multiply(slope, self._mean(source)) for source, slope in self._paths_into(name))
        return self._named(f"mean {name}", add(value_of(self._intercepts[name]), *terms))

    def _set(self, lhs: str, op: str, rhs: str, formula: Formula) -> None:
        """Add or replace the row `lhs op rhs`, with a formula for its value."""
        row = replace(self._template, lhs=lhs, op=op, rhs=rhs, free=False)
        if isinstance(formula, float):
            self._put(replace(row, value=formula))
        else:
            self._put(replace(row, key=self._store(f"own {row.kind} {lhs} {rhs}".strip(), formula)))

    def _put(self, row: Row) -> None:
        """File a row among the paths, residual covariances or intercepts, in place of any earlier one."""
        if row.is_path:
            self._paths[row.target][row.source] = row
        elif row.op == "~~":
            self._residuals[frozenset((row.lhs, row.rhs))] = row
        elif row.op == "~1":
            self._intercepts[row.lhs] = row

    def _named(self, description: str, formula: Formula) -> Formula:
        """Store an intermediate result and return a leaf for it, which keeps later formulas small."""
        return formula if isinstance(formula, float | Leaf) else Leaf(self._store(description, formula))

    def _store(self, description: str, formula: Formula) -> str:
        """Store a formula under a new key made from its description, and return the key."""
        key = description + self._template.suffix
        while key in self._formulas:
            key += "'"
        self._formulas[key] = formula
        return key


def _dot(first: Sequence[Formula], second: Sequence[Formula]) -> Formula:
    return add(*(multiply(a, b) for a, b in zip(first, second, strict=True)))
