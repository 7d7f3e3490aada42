"""The means, variances and covariances of one block's variables, as formulas of its rows' keys."""

import math
from collections import defaultdict
from collections.abc import Sequence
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
        self._leaf_of: dict[Formula, Leaf] = {}
        self._has_data = has_data

    def named(self, words: str, formula: Formula, positive: bool = False) -> Formula:
        """Return a leaf that stands for a formula, the same one each time. A number or a leaf needs none."""
        if isinstance(formula, float | Leaf):
            return formula
        if formula not in self._leaf_of:
            self._leaf_of[formula] = self._new(words, formula, positive)
        return self._leaf_of[formula]

    def from_data(self, words: str, value: float) -> Formula:
        """Return a number that the data give. Without data it is a step whose value is NaN."""
        return value if self._has_data else self._new(words, math.nan, positive=False)

    def _new(self, words: str, formula: Formula, positive: bool) -> Leaf:
        """Add a step under a name that no other has, and return its leaf."""
        key = f"prior {words}"
        while key in self.formulas:
            key += "'"
        self.formulas[key] = formula
        return Leaf(key, sign=int(positive))


class Tracer:
    """Follows the paths into a variable (Wright's rules), for the priors' idea of its size.

    `covariance(first, second)` and `mean(name)` return those moments as formulas, and are cached.

    A prior must not depend on its own parameter, so paths within a feedback loop are left out. Covariates
    have their sample moments, and a composite counts as an independent variable of its unit's size.
    """

    def __init__(self, block: BlockEquations, sample: Sample, units: Units, steps: Steps) -> None:
        self._sample = sample
        self._units = units
        self._steps = steps
        self._covariates = set(block.roles.covariates)
        self._composites = set(block.roles.composites)
        self._suffix = block.reported[0].suffix
        rows = [row for row in block.rows if not row.is_zero and row.target not in self._covariates]
        paths = [row for row in rows if row.is_path and row.target not in self._composites]
        edges = [(path.source, path.target) for path in paths]
        order, loops = causal_order(block.roles.latent + block.roles.observed, edges)
        self._position = {name: index for index, name in enumerate(order)}
        self.into = _paths_outside_loops(paths, loops)  # by variable, the paths into it that are traced

        self._intercepts = {row.lhs: row for row in rows if row.op == "~1"}
        self._residual_covariances: dict[str, dict[str, Row]] = defaultdict(dict)  # variances included
        for row in rows:
            if row.op == "~~" and self._composites.isdisjoint((row.lhs, row.rhs)):
                self._residual_covariances[row.lhs][row.rhs] = row
                self._residual_covariances[row.rhs][row.lhs] = row

        self.depth: dict[str, int] = {}  # the length of the longest chain of paths into each variable
        self._ancestors: dict[str, set[str]] = {}  # a variable counts among its own ancestors
        for name in order:
            sources = [path.source for path in self.into[name]]
            self.depth[name] = 1 + max((self.depth[source] for source in sources), default=-1)
            self._ancestors[name] = {name}.union(*(self._ancestors[source] for source in sources))

        self.covariance = cache(self._trace_covariance)
        self.mean = cache(self._trace_mean)
        self._residual_with = cache(self._trace_residual)

    def residual_variance(self, name: str) -> Formula:
        """Return a variable's residual variance."""
        return value_of(self._residual_covariances[name][name])

    def explained(self, paths: list[Row]) -> Formula:
        """Return the variance of what these paths add to their common target."""
        terms = (multiply(value_of(path), self._prediction_with(paths, path.source)) for path in paths)
        return self._named(f"explained {paths[0].target}", add(*terms)) if paths else 0.0

    def _prediction_with(self, paths: list[Row], other: str) -> Formula:
        """Return the covariance of what these paths add to their common target with another variable."""
        terms = (multiply(value_of(path), self.covariance(path.source, other)) for path in paths)
        return self._named(f"cov {paths[0].target} {other}", add(*terms)) if paths else 0.0

    def _trace_covariance(self, first: str, second: str) -> Formula:
        """Return the covariance of two variables, from the equation of the later one in causal order."""
        if self._position[first] < self._position[second]:
            return self.covariance(second, first)
        if {first, second} <= self._covariates:
            names = self._sample.names
            covariance = float(self._sample.cov[names.index(first), names.index(second)])
            return self._steps.from_data(f"cov {first} {second}{self._suffix}", covariance)
        if first == second:
            return self._trace_variance(first)
        total = add(self._residual_with(first, second), self._prediction_with(self.into[first], second))
        return self._named(f"cov {first} {second}", total)

    def _trace_variance(self, name: str) -> Formula:
        """Return the total variance of a variable that is not a covariate."""
        if name in self._composites:
            return self._steps.from_data(f"var {name}{self._suffix}", self._units[name] ** 2)
        paths = self.into[name]
        with_predictors = (multiply(value_of(path), self._residual_with(name, path.source)) for path in paths)
        total = add(self._residual_with(name, name), self.explained(paths), *with_predictors)
        return self._steps.named(f"var {name}{self._suffix}", total, positive=True)

    def _trace_residual(self, name: str, other: str) -> Formula:
        """Return the covariance of one variable's residual with another variable, or with itself."""
        covariances = self._residual_covariances[name]
        if self._ancestors[other].isdisjoint(covariances):
            return 0.0
        direct = value_of(covariances[other]) if other in covariances else 0.0
        indirect = (
            multiply(value_of(path), self._residual_with(name, path.source)) for path in self.into[other]
        )
        return self._named(f"residual {name} with {other}", add(direct, *indirect))

    def _trace_mean(self, name: str) -> Formula:
        """Return a variable's mean: its intercept, and what the paths into it add."""
        if name in self._covariates:
            mean = float(self._sample.mean[self._sample.names.index(name)])
            return self._steps.from_data(f"mean {name}{self._suffix}", mean)
        has_intercept = name in self._intercepts and name not in self._composites
        intercept = value_of(self._intercepts[name]) if has_intercept else 0.0
        effects = (multiply(value_of(path), self.mean(path.source)) for path in self.into[name])
        return self._named(f"mean {name}", add(intercept, *effects))

    def _named(self, words: str, formula: Formula) -> Formula:
        """Make a step whose name also shows the block."""
        return self._steps.named(words + self._suffix, formula)


def _paths_outside_loops(paths: Sequence[Row], loops: Sequence[Sequence[str]]) -> defaultdict[str, list[Row]]:
    """Group paths by their targets, leaving out those that have both ends in one feedback loop."""
    loop_of = {name: number for number, loop in enumerate(loops) for name in loop}
    into = defaultdict(list)
    for path in paths:
        is_in_loop = path.source in loop_of and loop_of[path.source] == loop_of.get(path.target)
        if not is_in_loop:
            into[path.target].append(path)
    return into
