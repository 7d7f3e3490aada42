"""The integral of the samplers' prior, which truncation, positive definiteness and constraints cut."""

import math
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from semsyntax.errors import SemError
from semsyntax.frontend.algebra.formula import Formula, Leaf, evaluate, leaves, subtract
from semsyntax.frontend.analysis.graph import connected_sets
from semsyntax.frontend.priors.prior import Prior
from semsyntax.numeric.moments import MomentMap, correlations, submatrix
from semsyntax.plan.build import with_anchors
from semsyntax.plan.coordinates import Coordinates
from semsyntax.plan.parts import Block, CovarianceSet, Plan
from semsyntax.plan.scaling.rescaling import at_anchors, from_independent
from semsyntax.support.arrays import Array

_REPEATS, _PARTICLES = 8, 2_000
_KEPT_SHARE, _MOVES, _MAX_LEVELS = 0.2, 8, 200


@dataclass(frozen=True)
class Cut:
    """One joint factor of the prior. For stated quantities, `at` gives its margin and its log weight."""

    parameters: list[int]
    at: Callable[[Array], tuple[Array, Array]]


class Independent:
    """The independent quantities from which the stated ones follow, before anything cuts the prior.

    They are the stated quantities themselves, unless defaults are on standardized values. Then they are those
    values, with one more for each anchor; see plan/scaling/rescaling.py.
    """

    def __init__(self, plan: Plan) -> None:
        self._plan, design = plan, plan.design
        self._keys = [parameter.cell.row.key for parameter in plan.parameters]
        priors = [parameter.prior for parameter in plan.parameters]
        self.standardized: set[int] = set()
        if plan.has_standardized_priors:
            self._keys += [anchor.key for anchor in plan.anchors]
            self.standardized = {k for k, key in enumerate(self._keys) if key in design.standardized}
            priors = [
                design.priors[key][0] if k in self.standardized else priors[k]
                for k, key in enumerate(self._keys)
            ]
        self.marginals = [Marginal(prior) for prior in priors]

    def stated(self, points: Array) -> Array:
        """Return the stated quantities for each row of independent ones."""
        if not self.standardized:
            return points
        plan, count = self._plan, len(self._plan.parameters)
        points = points.copy()
        for k, anchor in enumerate(plan.anchors, count):
            if anchor.key in plan.design.multipliers:  # a factor faces as its marker does
                points[:, k] = np.copysign(points[:, k], anchor.value)
        full = from_independent(
            self._unanchored, points[:, [self._keys.index(key) for key in plan.design.members]]
        )
        return at_anchors(plan, full) if plan.anchors else full

    def cut(self, cut: Cut) -> Cut:
        """Restate a cut of the stated quantities as one of these."""
        if self.standardized.isdisjoint(cut.parameters):
            return Cut(cut.parameters, lambda points: cut.at(points[:, : len(self._plan.parameters)]))
        return Cut(sorted({*cut.parameters, *self._entangled}), lambda points: cut.at(self.stated(points)))

    @cached_property
    def _unanchored(self) -> Plan:
        return with_anchors(self._plan, ())

    @cached_property
    def _entangled(self) -> set[int]:
        design = self._plan.design
        formulas = [
            *design.steps.values(),
            *design.multipliers.values(),
            *(own.log_density for own in design.spheres),
        ]
        used = {leaf.key for formula in formulas for leaf in leaves(formula)}
        return (
            {k for k, key in enumerate(self._keys) if key in used}
            | self.standardized
            | self._plan.constrained
        )


def log_prior_mass(
    plan: Plan, rng: np.random.Generator, ignored: Collection[int] = ()
) -> tuple[float, float]:
    """Return the log normalizing constant of the joint prior, and its Monte Carlo error.

    The plan has plain coordinates. The `ignored` parameters, which nothing joins to the rest, are left out.
    """
    from scipy import special  # slow to import

    independent = Independent(plan)
    marginals, variance = independent.marginals, 0.0
    # A standardized prior is normalized as it stands, and its bounds are cuts.
    total = sum(
        own.log_mass
        for k, own in enumerate(marginals)
        if k not in independent.standardized and k not in ignored
    )
    halved = (
        p for k, p in enumerate(plan.parameters) if k in independent.standardized and p.kind == "variance"
    )
    total -= math.log(2) * sum(
        p.prior.distribution != "spherical" for p in halved
    )  # an SD with its marker's prior
    cuts, whole = joint_factors(plan, independent)
    cuts = [cut for cut in cuts if not set(cut.parameters).issubset(ignored)]
    whole = [found for found in whole if not set(found.parameters).issubset(ignored)]
    total += sum(_log_lkj_constant(len(s.members), s.lkj) - len(s.cells) * math.log(2) for s in whole)
    medians = np.array([marginal.quantile(np.array(0.5)) for marginal in marginals])
    for members, own in clusters_of(cuts, len(medians)):

        def stated(z: Array, members: tuple[int, ...] = members) -> Array:
            return stated_at(special.ndtr(z), members, marginals, medians)

        logs = np.array([_log_share(own, stated, len(members), rng) for _ in range(_REPEATS)])
        shares = np.exp(logs - logs.max())
        total += logs.max() + math.log(shares.mean())
        variance += shares.var(ddof=1) / _REPEATS / shares.mean() ** 2
    return float(total), math.sqrt(variance)


