"""Tilts a shared program's stand-in for a likelihood by a quadratic, so that it follows the posterior."""

import subprocess
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from semsyntax.backends.request import Probes
from semsyntax.backends.stan.binding import Binding
from semsyntax.backends.stan.processes import working_folder
from semsyntax.errors import SemError
from semsyntax.support.arrays import Array

# In posterior SDs. Further out, a likelihood that flattens would leave the quadratic a false peak.
_REACH = 3.5
NO_TILT: dict[str, Any] = {
    "n_tilt": 0,
    "tilt_whitening": [],
    "tilt_half_hessian": [],
    "tilt_centre": [],
    "tilt_slope": [],
    "tilt_reach": [],
}


def tilted(executable: str, binding: Binding, probes: Probes) -> Binding:
    """Add the quadratic that gives the stand-in the true density's mean slope and curvature at the probes."""
    slope, hessian = probes.quadratic(probes.gradients - _gradients(executable, binding, probes.points))
    tilt = {
        "n_tilt": len(slope),
        "tilt_whitening": np.linalg.inv(probes.root),
        "tilt_half_hessian": hessian / 2,
        "tilt_centre": probes.centre,
        "tilt_slope": slope,
        "tilt_reach": _REACH + 2 * np.abs(slope),  # far enough to cancel the stand-in's own peak
    }
    return replace(binding, data=binding.data | tilt)


def _gradients(executable: str, binding: Binding, points: Array) -> Array:
    """Return the program's gradient at each point in free coordinates. CmdStanPy takes only one at a time."""
    from stanio import write_stan_json

    with working_folder("semsyntax-") as folder:
        write_stan_json(f"{folder}/data.json", binding.data)
        write_stan_json(f"{folder}/points.json", {"params_r": points})
        command = (
            "log_prob unconstrained_params=points.json data file=data.json output file=out.csv sig_figs=12"
        )
        run = subprocess.run(
            [executable, *command.split()], cwd=folder, capture_output=True, text=True, check=False
        )
        if run.returncode:
            raise SemError(f"Stan could not evaluate the model near its mode:\n{run.stderr[-2000:]}")
        lines = [
            line for line in Path(folder, "out.csv").read_text().splitlines() if not line.startswith("#")
        ]
    return np.loadtxt(lines[1:], delimiter=",", ndmin=2)[:, 1:]
