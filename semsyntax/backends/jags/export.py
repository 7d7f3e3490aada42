"""The files with which plain JAGS runs a model."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from semsyntax.backends.jags.family import JagsFamily
from semsyntax.backends.jags.run import WARMUP, jobs_of, program_for
from semsyntax.backends.request import Request
from semsyntax.support.resources import render


def files(family: JagsFamily, request: Request) -> dict[str, str]:
    program = program_for(family, request)
    jobs = jobs_of(program, request)
    found = {"model.jags": program.source, "data.R": _dump(jobs[0]["data"])}
    for chain, own in enumerate(jobs, 1):
        seed = f'".RNG.name" <- "base::Mersenne-Twister"\n".RNG.seed" <- {own["seed"]}\n'
        found[f"init_{chain}.R"] = _dump(own["inits"]) + seed
    monitors = [*program.monitors, *program.flags]
    if program.is_marginal:
        holds, inits_by_case = "moments", False
    else:
        holds = "stand-ins" if request.plan.blocks[0].data.raw is None else "cases"
        # Each parameter is a scalar node, so any array has a value for each case or cluster.
        inits_by_case = any(np.ndim(value) for value in jobs[0]["inits"].values())
    return found | {
        "run.jags": render("jags/run.jags.j2", chains=len(jobs), warmup=WARMUP, monitors=monitors),
        "README.txt": render("jags/README.txt.j2", holds=holds, inits_by_case=inits_by_case),
    }


def _dump(values: Mapping[str, Any]) -> str:
    """In R's dump format."""
    lines = []
    for name, value in values.items():
        array = np.asarray(value, dtype=float)
        text = ", ".join(map(repr, array.ravel(order="F").tolist())).replace("nan", "NA")
        text = f"c({text})" if array.ndim else text
        shape = ", ".join(map(str, array.shape))
        lines.append(f'"{name}" <- ' + (f"structure({text}, .Dim = c({shape}))" if array.ndim > 1 else text))
    return "\n".join([*lines, ""])
