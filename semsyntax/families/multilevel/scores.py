"""Scores, plausible values and predictions of a two-level model."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from operator import add

import numpy as np
import pandas as pd

from semsyntax.data.frames import Data, read_frame
from semsyntax.errors import SemError
from semsyntax.families.multilevel.data import Clustered, nest
from semsyntax.families.multilevel.levels import Levels, levels_of
from semsyntax.families.multilevel.likelihood import LevelMap, Pair, TwoLevelConditional
from semsyntax.plan.parts import Block
from semsyntax.posterior.column_names import distinct, sd_names
from semsyntax.posterior.estimates import Posterior
from semsyntax.posterior.new_cases import group_numbers, prediction_task
from semsyntax.support.arrays import Array, thinned

_DRAWS = 1_000

# Takes draws of every variable on both levels, and returns some by name, each of shape (draws, rows).
type Selection = Callable[[Pair[Array]], dict[str, Array]]


@dataclass(frozen=True)
class _Group:
    """One group's model, and the cases to be scored with it."""

    levels: Levels
    data: Clustered
    level_2_names: dict[str, str]  # the column for level 2's part of each variable that is on both levels

    def draws(self, values: Array, rng: np.random.Generator | None) -> Iterator[Pair[Array]]:
        """Draw every variable for one run of `values` at a time; with no `rng`, its conditional mean."""
        data = self.data
        level_map = LevelMap(self.levels)
        conditional = TwoLevelConditional(self.levels, data.within, data.cluster_of_case, data.between)
        for run in level_map.within.chunks(len(values), conditional.numbers_per_draw):
            yield conditional.draw(level_map(values[run]), rng)

    def latent(self, drawn: Pair[Array], level: int = 1) -> dict[str, Array]:
        """Select the latent variables and cluster effects: for each case on level 1, or for each cluster."""
        within, between = self.levels.blocks
        within_draws, between_draws = drawn
        by_name = {}
        if level == 1:
            by_name = {within.names[variable]: within_draws[:, variable] for variable in within.latent}
        rows = self.data.cluster_of_case if level == 1 else slice(None)
        for variable in (*between.latent, *between.split):
            name = between.names[variable]
            column = self.level_2_names[name] if name in within.names else name
            by_name[column] = between_draws[:, variable][:, rows]
        return by_name

    def observed(self, drawn: Pair[Array], names: Sequence[str]) -> dict[str, Array]:
        """Select those of these variables that the group has, for each case, with their parts added up."""
        by_case = drawn[0], drawn[1][:, :, self.data.cluster_of_case]
        by_name = {}
        for name in names:
            by_level = [
                variables[:, block.names.index(name)]
                for block, variables in zip(self.levels.blocks, by_case, strict=True)
                if name in block.names
            ]
            if by_level:
                by_name[name] = reduce(add, by_level)
        return by_name

    def hiding(self, names: Sequence[str]) -> _Group:
        """Return the group with these variables, and any product of them, taken as missing."""

        def without_them(block: Block, values: Array) -> Array:
            is_hidden = [
                any(name in names for name in (column, *column.split(":")))
                for column in block.structure.observed
            ]
            return np.where(is_hidden, np.nan, values)

        within = without_them(self.levels.within, self.data.within)
        between = without_them(self.levels.between, self.data.between)
        return replace(self, data=replace(self.data, within=within, between=between))

    def summaries(self, posterior: Posterior, select: Selection, rng: np.random.Generator) -> pd.DataFrame:
        """Return the selected variables' posterior means and SDs, as columns under "mean" and "sd".

        The means are exact in each draw. The variances come from one simulated value in each.
        """
        values = thinned(posterior.flat, _DRAWS)

        def sums(by_name: dict[str, Array]) -> pd.DataFrame:
            return pd.DataFrame({name: draws.sum(axis=0) for name, draws in by_name.items()})

        mean = reduce(add, (sums(select(drawn)) for drawn in self.draws(values, None))) / len(values)

        def sums_of_squares(by_name: dict[str, Array]) -> pd.DataFrame:
            return sums({name: np.square(draws - mean[name].to_numpy()) for name, draws in by_name.items()})

        squares = reduce(add, (sums_of_squares(select(drawn)) for drawn in self.draws(values, rng)))
        return pd.concat({"mean": mean, "sd": (squares / len(values)).pow(0.5)}, axis=1)

    def plausible_values(self, values: Array, rng: np.random.Generator) -> Iterator[pd.DataFrame]:
        """Yield a draw of each case's latent variables and cluster effects for each row of `values`."""
        for drawn in self.draws(values, rng):
            latent = self.latent(drawn)
            for index in range(len(drawn[0])):
                yield pd.DataFrame({name: draws[index] for name, draws in latent.items()})


