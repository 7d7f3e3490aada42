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
from semsyntax.support.arrays import Array, Mask, thinned

# The number of draws from the proposal. A likelihood that is costly
# gets as many as there are posterior draws in the bridge.
_PROPOSALS = 8_000
_MAX_ITERATIONS = 1_000


def log_marginal_likelihood(posterior: Posterior, rng: np.random.Generator) -> Estimate:
    """Integrate the likelihood of the outcomes, given the covariates, over the normalized prior."""
    if posterior.stated[..., 0].size < 4 * len(posterior.plan.parameters):
        raise SemError(
            f"Bridge sampling needs four draws for each of the {len(posterior.plan.parameters):,} parameters."
        )
    plan, stated = _with_clear_anchors(posterior)
    density = Density(plan.with_plain_coordinates(), exact=True)
    if _meets_constraints_backwards(plan, stated):
        integral, directions = _integral_facing_the_usual_way(plan, rng)
    else:
        directions = _Directions(plan, stated)
        integral = _bridge_integral(density, directions, rng)

    constraints = (*density.plan.region.rejection_constraints, *directions.rejection_constraints)
    directed_plan = replace(
        density.plan, region=replace(density.plan.region, rejection_constraints=constraints)
    )
    log_mass, mass_error = log_prior_mass(directed_plan, rng, covariate_parameters(plan))
    covariate_evidence = log_covariate_evidence(density, stated.reshape(-1, stated.shape[-1]), rng)
    return Estimate(
        integral.value + directions.log_mirror_factor(density) - log_mass - covariate_evidence.value,
        math.hypot(
            integral.mcse,
            mass_error,
            covariate_evidence.mcse,
            plan.family.likelihood_error(posterior.plan, thinned(posterior.flat, 4)),
        ),
    )


def _meets_constraints_backwards(plan: Plan, stated: Array) -> bool:
    """Say whether the draws meet a constraint or a prior only with a factor turned around.

    It is an error if a factor's first indicator and the majority of its indicators answer differently.
    """
    by_majority, by_first_indicator = met_backwards(plan, stated)
    if disputed := sorted(set(by_majority) ^ set(by_first_indicator)):
        terms = [f"'{plan.parameters[k].cell.row.term}'" for k in disputed]
        raise SemError(
            f"The constraint or prior on {listing(terms)} can be read in two ways, since a factor's first "
            "indicator faces against most of its others. For a marginal likelihood, list one of those "
            "first, or set the factor's direction with a marker or with lower(0)* on a loading."
        )
    return bool(by_majority)


def _with_clear_anchors(posterior: Posterior) -> tuple[Plan, Array]:
    """Return the plan and its stated draws with the factors rescaled so that no ratio has heavy tails.

    The integral is the same under any anchors.
    """
    plan = posterior.plan
    stated = posterior.stated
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
        self._plan = plan
        self._posterior_signs = Signs(plan, stated)
        self.stated = self._posterior_signs.align(stated)  # shape (chains, draws, parameters)
        self._likelihood_signs = Signs(plan, self.stated, "likelihood")
        self._usually_turned = self._likelihood_signs.turned(self.stated).mean(axis=(0, 1)) > 0.5

        # Each reflection that leaves the likelihood unchanged is accounted for in one of three ways.
        self._flips_under_asymmetric_priors: list[Mask] = []  # the priors weigh the mirror image
        self.rejection_constraints: list[Inequality] = []  # the prior is cut to the first loading's sign
        self._equal_mirror_images = 0  # the mirror image doubles the integral
        signs = self._likelihood_signs
        for reflection, (_, pattern) in zip(signs.reflections, signs.judges, strict=True):
            loadings = [cell.slot for cell in pattern.cells if cell.slot is not None and plan.parameter(cell)]
            priors = [plan.parameters[k].prior for k in loadings]
            if any(not replace(prior, truncation=UNBOUNDED).symmetric for prior in priors):
                self._flips_under_asymmetric_priors.append(reflection.flipped)
            elif loadings and (loadings[0] in plan.constrained or not priors[0].symmetric):
                sign = math.copysign(1.0, np.median(self.stated[..., loadings[0]]))
                self.rejection_constraints.append(Inequality(multiply(sign, Leaf(loadings[0])), "", None))
            else:
                self._equal_mirror_images += 1

    def hold(self, stated: Array) -> Mask:
        """Mark the points, of shape (..., parameters), that face this way and meet every constraint."""
        is_aligned = ~self._posterior_signs.turned(stated).any(axis=-1)
        faces_as_usual = (self._likelihood_signs.turned(stated) == self._usually_turned).all(axis=-1)
        return is_aligned & faces_as_usual & self._plan.region.meets_rejection_constraints(stated)

    def log_mirror_factor(self, density: Density) -> float:
        """Return the log of the factor by which the other directions multiply the integral over these.

        A mirror image has the same likelihood, so its weight is the ratio of the prior densities.
        """
        stated = self.stated[self.hold(self.stated)]
        multipliers = density.multipliers(self._plan.prior_leaves(stated, density.coordinates.values(stated)))
        lower, upper = np.transpose([parameter.prior.bounds for parameter in self._plan.parameters])
        factors = np.ones(len(stated))
        for flipped in self._flips_under_asymmetric_priors:
            mirrored = np.where(flipped, -stated, stated)
            is_within_bounds = ((lower < mirrored) & (mirrored < upper)).all(axis=1)
            is_possible = is_within_bounds & density.plan.region.meets_rejection_constraints(mirrored)
            with np.errstate(all="ignore"):
                changes = density.log_priors(mirrored, multipliers) - density.log_priors(stated, multipliers)
                factors *= 1 + np.where(is_possible, np.exp(changes.sum(axis=1)), 0)
        return self._equal_mirror_images * math.log(2) + math.log(factors.mean())

    def restrict(self, density: Density) -> Callable[[Array], Array]:
        """Return the log density in free coordinates, with -inf where the factors face another way."""

        def log_density(free: Array) -> Array:
            with np.errstate(all="ignore"):
                stated = density.prior(free)[0].stated
                inside = self.hold(stated) & density.plan.region.meets_rejection_constraints(stated)
            return np.where(inside, density(free), -np.inf)

        return log_density


