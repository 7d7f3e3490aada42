"""The files with which plain CmdStan runs a model."""

from stanio import dump_stan_json

from semsyntax.backends.request import Request
from semsyntax.backends.stan.family import StanFamily
from semsyntax.backends.stan.specialized.program import SpecializedProgram
from semsyntax.backends.stan.specialized.run import tunings
from semsyntax.support.resources import render


def files(family: StanFamily, request: Request, casewise: bool) -> dict[str, str]:
    """Return, by file name, the specialized program, its data, each chain's starting values and a README."""
    program = SpecializedProgram(family, request.plan, casewise)
    contents = {"model.stan": program.source, "data.json": dump_stan_json(program.data(request))}
    starts = request.aligned_starts()
    for chain, start in enumerate(starts, 1):
        contents[f"init_{chain}.json"] = dump_stan_json(program.inits(start))
    readme = render(
        f"{family.templates}/export.txt.j2",
        chains=len(starts),
        tuning=tunings(program, request)[0],
        casewise=casewise,
        has_rejection_constraints=bool(request.plan.region.rejection_constraints),
        **family.export_context(request.plan),
    )
    return contents | {"README.txt": readme}
