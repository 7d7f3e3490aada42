"""One run of a Stan program's chains, from given starting points and a given metric."""

import math
import re
from dataclasses import dataclass
from pathlib import Path
from time import perf_counter
from typing import Any

import cmdstanpy
import numpy as np
import pandas as pd

from semsyntax.backends.request import Request
from semsyntax.backends.stan.binding import SAMPLE_STATS, Binding
from semsyntax.backends.stan.processes import working_folder
from semsyntax.backends.stan.whitening import Whitening
from semsyntax.errors import SemError
from semsyntax.support.arrays import Array, Mask
from semsyntax.support.progress import watch


@dataclass(frozen=True)
class Attempt:
    warmup: int
    acceptance: float
    thin: int = 1


def run_chains(
    model: cmdstanpy.CmdStanModel,
    binding: Binding,
    request: Request,
    attempt: Attempt,
    starts: Array,
    metric: Array,
) -> tuple[Array, dict[str, Array]]:
    """Sampled coordinates, chains by draws by parameters, and the sampler's statistics."""
    settings = request.settings
    if binding.whitened:
        whitening = Whitening.of(
            starts.mean(axis=0), np.diag(np.diag(metric)) if any(binding.latent_z_sizes.values()) else metric
        )
        data, inits = binding.data | whitening.data(), [{"white": z} for z in whitening.to_z(starts)]
        adapted, digits = np.ones(len(metric)), 7
    else:
        data, whitening, adapted = binding.data, None, metric
        inits = list(map(binding.inits, binding.coordinates.constrain(starts)[0]))
        # Enough digits to resolve each posterior SD, however far from zero the parameter is.
        distance = np.abs(starts).max(axis=0) / np.sqrt(np.diag(metric))
        digits = min(17, 6 + math.ceil(math.log10(max(distance.max(), 100))))
    has_edge = request.plan.prior_only and any(s.has_joint_prior for s in request.plan.covariance_sets)
    zeros, scores = (
        {name: np.zeros(size) for name, size in binding.latent_z_sizes.items()},
        sum(binding.latent_z_sizes.values()),
    )
    saves_warmup = attempt.warmup > 0 and not scores  # only so that progress shows
    began = perf_counter()
    with working_folder("semsyntax-") as folder:
        written = _LineCounter(Path(folder))
        rows = settings.chains * (settings.draws * attempt.thin + saves_warmup * attempt.warmup)
        try:
            with watch("Sampling with Stan", settings.progress, rows, written):
                fit = model.sample(
                    data=data,
                    chains=settings.chains,
                    parallel_chains=settings.cores,
                    force_one_process_per_chain=True,
                    seed=int(request.rng.integers(2**31)),
                    inits=[own | zeros for own in inits],
                    iter_warmup=attempt.warmup,
                    iter_sampling=settings.draws * attempt.thin,
                    save_warmup=saves_warmup,
                    sig_figs=max(digits, _digits_of_energy(request)),
                    refresh=1 if has_edge else 500,  # a chain whose parent was killed ends at its next line
                    show_progress=False,
                    output_dir=folder,
                    **_adaptation(attempt, adapted, scores),
                )
            columns = len(SAMPLE_STATS) + len(metric)
            table = _first_columns(fit.csv_files, columns) if scores else fit.draws().swapaxes(0, 1)
        except (RuntimeError, ValueError, OSError) as error:
            raise SemError(
                "A Stan chain stopped, or its draws could not be read. It may have been killed, or run out "
                f"of memory or of room in {Path(folder).parent}.\n{str(error)[:2000]}"
            ) from error
        logs = [Path(log).read_text(errors="replace") for log in fit.stdout_files or ()]
    seconds = perf_counter() - began
    warmup, sampling = (
        sum(map(float, re.findall(rf"(\S+) seconds \({s}\)", "".join(logs)))) for s in ("Warm-up", "Sampling")
    )
    request.timer.seconds["sample"] += seconds
    request.timer.move(seconds * warmup / max(warmup + sampling, 1e-9), "sample", "warm-up")
    stats = {name: table[..., fit.column_names.index(column)] for column, name in SAMPLE_STATS.items()}
    if has_edge:
        stats["diverging"] = stats["diverging"] * ~_met_edge(logs)
    # Stan's own thinning would hide the divergences of the iterations that it drops.
    diverging = stats["diverging"].reshape(settings.chains, -1, attempt.thin).max(axis=-1)
    stats = {name: stat[:, :: attempt.thin] for name, stat in stats.items()} | {"diverging": diverging}
    found = np.ascontiguousarray(table[:, :: attempt.thin, len(stats) : len(stats) + len(metric)])
    return binding.coordinates.constrain(whitening.to_free(found))[0] if whitening else found, stats


def _digits_of_energy(request: Request) -> int:
    """The log density grows with the data, while its spread does not."""
    return 3 + len(str(sum(block.data.size * len(block.observed) for block in request.plan.blocks)))


def _met_edge(logs: list[str]) -> Mask:
    """Chains by iterations: where a path ended at the edge of the positive definite matrices.

    Stan calls that a divergence. With no likelihood it is only where the prior is cut, and biases nothing.
    """
    return np.array(
        [["cholesky_decompose" in text for text in log.split("%]  (Sampling)")[1:]] for log in logs]
    )


def _first_columns(files: list[str], count: int) -> Array:
    """Chains by draws by columns. The scores that follow would take far more memory than all the rest."""
    return np.array([pd.read_csv(file, comment="#", usecols=range(count)) for file in files])


def _adaptation(attempt: Attempt, metric: Array, scores: int) -> dict[str, Any]:
    """Options that adapt the step size and keep the metric; with scores, that adapt a diagonal metric.

    Stan replaces the metric at iteration init_phase + window - 1, even after an empty window. Only
    with both at zero does that iteration never come.
    """
    options: dict[str, Any] = (
        {"adapt_delta": attempt.acceptance} if attempt.warmup else {"adapt_engaged": False}
    )
    options["step_size"] = (len(metric) + scores) ** -0.25
    if scores:
        variances = np.diag(metric) if metric.ndim > 1 else metric
        return options | {"metric": "diag_e", "inv_metric": np.append(variances, np.full(scores, 0.3))}
    if attempt.warmup:
        options |= {"adapt_init_phase": 0, "adapt_metric_window": 0, "adapt_step_size": attempt.warmup}
    return options | {"metric": ("diag_e", "dense_e")[metric.ndim - 1], "inv_metric": (metric + metric.T) / 2}


class _LineCounter:
    """How many rows of draws the running chains have written."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._read: dict[Path, int] = {}
        self._rows = 0

    def __call__(self) -> int:
        for path in self._folder.glob("*.csv"):
            with path.open("rb") as file:
                file.seek(self._read.get(path, 0))
                text = file.read()
            self._read[path] = self._read.get(path, 0) + len(text)
            self._rows += text.count(b"\n") - text.count(b"\n#")
        return self._rows
