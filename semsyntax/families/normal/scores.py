"""Factor scores, plausible values and predictions, for the fitted cases or for new ones."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from semsyntax.data.frames import Data, numeric_columns, read_frame
from semsyntax.errors import SemError
from semsyntax.numeric.latent import Conditional
from semsyntax.numeric.moments import MomentMap, Moments
from semsyntax.plan.parts import Block
from semsyntax.posterior.column_names import sd_names
from semsyntax.posterior.estimates import Posterior
from semsyntax.posterior.new_cases import group_numbers, prediction_task
from semsyntax.support.arrays import Array, Indices, thinned

_CASES_AT_ONCE = 2_000


@dataclass(frozen=True)
class Cases:
    """The cases to be scored, by group."""

    index: pd.Index  # the input's row labels
    rows: Sequence[Indices]  # the positions of each group's cases in the input
    values: Sequence[Array]  # each group's data, shape (cases, its observed variables)

    def pieces(self, blocks: Sequence[Block]) -> Iterator[tuple[Block, Indices, Array]]:
        """Yield runs of each group's cases: the group's block, their positions and their data."""
        for block, rows, values in zip(blocks, self.rows, self.values, strict=True):
            for start in range(0, len(rows), _CASES_AT_ONCE):
                yield block, rows[start : start + _CASES_AT_ONCE], values[start : start + _CASES_AT_ONCE]


class Mixture:
    """One variable's distribution in each case, as an equal mixture of normals over the draws."""

    def __init__(self, draws: Array) -> None:
        self._draws = draws
        self._origin: Array | None = None  # the first draw's means, which keep the squares small
        self._first_moment = np.zeros(1)
        self._second_moment = np.zeros(1)

    def add(self, run: Indices, mean: Array, variance: Array) -> None:
        """Take in the conditional means and variances at a run of the draws, each of shape (run, cases)."""
        if self._origin is None:
            self._origin = mean[0]
        centred = mean - self._origin
        self._first_moment = self._first_moment + centred.sum(axis=0) / len(self._draws)
        mean_squares = np.square(centred) + variance
        self._second_moment = self._second_moment + mean_squares.sum(axis=0) / len(self._draws)

    def figures(self) -> Array:
        """Return each case's mean and SD, shape (cases, 2)."""
        assert self._origin is not None
        variance = np.maximum(self._second_moment - np.square(self._first_moment), 0)
        return np.column_stack([self._first_moment + self._origin, np.sqrt(variance)])


