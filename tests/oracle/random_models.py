"""Writes seeded random models as JSON, for lavaan_tables.R. Usage: random_models.py COUNT"""

import json
import random
import sys


def random_model(rng):
    factors = [f"f{k}" for k in range(rng.randint(0, 4))]
    items = [f"y{k}" for k in range(14)]
    rng.shuffle(items)
    others = [f"z{k}" for k in range(rng.randint(0 if factors else 2, 5))]
    pairs, lines, used = set(), [], []

    def modifier():
        return rng.choice([""] * 12 + ["NA*", "0*", "0.5*", "a*", "b*", "start(0.3)*"])

    def add(lhs, op, rights):
        fresh = [rhs for rhs in rights if (op == "~~", frozenset((lhs, rhs))) not in pairs]
        pairs.update((op == "~~", frozenset((lhs, rhs))) for rhs in fresh)
        if fresh:
            lines.append(f"{lhs} {op} " + " + ".join(modifier() + rhs for rhs in fresh))

    for position, factor in enumerate(factors):
        if position >= 2 and rng.random() < 0.3:
            add(factor, "=~", rng.sample(factors[:position], rng.randint(1, 2)))
            continue
        own = [items.pop() for _ in range(rng.randint(1, 3))]
        add(factor, "=~", own + (rng.sample(used, 1) if used and rng.random() < 0.2 else []))
        used += own
    pool = factors + others + used[:2]
    for _ in range(rng.randint(0 if factors else 1, 4)):
        lhs, *rights = rng.sample(pool, min(len(pool), rng.randint(2, 4)))
        add(lhs, "~", rights)
    for _ in range(rng.randint(0, 3)):
        add(rng.choice(pool + used), "~~", [rng.choice(pool + used)])
    for _ in range(rng.randint(0, 2)):
        add(rng.choice(pool), "~", ["1"])
    rng.shuffle(lines)
    options = {"std_lv": rng.random() < 0.3, "orthogonal": rng.random() < 0.2, "fixed_x": rng.random() < 0.7}
    return {"model": "\n".join(lines), "kind": rng.choice(["cfa", "sem", "growth"]), "options": options}


if __name__ == "__main__":
    json.dump([random_model(random.Random(seed)) for seed in range(int(sys.argv[1]))], sys.stdout)
