"""A two-level group's unrestricted moments, and how far from them the model's lie: in all, and on each level.

A level is judged with the other left unrestricted (Ryu and West 2009).
"""

from functools import cached_property

import numpy as np

from semsyntax.errors import SemError
from semsyntax.families.multilevel.cluster_solution import LevelMoments
from semsyntax.families.multilevel.levels import Levels
from semsyntax.families.multilevel.likelihood import Pair, TwoLevelConditional, TwoLevelLikelihood
from semsyntax.numeric.moments import correlations, submatrix
from semsyntax.posterior.residuals import Correlations
from semsyntax.support.arrays import Array, Mask

_DRAWS, _REPLICATES = 400, 200
_MAX_STEPS = 500
_TOLERANCE = 1e-3  # of the log-likelihood, in one step

type Free = Pair[Mask | None]  # by level: the covariances that may move, with the means; or None for nothing


class SaturatedLevels:
    """Statistics come for the whole model, for level 1 and for level 2, in that order."""

    def __init__(self, levels: Levels, draws: Array, rng: np.random.Generator) -> None:
        self.levels, self.rng = levels, rng
        self._likelihood = TwoLevelLikelihood(levels, draws.shape[1])
        self._draws = draws[np.linspace(0, len(draws), min(_DRAWS, len(draws)), endpoint=False).astype(int)]
        self.implied = self._likelihood.observed_moments(self._draws)
        self._data = levels.statistics[0][None], levels.statistics[1][None]
        self._all = (
            np.ones(self.implied.within_cov.shape[1:], bool),
            np.ones(self.implied.between_cov.shape[1:], bool),
        )
        start = LevelMoments(*(part.mean(axis=0, keepdims=True) for part in self.implied))
        self.moments = self._maximize(self._data, start, self._all, _TOLERANCE / 1000)
        self.log_density = float(self._log_density(self._data, self.moments)[0])

        nesting = levels.design.pooled
        present = ~nesting.patterns, ~nesting.profiles
        present[1][:, levels.split[1]] = True
        self._given = [
            np.isin(np.arange(own.shape[1]), at) for own, at in zip(present, levels.exogenous, strict=True)
        ]
        self.modelled = [
            (own.T @ own) & ~np.outer(given, given) for own, given in zip(present, self._given, strict=True)
        ]
        self.means = [~given for given in self._given]  # those that are a level's own moments
        self.means[0][levels.split[0]] = False
        self.counts = [
            int(np.tril(own).sum() + means.sum())
            for own, means in zip(self.modelled, self.means, strict=True)
        ]

    @cached_property
    def observed(self) -> Array:
        """The likelihood-ratio statistics at each draw."""
        parts = self._likelihood.map.within.chunks(len(self._draws), self._likelihood.work)
        return np.hstack(
            [self._statistics(self._data, self.implied.take(part), self.moments) for part in parts]
        )

    @cached_property
    def replicated(self) -> tuple[Array, LevelMoments]:
        """The same for replicates, each against the draw that made it; their unrestricted moments."""
        design, draws = TwoLevelConditional.of_data(self.levels, True), self._draws[:: _DRAWS // _REPLICATES]
        moments, statistics, fits = self._likelihood.map, [], []
        for part in moments.within.chunks(len(draws), self._likelihood.work):
            data = [
                self.levels.design.statistics(
                    *design.as_data(design.draw(moments(draws[part[own]]), self.rng))
                )
                for own in moments.within.chunks(len(part), design.work)
            ]
            within, between = map(np.concatenate, zip(*data, strict=True))
            at = self._likelihood.observed_moments(draws[part])
            fits.append(self._maximize((within, between), at, self._all))
            statistics.append(self._statistics((within, between), at, fits[-1]))
        return np.hstack(statistics), LevelMoments(*map(np.concatenate, zip(*fits, strict=True)))

    def baselines(self) -> list[tuple[float, int]]:
        """With independent outcomes: the least statistic, and the number of parameters."""
        apart = [np.eye(len(given), dtype=bool) | np.outer(given, given) for given in self._given]
        sizes = [
            int((~given).sum() + means.sum()) for given, means in zip(self._given, self.means, strict=True)
        ]
        found = []
        for free, size in zip(
            ((apart[0], apart[1]), (apart[0], self._all[1]), (self._all[0], apart[1])),
            (sum(sizes), *sizes),
            strict=True,
        ):
            start = self.moments._replace(
                within_cov=self.moments.within_cov * free[0], between_cov=self.moments.between_cov * free[1]
            )
            best = self._log_density(self._data, self._maximize(self._data, start, free))
            found.append((2 * (self.log_density - float(best[0])), size))
        return found

    def correlations(self) -> list[Correlations]:
        every = self.moments, self.implied, self.replicated[1]
        with np.errstate(all="ignore"):  # a variance on level 2 can be zero
            return [
                Correlations(block, observed[0], expected.mean(axis=0), replicated, modelled)
                for at, block, modelled in zip((1, 3), self.levels.blocks, self.modelled, strict=True)
                for observed, expected, replicated in [
                    [np.nan_to_num(correlations(own[at])) for own in every]
                ]
            ]

    def _statistics(self, data: Pair[Array], at: LevelMoments, best: LevelMoments) -> Array:
        best = LevelMoments(*(np.broadcast_to(own, part.shape) for own, part in zip(best, at, strict=True)))
        # The levels share each split variable's mean, so the unrestricted one keeps the sum that it had.
        (lower, upper), between_mean, within_mean = (
            self.levels.split,
            best.between_mean.copy(),
            best.within_mean.copy(),
        )
        between_mean[:, upper] += (best.within_mean - at.within_mean)[:, lower]
        within_mean[:, lower] = at.within_mean[:, lower]
        of_within = self._maximize(
            data, LevelMoments(*at[:2], between_mean, best.between_cov), (None, self._all[1])
        )
        of_between = self._maximize(
            data, LevelMoments(within_mean, best.within_cov, *at[2:]), (self._all[0], None)
        )
        return 2 * (
            self._log_density(data, best)
            - [self._log_density(data, own) for own in (at, of_within, of_between)]
        )

    def _log_density(self, data: Pair[Array], at: LevelMoments) -> Array:
        return self._likelihood.given_covariates(self._likelihood.nesting, data, at).sum(axis=1)

    def _maximize(
        self, data: Pair[Array], start: LevelMoments, free: Free, tolerance: float = _TOLERANCE
    ) -> LevelMoments:
        """By scoring as if the clusters were alike, with a shorter step wherever one loses."""
        best, active = LevelMoments(*map(np.array, start)), np.arange(len(start.within_mean))
        height, length = self._likelihood.joint(data, best), np.ones(len(active))
        for _ in range(_MAX_STEPS):
            own = data if len(data[0]) == 1 else (data[0][active], data[1][active])
            try:
                moved = self._step(own, best.take(active), free, length[active])
            except np.linalg.LinAlgError:
                raise SemError(
                    "There is no unrestricted fit to compare with: there are too few clusters or cases."
                ) from None
            gain = np.nan_to_num(self._likelihood.joint(own, moved) - height[active], nan=-np.inf)
            for kept, found in zip(best, moved, strict=True):
                kept[active[gain > 0]] = found[gain > 0]
            height[active] += np.maximum(gain, 0)
            length[active] = np.where(gain > 0, np.minimum(1.2 * length[active], 1), length[active] / 2)
            if not len(active := active[np.abs(gain) > tolerance * length[active]]):
                break
        return best

    def _step(self, data: Pair[Array], at: LevelMoments, free: Free, length: Array) -> LevelMoments:
        solved = self._likelihood.solve(data, at)
        slopes, (cases, clusters) = solved.slopes(), (block.data.size for block in self.levels.blocks)
        within_mean, within_cov, between_mean, between_cov = at
        if free[0] is not None:
            # The variables on level 1 alone take the others along by their regression on them.
            own = np.delete(np.arange(within_mean.shape[1]), self.levels.split[0])
            gaps = (within_cov @ slopes.within_mean[:, :, None])[:, own] / cases
            moves = within_cov[:, :, own] @ np.linalg.solve(submatrix(within_cov, own), gaps)
            within_mean = within_mean + length[:, None] * moves[:, :, 0]
            change = (
                within_cov @ (slopes.within_cov * free[0]) @ within_cov / max(cases - clusters / 2, cases / 2)
            )
            within_cov = within_cov + length[:, None, None] * change
        if free[1] is not None:
            spread = np.linalg.inv(solved.between_information / clusters)  # of one cluster's means
            between_mean = (
                between_mean
                + length[:, None] * (spread @ slopes.between_mean[:, :, None])[:, :, 0] / clusters
            )
            root = np.linalg.cholesky(spread * free[1])
            whitening = np.linalg.inv(root)
            change = root.mT @ (slopes.between_cov * free[1]) @ root / clusters
            values, vectors = np.linalg.eigh(
                whitening @ between_cov @ whitening.mT + length[:, None, None] * change
            )
            vectors = root @ vectors
            between_cov = (vectors * np.maximum(values, 0)[:, None]) @ vectors.mT * free[1]
        return LevelMoments(within_mean, within_cov, between_mean, between_cov)
