"""Direct, indirect and total effects in a linear model."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import pandas as pd

from semsyntax.errors import SemError
from semsyntax.frontend.analysis.graph import descendants
from semsyntax.numeric.moments import MomentMap
from semsyntax.plan.coordinates import cell_value
from semsyntax.plan.parts import Block, Cell
from semsyntax.posterior.estimates import Posterior, summary_columns
from semsyntax.support.arrays import Array


def effects(posterior: Posterior, standardized: bool, prob: float) -> pd.DataFrame:
    """Summarize the direct, indirect and total effect of each predictor on each outcome that it leads to."""
    draws_by_row = {}
    for number, block in enumerate(posterior.plan.blocks, 1):
        sd = posterior.sd[number - 1].reshape(len(posterior.flat), -1) if standardized else None
        for (target, source), by_kind in _effect_draws(block, posterior.flat).items():
            scale = 1 if sd is None else sd[:, source] / sd[:, target]
            for kind, draws in by_kind.items():
                draws_by_row[block.names[target], "~", block.names[source], number, kind] = draws * scale
    if not draws_by_row:
        raise SemError("The model has no regression, so it has no effects.")
    table = summary_columns(draws_by_row, prob).assign(median=list(map(np.median, draws_by_row.values())))
    return table.rename_axis(["lhs", "op", "rhs", "block", "effect"]).reset_index()


def _effect_draws(block: Block, draws: Array) -> dict[tuple[int, int], dict[str, Array]]:
    """Return the draws of the three effects, by outcome and predictor, in the model as it was written."""
    written = replace(block, cells=block.reported)
    pairs = _connected_pairs(written)
    if not pairs:
        return {}
    moments = MomentMap(written)
    targets, sources = zip(*pairs, strict=True)
    totals = moments.map_draws(draws, lambda values: moments.total(values)[:, targets, sources])
    slopes = {(path.target, path.source): cell_value(path, draws) for path in written.paths}
    by_pair = {}
    for pair, total in zip(pairs, totals.T, strict=True):
        direct = np.broadcast_to(slopes.get(pair, 0.0), total.shape)
        indirect = np.where(np.abs(total - direct) > 1e-12 * np.abs(total), total - direct, 0.0)
        by_pair[pair] = {"direct": direct, "indirect": indirect, "total": total}
    return by_pair


def _connected_pairs(block: Block) -> list[tuple[int, int]]:
    """Pair each outcome of a regression with each predictor in any regression that leads to it."""
    regressions = [path for path in block.paths if path.row.op == "~"]
    outcomes = list(dict.fromkeys(path.target for path in regressions))
    pairs = []
    for source in dict.fromkeys(path.source for path in regressions):
        for target in reached(source, block.paths):
            if target in outcomes and target != source:
                pairs.append((target, source))
    return sorted(pairs, key=lambda pair: outcomes.index(pair[0]))


def reached(start: int, paths: Iterable[Cell]) -> list[int]:
    """List the variables that these paths lead to from `start`, nearest first."""
    return descendants(start, ((path.source, path.target) for path in paths))
