"""One JAGS chain, run as a script so that a crash in JAGS cannot take the caller down.

Reads JSON lines: first the model, then requests to advance. Answers each with a JSON line, and ends
when its input closes. It imports nothing of semsyntax.
"""

import json
import os
import sys
from types import ModuleType
from typing import Any

import numpy as np


def main() -> None:
    """Build the model from the first line of input, and then answer each request to advance."""
    answers = os.fdopen(os.dup(sys.stdout.fileno()), "w")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # whatever JAGS prints must not look like an answer

    def answer(message: Any) -> None:
        answers.write(json.dumps(message) + "\n")
        answers.flush()

    job = json.loads(sys.stdin.readline())
    # PyJAGS imports ArviZ for helpers that a chain never calls, and that takes longer than a small fit.
    sys.modules["arviz"] = ModuleType("arviz")
    import pyjags

    generator = {".RNG.name": "base::Mersenne-Twister", ".RNG.seed": job["seed"]}
    data = _masked(job["data"])
    inits = _masked(job["inits"])
    model = pyjags.Model(job["code"], data, inits | generator, chains=1, adapt=0, progress_bar=False)
    answer([])
    for line in sys.stdin:
        request = json.loads(line)
        if request["thin"] is None:
            model.update(request["iterations"])  # the samplers adapt until the first monitor is set
            answer([])
        else:
            draws = model.sample(request["iterations"], job["monitors"], request["thin"])
            answer(np.column_stack([draws[name].ravel() for name in job["monitors"]]).tolist())


def _masked(values: dict[str, Any]) -> dict[str, Any]:
    """Mask each NaN, which is how PyJAGS takes an NA."""
    return {name: np.ma.masked_invalid(value) for name, value in values.items()}


if __name__ == "__main__":
    main()
