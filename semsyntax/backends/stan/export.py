"""The files with which plain CmdStan runs a model."""

import numpy as np
from stanio import dump_stan_json

from semsyntax.backends.request import Request
from semsyntax.backends.stan.emit import bind
from semsyntax.resources import render


def files(request: Request) -> dict[str, str]:
    binding = bind(request.plan)
    zeros = {name: np.zeros(size) for name, size in binding.scores.items()}
    found = {"model.stan": binding.source, "data.json": dump_stan_json(binding.data)}
    for chain, start in enumerate(binding.coordinates.constrain(request.starts)[0], 1):
        found[f"init_{chain}.json"] = dump_stan_json(binding.inits(start) | zeros)
    return found | {"README.txt": render("stan/README.txt.j2", chains=len(request.starts))}
