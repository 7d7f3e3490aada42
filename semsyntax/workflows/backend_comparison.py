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

_JAGS = BACKENDS["jags"]
_TITLES = {name: backend.title for name, backend in BACKENDS.items()}
_TITLES |= {form: f"{form} {_JAGS.title}" for form in _JAGS.forms}
_FALSE_ALARM = 0.001  # the chance that two correct samplers are said to differ, over all parameters


@dataclass(frozen=True, repr=False)
class BackendComparison:
    """The fits of one model on Stan and on JAGS, side by side.

    It prints as a summary. `fits` has the fits under the names "stan" and "jags". With both forms of JAGS,
    those are named "overparameterized" and "marginal".
    """

    fits: dict[str, Fit]

    @cached_property
    def table(self) -> pd.DataFrame:
        """Each free parameter's mean, SD and effective sample size on each back end.

        The columns `mean_z` and `sd_z` are the differences, JAGS minus Stan, in Monte Carlo errors. With
        both forms of JAGS, each has its own, as in `marginal_mean_z`.
        """
        rows = [parameter.cell.row for parameter in results_of(self.fits["stan"]).posterior.plan.parameters]
        table = pd.DataFrame(
            [(row.lhs, row.op, row.rhs, row.block) for row in rows],
            index=[row.name for row in rows],
            columns=["lhs", "op", "rhs", "block"],
        )
        by_fit = {name: _statistics(fit) for name, fit in self.fits.items()}
        stan = by_fit["stan"]
        for statistic in ("mean", "sd", "ess", "ess_per_second"):
            for name, statistics in by_fit.items():
                table[f"{name}_{statistic}"] = statistics[statistic]
            for name, prefix in self._prefixes.items() if statistic in ("mean", "sd") else ():
                error = np.hypot(stan[f"{statistic}_error"], by_fit[name][f"{statistic}_error"])
                table[f"{prefix}{statistic}_z"] = (by_fit[name][statistic] - stan[statistic]) / error
        return table

    @property
    def timing(self) -> pd.DataFrame:
        """The seconds that each back end took, by stage and in total."""
        frame = pd.DataFrame({backend: fit.timing for backend, fit in self.fits.items()}).T
        return frame.assign(total=frame.sum(axis=1))

    @property
    def agree(self) -> bool:
        """Whether all fits converged, and no mean or SD differs by more than Monte Carlo error explains."""
        converged = all(fit.converged for fit in self.fits.values())
        return converged and bool((self._largest_z < self._z_limit).all())

    @property
    def verdict(self) -> str:
        """A sentence that says whether the back ends agree, or why that cannot be judged."""
        failures = [
            f"{_TITLES[backend]} did NOT converge ({'; '.join(fit.diagnostics.problems)})"
            for backend, fit in self.fits.items()
            if not fit.converged
        ]
        if failures:
            return f"No verdict: {' and '.join(failures)}."
        jags = "JAGS" if "jags" in self.fits else "both forms of JAGS"
        return (
            f"Stan and {jags} {'agree' if self.agree else 'DIFFER'}: the largest difference, "
            f"in {self._largest_z.idxmax()}, is {self._largest_z.max():.1f} "
            f"Monte Carlo errors (limit {self._z_limit:.1f})."
        )

    def plot(self) -> Any:
        """Draw each difference in Monte Carlo errors, beside each back end's effective draws a second.

        The result is a Matplotlib figure.
        """
        from semsyntax.output.plots.comparisons import backend_differences  # slow to import

        titles = {name: _TITLES[name] for name in self.fits}
        return backend_differences(self.table, self._z_limit, titles, self._prefixes, self.verdict)

    def __repr__(self) -> str:
        timing, parameters = self._rounded_tables()
        return f"{self.verdict}\n\nSeconds:\n{timing.to_string()}\n\n{parameters.to_string()}"

    def _repr_html_(self) -> str:
        timing, parameters = (table.to_html(border=0) for table in self._rounded_tables())
        return f"<p><strong>{html.escape(self.verdict)}</strong></p><p>Seconds:</p>{timing}{parameters}"

    def _rounded_tables(self) -> tuple[pd.DataFrame, pd.DataFrame]:
        """Return `timing` and `table` as they are printed."""
        least_speed = {backend: self.table[f"{backend}_ess_per_second"].min() for backend in self.fits}
        timing = self.timing.assign(**{"least ESS a second": least_speed}).rename(_TITLES).round(2)
        numbers = self.table.drop(columns=["lhs", "op", "rhs", "block"])
        numbers = numbers.round({column: _decimals(column) for column in numbers})
        return timing, numbers.rename(columns=lambda name: name.replace("_per_second", "/s"))

    @property
    def _prefixes(self) -> dict[str, str]:
        """What starts the names of the z columns of each fit that is compared with Stan's."""
        others = [name for name in self.fits if name != "stan"]
        return {name: f"{name}_" if len(others) > 1 else "" for name in others}

    @property
    def _z(self) -> pd.DataFrame:
        """The columns of `table` that are differences in Monte Carlo errors."""
        return self.table[[column for column in self.table if column.endswith("_z")]]

    @property
    def _largest_z(self) -> pd.Series:
        """The largest in size of each parameter's differences."""
        return self._z.abs().max(axis=1, skipna=False)

    @property
    def _z_limit(self) -> float:
        """The critical z under Bonferroni's correction, for a two-sided test of every difference."""
        return NormalDist().inv_cdf(1 - _FALSE_ALARM / (2 * self._z.size))


