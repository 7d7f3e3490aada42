"""One group of a two-level model: its likelihood, and every variable given the data."""

from collections.abc import Iterator

import numpy as np

from semsyntax.families.multilevel.cluster_solution import ClusterSolution, LevelMoments, work_of
from semsyntax.families.multilevel.levels import Levels
from semsyntax.families.multilevel.nesting import Design, Nesting
from semsyntax.families.normal.statistics import covariate_constant, representatives
from semsyntax.numeric.latent import simulate_residuals
from semsyntax.numeric.moments import MomentMap, Moments, submatrix
from semsyntax.numeric.sensitivities import MomentDerivatives, Sensitivities
from semsyntax.support.arrays import Array, Indices

type Pair[Item] = tuple[Item, Item]  # for level 1 and level 2


class LevelMap:
    """Values to the moments of both levels."""

    def __init__(self, levels: Levels) -> None:
        self._blocks = levels.blocks
        self.within, self.between = map(MomentMap, levels.blocks)

    def __call__(self, values: Array) -> Pair[Moments]:
        return self.within(values), self.between(values)

    def observed(self, implied: Pair[Moments]) -> LevelMoments:
        within, between = (
            (own.mean[..., block.observed], submatrix(own.cov, block.observed))
            for block, own in zip(self._blocks, implied, strict=True)
        )
        return LevelMoments(*within, *between)


