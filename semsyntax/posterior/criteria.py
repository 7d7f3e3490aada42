"""DIC, WAIC and PSIS-LOO, a few cases at a time, each with its Monte Carlo error.

The errors are by the delta method: every criterion is a smooth function of averages over the draws, so
each draw has an influence on it, and the spread of those over batches gives the error.
"""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np
import pandas as pd

from semsyntax.arrays import Array
from semsyntax.errors import SemError
from semsyntax.numeric import psis
from semsyntax.numeric.likelihood import BlockLikelihood, Likelihood, has_closed_likelihood, simulation_error
from semsyntax.numeric.two_level import TwoLevelLikelihood
from semsyntax.posterior.batches import batch_means, error_of_mean
from semsyntax.posterior.cluster_deviance import cluster_pieces, given_clusters
from semsyntax.posterior.deviance import (
    NUDGE,
    Piece,
    conditional_pieces,
    marginal_pieces,
    ordinal_pieces,
    plug_in_values,
)
from semsyntax.posterior.estimates import Posterior

CRITERIA = ("dic", "dic_jags", "waic", "looic")
LIKELIHOODS = ("marginal", "conditional")
_SIMULATED_DRAWS = 500  # at which a likelihood that must be simulated is
_CHUNK_VALUES = 200_000  # few enough to stay in the processor's cache


@dataclass(frozen=True)
class Criteria:
    table: pd.DataFrame
    # Each case's share of each criterion and its Pareto k, on positions in the input. Or each cluster's.
    pointwise: pd.DataFrame


