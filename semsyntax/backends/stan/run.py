"""Runs NUTS from around the mode, and tries harder for as long as the diagnostics ask for it."""

import math
import re
from dataclasses import dataclass, replace
from pathlib import Path
from time import perf_counter
from typing import Any

import cmdstanpy
import numpy as np
import pandas as pd

from semsyntax.arrays import Array, Mask
from semsyntax.backends.request import Draws, Request
from semsyntax.backends.stan import edited, emit, shared_continuous, shared_ordinal, shared_two_level
from semsyntax.backends.stan.binding import SAMPLE_STATS, Binding
from semsyntax.backends.stan.build import compiled
from semsyntax.backends.stan.processes import working_folder
from semsyntax.backends.stan.whitening import Whitening
from semsyntax.diagnostics import MIN_ESS
from semsyntax.errors import SemError
from semsyntax.plan.coordinates import Coordinates
from semsyntax.progress import watch

_KNEE = 0.5  # in posterior SDs; 0.25 does as well on the benchmark models, and 2 halves their ESS
# A step size at which a chain has leapt to where rounding error gives a false peak. It starts again.
_STUCK = 1e-4
_WARMUP_WITH_SCORES = 300
# With this many parameters, the usual target gives steps just too short for 7 to cross the posterior.
_MANY, _ACCEPTANCE_OF_MANY = 100, 0.7


@dataclass(frozen=True)
class Attempt:
    warmup: int
    acceptance: float
    thin: int = 1


# The first takes its metric from the curvature at the mode; each later one from the draws before it.
ATTEMPTS = (Attempt(100, 0.8), Attempt(200, 0.95), Attempt(500, 0.99, thin=2), Attempt(1000, 0.999, thin=4))


def sample(request: Request) -> Draws:
    settings, timer, plan = request.settings, request.timer, request.plan
    if settings.max_iterations is not None:
        raise SemError('max_iterations applies to backend="jags" only.')
    if settings.program:
        with cmdstanpy.disable_logging():
            return edited.sample(request, settings.program)
    with timer.stage("prepare"):
        binding = emit.bind(plan) if settings.specialize else _shared_binding(request)
        starts, _ = binding.coordinates.from_logarithms(request.starts)
        _, slope = binding.coordinates.from_logarithms(request.mode)
        metric = request.covariance * np.outer(slope, slope)
    with cmdstanpy.disable_logging():
        with timer.stage("compile"):
            model = compiled(binding.source, settings.progress)
        for number, attempt in enumerate(ATTEMPTS, 1):
            warmup = max(attempt.warmup, _WARMUP_WITH_SCORES * any(binding.scores.values()))
            if number == 1 and len(metric) > _MANY and not any(binding.scores.values()):
                attempt = replace(attempt, acceptance=_ACCEPTANCE_OF_MANY)
            attempt = replace(attempt, warmup=warmup if settings.tune is None else settings.tune)
            before, extended = timer.seconds["sample"], False
            sampled, stats = _run(model, binding, request, attempt, starts, metric)
            draws = _collect(request, binding, sampled, stats)
            if number == 1 and _is_nearly_there(request, binding, draws):
                with timer.stage("warm-up"):
                    starts, metric = _adapt(binding, sampled, starts, metric)
                sampled, stats = _extend(model, binding, request, attempt, starts, metric, sampled, stats)
                draws, extended = _collect(request, binding, sampled, stats), True
            diagnostics = draws.diagnostics
            hopeful = settings.can_converge or diagnostics.divergences
            if not diagnostics.problems or not hopeful or number == len(ATTEMPTS):
                break
            timer.move(timer.seconds["sample"] - before, "sample", "warm-up")
            with timer.stage("warm-up"):
                moving = stats["step_size"][:, -1] > _STUCK
                if moving.any():
                    ends, metric = _adapt(binding, sampled[moving], starts[moving], metric)
                    starts[moving] = ends
    method = f"NUTS, {attempt.warmup} warm-up iterations, acceptance target {attempt.acceptance}"
    method += f", thinned by {attempt.thin}" * (attempt.thin > 1) + f" (attempt {number})" * (number > 1)
    return replace(draws, method=method + ", lengthened by half" * extended)


def _collect(request: Request, binding: Binding, sampled: Array, stats: dict[str, Array]) -> Draws:
    with request.timer.stage("collect"):
        stated = request.signs.align(binding.coordinates.expand(sampled).stated)
        return Draws(stated, request.diagnose(stated, int(stats["diverging"].sum())), "", stats, sampled)


def _is_nearly_there(request: Request, binding: Binding, draws: Draws) -> bool:
    found = draws.diagnostics
    if (
        not found.problems
        or found.divergences
        or not request.settings.can_converge
        or any(binding.scores.values())
    ):
        return False
    return found.max_rhat < 1.02 and min(found.min_ess_bulk, found.min_ess_tail) > 0.6 * MIN_ESS


def _extend(
    model: cmdstanpy.CmdStanModel,
    binding: Binding,
    request: Request,
    attempt: Attempt,
    starts: Array,
    metric: Array,
    sampled: Array,
    stats: dict[str, Array],
) -> tuple[Array, dict[str, Array]]:
    """Goes on for half as long again, and keeps evenly spaced draws of both runs."""
    count = request.settings.draws
    longer = replace(request, settings=request.settings.lengthened(max(count // 2, 4)))
    more, more_stats = _run(model, binding, longer, attempt, starts, metric)
    kept = np.linspace(0, count + more.shape[1] - 1, count).round().astype(int)
    joined = {name: np.hstack([stat, more_stats[name]])[:, kept] for name, stat in stats.items()}
    joined["diverging"][:, -more.shape[1] :] = more_stats["diverging"]  # so that thinning hides none
    return np.hstack([sampled, more])[:, kept], joined


def _shared_binding(request: Request) -> Binding:
    if request.plan.is_ordinal:  # whose SDs have heavy tails, which only a logarithm tames
        return shared_ordinal.bind(request.plan, request.coordinates)
    program = shared_two_level if request.plan.levels else shared_continuous
    return program.bind(request.plan, _softened(request))


def _softened(request: Request) -> Coordinates:
    """Coordinates with a knee for each parameter that has one bound, unless its tail may be heavy."""
    knees = {}
    for k in () if request.plan.prior_only else request.coordinates.one_sided.tolist():
        if request.plan.parameters[k].prior.quantity != "prec":
            knees[k] = _KNEE * math.exp(request.mode[k]) * math.sqrt(request.covariance[k, k])
    return Coordinates(request.plan, knees)


def _adapt(binding: Binding, sampled: Array, starts: Array, metric: Array) -> tuple[Array, Array]:
    """Where each chain ended, and the draws' covariance within chains, shrunk towards the last metric.

    Stan's own adaptation shrinks towards the identity, which makes it depend on the data's units.
    """
    with np.errstate(all="ignore"):
        free = binding.coordinates.unconstrain(sampled)
    if not np.isfinite(free).all():  # a draw on a bound, to the precision of the output
        return starts, metric
    deviations = (free - free.mean(axis=1, keepdims=True)).reshape(-1, len(metric))
    weight = 3 * len(metric)
    return free[:, -1], (deviations.T @ deviations + weight * metric) / (len(deviations) + weight)


def _run(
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
            starts.mean(axis=0), np.diag(np.diag(metric)) if any(binding.scores.values()) else metric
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
        {name: np.zeros(size) for name, size in binding.scores.items()},
        sum(binding.scores.values()),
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