def joint_factors(plan: Plan, independent: Independent) -> tuple[list[Cut], list[CovarianceSet]]:
    """The cuts, and apart from them the correlation matrices that have a plain LKJ distribution."""
    cuts = list(map(independent.cut, _inequalities(plan, independent.standardized)))
    involved = {k for cut in cuts for k in cut.parameters}
    waiting = []
    for found in plan.covariance_sets:
        size = len(found.members)
        flat = [k for k in found.parameters if plan.parameters[k].prior == Prior("lkj", (found.lkj,), "cor")]
        cut = independent.cut(_definiteness(plan, plan.block_of(found.cells[0]), found))
        if len(flat) == size * (size - 1) // 2:
            waiting.append((cut, found))
        elif found.has_joint_prior:
            cuts.append(cut)
            involved.update(cut.parameters)
    cuts += [cut for cut, _ in waiting if involved.intersection(cut.parameters)]
    return cuts, [found for cut, found in waiting if not involved.intersection(cut.parameters)]


def clusters_of(cuts: list[Cut], count: int) -> list[tuple[tuple[int, ...], list[Cut]]]:
    """The sets of parameters that cuts make dependent, each with its cuts."""
    joined = [(cut.parameters[0], k) for cut in cuts for k in cut.parameters]
    clusters = list(connected_sets(range(count), joined))
    clusters += [(k,) for k in dict.fromkeys(k for k, _ in joined) if not any(k in own for own in clusters)]
    return [(members, [cut for cut in cuts if cut.parameters[0] in members]) for members in clusters]


def stated_at(levels: Array, members: tuple[int, ...], marginals: list[Marginal], others: Array) -> Array:
    """A point for each row of `levels`, with the members at those quantiles of their priors."""
    points = np.tile(others, (len(levels), 1))
    for k, own in zip(members, levels.T, strict=True):
        points[:, k] = marginals[k].quantile(own)
    return points


class Marginal:
    """A prior on its own, within its bounds."""

    def __init__(self, prior: Prior) -> None:
        self._bounds, self._distribution = prior.bounds, _distribution(prior)
        # In the upper tail the survival function keeps the digits that the CDF would lose.
        self._upper = self._distribution.cdf(prior.bounds[0]) > 0.5
        ends = (self._distribution.sf if self._upper else self._distribution.cdf)(prior.bounds)
        self._first, self._width = ends[0], ends[1] - ends[0]
        if not self._width:
            raise SemError(
                f"The prior {prior} is truncated so far in its tail that no mass is left to compute with."
            )
        self.log_mass = math.log(abs(self._width)) + math.log(2) * (prior.distribution == "lkj")

    def quantile(self, levels: Array) -> Array:
        inverse = self._distribution.isf if self._upper else self._distribution.ppf
        return np.clip(inverse(self._first + self._width * levels), *self._bounds)


def _distribution(prior: Prior) -> Any:
    from scipy import stats

    match prior.distribution, prior.arguments:
        case "spherical", _:  # the direction of independent normals is uniform
            return stats.norm()
        case "lkj", _:
            return stats.uniform(-1, 2)
        case "beta", (a, b):
            where = (-1, 2) if prior.stretched else (0, 1)
            return stats.uniform(*where) if a == b == 1 else stats.beta(a, b, *where)
        case "uniform", (lower, upper):
            return stats.uniform(lower, upper - lower)
        case "lognormal", (mean, sd):
            return stats.lognorm(sd, scale=math.exp(mean))
        case "gamma", (shape, rate):
            return stats.gamma(shape, scale=1 / rate)
        case "exponential", (rate,):
            return stats.expon(scale=1 / rate)
        case "inv_gamma" | "weibull", (shape, scale):
            return (stats.invgamma if prior.distribution == "inv_gamma" else stats.weibull_min)(
                shape, scale=scale
            )
    names = {"normal": "norm", "student_t": "t", "double_exponential": "laplace"}
    return getattr(stats, names.get(prior.distribution, prior.distribution))(*prior.arguments)


