"""Places a directed graph in columns, with waypoints where arrows pass one (Sugiyama and others 1981)."""

from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from itertools import pairwise

import numpy as np

from semsyntax.support.arrays import Array

type Node = Hashable

_SWEEPS = 8
_WAYPOINT = 0.24  # inches


def arrange(
    columns: Mapping[str, int], heights: Mapping[str, float], arrows: Sequence[tuple[str, str]]
) -> tuple[dict[Node, float], list[list[tuple[int, Node]]]]:
    """Each node's distance from the top, and for each arrow, the column and the node of each stop."""
    routes: list[list[tuple[int, Node]]] = []
    neighbours: dict[Node, list[tuple[int, Node]]] = defaultdict(list)
    layers: list[list[Node]] = [
        [name for name in columns if columns[name] == at] for at in range(max(columns.values()) + 1)
    ]
    for number, (source, target) in enumerate(arrows):
        step = 1 if columns[target] > columns[source] else -1
        passed = [(at, (number, at)) for at in range(columns[source] + step, columns[target], step)]
        routes.append([(columns[source], source), *passed, (columns[target], target)])
        for at, node in passed:
            layers[at].append(node)
        for (first, one), (second, two) in pairwise(routes[-1]):
            neighbours[one].append((second - first, two))
            neighbours[two].append((first - second, one))

    def room(layer: Sequence[Node]) -> Array:
        return np.array([heights[node] if isinstance(node, str) else _WAYPOINT for node in layer])

    def place(layer: list[Node], sides: tuple[int, ...], reorder: bool) -> None:
        near = {
            node: [y[other] for side, other in neighbours[node] if side in sides] or [y[node]]
            for node in layer
        }
        if reorder:
            layer.sort(key=lambda node: round(float(np.mean(near[node])), 6))
        wanted = np.array([np.mean(near[node]) for node in layer])
        y.update(zip(layer, _spread(wanted, room(layer)), strict=True))

    def crossings() -> int:
        total = 0
        for layer in layers:
            ends = np.array([(y[a], y[b]) for a in layer for side, b in neighbours[a] if side == 1]).reshape(
                -1, 2
            )
            total += int(
                (np.less.outer(ends[:, 0], ends[:, 0]) & np.greater.outer(ends[:, 1], ends[:, 1])).sum()
            )
        return total

    y: dict[Node, float] = {}
    for layer in layers:
        y.update(zip(layer, _spread(np.zeros(len(layer)), room(layer)), strict=True))
    best = crossings(), [list(layer) for layer in layers], dict(y)
    for sweep in range(_SWEEPS):
        for layer in layers[:: 1 if sweep % 2 else -1]:
            place(layer, (-1 if sweep % 2 else 1,), reorder=True)
        best = min(
            best, (crossings(), [list(layer) for layer in layers], dict(y)), key=lambda found: found[0]
        )
    _, layers, y = best
    for sweep in range(4 * _SWEEPS):
        for layer in layers[:: 1 if sweep % 2 else -1]:
            place(layer, (-1, 1), reorder=False)
    return y, routes


def _spread(wanted: Array, room: Array) -> list[float]:
    """The nearest positions that keep this order and leave each its room, by pooling adjacent violators."""
    least = np.cumsum(room) - room / 2
    pools: list[list[float]] = []
    for value in wanted - least:
        pools.append([value])
        while len(pools) > 1 and np.mean(pools[-2]) > np.mean(pools[-1]):
            pools[-2:] = [pools[-2] + pools[-1]]
    return (least + [np.mean(pool) for pool in pools for _ in pool]).tolist()
