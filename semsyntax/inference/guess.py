"""A first guess at the parameters, from the sample's correlations and the user's start() values."""

from collections import defaultdict
from collections.abc import Iterator
from statistics import NormalDist

import numpy as np

from semsyntax.frontend.priors.prior import POWERS, UNBOUNDED
from semsyntax.numeric.density import Density
from semsyntax.plan.parts import Block, Parameter, Plan
from semsyntax.support.arrays import Array

_SECOND_COMPONENT = 1.0  # the eigenvalue from which a factor's indicators may have another factor in them

type Pattern = dict[tuple[str, str], float]  # by factor and indicator, a rough standardized loading


def first_guess(density: Density) -> Array:
    """Guess the parameters in free coordinates, with each variable's variance half common, half residual."""
    return next(guesses(density))


def guesses(density: Density) -> Iterator[Array]:
    """Yield the first guess, and more where a factor's indicators fall into clusters that it could follow."""
    blocks = density.plan.blocks
    main_patterns: list[Pattern] = []  # by block
    # By factor, number and level. Those of the first group that has them serve all groups.
    alternatives: dict[tuple[str, int, int], Pattern] = {}
    for block in blocks:
        main, block_alternatives = _patterns(block, main_patterns[0] if main_patterns else {})
        main_patterns.append(main)
        for (factor, number), alternative in block_alternatives.items():
            alternatives.setdefault((factor, number, block.structure.level), alternative)
    yield _guess(density, main_patterns)
    for (_, _, level), alternative in alternatives.items():
        patterns = [
            main | alternative if block.structure.level == level else main
            for block, main in zip(blocks, main_patterns, strict=True)
        ]
        yield _guess(density, patterns)


def _guess(density: Density, patterns: list[Pattern]) -> Array:
    """Return a guess in free coordinates whose loadings follow each block's pattern."""
    plan, coordinates = density.plan, density.coordinates
    sampled = np.zeros(len(plan.parameters))
    for k, parameter in enumerate(plan.parameters):
        pattern = patterns[parameter.cell.row.block - 1]
        sampled[k] = _guess_parameter(plan, parameter, density.value_units[k], pattern)
    # What is sampled as a distance from a bound starts at that bound, and `inside` then moves it off.
    for change in plan.region.reparameterizations:
        if change.bounds != UNBOUNDED:
            sampled[change.parameter] = 0
    return coordinates.unconstrain(coordinates.inside(sampled, density.stated_units))


def _guess_parameter(plan: Plan, parameter: Parameter, unit: float, pattern: Pattern) -> float:
    """Guess one parameter in sampled coordinates. `unit` is a typical size for its value."""
    cell, row = parameter.cell, parameter.cell.row
    block = plan.block_of(cell)
    start = _start_value(plan, parameter)
    if row.small_sd:
        return 0.0
    if plan.prior_only and parameter.prior.location is not None:
        return parameter.prior.location
    if parameter.kind == "variance":
        if start is None or not start > 0:
            start = unit if row.exo else unit / 2
        return start ** (1 / POWERS[parameter.prior.quantity])
    if parameter.kind == "covariance":
        return np.clip((start or 0.0) / (unit / 2), -0.9, 0.9)
    if start is not None:
        return start
    if parameter.kind == "loading":
        return 0.8 * unit * pattern.get((row.lhs, row.rhs), 1.0)
    if parameter.kind == "threshold":
        answers = block.data.rows[:, block.observed.index(cell.target)]
        count_below = (answers < int(row.rhs[1:])).sum()
        count_answered = (answers >= 0).sum()
        return NormalDist().inv_cdf((count_below + 0.5) / (count_answered + 1))
    if parameter.kind == "weight":
        return 0.5 * unit
    if parameter.kind == "intercept" and cell.target in block.observed:
        return block.data.mean[block.observed.index(cell.target)]
    return 0.0


def _start_value(plan: Plan, parameter: Parameter) -> float | None:
    """Return the user's start() value for a parameter, unless a change of anchors has changed its units."""
    if plan.anchors != plan.design.anchors and parameter.cell.row.key in plan.design.standardized:
        return None
    return next((cell.row.start for cell in parameter.cells if cell.row.start is not None), None)


def _patterns(block: Block, first_group: Pattern) -> tuple[Pattern, dict[tuple[str, int], Pattern]]:
    """Return the signs of the first principal component of each factor's indicators, and other patterns.

    The other patterns are keyed by their factor and a running number. A factor faces as its marker does;
    without one, as in the first group, or as most of its indicators do.
    """
    loadings_of = defaultdict(list)
    for path in block.paths:
        if path.row.op == "=~" and (path.row.near or not path.row.small_sd):
            loadings_of[path.source].append(path)
    # Each variable's stand-in, as weights on the standardized observed variables.
    stand_in = dict(zip(block.observed, np.eye(len(block.observed)), strict=True))
    correlation = block.data.correlation
    signs: Pattern = {}
    alternatives = {}
    for factor in reversed(block.latent):  # so that a factor's indicators have their stand-ins before it
        loadings = [path for path in loadings_of[factor] if path.target in stand_in]
        if not loadings:
            continue
        weights = np.array([stand_in[path.target] for path in loadings])
        terms = [(path.row.lhs, path.row.rhs) for path in loadings]
        fixed = np.array([path.value if path.slot is None else 0.0 for path in loadings])
        usual_direction = fixed if fixed.any() else np.array([first_group.get(term, 1.0) for term in terms])
        eigenvalues, components = np.linalg.eigh(weights @ correlation @ weights.T)
        components *= np.where(usual_direction @ components < 0, -1, 1)
        score = components[:, -1] @ weights
        stand_in[factor] = score / np.sqrt(score @ correlation @ score)
        signs |= dict(zip(terms, np.where(components[:, -1] < 0, -1.0, 1.0).tolist(), strict=True))
        if len(loadings) > 3 and eigenvalues[-2] > _SECOND_COMPONENT and not fixed.all():
            for number, cluster in enumerate(_cluster_loadings(components[:, -2:], usual_direction)):
                alternatives[block.names[factor], number] = dict(zip(terms, cluster.tolist(), strict=True))
    return signs, alternatives


def _cluster_loadings(components: Array, usual_direction: Array) -> Iterator[Array]:
    """Yield loadings that may pick out one of two clusters of indicators, with the largest of size 1.

    `components` has the second and the first principal component, shape (indicators, 2). The two clusters
    are these themselves, or their sum and difference.
    """
    for loadings in np.array([[1, 0], [1, 1], [-1, 1]]) @ components.T:
        sign = -1 if usual_direction @ loadings < 0 else 1
        yield loadings / np.abs(loadings).max() * sign