def _log_lkj_constant(size: int, eta: float) -> float:
    """The integral of det(R)^(eta - 1) over all R (Lewandowski, Kurowicka and Joe 2009)."""
    total = 0.0
    for left in range(1, size):
        shape = eta + (left - 1) / 2
        total += left * ((2 * shape - 1) * math.log(2) + 2 * math.lgamma(shape) - math.lgamma(2 * shape))
    return total


def _inequalities(plan: Plan, standardized: Collection[int]) -> Iterator[Cut]:
    positive = [wall.formula for wall in plan.region.rejection_constraints]
    for k in (k for k in sorted(standardized) if k < len(plan.parameters)):
        lower, upper = plan.parameters[k].prior.truncation
        positive += [subtract(Leaf(k), lower)] if math.isfinite(lower) else []
        positive += [subtract(upper, Leaf(k))] if math.isfinite(upper) else []
    for formula in positive:

        def at(stated: Array, formula: Formula = formula) -> tuple[Array, Array]:
            return evaluate(formula, stated.T), np.zeros(len(stated))

        yield Cut([leaf.key for leaf in leaves(formula)], at)


def _definiteness(plan: Plan, block: Block, found: CovarianceSet) -> Cut:
    moments, coordinates = MomentMap(block), Coordinates(plan)

    def eigenvalues(values: Array) -> Array:
        matrices = correlations(submatrix(moments.residual(values), list(found.members)))
        return np.linalg.eigvalsh(np.clip(np.nan_to_num(matrices, nan=-1e6), -1e6, 1e6))

    def at(stated: Array) -> tuple[Array, Array]:
        own = moments.over(coordinates.values(stated), eigenvalues)
        return own[:, 0], (found.lkj - 1) * np.log(np.abs(own)).sum(axis=1)

    # Where every cell has a correlation of its own, the variances cancel.
    cells = [*found.cells, *(block.variances[member] for member in found.members)]
    waiting = [] if len(found.parameters) == len(found.cells) else [plan.formula(cell) for cell in cells]
    used = dict.fromkeys(found.parameters)
    while waiting:
        for k in (leaf.key for leaf in leaves(waiting.pop()) if leaf.key not in used):
            used[k] = None
            waiting += [plan.derived[k - len(plan.parameters)].value] if k >= len(plan.parameters) else []
    return Cut([k for k in used if k < len(plan.parameters)] or [0], at)


def _log_share(
    cuts: list[Cut], stated: Callable[[Array], Array], size: int, rng: np.random.Generator
) -> float:
    """The mean weight under the separate priors, by subset simulation (Au and Beck 2001).

    Particles are standard normal scores. Each level keeps those nearest the region, and spreads them again.
    """

    def assess(z: Array) -> tuple[Array, Array]:
        with np.errstate(all="ignore"):
            points = stated(z)
            margins, weights = zip(*(cut.at(points) for cut in cuts), strict=True)
        return np.nan_to_num(margins, nan=-np.inf), np.sum(weights, axis=0)

    z = rng.standard_normal((_PARTICLES, size))
    margins, weights = assess(z)
    scales = np.maximum(np.median(np.abs(margins), axis=1, keepdims=True), 1e-300)
    margin, total, step = (margins / scales).min(axis=0), 0.0, 0.5
    for _ in range(_MAX_LEVELS):
        level = min(float(np.quantile(margin, 1 - _KEPT_SHARE, method="lower")), 0.0)
        kept = np.flatnonzero(margin > level)
        if not len(kept):
            break
        if level == 0:
            return total + float(np.logaddexp.reduce(weights[kept])) - math.log(_PARTICLES)
        total += math.log(len(kept) / _PARTICLES)
        copies = np.resize(rng.permutation(kept), _PARTICLES)
        z, margin, weights = z[copies], margin[copies], weights[copies]
        for _ in range(_MOVES):
            proposed = math.sqrt(1 - step**2) * z + step * rng.standard_normal(z.shape)
            margins, new_weights = assess(proposed)
            new_margin = (margins / scales).min(axis=0)
            moved = new_margin > level
            z[moved], margin[moved], weights[moved] = proposed[moved], new_margin[moved], new_weights[moved]
            step = min(step * math.exp(moved.mean() - 0.35), 1.0)
    raise SemError("The constraints leave too little of the prior to estimate its normalizing constant.")
