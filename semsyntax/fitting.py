"""Runs one fit: from a specification and the sampler's settings to a Fit."""

import platform
import warnings
from contextvars import ContextVar
from functools import cache
from importlib.metadata import version

import numpy as np

from semsyntax.backends.protocol import Backend
from semsyntax.backends.request import Settings, Timer
from semsyntax.errors import ConvergenceWarning, SemError
from semsyntax.fit import Fit
from semsyntax.output.report.summary import verdict
from semsyntax.output.storage.netcdf import Run
from semsyntax.posterior.estimates import Posterior
from semsyntax.specification import Specification
from semsyntax.support.resources import PACKAGE_FOLDER
from semsyntax.support.threads import CORES

# Whether a fit that did not converge warns of it. Unlike a warnings filter, this is safe among threads.
WARNS = ContextVar("warns", default=True)


def fit_model(
    specification: Specification,
    backend: Backend,
    settings: Settings,
    seed: int,
    prior_only: bool,
    method: str | None,
) -> Fit:
    """Sample a model's posterior, or its prior, and warn if the sampler did not converge."""
    family = specification.family
    timer = Timer()
    with timer.stage("prepare"):
        plan, dataset = specification.for_fitting(prior_only, method)
    try:
        sampler = family.sampler(backend, family, settings, np.random.default_rng(seed), timer)
        with CORES.set(settings.cores):
            plan, draws = sampler.sample(plan)
    except OSError as error:
        raise SemError(
            f"The sampler could not run: {error}. Is the temporary folder full or read-only?"
        ) from error
    if draws.diagnostics.problems and WARNS.get():
        package = str(PACKAGE_FOLDER)
        warnings.warn(verdict(draws.diagnostics), ConvergenceWarning, skip_file_prefixes=(package,))
    posterior = Posterior(plan, specification.table, dataset, draws.stated, draws.diagnostics)
    same_likelihood = not settings.program or backend.keeps_likelihood(family, plan, settings.program)
    run = Run(backend.name, int(seed), timer.seconds, _versions(backend), settings.program, same_likelihood)
    return Fit(specification, posterior, draws, run)


@cache
def _versions(backend: Backend) -> dict[str, str]:
    """Return the versions of Python and of the packages that a fit records, by name."""
    packages = ("semsyntax", "numpy", "pandas", backend.package)
    return {"Python": platform.python_version()} | {name: version(name) for name in packages}
