"""The draws as an ArviZ DataTree."""

import warnings
from typing import Any

import numpy as np

from semsyntax.backends.request import Draws
from semsyntax.frontend.table.rows import KINDS
from semsyntax.posterior.estimates import Posterior
from semsyntax.posterior.results import Results
from semsyntax.support.arrays import Array

MAX_LOG_LIKELIHOOD_VALUES = 250_000_000  # 2 GB

_STAT_TYPES = {"diverging": bool, "tree_depth": int, "n_steps": int}


def to_tree(results: Results, sampled: Draws, with_likelihood: bool) -> Any:
    """Return a DataTree with a variable for each kind of parameter, and lavaan's terms as its coordinates."""
    import arviz  # slow to import, and most fits never need it

    posterior = results.posterior
    prior_only = posterior.plan.prior_only
    draws, coords = _draws_by_kind(posterior)
    stats: dict[str, Any] = {
        name: stat.astype(_STAT_TYPES.get(name, float)) for name, stat in sampled.sample_stats.items()
    }
    dims = {name: [f"{name}_term"] for name in draws}
    for name, added in sampled.added.items():
        if name != "log_lik":
            draws[f"{name}_added" if name in {*dims, "chain", "draw", "y", "data"} else name] = added
    groups = {"prior": draws, "sample_stats_prior": stats} if prior_only else {}
    groups |= {"posterior": draws, "sample_stats": stats}
    if posterior.dataset.index is not None:
        cases = posterior.dataset.cases()
        coords |= {
            "case": posterior.dataset.input_positions(posterior.dataset.fitted_rows),
            "column": list(cases),
        }
        groups["observed_data"] = {"data": cases.to_numpy()}
        coords |= results.unit_coordinates()
        if with_likelihood and not prior_only:
            groups["log_likelihood"] = _log_likelihood(results, len(coords[results.unit]))
        elif "log_lik" in sampled.added and sampled.added["log_lik"].shape[2:] == (
            len(coords[results.unit]),
        ):
            groups["log_likelihood"] = {"y": sampled.added["log_lik"]}
    dims |= {"y": [results.unit], "data": ["case", "column"]}
    return arviz.from_dict({name: group for name, group in groups.items() if group}, coords=coords, dims=dims)


def _draws_by_kind(posterior: Posterior) -> tuple[dict[str, Array], dict[str, Any]]:
    """Return the draws of each kind of parameter, shape (chains, draws, terms), and the terms' names."""
    plan = posterior.plan
    rows = {k: parameter.cell.row for k, parameter in enumerate(plan.parameters)}
    rows |= {slot: derived.row for slot, derived in enumerate(plan.derived, len(rows)) if derived.row}
    draws: dict[str, Array] = {}
    coords: dict[str, Any] = {}
    for kind in KINDS:
        if slots := [slot for slot, row in rows.items() if row.kind == kind]:
            draws[kind] = posterior.values[..., slots]
            coords[f"{kind}_term"] = [rows[slot].name for slot in slots]
    if definitions := posterior.table.definitions:
        defined = posterior.quantities(standardized=False)[-len(definitions) :]
        shape = posterior.values.shape[:2]
        draws["defined"] = np.stack([np.broadcast_to(quantity, shape) for quantity in defined], axis=-1)
        coords["defined_term"] = [definition.name for definition in definitions]
    return draws, coords


def _log_likelihood(results: Results, cases: int) -> dict[str, Array]:
    """Return ArviZ's group of pointwise log-likelihoods, or warn and leave it empty if it is too large."""
    draws = len(results.posterior.flat)
    if draws * cases > MAX_LOG_LIKELIHOOD_VALUES:
        message = f"idata has no log_likelihood: {draws:,} draws of {cases:,} cases would exceed 2 GB."
        warnings.warn(message, stacklevel=5)
        return {}
    return {"y": results.pointwise_log_likelihood()}
