"""An ordinal block as the arguments of the functions in templates/families/ordinal/functions/ordinal_*.stan."""

from typing import Any

import numpy as np

from semsyntax.backends.stan.functions import Argument, arguments_of
from semsyntax.backends.stan.matrices import Entry, Matrix
from semsyntax.families.ordinal.cuts import answer_cuts, cuts_of, find_corners, grid, steepest
from semsyntax.families.ordinal.methods import integration_of
from semsyntax.families.ordinal.subsets import CaseSubset
from semsyntax.plan.parts import Block
from semsyntax.support.arrays import Indices, distinct_rows

_TABLE = (
    "point_item",
    "point_mean",
    "point_cut",
    "corner_first",
    "corner_second",
    "corner_pair",
    "cell_corners",
)


FUNCTIONS = ("ordinal_table", "ordinal_quadrature", "ordinal_factors", "ordinal_responses")
_FROM_PARAMETERS = ("Mean", "V", "cuts")


def method_arguments(function: str) -> list[Argument]:
    """Return the arguments that one of the `FUNCTIONS` takes besides the responses' moments and the cuts."""
    return [argument for argument in arguments_of(function) if argument.name not in _FROM_PARAMETERS]


def conditioning_arguments(*names: str) -> list[Argument]:
    """Return these arguments of given_continuous, which every method calls first."""
    return [argument for argument in arguments_of("given_continuous") if argument.name in names]


def function_for(method: str) -> str:
    return "ordinal_table" if method == "pairwise" else f"ordinal_{method}"


def matrices(block: Block) -> dict[str, Matrix]:
    """What is given a fixed covariate does not depend on its moments, so it gets standard ones."""
    size, fixed = len(block.names), len(block.structure.covariates)
    residual: dict[tuple[int, int], Entry] = {(v, v): 1.0 for v in range(fixed)}
    residual |= {(cell.target, cell.source): cell for cell in block.covariances if cell.target >= fixed}
    intercepts = {(v, 0): cell for v, cell in block.intercepts.items() if v >= fixed and not cell.row.is_zero}
    cuts = cuts_of(block)
    return {
        "Paths": Matrix((size, size), {(path.target, path.source): path for path in block.paths}),
        "Residual": Matrix((size, size), residual),
        "intercepts": Matrix((size, 1), dict(intercepts)),
        "cuts": Matrix((len(cuts), 1), {(index, 0): cut for index, cut in enumerate(cuts)}),
    }


def targets(block: Block, method: str) -> list[int]:
    return [
        *block.thresholds,
        *block.indices(integration_of(block).factors if method in {"quadrature", "factors"} else ()),
    ]


def latent_z_count(block: Block, part: CaseSubset, method: str) -> int:
    per_case = {"factors": len(integration_of(block).factors), "responses": len(block.thresholds) - 1}
    return per_case.get(method, 0) * int(part.counts.sum())


def part_data(
    block: Block, part: CaseSubset, method: str, nodes: tuple[int, ...], shared: bool
) -> dict[str, Any]:
    """Positions count from 1. In the `shared` program the factors' order is data too."""
    strata, weights, given_to = part.strata, part.weights, np.array(targets(block, method))
    if method in {"table", "pairwise"}:
        own = _table(block, part) | _rules([2, 3, 5] if method == "pairwise" else [])
    elif method == "quadrature":
        used = nodes[: len(integration_of(block).factors)]
        # The first axis is summed out first, so it is the cheapest to make fine.
        order = np.argsort(np.negative(used), kind="stable") if shared else np.arange(len(used))
        used, given_to[-len(used) :] = tuple(used[at] for at in order), given_to[order - len(used)]
        axes = (1, *used * (2 if len(used) == 1 else 1))[-3:]
        z = np.concatenate([grid(count) if count > 1 else [0.0] for count in axes])
        own = _quadrature(block, part, np.argsort(order)[list(integration_of(block).factor_of)]) | {
            "counts": part.counts,
            "nodes": np.array(axes),
            "z": z,
        }
        own["steepest"] = [steepest(max(count, 2)) for count in axes]
    else:  # every case has scores of its own
        rows = np.repeat(np.arange(len(part.counts)), part.counts.astype(int))
        strata, weights = strata[:, part.stratum[rows]], np.ones(len(rows))
        own = _intervals(block, np.arange(len(block.thresholds)), part.answers[rows])
    return {
        "given": np.array([block.observed[column] + 1 for column in part.given], dtype=int),
        "targets": given_to + 1,
        "W": strata.T.ravel(),
        "weights": weights,
        **{name: np.ravel(array) for name, array in own.items()},
    }