def compare_backends(model: Model, *, max_iterations: int | None = None, **options: Any) -> BackendComparison:
    """Fit a model on both Stan and JAGS, one after the other, and compare the results.

    It takes the options of `Model.fit`. With `form="both"`, JAGS fits the model in each of its two forms.
    """
    if not isinstance(model, Model):
        raise SemError(f"compare_backends takes a Model, not {type(model).__name__}.")
    if "backend" in options:
        raise SemError("compare_backends fits on both back ends, so it takes no backend.")
    form = options.pop("form", None)
    if form not in (None, "both", *_JAGS.forms):
        raise SemError(f"form must be {', '.join(map(repr, _JAGS.forms))} or 'both', not {form!r}.")
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        # What JAGS cannot sample is refused before Stan has run.
        forms = {name: name for name in reversed(_JAGS.forms)} if form == "both" else {"jags": form}
        jags = {
            name: model.fit("jags", max_iterations=max_iterations, form=form, **options)
            for name, form in forms.items()
        }
        fits = {"stan": model.fit("stan", **options), **jags}
    comparison = BackendComparison(fits)
    if not all(fit.converged for fit in fits.values()):
        warnings.warn(comparison.verdict, ConvergenceWarning, stacklevel=2)
    return comparison


def _statistics(fit: Fit) -> dict[str, Any]:
    """Return the free parameters' means, SDs, Monte Carlo errors and ESS, each of shape (parameters,).

    The SD's error follows from that of the variance by the delta method. The speed leaves out compiling.
    """
    posterior = results_of(fit).posterior
    draws = posterior.values[..., : len(posterior.plan.parameters)]
    mean = draws.mean(axis=(0, 1))
    sd = draws.std(axis=(0, 1))
    ess = fit.diagnostics.ess_bulk
    squares = np.square(draws - mean)
    ess_of_squares = np.minimum(diagnose(squares).ess_bulk, fit.diagnostics.ess_tail)
    return {
        "mean": mean,
        "sd": sd,
        "mean_error": sd / np.sqrt(ess),
        "sd_error": squares.std(axis=(0, 1)) / np.sqrt(ess_of_squares) / (2 * sd),
        "ess": ess,
        "ess_per_second": ess / (sum(fit.timing.values()) - fit.timing["compile"]),
    }


def _decimals(column: str) -> int:
    """Return the number of decimals with which a column of `BackendComparison.table` is printed."""
    if column.endswith("ess"):
        return 0
    return 1 if column.endswith(("_z", "second")) else 3
