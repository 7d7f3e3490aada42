"""Functions of the draws that users ask for by name: effects, reliabilities and hypotheses."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import pandas as pd

from semsyntax.arrays import Array
from semsyntax.errors import ModelSyntaxError, SemError
from semsyntax.numeric.moments import MomentMap, diagonal
from semsyntax.plan.coordinates import cell_value
from semsyntax.plan.parts import Block, Cell
from semsyntax.posterior.estimates import Posterior, summary_columns
from semsyntax.syntax.expressions import evaluate
from semsyntax.syntax.parser import parse_statements
from semsyntax.syntax.tree import Header

_COMPARISONS = {"<": np.less, "<=": np.less_equal, ">": np.greater, ">=": np.greater_equal}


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
    return summary_columns(found, prob).rename_axis(["lhs", "op", "rhs", "block", "effect"]).reset_index()


def _effects(block: Block, draws: Array) -> dict[tuple[int, int], dict[str, Array]]:
    """Of each predictor in a regression on each outcome of one that it leads to."""
    written = replace(block, cells=block.reported)
    regressions = [path for path in written.paths if path.row.op == "~"]
    outcomes = dict.fromkeys(path.target for path in regressions)
    pairs = [
        (target, source)
        for source in dict.fromkeys(path.source for path in regressions)
        for target in _reached(source, written.paths)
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


def reliability(posterior: Posterior, prob: float) -> pd.DataFrame:
    found = {}
    for number, block in enumerate(posterior.plan.blocks, 1):
        loadings = [p for p in block.paths if p.row.op == "=~" and (p.row.near or not p.row.small_sd)]
        for factor in dict.fromkeys(path.source for path in loadings):
            if items := [variable for variable in _reached(factor, loadings) if variable in block.observed]:
                found[block.names[factor], number] = _omega(block, factor, items, posterior.flat)
    if not found:
        raise SemError("The model has no factor with observed indicators, so it has no reliabilities.")
    return summary_columns(found, prob).rename_axis(["factor", "block"]).reset_index()


def _omega(block: Block, factor: int, items: list[int], draws: Array) -> Array:
    """The share of the items' sum that the factor accounts for, with reversed items turned."""
    moments = MomentMap(block)
    keys = np.where(moments.total(draws.mean(axis=0))[items, factor] < 0, -1.0, 1.0)

    def work(part: Array) -> Array:
        implied = moments(part)
        true = np.square(implied.total[:, items, factor] @ keys) * diagonal(implied.cov)[:, factor]
        return true / (implied.cov[:, items][:, :, items] @ keys @ keys)

    return moments.over(draws, work)


def intraclass_correlations(posterior: Posterior, prob: float) -> pd.DataFrame:
    if not posterior.plan.levels:
        raise SemError("Intraclass correlations are for two-level models.")
    found = {}
    for levels, lower, upper in zip(
        posterior.plan.levels, posterior.sd[::2], posterior.sd[1::2], strict=True
    ):
        within, between = lower[..., levels.within.split] ** 2, upper[..., levels.between.split] ** 2
        for at, name in enumerate(levels.within.structure.split):
            found[name, levels.within.group] = (between / (within + between))[..., at].ravel()
    return summary_columns(found, prob).rename_axis(["variable", "group"]).reset_index()


def _reached(start: int, paths: Iterable[Cell]) -> list[int]:
    arrows, found = [(path.source, path.target) for path in paths], [start]
    for variable in found:
        found += [target for source, target in arrows if source == variable and target not in found]
    return found[1:]


def probability(posterior: Posterior, hypothesis: str, standardized: bool) -> float:
    if not isinstance(hypothesis, str) or not (statements := parse_statements(hypothesis.replace("&", ";"))):
        raise SemError(f"A hypothesis is a string such as 'a*b > 0', not {hypothesis!r}.")
    known, holds = (
        posterior.named(posterior.quantities(standardized)),
        np.ones(posterior.stated.shape[:2], bool),
    )
    for statement in statements:
        if isinstance(statement, Header) or statement.operator not in _COMPARISONS:
            message = "A hypothesis compares with < or >. For an equality, use a Bayes factor or an interval."
            raise ModelSyntaxError(message, statement.place)
        holds &= _COMPARISONS[statement.operator](
            evaluate(statement.left, known), evaluate(statement.right, known)
        )
    return float(holds.mean())
