"""Runs an edited program. Nothing is assumed of it but its data and its parameters' names."""

import numpy as np

from semsyntax.backends.request import Draws, Request
from semsyntax.backends.stan.binding import FUNCTION_NAMES, SAMPLE_STATS
from semsyntax.backends.stan.build import compiled
from semsyntax.backends.stan.emit import bind
from semsyntax.backends.stan.family import StanFamily
from semsyntax.backends.stan.processes import working_folder
from semsyntax.backends.stan.text import words_in
from semsyntax.backends.symbols import Symbols
from semsyntax.errors import SemError, listing
from semsyntax.support.progress import watch

_ACCEPTANCES = (0.8, 0.95, 0.99)


def sample(family: StanFamily, request: Request, source: str) -> Draws:
    """Stan adapts by itself, since the mode was found under another posterior."""
    settings, timer, binding = request.settings, request.timer, bind(family, request.plan)
    names, words = Symbols(request.plan, FUNCTION_NAMES).stated, words_in(source)
    _require(names, words)
    zeros = {name: np.zeros(size) for name, size in binding.latent_z_sizes.items()}
    warmup = 1000 if settings.tune is None else settings.tune
    with timer.stage("compile"):
        model = compiled(source, settings.progress)
    for acceptance in _ACCEPTANCES:
        with working_folder("semsyntax-") as folder, timer.stage("sample"):
            try:
                with watch("Sampling with Stan", settings.progress):
                    fit = model.sample(
                        data=binding.data,
                        chains=settings.chains,
                        parallel_chains=settings.cores,
                        seed=int(request.rng.integers(2**31)),
                        inits=[
                            binding.inits(start) | zeros
                            for start in binding.coordinates.constrain(request.starts)[0]
                        ],
                        iter_warmup=warmup,
                        iter_sampling=settings.draws,
                        sig_figs=12,
                        show_progress=False,
                        output_dir=folder,
                        **({"adapt_delta": acceptance} if warmup else {"adapt_engaged": False}),
                    )
                columns = dict(zip(fit.column_names, fit.draws().T, strict=True))
            except (RuntimeError, ValueError, OSError) as error:
                raise SemError(f"Stan failed on the edited program: {str(error)[:2000]}") from error
        _require(names, set(columns))
        stated = np.stack([columns[name] for name in names], axis=-1)
        stats = {name: columns[column] for column, name in SAMPLE_STATS.items()}
        diagnostics = request.diagnose(stated, int(stats["diverging"].sum()))
        if not diagnostics.divergences:
            break
    return Draws(
        stated,
        diagnostics,
        f"NUTS on an EDITED program, {warmup} warm-up iterations, acceptance target {acceptance}",
        stats,
    )


def _require(names: list[str], known: set[str]) -> None:
    if lost := [name for name in names if name not in known]:
        raise SemError(
            f"The edited program must keep {listing(lost)}, as parameters or transformed parameters."
        )
