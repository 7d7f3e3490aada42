"""One model on Stan and on JAGS: do they agree, and at what cost?"""

import html
import warnings
from dataclasses import dataclass
from functools import cached_property
from statistics import NormalDist
from typing import Any

import numpy as np
import pandas as pd

from semsyntax.backends import BACKENDS
from semsyntax.errors import ConvergenceWarning, SemError
from semsyntax.fit import Fit, results_of
from semsyntax.model import Model
from semsyntax.support.diagnostics import diagnose

_TITLES = {name: backend.title for name, backend in BACKENDS.items()}
_FALSE_ALARM = 0.001  # the chance that two right samplers are said to differ, over all parameters


@dataclass(frozen=True, repr=False)
class BackendComparison:
    """Prints as a summary. `fits` has both, by back end."""

    fits: dict[str, Fit]

    @cached_property
    def table(self) -> pd.DataFrame:
        """By free parameter. `mean_z` and `sd_z` are JAGS minus Stan, in Monte Carlo errors."""
        rows = [parameter.cell.row for parameter in results_of(self.fits["stan"]).posterior.plan.parameters]
        table = pd.DataFrame(
            [(r.lhs, r.op, r.rhs, r.block) for r in rows],
            [r.name for r in rows],
            ["lhs", "op", "rhs", "block"],
        )
        stan, jags = (_figures(self.fits[backend]) for backend in BACKENDS)
        for figure in ("mean", "sd"):
            table[f"stan_{figure}"], table[f"jags_{figure}"] = stan[figure], jags[figure]
            error = np.hypot(stan[f"{figure}_error"], jags[f"{figure}_error"])
            table[f"{figure}_z"] = (jags[figure] - stan[figure]) / error
        for figure in ("ess", "ess_per_second"):
            table[f"stan_{figure}"], table[f"jags_{figure}"] = stan[figure], jags[figure]
        return table

    @property
    def timing(self) -> pd.DataFrame:
        """Seconds by back end and stage."""
        frame = pd.DataFrame({backend: fit.timing for backend, fit in self.fits.items()}).T
        return frame.assign(total=frame.sum(axis=1))

    @property
    def agree(self) -> bool:
        """Whether both converged, and no mean or SD differs by more than Monte Carlo error explains."""
        return all(fit.converged for fit in self.fits.values()) and bool((self._distance < self._limit).all())

    @property
    def verdict(self) -> str:
        failed = [
            f"{_TITLES[b]} did NOT converge ({'; '.join(f.diagnostics.problems)})"
            for b, f in self.fits.items()
            if not f.converged
        ]
        if failed:
            return f"No verdict: {' and '.join(failed)}."
        return (
            f"Stan and JAGS {'agree' if self.agree else 'DIFFER'}: the largest difference, "
            f"in {self._distance.idxmax()}, is {self._distance.max():.1f} "
            f"Monte Carlo errors (limit {self._limit:.1f})."
        )

    def plot(self) -> Any:
        """A Matplotlib figure: each difference in Monte Carlo errors, and each back end's ESS a second."""
        from semsyntax.output.plots.figures import NotebookFigure  # slow to import

        table, at = self.table, np.arange(len(self.table))
        figure = NotebookFigure(figsize=(9, min(1.8 + 0.19 * len(table), 60)), layout="constrained")
        left, right = figure.subplots(1, 2, sharey=True)
        left.axvspan(-self._limit, self._limit, color="0.93")
        left.plot(table.mean_z, at, "o", color="black", markersize=4, label="mean")
        left.plot(table.sd_z, at, "x", color="0.45", markersize=4, label="SD")
        left.set(xlabel="JAGS minus Stan, in Monte Carlo errors", ylim=(len(table) - 0.5, -0.5))
        left.set_yticks(at, table.index, fontsize=8)
        for backend, name in _TITLES.items():
            right.plot(table[f"{backend}_ess_per_second"], at, "o", markersize=4, label=name)
        right.set(xlabel="Effective draws a second", xscale="log")
        for axes in (left, right):
            axes.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2, frameon=False)
        figure.suptitle(self.verdict, fontsize=10, wrap=True)
        return figure

    def __repr__(self) -> str:
        timing, shown = self._shown()
        return f"{self.verdict}\n\nSeconds:\n{timing.to_string()}\n\n{shown.to_string()}"

    def _repr_html_(self) -> str:
        timing, shown = (table.to_html(border=0) for table in self._shown())
        return f"<p><strong>{html.escape(self.verdict)}</strong></p><p>Seconds:</p>{timing}{shown}"

    def _shown(self) -> tuple[pd.DataFrame, pd.DataFrame]:
        digits = {
            column: 0 if column.endswith("ess") else 1 if column.endswith(("_z", "second")) else 3
            for column in self.table
        }
        least = {backend: self.table[f"{backend}_ess_per_second"].min() for backend in self.fits}
        timing = self.timing.assign(**{"least ESS a second": least}).rename(_TITLES).round(2)
        shown = (
            self.table.round(digits)
            .iloc[:, 4:]
            .rename(columns=lambda name: name.replace("_per_second", "/s"))
        )
        return timing, shown

    @property
    def _distance(self) -> pd.Series:
        return self.table[["mean_z", "sd_z"]].abs().max(axis=1, skipna=False)

    @property
    def _limit(self) -> float:
        return NormalDist().inv_cdf(1 - _FALSE_ALARM / (4 * len(self.table)))


def compare_backends(model: Model, *, max_iterations: int | None = None, **options: Any) -> BackendComparison:
    """Fits the model on both back ends, one after the other, with the options of `Model.fit`."""
    if not isinstance(model, Model):
        raise SemError(f"compare_backends takes a Model, not {type(model).__name__}.")
    if "backend" in options:
        raise SemError("compare_backends fits on both back ends, so it takes no backend.")
    form = options.pop("form", None)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        # What JAGS cannot sample is refused before Stan has run.
        jags = model.fit("jags", max_iterations=max_iterations, form=form, **options)
        fits = {"stan": model.fit("stan", **options), "jags": jags}
    comparison = BackendComparison(fits)
    if not all(fit.converged for fit in fits.values()):
        warnings.warn(comparison.verdict, ConvergenceWarning, stacklevel=2)
    return comparison


def _figures(fit: Fit) -> dict[str, Any]:
    posterior = results_of(fit).posterior
    draws = posterior.values[..., : len(posterior.plan.parameters)]
    mean, sd, ess = draws.mean(axis=(0, 1)), draws.std(axis=(0, 1)), fit.diagnostics.ess_bulk
    squares = np.square(draws - mean)
    of_squares = np.minimum(diagnose(squares).ess_bulk, fit.diagnostics.ess_tail)
    return {
        "mean": mean,
        "sd": sd,
        "mean_error": sd / np.sqrt(ess),
        "sd_error": squares.std(axis=(0, 1)) / np.sqrt(of_squares) / (2 * sd),
        "ess": ess,
        "ess_per_second": ess / (sum(fit.timing.values()) - fit.timing["compile"]),
    }
