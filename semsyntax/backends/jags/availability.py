"""Whether JAGS can run here. PyJAGS is installed only where it has a wheel, as pyproject.toml says."""

import platform
import sys
from importlib.util import find_spec

from semsyntax.errors import SemError

_JAGS_PYTHON = (3, 14)
_JAGS_PLATFORMS = {("Linux", "x86_64"), ("Linux", "aarch64")}


def check_pyjags() -> None:
    """Raise an error of one line, with what to do, if PyJAGS is absent."""
    if find_spec("pyjags") is not None:
        return
    system, machine = platform.system(), platform.machine()
    needed = "{}.{}".format(*_JAGS_PYTHON)
    if (system, machine) not in _JAGS_PLATFORMS:
        remedy = f"has no build for {system} on {machine}. Use"
    elif sys.version_info[:2] != _JAGS_PYTHON:
        remedy = (
            f"has no build for this Python. It needs Python {needed}: run `uv venv --python {needed}`, "
            "which fetches that, and install semsyntax there. Or use"
        )
    else:
        remedy = "is not installed. Run `pip install --only-binary pyjags pyjags`, or use"
    raise SemError(f'JAGS comes with PyJAGS, which {remedy} backend="stan".')
