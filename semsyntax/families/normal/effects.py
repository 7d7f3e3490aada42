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
    found = {}
    for number, block in enumerate(posterior.plan.blocks, 1):
        sd = posterior.sd[number - 1].reshape(len(posterior.flat), -1) if standardized else None
        for (target, source), parts in _effects(block, posterior.flat).items():
            for name, draws in parts.items():
                scale = 1 if sd is None else sd[:, source] / sd[:, target]
                found[block.names[target], "~", block.names[source], number, name] = draws * scale
    if not found:
        raise SemError("The model has no regression, so it has no effects.")
    table = summary_columns(found, prob).assign(median=list(map(np.median, found.values())))
    return table.rename_axis(["lhs", "op", "rhs", "block", "effect"]).reset_index()


def _effects(block: Block, draws: Array) -> dict[tuple[int, int], dict[str, Array]]:
    """Of each predictor in a regression on each outcome of one that it leads to."""
    written = replace(block, cells=block.reported)
    regressions = [path for path in written.paths if path.row.op == "~"]
    outcomes = dict.fromkeys(path.target for path in regressions)
    pairs = [
        (target, source)
        for source in dict.fromkeys(path.source for path in regressions)
        for target in reached(source, written.paths)
        if target in outcomes and target != source
    ]
    if not pairs:
        return {}
    pairs.sort(key=lambda pair: list(outcomes).index(pair[0]))
    moments, (targets, sources) = MomentMap(written), zip(*pairs, strict=True)
    totals = moments.over(draws, lambda part: moments.total(part)[:, targets, sources])
    direct = {(path.target, path.source): cell_value(path, draws) for path in written.paths}
    found = {}
    for pair, total in zip(pairs, totals.T, strict=True):
        own = np.broadcast_to(direct.get(pair, 0.0), total.shape)
        indirect = np.where(np.abs(total - own) > 1e-12 * np.abs(total), total - own, 0.0)
        found[pair] = {"direct": own, "indirect": indirect, "total": total}
    return found


def reached(start: int, paths: Iterable[Cell]) -> list[int]:
    """The variables that these paths lead to from `start`, nearest first."""
    return descendants(start, ((path.source, path.target) for path in paths))
