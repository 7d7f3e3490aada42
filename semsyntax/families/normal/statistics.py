"""A block's data as pseudo-cases, real or replicated, of which there are few however many cases."""

from functools import cached_property

import numpy as np

from semsyntax.data.sample import Sample, pseudo_cases
from semsyntax.numeric.missing import Missingness
from semsyntax.numeric.moments import diagonal, submatrix
from semsyntax.plan.parts import Block
from semsyntax.support.arrays import Array, Indices

_REPRESENTATIVES = 24  # about how many missing-data patterns are sampled for the expected information
_MAX_EM_STEPS = 2_000
_EM_TOLERANCE = 1e-5  # about the gain in log-likelihood from one more step


class Statistics:
    """The sufficient statistics of a block's p observed variables, as columns of pseudo-cases.

    For each missing-data pattern, `missing` has the variables that it lacks, and `roots` has its pseudo-cases
    under a row for the intercept, shape (1 + p, its columns). `self.cases` has them all, shape (p, columns).
    The methods take such cases, or a set for each draw, with means (draws, p) and covariances (draws, p, p).
    """

    def __init__(self, block: Block, missing: list[Indices], roots: list[Array]) -> None:
        self._covariates = block.exogenous
        self._case_count = block.data.size
        joined = np.hstack(roots)
        absent = np.zeros((len(missing), len(block.observed)), dtype=bool)
        for pattern, variables in enumerate(missing):
            absent[pattern, variables] = True
        widths = [root.shape[1] for root in roots]
        self.cases = joined[1:]
        self.missingness = Missingness(np.repeat(absent, widths, axis=0).T, joined[0])

    @classmethod
    def observed(cls, block: Block) -> Statistics:
        """Return the statistics of a block's own data."""
        sample = block.data
        if not sample.patterns:
            return cls(block, [np.arange(0)], [np.sqrt(sample.size) * sample.moment_root()])
        complete = sample.complete_pattern
        roots = [pseudo_cases(sample.cases[complete.members]), *sample.pseudo_cases]
        return cls(block, [pattern.missing for pattern in (complete, *sample.patterns)], roots)

    @cached_property
    def covariate_missingness(self) -> Missingness:
        """The missingness of the covariates alone."""
        return self.missingness.select(self._covariates)

    def log_density(self, cases: Array, mean: Array, cov: Array) -> Array:
        """Return the log-likelihood given the covariates that each case has, shape (draws,)."""
        covariates = self._covariates
        residuals = self.missingness.centre(cases, mean)
        total = self.missingness.log_density(residuals, cov)
        if covariates:
            total -= self.covariate_missingness.log_density(
                residuals[:, covariates], submatrix(cov, covariates)
            )
        return total.sum(axis=1)

    def saturated(self, cases: Array, mean: Array, cov: Array) -> tuple[Array, Array]:
        """Return the unrestricted means and covariances of greatest likelihood, by EM from these ones."""
        for _ in range(_MAX_EM_STEPS):
            residuals = self.missingness.centre(cases, mean)
            mean_change, scatter = self.missingness.expected_moments(residuals, np.linalg.inv(cov))
            previous_cov = cov
            mean = mean + mean_change
            cov = scatter - mean_change[:, :, None] * mean_change[:, None, :]

            # The step's gain in log-likelihood for one case, as if the variables were uncorrelated.
            variances = diagonal(cov)
            cov_change = np.square(cov - previous_cov) / (variances[:, :, None] * variances[:, None, :])
            gain = cov_change.sum(axis=(1, 2)) / 4 + (np.square(mean_change) / variances).sum(axis=1) / 2
            if self.missingness.is_complete or self._case_count * gain.mean() < _EM_TOLERANCE:
                break
        return mean, cov


