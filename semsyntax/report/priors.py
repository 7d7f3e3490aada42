"""The table of priors."""

import pandas as pd

from semsyntax.plan.parts import Plan
from semsyntax.priors.families import FAMILIES
from semsyntax.priors.prior import Prior

_QUANTITIES = {
    "sd": "standard deviation",
    "var": "variance",
    "prec": "precision",
    "cor": "correlation",
    "": "value",
}


def prior_table(plan: Plan) -> pd.DataFrame:
    """A row for each free parameter. Tied rows are one parameter, shown under the row that leads them."""
    cut = {
        k
        for block in plan.blocks
        for found in block.covariance_sets
        for k in found.parameters
        if found.can_be_indefinite and not (plan.parameters[k].prior.family == "lkj" and found.is_complete)
    }
    records = []
    for k, parameter in enumerate(plan.parameters):
        row, prior = parameter.cell.row, parameter.prior
        notes = [_range_note(prior), "cut to positive definite matrices" * (k in cut)]
        described = (
            str(prior),
            _QUANTITIES[prior.quantity],
            parameter.source,
            "; ".join(filter(None, notes)),
        )
        records.append((row.lhs, row.op, row.rhs, row.block, row.label, *described))
    return pd.DataFrame(
        records, columns=["lhs", "op", "rhs", "block", "label", "prior", "on", "source", "note"]
    )


def _range_note(prior: Prior) -> str:
    if prior.stretched:
        return "stretched to (-1, 1)"
    natural = prior.arguments if prior.family == "uniform" else FAMILIES[prior.family].support
    return "" if prior.bounds == natural else "truncated to ({:g}, {:g})".format(*prior.bounds)
