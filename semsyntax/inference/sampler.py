"""From a plan to its draws: the mode, starting points, a back end, and the checks that follow."""

from dataclasses import dataclass, replace

import numpy as np

from semsyntax.backends.protocol import Backend, Programs
from semsyntax.backends.request import Draws, Request, Settings, Timer
from semsyntax.errors import SemError
from semsyntax.inference.coverage import missed_mode
from semsyntax.inference.guess import first_guess
from semsyntax.inference.identification import check_identified
from semsyntax.inference.mode import Mode, find_mode, first_mode, rough_draws, scatter
from semsyntax.inference.rejection import sample_with_rejection
from semsyntax.inference.search import search
from semsyntax.numeric.density import Density
from semsyntax.numeric.prior_draws import draw_prior
from semsyntax.plan.build import with_anchors
from semsyntax.plan.coordinates import Coordinates
from semsyntax.plan.parts import Plan
from semsyntax.plan.scaling.anchors import clearest_anchors, variance_anchors
from semsyntax.plan.stretching import stretched
from semsyntax.support.diagnostics import diagnose
from semsyntax.support.progress import progress_bar

_ROUGH_DRAWS = 200  # from the normal approximation, by which the anchors are chosen


@dataclass(frozen=True)
class Sampler:
    """Runs one fit. A family that must choose or correct something on the way has a subclass."""

    backend: Backend
    programs: Programs
    settings: Settings
    rng: np.random.Generator
    timer: Timer

    def sample(self, plan: Plan) -> tuple[Plan, Draws]:
        """Return the draws, and the plan with whatever was chosen on the way that defines its likelihood."""
        if draws := self._draw_from_prior(plan):
            return plan, draws
        request = self.prepare(plan)
        return self.finish(request, self.run(request))

    def prepare(self, reported: Plan) -> Request:
        """Find the mode and the starting points, in the coordinates that suit a sampler."""
        settings, rng = self.settings, self.rng
        with self.timer.stage("prepare"), progress_bar("Finding the mode", settings.progress):
            density = Density(reported, for_climbing=True)
            if not reported.prior_only:
                check_identified(density)
            density, modes = _choose_anchors_and_find_modes(density, not settings.specialize, rng)
            plan = density.plan
            mode, _ = modes[0]
            stated_modes = [(density.prior(other.free)[0].stated, share) for other, share in modes]
            at_mode, _ = density.prior(mode.free)
            if plan.family.strategy.stretches_loadings and not (settings.specialize or plan.prior_only):
                stretched_plan = stretched(plan, at_mode.stated, at_mode.values, mode.covariance)
                if stretched_plan is not plan:
                    plan = stretched_plan
                    density = Density(plan, for_climbing=True)
                    mode = find_mode(density, mode.free, rng)
            return Request(
                plan,
                reported,
                density.coordinates,
                settings,
                mode=mode.free,
                starts=scatter(density, mode, settings.chains, rng),
                covariance=mode.covariance,
                modes=stated_modes,
                values_at_mode=at_mode.values,
                rng=rng,
                timer=self.timer,
            )

    def run(self, request: Request) -> Draws:
        """Run the back end, and check that its draws hold every mode in proportion."""
        if request.plan.region.rejection_constraints:
            draws = sample_with_rejection(self.draw, request)
        else:
            draws = self.draw(request)
        with self.timer.stage("collect"):
            missed = missed_mode(request.plan, request.reported, request.modes, draws.stated)
        return replace(draws, diagnostics=replace(draws.diagnostics, missed_mode=missed))

    def draw(self, request: Request) -> Draws:
        """Return draws from the posterior without its rejection constraints."""
        return self.backend.sample(self.programs, request)

    def finish(self, request: Request, draws: Draws) -> tuple[Plan, Draws]:
        """Return the plan and the draws as they are reported. Here a family checks or corrects them."""
        return request.reported, draws

    def _draw_from_prior(self, plan: Plan) -> Draws | None:
        """Draw directly from a prior on standardized values, whose ratios have tails too heavy to sample.

        Return None where that does not apply, and a sampler must run.
        """
        settings = self.settings
        if not (plan.prior_only and plan.has_standardized_priors) or settings.specialize:
            return None
        try:
            with self.timer.stage("sample"):
                stated = draw_prior(plan.with_plain_coordinates(), settings.chains * settings.draws, self.rng)
        except SemError:  # constraints leave so little of it that only a sampler finds the rest
            return None
        stated = stated.reshape(settings.chains, settings.draws, -1)
        values = Coordinates(plan).values(stated)[..., : len(plan.parameters)]
        return Draws(stated, diagnose(values), "not needed, since these are independent draws from the prior")


def _choose_anchors_and_find_modes(
    density: Density, may_rescale: bool, rng: np.random.Generator
) -> tuple[Density, list[tuple[Mode, float]]]:
    """Return the density under the anchors that suit a sampler, and its modes with their shares."""
    may_rescale = may_rescale and any(density.plan.design.movable)
    if may_rescale:
        anchors = variance_anchors(density.plan)
        if anchors != density.plan.anchors:
            density = Density(with_anchors(density.plan, anchors), for_climbing=True)
    guess = first_guess(density)
    if density.plan.prior_only:
        return density, [(find_mode(density, guess, rng), 1.0)]
    mode = first_mode(density, guess, rng)
    if may_rescale:
        with np.errstate(all="ignore"):
            free, _ = rough_draws(mode, _ROUGH_DRAWS, rng)
            draws, _ = density.prior(free)
        anchors = clearest_anchors(density.plan, draws.stated, draws.values)
        if anchors != density.plan.anchors:
            density = Density(with_anchors(density.plan, anchors), for_climbing=True)
            guess = first_guess(density)
            mode = first_mode(density, guess, rng)
    return density, search(density, guess, mode, rng)