def _table(block: Block, part: CaseSubset) -> dict[str, Any]:
    found, size = find_corners(block, part), len(block.thresholds)
    (item, stratum, cut), (first, second) = found.points.T, found.corners.T
    positions = (
        item,
        stratum * size + item,
        cut,
        first,
        second,
        item[first] * size + item[second],
        found.of_cells,
    )
    return {name: own + 1 for name, own in zip(_TABLE, positions, strict=True)} | {
        "pair_ends": np.append(0, np.cumsum(np.unique(positions[5], return_counts=True)[1])),
        "counts": found.cells.counts,
    }


def _rules(sizes: list[int]) -> dict[str, Any]:
    """Gauss-Legendre's, as templates/families/ordinal/functions/plackett.stan takes them."""
    nodes, weights = np.hstack([np.empty((2, 0)), *map(np.polynomial.legendre.leggauss, sizes)])
    return {"node": (nodes + 1) / 2, "node_weight": weights / (4 * np.pi)}


def _intervals(block: Block, items: Indices, answers: Indices) -> dict[str, Any]:
    """Answers in the upper half of their scale are given in reverse."""
    low, high = answer_cuts(block, items, answers)
    upper = 2 * answers > np.array([len(own) for own in block.thresholds.values()])[items]
    return {
        "from_cut": np.where(upper, high, low) + 1,
        "to_cut": np.where(upper, low, high) + 1,
        "side": np.where(upper, -1.0, 1.0),
    }


def _quadrature(block: Block, part: CaseSubset, factor_of: Indices) -> dict[str, Any]:
    sizes = np.array([len(own) + 1 for own in block.thresholds.values()])
    starts = np.cumsum(sizes) - sizes
    answer_item = np.repeat(np.arange(len(sizes)), sizes)
    intervals = _intervals(block, answer_item, np.arange(sizes.sum()) - starts[answer_item])
    products = np.empty((0, 2), dtype=int)

    def rows_of(items: Indices) -> Indices:
        """For each pattern, the row that has the probability of its answers to these items."""
        nonlocal products
        if len(items) < 2:
            own = part.answers[:, items]
            return np.where(own < 0, 0, 1 + starts[items] + own).sum(axis=1)
        pairs, found = distinct_rows(np.column_stack([rows_of(half) for half in np.array_split(items, 2)]))
        products = np.concatenate([products, pairs])
        return 1 + sizes.sum() + len(products) - len(pairs) + found

    by_factor = [np.flatnonzero(factor_of == factor) for factor in range(len(integration_of(block).factors))]
    by_factor = np.array_split(by_factor[0], 2) if len(by_factor) == 1 else by_factor
    first, second, last = map(rows_of, [np.arange(0), *by_factor][-3:])
    messages, pattern_message = distinct_rows(np.column_stack([first, second]))
    firsts, lengths = np.unique(messages[:, 0], return_counts=True)
    positions = {
        "item_factor": factor_of,
        "answer_item": answer_item,
        **dict(zip(("left", "right"), products.T, strict=True)),
        "first": firsts,
        "second": messages[:, 1],
        "pattern_message": pattern_message,
        "pattern_row": last,
    }
    return {name: own + 1 for name, own in positions.items()} | {
        "plane_ends": np.append(0, np.cumsum(lengths)),
        "from_cut": intervals["from_cut"],
        "to_cut": intervals["to_cut"],
    }
