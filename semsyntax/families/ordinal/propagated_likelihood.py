"""The full-information likelihood of an ordinal block by expectation propagation, with its derivatives."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Literal
from weakref import WeakKeyDictionary

import numpy as np

from semsyntax.families.ordinal.cuts import answer_cuts, answers_of, cut_values, cuts_of
from semsyntax.families.ordinal.methods import integration_of
from semsyntax.families.ordinal.propagation import Rectangles, Sites, Sweep, propagate
from semsyntax.families.ordinal.row_likelihood import RowLikelihood
from semsyntax.families.ordinal.subsets import CaseSubset, item_columns
from semsyntax.numeric.moments import Moments, diagonal, inverse_root, submatrix
from semsyntax.numeric.sensitivities import MomentDerivatives, Sensitivities
from semsyntax.plan.parts import Block
from semsyntax.support.arrays import Array, Indices, thinned
from semsyntax.support.threads import in_threads

# Tolerances for the sites' mismatch, summed over a block's cases. The log-likelihood is stationary in the
# sites, so it needs a far looser one than its derivatives do.
_FOR_VALUES = 0.1
_FOR_SLOPES = 2e-4
_TIGHT = 1e-12
_NUMBERS_AT_ONCE = (
    25_000  # in each array: enough to share out the work of calls, and few enough for the cache
)
_POINTS_IN_A_BATCH = 250
_SIMULATED_CASES = 20_000  # for the exact information
_SIMULATED_PER_CELL = 10  # for the rough information, whose eigenvalues are then off by under a factor of 2


@dataclass(frozen=True)
class _Conditioned:
    """A subset's latent responses given its c continuous variables, at some points."""

    whitening: Array  # of the continuous variables, shape (points, c, c)
    z: Array  # those variables, whitened, shape (points, c, rows)
    cov_with_z: Array  # of the responses, shape (points, c, items)
    mean: Array  # shape (points, items, rows)
    cov: Array  # shape (points, items, items)
    log_density: Array  # of the continuous outcomes, shape (points, rows)


