"""Writes seeded random models as JSON, for lavaan_tables.R. Usage: random_models.py FIRST_SEED COUNT"""

import json
import random
import sys

EQUAL_SETS = [
    *["loadings", "intercepts"] * 3,
    *("means", "regressions", "residuals", "residual.covariances", "lv.variances", "lv.covariances"),
    *("thresholds", "composite.weights"),
]


class Block:
    """The statements of one block. `groups` is how many values a vector of modifiers needs."""

    def __init__(self, rng, groups, labels, ordinal=False, composites=False):
        self.rng, self.groups, self.labels = rng, groups, labels
        self.pairs, self.lines, self.terms, self.used = set(), [], [], []
        self.items = rng.sample([f"y{k}" for k in range(14)], 14)
        factors = self.measure()
        others = [f"z{k}" for k in range(rng.randint(0 if factors else 2, 5))]
        made = self.compose() if composites else []
        pool = factors + others + self.used[:2]
        self.regress(pool + made, others, needed=not factors)
        for _ in range(rng.randint(0, 3)):
            self.add(rng.choice(pool + self.used), "~~", [rng.choice(pool + self.used)])
        for _ in range(rng.randint(0, 2)):
            self.add(rng.choice(pool), "~", ["1"])
        self.ordered = self.order() if ordinal else {}
        rng.shuffle(self.lines)

    def measure(self):
        rng = self.rng
        factors = [f"f{k}" for k in range(rng.randint(0, 4))]
        for position, factor in enumerate(factors):
            if position >= 2 and rng.random() < 0.3:
                self.add(factor, "=~", rng.sample(factors[:position], rng.randint(1, 2)))
                continue
            fresh = [self.items.pop() for _ in range(rng.randint(1, 3))]
            shared = rng.sample(self.used, 1) if self.used and rng.random() < 0.2 else []
            self.add(factor, "=~", rng.sample(fresh + shared, len(fresh + shared)))
            self.used += fresh
        return factors

    def compose(self):
        names = [f"c{k}" for k in range(self.rng.randint(1, 2))]
        for k, name in enumerate(names):
            self.add(name, "<~", [f"w{3 * k + j}" for j in range(self.rng.randint(2, 3))])
        return names

    def regress(self, pool, observed, needed):
        rng = self.rng
        for _ in range(rng.randint(needed, 4)):
            lhs, *rights = rng.sample(pool, min(len(pool), rng.randint(2, 4)))
            candidates = [name for name in rights if name in observed]
            if len(candidates) > 1 and rng.random() < 0.3:
                rights.append(":".join(sorted(candidates[:2])))
            self.add(lhs, "~", rights)

    def order(self):
        rng = self.rng
        ordered = {name: rng.randint(2, 4) for name in self.used if rng.random() < 0.7}
        for name, count in ordered.items():
            if rng.random() < 0.15:
                self.add(name, "|", [f"t{k}" for k in range(1, count) if rng.random() < 0.7])
            if rng.random() < 0.05:
                self.add(name, "~*~", [name])
        return ordered

    def add(self, lhs, op, rights):
        kind = "path" if op in {"=~", "<~", "~"} else op
        fresh = [rhs for rhs in rights if (kind, frozenset((lhs, rhs))) not in self.pairs]
        self.pairs.update((kind, frozenset((lhs, rhs))) for rhs in fresh)
        self.terms += [f"{lhs} {op} {rhs}" for rhs in fresh if op != "~~" or lhs == rhs]
        if fresh:
            self.lines.append(f"{lhs} {op} " + " + ".join(self.modifier() + rhs for rhs in fresh))

    def modifier(self):
        rng = self.rng
        if self.groups > 1 and rng.random() < 0.12:
            choices = rng.choice([["NA", "1"], [self.label(), self.label(), self.label()]])
            return f"c({', '.join(rng.choice(choices) for _ in range(self.groups))})*"
        plain = ["NA*", "0*", "0.5*", "start(0.3)*", "0.3?", "lower(-5)*", "NA*upper(9)*"]
        if rng.random() < 0.1:
            return rng.choice(["{}*", 'label("{}")*', "NA*{}*"]).format(self.label())
        return rng.choice([""] * 20 + plain)

    def label(self):
        self.labels.append(self.rng.choice([*self.labels[-2:], *[f"k{len(self.labels)}"] * 3]))
        return self.labels[-1]


def random_model(rng):
    options = {"std_lv": rng.random() < 0.3, "orthogonal": rng.random() < 0.2, "fixed_x": rng.random() < 0.7}
    groups = rng.choice([1, 1, 2, 3])
    shape = rng.choice(["plain"] * 4 + ["ordinal", "ordinal", "composites", "levels", "blocks"])
    labels, lines = [], []
    if shape == "levels":
        block, above = Block(rng, 1, labels), Block(rng, 1, labels)
        for group in range(1, groups + 1):
            lines += [f"group: {group}"] * (groups > 1) + ["level: 1", *block.lines, "level: 2", *above.lines]
    elif shape == "blocks" and groups > 1:
        for group in range(1, groups + 1):
            block = Block(rng, 1, labels)
            lines += [f"group: {group}", *block.lines]
    else:
        block = Block(rng, groups, labels, shape == "ordinal", shape == "composites")
        lines = block.lines
        options |= {"ordered": block.ordered} if block.ordered else {}
    options |= {"cluster": "cluster"} if shape == "levels" else {}
    if groups > 1:
        options["groups"] = [str(group) for group in range(1, groups + 1)]
        if rng.random() < 0.7:
            options["group_equal"] = sorted(set(rng.sample(EQUAL_SETS, rng.randint(1, 4))))
            options["group_partial"] = rng.sample(block.terms, min(len(block.terms), rng.randint(0, 2)))
    if len(set(labels)) > 1 and rng.random() < 0.3:
        written = [
            label for label in sorted(set(labels)) if label in "".join(lines).replace("*", " ").split()
        ]
        lines += [rng.choice(["d := {0}^2", "{0} > -9", "2*{0} == 1"]).format(label) for label in written[:1]]
    return {"model": "\n".join(lines), "kind": rng.choice(["cfa", "sem", "growth"]), "options": options}


if __name__ == "__main__":
    first, count = map(int, sys.argv[1:])
    json.dump([random_model(random.Random(seed)) for seed in range(first, first + count)], sys.stdout)
