"""The default priors of what concerns ordinal variables. docs/ordinal.md gives the reasons."""

import math
from collections.abc import Collection, Sequence

from semsyntax.frontend.algebra.formula import leaves
from semsyntax.frontend.analysis.equations import Equations
from semsyntax.frontend.priors.prior import CORRELATION, STANDARDIZED, Prior
from semsyntax.frontend.table.rows import Row
from semsyntax.plan.scaling.scales import Scale, ends
from semsyntax.plan.thresholds import with_tied_thresholds


def with_ordinal_defaults(
    leads: Sequence[Row],
    chosen: Sequence[tuple[Prior, str]],
    rows: Sequence[Row],
    standardized: Collection[str],
    standardized_responses: Collection[tuple[int, str]],
) -> list[tuple[Prior, str]]:
    """Return each parameter's prior and its source, with the defaults that concern ordinal items put in.

    `leads` and `chosen` have one entry for each parameter, and `rows` are the whole table's. The priors of
    the keys in `standardized` are on values with their factors standardized, and with the
    `standardized_responses`, given by block and name, in units of their residual SDs.
    """
    by_default = {lead.name for lead, (_, source) in zip(leads, chosen, strict=True) if source == "default"}
    items = {(row.block, row.lhs) for row in rows if row.op == "|"}
    # One threshold that is fixed, or set elsewhere, has to be ordered with the others on their own scale.
    unstandardized = {(row.block, row.lhs) for row in rows if row.op == "|" and row.name not in by_default}
    variances = {(row.block, row.lhs): row.value for row in rows if row.kind == "variance"}
    variances |= dict.fromkeys(standardized_responses, 1.0)

    def default(row: Row, prior: Prior) -> Prior:
        target, source = (row.block, row.target), (row.block, row.source)
        if row.op == "|":
            return prior if target in unstandardized else Prior("normal", (0.0, 1.5), STANDARDIZED)
        if row.kind == "covariance" and target in items and source in items:
            return Prior("beta", (2.0, 2.0), CORRELATION)
        if row.kind == "loading" and target in items:
            # With the residual variance fixed, this makes the standardized loading uniform.
            item_variance = variances[target]
            factor_variance = 1.0 if row.key in standardized else variances[source]
            if item_variance and factor_variance:
                scale = math.sqrt(item_variance / factor_variance / 2)
            else:
                scale = prior.arguments[1] / 2
            return Prior("student_t", (2.0, 0.0, float(f"{scale:.3g}")))
        return prior

    return [
        (default(lead, prior) if source == "default" else prior, source)
        for lead, (prior, source) in zip(leads, chosen, strict=True)
    ]


def response_scales(equations: Equations, by_default: Collection[str]) -> list[Scale]:
    """Find the ordinal items whose residual variance is 1 in one group or wave, and free in others."""
    variances = {
        ends(row)[0]: row for block in equations.blocks for row in block.reported if row.kind == "variance"
    }
    in_equalities = {leaf.key for formula in equations.solved.values() for leaf in leaves(formula)}
    scales = []
    for items in with_tied_thresholds(equations):
        anchor = tuple(variances[item] for item in items if not variances[item].key)
        free = {variances[item].key for item in items} - {""}
        is_unshared = all(row.key not in free or variable in items for variable, row in variances.items())
        has_only_defaults = free <= set(by_default) - in_equalities
        if free and has_only_defaults and is_unshared and {row.value for row in anchor} == {1}:
            scales.append(Scale(items, items, anchor, means_matter=False, in_residual_units=True))
    return scales
