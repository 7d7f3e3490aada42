"""Data sets simulated from the draws with the design of the one that was fitted, and checks against them."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from semsyntax.arrays import Array
from semsyntax.errors import SemError
from semsyntax.numeric.latent import Conditional
from semsyntax.numeric.moments import MomentMap, submatrix
from semsyntax.numeric.two_level import LevelMap, TwoLevelConditional
from semsyntax.plan.parts import Block
from semsyntax.plan.tables import answers_of
from semsyntax.posterior.estimates import Posterior, interval

MAX_VALUES = 250_000_000  # 2 GB


@dataclass(frozen=True)
class Implied:
    """The moments of one group's observed variables in one draw."""

    mean: pd.Series
    cov: pd.DataFrame


class BlockSimulator:
    """New cases with the same covariates and missing cells."""

    def __init__(self, block: Block) -> None:
        self._block, self._moments = block, MomentMap(block)
        self._given = Conditional(block, block.data.cases, block.exogenous)
        self._products = _products_of_outcomes(block)

    def replicates(self, values: Array, count: int, rng: np.random.Generator) -> Array:
        """Data sets by cases by observed variables, all from one draw."""
        block, implied = self._block, self._moments(np.tile(values, (count, 1)))
        drawn = self._given.draw(implied, rng)
        # The likelihood takes a product as one more normal variable. Put in the true one, with its effects.
        for product, factors in self._products.items():
            correction = drawn[:, factors].prod(axis=1) - drawn[:, product]
            drawn += implied.total[:, :, [product]] * correction[:, None]
        cases = drawn[:, block.observed].mT
        cases[:, :, block.exogenous] = block.data.cases[:, block.exogenous]
        return np.where(np.isnan(block.data.cases), np.nan, answers_of(block, cases, values))


def _products_of_outcomes(block: Block) -> dict[int, list[int]]:
    """Map each product that is not conditioned on to its factors, in causal order.

    A product is left out unless both of its factors are continuous observed variables of the block.
    """
    continuous = {block.names[variable] for variable in block.observed if variable not in block.thresholds}
    return {
        variable: block.indices(name.split(":"))
        for column, (variable, name) in enumerate(zip(block.observed, block.structure.observed, strict=True))
        if ":" in name and column not in block.exogenous and continuous.issuperset(name.split(":"))
    }


def _refuse_other_products(posterior: Posterior) -> None:
    """Refuse a product with an outcome in it that the simulated outcome could not be multiplied into."""
    for block in posterior.plan.blocks:
        outcomes = {cell.row.lhs for cell in block.reported if cell.row.op == "~"}
        computed = () if posterior.plan.levels else _products_of_outcomes(block)
        for variable, name in enumerate(block.names):
            if ":" in name and outcomes.intersection(name.split(":")) and variable not in computed:
                raise SemError(
                    f"Simulating {name} is not supported unless both of its factors are continuous "
                    "variables of a single-level model."
                )


