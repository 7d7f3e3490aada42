"""The back ends. Each reads a plan, and has the modules `emit`, `run` and `export`."""

from collections.abc import Iterator, Sequence
from importlib import import_module

from semsyntax.backends.request import Draws, Request
from semsyntax.errors import SemError
from semsyntax.plan.parts import Plan

BACKENDS = {"stan": "Stan", "jags": "JAGS"}
FAMILIES = ("continuous", "ordinal", "two_level")  # each has a shared Stan program


def check_backend(backend: str, form: str | None = None) -> None:
    if form is not None and (backend != "jags" or form not in ("overparameterized", "marginal")):
        raise SemError("form is for backend='jags', and is 'overparameterized' or 'marginal'.")
    if backend not in list(BACKENDS):
        raise SemError(f"backend must be 'stan' or 'jags', not {backend!r}.")


# Imported on demand, so that emitting code loads no sampler.
def program(backend: str, plan: Plan, form: str | None = None) -> str:
    if form == "marginal":
        return import_module(f"{__name__}.jags.marginal").MarginalProgram(plan).source
    return import_module(f"{__name__}.{backend}.emit").program(plan)


def sample(backend: str, request: Request) -> Draws:
    return import_module(f"{__name__}.{backend}.run").sample(request)


def files(backend: str, request: Request) -> dict[str, str]:
    return import_module(f"{__name__}.{backend}.export").files(request)


def build_shared(families: Sequence[str]) -> Iterator[str]:
    """Yields each when it is ready."""
    for family in set(families) - set(FAMILIES):
        raise SemError(f"The families are {', '.join(FAMILIES)}, not {family!r}.")
    for family in families or FAMILIES:
        source = import_module(f"{__name__}.stan.shared_{family}").source()
        import_module(f"{__name__}.stan.build").compiled(source, progress=True)
        yield family
