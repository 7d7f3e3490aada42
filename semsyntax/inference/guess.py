"""A first guess at the parameters, from the sample's correlations and the user's start() values."""

from collections import defaultdict
from collections.abc import Iterator
from statistics import NormalDist

import numpy as np

from semsyntax.frontend.priors.prior import POWERS, UNBOUNDED
from semsyntax.numeric.density import Density
from semsyntax.plan.parts import Block
from semsyntax.support.arrays import Array

_SECOND_COMPONENT = 1.0  # the eigenvalue from which a factor's indicators may have another factor in them

type Pattern = dict[tuple[str, str], float]  # by factor and indicator: about a standardized loading


def first_guess(density: Density) -> Array:
    """Guess in free coordinates, with each variable's variance half common and half residual."""
    return next(guesses(density))


def guesses(density: Density) -> Iterator[Array]:
    """Give the first guess, and more where a factor's indicators fall into clusters that it could follow."""
    first: list[Pattern] = []
    others: dict[tuple[str, int, int], Pattern] = {}  # the first group's serve them all
    for block in density.plan.blocks:
        own, alternatives = _patterns(block, first[0] if first else {})
        first.append(own)
        for (factor, number), pattern in alternatives.items():
            others.setdefault((factor, number, block.structure.level), pattern)
    yield _guess(density, first)
    for (*_, level), pattern in others.items():
        by_block = zip(density.plan.blocks, first, strict=True)
        yield _guess(
            density, [own | pattern if block.structure.level == level else own for block, own in by_block]
        )


def _guess(density: Density, patterns: list[Pattern]) -> Array:
    plan = density.plan
    sampled = np.zeros(len(plan.parameters))
    for k, parameter in enumerate(plan.parameters):
        cell, unit = parameter.cell, density.value_units[k]
        block = plan.block_of(cell)
        start = next((cell.row.start for cell in parameter.cells if cell.row.start is not None), None)
        if plan.anchors != plan.design.anchors and cell.row.key in plan.design.standardized:
            start = None  # it is in other units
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
            sampled[k] = 0.8 * unit * patterns[cell.row.block - 1].get((cell.row.lhs, cell.row.rhs), 1.0)
        elif parameter.kind == "threshold":
            answers = block.data.rows[:, block.observed.index(cell.target)]
            below, answered = (answers < int(cell.row.rhs[1:])).sum(), (answers >= 0).sum()
            sampled[k] = NormalDist().inv_cdf((below + 0.5) / (answered + 1))
        elif parameter.kind == "weight":
            sampled[k] = 0.5 * unit
        elif parameter.kind == "intercept" and cell.target in block.observed:
            sampled[k] = block.data.mean[block.observed.index(cell.target)]
    sampled[[gap.parameter for gap in plan.region.reparameterizations if gap.bounds != UNBOUNDED]] = 0
    return density.coordinates.unconstrain(density.coordinates.inside(sampled, density.stated_units))


def _patterns(block: Block, first_group: Pattern) -> tuple[Pattern, dict[tuple[str, int], Pattern]]:
    """Return the signs of the first principal component of each factor's indicators, and other patterns.

    A factor faces as its marker does; without one, as in the first group, or as most of its indicators do.
    """
    loadings = defaultdict(list)
    for path in block.paths:
        if path.row.op == "=~" and (path.row.near or not path.row.small_sd):
            loadings[path.source].append(path)
    # Each variable's stand-in, as weights on the standardized observed variables.
    stand_in = dict(zip(block.observed, np.eye(len(block.observed)), strict=True))
    correlation = block.data.correlation
    signs: Pattern = {}
    others = {}
    for factor in reversed(block.latent):
        known = [path for path in loadings[factor] if path.target in stand_in]
        if not known:
            continue
        weights = np.array([stand_in[path.target] for path in known])
        terms = [(path.row.lhs, path.row.rhs) for path in known]
        fixed = np.array([path.value if path.slot is None else 0.0 for path in known])
        usual = fixed if fixed.any() else np.array([first_group.get(term, 1.0) for term in terms])
        eigenvalues, vectors = np.linalg.eigh(weights @ correlation @ weights.T)
        vectors *= np.where(usual @ vectors < 0, -1, 1)
        score = vectors[:, -1] @ weights
        stand_in[factor] = score / np.sqrt(score @ correlation @ score)
        signs |= dict(zip(terms, np.where(vectors[:, -1] < 0, -1.0, 1.0).tolist(), strict=True))
        if len(known) > 3 and eigenvalues[-2] > _SECOND_COMPONENT and not fixed.all():
            # Two clusters are the components themselves, or their sum and difference.
            for number, own in enumerate(np.array([[1, 0], [1, 1], [-1, 1]]) @ vectors[:, -2:].T):
                own = own / np.abs(own).max() * (-1 if usual @ own < 0 else 1)
                others[block.names[factor], number] = dict(zip(terms, own.tolist(), strict=True))
    return signs, others
