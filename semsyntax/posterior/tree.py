"""The draws as an ArviZ DataTree."""

import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np

from semsyntax.arrays import Array
from semsyntax.numeric.likelihood import Likelihood
from semsyntax.posterior.estimates import Posterior
from semsyntax.posterior.standardize import defined_draws
from semsyntax.table.rows import KINDS

MAX_LOG_LIKELIHOOD_VALUES = 250_000_000  # 2 GB

_STAT_TYPES = {"diverging": bool, "tree_depth": int, "n_steps": int}


def to_tree(posterior: Posterior, sample_stats: Mapping[str, Array]) -> Any:
    """One variable for each class of parameter, with lavaan's terms as its coordinates."""
    import arviz  # slow to import, and most fits never need it

    plan, values, sample = posterior.plan, posterior.values, posterior.plan.block.data
    draws: dict[str, Array] = {}
    coords: dict[str, Any] = {"case": np.arange(sample.size), "column": list(sample.names)}
    for kind in KINDS:
        if own := plan.of_kind(kind):
            draws[kind] = values[..., own]
            coords[f"{kind}_term"] = [plan.parameters[k].cell.row.name for k in own]
    if posterior.definitions:
        defined = defined_draws(plan.block, posterior.definitions, values, sd=None)
        draws["defined"] = np.stack([np.broadcast_to(found, values.shape[:2]) for found in defined], axis=-1)
        coords["defined_term"] = [definition.name for definition in posterior.definitions]

    groups = {"posterior": draws}
    if sample_stats:
        groups["sample_stats"] = {
            k: stat.astype(_STAT_TYPES.get(k, float)) for k, stat in sample_stats.items()
        }
    flat = values.reshape(-1, values.shape[-1])
    if len(flat) * sample.size <= MAX_LOG_LIKELIHOOD_VALUES:
        casewise = Likelihood(plan.block, len(plan.parameters)).casewise(flat)
        groups["log_likelihood"] = {"y": casewise.reshape(*values.shape[:2], -1)}
    else:
        message = (
            f"idata has no log_likelihood: {len(flat):,} draws of {sample.size:,} cases would exceed 2 GB."
        )
        warnings.warn(message, stacklevel=4)
    groups["observed_data"] = {"data": sample.cases}
    dims = {name: [f"{name}_term"] for name in draws} | {"y": ["case"], "data": ["case", "column"]}
    return arviz.from_dict(groups, coords=coords, dims=dims)
