"""The files with which plain CmdStan runs a model."""

import numpy as np
from stanio import dump_stan_json

from semsyntax.backends.request import Request
from semsyntax.backends.stan.emit import bind
from semsyntax.backends.stan.family import StanFamily
from semsyntax.support.resources import render


def files(family: StanFamily, request: Request) -> dict[str, str]:
    binding = bind(family, request.plan)
    zeros = {name: np.zeros(size) for name, size in binding.latent_z_sizes.items()}
    found = {"model.stan": binding.source, "data.json": dump_stan_json(binding.data)}
    for chain, start in enumerate(binding.coordinates.constrain(request.starts)[0], 1):
        found[f"init_{chain}.json"] = dump_stan_json(binding.inits(start) | zeros)
    readme = render(
        f"{family.templates}/export.txt.j2", chains=len(request.starts), **family.export_context(request.plan)
    )
    return found | {"README.txt": readme}
