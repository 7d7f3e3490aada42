"""An ordinal block as the arguments of the Stan functions in templates/families/ordinal/functions/."""

from typing import Any

import numpy as np

from semsyntax.backends.stan.functions import Argument, arguments_of
from semsyntax.backends.stan.matrices import Entry, Matrix
from semsyntax.families.ordinal.cuts import answer_cuts, cuts_of, find_corners, grid, steepest
from semsyntax.families.ordinal.methods import integration_of
from semsyntax.families.ordinal.subsets import CaseSubset, threshold_counts
from semsyntax.plan.parts import Block
from semsyntax.support.arrays import Indices, distinct_rows

FUNCTIONS = (
    "ordinal_table",
    "ordinal_quadrature",
    "ordinal_factors",
    "ordinal_responses",
    "ordinal_stand_in",
)
_FROM_PARAMETERS = ("Mean", "V", "cuts")


def method_arguments(function: str) -> list[Argument]:
    """Return the arguments that one of the `FUNCTIONS` takes besides the responses' moments and the cuts."""
    return [argument for argument in arguments_of(function) if argument.name not in _FROM_PARAMETERS]


def conditioning_arguments(*names: str) -> list[Argument]:
    """Return these arguments of given_continuous, which every method calls first."""
    return [argument for argument in arguments_of("given_continuous") if argument.name in names]


def function_for(method: str) -> str:
    """Return the name of the Stan function that computes the likelihood by a method."""
    return {"pairwise": "ordinal_table", "propagation": "ordinal_stand_in"}.get(method, f"ordinal_{method}")


def block_matrices(block: Block) -> dict[str, Matrix]:
    """Return a block's paths, residual covariances, intercepts and cuts, by their names in Stan."""
    size = len(block.names)
    residual: dict[tuple[int, int], Entry] = {(cell.target, cell.source): cell for cell in block.covariances}
    intercepts: dict[tuple[int, int], Entry] = {
        (variable, 0): cell for variable, cell in block.intercepts.items() if not cell.row.is_zero
    }
    cuts = cuts_of(block)
    return {
        "Paths": Matrix((size, size), {(path.target, path.source): path for path in block.paths}),
        "Residual": Matrix((size, size), residual),
        "intercepts": Matrix((size, 1), intercepts),
        "cuts": Matrix((len(cuts), 1), {(index, 0): cut for index, cut in enumerate(cuts)}),
    }


def target_variables(block: Block, method: str) -> list[int]:
    """List the variables whose conditional moments a method needs: the items, and then any factors."""
    factors = integration_of(block).factors if method in {"quadrature", "factors"} else ()
    return [*block.thresholds, *block.indices(factors)]


def latent_z_count(block: Block, subset: CaseSubset, method: str) -> int:
    """Count the standard normal variables that a method samples for a subset: Stan's `scores`."""
    per_case = {"factors": len(integration_of(block).factors), "responses": len(block.thresholds) - 1}
    return per_case.get(method, 0) * int(subset.counts.sum())


def subset_data(block: Block, subset: CaseSubset, method: str, nodes: tuple[int, ...]) -> dict[str, Any]:
    """Return a subset's data for given_continuous and the method's function, as flat arrays by name.

    Positions count from 1.
    """
    strata = subset.strata
    weights = subset.stratum_counts
    targets = np.array(target_variables(block, method))
    if method in {"table", "pairwise"}:
        arrays = _table_data(block, subset) | _legendre_rules([2, 3, 5] if method == "pairwise" else [])
    elif method == "quadrature":
        integration = integration_of(block)
        factor_count = len(integration.factors)
        # The first axis is summed out first, so it is the cheapest to make fine.
        order = np.argsort(np.negative(nodes[:factor_count]), kind="stable")
        targets[-factor_count:] = targets[-factor_count:][order]
        factor_of = np.argsort(order)[list(integration.factor_of)]
        arrays = _pattern_data(block, subset, factor_of) | _grid_data([nodes[factor] for factor in order])
    else:  # every case has sampled variables of its own
        rows = np.repeat(np.arange(len(subset.counts)), subset.counts.astype(int))
        strata = strata[:, subset.stratum[rows]]
        weights = np.ones(len(rows))
        arrays = _interval_data(block, np.arange(len(block.thresholds)), subset.answers[rows])
    return {
        "given": np.array([block.observed[column] + 1 for column in subset.continuous_columns], dtype=int),
        "targets": targets + 1,
        "W": strata.T.ravel(),
        "weights": weights,
        **{name: np.ravel(array) for name, array in arrays.items()},
    }


