"""The likelihood of a block with ordinal variables, as weighted terms, and its derivatives by differences."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy  # which loads each of its modules on first use

from semsyntax.families.ordinal import rectangles
from semsyntax.families.ordinal.cuts import answer_cuts, cut_values, find_corners, grid, steepest
from semsyntax.families.ordinal.methods import has_closed_likelihood, integration_of, method_for
from semsyntax.families.ordinal.subsets import CaseSubset, subsets_of
from semsyntax.numeric.missing import GivenCovariates
from semsyntax.numeric.moments import MomentMap, correlations, diagonal, inverse_root, submatrix
from semsyntax.plan.parts import Block, Plan
from semsyntax.support.arrays import Array, Indices

SIMULATED_POINTS = 64
_STEP = 1e-6


@dataclass(frozen=True)
class _Given:
    """The items and then the factors, given a part's continuous variables."""

    log_density: Array  # of the continuous outcomes, by stratum
    mean: Array  # variables by strata
    cov: Array
    cuts: Array


class OrdinalLikelihood:
    """`method` is "table", "pairwise", "quadrature" or "simulation"; the second is not the likelihood itself.

    The terms of a part are its strata, and then its cells (for the first two methods) or its distinct rows.
    The likelihoods of single cases are conditional on the `given` columns.
    """

    def __init__(
        self, block: Block, method: str, nodes: tuple[int, ...] = (), seed: int = 0, given: Sequence[int] = ()
    ) -> None:
        self.method, self._covariates = method, list(given)
        self.moments, self._block, self._nodes, self._seed = MomentMap(block), block, nodes, seed
        self.slots = np.array(sorted({cell.slot for cell in block.cells if cell.slot is not None}), dtype=int)
        self._targets = [*block.thresholds, *block.indices(integration_of(block).factors)]
        self._parts = subsets_of(block)
        self._corners = (
            [find_corners(block, part) for part in self._parts] if method in {"table", "pairwise"} else []
        )
        self._of_part = {"quadrature": self._by_grid, "simulation": self._by_simulation}.get(
            method, self._by_cell
        )
        counts = [own.cells.counts for own in self._corners] or [part.counts for part in self._parts]
        self.counts = np.concatenate(
            [x for pair in zip((p.weights for p in self._parts), counts, strict=True) for x in pair]
        )
        self._last: tuple[bytes, Array] | None = None

    def terms(self, values: Array) -> Array:
        """At one point; NaN where it is impossible."""
        try:
            with np.errstate(all="ignore"):
                implied, cuts = self.moments(values), cut_values(self._block, values)
                found = []
                for number, part in enumerate(self._parts):
                    given = self._given(part, implied.mean, implied.cov, cuts)
                    found += [given.log_density, np.log(self._of_part(number, given))]
                return np.concatenate(found)
        except np.linalg.LinAlgError:
            return np.full(len(self.counts), np.nan)

    def log_density(self, values: Array) -> Array:
        return _each(values, lambda point: self.terms(point) @ self.counts)

    def score(self, values: Array) -> Array:
        def at(point: Array) -> Array:
            score = np.zeros(len(point))
            score[self.slots] = self.slopes(point) @ self.counts
            return score

        return _each(values, at)

    def information(self, values: Array, exact: bool = False) -> Array:
        """Among the slots, as the outer product of the terms' slopes."""
        slopes = self.slopes(values)
        return slopes * self.counts @ slopes.T

    def slopes(self, values: Array) -> Array:
        """Slots by terms. A scoring step asks twice at one point."""
        if self._last is None or self._last[0] != values.tobytes():
            steps = _STEP * np.maximum(np.abs(values), self._units(len(values)))
            moved = (self.terms(values + np.eye(len(values))[slot] * steps[slot]) for slot in self.slots)
            slopes = (np.array(list(moved)) - self.terms(values)) / steps[self.slots, None]
            self._last = values.tobytes(), np.nan_to_num(slopes)
        return self._last[1]

    def by_row(self, terms: Array) -> Array:
        """Sums the last axis of some terms, or of their slopes, for each distinct row of each part."""
        found, start = [], 0
        for number, part in enumerate(self._parts):
            own = start + len(part.weights)
            if self._corners:
                cells = self._corners[number].cells
                end, shape = own + len(cells.counts), (len(cells.counts), len(part.counts))
                answered = terms[..., own:end] @ scipy.sparse.csr_array(
                    (cells.share, (cells.cell, cells.row)), shape
                )
            else:
                end = own + len(part.counts)
                answered = terms[..., own:end]
            found.append(terms[..., start + part.stratum] + answered)
            start = end
        return np.concatenate(found, axis=-1)

    @cached_property
    def row_of_case(self) -> Indices:
        """Among those of `by_row`."""
        rows, start = np.empty(len(self._block.data.rows), dtype=int), 0
        for part in self._parts:
            rows[part.members] = start + part.row_of
            start += len(part.counts)
        return rows if self._block.data.counts is None else np.repeat(rows, self._block.data.counts)

    def rowwise(self, values: Array) -> Array:
        return self.by_row(_each(values, self.terms).reshape(-1, len(self.counts))).reshape(
            *values.shape[:-1], -1
        )

    def pointwise(self, values: Array) -> Array:
        return self.rowwise(values)[..., self.row_of_case] - self.of_modelled_covariates(values, slice(None))

    def of_modelled_covariates(self, values: Array, cases: slice) -> Array | float:
        """Return the part of these cases' log densities that belongs to covariates with missing values."""
        block, fixed = self._block, list(range(len(self._block.structure.covariates)))
        if len(self._covariates) <= len(fixed):
            return 0.0
        columns = sorted(self._covariates)
        density = GivenCovariates(block.data.cases[cases][:, columns], fixed)
        variables = [block.observed[column] for column in columns]

        def work(draws: Array) -> Array:
            implied = self.moments(draws)
            return density(implied.mean[:, variables], submatrix(implied.cov, variables))

        return self.moments.over(values, work, density.work)

    def _units(self, size: int) -> Array:
        units, of = np.ones(size), self._block.units
        for cell in self._block.cells:
            if cell.slot is not None:
                other = of[cell.source] ** (-1 if cell.row.is_path else cell.row.op == "~~")
                units[cell.slot] = of[cell.target] * other
        return units

    def _given(self, part: CaseSubset, mean: Array, cov: Array, cuts: Array) -> _Given:
        given, fixed = (
            [self._block.observed[column] for column in part.given],
            len(self._block.structure.covariates),
        )
        whitening = inverse_root(submatrix(cov, given))
        z, shared = (
            whitening @ (part.strata - mean[given, None]),
            whitening @ cov[np.ix_(given, self._targets)],
        )
        scales = np.log(diagonal(whitening) / math.sqrt(2 * math.pi))
        return _Given(
            scales[fixed:].sum() - 0.5 * np.square(z[fixed:]).sum(axis=0),
            mean[self._targets, None] + shared.T @ z,
            submatrix(cov, self._targets) - shared.T @ shared,
            cuts,
        )

    def _by_cell(self, number: int, given: _Given) -> Array:
        found = self._corners[number]
        item, stratum, cut = found.points.T
        z = (given.cuts[cut] - given.mean[item, stratum]) / np.sqrt(diagonal(given.cov))[item]
        first, second = found.corners.T
        joint = rectangles.bivariate_cdf(
            z[first], z[second], correlations(given.cov)[item[first], item[second]]
        )
        return rectangles.cell_probabilities(
            np.concatenate([[0, 1], scipy.special.ndtr(z), joint]), found.of_cells
        )

    def _by_grid(self, number: int, given: _Given) -> Array:
        answers, size = self._parts[number].answers, len(self._block.thresholds)
        grids = list(map(grid, self._nodes[: len(integration_of(self._block).factors)]))
        by_factor = [np.ones((len(answers), len(nodes))) for nodes in grids]
        for item, (factor, ends) in enumerate(
            zip(integration_of(self._block).factor_of, self._ends, strict=True)
        ):
            loading = given.cov[item, size + factor] / np.sqrt(given.cov[size + factor, size + factor])
            slope = loading / np.sqrt(given.cov[item, item] - loading**2)
            slope /= (1 + (slope / steepest(self._nodes[factor])) ** 12) ** (1 / 12)
            sd = np.sqrt(given.cov[item, item] / (1 + slope**2))
            centre = given.mean[item, 0] + slope * sd * grids[factor]
            by_factor[factor] *= rectangles.between(*((given.cuts[end, None] - centre) / sd for end in ends))[
                answers[:, item]
            ]
        return rectangles.grid_probabilities(by_factor, correlations(given.cov[size:, size:]), grids)

    @cached_property
    def _ends(self) -> list[tuple[Indices, Indices]]:
        """By item, the cuts around each answer, and then around none."""
        return [
            answer_cuts(self._block, np.array(item), np.array([*range(len(own) + 1), -1]))
            for item, own in enumerate(self._block.thresholds.values())
        ]

    def _by_simulation(self, number: int, given: _Given) -> Array:
        part, size = self._parts[number], len(self._block.thresholds)
        ends = answer_cuts(self._block, np.arange(size), part.answers)
        low, high = (given.cuts[end].T - given.mean[:size, part.stratum] for end in ends)
        return rectangles.simulated_probabilities(low, high, given.cov[:size, :size], self._levels[number])

    @cached_property
    def _levels(self) -> list[Array]:
        """A lattice, shifted at random for each row. It is the same in every draw, so its error is smooth."""
        size, rng = len(self._block.thresholds), np.random.default_rng(self._seed)
        primes = [n for n in range(2, 20 * size + 3) if all(n % d for d in range(2, math.isqrt(n) + 1))][
            :size
        ]
        lattice = np.sqrt(primes)[:, None, None] * np.arange(SIMULATED_POINTS)
        return [
            np.abs(2 * ((lattice + rng.random((size, len(part.counts), 1))) % 1) - 1) for part in self._parts
        ]


def _each(values: Array, work: Callable[[Array], Array]) -> Array:
    results = np.array([work(point) for point in values.reshape(-1, values.shape[-1])])
    return results.reshape((*values.shape[:-1], *results.shape[1:]))


def block_likelihoods(plan: Plan, exact: bool = True, seed: int = 0) -> list[OrdinalLikelihood]:
    """Return each block's likelihood. Where it needs simulation, the pairwise one stands in unless `exact`."""

    def method(block: Block) -> str:
        if has_closed_likelihood(plan, block):
            return "quadrature" if method_for(plan, block) == "quadrature" else "table"
        return "simulation" if exact else "pairwise"

    return [
        OrdinalLikelihood(block, method(block), plan.nodes, seed, conditioned_on(plan, block))
        for block in plan.blocks
    ]


def conditioned_on(plan: Plan, block: Block) -> list[int]:
    """List the observed columns that a case's likelihood is conditional on, in the criteria."""
    if plan.design.equations.rules_of_format_1:  # whose criteria counted the modelled covariates
        return list(range(len(block.structure.covariates)))
    return block.exogenous
