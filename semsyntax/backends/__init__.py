"""The back ends. Each reads a plan, and has `emit.program(plan)` and `run.sample(request)`."""

from importlib import import_module

from semsyntax.backends.request import Draws, Request
from semsyntax.errors import SemError
from semsyntax.plan.parts import Plan

BACKENDS = {"stan": "Stan", "jags": "JAGS"}


def check_backend(backend: str) -> None:
    if backend not in list(BACKENDS):
        raise SemError(f"backend must be 'stan' or 'jags', not {backend!r}.")


# Imported on demand, so that emitting code loads no sampler.
def program(backend: str, plan: Plan) -> str:
    return import_module(f"{__name__}.{backend}.emit").program(plan)


def sample(backend: str, request: Request) -> Draws:
    return import_module(f"{__name__}.{backend}.run").sample(request)
