"""The files with which plain JAGS runs a model."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from semsyntax.backends.jags.family import JagsFamily
from semsyntax.backends.jags.run import WARMUP, jobs_of, program_for
from semsyntax.backends.request import Request
from semsyntax.support.resources import render


def files(family: JagsFamily, request: Request) -> dict[str, str]:
    """Return, by file name, the program, its data, each chain's starting values, a script and a README."""
    program = program_for(family, request)
    jobs = jobs_of(program, request)
    contents = {"model.jags": program.source, "data.R": _dump(jobs[0]["data"])}
    for chain, job in enumerate(jobs, 1):
        seed = f'".RNG.name" <- "base::Mersenne-Twister"\n".RNG.seed" <- {job["seed"]}\n'
        contents[f"init_{chain}.R"] = _dump(job["inits"]) + seed
    monitors = [*program.monitors, *program.outputs]
    if program.is_marginal:
        data_kind = "moments"
        inits_by_case = False
    else:
        data_kind = "stand-ins" if request.plan.blocks[0].data.raw is None else "cases"
        # Each parameter is a scalar node, so any array has a value for each case or cluster.
        inits_by_case = any(np.ndim(value) for value in jobs[0]["inits"].values())
    return contents | {
        "run.jags": render("jags/run.jags.j2", chains=len(jobs), warmup=WARMUP, monitors=monitors),
        "README.txt": render(
            "jags/README.txt.j2",
            holds=data_kind,
            flags=program.outputs[: len(request.plan.region.rejection_constraints)],
            inits_by_case=inits_by_case,
        ),
    }


def _dump(values: Mapping[str, Any]) -> str:
    """Write named numbers and arrays in R's dump format."""
    lines = []
    for name, value in values.items():
        array = np.asarray(value, dtype=float)
        text = ", ".join(map(repr, array.ravel(order="F").tolist())).replace("nan", "NA")
        if array.ndim > 0:
            text = f"c({text})"
        if array.ndim > 1:
            shape = ", ".join(map(str, array.shape))
            text = f"structure({text}, .Dim = c({shape}))"
        lines.append(f'"{name}" <- {text}\n')
    return "".join(lines)