class Replicates(Statistics):
    """Simulates the pseudo-cases of new data with the same covariates and the same missing cells.

    In each pattern, rotate the cases so that the first few carry the intercept and the covariates. The rest
    hold only noise, and Bartlett's decomposition puts that in as many columns as there are variables.
    """

    def __init__(self, block: Block) -> None:
        sample = block.data
        size = len(block.observed)
        covariates = block.exogenous
        patterns = [sample.complete_pattern, *sample.patterns]
        # A pattern's design is the pseudo-cases of its intercept and its covariates.
        if sample.patterns:
            designs = [
                pseudo_cases(np.nan_to_num(sample.cases[np.ix_(pattern.members, covariates)]))
                for pattern in patterns
            ]
        else:
            of_covariates = sample.select(tuple(sample.names[column] for column in covariates))
            designs = [np.sqrt(sample.size) * of_covariates.moment_root()]
        roots, is_normal, degrees = [], [], []
        for pattern, design in zip(patterns, designs, strict=True):
            design_width = design.shape[1]
            noise_cases = len(pattern.members) - design_width
            width = design_width + min(noise_cases, size)
            root = np.zeros((1 + size, width))
            root[[0, *np.add(covariates, 1).astype(int)], :design_width] = design
            roots.append(root)
            is_normal.append(np.tri(size, width, design_width - 1, dtype=bool))
            degrees.append(np.eye(size, width, design_width) * (noise_cases - np.arange(size))[:, None])
        super().__init__(block, [pattern.missing for pattern in patterns], roots)
        # Where the noise is standard normal, and its degrees of freedom where it is a chi variate.
        self._is_normal = np.hstack(is_normal)
        self._degrees = np.hstack(degrees)

    def noise(self, count: int, rng: np.random.Generator) -> Array:
        """Draw the pseudo-cases of `count` standard normal data sets, shape (count, p, columns)."""
        z = rng.standard_normal((count, *self._is_normal.shape)) * self._is_normal
        on_diagonal = self._degrees > 0
        z[:, on_diagonal] = np.sqrt(rng.chisquare(self._degrees[on_diagonal], (count, on_diagonal.sum())))
        return z

    def simulate(self, mean: Array, cov: Array, noise: Array) -> Array:
        """Turn `noise` into pseudo-cases with each draw's moments, given the real covariates."""
        cases = mean[:, :, None] * self.missingness.ones + np.linalg.cholesky(cov) @ noise
        covariates = self._covariates
        if not covariates:
            return cases
        # Move the simulated covariates to the real ones, and the rest by their regression on them.
        precision = np.linalg.inv(submatrix(cov, covariates))
        discrepancy = self.cases[covariates] - cases[:, covariates]
        discrepancy = self.covariate_missingness.complete(discrepancy, precision).residuals
        return cases + cov[:, :, covariates] @ precision @ discrepancy


def covariate_constant(block: Block) -> float:
    """Return the log density of the fixed covariates, at their sample moments."""
    sample = block.data
    count = len(block.structure.covariates)
    log_det = np.linalg.slogdet(sample.cov[:count, :count]).logabsdet
    return float(-0.5 * sample.size * (count * (np.log(2 * np.pi) + 1) + log_det))


def weighted_patterns(sample: Sample, exact: bool) -> list[tuple[float, Indices]]:
    """List the missing-data patterns, each as its weight in cases and the columns that it has.

    Unless `exact`, they are a systematic sample, with any others that have a pair of variables that it lacks.
    """
    counts = np.array([sample.complete_count, *(len(pattern.members) for pattern in sample.patterns)])
    all_columns = np.arange(len(sample.names))
    present = [all_columns, *(np.delete(all_columns, pattern.missing) for pattern in sample.patterns)]
    weights = counts.astype(float)
    if not exact and len(counts) > _REPRESENTATIVES:
        step = sample.size / _REPRESENTATIVES
        weights = np.diff(np.floor(np.cumsum(counts) / step + 0.5), prepend=0) * step
    covered = np.zeros((len(all_columns), len(all_columns)), dtype=bool)
    for index in np.argsort(-weights, kind="stable"):
        pairs = np.ix_(present[index], present[index])
        if counts[index] and not covered[pairs].all():
            weights[index] = weights[index] or counts[index]
            covered[pairs] = True
    return [(weight, columns) for weight, columns in zip(weights, present, strict=True) if weight]
