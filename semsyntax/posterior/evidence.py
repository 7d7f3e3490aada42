"""The log marginal likelihood, by bridge sampling (Meng and Wong 1996; Gronau and others 2017)."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from semsyntax.errors import SemError, listing
from semsyntax.frontend.algebra.formula import Leaf, multiply
from semsyntax.frontend.analysis.constraints import Inequality
from semsyntax.frontend.priors.prior import UNBOUNDED
from semsyntax.inference.guess import first_guess
from semsyntax.inference.mode import find_mode, rough_draws
from semsyntax.numeric.density import Density
from semsyntax.numeric.integrals import log_integral
from semsyntax.numeric.prior_mass import log_prior_mass
from semsyntax.plan.build import with_anchors
from semsyntax.plan.coordinates import Coordinates
from semsyntax.plan.parts import Plan
from semsyntax.plan.scaling.anchors import clearest_anchors, variance_anchors
from semsyntax.plan.scaling.rescaling import convert
from semsyntax.plan.signs import Signs, met_backwards
from semsyntax.posterior.batches import Estimate, batch_means, error_of_mean
from semsyntax.posterior.covariate_evidence import covariate_parameters, log_covariate_evidence
from semsyntax.posterior.estimates import Posterior
from semsyntax.support.arrays import Array, Mask

_PROPOSALS = 8_000  # a likelihood with no analytic score is too dear for more than there are draws
_MAX_ITERATIONS = 1_000


def log_marginal_likelihood(posterior: Posterior, rng: np.random.Generator) -> Estimate:
    """Integrate the likelihood of the outcomes, given the covariates, over the normalized prior."""
    if posterior.stated[..., 0].size < 4 * len(posterior.plan.parameters):
        raise SemError(
            f"Bridge sampling needs four draws for each of the {len(posterior.plan.parameters):,} parameters."
        )
    plan, stated = _with_clear_anchors(posterior)
    density = Density(plan.with_plain_coordinates(), exact=True)
    by_most, by_first = met_backwards(plan, stated)
    if unclear := [f"'{plan.parameters[k].cell.row.term}'" for k in sorted({*by_most} ^ {*by_first})]:
        raise SemError(
            f"The constraint or prior on {listing(unclear)} can be read in two ways, since a factor's first "
            "indicator faces against most of its others. For a marginal likelihood, list one of those "
            "first, or set the factor's direction with a marker or with lower(0)* on a loading."
        )
    if by_most:
        integral, directions = _facing_the_usual_way(plan, rng)
    else:
        directions = _Directions(plan, stated)
        integral = _bridged(density, directions, rng)
    region = replace(
        density.plan.region,
        rejection_constraints=(*density.plan.region.rejection_constraints, *directions.rejection_constraints),
    )
    mass, mass_error = log_prior_mass(replace(density.plan, region=region), rng, covariate_parameters(plan))
    of_covariates = log_covariate_evidence(density, stated.reshape(-1, stated.shape[-1]), rng)
    return Estimate(
        integral.value + directions.log_images(density) - mass - of_covariates.value,
        math.hypot(
            integral.mcse,
            mass_error,
            of_covariates.mcse,
            plan.family.simulation_error(posterior.plan, posterior.flat[-1]),
        ),
    )


def _with_clear_anchors(posterior: Posterior) -> tuple[Plan, Array]:
    """Rescale the factors so that the draws have no ratios with heavy tails. The integral is the same."""
    plan, stated = posterior.plan, posterior.stated
    if not any(plan.design.movable):
        return plan, stated
    plan = with_anchors(plan, variance_anchors(plan))
    draws = convert(stated, posterior.plan, plan).reshape(-1, stated.shape[-1])
    plan = with_anchors(plan, clearest_anchors(plan, draws, Coordinates(plan).values(draws)))
    return plan, convert(stated, posterior.plan, plan)


class _Directions:
    """The way that each factor faces in some draws, which is taken as a part of the model.

    So a sign such as `b > 0` is a hypothesis under `std_lv` just as under markers. The likelihood is
    integrated where the factors face this way, and the prior is cut to where their first loadings do.
    """

    def __init__(self, plan: Plan, stated: Array) -> None:
        self._plan, self._exact = plan, Signs(plan, stated)
        self.stated = self._exact.align(stated)
        self._signs = Signs(plan, self.stated, "likelihood")
        self._turned = self._signs.turned(self.stated).mean(axis=(0, 1)) > 0.5
        self.rejection_constraints: list[Inequality] = []
        self._halves, self._set_by_priors = 0, list[Mask]()
        for reflection, (_, pattern) in zip(self._signs.reflections, self._signs.judges, strict=True):
            own = [cell.slot for cell in pattern.cells if cell.slot is not None and plan.parameter(cell)]
            if any(not replace(plan.parameters[k].prior, truncation=UNBOUNDED).symmetric for k in own):
                self._set_by_priors.append(reflection.flipped)
            elif own and (own[0] in plan.constrained or not plan.parameters[own[0]].prior.symmetric):
                sign = math.copysign(1.0, np.median(self.stated[..., own[0]]))
                self.rejection_constraints.append(Inequality(multiply(sign, Leaf(own[0])), "", None))
            else:
                self._halves += 1

    def hold(self, stated: Array) -> Mask:
        """Say at which points the factors face this way and every constraint holds."""
        is_aligned = ~self._exact.turned(stated).any(axis=-1) & (
            self._signs.turned(stated) == self._turned
        ).all(axis=-1)
        return is_aligned & self._plan.region.meets_rejection_constraints(stated)

    def log_images(self, density: Density) -> float:
        """Return the log of what the other directions add. Where priors on loadings differ, so do they."""
        stated = self.stated[self.hold(self.stated)]
        multipliers = density.multipliers(self._plan.prior_leaves(stated, density.coordinates.values(stated)))
        lower, upper = np.transpose([parameter.prior.bounds for parameter in self._plan.parameters])
        images = np.ones(len(stated))
        for flipped in self._set_by_priors:
            mirrored = np.where(flipped, -stated, stated)
            possible = ((lower < mirrored) & (mirrored < upper)).all(
                axis=1
            ) & density.plan.region.meets_rejection_constraints(mirrored)
            with np.errstate(all="ignore"):
                change = (
                    density.log_priors(mirrored, multipliers) - density.log_priors(stated, multipliers)
                ).sum(axis=1)
                images *= 1 + np.where(possible, np.exp(change), 0)
        return self._halves * math.log(2) + math.log(images.mean())

    def within(self, density: Density) -> Callable[[Array], Array]:
        """Cut a log density in free coordinates to these directions."""

        def log_density(free: Array) -> Array:
            with np.errstate(all="ignore"):
                stated = density.prior(free)[0].stated
                inside = self.hold(stated) & density.plan.region.meets_rejection_constraints(stated)
            return np.where(inside, density(free), -np.inf)

        return log_density


def _facing_the_usual_way(plan: Plan, rng: np.random.Generator) -> tuple[Estimate, _Directions]:
    """Integrate where the fit has no draws, since it met a constraint by turning a factor around."""
    rough, density = Density(plan, for_climbing=True), Density(plan, exact=True)
    mode = find_mode(rough, first_guess(rough), rng)
    directions = _Directions(plan, density.prior(rough_draws(mode, 200, rng)[0])[0].stated[None])
    integral = Estimate(*log_integral(directions.within(density), mode.free, mode.covariance, rng))
    if any(met_backwards(plan, directions.stated)) or not integral.mcse < 1:
        raise SemError(
            "The data contradict a constraint or a prior unless a factor is turned around, too strongly "
            "for a marginal likelihood to be computed. Scale that factor by a marker to have one."
        )
    return integral, directions


def _bridged(density: Density, directions: _Directions, rng: np.random.Generator) -> Estimate:
    log_density = directions.within(density)
    with np.errstate(all="ignore"):
        free = density.coordinates.unconstrain(density.coordinates.centred(directions.stated))
    free[~directions.hold(directions.stated)] = np.nan
    # The first half of each chain shapes the proposal; using the same draws again would bias the estimate.
    shaping, kept = (half.reshape(-1, free.shape[-1]) for half in np.array_split(free, 2, axis=1))
    shaping, kept = (half[np.isfinite(half).all(axis=1)] for half in (shaping, kept))
    centre, root = shaping.mean(axis=0), np.linalg.cholesky(np.atleast_2d(np.cov(shaping.T)))
    constant = np.log(np.diag(root)).sum() + len(centre) * math.log(2 * math.pi) / 2

    def log_ratio(z: Array) -> Array:
        """Of the posterior, averaged with its mirror image to remove its skew, to the normal proposal."""
        offsets = z @ root.T
        symmetric = np.logaddexp(log_density(centre + offsets), log_density(centre - offsets)) - math.log(2)
        return symmetric + 0.5 * np.square(z).sum(axis=1) + constant

    of_draws = log_ratio(np.linalg.solve(root, (kept - centre).T).T)
    count = _PROPOSALS if density.plan.family.strategy.has_analytic_score else len(kept)
    return _bridge(of_draws[np.isfinite(of_draws)], log_ratio(rng.standard_normal((count, len(centre)))))


def _bridge(of_draws: Array, of_proposals: Array) -> Estimate:
    """The fixed point of the optimal bridge, from log ratios of the two densities."""
    share = len(of_draws) / (len(of_draws) + len(of_proposals))
    value = float(np.median(of_draws))
    for _ in range(_MAX_ITERATIONS):
        above = 1 / (share + (1 - share) * np.exp(np.minimum(value - of_proposals, 700)))
        below = 1 / (share * np.exp(np.minimum(of_draws - value, 700)) + 1 - share)
        step = math.log(above.mean() / below.mean())
        value += step
        if abs(step) < 1e-8:
            break
    of_above = above.std() / math.sqrt(len(above)) / above.mean()
    return Estimate(value, math.hypot(of_above, error_of_mean(batch_means(below)) / below.mean()))
