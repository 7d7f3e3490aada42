"""Runs an edited program. Nothing is assumed of it but its data and its parameters' names."""

import cmdstanpy
import numpy as np

from semsyntax.backends.request import Draws, Request
from semsyntax.backends.stan.binding import FUNCTION_NAMES, SAMPLE_STATS, Binding
from semsyntax.backends.stan.build import compiled
from semsyntax.backends.stan.emit import bind
from semsyntax.backends.stan.family import StanFamily
from semsyntax.backends.stan.processes import working_folder
from semsyntax.backends.stan.text import words_in
from semsyntax.backends.symbols import Symbols
from semsyntax.errors import SemError, listing
from semsyntax.support.arrays import Array
from semsyntax.support.progress import progress_bar

_ACCEPTANCES = (0.8, 0.95, 0.99)  # the acceptance targets, tried in turn until nothing diverges


def sample(family: StanFamily, request: Request, source: str) -> Draws:
    """Compile and sample the user's edit of a specialized program.

    Stan adapts by itself, since the mode was found under another posterior.
    """
    settings = request.settings
    binding = bind(family, request.plan)
    names = Symbols(request.plan, FUNCTION_NAMES).stated
    _require(names, words_in(source))
    warmup = 1000 if settings.tune is None else settings.tune
    with request.timer.stage("compile"):
        model = compiled(source, settings.progress)
    for acceptance in _ACCEPTANCES:
        columns = _run_once(model, binding, request, warmup, acceptance)
        _require(names, set(columns))
        stated = np.stack([columns[name] for name in names], axis=-1)
        stats = {name: columns[column] for column, name in SAMPLE_STATS.items()}
        diagnostics = request.diagnose(stated, int(stats["diverging"].sum()))
        if not diagnostics.divergences:
            break
    method = f"NUTS on an EDITED program, {warmup} warm-up iterations, acceptance target {acceptance}"
    return Draws(stated, diagnostics, method, stats)


def _run_once(
    model: cmdstanpy.CmdStanModel, binding: Binding, request: Request, warmup: int, acceptance: float
) -> dict[str, Array]:
    """Run the chains, and return each column of their output by name, shape (chains, draws)."""
    settings = request.settings
    with working_folder("semsyntax-") as folder, request.timer.stage("sample"):
        try:
            with progress_bar("Sampling with Stan", settings.progress):
                starts, _ = binding.coordinates.constrain(request.starts)
                fit = model.sample(
                    data=binding.data,
                    chains=settings.chains,
                    parallel_chains=settings.cores,
                    seed=int(request.rng.integers(2**31)),
                    inits=[binding.inits(start) | binding.latent_z_inits() for start in starts],
                    iter_warmup=warmup,
                    iter_sampling=settings.draws,
                    sig_figs=12,
                    show_progress=False,
                    output_dir=folder,
                    **({"adapt_delta": acceptance} if warmup else {"adapt_engaged": False}),
                )
            return dict(zip(fit.column_names, fit.draws().T, strict=True))
        except (RuntimeError, ValueError, OSError) as error:
            raise SemError(f"Stan failed on the edited program: {str(error)[:2000]}") from error


def _require(names: list[str], known: set[str]) -> None:
    """Refuse an edited program in which any of the parameters' names is not among those `known`."""
    if lost := [name for name in names if name not in known]:
        raise SemError(
            f"The edited program must keep {listing(lost)}, as parameters or transformed parameters."
        )
