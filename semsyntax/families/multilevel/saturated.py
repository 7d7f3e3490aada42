"""A two-level group's unrestricted moments, and how far from them the model's lie: in all, and on each level.

A level is judged with the other left unrestricted (Ryu and West 2009).
"""

from functools import cached_property

import numpy as np

from semsyntax.errors import SemError
from semsyntax.families.multilevel.cluster_solution import ClusterSolution, LevelMoments
from semsyntax.families.multilevel.levels import Levels
from semsyntax.families.multilevel.likelihood import Pair, TwoLevelConditional, TwoLevelLikelihood
from semsyntax.numeric.moments import correlations, submatrix
from semsyntax.posterior.residuals import Correlations
from semsyntax.support.arrays import Array, Mask

_DRAWS = 400
_REPLICATES = 200
_MAX_STEPS = 500
_TOLERANCE = 1e-3  # the gain in log-likelihood, in one step, at which a maximization stops

# By level: a mask of the covariances that may move, along with the means; or None if nothing may.
type Free = Pair[Mask | None]


class SaturatedLevels:
    """One group's unrestricted fit, and the likelihood-ratio statistics of the model against it.

    Statistics come for the whole model, for level 1 and for level 2, in that order.
    """

    implied: LevelMoments  # the model's moments at evenly spaced draws
    moments: LevelMoments  # the unrestricted estimates, as one draw
    log_density: float  # the unrestricted log-likelihood, given the covariates
    modelled: list[Mask]  # by level, the covariances that the data show, without those among covariates
    counts: list[int]  # by level, the number of means and covariances that the model has to account for

    def __init__(self, levels: Levels, draws: Array, rng: np.random.Generator) -> None:
        self.levels = levels
        self._rng = rng
        self._likelihood = TwoLevelLikelihood(levels, draws.shape[1])
        self._draws = draws[np.linspace(0, len(draws), min(_DRAWS, len(draws)), endpoint=False).astype(int)]
        self.implied = self._likelihood.observed_moments(self._draws)
        self._data = levels.statistics[0][None], levels.statistics[1][None]
        self._all_within = np.ones(self.implied.within_cov.shape[1:], bool)
        self._all_between = np.ones(self.implied.between_cov.shape[1:], bool)
        self._all_free = self._all_within, self._all_between
        start = LevelMoments(*(moment.mean(axis=0, keepdims=True) for moment in self.implied))
        self.moments = self._maximize(self._data, start, self._all_free, _TOLERANCE / 1000)
        self.log_density = float(self._log_density(self._data, self.moments)[0])

        self._is_covariate = [
            np.isin(np.arange(len(block.observed)), covariates)
            for block, covariates in zip(levels.blocks, levels.exogenous, strict=True)
        ]
        self.modelled = [
            is_seen & ~np.outer(is_covariate, is_covariate)
            for is_seen, is_covariate in zip(_seen_together(levels), self._is_covariate, strict=True)
        ]
        has_mean = [~is_covariate for is_covariate in self._is_covariate]
        has_mean[0][levels.split[0]] = False  # a split variable's one mean counts on level 2
        self._mean_counts = [int(mask.sum()) for mask in has_mean]
        self.counts = [
            int(np.tril(modelled).sum()) + means
            for modelled, means in zip(self.modelled, self._mean_counts, strict=True)
        ]

    @cached_property
    def observed(self) -> Array:
        """The data's likelihood-ratio statistics at each draw, shape (3, draws)."""
        runs = self._likelihood.level_map.within.chunks(len(self._draws), self._likelihood.numbers_per_draw)
        return np.hstack([self._statistics(self._data, self.implied.take(run), self.moments) for run in runs])

    @cached_property
    def replicated(self) -> tuple[Array, LevelMoments]:
        """The statistics of replicated data, shape (3, replicates), and their unrestricted moments.

        Each replicate is measured against the draw that made it.
        """
        given_covariates = TwoLevelConditional.of_data(self.levels, only_covariates=True)
        draws = self._draws[:: _DRAWS // _REPLICATES]
        statistics, fits = [], []
        for run in self._likelihood.level_map.within.chunks(len(draws), self._likelihood.numbers_per_draw):
            data = self._simulate(given_covariates, draws[run])
            implied = self._likelihood.observed_moments(draws[run])
            unrestricted = self._maximize(data, implied, self._all_free)
            fits.append(unrestricted)
            statistics.append(self._statistics(data, implied, unrestricted))
        return np.hstack(statistics), LevelMoments(*map(np.concatenate, zip(*fits, strict=True)))

    def baselines(self) -> list[tuple[float, int]]:
        """Return the least statistic and the number of parameters of three models of independent outcomes.

        The outcomes are independent on both levels, then only on level 1, and then only on level 2.
        """
        within_free, between_free = (
            np.eye(len(is_covariate), dtype=bool) | np.outer(is_covariate, is_covariate)
            for is_covariate in self._is_covariate
        )
        within_count, between_count = (
            int((~is_covariate).sum()) + means
            for is_covariate, means in zip(self._is_covariate, self._mean_counts, strict=True)
        )
        return [
            (self._least_statistic(within_free, between_free), within_count + between_count),
            (self._least_statistic(within_free, self._all_between), within_count),
            (self._least_statistic(self._all_within, between_free), between_count),
        ]

    def correlations(self) -> list[Correlations]:
        """Return each level's unrestricted, implied and replicated correlations."""
        _, replicated_moments = self.replicated
        by_level = []
        with np.errstate(all="ignore"):  # a variance on level 2 can be zero
            for level, block in enumerate(self.levels.blocks):
                observed, implied, replicated = (
                    np.nan_to_num(correlations(moments.covariances[level]))
                    for moments in (self.moments, self.implied, replicated_moments)
                )
                by_level.append(
                    Correlations(block, observed[0], implied.mean(axis=0), replicated, self.modelled[level])
                )
        return by_level

    def _simulate(self, given_covariates: TwoLevelConditional, draws: Array) -> Pair[Array]:
        """Simulate a data set at each draw, and return each level's pooled columns."""
        level_map = self._likelihood.level_map
        by_run = []
        for run in level_map.within.chunks(len(draws), given_covariates.numbers_per_draw):
            drawn = given_covariates.draw(level_map(draws[run]), self._rng)
            by_run.append(self.levels.design.statistics(*given_covariates.as_data(drawn)))
        within, between = map(np.concatenate, zip(*by_run, strict=True))
        return within, between

    def _least_statistic(self, within_free: Mask, between_free: Mask) -> float:
        """Return the likelihood-ratio statistic of the best fit in which all other covariances are zero."""
        start = self.moments._replace(
            within_cov=self.moments.within_cov * within_free,
            between_cov=self.moments.between_cov * between_free,
        )
        best = self._maximize(self._data, start, (within_free, between_free))
        return 2 * (self.log_density - float(self._log_density(self._data, best)[0]))

    def _statistics(self, data: Pair[Array], implied: LevelMoments, unrestricted: LevelMoments) -> Array:
        """Return the likelihood-ratio statistics of the implied moments, shape (3, draws)."""
        shapes = [moment.shape for moment in implied]
        unrestricted = LevelMoments(*map(np.broadcast_to, unrestricted, shapes, strict=True))
        # The levels share each split variable's mean, so the unrestricted one keeps the sum that it had.
        split_within, split_between = self.levels.split
        between_mean = unrestricted.between_mean.copy()
        between_mean[:, split_between] += (unrestricted.within_mean - implied.within_mean)[:, split_within]
        within_mean = unrestricted.within_mean.copy()
        within_mean[:, split_within] = implied.within_mean[:, split_within]

        start = implied._replace(between_mean=between_mean, between_cov=unrestricted.between_cov)
        only_within_restricted = self._maximize(data, start, (None, self._all_between))
        start = implied._replace(within_mean=within_mean, within_cov=unrestricted.within_cov)
        only_between_restricted = self._maximize(data, start, (self._all_within, None))
        restricted = [
            self._log_density(data, moments)
            for moments in (implied, only_within_restricted, only_between_restricted)
        ]
        return 2 * (self._log_density(data, unrestricted) - restricted)

    def _log_density(self, data: Pair[Array], moments: LevelMoments) -> Array:
        """Return the log density of pooled columns given their covariates, shape (draws,)."""
        return self._likelihood.given_covariates(self._likelihood.nesting, data, moments).sum(axis=1)

    def _maximize(
        self, data: Pair[Array], start: LevelMoments, free: Free, tolerance: float = _TOLERANCE
    ) -> LevelMoments:
        """Maximize the likelihood over the `free` moments, from each draw of `start` at once.

        `data` has one data set, or one for each draw. The method is Fisher scoring as if the clusters were
        alike, with a shorter step wherever one loses.
        """
        best = LevelMoments(*map(np.array, start))
        log_density = self._likelihood.joint(data, best)
        active = np.arange(len(start.within_mean))  # the draws that have not converged
        step_size = np.ones(len(active))
        for _ in range(_MAX_STEPS):
            active_data = data if len(data[0]) == 1 else (data[0][active], data[1][active])
            try:
                proposal = self._step(active_data, best.take(active), free, step_size[active])
            except np.linalg.LinAlgError:
                raise SemError(
                    "There is no unrestricted fit to compare with: there are too few clusters or cases."
                ) from None
            proposed_log_density = self._likelihood.joint(active_data, proposal)
            gain = np.nan_to_num(proposed_log_density - log_density[active], nan=-np.inf)
            is_better = gain > 0
            for best_moment, proposed_moment in zip(best, proposal, strict=True):
                best_moment[active[is_better]] = proposed_moment[is_better]
            log_density[active] += np.maximum(gain, 0)
            longer = np.minimum(1.2 * step_size[active], 1)
            step_size[active] = np.where(is_better, longer, step_size[active] / 2)
            active = active[np.abs(gain) > tolerance * step_size[active]]
            if not len(active):
                break
        return best

    def _step(self, data: Pair[Array], moments: LevelMoments, free: Free, step_size: Array) -> LevelMoments:
        """Return the moments after one scoring step on each level that is free."""
        solution = self._likelihood.solve(data, moments)
        slopes = solution.slopes()
        within_free, between_free = free
        if within_free is not None:
            moments = self._step_within(moments, slopes, within_free, step_size)
        if between_free is not None:
            moments = self._step_between(moments, slopes, solution, between_free, step_size)
        return moments

    def _step_within(
        self, moments: LevelMoments, slopes: LevelMoments, free: Mask, step_size: Array
    ) -> LevelMoments:
        """Return the moments with those of level 1 moved by one scoring step."""
        cases, clusters = (block.data.size for block in self.levels.blocks)
        mean, cov = moments.within_mean, moments.within_cov
        # The variables on level 1 alone take the others along by their regression on them.
        within_only = np.delete(np.arange(mean.shape[1]), self.levels.split[0])
        mean_residuals = (cov @ slopes.within_mean[:, :, None])[:, within_only] / cases
        mean_change = cov[:, :, within_only] @ np.linalg.solve(submatrix(cov, within_only), mean_residuals)
        cov_change = cov @ (slopes.within_cov * free) @ cov / max(cases - clusters / 2, cases / 2)
        return moments._replace(
            within_mean=mean + step_size[:, None] * mean_change[:, :, 0],
            within_cov=cov + step_size[:, None, None] * cov_change,
        )

    def _step_between(
        self,
        moments: LevelMoments,
        slopes: LevelMoments,
        solution: ClusterSolution,
        free: Mask,
        step_size: Array,
    ) -> LevelMoments:
        """Return the moments with those of level 2 moved by one scoring step, and kept semidefinite."""
        clusters = self.levels.between.data.size
        cov_of_means = np.linalg.inv(solution.between_information / clusters)  # of one cluster
        summed_residuals = (cov_of_means @ slopes.between_mean[:, :, None])[:, :, 0]
        mean = moments.between_mean + step_size[:, None] * summed_residuals / clusters
        # The step is taken where a cluster's means are whitened, and negative eigenvalues are cut off there.
        root = np.linalg.cholesky(cov_of_means * free)
        whitening = np.linalg.inv(root)
        change = root.mT @ (slopes.between_cov * free) @ root / clusters
        eigenvalues, vectors = np.linalg.eigh(
            whitening @ moments.between_cov @ whitening.mT + step_size[:, None, None] * change
        )
        vectors = root @ vectors
        cov = (vectors * np.maximum(eigenvalues, 0)[:, None]) @ vectors.mT * free
        return moments._replace(between_mean=mean, between_cov=cov)


def _seen_together(levels: Levels) -> Pair[Mask]:
    """Return, for each level, which pairs of observed variables some case or cluster has both of."""
    nesting = levels.design.pooled
    within = ~nesting.patterns
    between = ~nesting.profiles
    between[:, levels.split[1]] = True  # the cases show a split variable's part on level 2
    return within.T @ within, between.T @ between