class TwoLevelLikelihood:
    """Both levels are integrated out. As on one level, fixed covariates have their sample moments."""

    def __init__(self, levels: Levels, size: int) -> None:
        self.levels, self.map = levels, LevelMap(levels)
        self._sensitivities = [Sensitivities(block, size) for block in levels.blocks]
        self.slots = np.concatenate([own.slots for own in self._sensitivities])
        self._of_covariates = sum(map(covariate_constant, levels.blocks))
        self.nesting = levels.design.pooled
        self.work = work_of(self.nesting)

    def observed_moments(self, values: Array) -> LevelMoments:
        return self.map.observed(self.map(values))

    def log_density(self, values: Array) -> Array:
        def work(draws: Array) -> Array:
            return self.joint(self.levels.statistics, self.observed_moments(draws)) - self._of_covariates

        return self.map.within.over(values, work, self.work)

    def joint(self, statistics: Pair[Array], at: LevelMoments) -> Array:
        """The log density of pooled columns, covariates included; NaN where a matrix is singular."""
        singular = at.is_singular(self.levels.split)
        safe = [np.where(singular[:, None, None], np.eye(cov.shape[1]), cov) for cov in at[1::2]]
        solved = self.solve(statistics, at._replace(within_cov=safe[0], between_cov=safe[1]))
        return np.where(singular, np.nan, solved.log_density.sum(axis=1))

    def solve(self, statistics: Pair[Array], at: LevelMoments) -> ClusterSolution:
        return ClusterSolution(self.nesting, self.levels.split, *statistics, at)

    def given_covariates(self, nesting: Nesting, columns: Pair[Array], at: LevelMoments) -> Array:
        """Draws by level-2 columns."""
        split, given = self.levels.split, self.levels.exogenous
        total = ClusterSolution(nesting, split, *columns, at).log_density
        return (
            total - ClusterSolution(nesting.only(*given), split, *columns, at).log_density
            if any(given)
            else total
        )

    def pointwise(self, values: Array) -> Array:
        """With clusters along the last axis."""
        parts = [self.over_draws(run, values) for run in cluster_runs(self.levels, 2_000)]
        return np.concatenate(parts, axis=-1)

    def over_draws(self, run: TwoLevelConditional, values: Array) -> Array:
        def work(draws: Array) -> Array:
            return self.given_covariates(run.nesting, run.columns, self.observed_moments(draws))

        return self.map.within.over(values, work, run.work)

    def score(self, values: Array) -> Array:
        def work(draws: Array) -> Array:
            implied = self.map(draws)
            slopes = self.solve(self.levels.statistics, self.map.observed(implied)).slopes()
            by_level = zip(self._moves(implied), (slopes[:2], slopes[2:]), self._sensitivities, strict=True)
            return np.sum([moves.score(*own) @ found.to_values for moves, own, found in by_level], axis=0)

        return self.map.within.over(
            values, work, self.work + len(self.slots) * len(self.levels.within.observed)
        )

    def information(self, values: Array, exact: bool = False) -> Array:
        """From the deviations within clusters, and from the clusters' means. Exact for complete data."""
        implied, nesting = self.map(values), self.nesting
        at, (within, between), (lower, upper) = (
            self.map.observed(implied),
            self._moves(implied),
            self.levels.split,
        )
        sample, count = self.levels.within.data, within.a.shape[1]
        sizes = np.bincount(nesting.cells[:, 0], nesting.cells[:, 2], len(nesting.profile_of))
        share = 1 - nesting.clusters_by_type[sizes > 0].sum() / sample.size
        total = np.zeros((len(self.slots), len(self.slots)))
        for cases, present in representatives(sample, exact):
            moves = MomentDerivatives(within.a[present], within.b[present], 0 * within.mean[present])
            total[:count, :count] += share * cases * moves.information(submatrix(at.within_cov, present))

        # A cluster's means of the level-1 variables, and then the variables of level 2 alone.
        p, q = len(at.within_mean), len(at.between_mean)
        place_within, place_between = np.eye(p + q, p), np.eye(p + q, q, -p)
        place_between[lower, upper] = 1
        kinds, kind_of = np.unique(
            np.column_stack([_rounded(sizes), nesting.profile_of]), axis=0, return_inverse=True
        )
        for (size, profile), clusters in zip(
            kinds, np.bincount(kind_of.ravel(), nesting.clusters_by_type), strict=True
        ):
            present = np.append(np.full(p, size > 0), ~nesting.profiles[int(profile)])
            first, second, n = place_within[present], place_between[present], max(size, 1)
            moves = MomentDerivatives(
                *(
                    np.hstack([first @ one / divisor, second @ two])
                    for one, two, divisor in zip(within, between, (1, n, 1), strict=True)
                )
            )
            total += clusters * moves.information(
                first @ at.within_cov @ first.T / n + second @ at.between_cov @ second.T
            )
        return total

    def covariances(self, values: Array) -> list[Array]:
        """By level, those of the observed variables, as a cluster of one shows them."""
        at, (lower, upper) = self.observed_moments(values), self.levels.split
        at.between_cov[np.ix_(upper, upper)] += submatrix(at.within_cov, lower)
        return [at.within_cov, at.between_cov]

    def _moves(self, implied: Pair[Moments]) -> list[MomentDerivatives]:
        by_level = zip(self._sensitivities, implied, self.levels.blocks, strict=True)
        return [found(own, block.observed) for found, own, block in by_level]


