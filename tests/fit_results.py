"""Every result that a user can ask of a Fit: how to ask for it, and the words by which a refusal names it.

The fitted model must have an observed variable y1 and a parameter labelled k.
"""

from collections.abc import Callable
from typing import NamedTuple


class Result(NamedTuple):
    member: str  # of Fit
    words: str = ""  # a pattern that its refusal must match; without one, no family may refuse it
    call: Callable | None = None  # of the member, the fitted data and a folder, if it needs arguments

    def of(self, fit, data, folder):
        member = getattr(fit, self.member)
        if self.call:
            return self.call(member, data, folder)
        return member() if callable(member) else member


def written(member, data, folder):
    member(folder / "written")
    return (folder / "written").read_bytes()


STANDARDIZED, SIMULATED = "Standardized values", "Simulated data sets"
RESULTS = {
    "estimates": Result("estimates"),
    "standardized estimates": Result("estimates", STANDARDIZED, lambda ask, *_: ask(standardized=True)),
    "r_squared": Result("r_squared", STANDARDIZED),
    "summary": Result("summary", STANDARDIZED, lambda ask, *_: str(ask())),
    "left_out": Result("left_out"),
    "criteria": Result("criteria", "Information criteria"),
    "conditional criteria": Result("criteria", "Conditional criteria", lambda ask, *_: ask("conditional")),
    "casewise_criteria": Result("casewise_criteria", "Information criteria"),
    "log_marginal_likelihood": Result("log_marginal_likelihood", call=lambda ask, *_: ask().value),
    "fit_indices": Result("fit_indices", "Fit indices"),
    "residuals": Result("residuals", "Residual correlations"),
    "table_checks": Result("table_checks", "Checks of tables"),
    "modification_indices": Result("modification_indices", "Modification indices"),
    "prior_sensitivity": Result("prior_sensitivity"),
    "effects": Result("effects", "Effects"),
    "reliability": Result("reliability", "Reliabilities"),
    "icc": Result("icc", "Intraclass correlations"),
    "probability": Result("probability", call=lambda ask, *_: ask("k > 0")),
    "scores": Result("scores", "Scores"),
    "plausible_values": Result("plausible_values", "Plausible values", lambda ask, *_: ask(draws=2)),
    "predict": Result("predict", "Predictions", lambda ask, data, _: ask(data[:5], "y1")),
    "predictive": Result("predictive", SIMULATED, lambda ask, *_: ask(2)),
    "predictive_check": Result(
        "predictive_check",
        SIMULATED,
        lambda ask, *_: ask(lambda data: data.y1.astype(float).mean(), draws=20),
    ),
    "plot_paths": Result("plot_paths"),
    "standardized paths": Result("plot_paths", STANDARDIZED, lambda ask, *_: ask(standardized=True)),
    "plot_residuals": Result("plot_residuals", "Residual correlations"),
    "plot_predictive": Result("plot_predictive", SIMULATED, lambda ask, *_: ask("y1")),
    "plot_priors": Result("plot_priors", call=lambda ask, *_: ask("k")),
    "save": Result("save", call=written),
    "report": Result("report", STANDARDIZED, written),
    "idata": Result("idata", call=lambda tree, *_: tree.log_likelihood.y.mean(["chain", "draw"]).to_pandas()),
}
