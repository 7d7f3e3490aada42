"""Runs a specialized program, or the user's edit of one, as plain CmdStan would: Stan adapts by itself."""

from dataclasses import dataclass
from typing import Any

import cmdstanpy
import numpy as np
import pandas as pd

from semsyntax.backends.request import RAN_AS_PRINTED, Draws, Request
from semsyntax.backends.stan.binding import SAMPLE_STATS
from semsyntax.backends.stan.build import compiled
from semsyntax.backends.stan.family import StanFamily
from semsyntax.backends.stan.processes import working_folder
from semsyntax.backends.stan.specialized.program import SpecializedProgram
from semsyntax.backends.stan.text import data_names, words_in
from semsyntax.errors import SemError, listing
from semsyntax.plan.parts import Plan
from semsyntax.support.arrays import Array
from semsyntax.support.progress import progress_bar

_WARMUP = 1_000
_ATTEMPTS = ((0.95, 1), (0.99, 2), (0.99, 4))  # each one's acceptance target and thinning
_MOST_FOR_DENSE_METRIC = 150  # parameters, past which the warm-up is too short to estimate every covariance
_RAN_EDITED = f"{RAN_AS_PRINTED} It is an edit of the one that semsyntax wrote for the model."


@dataclass(frozen=True)
class Tuning:
    """The options of NUTS that differ between models."""

    metric: str
    acceptance: float  # the target acceptance rate, which Stan calls adapt_delta
    thin: int = 1


def tunings(program: SpecializedProgram, request: Request) -> list[Tuning]:
    """List the options of each attempt in turn. An export's README gives the first.

    The logarithm of an SD near zero makes a funnel, which takes short steps, and so a high acceptance rate.
    But a point that violates a rejection constraint is never accepted, however short the step to it was.
    """
    plan = request.plan
    is_dense = not program.samples_latent_values and len(plan.parameters) <= _MOST_FOR_DENSE_METRIC
    metric = "dense_e" if is_dense else "diag_e"
    share = 1.0
    if plan.region.rejection_constraints:
        share = max(float(plan.region.meets_rejection_constraints(request.rough_draws()).mean()), 0.1)
    return [Tuning(metric, round(acceptance * share, 2), thin) for acceptance, thin in _ATTEMPTS]


def sample(family: StanFamily, request: Request) -> Draws:
    """Compile and sample the specialized program or its edit, and try harder while the checks fail."""
    settings = request.settings
    edit = settings.program
    with request.timer.stage("prepare"):
        program = (
            _original_of(edit, family, request.plan) if edit else SpecializedProgram(family, request.plan)
        )
        source = edit or program.source
        _require(program.stated, words_in(source))
    with request.timer.stage("compile"):
        model = compiled(source, settings.progress)
    # What the edit declares besides the model's own quantities, and the pointwise likelihood if it has one.
    added = words_in(source) - (words_in(program.source) - {"log_lik"})
    warmup = _WARMUP if settings.tune is None else settings.tune
    for tuning in tunings(program, request):
        columns = _run_once(model, program, request, warmup, tuning, {*program.stated, *SAMPLE_STATS, *added})
        _require(program.stated, set(columns))
        stats = {name: columns.pop(column) for column, name in SAMPLE_STATS.items()}
        stated = np.stack([columns.pop(name) for name in program.stated], axis=-1)
        if not edit:  # an edit may have made a factor's two directions differ
            stated = request.to_reported(stated)
        diagnostics = request.diagnose(stated, int(stats["diverging"].sum()))
        if not diagnostics.divergences and not (diagnostics.problems and settings.can_converge):
            break
    sampler = "NUTS on an EDITED program" if edit else "NUTS on the model's own program"
    method = f"{sampler}, {warmup} warm-up iterations, acceptance target {tuning.acceptance}"
    if tuning.thin > 1:
        method += f", thinned by {tuning.thin}"
    return Draws(
        stated, diagnostics, method, stats, what_ran=_RAN_EDITED if edit else RAN_AS_PRINTED, added=columns
    )


def _original_of(edit: str, family: StanFamily, plan: Plan) -> SpecializedProgram:
    """Return the program that was edited: the usual one or the casewise one, whichever has more like data."""
    usual = SpecializedProgram(family, plan)
    casewise = SpecializedProgram(family, plan, casewise=True)
    return min(usual, casewise, key=lambda program: len(data_names(edit) ^ data_names(program.source)))


def _run_once(
    model: cmdstanpy.CmdStanModel,
    program: SpecializedProgram,
    request: Request,
    warmup: int,
    tuning: Tuning,
    wanted: set[str],
) -> dict[str, Array]:
    """Run the chains, and return the `wanted` variables that the output has, shape (chains, draws, ...)."""
    settings = request.settings
    starts = request.aligned_starts()
    adaptation: dict[str, Any] = {"adapt_delta": tuning.acceptance} if warmup else {"adapt_engaged": False}
    data = program.data(request)
    with working_folder("semsyntax-") as folder, request.timer.stage("sample"):
        try:
            with progress_bar("Sampling with Stan", settings.progress):
                fit = model.sample(
                    data=data,
                    chains=settings.chains,
                    parallel_chains=settings.cores,
                    seed=int(request.rng.integers(2**31)),
                    inits=[program.inits(start) for start in starts],
                    iter_warmup=warmup,
                    iter_sampling=settings.draws * tuning.thin,
                    metric=tuning.metric,
                    sig_figs=12,
                    show_progress=False,
                    output_dir=folder,
                    **adaptation,
                )
            variables = _read_variables(fit.csv_files, wanted)
        except (RuntimeError, ValueError, OSError) as error:
            which = "edited" if settings.program else "model's own"
            raise SemError(f"Stan failed on the {which} program: {str(error)[:2000]}") from error
    # Stan's own thinning would hide the divergences of the iterations that it drops.
    diverging = variables["divergent__"].reshape(settings.chains, -1, tuning.thin).max(axis=-1)
    return {name: draws[:, :: tuning.thin] for name, draws in variables.items()} | {"divergent__": diverging}


def _read_variables(files: list[str], wanted: set[str]) -> dict[str, Array]:
    """Read these variables from each chain's output. One with several elements gets one further axis.

    Cases' latent values are left unread, since they would take far more memory than all the rest.
    """

    def variable_of(column: str) -> str:
        return column.replace(":", ".").partition(".")[0]

    chains = [
        pd.read_csv(file, comment="#", usecols=lambda column: variable_of(column) in wanted) for file in files
    ]
    table = np.array(chains, dtype=float)
    positions: dict[str, list[int]] = {}
    for position, column in enumerate(chains[0].columns):
        positions.setdefault(variable_of(column), []).append(position)
    return {name: table[..., at[0] if name in chains[0] else at] for name, at in positions.items()}


def _require(names: list[str], known: set[str]) -> None:
    """Refuse an edited program in which any of the parameters' names is not among those `known`."""
    if lost := [name for name in names if name not in known]:
        raise SemError(
            f"The edited program must keep {listing(lost)}, as parameters or transformed parameters."
        )