class Scorer:
    """Gives any variable's distribution in each case, given the values that the case has."""

    # Each draw contributes its exact conditional moments, so more would change nothing that shows.
    most_draws = 1_000

    def __init__(self, posterior: Posterior, rng: np.random.Generator) -> None:
        self._posterior = posterior
        self._rng = rng

    def scores(self, data: Data | None) -> pd.DataFrame:
        """Return each latent variable's posterior mean and SD, for the fitted cases or for new ones."""
        cases = _cases(self._posterior, data)
        return self._summaries(cases, {name: [] for name in _latent_names(self._posterior)})

    def plausible_values(self, data: Data | None, count: int) -> pd.DataFrame:
        """Return `count` draws of the latent variables, indexed by draw and by the input's index."""
        cases = _cases(self._posterior, data)
        names = _latent_names(self._posterior)
        draws = self._posterior.random_draws(count, self._rng)
        result = np.full((count, len(cases.index), len(names)), np.nan)
        for block, rows, values in cases.pieces(self._posterior.plan.blocks):
            columns = [names.index(name) for name in block.structure.latent]
            for run, conditional, implied in self._conditionals(block, values, draws):
                result[np.ix_(run, rows, columns)] = conditional.draw(implied, self._rng)[:, block.latent].mT
        frames = (pd.DataFrame(draw, cases.index, names) for draw in result)
        return pd.concat(frames, keys=range(count), names=["draw"])

    def predict(self, data: Data, outcomes: str | Sequence[str] | None) -> pd.DataFrame:
        """Return each outcome's predictive distribution, given the rest of each row."""
        frame, hidden = prediction_task(self._posterior, data, outcomes)
        return self._summaries(_new_cases(self._posterior, frame), hidden)

    def _special_columns(self) -> dict[str, list[str]]:
        """Return the column names of the variables that are described by other than a mean and an SD."""
        return {}

    def _mixture(self, block: Block, variable: int, draws: Array) -> Mixture:
        """Return an empty mixture for a variable, to which the draws are then added."""
        return Mixture(draws)

    def _conditionals(
        self, block: Block, cases: Array, draws: Array
    ) -> Iterator[tuple[Indices, Conditional, Moments]]:
        """Yield runs of the draws, each with the conditional distribution given the cases and its moments."""
        moments = MomentMap(block)
        conditional = Conditional(block, cases, columns_with_values(cases))
        for run in moments.chunks(len(draws), conditional.numbers_per_draw):
            yield run, conditional, moments(draws[run])

    def _summaries(self, cases: Cases, hidden: dict[str, list[str]]) -> pd.DataFrame:
        """Describe each variable in `hidden`, given all the data but the columns that are listed with it."""
        draws = thinned(self._posterior.flat, self.most_draws)
        special = self._special_columns()
        sds = sd_names([name for name in hidden if name not in special])
        labels = {name: special.get(name) or [name, sds[name]] for name in hidden}
        figures = {name: np.full((len(cases.index), len(labels[name])), np.nan) for name in hidden}
        for block, rows, values in cases.pieces(self._posterior.plan.blocks):
            for unseen in dict.fromkeys(map(tuple, hidden.values())):
                names = [name for name in hidden if tuple(hidden[name]) == unseen and name in block.names]
                is_unseen = [
                    bool(set(unseen) & {name, *name.split(":")}) for name in block.structure.observed
                ]
                mixtures = self._mixtures(
                    block, np.where(is_unseen, np.nan, values), block.indices(names), draws
                )
                for name, mixture in zip(names, mixtures, strict=True):
                    figures[name][rows] = mixture.figures()
        columns = [column for of_variable in labels.values() for column in of_variable]
        frame = pd.DataFrame(np.hstack(list(figures.values())), cases.index, columns)
        return frame[[*frame.columns.drop(list(sds.values())), *sds.values()]]

    def _mixtures(self, block: Block, cases: Array, targets: list[int], draws: Array) -> list[Mixture]:
        """Return each target variable's distribution in these cases, mixed over the draws."""
        mixtures = [self._mixture(block, target, draws) for target in targets]
        for run, conditional, implied in self._conditionals(block, cases, draws):
            means, variances = conditional.moments(implied, targets)
            for position, mixture in enumerate(mixtures):
                mixture.add(run, means[:, position], variances[:, position])
        return mixtures


def columns_with_values(cases: Array) -> list[int]:
    """List the columns in which any case has a value."""
    return np.flatnonzero(~np.isnan(cases).all(axis=0)).tolist()


def _latent_names(posterior: Posterior) -> list[str]:
    """List the latent variables of all blocks, or refuse a model that has none."""
    names = list(dict.fromkeys(name for roles in posterior.table.roles for name in roles.latent))
    if not names:
        raise SemError("The model has no latent variable to give scores for.")
    return names


def _cases(posterior: Posterior, data: Data | None) -> Cases:
    """Return the cases in `data`, or the fitted ones if it is None."""
    if data is not None:
        return _new_cases(posterior, read_frame(data, posterior.dataset.missing_codes))
    index = posterior.dataset.require_cases("Scores")
    return Cases(index, posterior.dataset.rows, [block.data.cases for block in posterior.plan.blocks])


def _new_cases(posterior: Posterior, frame: pd.DataFrame) -> Cases:
    """Split a frame's rows by group, leaving out those with no value of any observed variable."""
    blocks = posterior.plan.blocks
    names = list(dict.fromkeys(name for block in blocks for name in block.structure.observed))
    values = numeric_columns(
        frame, {name: posterior.table.mentions[name] for name in names}, posterior.dataset.categories
    )
    group_of_row = group_numbers(posterior, frame)
    has_values = ~np.isnan(values).all(axis=1)
    rows_by_group = []
    values_by_group = []
    for group, block in enumerate(blocks):
        rows = np.flatnonzero((group_of_row == group) & has_values)
        columns = [names.index(name) for name in block.structure.observed]
        rows_by_group.append(rows)
        values_by_group.append(values[np.ix_(rows, columns)])
    return Cases(frame.index, rows_by_group, values_by_group)
