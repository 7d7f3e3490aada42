"""One level of a group in a specialized program: its moments, and after the second, the likelihood."""

from collections.abc import Iterator
from typing import Any

from semsyntax.backends.stan.statements import array
from semsyntax.backends.symbols import Line, Symbols
from semsyntax.families.multilevel.levels import Levels
from semsyntax.families.multilevel.stan import data as two_level
from semsyntax.families.normal.stan.specialized import LinearWriter
from semsyntax.plan.parts import Block, Plan


class LevelWriter(LinearWriter):
    def __init__(self, plan: Plan, levels: Levels, block: Block, symbols: Symbols, suffix: str) -> None:
        """`suffix` is that of the group."""
        super().__init__(
            plan, block, symbols, f"{suffix}_l{block.structure.level}", two_level.level_layout(block)
        )
        self._levels, self._group, self._is_last = levels, suffix, block is levels.between
        self._needs_means = any(own.shifts for own in levels.blocks)

    def legend(self) -> list[str]:
        return [f"Level {self.block.structure.level}, {line}" for line in super().legend()]

    def functions(self) -> list[str]:
        return ["two_levels"]

    def data(self) -> dict[str, Any]:
        sampling = not self._plan.prior_only
        data: dict[str, Any] = (
            {f"sample_mean{self.suffix}": self.block.data.mean * sampling} if self._needs_means else {}
        )
        if self._is_last:
            arrays = two_level.level_data(self._levels)
            own = arrays | {
                f"n_{name}": found.shape[-(name in ("cases", "clusters"))] for name, found in arrays.items()
            }
            own["N"] = self._levels.within.data.size * sampling
            data |= {name + self._group: value for name, value in own.items()}
        return data

    def context(self) -> dict[str, Any]:
        p, c, name = self.layout.sizes["p"], self.layout.sizes["c"], f"moments{self.suffix}"
        statements = [*self._matrices(), *self.joint_priors(), *self._psi_root()]
        statements.append((f"{name} = {self.function}({self._passed({})});", ""))
        return {
            "title": self.suffix.replace("_g", "Group ").replace("_l", ", level ").strip(", ").capitalize(),
            "data": list(self._data()),
            "declared": [
                (
                    f"tuple(matrix[{p}, {c}], matrix[{p}, {p}]) {name};",
                    "the slopes of y on x, and its covariance",
                )
            ],
            "statements": statements,
            "after": [self._call()] if self._is_last else [],
        }

    def _data(self) -> Iterator[Line]:
        names, s = self.block.structure.observed, self._group
        if self._needs_means:
            yield f"vector[{len(names)}] sample_mean{self.suffix};", ", ".join(names)
        if not self._is_last:
            return
        yield f"int<lower=0> N{s};", "cases; with none, the prior is sampled"
        yield "", "See two_levels for these."
        lower, upper = (block.structure for block in self._levels.blocks)
        shapes = {
            "cases": f"{1 + len(lower.observed)}, {{}}",
            "clusters": f"{1 + len(upper.observed)}, {{}}",
            "patterns": f"{{}}, {3 + len(lower.observed) - len(lower.covariates)}",
            "profiles": f"{{}}, {3 + len(upper.observed) - len(upper.covariates)}",
            "types": "{}, 4",
        }
        for stan_type, name in two_level.data_arguments():
            shape = shapes.get(name, "{}").format(f"n_{name}{s}")
            sized = f"array[{shape}] int" if stan_type.startswith("array") else f"{stan_type}[{shape}]"
            yield f"int n_{name}{s}; {sized} {name}{s};", ""

    def _call(self) -> Line:
        s = self._group
        moments = [f"moments{s}_l{level}.{part}" for level in (1, 2) for part in (1, 2)]
        passed = [
            *moments,
            *map(array, two_level.splits(self._levels).values()),
            *(argument.name + s for argument in two_level.data_arguments()),
        ]
        return f"if (N{s}) target += two_levels(\n{', '.join(passed)});", ""
