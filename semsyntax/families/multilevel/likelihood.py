"""One group of a two-level model: its likelihood, and every variable given the data."""

from collections.abc import Iterator

import numpy as np

from semsyntax.families.multilevel.cluster_solution import ClusterSolution, LevelMoments, solution_size
from semsyntax.families.multilevel.levels import Levels
from semsyntax.families.multilevel.nesting import Design, Nesting
from semsyntax.families.normal.statistics import covariate_constant, weighted_patterns
from semsyntax.numeric.latent import simulate_residuals
from semsyntax.numeric.moments import MomentMap, Moments, submatrix
from semsyntax.numeric.sensitivities import MomentDerivatives, Sensitivities
from semsyntax.plan.parts import Block
from semsyntax.support.arrays import Array, Indices

type Pair[Item] = tuple[Item, Item]  # for level 1 and level 2


class LevelMap:
    """Maps values, with any leading axes, to the moments that they imply on both levels."""

    def __init__(self, levels: Levels) -> None:
        self._blocks = levels.blocks
        self.within = MomentMap(levels.within)
        self.between = MomentMap(levels.between)

    def __call__(self, values: Array) -> Pair[Moments]:
        """Return the moments of all the variables of each level."""
        return self.within(values), self.between(values)

    def observed(self, implied: Pair[Moments]) -> LevelMoments:
        """Select the moments of each level's observed variables."""
        within, between = (
            (moments.mean[..., block.observed], submatrix(moments.cov, block.observed))
            for block, moments in zip(self._blocks, implied, strict=True)
        )
        return LevelMoments(*within, *between)


