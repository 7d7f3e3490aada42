"""A first guess at the parameters, from the sample's correlations and the user's start() values."""

from collections import defaultdict

import numpy as np

from semsyntax.arrays import Array
from semsyntax.numeric.density import Density
from semsyntax.plan.parts import Block
from semsyntax.priors.prior import POWERS


def first_guess(density: Density) -> Array:
    """In free coordinates. Each variable's variance is half common and half residual."""
    plan, block = density.plan, density.plan.block
    loading_signs = _loading_signs(block)
    sampled = np.zeros(len(plan.parameters))
    for k, parameter in enumerate(plan.parameters):
        cell, unit = parameter.cell, density.value_units[k]
        start = next((cell.row.start for cell in parameter.cells if cell.row.start is not None), None)
        if parameter.kind == "variance":
            variance = start if start is not None and start > 0 else unit / 2
            sampled[k] = variance ** (1 / POWERS[parameter.prior.quantity])
        elif parameter.kind == "covariance":
            sampled[k] = np.clip((start or 0.0) / (unit / 2), -0.9, 0.9)
        elif start is not None:
            sampled[k] = start
        elif parameter.kind == "loading":
            sampled[k] = 0.8 * unit * loading_signs.get((cell.target, cell.source), 1.0)
        elif parameter.kind == "intercept" and cell.target in block.observed:
            sampled[k] = block.data.mean[block.observed.index(cell.target)]

    lower, upper = density.coordinates.lower, density.coordinates.upper
    margin = np.minimum((upper - lower) / 4, density.value_units / 2)
    sampled = np.where(sampled <= lower, lower + margin, np.where(sampled >= upper, upper - margin, sampled))
    return density.coordinates.unconstrain(sampled)


def _loading_signs(block: Block) -> dict[tuple[int, int], float]:
    """The signs of the first principal component of each factor's indicators, turned to suit its marker."""
    loadings = defaultdict(list)
    for path in block.paths:
        if path.row.op == "=~":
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
        marker = next((index for index, path in enumerate(known) if path.parameter is None), 0)
        if (component[marker] < 0) != (known[marker].value < 0):
            component = -component
        score = component @ weights
        stand_in[factor] = score / np.sqrt(score @ correlation @ score)
        signs |= {
            (path.target, factor): -1.0 if w < 0 else 1.0 for path, w in zip(known, component, strict=True)
        }
    return signs
