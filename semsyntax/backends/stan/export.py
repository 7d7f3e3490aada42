"""The files with which plain CmdStan runs a model."""

from stanio import dump_stan_json

from semsyntax.backends.request import Request
from semsyntax.backends.stan.emit import bind
from semsyntax.backends.stan.family import StanFamily
from semsyntax.support.resources import render


def files(family: StanFamily, request: Request) -> dict[str, str]:
    """Return, by file name, the specialized program, its data, each chain's starting values and a README."""
    binding = bind(family, request.plan)
    contents = {"model.stan": binding.source, "data.json": dump_stan_json(binding.data)}
    starts, _ = binding.coordinates.constrain(request.starts)
    for chain, start in enumerate(starts, 1):
        contents[f"init_{chain}.json"] = dump_stan_json(binding.inits(start) | binding.latent_z_inits())
    readme = render(
        f"{family.templates}/export.txt.j2", chains=len(request.starts), **family.export_context(request.plan)
    )
    return contents | {"README.txt": readme}
