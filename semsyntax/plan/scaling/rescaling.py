"""Moves points between plans that differ only in the anchors that set their factors' scales.

A plan's stated quantities have shape (..., parameters). With the anchors inserted they have a column for each
of the design's keys, shape (..., keys), which is the same for all plans of one design.
"""

from collections.abc import Iterator, Sequence
from functools import cache

import numpy as np

from semsyntax.frontend.algebra.formula import Formula, Leaf, evaluate, leaves
from semsyntax.plan.coordinates import Coordinates, stacked_by_point
from semsyntax.plan.parts import Plan
from semsyntax.plan.scaling.design import PriorDesign, fixed_values
from semsyntax.plan.scaling.prior import CoupledParameters
from semsyntax.plan.scaling.scales import ends, exponents
from semsyntax.support.arrays import Array


def with_anchor_values(plan: Plan, stated: Array) -> Array:
    """Insert the anchors among the stated quantities, which gives a column for each of the design's keys."""
    column_of = _columns(plan.design)
    full = np.empty((*stated.shape[:-1], len(column_of)))
    full[..., [column_of[parameter.cell.row.key] for parameter in plan.parameters]] = stated
    for anchor in plan.anchors:
        if not anchor.spread:
            full[..., column_of[anchor.key]] = plan.design.stated_value(anchor)
    return full


def at_anchors(plan: Plan, full: Array) -> Array:
    """Rescale the factors until this plan's anchors have their values, and return its stated quantities.

    `full` has a column for each of the design's keys.
    """
    design = plan.design
    column_of = _columns(design)
    anchor_columns = [column_of[anchor.key] for anchor in plan.anchors]
    size_exponents, sign_exponents = exponent_tables(design)
    with np.errstate(all="ignore"):
        # Solve for the change of each scale that multiplies the anchors by these ratios.
        ratios = [design.stated_value(anchor) for anchor in plan.anchors] / full[..., anchor_columns]
        inverse = np.linalg.inv(size_exponents[anchor_columns]).T
        log_stretch = np.log(np.abs(ratios)) @ inverse
        is_reflected = np.round((ratios < 0) @ inverse) % 2
        signs = 1 - 2 * (is_reflected @ sign_exponents.T % 2)
        rescaled = full * np.exp(log_stretch @ size_exponents.T) * signs
    return rescaled[..., [column_of[parameter.cell.row.key] for parameter in plan.parameters]]


def convert(stated: Array, source: Plan, target: Plan) -> Array:
    """Give the stated quantities of one plan as those of the other."""
    if source.anchors == target.anchors:
        return stated
    return at_anchors(target, with_anchor_values(source, stated))


def standardize(plan: Plan, stated: Array, values: Array) -> Array:
    """Return a column for each of the design's keys, with every scale's measured factors of size 1."""
    sizes = stacked_by_point(evaluated(plan, [sphere.size for sphere in plan.design.spheres], values), values)
    size_exponents, _ = exponent_tables(plan.design)
    return with_anchor_values(plan, stated) * np.exp(-np.log(sizes) @ size_exponents.T)


def evaluated(plan: Plan, formulas: Sequence[Formula], values: Array) -> list[Array]:
    """Evaluate some of the design's formulas at these values of a plan."""
    keys = [parameter.cell.row.key for parameter in plan.parameters]
    keys += [derived.name for derived in plan.derived]
    by_key = dict(zip(keys, np.moveaxis(values, -1, 0), strict=True)) | fixed_values(plan.anchors)

    @cache
    def of_leaf(leaf: Leaf) -> Array:
        return np.asarray(by_key[leaf.key]) if leaf.key in by_key else of_formula(plan.design.steps[leaf.key])

    def of_formula(formula: Formula) -> Array:
        return np.asarray(evaluate(formula, {leaf.key: of_leaf(leaf) for leaf in leaves(formula)}))

    return list(map(of_formula, formulas))


def from_independent(unanchored: Plan, independent: Array) -> Array:
    """Turn independent draws into draws from the joint default prior, in a plan that has no anchors.

    `independent` has shape (draws, keys): standard normals for the coordinates of spheres, and the
    standardized value of each other parameter. Every parameter depends only on those that lie before it along
    the paths, so repeated substitution ends.
    """
    design = unanchored.design
    column_of = _columns(design)
    coordinates = Coordinates(unanchored)
    on_spheres = [coupled for sphere in design.spheres for coupled in sphere.coordinates]
    # The formulas are evaluated together, so that they share their steps, and read back in this order.
    formulas = [formula for coupled in on_spheres for formula in _offset_and_metric(coupled)]
    formulas += design.multipliers.values()
    stated = independent
    with np.errstate(all="ignore"):
        for _ in range(len(on_spheres) + len(design.multipliers) + 1):
            results = iter(evaluated(unanchored, formulas, coordinates.values(stated)))
            updated = independent.copy()
            for coupled in on_spheres:
                columns = [column_of[key] for key in coupled.keys]
                size = len(columns)
                offset = next(results)
                entries = [np.broadcast_to(next(results), len(updated)) for _ in range(size**2)]
                root = _inverse_root(np.stack(entries, axis=-1).reshape(-1, size, size))
                updated[:, columns] = np.matvec(root, independent[:, columns]) - offset[..., None]
            for key in design.multipliers:
                updated[:, column_of[key]] /= next(results)
            if np.allclose(updated, stated, rtol=1e-9, atol=0, equal_nan=True):
                break
            stated = updated
    return stated


def exponent_tables(design: PriorDesign) -> tuple[Array, Array]:
    """Return the exponents of size and of sign from `scales.exponents`, each of shape (keys, scales).

    A parameter with a prior of the user's keeps its units, so unless it is a covariance it has zeros.
    """
    tables = np.zeros((2, len(design.members), len(design.scales)))
    scale_of = {factor: number for number, scale in enumerate(design.scales) for factor in scale.factors}
    for position, (key, (lead, *_)) in enumerate(design.members.items()):
        if key in design.standardized or lead.kind == "covariance":
            for number in {scale_of[variable] for variable in ends(lead) if variable in scale_of}:
                tables[:, position, number] = exponents(lead, design.scales[number].factors)
    return tables[0], tables[1]


def _offset_and_metric(coupled: CoupledParameters) -> Iterator[Formula]:
    """Yield the offset, and then the metric's entries row by row."""
    yield coupled.offset
    for row in coupled.metric:
        yield from row


def _inverse_root(matrices: Array) -> Array:
    """Return a root of each matrix's inverse, shape (draws, n, n); NaN where it is not positive definite."""
    scale = np.diagonal(matrices, axis1=1, axis2=2) ** -0.5
    with_unit_diagonal = np.nan_to_num(matrices * scale[:, :, None] * scale[:, None, :], posinf=0, neginf=0)
    eigenvalues, vectors = np.linalg.eigh(with_unit_diagonal)
    return scale[:, :, None] * (vectors * eigenvalues[:, None, :] ** -0.5) @ vectors.mT


def _columns(design: PriorDesign) -> dict[str, int]:
    """Number the design's keys."""
    return {key: column for column, key in enumerate(design.members)}
