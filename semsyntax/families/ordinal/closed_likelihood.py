"""The likelihood of an ordinal block by two-way tables or by quadrature, with slopes by differences."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from semsyntax.families.ordinal import rectangles
from semsyntax.families.ordinal.cuts import answer_cuts, cut_values, find_corners, grid, steepest
from semsyntax.families.ordinal.methods import integration_of
from semsyntax.families.ordinal.row_likelihood import RowLikelihood
from semsyntax.families.ordinal.subsets import CaseSubset
from semsyntax.numeric.moments import correlations, diagonal, inverse_root, submatrix
from semsyntax.plan.parts import Block
from semsyntax.support.arrays import Array, Indices

_RELATIVE_STEP = 1e-6  # of the forward differences


@dataclass(frozen=True)
class _ConditionalMoments:
    """The moments of the latent responses and then the factors, given a subset's continuous variables."""

    log_density: Array  # of the continuous outcomes, shape (strata,)
    mean: Array  # shape (variables, strata)
    cov: Array  # shape (variables, variables)
    cuts: Array  # as `cut_values` gives them


class ClosedLikelihood(RowLikelihood):
    """One block's log-likelihood, as a sum of terms that are each weighted by a count of cases.

    `method` is "table", "pairwise" or "quadrature"; the second is not the likelihood itself.
    The terms of a subset are its strata, and then its cells (for the first two methods) or its distinct rows.
    """

    def __init__(self, block: Block, method: str, nodes: tuple[int, ...], covariates: Sequence[int]) -> None:
        super().__init__(block, covariates)
        self.method = method
        self._nodes = nodes
        self._items_and_factors = [*block.thresholds, *block.indices(integration_of(block).factors)]
        self._corners = (
            [find_corners(block, subset) for subset in self._subsets]
            if method in {"table", "pairwise"}
            else []
        )
        counts = []
        for number, subset in enumerate(self._subsets):
            counts.append(subset.stratum_counts)
            counts.append(self._corners[number].cells.counts if self._corners else subset.counts)
        self.counts = np.concatenate(counts)  # each term's weight
        self._last_slopes: tuple[bytes, Array] | None = None  # with the point that they belong to

    def terms(self, values: Array) -> Array:
        """Return the log-likelihood's terms at one point, shape (terms,); NaN where it is impossible."""
        try:
            with np.errstate(all="ignore"):
                implied = self.moments(values)
                cuts = cut_values(self._block, values)
                terms = []
                for number, subset in enumerate(self._subsets):
                    conditional = self._given_continuous(subset, implied.mean, implied.cov, cuts)
                    terms += [conditional.log_density, np.log(self._probabilities(number, conditional))]
                return np.concatenate(terms)
        except np.linalg.LinAlgError:
            return np.full(len(self.counts), np.nan)

    def log_density(self, values: Array) -> Array:
        """Return the log-likelihood given the fixed covariates, shape (...)."""
        return _at_each_point(values, lambda point: self.terms(point) @ self.counts)

    def score(self, values: Array) -> Array:
        """Return the gradient of `log_density`, in the shape of `values`."""

        def gradient(point: Array) -> Array:
            score = np.zeros(len(point))
            score[self.slots] = self.slopes(point) @ self.counts
            return score

        return _at_each_point(values, gradient)

    def information(self, values: Array, exact: bool = False) -> Array:
        """Return the information at one point as the terms' outer product of slopes, shape (slots, slots)."""
        slopes = self.slopes(values)
        return slopes * self.counts @ slopes.T

    def slopes(self, values: Array) -> Array:
        """Return the terms' derivatives at one point by forward differences, shape (slots, terms).

        The last result is kept, since a scoring step asks twice at one point.
        """
        if self._last_slopes is None or self._last_slopes[0] != values.tobytes():
            steps = _RELATIVE_STEP * np.maximum(np.abs(values), self._units(len(values)))
            moved = [self.terms(values + np.eye(len(values))[slot] * steps[slot]) for slot in self.slots]
            slopes = (np.array(moved) - self.terms(values)) / steps[self.slots, None]
            self._last_slopes = values.tobytes(), np.nan_to_num(slopes)
        return self._last_slopes[1]

    def by_row(self, terms: Array) -> Array:
        """Sum some terms, or their slopes, for each subset's distinct rows: (..., terms) to (..., rows)."""
        from scipy import sparse  # slow to import

        by_subset = []
        start = 0
        for number, subset in enumerate(self._subsets):
            answers_start = start + len(subset.stratum_counts)
            if self._corners:
                cells = self._corners[number].cells
                end = answers_start + len(cells.counts)
                shares = sparse.csr_array(
                    (cells.share, (cells.cell, cells.row)), (len(cells.counts), len(subset.counts))
                )
                of_answers = terms[..., answers_start:end] @ shares
            else:
                end = answers_start + len(subset.counts)
                of_answers = terms[..., answers_start:end]
            by_subset.append(terms[..., start + subset.stratum] + of_answers)
            start = end
        return np.concatenate(by_subset, axis=-1)

    def rowwise(self, values: Array) -> Array:
        """Return each distinct row's log-likelihood given the fixed covariates, shape (..., rows)."""
        terms = _at_each_point(values, self.terms).reshape(-1, len(self.counts))
        return self.by_row(terms).reshape(*values.shape[:-1], -1)

    def _units(self, size: int) -> Array:
        """Return a typical size of each value, from the units of its cell's variables, shape (size,)."""
        units = np.ones(size)
        variable_units = self._block.units
        for cell in self._block.cells:
            if cell.slot is None:
                continue
            units[cell.slot] = variable_units[cell.target]
            if cell.row.is_path:
                units[cell.slot] *= variable_units[cell.source] ** -1
            elif cell.row.op == "~~":
                units[cell.slot] *= variable_units[cell.source]
        return units

    def _given_continuous(
        self, subset: CaseSubset, mean: Array, cov: Array, cuts: Array
    ) -> _ConditionalMoments:
        """Condition the implied moments on each of a subset's strata, as given_continuous.stan does."""
        continuous = [self._block.observed[column] for column in subset.continuous_columns]
        targets = self._items_and_factors
        fixed = len(self._block.structure.covariates)  # they come first, and have no density
        whitening = inverse_root(submatrix(cov, continuous))
        z = whitening @ (subset.strata - mean[continuous, None])
        cov_with_z = whitening @ cov[np.ix_(continuous, targets)]
        log_constants = np.log(diagonal(whitening) / math.sqrt(2 * math.pi))
        return _ConditionalMoments(
            log_density=log_constants[fixed:].sum() - 0.5 * np.square(z[fixed:]).sum(axis=0),
            mean=mean[targets, None] + cov_with_z.T @ z,
            cov=submatrix(cov, targets) - cov_with_z.T @ cov_with_z,
            cuts=cuts,
        )

    def _probabilities(self, number: int, conditional: _ConditionalMoments) -> Array:
        """Return the probability of each cell, or each distinct row, of the subset with this number."""
        if self.method == "quadrature":
            return self._by_quadrature(number, conditional)
        return self._by_cell(number, conditional)

    def _by_cell(self, number: int, conditional: _ConditionalMoments) -> Array:
        """Return the probability of each cell of a subset's two-way tables, from the CDF at its corners."""
        from scipy import special  # slow to import

        corners = self._corners[number]
        item, stratum, cut = corners.points.T
        sd = np.sqrt(diagonal(conditional.cov))
        z = (conditional.cuts[cut] - conditional.mean[item, stratum]) / sd[item]
        first, second = corners.corners.T
        rho = correlations(conditional.cov)[item[first], item[second]]
        joint = rectangles.bivariate_cdf(z[first], z[second], rho)
        cdf = np.concatenate([[0, 1], special.ndtr(z), joint])
        return rectangles.cell_probabilities(cdf, corners.cell_entries)

    def _by_quadrature(self, number: int, conditional: _ConditionalMoments) -> Array:
        """Return the probability of each of a subset's response patterns, summed over a grid of factors."""
        answers = self._subsets[number].answers
        integration = integration_of(self._block)
        item_count = len(self._block.thresholds)
        cov, cuts = conditional.cov, conditional.cuts
        grids = [grid(count) for count in self._nodes[: len(integration.factors)]]
        by_factor = [np.ones((len(answers), len(nodes))) for nodes in grids]
        for item, factor in enumerate(integration.factor_of):
            factor_row = item_count + factor
            loading = cov[item, factor_row] / np.sqrt(cov[factor_row, factor_row])
            slope = loading / np.sqrt(cov[item, item] - loading**2)
            slope /= (1 + (slope / steepest(self._nodes[factor])) ** 12) ** (1 / 12)  # a smooth limit
            residual_sd = np.sqrt(cov[item, item] / (1 + slope**2))
            centre = conditional.mean[item, 0] + slope * residual_sd * grids[factor]
            low, high = self._category_cuts[item]
            by_category = rectangles.between(
                (cuts[low, None] - centre) / residual_sd, (cuts[high, None] - centre) / residual_sd
            )
            by_factor[factor] *= by_category[answers[:, item]]
        return rectangles.grid_probabilities(by_factor, correlations(cov[item_count:, item_count:]), grids)

    @cached_property
    def _category_cuts(self) -> list[tuple[Indices, Indices]]:
        """The positions of the cuts below and above each item's categories, and last those of no answer."""
        return [
            answer_cuts(self._block, np.array(item), np.array([*range(len(thresholds) + 1), -1]))
            for item, thresholds in enumerate(self._block.thresholds.values())
        ]


def _at_each_point(values: Array, function: Callable[[Array], Array]) -> Array:
    """Apply a function of one point to `values` of shape (..., plan.size), and keep the leading axes."""
    results = np.array([function(point) for point in values.reshape(-1, values.shape[-1])])
    return results.reshape((*values.shape[:-1], *results.shape[1:]))
