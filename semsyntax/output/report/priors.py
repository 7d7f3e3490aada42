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
    """Return a table of the priors, with a row for each free parameter.

    Tied rows are one parameter, which is shown under the row that leads them.
    """
    cut_to_definite = _cut_by_positive_definiteness(plan)
    inequality_notes = defaultdict(list)
    for inequality in plan.region.inequalities + plan.region.rejection_constraints:
        for leaf in leaves(inequality.formula):
            inequality_notes[leaf.key].append(f"cut to {inequality.text}")
    records = []
    for k, parameter in enumerate(plan.parameters):
        notes = [_range_note(parameter.prior)]
        if k in cut_to_definite:
            notes.append("cut to positive definite matrices")
        notes += dict.fromkeys(inequality_notes[k])
        note = "; ".join(filter(None, notes))
        row = parameter.cell.row
        term = (row.lhs, row.op, row.rhs, row.block, row.label)
        records.append((*term, parameter.prior_text, quantity_of(parameter), parameter.source, note))
    return pd.DataFrame(
        records, columns=["lhs", "op", "rhs", "block", "label", "prior", "on", "source", "note"]
    )


def quantity_of(parameter: Parameter) -> str:
    """Say in words what a parameter's prior is on."""
    if parameter.multiplier != 1:
        return "value with factors standardized"
    return _QUANTITIES[parameter.prior.quantity]


def _cut_by_positive_definiteness(plan: Plan) -> set[int | None]:
    """Return the slots of the covariances whose priors, as stated, allow matrices that are indefinite."""
    slots = set()
    for covariance_set in plan.covariance_sets:
        if not covariance_set.can_be_indefinite:
            continue
        for cell in covariance_set.cells:
            parameter = plan.parameter(cell)
            if parameter and not (parameter.prior.distribution == "lkj" and covariance_set.is_complete):
                slots.add(cell.slot)
    return slots


def _range_note(prior: Prior) -> str:
    """Say in words over what range a prior lies, unless that is simply its distribution's support."""
    lower, upper = prior.bounds
    truncation = f"truncated to ({lower:g}, {upper:g})"
    if prior.distribution == "spherical":
        note = "uniform over the factor's standardized predictors and residual SD together"
        return note if prior.truncation == UNBOUNDED else f"{note}; {truncation}"
    if prior.bounds != prior.support:
        return truncation
    return "stretched to (-1, 1)" if prior.stretched else ""