class Simulator:
    """New data sets, laid out like the input. Ordinal answers are their categories."""

    def __init__(self, posterior: Posterior) -> None:
        _refuse_other_products(posterior)
        self._dataset, self._blocks = posterior.dataset, posterior.plan.blocks
        self._levels = [
            (LevelMap(own), TwoLevelConditional.of_data(own, True), own) for own in posterior.plan.levels
        ]
        sizes = [sample.size for sample in self._dataset.case_samples]
        if not sum(sizes):
            raise SemError("Simulated data sets take their size from the model's data, and it has none.")
        rows = self._dataset.rows or np.split(np.arange(sum(sizes)), np.cumsum(sizes)[:-1])
        used, index = np.sort(np.concatenate(rows)), self._dataset.index
        self._rows = [np.searchsorted(used, own) for own in rows]
        self._index = pd.Index(used) if index is None else index[used]
        self._names = list(dict.fromkeys(name for block in self._blocks for name in block.structure.observed))
        self._simulators = [] if self._levels else [BlockSimulator(block) for block in self._blocks]
        self._moments = list(map(MomentMap, self._blocks))
        self.size = len(used) * len(self._names)

    def observed(self) -> pd.DataFrame:
        return self._frame([block.data.cases for block in self._blocks])

    def replicate(self, values: Array, rng: np.random.Generator) -> pd.DataFrame:
        by_block = [simulator.replicates(values, 1, rng)[0] for simulator in self._simulators]
        for moments, conditional, levels in self._levels:
            drawn = conditional.as_data(conditional.draw(moments(values[None]), rng))
            for block, own, given in zip(levels.blocks, drawn, levels.exogenous, strict=True):
                by_block.append(np.where(np.isnan(block.data.cases), np.nan, own[0].T))
                by_block[-1][:, given] = block.data.cases[:, given]
        return self._frame(by_block)

    def implied(self, values: Array) -> Implied | dict[Any, Implied]:
        found: dict[Any, Implied] = {}
        for block, moments in zip(self._blocks, self._moments, strict=True):
            implied, names = moments(values), list(block.structure.observed)
            cov = pd.DataFrame(submatrix(implied.cov, block.observed), names, names)
            level = (block.label, block.structure.level) if block.label else block.structure.level
            found[level if self._levels else block.label] = Implied(
                pd.Series(implied.mean[block.observed], names), cov
            )
        return found.get("", found)

    def _frame(self, by_block: list[Array]) -> pd.DataFrame:
        values, groups = (
            np.full((len(self._index), len(self._names)), np.nan),
            np.zeros(len(self._index), int),
        )
        clusters = np.empty(len(self._index), object)
        # Level 2 goes first, so that level 1 fills in the split variables.
        for block, cases in reversed(list(zip(self._blocks, by_block, strict=True))):
            group = block.group - 1
            rows = self._rows[group]
            if block.structure.level > 1:
                cluster = self._levels[group][2].cluster
                cases, clusters[rows] = cases[cluster], self._dataset.clusters[group][cluster]
            values[np.ix_(rows, [self._names.index(name) for name in block.structure.observed])] = cases
            groups[rows] = group
        frame, grouping = pd.DataFrame(values, self._index, self._names), self._dataset.grouping
        for name, categories in self._dataset.categories.items():
            answers = pd.Categorical.from_codes(frame[name].fillna(-1).astype(int), categories, ordered=True)
            frame[name] = (
                answers.astype(float) if pd.api.types.is_numeric_dtype(answers.categories) else answers
            )
        if grouping.labels:
            frame[grouping.column or "group"] = pd.Index(grouping.values)[groups]
        if self._levels:
            frame[self._dataset.cluster] = clusters
        return frame


def predictive_data(posterior: Posterior, count: int, rng: np.random.Generator) -> pd.DataFrame:
    simulator = Simulator(posterior)
    if count * simulator.size > MAX_VALUES:
        raise SemError(f"{count:,} data sets of this size would exceed 2 GB. Ask for fewer.")
    frames = [simulator.replicate(values, rng) for values in posterior.choose(count, rng)]
    return pd.concat(frames, keys=range(count), names=["draw"])


def predictive_check(
    posterior: Posterior, discrepancy: Callable[..., Any], count: int, prob: float, rng: np.random.Generator
) -> pd.DataFrame:
    posterior.dataset.require_cases("Predictive checks")
    if not callable(discrepancy):
        raise SemError(f"The discrepancy must be a function of a DataFrame, not {discrepancy!r}.")
    required = [p for p in inspect.signature(discrepancy).parameters.values() if p.default is p.empty]
    realized = sum(p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD) for p in required) > 1
    simulator = Simulator(posterior)
    data = simulator.observed()
    fixed = None if realized else _figures(discrepancy(data.copy()))
    of_data, of_replicates = [], []
    for values in posterior.choose(count, rng):
        implied = [simulator.implied(values)] if realized else []
        of_data.append(_figures(discrepancy(data.copy(), *implied)) if fixed is None else fixed)
        of_replicates.append(_figures(discrepancy(simulator.replicate(values, rng), *implied)))
    observed, replicated = pd.DataFrame(of_data), pd.DataFrame(of_replicates)
    if not observed.columns.equals(replicated.columns):
        raise SemError("The discrepancy must give the same quantities for every data set.")
    lower, upper = interval(replicated.to_numpy(), prob)
    ppp = ((replicated > observed) + (replicated == observed) / 2).where(
        observed.notna() & replicated.notna()
    )
    figures = {"observed": observed.mean(skipna=False), "mean": replicated.mean(skipna=False)}
    return pd.DataFrame(figures | {"lower": lower, "upper": upper, "ppp": ppp.mean(skipna=False)})


def _figures(result: Any) -> pd.Series:
    try:
        if isinstance(result, pd.DataFrame):
            return result.stack().astype(float).rename(None)
        labelled = isinstance(result, pd.Series | dict)
        return pd.Series(result if labelled else np.ravel(result), dtype=float).rename(None)
    except TypeError, ValueError:
        raise SemError(f"The discrepancy must give numbers, not {type(result).__name__}.") from None
