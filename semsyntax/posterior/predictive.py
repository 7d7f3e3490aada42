"""Data sets simulated from the draws with the design of the one that was fitted, and checks against them."""

import inspect
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from semsyntax.errors import SemError
from semsyntax.plan.parts import Block
from semsyntax.posterior.estimates import Posterior, interval
from semsyntax.support.arrays import Array

MAX_VALUES = 250_000_000  # the most simulated values that are returned at once: 2 GB


@dataclass(frozen=True)
class Implied:
    """The moments of one group's observed variables in one draw."""

    mean: pd.Series
    cov: pd.DataFrame


class Simulator(ABC):
    """Simulates data sets that are laid out like the input, with its covariates and missing cells."""

    def __init__(self, posterior: Posterior) -> None:
        self._dataset = posterior.dataset
        self._blocks = posterior.plan.blocks
        self._refuse_products()
        sizes = [sample.size for sample in self._dataset.case_samples]
        if not sum(sizes):
            raise SemError("Simulated data sets take their size from the model's data, and it has none.")
        rows = self._dataset.rows or np.split(np.arange(sum(sizes)), np.cumsum(sizes)[:-1])
        used = np.sort(np.concatenate(rows))
        self._rows = [np.searchsorted(used, group_rows) for group_rows in rows]  # positions in a replicate
        self._index = pd.Index(used) if self._dataset.index is None else self._dataset.index[used]
        self._names = list(dict.fromkeys(name for block in self._blocks for name in block.structure.observed))
        self.size = len(used) * len(self._names)  # the number of values in one data set

    def observed(self) -> pd.DataFrame:
        """Return the fitted data in the layout of a replicate."""
        return self._frame([block.data.cases for block in self._blocks])

    def replicate(self, values: Array, rng: np.random.Generator) -> pd.DataFrame:
        """Return one data set that is simulated at one draw of the values."""
        return self._frame(self._draw(values, rng))

    @abstractmethod
    def implied(self, values: Array) -> Implied | dict[Any, Implied]:
        """Return the moments at one draw, as a dict by block if there are several."""

    @abstractmethod
    def _draw(self, values: Array, rng: np.random.Generator) -> list[Array]:
        """Return each block's simulated data, in the shape of its sample's cases."""

    def _computed_products(self, block: Block) -> Collection[int]:
        """Return the products that `_draw` computes from their simulated factors."""
        return ()

    def _by_case(self, block: Block, cases: Array) -> Array:
        """Return a block's data with one row for each case of its group."""
        return cases

    def _refuse_products(self) -> None:
        """Refuse a product of an outcome, unless `_draw` computes it from its simulated factors."""
        for block in self._blocks:
            outcomes = {cell.row.lhs for cell in block.reported if cell.row.op == "~"}
            for variable, name in enumerate(block.names):
                has_outcome = ":" in name and outcomes.intersection(name.split(":"))
                if has_outcome and variable not in self._computed_products(block):
                    raise SemError(
                        f"Simulating {name} is not supported unless both of its factors are continuous "
                        "variables of a single-level model."
                    )

    def _frame(self, by_block: list[Array]) -> pd.DataFrame:
        """Join the blocks' data into one frame that has the input's index and its column of groups."""
        values = np.full((len(self._index), len(self._names)), np.nan)
        groups = np.zeros(len(self._index), int)
        # Higher levels go first, so that level 1 fills in the variables that are on both.
        for block, cases in reversed(list(zip(self._blocks, by_block, strict=True))):
            rows = self._rows[block.group - 1]
            columns = [self._names.index(name) for name in block.structure.observed]
            values[np.ix_(rows, columns)] = self._by_case(block, cases)
            groups[rows] = block.group - 1
        frame = pd.DataFrame(values, self._index, self._names)
        grouping = self._dataset.grouping
        if grouping.labels:
            frame[grouping.column or "group"] = pd.Index(grouping.values)[groups]
        return frame


def predictive_data(
    simulator: Simulator, posterior: Posterior, count: int, rng: np.random.Generator
) -> pd.DataFrame:
    """Return `count` simulated data sets in one frame, indexed by draw and by the input's index."""
    if count * simulator.size > MAX_VALUES:
        raise SemError(f"{count:,} data sets of this size would exceed 2 GB. Ask for fewer.")
    frames = [simulator.replicate(values, rng) for values in posterior.random_draws(count, rng)]
    return pd.concat(frames, keys=range(count), names=["draw"])


def predictive_check(
    simulator: Simulator,
    posterior: Posterior,
    discrepancy: Callable[..., Any],
    count: int,
    prob: float,
    rng: np.random.Generator,
) -> pd.DataFrame:
    """Compare a discrepancy of the data with that of `count` replicates, in a row for each of its numbers.

    A discrepancy with two required arguments also gets each draw's implied moments, so that its value for
    the data changes with the draw: the realized discrepancy of Gelman, Meng and Stern (1996).
    """
    if not callable(discrepancy):
        raise SemError(f"The discrepancy must be a function of a DataFrame, not {discrepancy!r}.")
    is_realized = _required_positional_count(discrepancy) > 1
    data = simulator.observed()
    constant = None if is_realized else _as_series(discrepancy(data.copy()))
    observed = []
    replicated = []
    for values in posterior.random_draws(count, rng):
        implied = [simulator.implied(values)] if is_realized else []
        observed.append(_as_series(discrepancy(data.copy(), *implied)) if constant is None else constant)
        replicated.append(_as_series(discrepancy(simulator.replicate(values, rng), *implied)))
    return _check_table(pd.DataFrame(observed), pd.DataFrame(replicated), prob)


def _required_positional_count(function: Callable[..., Any]) -> int:
    return sum(
        argument.default is argument.empty
        and argument.kind in (argument.POSITIONAL_ONLY, argument.POSITIONAL_OR_KEYWORD)
        for argument in inspect.signature(function).parameters.values()
    )


def _check_table(observed: pd.DataFrame, replicated: pd.DataFrame, prob: float) -> pd.DataFrame:
    """Summarize discrepancies that have a row for each draw. A tie counts half towards the p-value."""
    if not observed.columns.equals(replicated.columns):
        raise SemError("The discrepancy must give the same quantities for every data set.")
    lower, upper = interval(replicated.to_numpy(), prob)
    exceeds = (replicated > observed) + (replicated == observed) / 2
    ppp = exceeds.where(observed.notna() & replicated.notna()).mean(skipna=False)
    means = {"observed": observed.mean(skipna=False), "mean": replicated.mean(skipna=False)}
    return pd.DataFrame(means | {"lower": lower, "upper": upper, "ppp": ppp})


def _as_series(result: Any) -> pd.Series:
    """Return what a discrepancy gave as a series of floats, with its labels if it has any."""
    try:
        if isinstance(result, pd.DataFrame):
            return result.stack().astype(float).rename(None)
        labelled = isinstance(result, pd.Series | dict)
        return pd.Series(result if labelled else np.ravel(result), dtype=float).rename(None)
    except TypeError, ValueError:
        raise SemError(f"The discrepancy must give numbers, not {type(result).__name__}.") from None