class PropagatedLikelihood(RowLikelihood):
    """The likelihood of any ordinal block, at a cost that grows only with the cube of the number of factors.

    `series` says whether the leading terms of its error are added: "none", those at "each" point, or their
    "mean" over a few of the points that it is asked about. The last moves no posterior, but takes the bias
    out of criteria and marginal likelihoods. Derivatives never have them.

    `like` is a block with the same data and values, whose items' independent residuals this one shares.
    """

    def __init__(
        self,
        block: Block,
        covariates: Sequence[int],
        series: Literal["none", "each", "mean"] = "none",
        like: Block | None = None,
    ) -> None:
        super().__init__(block, covariates)
        self._series = series
        self._items = list(block.thresholds)
        integration = integration_of(like or block)
        self._is_independent = np.isin(integration.items, integration.independent)
        self._cell_count = sum(cell.slot is not None for cell in (like or block).cells)
        self._counts = np.concatenate([subset.counts for subset in self._subsets])
        self._ends_of: WeakKeyDictionary[CaseSubset, tuple[Indices, Indices]] = WeakKeyDictionary()
        varying = [cell for cell in block.cells if cell.slot is not None]  # in the order of `Sensitivities`
        self._is_threshold = np.array([cell.row.op == "|" for cell in varying], dtype=bool)
        position = {id(cut): index for index, cut in enumerate(cuts_of(block))}
        self._cut_of_threshold = [position[id(cell)] for cell in varying if cell.row.op == "|"]

    @property
    def series_cost(self) -> int:
        """The number of pairs of items in all the distinct rows, for each of which the series has a term."""
        return len(self._counts) * math.comb(len(self._items), 2)

    def log_density(self, values: Array) -> Array:
        totals = self._at_each_point(values, lambda batch: self._rows(batch) @ self._counts)
        return totals + self._correction(values) @ self._counts

    def rowwise(self, values: Array) -> Array:
        return self._at_each_point(values, self._rows) + self._correction(values)

    def score(self, values: Array) -> Array:
        return self._at_each_point(values, self._scores)

    def information(self, values: Array, exact: bool = False) -> Array:
        """Return the information at one point: the answers' part from cases that are simulated there.

        The same numbers are drawn on every call.
        """
        size = self._block.data.size
        wanted = _SIMULATED_CASES if exact else _SIMULATED_PER_CELL * self._cell_count + 200
        rng = np.random.default_rng(0)
        sensitivities = Sensitivities(self._block, len(values))
        implied = self.moments(values[None])
        derivatives = self._derivatives(sensitivities, implied)
        information = np.zeros((len(sensitivities.slots),) * 2)
        for subset in self._subsets:
            continuous = self._continuous(subset)
            if continuous:
                of_continuous = MomentDerivatives(*(part[0, continuous] for part in derivatives))
                information += subset.counts.sum() * of_continuous.information(
                    submatrix(implied.cov[0], continuous)
                )
            count = math.ceil(wanted * subset.counts.sum() / size)
            for part in np.array_split(np.arange(count), math.ceil(count / 2_000)):
                simulated = self._simulated(subset, len(part), values, implied, rng)
                conditioned, sweep = self._solve(simulated, values[None], implied, _TIGHT if exact else 1.0)
                scores = self._scores_of_answers(simulated, conditioned, sweep, derivatives)[0]
                information += subset.counts.sum() / count * scores @ scores.T
        to_slots = sensitivities.to_values[:, self.slots]
        return to_slots.T @ information @ to_slots

    def errors(self, values: Array) -> Array:
        """Return the leading terms of the error of the uncorrected `log_density`, shape (points, terms).

        The first is what sites that match only loosely leave, and the others are `Sweep.corrections`.
        """

        def at_point(point: Array) -> Array:
            of_rows, corrections = self._settled(point)
            return np.append(of_rows @ self._counts, corrections @ self._counts)

        errors = np.array(in_threads(at_point, list(values)))
        errors[:, 0] -= self._rows(values) @ self._counts
        return errors

    def _at_each_point(self, values: Array, function: Callable[[Array], Array]) -> Array:
        """Apply a function to batches of the distinct points in `values`, and keep the leading axes."""
        points = values.reshape(-1, values.shape[-1])
        if not len(points):
            return np.empty(values.shape[:-1])
        is_new = np.append(True, (points[1:] != points[:-1]).any(axis=1))  # resampling repeats draws
        count = int(is_new.sum())
        batches = np.array_split(
            points[is_new], 2 * math.ceil(count / (2 * _POINTS_IN_A_BATCH)) if count > 1 else 1
        )

        def unless_impossible(batch: Array) -> Array:
            try:
                return function(batch)
            except np.linalg.LinAlgError:
                if len(batch) > 1:
                    return np.concatenate([unless_impossible(half) for half in np.array_split(batch, 2)])
                return np.nan * function(batch[:0]).sum(axis=0, keepdims=True)

        with np.errstate(all="ignore"):
            results = np.concatenate(in_threads(unless_impossible, batches))[np.cumsum(is_new) - 1]
        return results.reshape((*values.shape[:-1], *results.shape[1:]))

    def _correction(self, values: Array) -> Array:
        """Return what is added to each row's log-likelihood, shape (rows,)."""
        points = values.reshape(-1, values.shape[-1])
        corrections = []
        for point in thinned(points, 8) if self._series == "mean" and len(points) else ():
            with suppress(np.linalg.LinAlgError), np.errstate(all="ignore"):
                corrections.append(self._settled(point)[1].sum(axis=0))
        finite = [correction for correction in corrections if np.isfinite(correction).all()]
        return np.mean(finite, axis=0) if finite else np.zeros(len(self._counts))

    def _settled(self, point: Array) -> tuple[Array, Array]:
        """Return each row's log-likelihood with matching sites, and its corrections, shape (terms, rows)."""
        implied = self.moments(point[None])
        solved = [self._solve(subset, point[None], implied, _FOR_SLOPES) for subset in self._subsets]
        of_rows = [conditioned.log_density[0] + sweep.log_probability()[0] for conditioned, sweep in solved]
        return np.concatenate(of_rows), np.hstack([sweep.corrections()[:, 0] for _, sweep in solved])

    def _rows(self, batch: Array) -> Array:
        """Return each row's log-likelihood without `_correction`, shape (points, rows)."""
        results = np.empty((len(batch), len(self._counts)))
        for points, rows, _, _, conditioned, sweep in self._sweeps(batch, _FOR_VALUES):
            results[points, rows] = conditioned.log_density + sweep.log_probability()
            if self._series == "each":
                results[points, rows] += sweep.corrections().sum(axis=0)
        return results

    def _scores(self, batch: Array) -> Array:
        """Return the gradient at each point, in the shape of the batch."""
        sensitivities = Sensitivities(self._block, batch.shape[-1])
        scores = np.zeros((len(batch), len(sensitivities.slots)))
        for points, _, subset, implied, conditioned, sweep in self._sweeps(batch, _FOR_SLOPES):
            derivatives = self._derivatives(sensitivities, implied)
            scores[points] += self._scores_of_answers(subset, conditioned, sweep, derivatives) @ subset.counts
            whitened = MomentDerivatives(
                *(conditioned.whitening @ part[:, self._continuous(subset)] for part in derivatives)
            )
            z = conditioned.z
            by_cov = z * subset.counts @ z.mT - subset.counts.sum() * np.eye(z.shape[1])
            scores[points] += whitened.score(z @ subset.counts, by_cov)
        return scores @ sensitivities.to_values

    def _sweeps(
        self, batch: Array, tolerance: float
    ) -> Iterator[tuple[slice, slice, CaseSubset, Moments, _Conditioned, Sweep]]:
        """Yield the solution for each subset of the cases at a few points at a time, after those slices.

        The sites start from those at the batch's median, which saves all sweeps but one or two.
        """
        if not len(batch):
            return
        implied = self.moments(batch)
        centre = np.median(batch, axis=0, keepdims=True)
        at_centre = self.moments(centre)
        done = 0
        for subset in self._subsets:
            rows = slice(done, done := done + len(subset.counts))
            share = tolerance * subset.counts.sum() / self._block.data.size
            start = None
            if len(batch) > 2:
                with suppress(np.linalg.LinAlgError):
                    start = self._solve(subset, centre, at_centre, share)[1].matching_sites()
            step = max(_NUMBERS_AT_ONCE // subset.answers.size, 1)
            for points in (slice(first, first + step) for first in range(0, len(batch), step)):
                moments = Moments(*(part[points] for part in vars(implied).values()))
                yield (
                    points,
                    rows,
                    subset,
                    moments,
                    *self._solve(subset, batch[points], moments, share, start),
                )

    def _solve(
        self,
        subset: CaseSubset,
        values: Array,
        implied: Moments,
        tolerance: float,
        start: Sites | None = None,
    ) -> tuple[_Conditioned, Sweep]:
        conditioned = self._conditioned(subset, implied)
        cuts = cut_values(self._block, values)
        low, high = (cuts.take(end, axis=1) - conditioned.mean for end in self._ends(subset))
        unique = diagonal(implied.residual)[:, self._items] * self._is_independent
        return conditioned, propagate(
            Rectangles.of(low, high, conditioned.cov, unique), subset.counts, tolerance, start
        )

    def _ends(self, subset: CaseSubset) -> tuple[Indices, Indices]:
        """Return the positions of the cuts below and above each answer, shape (items, rows)."""
        if subset not in self._ends_of:
            low, high = answer_cuts(self._block, np.arange(len(self._items)), subset.answers)
            self._ends_of[subset] = np.ascontiguousarray(low.T), np.ascontiguousarray(high.T)
        return self._ends_of[subset]

    def _continuous(self, subset: CaseSubset) -> list[int]:
        return [self._block.observed[column] for column in subset.continuous_columns]

    def _conditioned(self, subset: CaseSubset, implied: Moments) -> _Conditioned:
        continuous, items = self._continuous(subset), self._items
        fixed = len(self._block.structure.covariates)  # they come first, and have no density
        whitening = inverse_root(submatrix(implied.cov, continuous))
        z = whitening @ (subset.strata[:, subset.stratum] - implied.mean[:, continuous, None])
        cov_with_z = whitening @ implied.cov[:, continuous][..., items]
        log_constant = np.log(diagonal(whitening)[:, fixed:] / math.sqrt(2 * math.pi)).sum(
            axis=1, keepdims=True
        )
        return _Conditioned(
            whitening,
            z,
            cov_with_z,
            mean=implied.mean[:, items, None] + (cov_with_z.mT @ z if continuous else 0),
            cov=submatrix(implied.cov, items) - cov_with_z.mT @ cov_with_z,
            log_density=log_constant - 0.5 * np.square(z[:, fixed:]).sum(axis=1),
        )

    def _derivatives(self, sensitivities: Sensitivities, implied: Moments) -> MomentDerivatives:
        """Return how each varying cell moves all the variables' moments. A threshold moves none."""
        derivatives = sensitivities(implied, list(range(len(self._block.names))))
        return MomentDerivatives(*(part * ~self._is_threshold for part in derivatives))

    def _scores_of_answers(
        self, subset: CaseSubset, conditioned: _Conditioned, sweep: Sweep, derivatives: MomentDerivatives
    ) -> Array:
        """Return the derivatives of each row's answers' log probability, shape (points, varying cells, rows).

        At matching sites these are the derivatives of a normal density, in which each site is an observation
        of its response with the site's precision.
        """
        continuous = self._continuous(subset)
        moving = np.flatnonzero(~self._is_threshold)
        of_z = [conditioned.whitening @ part[:, continuous][..., moving] for part in derivatives]
        a, b, mean = (
            part[:, self._items][..., moving] - conditioned.cov_with_z.mT @ whitened
            for part, whitened in zip(derivatives, of_z, strict=True)
        )
        precision, loadings = sweep.sites.precision, sweep.rectangles.loadings
        a_slope, b_slope = a.mT @ sweep.slope, b.mT @ sweep.slope
        of_moments = a_slope * b_slope + mean.mT @ sweep.slope - (a * b).mT @ precision
        if continuous:
            of_moments += a_slope * (of_z[1].mT @ conditioned.z) + (of_z[0].mT @ conditioned.z) * b_slope
        # Woodbury's identity gives the rest of a' K b, where K is the precision of the sites' observations.
        through_a, through_b = (
            (loadings.mT[:, :, None] * part.mT[:, None]) @ precision[:, None] for part in (a, b)
        )
        of_moments += np.einsum(
            "dakn,dakn->dkn", through_a, np.einsum("dabn,dbkn->dakn", sweep.z_cov, through_b)
        )

        points, _, rows = of_moments.shape
        by_cut = np.zeros((points, len(cuts_of(self._block)), rows))
        for end, by_end in zip(self._ends(subset), (sweep.by_low, sweep.by_high), strict=True):
            by_cut[:, end, np.arange(rows)] = by_end
        scores = np.empty((points, len(self._is_threshold), rows))
        scores[:, moving] = of_moments
        scores[:, self._is_threshold] = by_cut[:, self._cut_of_threshold]
        return scores

    def _simulated(
        self, subset: CaseSubset, count: int, values: Array, implied: Moments, rng: np.random.Generator
    ) -> CaseSubset:
        """Return rows with the continuous values and gaps of random cases, and answers from the model."""
        rows = rng.choice(len(subset.counts), count, p=subset.counts / subset.counts.sum())
        chosen = replace(subset, stratum=subset.stratum[rows], counts=np.ones(count))
        conditioned = self._conditioned(chosen, implied)
        noise = np.linalg.cholesky(conditioned.cov[0]) @ rng.standard_normal((len(self._items), count))
        columns = item_columns(self._block)
        responses = np.zeros((count, len(self._block.observed)))
        responses[:, columns] = (conditioned.mean[0] + noise).T
        answers = answers_of(self._block, responses, values)[:, columns].astype(int)
        return replace(chosen, answers=np.where(subset.answers[rows] < 0, -1, answers))