class TwoLevelConditional:
    """Given what these cases and clusters have. Results are, for each level, draws by variables by those."""

    def __init__(self, levels: Levels, within: Array, cluster: Indices, between: Array) -> None:
        self._levels, self._map, self.cluster_of_case = levels, LevelMap(levels), cluster
        design = Design(within, cluster, between)
        self.cases, self.nesting, self._order = within, design.each, design.case_order
        self.columns = np.nan_to_num(within[self._order].T), np.nan_to_num(between.T)
        self.work = work_of(self.nesting) + len(within) * len(levels.within.names)

    @classmethod
    def of_data(cls, levels: Levels, only_covariates: bool = False) -> TwoLevelConditional:
        within, between = (
            np.where(
                np.isin(np.arange(len(block.observed)), given) | (not only_covariates),
                block.data.cases,
                np.nan,
            )
            for block, given in zip(levels.blocks, levels.exogenous, strict=True)
        )
        return cls(levels, within, levels.cluster_of_case, between)

    def residuals(self, implied: Pair[Moments], rng: np.random.Generator | None) -> Pair[Array]:
        """Simulates them, and corrects them by their regression on the data. With no `rng`, their means."""
        blocks, (lower, upper) = self._levels.blocks, self._levels.split
        noise = [
            np.zeros((*own.mean.shape, columns.shape[1]))
            if rng is None
            else simulate_residuals(block, own, columns.shape[1], rng)
            for block, own, columns in zip(blocks, implied, self.columns, strict=True)
        ]
        totals = [own.total[:, block.observed] for block, own in zip(blocks, implied, strict=True)]
        within, between = (
            columns - total @ own for columns, total, own in zip(self.columns, totals, noise, strict=True)
        )
        within[:, lower] += between[:, upper][:, :, self.nesting.owner]
        solved = ClusterSolution(
            self.nesting, self._levels.split, within, between, self._map.observed(implied)
        )
        first, second = (
            own + level.residual @ total.mT @ pull
            for own, level, total, pull in zip(
                noise, implied, totals, (solved.within_pull, solved.between_pull), strict=True
            )
        )
        return first[:, :, np.argsort(self._order)], second

    def draw(self, implied: Pair[Moments], rng: np.random.Generator | None) -> Pair[Array]:
        """A variable that is on both levels has its part on each."""
        within, between = (
            own.mean[:, :, None] + own.total @ residuals
            for own, residuals in zip(implied, self.residuals(implied, rng), strict=True)
        )
        return within, between

    def as_data(self, drawn: Pair[Array]) -> Pair[Array]:
        """The observed variables, with the parts of each added up on level 1."""
        (lower, upper), blocks = self._levels.split, self._levels.blocks
        within, between = (own[:, block.observed] for own, block in zip(drawn, blocks, strict=True))
        within[:, lower] += between[:, upper][:, :, self.cluster_of_case]
        return within, between


def cluster_runs(levels: Levels, cases: int) -> Iterator[TwoLevelConditional]:
    """Consecutive clusters, with about this many cases at a time. The cases come in order of cluster."""
    within, between, order = levels.within.data.cases, levels.between.data.cases, levels.case_order
    cluster = levels.cluster_of_case[order]
    starts = np.append(0, np.unique(cluster[::cases])[1:])
    for start, end in zip(starts, np.append(starts[1:], len(between)), strict=True):
        own = slice(*np.searchsorted(cluster, [start, end]))
        yield TwoLevelConditional(levels, within[order[own]], cluster[own] - start, between[start:end])


def draw_levels(levels: Levels, values: Array, rng: np.random.Generator) -> list[Pair[Array]]:
    """For each level, as `latent.draw_cases`. On level 1 an observed variable has both its parts."""
    conditional, implied = TwoLevelConditional.of_data(levels), LevelMap(levels)(values[None])
    residuals = conditional.residuals(implied, rng)
    within, between = (
        own.mean[:, :, None] + own.total @ e for own, e in zip(implied, residuals, strict=True)
    )
    within[:, levels.within.observed] = conditional.as_data((within, between))[0]
    return [(own[0].T, e[0].T) for own, e in zip((within, between), residuals, strict=True)]


def _rounded(sizes: Array) -> Array:
    """Large clusters to two digits, which leaves few sizes."""
    unit = 10 ** np.maximum(np.floor(np.log10(np.maximum(sizes, 1))) - 1, 0)
    return np.round(sizes / unit) * unit


def covariate_log_density(levels: Levels, values: Array) -> Array:
    """Return the log density of a group's modelled covariates given the rest, for each row of `values`."""
    likelihood = TwoLevelLikelihood(levels, values.shape[1])
    nesting = likelihood.nesting.only(*levels.exogenous)

    def work(draws: Array) -> Array:
        return ClusterSolution(
            nesting, levels.split, *levels.statistics, likelihood.observed_moments(draws)
        ).log_density.sum(axis=1)

    return likelihood.map.within.over(values, work, likelihood.work) - sum(
        map(covariate_constant, levels.blocks)
    )
