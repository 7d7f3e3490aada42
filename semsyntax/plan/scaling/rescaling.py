"""Moves points between plans that differ only in the anchors that set their factors' scales."""

from collections.abc import Sequence
from functools import cache

import numpy as np

from semsyntax.frontend.algebra.formula import Formula, Leaf, evaluate, leaves
from semsyntax.plan.coordinates import Coordinates
from semsyntax.plan.parts import Plan
from semsyntax.plan.scaling.design import Anchor, PriorDesign
from semsyntax.plan.scaling.scales import ends, exponents
from semsyntax.support.arrays import Array


def with_anchor_values(plan: Plan, stated: Array) -> Array:
    """Insert the anchors among the stated quantities, which gives a column for each of the design's keys."""
    column = _columns(plan.design)
    full = np.empty((*stated.shape[:-1], len(column)))
    full[..., [column[parameter.cell.row.key] for parameter in plan.parameters]] = stated
    for anchor in plan.anchors:
        full[..., column[anchor.key]] = _stated_value(plan.design, anchor)
    return full


def at_anchors(plan: Plan, full: Array) -> Array:
    """Rescale the factors until this plan's anchors have their values, and return its stated quantities."""
    design, column = plan.design, _columns(plan.design)
    at = [column[anchor.key] for anchor in plan.anchors]
    sizes, signs = exponent_tables(design)
    with np.errstate(all="ignore"):
        ratios = [_stated_value(design, anchor) for anchor in plan.anchors] / full[..., at]
        inverse = np.linalg.inv(sizes[at]).T
        is_reflected = np.round((ratios < 0) @ inverse) % 2
        rescaled = (
            full * np.exp(np.log(np.abs(ratios)) @ inverse @ sizes.T) * (1 - 2 * (is_reflected @ signs.T % 2))
        )
    return rescaled[..., [column[parameter.cell.row.key] for parameter in plan.parameters]]


def convert(stated: Array, source: Plan, target: Plan) -> Array:
    """Give the stated quantities of one plan as those of the other."""
    return (
        stated if source.anchors == target.anchors else at_anchors(target, with_anchor_values(source, stated))
    )


def standardize(plan: Plan, stated: Array, values: Array) -> Array:
    """Return a column for each of the design's keys, with every scale's measured factors of size 1."""
    sizes = np.stack(
        np.broadcast_arrays(values[..., 0], *evaluated(plan, [s.size for s in plan.design.spheres], values))[
            1:
        ],
        axis=-1,
    )
    return with_anchor_values(plan, stated) * np.exp(-np.log(sizes) @ exponent_tables(plan.design)[0].T)


def evaluated(plan: Plan, formulas: Sequence[Formula], values: Array) -> list[Array]:
    """Evaluate some of the design's formulas at these values of a plan."""
    keys = [*(parameter.cell.row.key for parameter in plan.parameters), *(own.name for own in plan.derived)]
    known = dict(zip(keys, np.moveaxis(values, -1, 0), strict=True)) | dict(plan.anchors)

    @cache
    def of_leaf(leaf: Leaf) -> Array:
        return np.asarray(known[leaf.key]) if leaf.key in known else of_formula(plan.design.steps[leaf.key])

    def of_formula(formula: Formula) -> Array:
        return np.asarray(evaluate(formula, {leaf.key: of_leaf(leaf) for leaf in leaves(formula)}))

    return list(map(of_formula, formulas))


def from_independent(unanchored: Plan, independent: Array) -> Array:
    """Turn independent draws into draws from the joint default prior, in a plan that has no anchors.

    `independent` has a row for each draw: standard normals for the coordinates of spheres, and the
    standardized value of each other parameter. Every parameter depends only on those that lie before it along
    the paths, so repeated substitution ends.
    """
    design, column, coordinates = unanchored.design, _columns(unanchored.design), Coordinates(unanchored)
    parts = [part for sphere in design.spheres for part in sphere.parts]
    formulas = [entry for part in parts for entry in (part.offset, *(x for row in part.metric for x in row))]
    stated = independent
    with np.errstate(all="ignore"):
        for _ in range(len(parts) + len(design.multipliers) + 1):
            found = iter(
                evaluated(unanchored, [*formulas, *design.multipliers.values()], coordinates.values(stated))
            )
            moved = independent.copy()
            for part in parts:
                at, offset = [column[key] for key in part.keys], next(found)
                entries = [np.broadcast_to(next(found), len(moved)) for _ in range(len(at) ** 2)]
                metric = np.stack(entries, axis=-1).reshape(-1, len(at), len(at))
                moved[:, at] = np.matvec(_inverse_root(metric), independent[:, at]) - offset[..., None]
            for key in design.multipliers:
                moved[:, column[key]] /= next(found)
            if np.allclose(moved, stated, rtol=1e-9, atol=0, equal_nan=True):
                break
            stated = moved
    return stated


def exponent_tables(design: PriorDesign) -> tuple[Array, Array]:
    """Return `scales.exponents` as two tables of keys by scales. A prior of the user's keeps its units."""
    tables = np.zeros((2, len(design.members), len(design.scales)))
    scale_of = {factor: number for number, scale in enumerate(design.scales) for factor in scale.factors}
    for at, (key, (row, *_)) in enumerate(design.members.items()):
        if key in design.standardized or row.kind == "covariance":
            for number in {scale_of[end] for end in ends(row) if end in scale_of}:
                tables[:, at, number] = exponents(row, design.scales[number].factors)
    return tables[0], tables[1]


def _inverse_root(matrices: Array) -> Array:
    """Return a root of each matrix's inverse, or NaN where it is not positive definite."""
    scale = np.diagonal(matrices, axis1=1, axis2=2) ** -0.5
    eigenvalues, vectors = np.linalg.eigh(
        np.nan_to_num(matrices * scale[:, :, None] * scale[:, None, :], posinf=0, neginf=0)
    )
    return scale[:, :, None] * (vectors * eigenvalues[:, None, :] ** -0.5) @ vectors.mT


def _columns(design: PriorDesign) -> dict[str, int]:
    return {key: at for at, key in enumerate(design.members)}


def _stated_value(design: PriorDesign, anchor: Anchor) -> float:
    return anchor.value**0.5 if design.members[anchor.key][0].kind == "variance" else anchor.value
