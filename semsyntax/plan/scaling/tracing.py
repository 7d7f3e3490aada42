"""The means, variances and covariances of one block's variables, as formulas of its rows' keys."""

import math
from collections import defaultdict
from functools import cache

from semsyntax.data.sample import Sample
from semsyntax.frontend.algebra.formula import Formula, Leaf, add, multiply
from semsyntax.frontend.analysis.constraints import value_of
from semsyntax.frontend.analysis.equations import BlockEquations
from semsyntax.frontend.analysis.graph import causal_order
from semsyntax.frontend.priors.units import Units
from semsyntax.frontend.table.rows import Row


class Steps:
    """Named intermediate results, which keep formulas small and let them share work."""

    def __init__(self, has_data: bool) -> None:
        self.formulas: dict[str, Formula] = {}
        self._leaves: dict[Formula, Leaf] = {}
        self._has_data = has_data

    def named(self, words: str, formula: Formula, positive: bool = False) -> Formula:
        if isinstance(formula, float | Leaf):
            return formula
        if formula not in self._leaves:
            self._leaves[formula] = self._new(words, formula, positive)
        return self._leaves[formula]

    def from_data(self, words: str, value: float) -> Formula:
        """Return a number that the data give. Without data it is a step whose value is NaN."""
        return value if self._has_data else self._new(words, math.nan, positive=False)

    def _new(self, words: str, formula: Formula, positive: bool) -> Leaf:
        key = f"prior {words}"
        while key in self.formulas:
            key += "'"
        self.formulas[key] = formula
        return Leaf(key, sign=int(positive))


class Tracer:
    """Follows the paths into a variable (Wright's rules), for the priors' idea of its size.

    A prior must not depend on its own parameter, so paths within a feedback loop are left out. Covariates
    have their sample moments, and a composite counts as an independent variable of its unit's size.
    """

    def __init__(self, block: BlockEquations, sample: Sample, units: Units, steps: Steps) -> None:
        self._sample, self._units, self._steps = sample, units, steps
        self._covariates, self._composites = set(block.roles.covariates), set(block.roles.composites)
        rows = [row for row in block.rows if not row.is_zero and row.target not in self._covariates]
        self._suffix = block.reported[0].suffix
        paths = [row for row in rows if row.is_path and row.target not in self._composites]
        order, loops = causal_order(
            block.roles.latent + block.roles.observed, [(p.source, p.target) for p in paths]
        )
        loop_of = {name: number for number, loop in enumerate(loops) for name in loop}
        self.into: dict[str, list[Row]] = defaultdict(list)
        for path in paths:
            if loop_of.get(path.source, -1) != loop_of.get(path.target, -2):
                self.into[path.target].append(path)
        self._intercepts = {row.lhs: row for row in rows if row.op == "~1"}
        self._residuals: dict[str, dict[str, Row]] = defaultdict(dict)
        for row in rows:
            if row.op == "~~" and self._composites.isdisjoint((row.lhs, row.rhs)):
                self._residuals[row.lhs][row.rhs] = self._residuals[row.rhs][row.lhs] = row

        self.depth: dict[str, int] = {}  # the length of the longest chain of paths into each variable
        self._ancestors: dict[str, set[str]] = {}  # each including itself
        for name in order:
            sources = [path.source for path in self.into[name]]
            self.depth[name] = 1 + max((self.depth[source] for source in sources), default=-1)
            self._ancestors[name] = {name}.union(*(self._ancestors[source] for source in sources))
        self._position = {name: index for index, name in enumerate(order)}
        self.covariance, self.mean = cache(self._covariance), cache(self._mean)
        self._with_residual = cache(self._trace_residual)

    def residual_variance(self, name: str) -> Formula:
        return value_of(self._residuals[name][name])

    def explained(self, paths: list[Row]) -> Formula:
        """Return the variance of what these paths add to their common target."""
        parts = (multiply(value_of(path), self._through(paths, path.source)) for path in paths)
        return self._named(f"explained {paths[0].target}", add(*parts)) if paths else 0.0

    def _through(self, paths: list[Row], other: str) -> Formula:
        parts = (multiply(value_of(path), self.covariance(path.source, other)) for path in paths)
        return self._named(f"cov {paths[0].target} {other}", add(*parts)) if paths else 0.0

    def _covariance(self, first: str, second: str) -> Formula:
        if self._position[first] < self._position[second]:
            return self.covariance(second, first)
        if {first, second} <= self._covariates:
            at = self._sample.names.index(first), self._sample.names.index(second)
            return self._steps.from_data(f"cov {first} {second}{self._suffix}", float(self._sample.cov[at]))
        if first == second and first in self._composites:
            return self._steps.from_data(f"var {first}{self._suffix}", self._units[first] ** 2)
        paths = self.into[first]
        if first != second:
            total = add(self._with_residual(first, second), self._through(paths, second))
            return self._named(f"cov {first} {second}", total)
        with_predictors = (multiply(value_of(p), self._with_residual(first, p.source)) for p in paths)
        total = add(self._with_residual(first, first), self.explained(paths), *with_predictors)
        return self._steps.named(f"var {first}{self._suffix}", total, positive=True)

    def _trace_residual(self, of: str, variable: str) -> Formula:
        """Return the covariance of one variable's residual with a variable."""
        partners = self._residuals[of]
        if self._ancestors[variable].isdisjoint(partners):
            return 0.0
        parts = (multiply(value_of(p), self._with_residual(of, p.source)) for p in self.into[variable])
        own = value_of(partners[variable]) if variable in partners else 0.0
        return self._named(f"residual {of} with {variable}", add(own, *parts))

    def _mean(self, name: str) -> Formula:
        if name in self._covariates:
            mean = float(self._sample.mean[self._sample.names.index(name)])
            return self._steps.from_data(f"mean {name}{self._suffix}", mean)
        has_intercept = name in self._intercepts and name not in self._composites
        parts = (multiply(value_of(path), self.mean(path.source)) for path in self.into[name])
        return self._named(
            f"mean {name}", add(value_of(self._intercepts[name]) if has_intercept else 0.0, *parts)
        )

    def _named(self, words: str, formula: Formula) -> Formula:
        return self._steps.named(words + self._suffix, formula)
