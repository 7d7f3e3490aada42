"""The files with which plain CmdStan runs a model."""

import numpy as np
from stanio import dump_stan_json

from semsyntax.backends.request import Request
from semsyntax.backends.stan.emit import bind
from semsyntax.data.sample import Sample
from semsyntax.plan.parts import Plan
from semsyntax.resources import render


def files(request: Request) -> dict[str, str]:
    binding = bind(request.plan)
    zeros = {name: np.zeros(size) for name, size in binding.scores.items()}
    found = {"model.stan": binding.source, "data.json": dump_stan_json(binding.data)}
    for chain, start in enumerate(binding.coordinates.constrain(request.starts)[0], 1):
        found[f"init_{chain}.json"] = dump_stan_json(binding.inits(start) | zeros)
    readme = render("stan/README.txt.j2", chains=len(request.starts), **_cases_held(request.plan))
    return found | {"README.txt": readme}


def _cases_held(plan: Plan) -> dict[str, object]:
    """What the README needs to say what data.json reveals of individual cases."""
    if plan.is_ordinal:
        return {"holds": "answers"}
    if plan.levels:
        return {"holds": "clusters"}
    samples = [block.data for block in plan.blocks]
    if exposed := sum(map(_exposed_cases, samples)):
        return {"holds": "cases", "exposed": exposed}
    return {"holds": "moments", "by_pattern": any(sample.patterns for sample in samples)}


def _exposed_cases(sample: Sample) -> int:
    """How many cases are in missing-data patterns too rare for sums of squares and products to hide them.

    Incomplete ones are written out as they are. Complete ones follow by subtraction from the moments.
    """
    if sample.raw is None:
        return 0
    return sum(
        len(pattern.members)
        for pattern in (sample.complete_pattern, *sample.patterns)
        if len(pattern.members) <= 1 + len(sample.names) - len(pattern.missing)
    )