class TwoLevelLikelihood:
    """One group's likelihood, with the latent variables of both levels integrated out.

    As on one level, fixed covariates have their sample moments. `size` is the plan's number of values.
    """

    def __init__(self, levels: Levels, size: int) -> None:
        self.levels = levels
        self.level_map = LevelMap(levels)
        self._sensitivities = [Sensitivities(block, size) for block in levels.blocks]
        self.slots = np.concatenate([sensitivities.slots for sensitivities in self._sensitivities])
        self._covariate_constant = sum(map(covariate_constant, levels.blocks))
        self.nesting = levels.design.pooled
        self.numbers_per_draw = solution_size(self.nesting)

    def observed_moments(self, values: Array) -> LevelMoments:
        """Return the moments that the values imply for each level's observed variables."""
        return self.level_map.observed(self.level_map(values))

    def log_density(self, values: Array) -> Array:
        """Return the log-likelihood given the fixed covariates, shape (...); NaN where it is undefined."""

        def log_densities(draws: Array) -> Array:
            return self.joint(self.levels.statistics, self.observed_moments(draws)) - self._covariate_constant

        return self.level_map.within.map_draws(values, log_densities, self.numbers_per_draw)

    def joint(self, statistics: Pair[Array], moments: LevelMoments) -> Array:
        """Return the log density of pooled columns, covariates included, shape (draws,); NaN if singular."""
        is_singular = moments.is_singular(self.levels.split)
        # The identity stands in at those draws, so that the solves of the others can go on.
        within_cov, between_cov = (
            np.where(is_singular[:, None, None], np.eye(cov.shape[1]), cov) for cov in moments.covariances
        )
        solution = self.solve(statistics, moments._replace(within_cov=within_cov, between_cov=between_cov))
        return np.where(is_singular, np.nan, solution.log_density.sum(axis=1))

    def solve(self, statistics: Pair[Array], moments: LevelMoments) -> ClusterSolution:
        """Return the solves for pooled columns, of the data or of replicates, under these moments."""
        return ClusterSolution(self.nesting, self.levels.split, *statistics, moments)

    def given_covariates(self, nesting: Nesting, columns: Pair[Array], moments: LevelMoments) -> Array:
        """Return the log density of some columns given their covariates, shape (draws, level-2 columns)."""
        split, covariates = self.levels.split, self.levels.exogenous
        joint = ClusterSolution(nesting, split, *columns, moments).log_density
        if not any(covariates):
            return joint
        return joint - ClusterSolution(nesting.only(*covariates), split, *columns, moments).log_density

    def pointwise(self, values: Array) -> Array:
        """Return each cluster's log-likelihood given its covariates, shape (..., clusters)."""
        by_run = [self.over_draws(run, values) for run in cluster_runs(self.levels, 2_000)]
        return np.concatenate(by_run, axis=-1)

    def over_draws(self, run: TwoLevelConditional, values: Array) -> Array:
        """Return the log-likelihoods of a run of clusters given their covariates, shape (..., clusters)."""

        def log_densities(draws: Array) -> Array:
            return self.given_covariates(run.nesting, run.columns, self.observed_moments(draws))

        return self.level_map.within.map_draws(values, log_densities, run.numbers_per_draw)

    def score(self, values: Array) -> Array:
        """Return the gradient of `log_density`, in the shape of `values`."""

        def gradients(draws: Array) -> Array:
            implied = self.level_map(draws)
            slopes = self.solve(self.levels.statistics, self.level_map.observed(implied)).slopes()
            within, between = self._derivatives(implied)
            return (
                within.score(slopes.within_mean, slopes.within_cov) @ self._sensitivities[0].to_values
                + between.score(slopes.between_mean, slopes.between_cov) @ self._sensitivities[1].to_values
            )

        numbers_per_draw = self.numbers_per_draw + len(self.slots) * len(self.levels.within.observed)
        return self.level_map.within.map_draws(values, gradients, numbers_per_draw)

    def information(self, values: Array, exact: bool = False) -> Array:
        """Return the Fisher information at one point, shape (slots, slots).

        It adds that of the deviations within clusters to that of the clusters' means, which is exact for
        complete data.
        """
        implied = self.level_map(values)
        moments = self.level_map.observed(implied)
        within, between = self._derivatives(implied)
        total = np.zeros((len(self.slots), len(self.slots)))
        within_slots = slice(within.a.shape[1])
        for information in self._information_in_deviations(within, moments, exact):
            total[within_slots, within_slots] += information
        for information in self._information_in_means(within, between, moments):
            total += information
        return total

    def _information_in_deviations(
        self, within: MomentDerivatives, moments: LevelMoments, exact: bool
    ) -> Iterator[Array]:
        """Yield, by pattern, what the deviations from the clusters' means reveal of level 1's slots."""
        nesting, sample = self.nesting, self.levels.within.data
        # The mean of each cluster that has cases takes up one of them.
        share = 1 - nesting.clusters_by_type[nesting.size_of_type > 0].sum() / sample.size
        for cases, present in weighted_patterns(sample, exact):
            derivatives = MomentDerivatives(within.a[present], within.b[present], 0 * within.mean[present])
            yield share * cases * derivatives.information(submatrix(moments.within_cov, present))

    def _information_in_means(
        self, within: MomentDerivatives, between: MomentDerivatives, moments: LevelMoments
    ) -> Iterator[Array]:
        """Yield, by size and profile of cluster, what the clusters' means reveal of all the slots."""
        nesting = self.nesting
        # A cluster shows its means of the p level-1 variables, and then those of the q on level 2 that it
        # has values of. These matrices add each level's variables to that vector.
        p, q = len(moments.within_mean), len(moments.between_mean)
        place_within = np.eye(p + q, p)
        place_between = np.eye(p + q, q, -p)
        place_between[self.levels.split] = 1
        kinds, kind_of_type = np.unique(
            np.column_stack([_rounded(nesting.size_of_type), nesting.profile_of]), axis=0, return_inverse=True
        )
        clusters_by_kind = np.bincount(kind_of_type.ravel(), nesting.clusters_by_type)
        for (size, profile), clusters in zip(kinds, clusters_by_kind, strict=True):
            present = np.append(np.full(p, size > 0), ~nesting.profiles[int(profile)])
            from_within, from_between = place_within[present], place_between[present]
            cases = max(size, 1)
            derivatives = MomentDerivatives(
                np.hstack([from_within @ within.a, from_between @ between.a]),
                np.hstack([from_within @ within.b / cases, from_between @ between.b]),
                np.hstack([from_within @ within.mean, from_between @ between.mean]),
            )
            cov = (
                from_within @ moments.within_cov @ from_within.T / cases
                + from_between @ moments.between_cov @ from_between.T
            )
            yield clusters * derivatives.information(cov)

    def covariances(self, values: Array) -> list[Array]:
        """Return each level's covariance matrix of observed variables, as a cluster of one case shows it."""
        within_cov, between_cov = self.observed_moments(values).covariances
        split_within, split_between = self.levels.split
        between_cov[np.ix_(split_between, split_between)] += submatrix(within_cov, split_within)
        return [within_cov, between_cov]

    def _derivatives(self, implied: Pair[Moments]) -> list[MomentDerivatives]:
        """Return, for each level, the derivatives of its observed variables' moments by its slots."""
        by_level = zip(self._sensitivities, implied, self.levels.blocks, strict=True)
        return [sensitivities(moments, block.observed) for sensitivities, moments, block in by_level]


