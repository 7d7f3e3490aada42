"""The table of priors."""

from collections import defaultdict

import pandas as pd

from semsyntax.frontend.algebra.formula import leaves
from semsyntax.frontend.priors.prior import UNBOUNDED, Prior
from semsyntax.plan.parts import Parameter, Plan

_QUANTITIES = {
    "sd": "standard deviation",
    "var": "variance",
    "prec": "precision",
    "cor": "correlation",
    "difference": "value",
    "std": "standardized threshold",
    "": "value",
}


def prior_table(plan: Plan) -> pd.DataFrame:
    """A row for each free parameter. Tied rows are one parameter, shown under the row that leads them."""
    cut = {
        cell.slot
        for found in plan.covariance_sets
        for cell in found.cells
        if found.can_be_indefinite and (parameter := plan.parameter(cell))
        if not (parameter.prior.distribution == "lkj" and found.is_complete)
    }
    limited = defaultdict(list)
    for inequality in plan.region.inequalities + plan.region.rejection_constraints:
        for leaf in leaves(inequality.formula):
            limited[leaf.key].append(f"cut to {inequality.text}")
    records = []
    for k, parameter in enumerate(plan.parameters):
        row, prior = parameter.cell.row, parameter.prior
        notes = [
            _range_note(prior),
            "cut to positive definite matrices" * (k in cut),
            *dict.fromkeys(limited[k]),
        ]
        described = (
            parameter.prior_text,
            quantity_of(parameter),
            parameter.source,
            "; ".join(filter(None, notes)),
        )
        records.append((row.lhs, row.op, row.rhs, row.block, row.label, *described))
    return pd.DataFrame(
        records, columns=["lhs", "op", "rhs", "block", "label", "prior", "on", "source", "note"]
    )


def quantity_of(parameter: Parameter) -> str:
    """Say in words what a parameter's prior is on."""
    return (
        "value with factors standardized"
        if parameter.multiplier != 1
        else _QUANTITIES[parameter.prior.quantity]
    )


def _range_note(prior: Prior) -> str:
    if prior.distribution == "spherical":
        cut = "" if prior.truncation == UNBOUNDED else "; truncated to ({:g}, {:g})".format(*prior.bounds)
        return f"uniform over the factor's standardized predictors and residual SD together{cut}"
    if prior.stretched and prior.bounds == prior.support:
        return "stretched to (-1, 1)"
    return "" if prior.bounds == prior.support else "truncated to ({:g}, {:g})".format(*prior.bounds)
