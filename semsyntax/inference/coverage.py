"""Checks that the draws have visited every mode that holds real mass."""

from collections.abc import Sequence

import numpy as np

from semsyntax.plan.coordinates import Coordinates
from semsyntax.plan.parts import Cell, Plan
from semsyntax.plan.scaling.rescaling import convert
from semsyntax.plan.signs import Signs
from semsyntax.support.arrays import Array

_SHORTFALL = 4  # a mode's share is rough, so the draws may fall this many times short of it


def missed_mode(sampled: Plan, reported: Plan, modes: Sequence[tuple[Array, float]], draws: Array) -> str:
    """Describe a mode that some chain has not visited in proportion, or return nothing.

    Each of the `modes` has the stated quantities of the sampled plan, and its share of the posterior. `draws`
    has the stated quantities of the reported plan, shape (chains, draws, parameters).
    """
    if len(modes) < 2:
        return ""
    chains = convert(draws, reported, sampled)
    signs = Signs(sampled, chains)
    chains = signs.align(chains)
    points = signs.align(np.array([stated for stated, _ in modes]))
    shares = [share for _, share in modes]
    centres = np.median(chains, axis=1, keepdims=True)
    for number, (point, share) in enumerate(zip(points, shares, strict=True)):
        # By chain and parameter: the share of draws that are more than half way to this mode.
        beyond_half_way = ((chains - (centres + point) / 2) * (point - centres) >= 0).mean(axis=1)
        if beyond_half_way.min() < share / _SHORTFALL:
            other = max(number, 1)  # the message compares the main mode with another
            return _describe(sampled, reported, points[[0, other]], [shares[0], shares[other]], draws)
    return ""


def _describe(sampled: Plan, reported: Plan, points: Array, shares: list[float], draws: Array) -> str:
    """Describe two modes, of shape (2, parameters), by the parameter that differs most, and give advice."""
    stated = Signs(reported, draws).align(convert(points, sampled, reported))
    low, high = np.quantile(draws[0], [0.25, 0.75], axis=0)
    k = int(np.argmax(np.abs(stated[1] - stated[0]) / (high - low + np.finfo(float).tiny)))
    first, second = Coordinates(reported).values(stated)[:, k]
    text = (
        f"the posterior has separate modes, with roughly {shares[0]:.0%} and {shares[1]:.0%} of its mass, "
        f"and the draws do not hold them in proportion ('{reported.parameters[k].cell.row.term}' is "
        f"{first:.3g} in one and {second:.3g} in the other)"
    )
    if marker := _marker_of_turned_factor(reported, stated[0], stated[1]):
        return f"{text}; the marker '{marker.row.term}' may be zero, so list another indicator first"
    return f"{text}; a constraint or a prior could choose between them"


def _marker_of_turned_factor(plan: Plan, first: Array, second: Array) -> Cell | None:
    """Return the marker of a factor whose free paths point opposite ways at two points, if there is one."""
    for block in plan.blocks:
        markers = [cell for cell in block.paths if cell.row.op == "=~" and cell.slot is None]
        for marker in markers:
            paths = (cell for cell in block.paths if cell.source == marker.source)
            slots = [cell.slot for cell in paths if cell.slot is not None and plan.parameter(cell)]
            if slots and first[slots] @ second[slots] < 0:
                return marker
    return None