class TwoLevelConditional:
    """The distribution of every variable, given the values that some cases and clusters have.

    `within` is cases by observed variables and `between` clusters by observed variables, both with NaN.
    Results are pairs of the shapes (draws, variables, cases) and (draws, variables, clusters).
    """

    def __init__(self, levels: Levels, within: Array, cluster_of_case: Indices, between: Array) -> None:
        self._levels = levels
        self._map = LevelMap(levels)
        self.cases = within
        self.cluster_of_case = cluster_of_case
        design = Design(within, cluster_of_case, between)
        self.nesting = design.unpooled
        self._case_order = design.case_order
        self.columns = np.nan_to_num(within[self._case_order].T), np.nan_to_num(between.T)
        self.numbers_per_draw = solution_size(self.nesting) + len(within) * len(levels.within.names)

    @classmethod
    def of_data(cls, levels: Levels, only_covariates: bool = False) -> TwoLevelConditional:
        """Condition on the fitted data, or only on their covariates."""
        within, between = (block.data.cases for block in levels.blocks)
        if only_covariates:
            within, between = map(_only_columns, (within, between), levels.exogenous, strict=True)
        return cls(levels, within, levels.cluster_of_case, between)

    def residuals(self, implied: Pair[Moments], rng: np.random.Generator | None) -> Pair[Array]:
        """Draw every variable's residual given the data, or with no `rng`, return their conditional means.

        They are simulated without regard to the data, and then corrected by their regression on the data.
        """
        within_block, between_block = self._levels.blocks
        within_moments, between_moments = implied
        within_columns, between_columns = self.columns
        within_noise = _unconditional_residuals(within_block, within_moments, within_columns.shape[1], rng)
        between_noise = _unconditional_residuals(
            between_block, between_moments, between_columns.shape[1], rng
        )

        # The data, less the total effects of the simulated residuals on them.
        within_effects = within_moments.total[:, within_block.observed]
        between_effects = between_moments.total[:, between_block.observed]
        within = within_columns - within_effects @ within_noise
        between = between_columns - between_effects @ between_noise
        split_within, split_between = self._levels.split
        within[:, split_within] += between[:, split_between][:, :, self.nesting.owner]

        solution = ClusterSolution(
            self.nesting, self._levels.split, within, between, self._map.observed(implied)
        )
        within_change = within_moments.residual @ within_effects.mT @ solution.within_precision_residual
        between_change = between_moments.residual @ between_effects.mT @ solution.between_precision_residual
        input_order = np.argsort(self._case_order)
        return (within_noise + within_change)[:, :, input_order], between_noise + between_change

    def draw(self, implied: Pair[Moments], rng: np.random.Generator | None) -> Pair[Array]:
        """Draw every variable given the data, or with no `rng`, return their conditional means.

        A split variable has its part on each level.
        """
        within, between = map(_from_residuals, implied, self.residuals(implied, rng), strict=True)
        return within, between

    def as_data(self, drawn: Pair[Array]) -> Pair[Array]:
        """Select the observed variables, with both parts of each split variable added up on level 1."""
        split_within, split_between = self._levels.split
        within = drawn[0][:, self._levels.within.observed]
        between = drawn[1][:, self._levels.between.observed]
        within[:, split_within] += between[:, split_between][:, :, self.cluster_of_case]
        return within, between