def compute_criteria(
    posterior: Posterior, likelihood: str, divergence: Array | None, rng: np.random.Generator
) -> Criteria:
    """`divergence` is the marginal one between pairs of draws; None for the conditional likelihood."""
    dataset, draws, plan = posterior.dataset, posterior.flat, posterior.plan
    simulated = plan.is_ordinal and not all(has_closed_likelihood(plan, block) for block in plan.blocks)
    used = np.arange(0, len(draws), -(-len(draws) // _SIMULATED_DRAWS) if simulated else 1)
    used = used[: len(used) // 2 * 2]
    stated, draws = posterior.stated.reshape(len(draws), -1)[used], draws[used]
    centres = plug_in_values(plan, stated, draws)
    ess = float(np.nan_to_num(posterior.diagnostics.ess_bulk.mean(), nan=len(draws)))
    sums = _Sums((min(ess, len(draws)) if simulated else ess) / len(draws))
    for block, own in zip(plan.blocks, Likelihood.of(plan).blocks, strict=False):
        if isinstance(own, TwoLevelLikelihood):
            pieces = (
                given_clusters(own, draws, centres, rng)
                if divergence is None
                else cluster_pieces(own, draws, centres)
            )
        elif not isinstance(own, BlockLikelihood):
            pieces = ordinal_pieces(own, draws, centres)
        else:
            pieces = (
                conditional_pieces(block, draws, centres, rng)
                if divergence is None
                else marginal_pieces(block, draws, centres)
            )
        for piece in pieces:
            sums.add(piece)
    if plan.is_ordinal:
        divergence = np.zeros(len(draws) // 2)  # its row is dropped below
    divergence = sums.by_draw["divergence"] if divergence is None else divergence

    by_case = pd.DataFrame({name: np.concatenate(parts) for name, parts in sums.by_case.items()})
    penalties = pd.DataFrame(
        {
            "dic": 2 * (by_case.at_mean - by_case.average),
            "dic_jags": np.full(len(by_case), divergence.mean() / len(by_case)),
            "waic": by_case.variance,
            "looic": by_case.lppd - by_case.loo,
        }
    )
    pointwise = pd.DataFrame(
        {
            "dic": penalties.dic - 2 * by_case.average,
            "dic_jags": penalties.dic_jags - 2 * by_case.average,
            "waic": -2 * (by_case.lppd - by_case.variance),
            "looic": -2 * by_case.loo,
        }
    )
    table = pd.DataFrame(
        {"value": pointwise.sum(), "penalty": penalties.sum(), "se": pointwise.std() * np.sqrt(len(by_case))}
    )
    table[["mcse", "penalty_mcse"]] = _errors(sums, divergence)
    table["likelihood"], table["note"] = likelihood, ""
    if dataset.index is None:
        table.loc[["waic", "looic"], ["value", "penalty", "mcse", "penalty_mcse"]] = np.nan
        table["se"], table["note"] = np.nan, "summary statistics give only DIC, with no se"
        return Criteria(table, pointwise[:0])
    limit, by_cluster = psis.good_k(len(draws)), bool(plan.levels) and likelihood == "marginal"
    unit = "cluster" if by_cluster else "case"
    high, wide = int((by_case.pareto_k > limit).sum()), int((by_case.variance > 0.4).sum())
    table.loc["looic", "note"] = f"Pareto k up to {by_case.pareto_k.max():.2f}"
    table.loc["looic", "note"] += f"; unreliable in {high:,} {unit}{'s' * (high > 1)}" * bool(high)
    table.loc["waic", "note"] = f"doubtful in {wide:,} {unit}{'s' * (wide > 1)}: prefer looic" * bool(wide)
    if table.penalty_mcse["dic_jags"] > 0.1 * table.penalty["dic_jags"]:
        table.loc["dic_jags", "note"] = "unstable: is a variance near zero?"
    if plan.is_ordinal:
        table, pointwise = table.drop("dic_jags"), pointwise.drop(columns="dic_jags")
        table.loc["dic", "note"] = "no dic_jags: its divergence has no form for ordinal data"
    if simulated:
        table["mcse"] = np.hypot(table.mcse, 2 * simulation_error(plan, draws))
    pointwise = pointwise.assign(pareto_k=by_case.pareto_k)
    if by_cluster:
        return Criteria(table, pointwise)
    orders = [levels.case_order for levels in plan.levels] or [np.arange(len(rows)) for rows in dataset.rows]
    positions = np.concatenate([rows[order] for rows, order in zip(dataset.rows, orders, strict=True)])
    return Criteria(table, pointwise.set_axis(positions).sort_index())


def check_likelihood(likelihood: object) -> None:
    if likelihood not in LIKELIHOODS:
        raise SemError(f"likelihood must be 'marginal' or 'conditional', not {likelihood!r}.")


class _Sums:
    def __init__(self, relative_ess: float) -> None:
        self._relative_ess = relative_ess
        self.by_case: dict[str, list[Array]] = defaultdict(list)
        self.by_draw: dict[str, Array] = defaultdict(lambda: np.zeros(1))  # influences, summed over the cases

    def add(self, piece: Piece) -> None:
        step = max(_CHUNK_VALUES // len(piece.at_draws), 1)
        for start in range(0, piece.at_draws.shape[1], step):
            self._add_cases(piece.at_draws[:, start : start + step], piece.at_means[:, start : start + step])
        if piece.divergence is not None:
            self.by_draw["divergence"] = self.by_draw["divergence"] + piece.divergence

    def _add_cases(self, at_draws: Array, at_means: Array) -> None:
        log_p = np.ascontiguousarray(at_draws.T)
        average, highest = log_p.mean(axis=1, keepdims=True), log_p.max(axis=1, keepdims=True)
        squares, p = np.square(log_p - average), np.exp(log_p - highest)
        weights = np.exp(log_p.min(axis=1, keepdims=True) - log_p)
        pareto_k = psis.smooth(weights, self._relative_ess)
        weighted = np.maximum(weights * p, np.finfo(float).tiny)
        mean_p, mean_weight, mean_weighted = p.mean(axis=1), weights.mean(axis=1), weighted.mean(axis=1)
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


def _errors(sums: _Sums, divergence: Array) -> list[list[float]]:
    """Of each criterion and of its penalty."""
    average, variance, lppd, loo = (
        batch_means(sums.by_draw[n]) for n in ("average", "variance", "lppd", "loo")
    )
    plug_in = 2 * (sums.by_draw["at_mean"] - average)
    # A pair takes one draw from each half of the run.
    of_pairs = batch_means(divergence)
    halves = batch_means(sums.by_draw["average"].reshape(2, -1).mean(axis=0))
    with_deviance = of_pairs - 2 * halves
    influences = [
        (plug_in - 2 * average, plug_in),
        (with_deviance, of_pairs),
        (-2 * (lppd - variance), variance),
        (-2 * loo, lppd - loo),
    ]
    return [[error_of_mean(own) for own in pair] for pair in influences]
