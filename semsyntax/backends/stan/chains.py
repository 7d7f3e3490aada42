"""One run of a shared program's chains, from given starting points and a given metric."""

import re
from dataclasses import dataclass
from pathlib import Path
from time import perf_counter
from typing import Any

import cmdstanpy
import numpy as np
import pandas as pd

from semsyntax.backends.request import Request, Timer
from semsyntax.backends.stan.binding import SAMPLE_STATS, Binding
from semsyntax.backends.stan.processes import working_folder
from semsyntax.backends.stan.whitening import Whitening
from semsyntax.errors import SemError
from semsyntax.plan.parts import Plan
from semsyntax.support.arrays import Array, Mask
from semsyntax.support.progress import progress_bar


@dataclass(frozen=True)
class Attempt:
    """How hard one run of NUTS tries."""

    warmup: int  # the number of warm-up iterations
    acceptance: float  # the target acceptance rate, which Stan calls adapt_delta
    thin: int = 1  # the number of iterations for each draw that is kept


def run_chains(
    model: cmdstanpy.CmdStanModel,
    binding: Binding,
    request: Request,
    attempt: Attempt,
    starts: Array,
    metric: Array,
) -> tuple[Array, dict[str, Array]]:
    """Run the chains once, and return their draws and the sampler's statistics.

    With K parameters, `starts` has shape (chains, K), and `metric` is an estimate of the posterior
    covariance, shape (K, K). Both are in the binding's free coordinates. The draws are in its sampled
    coordinates, shape (chains, draws, K), and each statistic has shape (chains, draws).
    """
    # The program takes the metric as data, and is left with a unit one.
    covariance = np.diag(np.diag(metric)) if binding.latent_z_count else metric
    whitening = Whitening.of(starts.mean(axis=0), covariance)
    began = perf_counter()
    table, column_names, logs = _run_cmdstan(model, binding, request, attempt, whitening, starts)
    _record_time(request.timer, perf_counter() - began, logs)

    stats = {name: table[..., column_names.index(column)] for column, name in SAMPLE_STATS.items()}
    if _has_edge(request.plan):
        stats["diverging"] = stats["diverging"] * ~_met_edge(logs)
    # Stan's own thinning would hide the divergences of the iterations that it drops.
    diverging = stats["diverging"].reshape(request.settings.chains, -1, attempt.thin).max(axis=-1)
    stats = {name: stat[:, :: attempt.thin] for name, stat in stats.items()} | {"diverging": diverging}

    draws = np.ascontiguousarray(table[:, :: attempt.thin, len(stats) : len(stats) + len(metric)])
    sampled, _ = binding.coordinates.constrain(whitening.to_free(draws))
    return sampled, stats


def _run_cmdstan(
    model: cmdstanpy.CmdStanModel,
    binding: Binding,
    request: Request,
    attempt: Attempt,
    whitening: Whitening,
    starts: Array,
) -> tuple[Array, tuple[str, ...], list[str]]:
    """Run CmdStan, and return its output, shape (chains, iterations, columns), the names and the logs."""
    settings = request.settings
    parameter_count = starts.shape[-1]
    latent_z_inits = {"scores": np.zeros(binding.latent_z_count)} if binding.latent_z_count else {}
    saves_warmup = attempt.warmup > 0 and not binding.latent_z_count  # only so that progress shows
    iterations = settings.draws * attempt.thin
    rows = settings.chains * (iterations + attempt.warmup if saves_warmup else iterations)
    # `_met_edge` needs a line in the log for each iteration. A chain whose parent was killed ends at its
    # next line.
    refresh = 1 if _has_edge(request.plan) else 500
    with working_folder("semsyntax-") as folder:
        try:
            with progress_bar("Sampling with Stan", settings.progress, rows, _LineCounter(Path(folder))):
                fit = model.sample(
                    data=binding.data | whitening.data(),
                    chains=settings.chains,
                    parallel_chains=settings.cores,
                    force_one_process_per_chain=True,
                    seed=int(request.rng.integers(2**31)),
                    inits=[{"white": start} | latent_z_inits for start in whitening.to_z(starts)],
                    iter_warmup=attempt.warmup,
                    iter_sampling=iterations,
                    save_warmup=saves_warmup,
                    sig_figs=max(7, _digits_of_energy(request)),
                    refresh=refresh,
                    show_progress=False,
                    output_dir=folder,
                    **_adaptation(attempt, parameter_count, binding.latent_z_count),
                )
            if binding.latent_z_count:
                table = _first_columns(fit.csv_files, len(SAMPLE_STATS) + parameter_count)
            else:
                table = fit.draws().swapaxes(0, 1)
        except (RuntimeError, ValueError, OSError) as error:
            raise SemError(
                "A Stan chain stopped, or its draws could not be read. It may have been killed, or run out "
                f"of memory or of room in {Path(folder).parent}.\n{str(error)[:2000]}"
            ) from error
        logs = [Path(log).read_text(errors="replace") for log in fit.stdout_files or ()]
    return table, fit.column_names, logs


