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
from semsyntax.posterior.column_names import distinct, sd_names
from semsyntax.posterior.estimates import Posterior
from semsyntax.posterior.new_cases import group_numbers, prediction_task
from semsyntax.support.arrays import Array, thinned

_DRAWS = 1_000

type Pick = Callable[[Pair[Array]], dict[str, Array]]  # from every variable to some, each as draws by rows


@dataclass(frozen=True)
class _Group:
    levels: Levels
    data: Clustered
    renamed: dict[str, str]  # the column for level 2's part of each variable that is on both levels

    def draws(self, values: Array, rng: np.random.Generator | None) -> Iterator[Pair[Array]]:
        """For runs of draws. With no `rng`, the conditional means."""
        data, moments = self.data, LevelMap(self.levels)
        conditional = TwoLevelConditional(self.levels, data.within, data.cluster_of_case, data.between)
        for part in moments.within.chunks(len(values), conditional.work):
            yield conditional.draw(moments(values[part]), rng)

    def latent(self, drawn: Pair[Array], level: int = 1) -> dict[str, Array]:
        within, between = self.levels.blocks
        found = {within.names[v]: drawn[0][:, v] for v in within.latent if level == 1}
        for variable in (*between.latent, *between.split):
            name = between.names[variable]
            name = self.renamed[name] if name in within.names else name
            found[name] = drawn[1][:, variable][:, self.data.cluster_of_case if level == 1 else slice(None)]
        return found

    def observed(self, drawn: Pair[Array], name: str) -> Array:
        parts = zip(self.levels.blocks, (drawn[0], drawn[1][:, :, self.data.cluster_of_case]), strict=True)
        return reduce(add, (own[:, block.names.index(name)] for block, own in parts if name in block.names))

    def hiding(self, names: Sequence[str]) -> _Group:
        within, between = (
            np.where(
                [bool({*names} & {own, *own.split(":")}) for own in block.structure.observed], np.nan, values
            )
            for block, values in zip(self.levels.blocks, (self.data.within, self.data.between), strict=True)
        )
        return replace(self, data=replace(self.data, within=within, between=between))

    def summaries(self, posterior: Posterior, pick: Pick, rng: np.random.Generator) -> pd.DataFrame:
        """The picked variables' means and SDs, as columns under "mean" and "sd".

        The means are exact in each draw. The variances come from one simulated value in each.
        """
        values = thinned(posterior.flat, _DRAWS)
        sums = (
            pd.DataFrame({n: x.sum(axis=0) for n, x in pick(own).items()}) for own in self.draws(values, None)
        )
        mean = reduce(add, sums) / len(values)
        squares = (
            pd.DataFrame({n: np.square(x - mean[n].to_numpy()).sum(axis=0) for n, x in pick(own).items()})
            for own in self.draws(values, rng)
        )
        return pd.concat({"mean": mean, "sd": (reduce(add, squares) / len(values)).pow(0.5)}, axis=1)


def scores(posterior: Posterior, data: Data | None, level: int, rng: np.random.Generator) -> pd.DataFrame:
    index, groups = _groups(posterior, data)
    frames = [g.summaries(posterior, partial(g.latent, level=level), rng) for g in groups]
    if level == 1:
        return _with_plain_columns(_on_input(frames, groups, index))
    labels = {
        g.levels.within.label: frame.set_axis(g.data.labels) for g, frame in zip(groups, frames, strict=True)
    }
    frame = pd.concat(labels, names=[posterior.dataset.grouping.column, posterior.dataset.cluster])
    return _with_plain_columns(frame.droplevel(0) if "" in labels else frame)


def plausible_values(
    posterior: Posterior, data: Data | None, count: int, rng: np.random.Generator
) -> pd.DataFrame:
    index, groups = _groups(posterior, data)
    values = posterior.choose(count, rng)
    by_group = [
        [
            pd.DataFrame({name: own[at] for name, own in g.latent(drawn).items()})
            for drawn in g.draws(values, rng)
            for at in range(len(drawn[0]))
        ]
        for g in groups
    ]
    frames = (_on_input(own, groups, index) for own in zip(*by_group, strict=True))
    return pd.concat(frames, keys=range(count), names=["draw"])


def predict(
    posterior: Posterior, data: Data, outcomes: str | Sequence[str] | None, rng: np.random.Generator
) -> pd.DataFrame:
    frame, hidden = prediction_task(posterior, data, outcomes)
    (index, groups), found = _groups(posterior, frame), []
    for unseen in dict.fromkeys(map(tuple, hidden.values())):
        names = [name for name in hidden if tuple(hidden[name]) == unseen]

        def pick(group: _Group, drawn: Pair[Array], names: list[str] = names) -> dict[str, Array]:
            known = {name for block in group.levels.blocks for name in block.names}
            return {name: group.observed(drawn, name) for name in names if name in known}

        frames = [g.hiding(unseen).summaries(posterior, partial(pick, g), rng) for g in groups]
        found.append(_on_input(frames, groups, index))
    columns = pd.MultiIndex.from_product([["mean", "sd"], list(hidden)])
    return _with_plain_columns(pd.concat(found, axis=1).reindex(columns=columns))


def _with_plain_columns(summaries: pd.DataFrame) -> pd.DataFrame:
    """Each mean under its variable's name, and then the SDs."""
    means = summaries["mean"]
    return pd.concat([means, summaries["sd"].rename(columns=sd_names(list(means)))], axis=1)


def _groups(posterior: Posterior, data: Data | None) -> tuple[pd.Index, list[_Group]]:
    dataset, plan = posterior.dataset, posterior.plan
    names = list(dict.fromkeys(name for block in plan.blocks for name in block.names))
    renamed = distinct({name: f"{name}.l2" for name in names}, names)
    if data is None:
        return dataset.require_cases("Scores"), [
            _Group(
                own,
                Clustered(rows, own.within.data.cases, own.cluster_of_case, own.between.data.cases, labels),
                renamed,
            )
            for own, rows, labels in zip(levels_of(plan), dataset.rows, dataset.clusters, strict=True)
        ]
    assert dataset.cluster is not None
    frame = read_frame(data, dataset.missing_codes)
    observed = [
        (levels.within.structure.observed, levels.between.structure.observed) for levels in levels_of(plan)
    ]
    nested = nest(
        frame,
        dataset.cluster,
        group_numbers(posterior, frame),
        observed,
        posterior.table.mentions,
        keep_blank=True,
    )
    groups = [_Group(*own, renamed) for own in zip(levels_of(plan), nested, strict=True) if len(own[1].rows)]
    if not groups:
        raise SemError("No row of the data has a value of any of the model's variables.")
    return frame.index, groups


def _on_input(frames: Sequence[pd.DataFrame], groups: Sequence[_Group], index: pd.Index) -> pd.DataFrame:
    placed = (frame.set_axis(group.data.rows) for frame, group in zip(frames, groups, strict=True))
    return pd.concat(placed).reindex(range(len(index))).set_axis(index)