def _integral_facing_the_usual_way(plan: Plan, rng: np.random.Generator) -> tuple[Estimate, _Directions]:
    """Return the log integral around a new mode at which no factor is turned around, and its directions.

    The fit has no draws there, since it met a constraint by turning a factor around.
    """
    rough_density = Density(plan, for_climbing=True)
    density = Density(plan, exact=True)
    mode = find_mode(rough_density, first_guess(rough_density), rng)
    free = rough_draws(mode, 200, rng)[0]
    directions = _Directions(plan, density.prior(free)[0].stated[None])
    integral = Estimate(*log_integral(directions.restrict(density), mode.free, mode.covariance, rng))
    if any(met_backwards(plan, directions.stated)) or not integral.mcse < 1:
        raise SemError(
            "The data contradict a constraint or a prior unless a factor is turned around, too strongly "
            "for a marginal likelihood to be computed. Scale that factor by a marker to have one."
        )
    return integral, directions


def _bridge_integral(density: Density, directions: _Directions, rng: np.random.Generator) -> Estimate:
    """Return the log integral of the density over these directions, by a bridge to a normal proposal."""
    log_density = directions.restrict(density)
    with np.errstate(all="ignore"):
        free = density.coordinates.unconstrain(density.coordinates.centred(directions.stated))
    free[~directions.hold(directions.stated)] = np.nan
    # The first half of each chain shapes the proposal; using the same draws again would bias the estimate.
    proposal_draws, bridge_draws = map(_finite_draws, np.array_split(free, 2, axis=1))
    centre = proposal_draws.mean(axis=0)
    root = np.linalg.cholesky(np.atleast_2d(np.cov(proposal_draws.T)))
    log_normalizer = np.log(np.diag(root)).sum() + len(centre) * math.log(2 * math.pi) / 2

    def log_ratio(z: Array) -> Array:
        """Return the log ratio of the posterior to the proposal at whitened points, one in each row of z.

        The posterior is averaged with its reflection about the centre, which removes its skew.
        """
        offsets = z @ root.T
        symmetric = np.logaddexp(log_density(centre + offsets), log_density(centre - offsets)) - math.log(2)
        return symmetric + 0.5 * np.square(z).sum(axis=1) + log_normalizer

    at_draws = log_ratio(np.linalg.solve(root, (bridge_draws - centre).T).T)
    count = _PROPOSALS if density.plan.family.strategy.has_cheap_likelihood else len(bridge_draws)
    at_proposals = log_ratio(rng.standard_normal((count, len(centre))))
    return _optimal_bridge(at_draws[np.isfinite(at_draws)], at_proposals)


def _finite_draws(chains: Array) -> Array:
    """Pool chains of shape (chains, draws, parameters), without the draws that are not finite."""
    draws = chains.reshape(-1, chains.shape[-1])
    return draws[np.isfinite(draws).all(axis=1)]


def _optimal_bridge(at_draws: Array, at_proposals: Array) -> Estimate:
    """Return the log integral at the fixed point of Meng and Wong's (1996) iteration.

    The arguments are the log ratios of the posterior to the proposal, at the draws from each of the two.
    """
    share = len(at_draws) / (len(at_draws) + len(at_proposals))
    value = float(np.median(at_draws))
    for _ in range(_MAX_ITERATIONS):
        numerators = 1 / (share + (1 - share) * np.exp(np.minimum(value - at_proposals, 700)))
        denominators = 1 / (share * np.exp(np.minimum(at_draws - value, 700)) + 1 - share)
        step = math.log(numerators.mean() / denominators.mean())
        value += step
        if abs(step) < 1e-8:
            break
    # The proposals are independent, and the posterior draws are autocorrelated.
    numerator_error = numerators.std() / math.sqrt(len(numerators)) / numerators.mean()
    denominator_error = error_of_mean(batch_means(denominators)) / denominators.mean()
    return Estimate(value, math.hypot(numerator_error, denominator_error))
