"""Fits Bollen's model of industrialization and democracy on Stan and on JAGS."""

from pathlib import Path

import semsyntax as ss

here = Path(__file__).parent
syntax = (here / "models" / "democracy.lav").read_text(encoding="utf-8")
model = ss.Model(syntax, here / "data" / "democracy.csv")
print(model.structure)

for backend in ("stan", "jags"):
    fit = model.fit(backend, random_seed=1)
    print(f"\n{fit.summary()}\n")
    print(
        "Seconds:", ", ".join(f"{stage} {seconds:.2f}" for stage, seconds in fit.timing.items()), flush=True
    )