def _table_data(block: Block, subset: CaseSubset) -> dict[str, Any]:
    """Return the points, corners and cells that ordinal_table takes."""
    corners = find_corners(block, subset)
    item_count = len(block.thresholds)
    item, stratum, cut = corners.points.T
    first, second = corners.corners.T
    pair = item[first] * item_count + item[second]
    _, corners_by_pair = np.unique(pair, return_counts=True)
    return {
        "point_item": item + 1,
        "point_mean": stratum * item_count + item + 1,
        "point_cut": cut + 1,
        "corner_first": first + 1,
        "corner_second": second + 1,
        "corner_pair": pair + 1,
        "cell_corners": corners.cell_entries + 1,
        "pair_ends": np.append(0, np.cumsum(corners_by_pair)),
        "counts": corners.cells.counts,
    }


def _legendre_rules(sizes: list[int]) -> dict[str, Any]:
    """Return the Gauss-Legendre rules with these numbers of points, as plackett.stan takes them."""
    nodes, weights = np.hstack([np.empty((2, 0)), *map(np.polynomial.legendre.leggauss, sizes)])
    return {"node": (nodes + 1) / 2, "node_weight": weights / (4 * np.pi)}


def _interval_data(block: Block, items: Indices, answers: Indices) -> dict[str, Any]:
    """Return the cuts around each answer: in reverse for the upper half of a scale, to keep tail digits."""
    low, high = answer_cuts(block, items, answers)
    is_upper = 2 * answers > threshold_counts(block)[items]
    return {
        "from_cut": np.where(is_upper, high, low) + 1,
        "to_cut": np.where(is_upper, low, high) + 1,
        "side": np.where(is_upper, -1.0, 1.0),
    }


def _grid_data(nodes: list[int]) -> dict[str, Any]:
    """Return the three axes that ordinal_quadrature takes, given each factor's number of nodes.

    With fewer than three factors the first axis is a single zero, and a lone factor lies along both others.
    """
    if len(nodes) == 1:
        axes = [1, nodes[0], nodes[0]]
    elif len(nodes) == 2:
        axes = [1, *nodes]
    else:
        axes = nodes
    return {
        "nodes": np.array(axes),
        "z": np.concatenate([grid(count) if count > 1 else [0.0] for count in axes]),
        "steepest": [steepest(max(count, 2)) for count in axes],
    }


class _ProductTree:
    """Numbers the rows of `chance` in ordinal_quadrature, so that patterns share their common products.

    Row 0 is for no answer. Then come each item's categories, and then products of two earlier rows.
    """

    def __init__(self, answers: Indices, category_counts: Indices) -> None:
        self._answers = answers  # shape (patterns, items)
        self._first_row_of_item = 1 + np.cumsum(category_counts) - category_counts
        self._first_product_row = 1 + category_counts.sum()
        self.products: Indices = np.empty((0, 2), dtype=int)  # the two rows that each one multiplies

    def add(self, items: Indices) -> Indices:
        """Add the products for these items, and return the row of each pattern's answers to them."""
        if len(items) < 2:
            answers = self._answers[:, items]
            return np.where(answers < 0, 0, self._first_row_of_item[items] + answers).sum(axis=1)
        halves = [self.add(half) for half in np.array_split(items, 2)]
        pairs, pair_of_pattern = distinct_rows(np.column_stack(halves))
        first_row = self._first_product_row + len(self.products)
        self.products = np.concatenate([self.products, pairs])
        return first_row + pair_of_pattern


def _items_by_axis(factor_of: Indices, factor_count: int) -> list[Indices]:
    """List the items along each of the grid's three axes. A lone factor has half of them on each of two."""
    by_factor = [np.flatnonzero(factor_of == factor) for factor in range(factor_count)]
    if factor_count == 1:
        by_factor = np.array_split(by_factor[0], 2)
    return by_factor if len(by_factor) == 3 else [np.arange(0), *by_factor]


def _pattern_data(block: Block, subset: CaseSubset, factor_of: Indices) -> dict[str, Any]:
    """Return the response patterns as the products and messages that ordinal_quadrature describes."""
    category_counts = threshold_counts(block) + 1
    answer_item = np.repeat(np.arange(len(category_counts)), category_counts)
    categories = np.concatenate([np.arange(count) for count in category_counts])
    intervals = _interval_data(block, answer_item, categories)

    tree = _ProductTree(subset.answers, category_counts)
    items_by_axis = _items_by_axis(factor_of, len(integration_of(block).factors))
    first, second, last = [tree.add(items) for items in items_by_axis]
    messages, pattern_message = distinct_rows(np.column_stack([first, second]))
    planes, messages_by_plane = np.unique(messages[:, 0], return_counts=True)
    return {
        "item_factor": factor_of + 1,
        "answer_item": answer_item + 1,
        "left": tree.products[:, 0] + 1,
        "right": tree.products[:, 1] + 1,
        "first": planes + 1,
        "second": messages[:, 1] + 1,
        "pattern_message": pattern_message + 1,
        "pattern_row": last + 1,
        "plane_ends": np.append(0, np.cumsum(messages_by_plane)),
        "from_cut": intervals["from_cut"],
        "to_cut": intervals["to_cut"],
        "counts": subset.counts,
    }
