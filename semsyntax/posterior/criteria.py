"""DIC, WAIC and PSIS-LOO, a few cases at a time, each with its Monte Carlo error.

The errors are by the delta method: every criterion is a smooth function of averages over the draws, so
each draw has an influence on it, and the spread of those over batches gives the error.
"""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np
import pandas as pd

from semsyntax.errors import SemError
from semsyntax.numeric import psis
from semsyntax.posterior.batches import batch_means, error_of_mean
from semsyntax.posterior.deviance import NUDGE, Deviance, LogLikelihoodChunk, plug_in_values
from semsyntax.posterior.estimates import Posterior
from semsyntax.support.arrays import Array, thinned

CRITERIA = ("dic", "dic_jags", "waic", "looic")
LIKELIHOODS = ("marginal", "conditional")
_CHUNK_VALUES = 200_000  # the log-likelihoods that are handled at once: few enough for the processor's cache


@dataclass(frozen=True)
class Criteria:
    """A fit's information criteria under one likelihood, in total and by unit."""

    table: pd.DataFrame  # a row for each criterion
    # Each unit's share of each criterion, and its Pareto k. Cases are indexed by position in the input.
    pointwise: pd.DataFrame


def compute_criteria(posterior: Posterior, likelihood: str, deviance: Deviance) -> Criteria:
    """Compute every criterion that the deviance allows. `likelihood` is its name, for the table."""
    plan = posterior.plan
    draws = posterior.flat
    used = slice(len(draws) // 2 * 2)  # an even number, since the divergence is between pairs
    stated = posterior.stated.reshape(len(draws), -1)[used]
    draws = draws[used]
    ess = float(np.nan_to_num(posterior.diagnostics.ess_bulk.mean(), nan=len(draws)))
    sums = _Sums(relative_ess=ess / len(draws))
    for piece in deviance.pieces(draws, plug_in_values(plan, stated, draws)):
        sums.add(piece)
    divergence = sums.by_draw.get("divergence", deviance.divergence)

    by_unit = pd.DataFrame({name: np.concatenate(chunks) for name, chunks in sums.by_case.items()})
    pointwise, penalties = _pointwise(by_unit, divergence)
    table = pd.DataFrame(
        {"value": pointwise.sum(), "penalty": penalties.sum(), "se": pointwise.std() * np.sqrt(len(by_unit))}
    )
    table = table.join(_errors(sums, divergence)).assign(likelihood=likelihood, note="")
    if posterior.dataset.index is None:
        table.loc[["waic", "looic"], ["value", "penalty", "mcse", "penalty_mcse"]] = np.nan
        table = table.assign(se=np.nan, note="summary statistics give only DIC, with no se")
        return Criteria(table, pointwise[:0])

    _add_notes(table, by_unit, deviance, len(draws))
    table["mcse"] = np.hypot(table.mcse, 2 * plan.family.likelihood_error(plan, thinned(draws, 4)))
    pointwise = pointwise.assign(pareto_k=by_unit.pareto_k)
    if deviance.positions is not None:
        pointwise = pointwise.set_axis(deviance.positions).sort_index()
    return Criteria(table, pointwise)


def _pointwise(by_unit: pd.DataFrame, divergence: Array | None) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return each unit's share of each criterion and of its penalty, on the deviance scale."""
    penalties = pd.DataFrame({"dic": 2 * (by_unit.at_mean - by_unit.average)})
    if divergence is not None:
        penalties["dic_jags"] = divergence.mean() / len(by_unit)
    criteria = penalties.sub(2 * by_unit.average, axis=0)
    return (
        criteria.assign(waic=-2 * (by_unit.lppd - by_unit.variance), looic=-2 * by_unit.loo),
        penalties.assign(waic=by_unit.variance, looic=by_unit.lppd - by_unit.loo),
    )


def _add_notes(table: pd.DataFrame, by_unit: pd.DataFrame, deviance: Deviance, draws: int) -> None:
    """Write into the table's column of notes why a criterion is doubtful or absent."""

    def counted(is_doubtful: pd.Series) -> str:
        count = int(is_doubtful.sum())
        return f"1 {deviance.unit}" if count == 1 else f"{count:,} {deviance.unit}s"

    table.loc["looic", "note"] = f"Pareto k up to {by_unit.pareto_k.max():.2f}"
    if (has_heavy_tail := by_unit.pareto_k > psis.good_k(draws)).any():
        table.loc["looic", "note"] += f"; unreliable in {counted(has_heavy_tail)}"
    if (varies_much := by_unit.variance > 0.4).any():  # the limit of Vehtari, Gelman and Gabry (2017)
        table.loc["waic", "note"] = f"doubtful in {counted(varies_much)}: prefer looic"
    if deviance.without_divergence:
        table.loc["dic", "note"] = f"no dic_jags: {deviance.without_divergence}"
    elif table.penalty_mcse["dic_jags"] > 0.1 * table.penalty["dic_jags"]:
        table.loc["dic_jags", "note"] = "unstable: is a variance near zero?"


def check_likelihood(likelihood: object) -> None:
    """Refuse a value of the option `likelihood` that is not one of `LIKELIHOODS`."""
    if likelihood not in LIKELIHOODS:
        raise SemError(f"likelihood must be 'marginal' or 'conditional', not {likelihood!r}.")


class _Sums:
    """The statistics from which the criteria and their errors follow, gathered piece by piece.

    `by_case` has each statistic as a list of chunks of shape (cases,). `by_draw` has each draw's influence
    on it, summed over the cases, shape (draws,); but by batch for "at_mean", and by pair for "divergence".
    """

    def __init__(self, relative_ess: float) -> None:
        self._relative_ess = relative_ess
        self.by_case: dict[str, list[Array]] = defaultdict(list)
        self.by_draw: dict[str, Array] = defaultdict(lambda: np.zeros(1))

    def add(self, piece: LogLikelihoodChunk) -> None:
        """Add the cases of one piece, a chunk at a time."""
        step = max(_CHUNK_VALUES // len(piece.at_draws), 1)
        for start in range(0, piece.at_draws.shape[1], step):
            self._add_cases(piece.at_draws[:, start : start + step], piece.at_means[:, start : start + step])
        if piece.divergence is not None:
            self.by_draw["divergence"] = self.by_draw["divergence"] + piece.divergence

    def _add_cases(self, at_draws: Array, at_means: Array) -> None:
        """Add some cases, by the formulas of Vehtari, Gelman and Gabry (2017). p is a case's likelihood."""
        log_p = np.ascontiguousarray(at_draws.T)  # shape (cases, draws)
        average = log_p.mean(axis=1, keepdims=True)
        squares = np.square(log_p - average)
        # Both p and the leave-one-out weights 1 / p are divided by their largest values, against overflow.
        highest = log_p.max(axis=1, keepdims=True)
        p = np.exp(log_p - highest)
        weights = np.exp(log_p.min(axis=1, keepdims=True) - log_p)
        pareto_k = psis.smooth(weights, self._relative_ess)
        weighted = np.maximum(weights * p, np.finfo(float).tiny)
        mean_p = p.mean(axis=1)
        mean_weight = weights.mean(axis=1)
        mean_weighted = weighted.mean(axis=1)
        by_case = {
            "average": average[:, 0],
            "at_mean": at_means[0],
            "variance": squares.sum(axis=1) / (log_p.shape[1] - 1),
            "lppd": np.log(mean_p) + highest[:, 0],
            "loo": np.log(mean_weighted / mean_weight) + highest[:, 0],
            "pareto_k": pareto_k,
        }
        by_draw = {
            "average": log_p.sum(axis=0),
            "at_mean": (at_means[1:] - at_means[0]).sum(axis=1) / NUDGE,  # by batch
            "variance": squares.sum(axis=0),
            "lppd": 1 / mean_p @ p,
            "loo": 1 / mean_weighted @ weighted - 1 / mean_weight @ weights,
        }
        for name, values in by_case.items():
            self.by_case[name].append(values)
        for name, values in by_draw.items():
            self.by_draw[name] = self.by_draw[name] + values


def _errors(sums: _Sums, divergence: Array | None) -> pd.DataFrame:
    """Return the Monte Carlo errors of each criterion and of its penalty."""
    average, variance, lppd, loo = (
        batch_means(sums.by_draw[name]) for name in ("average", "variance", "lppd", "loo")
    )
    dic_penalty = 2 * (sums.by_draw["at_mean"] - average)
    influences = {  # each batch's influence on a criterion and on its penalty
        "dic": (dic_penalty - 2 * average, dic_penalty),
        "waic": (-2 * (lppd - variance), variance),
        "looic": (-2 * loo, lppd - loo),
    }
    if divergence is not None:
        # A pair takes one draw from each half of the run.
        plummer_penalty = batch_means(divergence)
        pair_average = batch_means(sums.by_draw["average"].reshape(2, -1).mean(axis=0))
        influences["dic_jags"] = plummer_penalty - 2 * pair_average, plummer_penalty
    errors = [list(map(error_of_mean, pair)) for pair in influences.values()]
    return pd.DataFrame(errors, list(influences), ["mcse", "penalty_mcse"])
