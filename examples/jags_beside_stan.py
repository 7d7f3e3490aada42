"""Stan beside both forms of JAGS, on the democracy model and on a dual change score model.

Usage: jags_beside_stan.py [--models democracy dual_change] [--max-iterations N] [--out FOLDER]
"""

import argparse
from pathlib import Path

import semsyntax as ss

HERE = Path(__file__).parent

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--models", nargs="+", default=["democracy", "dual_change"])
parser.add_argument("--max-iterations", type=int, help="at which JAGS gives up")
parser.add_argument("--out", type=Path, default=HERE / "figures")
options = parser.parse_args()
options.out.mkdir(parents=True, exist_ok=True)

for name in options.models:
    model = ss.Model(
        (HERE / "models" / f"{name}.lav").read_text(encoding="utf-8"), HERE / "data" / f"{name}.csv"
    )
    comparison = ss.compare_backends(model, form="both", max_iterations=options.max_iterations, random_seed=1)
    print(f"\n{name}\n{comparison}", flush=True)
    comparison.plot().savefig(options.out / f"{name}_backends.png", dpi=90)
