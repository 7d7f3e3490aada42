"""Places a directed graph in columns, by the layered method of Sugiyama, Tagawa and Toda (1981).

An arrow that skips a column gets a waypoint in it. Each column's nodes are put in an order in which few
arrows cross, and then moved towards their neighbours so that the arrows run as level as they can.

Graphviz lays out graphs in this way too, but it is a system program that users would have to install.
This layout needs none.
"""

from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from itertools import pairwise

import numpy as np

from semsyntax.support.arrays import Array

type Node = Hashable  # a variable's name, or for a waypoint, the numbers of its arrow and its column
type Route = list[tuple[int, Node]]  # the column and the node of each stop of an arrow

_ORDERING_SWEEPS = 8
_STRAIGHTENING_SWEEPS = 32
_WAYPOINT_HEIGHT = 0.24  # inches
_LEFT, _RIGHT = -1, 1


def arrange(
    columns: Mapping[str, int], heights: Mapping[str, float], arrows: Sequence[tuple[str, str]]
) -> tuple[dict[Node, float], list[Route]]:
    """Return each node's depth, which is its position downwards in inches, and each arrow's route.

    `columns` and `heights` say where each variable is and how much room it needs. An arrow is a pair of a
    source and a target.
    """
    routes = [_route(number, source, target, columns) for number, (source, target) in enumerate(arrows)]
    layout = _Layout(columns, heights, routes)
    layout.reduce_crossings()
    layout.straighten()
    return layout.depths, routes


def _route(number: int, source: str, target: str, columns: Mapping[str, int]) -> Route:
    """Return the stops of the arrow with this number: its ends, and a waypoint in each column between."""
    start, end = columns[source], columns[target]
    step = _RIGHT if end > start else _LEFT
    waypoints = [(column, (number, column)) for column in range(start + step, end, step)]
    return [(start, source), *waypoints, (end, target)]


class _Layout:
    """The order and the depths of each column's nodes, which sweeps across the columns improve."""

    def __init__(
        self, columns: Mapping[str, int], heights: Mapping[str, float], routes: Sequence[Route]
    ) -> None:
        self._heights = heights
        # Each column's nodes, from the top down.
        self._layers: list[list[Node]] = [[] for _ in range(max(columns.values()) + 1)]
        for name, column in columns.items():
            self._layers[column].append(name)
        # Each node's neighbours along the routes, with the side on which each lies.
        self._neighbours: dict[Node, list[tuple[int, Node]]] = defaultdict(list)
        for route in routes:
            for column, waypoint in route[1:-1]:
                self._layers[column].append(waypoint)
            for (column, node), (next_column, next_node) in pairwise(route):
                self._neighbours[node].append((next_column - column, next_node))
                self._neighbours[next_node].append((column - next_column, node))
        self.depths: dict[Node, float] = {}
        for layer in self._layers:
            self._place(layer, np.zeros(len(layer)))

    def reduce_crossings(self) -> None:
        """Sort each layer by its neighbours' mean depths, and keep the sweep with the fewest crossings."""
        fewest = self._count_crossings()
        best = self._snapshot()
        for sweep in range(_ORDERING_SWEEPS):
            side_already_swept = _LEFT if sweep % 2 else _RIGHT
            for layer in self._layers_in_sweep(sweep):
                targets = self._barycentres(layer, (side_already_swept,))
                # Rounding keeps nodes whose targets are equal in the order that they have.
                layer.sort(key={node: round(depth, 6) for node, depth in targets.items()}.__getitem__)
                self._place(layer, np.array([targets[node] for node in layer]))
            crossings = self._count_crossings()
            if crossings < fewest:
                fewest = crossings
                best = self._snapshot()
        self._layers, self.depths = best

    def straighten(self) -> None:
        """Move each node towards its neighbours on both sides, without changing any order."""
        for sweep in range(_STRAIGHTENING_SWEEPS):
            for layer in self._layers_in_sweep(sweep):
                targets = self._barycentres(layer, (_LEFT, _RIGHT))
                self._place(layer, np.array([targets[node] for node in layer]))

    def _layers_in_sweep(self, sweep: int) -> list[list[Node]]:
        """Return the layers from right to left in an even sweep, and from left to right in an odd one."""
        return self._layers if sweep % 2 else self._layers[::-1]

    def _barycentres(self, layer: Sequence[Node], sides: tuple[int, ...]) -> dict[Node, float]:
        """Return the mean depth of each node's neighbours on these sides, or its depth if it has none."""
        barycentres = {}
        for node in layer:
            depths = [self.depths[neighbour] for side, neighbour in self._neighbours[node] if side in sides]
            barycentres[node] = float(np.mean(depths or [self.depths[node]]))
        return barycentres

    def _place(self, layer: Sequence[Node], targets: Array) -> None:
        """Put a layer's nodes as near to their target depths as their order and their heights allow."""
        heights = [self._heights[node] if isinstance(node, str) else _WAYPOINT_HEIGHT for node in layer]
        self.depths.update(zip(layer, _spread(targets, np.array(heights)), strict=True))

    def _count_crossings(self) -> int:
        """Count the pairs of arrows that cross between one column and the next."""
        total = 0
        for layer in self._layers:
            segments = []
            for node in layer:
                on_right = [neighbour for side, neighbour in self._neighbours[node] if side == _RIGHT]
                segments += [(self.depths[node], self.depths[neighbour]) for neighbour in on_right]
            left, right = np.array(segments).reshape(-1, 2).T
            total += int((np.less.outer(left, left) & np.greater.outer(right, right)).sum())
        return total

    def _snapshot(self) -> tuple[list[list[Node]], dict[Node, float]]:
        return [list(layer) for layer in self._layers], dict(self.depths)


def _spread(targets: Array, heights: Array) -> list[float]:
    """Return the depths nearest to `targets`, in least squares, at which the nodes in order do not overlap.

    Nodes do not overlap if their shifts from a tight stack never decrease, so this is an isotonic regression.
    """
    from scipy import optimize  # slow to import

    stacked = np.cumsum(heights) - heights / 2
    shifts = optimize.isotonic_regression(targets - stacked).x
    return (stacked + shifts).tolist()
