"""The integral of the samplers' prior, which truncation, positive definiteness and constraints cut."""

import math
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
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

# The settings of subset simulation.
_REPEATS = 8  # independent runs, whose spread gives the Monte Carlo error
_PARTICLES = 2_000
_KEPT_SHARE = 0.2  # of the particles, at each stage
_MOVES = 8  # Metropolis steps at each stage
_MAX_STAGES = 200


@dataclass(frozen=True)
class Restriction:
    """A term of the joint prior that cuts or reweights the product of the separate priors."""

    parameters: list[int]  # those that it depends on
    # From points, one in each row, to their margins and their log weights. A positive margin is inside.
    assess: Callable[[Array], tuple[Array, Array]]


class IndependentQuantities:
    """The independent quantities from which the stated ones follow, before anything restricts the prior.

    They are the stated quantities themselves, unless defaults are on standardized values. Then they are those
    values, with one more for each anchor; see plan/scaling/rescaling.py.
    """

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._keys = [parameter.cell.row.key for parameter in plan.parameters]
        priors = [parameter.prior for parameter in plan.parameters]
        self.standardized: set[int] = set()
        if plan.has_standardized_priors:
            self._keys += [anchor.key for anchor in plan.anchors]
            self.standardized = {k for k, key in enumerate(self._keys) if key in plan.design.standardized}
            priors = [
                plan.design.priors[key][0] if k in self.standardized else priors[k]
                for k, key in enumerate(self._keys)
            ]
        self.marginals = [Marginal(prior) for prior in priors]

    def stated(self, points: Array) -> Array:
        """Return the stated quantities for each row of independent ones."""
        if not self.standardized:
            return points
        plan = self._plan
        points = points.copy()
        for k, anchor in enumerate(plan.anchors, len(plan.parameters)):
            if anchor.key in plan.design.multipliers:  # a factor faces as its marker does
                points[:, k] = np.copysign(points[:, k], anchor.value)
        in_design_order = points[:, [self._keys.index(key) for key in plan.design.members]]
        unanchored = from_independent(self._unanchored_plan, in_design_order)
        return at_anchors(plan, unanchored) if plan.anchors else unanchored

    def restate(self, restriction: Restriction) -> Restriction:
        """Turn a restriction on the stated quantities into one on the independent ones."""
        if self.standardized.isdisjoint(restriction.parameters):
            count = len(self._plan.parameters)
            return Restriction(restriction.parameters, lambda points: restriction.assess(points[:, :count]))
        parameters = sorted({*restriction.parameters, *self._standardization_inputs})
        return Restriction(parameters, lambda points: restriction.assess(self.stated(points)))

    @cached_property
    def _unanchored_plan(self) -> Plan:
        return with_anchors(self._plan, ())

    @cached_property
    def _standardization_inputs(self) -> set[int]:
        """The quantities on which the stated value of a standardized parameter may depend."""
        design = self._plan.design
        formulas = [
            *design.steps.values(),
            *design.multipliers.values(),
            *(sphere.log_density for sphere in design.spheres),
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
    independent = IndependentQuantities(plan)
    marginals = independent.marginals
    total = _log_separate_mass(plan, independent, ignored)

    restrictions, plain_lkj = joint_restrictions(plan, independent)
    total += sum(
        _log_lkj_constant(len(covariances.members), covariances.lkj) - len(covariances.cells) * math.log(2)
        for covariances in plain_lkj
        if not set(covariances.parameters).issubset(ignored)
    )

    restrictions = [
        restriction for restriction in restrictions if not set(restriction.parameters).issubset(ignored)
    ]
    medians = np.array([marginal.quantile(np.array(0.5)) for marginal in marginals])
    variance = 0.0
    for members, on_members in dependent_sets(restrictions, len(medians)):
        to_points = partial(points_at_quantiles, members=members, marginals=marginals, others=medians)
        log_shares = np.array([_log_share(on_members, to_points, len(members), rng) for _ in range(_REPEATS)])
        shares = np.exp(log_shares - log_shares.max())
        total += log_shares.max() + math.log(shares.mean())
        variance += shares.var(ddof=1) / _REPEATS / shares.mean() ** 2
    return float(total), math.sqrt(variance)


def _log_separate_mass(plan: Plan, independent: IndependentQuantities, ignored: Collection[int]) -> float:
    """Return the log mass that the separate priors have within their bounds."""
    # A standardized prior is normalized as it stands, and its bounds are restrictions.
    total = sum(
        marginal.log_mass
        for k, marginal in enumerate(independent.marginals)
        if k not in independent.standardized and k not in ignored
    )
    # An SD that has its marker's prior keeps only the positive half of it.
    halved = sum(
        parameter.kind == "variance" and parameter.prior.distribution != "spherical"
        for k, parameter in enumerate(plan.parameters)
        if k in independent.standardized
    )
    return total - math.log(2) * halved


def joint_restrictions(
    plan: Plan, independent: IndependentQuantities
) -> tuple[list[Restriction], list[CovarianceSet]]:
    """Return the prior's restrictions, and apart from them the covariance sets with a plain LKJ distribution.

    A set has that if all its correlations have the LKJ prior, and no other restriction involves them.
    """
    restrictions = list(map(independent.restate, _inequalities(plan, independent.standardized)))
    involved = {k for restriction in restrictions for k in restriction.parameters}
    all_lkj = []
    for covariances in plan.covariance_sets:
        size = len(covariances.members)
        lkj = Prior("lkj", (covariances.lkj,), "cor")
        with_lkj = [k for k in covariances.parameters if plan.parameters[k].prior == lkj]
        block = plan.block_of(covariances.cells[0])
        restriction = independent.restate(_definiteness(plan, block, covariances))
        if len(with_lkj) == size * (size - 1) // 2:
            all_lkj.append((restriction, covariances))
        elif covariances.has_joint_prior:
            restrictions.append(restriction)
            involved.update(restriction.parameters)
    plain_lkj = []
    for restriction, covariances in all_lkj:
        if involved.intersection(restriction.parameters):
            restrictions.append(restriction)
        else:
            plain_lkj.append(covariances)
    return restrictions, plain_lkj


def dependent_sets(
    restrictions: list[Restriction], count: int
) -> list[tuple[tuple[int, ...], list[Restriction]]]:
    """List the sets that the restrictions join among `count` quantities, each with its restrictions."""
    edges = [(restriction.parameters[0], k) for restriction in restrictions for k in restriction.parameters]
    sets = list(connected_sets(range(count), edges))
    for k, _ in edges:
        if not any(k in members for members in sets):  # restricted, but joined to no other
            sets.append((k,))
    return [
        (members, [restriction for restriction in restrictions if restriction.parameters[0] in members])
        for members in sets
    ]


def points_at_quantiles(
    probabilities: Array, members: tuple[int, ...], marginals: list[Marginal], others: Array
) -> Array:
    """Return copies of the point `others`, with the members moved to quantiles of their priors.

    `probabilities` has shape (points, members), and the result (points, quantities).
    """
    points = np.tile(others, (len(probabilities), 1))
    for k, column in zip(members, probabilities.T, strict=True):
        points[:, k] = marginals[k].quantile(column)
    return points


class Marginal:
    """One parameter's prior on its own, truncated to its bounds. `log_mass` is what lies within them."""

    def __init__(self, prior: Prior) -> None:
        self._bounds = prior.bounds
        self._distribution = _scipy_distribution(prior)
        # In the upper tail the survival function keeps the digits that the CDF would lose.
        self._in_upper_tail = self._distribution.cdf(prior.bounds[0]) > 0.5
        tail_probability = self._distribution.sf if self._in_upper_tail else self._distribution.cdf
        self._start, end = tail_probability(prior.bounds)
        self._width = end - self._start
        if not self._width:
            raise SemError(
                f"The prior {prior} is truncated so far in its tail that no mass is left to compute with."
            )
        self.log_mass = math.log(abs(self._width))
        if prior.distribution == "lkj":  # the samplers give it a density of 1 on (-1, 1)
            self.log_mass += math.log(2)

    def quantile(self, probabilities: Array) -> Array:
        """Return the quantiles of the truncated prior."""
        inverse = self._distribution.isf if self._in_upper_tail else self._distribution.ppf
        return np.clip(inverse(self._start + self._width * probabilities), *self._bounds)


def _scipy_distribution(prior: Prior) -> Any:
    """Return a prior as a frozen SciPy distribution, without its truncation."""
    from scipy import stats  # slow to import

    match prior.distribution, prior.arguments:
        case "spherical", _:  # the direction of independent normals is uniform
            return stats.norm()
        case "lkj", _:
            return stats.uniform(-1, 2)
        case "beta", (a, b):
            start_and_width = (-1, 2) if prior.stretched else (0, 1)
            return stats.uniform(*start_and_width) if a == b == 1 else stats.beta(a, b, *start_and_width)
        case "uniform", (lower, upper):
            return stats.uniform(lower, upper - lower)
        case "lognormal", (mean, sd):
            return stats.lognorm(sd, scale=math.exp(mean))
        case "gamma", (shape, rate):
            return stats.gamma(shape, scale=1 / rate)
        case "exponential", (rate,):
            return stats.expon(scale=1 / rate)
        case "inv_gamma", (shape, scale):
            return stats.invgamma(shape, scale=scale)
        case "weibull", (shape, scale):
            return stats.weibull_min(shape, scale=scale)
    names = {"normal": "norm", "student_t": "t", "double_exponential": "laplace"}
    return getattr(stats, names.get(prior.distribution, prior.distribution))(*prior.arguments)


def _log_lkj_constant(size: int, eta: float) -> float:
    """Return the log integral of det(R)^(eta - 1) over all correlation matrices R of this size.

    The formula is that of Lewandowski, Kurowicka and Joe (2009).
    """
    total = 0.0
    for count in range(1, size):  # of the partial correlations whose beta distributions have this shape
        shape = eta + (count - 1) / 2
        total += count * ((2 * shape - 1) * math.log(2) + 2 * math.lgamma(shape) - math.lgamma(2 * shape))
    return total


def _inequalities(plan: Plan, standardized: Collection[int]) -> Iterator[Restriction]:
    """Yield the rejection constraints, and the truncations of the standardized parameters."""
    positive = [constraint.formula for constraint in plan.region.rejection_constraints]
    for k in sorted(standardized):
        if k >= len(plan.parameters):  # an anchor
            continue
        lower, upper = plan.parameters[k].prior.truncation
        if math.isfinite(lower):
            positive.append(subtract(Leaf(k), lower))
        if math.isfinite(upper):
            positive.append(subtract(upper, Leaf(k)))
    for formula in positive:
        yield Restriction([leaf.key for leaf in leaves(formula)], partial(_assess_inequality, formula))


def _assess_inequality(formula: Formula, stated: Array) -> tuple[Array, Array]:
    """Return the margins and log weights under `formula > 0`, which weighs nothing."""
    return evaluate(formula, stated.T), np.zeros(len(stated))


def _definiteness(plan: Plan, block: Block, covariances: CovarianceSet) -> Restriction:
    """Return the restriction that a correlation matrix R is positive definite, with weight det(R)^(lkj - 1).

    Its margin is the smallest eigenvalue.
    """
    moments = MomentMap(block)
    coordinates = Coordinates(plan)

    def eigenvalues_at(values: Array) -> Array:
        matrices = correlations(submatrix(moments.residual(values), list(covariances.members)))
        return np.linalg.eigvalsh(np.clip(np.nan_to_num(matrices, nan=-1e6), -1e6, 1e6))

    def assess(stated: Array) -> tuple[Array, Array]:
        eigenvalues = moments.map_draws(coordinates.values(stated), eigenvalues_at)
        return eigenvalues[:, 0], (covariances.lkj - 1) * np.log(np.abs(eigenvalues)).sum(axis=1)

    return Restriction(_correlation_parameters(plan, block, covariances) or [0], assess)


def _correlation_parameters(plan: Plan, block: Block, covariances: CovarianceSet) -> list[int]:
    """List the parameters that a set's correlation matrix depends on, also through derived values."""
    count = len(plan.parameters)
    used = dict.fromkeys(covariances.parameters)
    pending = []
    # Where every cell has a correlation of its own, the variances cancel.
    if len(covariances.parameters) != len(covariances.cells):
        cells = [*covariances.cells, *(block.variances[member] for member in covariances.members)]
        pending = [plan.formula(cell) for cell in cells]
    while pending:
        for leaf in leaves(pending.pop()):
            if leaf.key not in used:
                used[leaf.key] = None
                if leaf.key >= count:
                    pending.append(plan.derived[leaf.key - count].value)
    return [k for k in used if k < count]


def _log_share(
    restrictions: list[Restriction], to_points: Callable[[Array], Array], size: int, rng: np.random.Generator
) -> float:
    """Estimate the log of the restrictions' mean weight under the separate priors, with 0 for the outside.

    The method is subset simulation (Au and Beck 2001). A particle is `size` standard normal scores z, whose
    probabilities `to_points` takes. Each stage keeps those nearest the region, and spreads them again.
    """
    from scipy import special  # slow to import

    def assess(z: Array) -> tuple[Array, Array]:
        with np.errstate(all="ignore"):
            points = to_points(special.ndtr(z))
            margins, log_weights = zip(
                *(restriction.assess(points) for restriction in restrictions), strict=True
            )
        return np.nan_to_num(margins, nan=-np.inf), np.sum(log_weights, axis=0)

    z = rng.standard_normal((_PARTICLES, size))
    margins, log_weights = assess(z)
    scales = np.maximum(np.median(np.abs(margins), axis=1, keepdims=True), 1e-300)
    least_margin = (margins / scales).min(axis=0)
    log_share = 0.0
    step = 0.5
    for _ in range(_MAX_STAGES):
        threshold = min(float(np.quantile(least_margin, 1 - _KEPT_SHARE, method="lower")), 0.0)
        kept = np.flatnonzero(least_margin > threshold)
        if not len(kept):
            break
        if threshold == 0:
            return log_share + float(np.logaddexp.reduce(log_weights[kept])) - math.log(_PARTICLES)
        log_share += math.log(len(kept) / _PARTICLES)
        copies = np.resize(rng.permutation(kept), _PARTICLES)
        z, least_margin, log_weights = z[copies], least_margin[copies], log_weights[copies]
        for _ in range(_MOVES):
            # This proposal leaves the standard normal distribution as it is, so only the threshold rejects.
            proposed = math.sqrt(1 - step**2) * z + step * rng.standard_normal(z.shape)
            margins, proposed_log_weights = assess(proposed)
            proposed_margin = (margins / scales).min(axis=0)
            moved = proposed_margin > threshold
            z[moved] = proposed[moved]
            least_margin[moved] = proposed_margin[moved]
            log_weights[moved] = proposed_log_weights[moved]
            step = min(step * math.exp(moved.mean() - 0.35), 1.0)  # aims to accept 35%
    raise SemError("The constraints leave too little of the prior to estimate its normalizing constant.")
