"""Checks that the draws have visited every mode that holds real mass."""

from collections.abc import Sequence

import numpy as np

from semsyntax.plan.coordinates import Coordinates
from semsyntax.plan.parts import Plan
from semsyntax.plan.scaling.rescaling import convert
from semsyntax.plan.signs import Signs
from semsyntax.support.arrays import Array

_SHORTFALL = 4  # a mode's share is rough, so the draws may fall this many times short of it


def missed_mode(sampled: Plan, reported: Plan, modes: Sequence[tuple[Array, float]], draws: Array) -> str:
    """Describe a mode that some chain has not visited in proportion, or return nothing.

    Each of the `modes` has the stated quantities of the sampled plan, and its share. `draws` has those of the
    reported plan, as chains by draws by parameters.
    """
    if len(modes) < 2:
        return ""
    chains = convert(draws, reported, sampled)
    signs = Signs(sampled, chains)
    chains, points = signs.align(chains), signs.align(np.array([stated for stated, _ in modes]))
    centres = np.median(chains, axis=1, keepdims=True)
    for number, (point, (_, share)) in enumerate(zip(points, modes, strict=True)):
        # By chain and parameter: the share of draws that are more than half way to this mode.
        beyond = ((chains - (centres + point) / 2) * (point - centres) >= 0).mean(axis=1)
        if beyond.min() < share / _SHORTFALL:
            return _describe(
                sampled, reported, points[[0, number or 1]], [modes[0][1], modes[number or 1][1]], draws
            )
    return ""


def _describe(sampled: Plan, reported: Plan, points: Array, shares: list[float], draws: Array) -> str:
    stated = Signs(reported, draws).align(convert(points, sampled, reported))
    low, high = np.quantile(draws[0], [0.25, 0.75], axis=0)
    k = int(np.argmax(np.abs(stated[1] - stated[0]) / (high - low + np.finfo(float).tiny)))
    first, second = Coordinates(reported).values(stated)[:, k]
    text = (
        f"the posterior has separate modes, with roughly {shares[0]:.0%} and {shares[1]:.0%} of its mass, "
        f"and the draws do not hold them in proportion ('{reported.parameters[k].cell.row.term}' is "
        f"{first:.3g} in one and {second:.3g} in the other)"
    )
    for marker in (
        c for block in reported.blocks for c in block.paths if c.row.op == "=~" and c.slot is None
    ):
        paths = (cell for cell in reported.block_of(marker).paths if cell.source == marker.source)
        slots = [cell.slot for cell in paths if cell.slot is not None and reported.parameter(cell)]
        if slots and (stated[0, slots] @ stated[1, slots] < 0):
            return f"{text}; the marker '{marker.row.term}' may be zero, so list another indicator first"
    return f"{text}; a constraint or a prior could choose between them"