def _only_columns(cases: Array, columns: list[int]) -> Array:
    """Return the cases with NaN in every other column."""
    return np.where(np.isin(np.arange(cases.shape[1]), columns), cases, np.nan)


def _unconditional_residuals(
    block: Block, moments: Moments, units: int, rng: np.random.Generator | None
) -> Array:
    """Simulate a block's residuals, shape (draws, variables, units); with no `rng`, return zeros."""
    if rng is None:
        return np.zeros((*moments.mean.shape, units))
    return simulate_residuals(block, moments, units, rng)


def _from_residuals(moments: Moments, residuals: Array) -> Array:
    """Return the variables that have these residuals, shape (draws, variables, units)."""
    return moments.mean[:, :, None] + moments.total @ residuals


def cluster_runs(levels: Levels, cases: int) -> Iterator[TwoLevelConditional]:
    """Yield runs of consecutive clusters with about this many cases, which come in order of cluster."""
    within, between = (block.data.cases for block in levels.blocks)
    order = levels.case_order
    cluster = levels.cluster_of_case[order]
    starts = np.append(0, np.unique(cluster[::cases])[1:])
    for start, end in zip(starts, np.append(starts[1:], len(between)), strict=True):
        members = slice(*np.searchsorted(cluster, [start, end]))
        yield TwoLevelConditional(
            levels, within[order[members]], cluster[members] - start, between[start:end]
        )


def draw_levels(levels: Levels, values: Array, rng: np.random.Generator) -> list[Pair[Array]]:
    """Draw every variable and its residual given the data: by level, two of shape (units, variables).

    On level 1 a split variable has both its parts.
    """
    conditional = TwoLevelConditional.of_data(levels)
    implied = LevelMap(levels)(values[None])
    within_residuals, between_residuals = conditional.residuals(implied, rng)
    within = _from_residuals(implied[0], within_residuals)
    between = _from_residuals(implied[1], between_residuals)
    within[:, levels.within.observed] = conditional.as_data((within, between))[0]
    return [(within[0].T, within_residuals[0].T), (between[0].T, between_residuals[0].T)]


def _rounded(sizes: Array) -> Array:
    """Round the sizes of clusters to two significant digits, which leaves few distinct ones."""
    unit = 10 ** np.maximum(np.floor(np.log10(np.maximum(sizes, 1))) - 1, 0)
    return np.round(sizes / unit) * unit


def covariate_log_density(levels: Levels, values: Array) -> Array:
    """Return the log density of a group's modelled covariates given the rest, for each row of `values`."""
    likelihood = TwoLevelLikelihood(levels, values.shape[1])
    nesting = likelihood.nesting.only(*levels.exogenous)

    def log_densities(draws: Array) -> Array:
        moments = likelihood.observed_moments(draws)
        return ClusterSolution(nesting, levels.split, *levels.statistics, moments).log_density.sum(axis=1)

    of_all_covariates = likelihood.level_map.within.map_draws(
        values, log_densities, likelihood.numbers_per_draw
    )
    return of_all_covariates - sum(map(covariate_constant, levels.blocks))
