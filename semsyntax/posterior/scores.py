"""Factor scores, plausible values and predictions, for the fitted cases or for new ones."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from semsyntax.arrays import Array, Indices
from semsyntax.data.dataset import label_of
from semsyntax.data.frames import Data, numeric_columns, read_frame
from semsyntax.errors import SemError, listing, suggestion
from semsyntax.numeric.latent import Conditional
from semsyntax.numeric.moments import MomentMap, Moments
from semsyntax.plan.coordinates import cell_value
from semsyntax.plan.parts import Block
from semsyntax.posterior.column_names import sd_names
from semsyntax.posterior.estimates import Posterior
from semsyntax.table.options import strings

_DRAWS = 1_000  # each contributes its exact conditional moments, so more would change nothing that shows
_ORDINAL_DRAWS = 400
_CASES_AT_ONCE = 2_000


@dataclass(frozen=True)
class Cases:
    index: pd.Index
    rows: Sequence[Indices]  # by group, the positions of its cases
    values: Sequence[Array]  # by group, cases by its observed variables

    def pieces(self, blocks: Sequence[Block]) -> Iterator[tuple[Block, Indices, Array]]:
        for block, rows, values in zip(blocks, self.rows, self.values, strict=True):
            for start in range(0, len(rows), _CASES_AT_ONCE):
                yield block, rows[start : start + _CASES_AT_ONCE], values[start : start + _CASES_AT_ONCE]


def scores(posterior: Posterior, data: Data | None, rng: np.random.Generator) -> pd.DataFrame:
    cases, names = _cases(posterior, data), _latent_names(posterior)
    return _summaries(posterior, cases, {name: [] for name in names}, rng)


def plausible_values(
    posterior: Posterior, data: Data | None, count: int, rng: np.random.Generator
) -> pd.DataFrame:
    cases, names, draws = _cases(posterior, data), _latent_names(posterior), posterior.choose(count, rng)
    result = np.full((count, len(cases.index), len(names)), np.nan)
    for block, rows, values in cases.pieces(posterior.plan.blocks):
        columns = [names.index(name) for name in block.structure.latent]
        for part, conditional, implied in _conditionals(block, values, draws, rng):
            result[np.ix_(part, rows, columns)] = conditional.draw(implied, rng)[:, block.latent].mT
    frames = (pd.DataFrame(own, cases.index, names) for own in result)
    return pd.concat(frames, keys=range(count), names=["draw"])


def predict(
    posterior: Posterior, data: Data, outcomes: str | Sequence[str] | None, rng: np.random.Generator
) -> pd.DataFrame:
    frame, hidden = prediction_task(posterior, data, outcomes)
    return _summaries(posterior, _new_cases(posterior, frame), hidden, rng)


def prediction_task(
    posterior: Posterior, data: Data, outcomes: str | Sequence[str] | None
) -> tuple[pd.DataFrame, dict[str, list[str]]]:
    """The data with every modelled column, and for each outcome, the columns that are hidden from it."""
    frame, roles = read_frame(data, posterior.dataset.missing_codes), posterior.table.roles
    modelled = list(
        dict.fromkeys(name for own in roles for name in own.observed if name not in own.covariates)
    )
    absent = [name for name in modelled if name not in frame.columns.map(str) and ":" not in name]
    names = list(strings("outcomes", outcomes)) or absent or _final_outcomes(posterior)
    for name in names:
        if name not in modelled:
            raise SemError(f"'{name}' is not an observed outcome or indicator.{suggestion(name, modelled)}")
    hidden = dict.fromkeys(names, names) if names else {name: [name] for name in modelled}
    return frame.assign(**dict.fromkeys(absent, np.nan)), hidden


def _final_outcomes(posterior: Posterior) -> list[str]:
    """The observed variables that are predicted and predict nothing, or that measure such a factor."""
    rows = posterior.table.rows
    ends = {row.lhs for row in rows if row.op == "~"} - {row.rhs for row in rows if row.op == "~"}
    while more := {row.rhs for row in rows if row.op == "=~" and row.lhs in ends} - ends:
        ends |= more
    return list(dict.fromkeys(name for own in posterior.table.roles for name in own.observed if name in ends))


def _summaries(
    posterior: Posterior, cases: Cases, hidden: dict[str, list[str]], rng: np.random.Generator
) -> pd.DataFrame:
    """Each variable in `hidden`, given all the data but the columns listed with it."""
    draws = posterior.flat[
        :: -(-len(posterior.flat) // (_ORDINAL_DRAWS if posterior.plan.is_ordinal else _DRAWS))
    ]
    categories = posterior.dataset.categories
    sds = sd_names([name for name in hidden if name not in categories])
    labels = {
        name: [f"{name}={label_of(c)}" for c in categories[name]] if name in categories else [name, sds[name]]
        for name in hidden
    }
    found = {name: np.full((len(cases.index), len(own)), np.nan) for name, own in labels.items()}
    for block, rows, values in cases.pieces(posterior.plan.blocks):
        for unseen in dict.fromkeys(map(tuple, hidden.values())):
            names = [name for name in hidden if tuple(hidden[name]) == unseen and name in block.names]
            unknown = [bool(set(unseen) & {name, *name.split(":")}) for name in block.structure.observed]
            mixtures = _mixtures(block, np.where(unknown, np.nan, values), block.indices(names), draws, rng)
            for name, figures in zip(names, mixtures, strict=True):
                found[name][rows] = figures
    frame = pd.DataFrame(
        np.hstack(list(found.values())), cases.index, [c for own in labels.values() for c in own]
    )
    return frame[[*frame.columns.drop(list(sds.values())), *sds.values()]]


def _mixtures(
    block: Block, cases: Array, targets: list[int], draws: Array, rng: np.random.Generator
) -> list[Array]:
    """For each target, over the draws: cases by (mean, SD), or for an ordinal one, by categories."""
    origin = first = second = np.zeros(1)
    below = {at: np.zeros(1) for at, target in enumerate(targets) if target in block.thresholds}
    for part, conditional, implied in _conditionals(block, cases, draws, rng):
        mean, variance = conditional.moments(implied, targets)
        origin = origin if part[0] else mean[0]  # keeps the squares small
        first = first + (mean - origin).sum(axis=0) / len(draws)
        second = second + (np.square(mean - origin) + variance).sum(axis=0) / len(draws)
        for at in below:
            from scipy.special import ndtr  # slow to import

            cuts = np.array([cell_value(cell, draws[part[0]]) for cell in block.thresholds[targets[at]]])
            below[at] = below[at] + ndtr(
                (cuts - mean[0, at, :, None]) / np.sqrt(variance[0, at, :, None])
            ) / len(draws)
    moments = np.stack([first + origin, np.sqrt(np.maximum(second - np.square(first), 0))], axis=-1)
    return [np.diff(below[at], prepend=0, append=1) if at in below else own for at, own in enumerate(moments)]


def _conditionals(
    block: Block, cases: Array, draws: Array, rng: np.random.Generator
) -> Iterator[tuple[Indices, Conditional, Moments]]:
    """For runs of draws. Ordinal answers are replaced by drawn responses, one draw at a time."""
    moments, given = MomentMap(block), np.flatnonzero(~np.isnan(cases).all(axis=0)).tolist()
    if not block.thresholds:
        conditional = Conditional(block, cases, given)
        yield from (
            (part, conditional, moments(draws[part])) for part in moments.chunks(len(draws), conditional.work)
        )
        return
    from semsyntax.numeric.responses import Responses  # which imports SciPy

    responses = Responses(block, cases, rng)
    for index, values in enumerate(draws):
        yield np.array([index]), Conditional(block, responses.draw(values), given), moments(values[None])


def _latent_names(posterior: Posterior) -> list[str]:
    names = list(dict.fromkeys(name for own in posterior.table.roles for name in own.latent))
    if not names:
        raise SemError("The model has no latent variable to give scores for.")
    return names


def _cases(posterior: Posterior, data: Data | None) -> Cases:
    if data is not None:
        return _new_cases(posterior, read_frame(data, posterior.dataset.missing_codes))
    index = posterior.dataset.require_cases("Scores")
    return Cases(index, posterior.dataset.rows, [block.data.cases for block in posterior.plan.blocks])


def group_numbers(posterior: Posterior, frame: pd.DataFrame) -> Indices:
    grouping = posterior.dataset.grouping
    if len(grouping.labels) > 1 and grouping.column is None:
        grouping = replace(grouping, column="group")
    numbers = grouping.numbers(frame)
    if grouping.column and len(unknown := frame[grouping.column][numbers < 0].dropna().unique()):
        raise SemError(
            f"The model was not fitted to the group {listing([repr(label) for label in unknown])}."
        )
    return numbers


def _new_cases(posterior: Posterior, frame: pd.DataFrame) -> Cases:
    blocks = posterior.plan.blocks
    names = list(dict.fromkeys(name for block in blocks for name in block.structure.observed))
    values = numeric_columns(
        frame, {name: posterior.table.mentions[name] for name in names}, posterior.dataset.categories
    )
    numbers = group_numbers(posterior, frame)
    rows = [
        np.flatnonzero((numbers == group) & ~np.isnan(values).all(axis=1)) for group in range(len(blocks))
    ]
    columns = [[names.index(name) for name in block.structure.observed] for block in blocks]
    return Cases(frame.index, rows, [values[np.ix_(*at)] for at in zip(rows, columns, strict=True)])