def _record_time(timer: Timer, seconds: float, logs: list[str]) -> None:
    """Divide a run's wall-clock time between warm-up and sampling, in the proportion that Stan logged."""

    def logged_seconds(phase: str) -> float:
        return sum(map(float, re.findall(rf"(\S+) seconds \({phase}\)", "".join(logs))))

    warmup = logged_seconds("Warm-up")
    sampling = logged_seconds("Sampling")
    timer.seconds["sample"] += seconds
    timer.move(seconds * warmup / max(warmup + sampling, 1e-9), "sample", "warm-up")


def _digits_of_energy(request: Request) -> int:
    """Return the significant digits that the log density needs: it grows with the data, unlike its spread."""
    decimals = 5 if request.probes else 3  # importance weights are differences of it
    return decimals + len(str(sum(block.data.size * len(block.observed) for block in request.plan.blocks)))


def _has_edge(plan: Plan) -> bool:
    """Say whether only the prior is sampled, and it may be cut where a matrix is not positive definite."""
    return plan.prior_only and any(covariances.has_joint_prior for covariances in plan.covariance_sets)


def _met_edge(logs: list[str]) -> Mask:
    """Mark the paths that ended at the edge of the positive definite matrices, shape (chains, iterations).

    Stan calls that a divergence. With no likelihood it is only where the prior is cut, and biases nothing.
    """
    return np.array(
        [["cholesky_decompose" in text for text in log.split("%]  (Sampling)")[1:]] for log in logs]
    )


def _first_columns(files: list[str], count: int) -> Array:
    """Read the first columns of each chain's output, shape (chains, iterations, count).

    The latent values that follow would take far more memory than all the rest.
    """
    return np.array([pd.read_csv(file, comment="#", usecols=range(count)) for file in files])


def _adaptation(attempt: Attempt, parameter_count: int, latent_z_count: int) -> dict[str, Any]:
    """Return CmdStanPy's options to adapt the step size and keep the metric.

    If latent values are sampled, a diagonal metric is adapted too.

    Stan replaces the metric at iteration init_phase + window - 1, even after an empty window. Only
    with both at zero does that iteration never come.
    """
    options: dict[str, Any] = (
        {"adapt_delta": attempt.acceptance} if attempt.warmup else {"adapt_engaged": False}
    )
    options["step_size"] = (parameter_count + latent_z_count) ** -0.25
    if attempt.warmup and not latent_z_count:
        options |= {"adapt_init_phase": 0, "adapt_metric_window": 0, "adapt_step_size": attempt.warmup}
    variances = np.append(np.ones(parameter_count), np.full(latent_z_count, 0.3))
    return options | {"metric": "diag_e", "inv_metric": variances}


class _LineCounter:
    """Counts, each time it is called, the rows of draws that the running chains have written."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._bytes_read: dict[Path, int] = {}
        self._rows = 0

    def __call__(self) -> int:
        for path in self._folder.glob("*.csv"):
            with path.open("rb") as file:
                file.seek(self._bytes_read.get(path, 0))
                text = file.read()
            self._bytes_read[path] = self._bytes_read.get(path, 0) + len(text)
            self._rows += text.count(b"\n") - text.count(b"\n#")
        return self._rows
