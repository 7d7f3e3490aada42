"""A first guess at the parameters, from the sample's correlations and the user's start() values."""

from collections import defaultdict
from statistics import NormalDist

import numpy as np

from semsyntax.arrays import Array
from semsyntax.numeric.density import Density
from semsyntax.plan.parts import Block
from semsyntax.priors.prior import POWERS, UNBOUNDED


def first_guess(density: Density) -> Array:
    """In free coordinates. Each variable's variance is half common and half residual."""
    plan = density.plan
    signs = [_loading_signs(block) for block in plan.blocks]
    sampled = np.zeros(len(plan.parameters))
    for k, parameter in enumerate(plan.parameters):
        cell, unit = parameter.cell, density.value_units[k]
        block = plan.block_of(cell)
        start = next((cell.row.start for cell in parameter.cells if cell.row.start is not None), None)
        if cell.row.small_sd:
            continue
        if plan.prior_only and parameter.prior.location is not None:
            sampled[k] = parameter.prior.location
        elif parameter.kind == "variance":
            variance = start if start is not None and start > 0 else unit / (1 if cell.row.exo else 2)
            sampled[k] = variance ** (1 / POWERS[parameter.prior.quantity])
        elif parameter.kind == "covariance":
            sampled[k] = np.clip((start or 0.0) / (unit / 2), -0.9, 0.9)
        elif start is not None:
            sampled[k] = start
        elif parameter.kind == "loading":
            sampled[k] = 0.8 * unit * signs[cell.row.block - 1].get((cell.target, cell.source), 1.0)
        elif parameter.kind == "threshold":
            answers = block.data.rows[:, block.observed.index(cell.target)]
            below, answered = (answers < int(cell.row.rhs[1:])).sum(), (answers >= 0).sum()
            sampled[k] = NormalDist().inv_cdf((below + 0.5) / (answered + 1))
        elif parameter.kind == "weight":
            sampled[k] = 0.5 * unit
        elif parameter.kind == "intercept" and cell.target in block.observed:
            sampled[k] = block.data.mean[block.observed.index(cell.target)]
    sampled[[gap.parameter for gap in plan.region.gaps if gap.bounds != UNBOUNDED]] = 0
    return density.coordinates.unconstrain(density.coordinates.inside(sampled, density.stated_units))


def _loading_signs(block: Block) -> dict[tuple[int, int], float]:
    """The signs of the first principal component of each factor's indicators, turned to suit its marker."""
    loadings = defaultdict(list)
    for path in block.paths:
        if path.row.op == "=~" and (path.row.near or not path.row.small_sd):
            loadings[path.source].append(path)
    # Each variable's stand-in, as weights on the standardized observed variables.
    stand_in = dict(zip(block.observed, np.eye(len(block.observed)), strict=True))
    correlation = block.data.correlation
    signs: dict[tuple[int, int], float] = {}
    for factor in reversed(block.latent):
        known = [path for path in loadings[factor] if path.target in stand_in]
        if not known:
            continue
        weights = np.array([stand_in[path.target] for path in known])
        component = np.linalg.eigh(weights @ correlation @ weights.T).eigenvectors[:, -1]
        marker = next((index for index, path in enumerate(known) if path.slot is None), 0)
        if (component[marker] < 0) != (known[marker].value < 0):
            component = -component
        score = component @ weights
        stand_in[factor] = score / np.sqrt(score @ correlation @ score)
        signs |= {
            (path.target, factor): -1.0 if w < 0 else 1.0 for path, w in zip(known, component, strict=True)
        }
    return signs
