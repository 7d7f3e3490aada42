"""Samples an ordinal model by the fastest method that proves accurate for it."""

from dataclasses import replace

import numpy as np

from semsyntax.backends.request import Draws, Request
from semsyntax.errors import SemError
from semsyntax.families.ordinal import grid
from semsyntax.families.ordinal.accuracy import accurate_density, check_promising
from semsyntax.families.ordinal.methods import is_one_table
from semsyntax.families.ordinal.sandwich import sandwich
from semsyntax.inference.correction import NotCorrectable, sample_corrected, with_probes
from semsyntax.inference.sampler import Sampler
from semsyntax.numeric.density import Density
from semsyntax.plan.coordinates import Coordinates
from semsyntax.plan.parts import Plan
from semsyntax.support.arrays import Array, thinned
from semsyntax.support.progress import notice, progress_bar

_GRID_CHECKS = 80  # the number of draws at which a grid's error is measured


class OrdinalSampler(Sampler):
    """Tries expectation propagation, and then a method that Stan computes itself, with any grid it needs."""

    def sample(self, plan: Plan) -> tuple[Plan, Draws]:
        self._check_method(plan)
        may_choose = not plan.method and not all(map(is_one_table, plan.blocks))
        if (may_choose or plan.method == "propagation") and self._uses_method(plan):
            try:
                return self._by_propagation(replace(plan, method="propagation"))
            except NotCorrectable as reason:
                if plan.method:
                    raise SemError(
                        f"method='propagation' fails here: {reason}. Leave the method out."
                    ) from None
                if self.settings.progress:
                    notice(f"turning to a slower method, since {reason}")
        return super().sample(plan)

    def prepare(self, reported: Plan) -> Request:
        """Find the mode, the starting points, and any grid that is accurate around them."""
        request = super().prepare(replace(reported, nodes=grid.coarsest_nodes(reported)))
        if not request.plan.nodes:
            return request
        with self.timer.stage("prepare"):
            z = 1.2 * self.rng.standard_normal((_GRID_CHECKS // 2, len(request.mode)))
            points = request.mode + z @ np.linalg.cholesky(request.covariance).T
            values = request.coordinates.expand(request.coordinates.constrain(points)[0]).values
            # The draws will have heavier tails than these points.
            accurate, _ = grid.refined(request.plan, values, grid.GRID_TOLERANCE / 8)
        if accurate is None:
            return self.prepare(self._without_grid(reported))
        return _with_nodes(request, accurate.nodes)

    def draw(self, request: Request) -> Draws:
        if request.probes:
            return sample_corrected(super().draw, accurate_density, request)
        return super().draw(request)

    def finish(self, request: Request, draws: Draws) -> tuple[Plan, Draws]:
        """Check the grid at the draws, or correct the spread of pairwise ones."""
        if request.plan.nodes and self._uses_method(request.plan):
            return self._with_accurate_grid(request, draws)
        if request.plan.method == "pairwise" and not request.plan.prior_only:
            draws = self._with_sandwich(request, draws)
        return request.reported, draws

    def _uses_method(self, plan: Plan) -> bool:
        """Say whether the draws will depend on the plan's method."""
        return self.backend.uses_family_likelihood and not self.settings.specialize and not plan.prior_only

    def _by_propagation(self, plan: Plan) -> tuple[Plan, Draws]:
        """Sample a stand-in that follows the posterior around its mode, and correct its draws."""
        request = self.prepare(plan)
        with self.timer.stage("prepare"), progress_bar("Probing the posterior", self.settings.progress):
            check_promising(request)
            request = with_probes(request)
        return plan, self.run(request)

    def _check_method(self, plan: Plan) -> None:
        """Refuse a method that the back end, or the inequalities, cannot work with."""
        if not self.backend.uses_family_likelihood and plan.method not in {"", "factors", "responses"}:
            raise SemError(
                f"method={plan.method!r} is for Stan. "
                f"{self.backend.title} samples the factors and the latent responses."
            )
        if plan.method == "pairwise" and plan.region.rejection_constraints:
            raise plan.region.rejection_constraints[0].error(
                "method='pairwise' takes only inequalities that can be solved for a parameter."
            )

    def _with_accurate_grid(self, request: Request, draws: Draws) -> tuple[Plan, Draws]:
        """Sample again for as long as the draws show that the grid must be finer."""
        while True:
            plan = request.reported
            with self.timer.stage("collect"):
                accurate: Plan | None = plan
                error, _ = grid.grid_error(plan, _thinned_values(plan, draws, _GRID_CHECKS))
                if error > grid.GRID_TOLERANCE:  # one far draw may be to blame
                    accurate, error = grid.refined(plan, _thinned_values(plan, draws, 5 * _GRID_CHECKS))
            if accurate is None:
                return super().sample(self._without_grid(plan))
            if accurate is plan:
                note = f"; {' × '.join(map(str, plan.nodes))} nodes, log-likelihood error {error:.1g}"
                return plan, replace(draws, method=draws.method + note)
            request = _with_nodes(request, accurate.nodes)
            draws = self.run(request)

    def _without_grid(self, plan: Plan) -> Plan:
        """Return the plan with sampled factors in place of quadrature, unless the user ruled that out."""
        if plan.method:
            raise SemError("No affordable quadrature grid is accurate for these data. Use method='factors'.")
        return replace(plan, method="factors", nodes=())

    def _with_sandwich(self, request: Request, draws: Draws) -> Draws:
        """Stretch pairwise draws to the sandwich covariance, and diagnose them again."""
        assert draws.sampled is not None
        with self.timer.stage("collect"):
            coordinates = request.coordinates
            free = sandwich(Density(request.plan), coordinates.unconstrain(draws.sampled))
            stated = request.to_reported(coordinates.expand(coordinates.constrain(free)[0]).stated)
            diagnostics = request.diagnose(stated, draws.diagnostics.divergences)
            diagnostics = replace(diagnostics, missed_mode=draws.diagnostics.missed_mode)
            return replace(draws, stated=stated, diagnostics=diagnostics)


def _with_nodes(request: Request, nodes: tuple[int, ...]) -> Request:
    return replace(
        request, plan=replace(request.plan, nodes=nodes), reported=replace(request.reported, nodes=nodes)
    )


def _thinned_values(plan: Plan, draws: Draws, count: int) -> Array:
    """Return the values at up to `count` evenly spaced draws, shape (draws, plan.size)."""
    return Coordinates(plan).values(thinned(draws.stated.reshape(-1, len(plan.parameters)), count))