def scores(posterior: Posterior, data: Data | None, level: int, rng: np.random.Generator) -> pd.DataFrame:
    """Return each latent variable's posterior mean and SD, with a row for each unit of this level."""
    index, groups = _groups(posterior, data)
    frames = [group.summaries(posterior, partial(group.latent, level=level), rng) for group in groups]
    if level == 1:
        return _with_plain_columns(_in_input_order(frames, groups, index))
    by_label = {
        group.levels.within.label: frame.set_axis(group.data.labels)
        for group, frame in zip(groups, frames, strict=True)
    }
    frame = pd.concat(by_label, names=[posterior.dataset.grouping.column, posterior.dataset.cluster])
    return _with_plain_columns(frame.droplevel(0) if "" in by_label else frame)  # a lone group has no label


def plausible_values(
    posterior: Posterior, data: Data | None, count: int, rng: np.random.Generator
) -> pd.DataFrame:
    """Return `count` draws of the latent variables, indexed by draw and by the input's index."""
    index, groups = _groups(posterior, data)
    values = posterior.random_draws(count, rng)
    by_group = [list(group.plausible_values(values, rng)) for group in groups]
    by_draw = (_in_input_order(frames, groups, index) for frames in zip(*by_group, strict=True))
    return pd.concat(by_draw, keys=range(count), names=["draw"])


def predict(
    posterior: Posterior, data: Data, outcomes: str | Sequence[str] | None, rng: np.random.Generator
) -> pd.DataFrame:
    """Return each outcome's predictive mean and SD, given the rest of its row and of its cluster."""
    frame, hidden_by_outcome = prediction_task(posterior, data, outcomes)
    index, groups = _groups(posterior, frame)
    predictions = []
    # Outcomes from which the same columns are hidden are predicted together.
    for hidden in dict.fromkeys(map(tuple, hidden_by_outcome.values())):
        names = [name for name, columns in hidden_by_outcome.items() if tuple(columns) == hidden]
        frames = [
            group.hiding(hidden).summaries(posterior, partial(group.observed, names=names), rng)
            for group in groups
        ]
        predictions.append(_in_input_order(frames, groups, index))
    column_order = pd.MultiIndex.from_product([["mean", "sd"], list(hidden_by_outcome)])
    return _with_plain_columns(pd.concat(predictions, axis=1).reindex(columns=column_order))


def _with_plain_columns(summaries: pd.DataFrame) -> pd.DataFrame:
    """Flatten the columns of summaries to each mean under its variable's name, and then the SDs."""
    means = summaries["mean"]
    return pd.concat([means, summaries["sd"].rename(columns=sd_names(list(means)))], axis=1)


def _groups(posterior: Posterior, data: Data | None) -> tuple[pd.Index, list[_Group]]:
    """Return the index of the new data, or else of the fitted data, and each group that has cases in them."""
    plan = posterior.plan
    names = list(dict.fromkeys(name for block in plan.blocks for name in block.names))
    level_2_names = distinct({name: f"{name}.l2" for name in names}, names)
    index, by_group = _fitted_cases(posterior) if data is None else _new_cases(posterior, data)
    groups = [
        _Group(levels, clustered, level_2_names)
        for levels, clustered in zip(levels_of(plan), by_group, strict=True)
        if len(clustered.rows)
    ]
    if not groups:
        raise SemError("No row of the data has a value of any of the model's variables.")
    return index, groups


def _fitted_cases(posterior: Posterior) -> tuple[pd.Index, list[Clustered]]:
    """Return the index of the fitted data, and each group's cases and clusters."""
    dataset = posterior.dataset
    index = dataset.require_cases("Scores")
    by_group = zip(levels_of(posterior.plan), dataset.rows, dataset.clusters, strict=True)
    return index, [
        Clustered(rows, levels.within.data.cases, levels.cluster_of_case, levels.between.data.cases, labels)
        for levels, rows, labels in by_group
    ]


def _new_cases(posterior: Posterior, data: Data) -> tuple[pd.Index, list[Clustered]]:
    """Read new data, and return their index and each group's cases and clusters."""
    dataset = posterior.dataset
    assert dataset.cluster is not None
    frame = read_frame(data, dataset.missing_codes)
    observed = [
        (levels.within.structure.observed, levels.between.structure.observed)
        for levels in levels_of(posterior.plan)
    ]
    group_of_row = group_numbers(posterior, frame)
    by_group = nest(frame, dataset.cluster, group_of_row, observed, posterior.table.mentions, keep_blank=True)
    return frame.index, by_group


def _in_input_order(
    frames: Sequence[pd.DataFrame], groups: Sequence[_Group], index: pd.Index
) -> pd.DataFrame:
    """Join the groups' frames into one with the input's index, and NaN in the rows that were left out."""
    placed = (frame.set_axis(group.data.rows) for frame, group in zip(frames, groups, strict=True))
    return pd.concat(placed).reindex(range(len(index))).set_axis(index)
