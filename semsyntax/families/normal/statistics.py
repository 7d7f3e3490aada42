"""A block's data as pseudo-cases, real or replicated, of which there are few however many cases."""

from functools import cached_property

import numpy as np

from semsyntax.data.sample import Sample, pseudo_cases
from semsyntax.numeric.missing import Columns
from semsyntax.numeric.moments import diagonal, submatrix
from semsyntax.plan.parts import Block
from semsyntax.support.arrays import Array, Indices

_REPRESENTATIVES = 24  # patterns, for the expected information
_MAX_EM_STEPS = 2_000
_EM_TOLERANCE = 1e-5  # about the gain in log-likelihood from one more step


class Statistics:
    """Pseudo-cases come as draws by observed variables by columns.

    `roots` has each pattern's, under the row for the intercept.
    """

    def __init__(self, block: Block, missing: list[Indices], roots: list[Array]) -> None:
        self._given, self._size = block.exogenous, block.data.size
        root = np.hstack(roots)
        absent = np.zeros((len(missing), len(block.observed)), dtype=bool)
        for own, lacks in zip(absent, missing, strict=True):
            own[lacks] = True
        self.cases = root[1:]
        self.columns = Columns(np.repeat(absent, [own.shape[1] for own in roots], axis=0).T, root[0])

    @classmethod
    def observed(cls, block: Block) -> Statistics:
        sample = block.data
        if not sample.patterns:
            return cls(block, [np.arange(0)], [np.sqrt(sample.size) * sample.moment_root()])
        complete = sample.complete_pattern
        roots = [pseudo_cases(sample.cases[complete.members]), *sample.pseudo_cases]
        return cls(block, [pattern.missing for pattern in (complete, *sample.patterns)], roots)

    @cached_property
    def given_columns(self) -> Columns:
        return self.columns.select(self._given)

    def log_density(self, cases: Array, mean: Array, cov: Array) -> Array:
        """For each draw, given the covariates that each case has."""
        residuals, given = self.columns.centre(cases, mean), self._given
        total = self.columns.log_density(residuals, cov)
        if given:
            total -= self.given_columns.log_density(residuals[:, given], submatrix(cov, given))
        return total.sum(axis=1)

    def saturated(self, cases: Array, mean: Array, cov: Array) -> tuple[Array, Array]:
        """The unrestricted moments of greatest likelihood, by EM from these ones."""
        for _ in range(_MAX_EM_STEPS):
            gap, scatter = self.columns.expected_moments(self.columns.centre(cases, mean), np.linalg.inv(cov))
            before, mean, cov = cov, mean + gap, scatter - gap[:, :, None] * gap[:, None, :]
            variances = diagonal(cov)
            change = np.square(cov - before) / (variances[:, :, None] * variances[:, None, :])
            step = change.sum(axis=(1, 2)) / 4 + (np.square(gap) / variances).sum(axis=1) / 2
            if self.columns.is_complete or self._size * step.mean() < _EM_TOLERANCE:
                break
        return mean, cov


class Replicates(Statistics):
    """New data with the same covariates and the same missing cells.

    In each pattern, rotate the cases so that the first few carry the intercept and the covariates. The rest
    hold only noise, and Bartlett's decomposition puts that in as many columns as there are variables.
    """

    def __init__(self, block: Block) -> None:
        sample, size, given = block.data, len(block.observed), block.exogenous
        patterns = [sample.complete_pattern, *sample.patterns]
        if sample.patterns:
            leads = [pseudo_cases(np.nan_to_num(sample.cases[np.ix_(p.members, given)])) for p in patterns]
        else:
            covariates = sample.select(tuple(sample.names[column] for column in given))
            leads = [np.sqrt(sample.size) * covariates.moment_root()]
        roots, normal, degrees = [], [], []
        for pattern, lead in zip(patterns, leads, strict=True):
            used = lead.shape[1]
            left = len(pattern.members) - used
            root = np.zeros((1 + size, used + min(left, size)))
            root[[0, *np.add(given, 1).astype(int)], :used] = lead
            roots.append(root)
            normal.append(np.tri(size, root.shape[1], used - 1, dtype=bool))
            degrees.append(np.eye(size, root.shape[1], used) * (left - np.arange(size))[:, None])
        super().__init__(block, [pattern.missing for pattern in patterns], roots)
        self._normal, self._degrees = np.hstack(normal), np.hstack(degrees)

    def noise(self, count: int, rng: np.random.Generator) -> Array:
        z = rng.standard_normal((count, *self._normal.shape)) * self._normal
        on_diagonal = self._degrees > 0
        z[:, on_diagonal] = np.sqrt(rng.chisquare(self._degrees[on_diagonal], (count, on_diagonal.sum())))
        return z

    def simulate(self, mean: Array, cov: Array, noise: Array) -> Array:
        cases, given = mean[:, :, None] * self.columns.ones + np.linalg.cholesky(cov) @ noise, self._given
        if not given:
            return cases
        precision = np.linalg.inv(submatrix(cov, given))
        surprise = self.given_columns.complete(self.cases[given] - cases[:, given], precision).residuals
        return cases + cov[:, :, given] @ precision @ surprise


def covariate_constant(block: Block) -> float:
    """The log density of the fixed covariates, at their sample moments."""
    count, sample = len(block.structure.covariates), block.data
    log_det = np.linalg.slogdet(sample.cov[:count, :count]).logabsdet
    return float(-0.5 * sample.size * (count * (np.log(2 * np.pi) + 1) + log_det))


def representatives(sample: Sample, exact: bool) -> list[tuple[float, Indices]]:
    """The patterns' weights and columns. Unless `exact`, a systematic sample, with any that add a pair."""
    counts = np.array([sample.complete_count, *(len(pattern.members) for pattern in sample.patterns)])
    every = np.arange(len(sample.names))
    present = [every, *(np.delete(every, pattern.missing) for pattern in sample.patterns)]
    weights = counts.astype(float)
    if not exact and len(counts) > _REPRESENTATIVES:
        step = sample.size / _REPRESENTATIVES
        weights = np.diff(np.floor(np.cumsum(counts) / step + 0.5), prepend=0) * step
    seen = np.zeros((len(every), len(every)), dtype=bool)
    for index in np.argsort(-weights, kind="stable"):
        pairs = np.ix_(present[index], present[index])
        if counts[index] and not seen[pairs].all():
            weights[index], seen[pairs] = weights[index] or counts[index], True
    return [(weight, own) for weight, own in zip(weights, present, strict=True) if weight]
