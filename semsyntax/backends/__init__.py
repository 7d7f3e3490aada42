"""The back ends, by the names that users give them. Nothing outside this package asks which one it has."""

from semsyntax.backends.jags.backend import Jags
from semsyntax.backends.protocol import Backend
from semsyntax.backends.stan.backend import Stan
from semsyntax.errors import SemError

BACKENDS: dict[str, Backend] = {backend.name: backend for backend in (Stan(), Jags())}


def backend_named(name: str, form: str | None = None) -> Backend:
    """Return the back end of this name, if it has a program of this form."""
    if name not in list(BACKENDS):
        raise SemError(f"backend must be 'stan' or 'jags', not {name!r}.")
    if form is not None and form not in BACKENDS[name].forms:
        raise SemError("form is for backend='jags', and is 'overparameterized' or 'marginal'.")
    return BACKENDS[name]
